// Batch normalisation of contiguous [outer, channels, inner] tensors.
// A thread stays in one column: a vector of WIDTH channels if they run ACROSS memory (inner is 1), or else a single
// channel in vectors along `inner`. A block has a few columns, and the grid's rows take slices of their items.
// Sums are Totals beyond one thread, in an order fixed by the sizes. Reference: crates/thnn/src/batch_norm/cpu.rs.

// A value for each channel, in T or in the type of its arithmetic. It may be missing.
template <class T> struct PerChannel {
    void* first;
    Long step, is_narrow;

    __device__ Value<T> get(Long channel, Value<T> missing = 0) const {
        if (!first) return missing;
        if (is_half<T> && is_narrow) return value_of(static_cast<T*>(first)[channel * step]);
        return static_cast<Value<T>*>(first)[channel * step];
    }

    __device__ void set(Long channel, double value) const {
        if (!first) return;
        if (is_half<T> && is_narrow) static_cast<T*>(first)[channel * step] = convert<T>(value);
        else static_cast<Value<T>*>(first)[channel * step] = value;
    }
};

template <class T> struct Scaling {
    PerChannel<T> mean, spread, weight;
    Long is_variance;
    double eps;

    __device__ Value<T> inverse_deviation(Long channel) const {
        return is_variance ? 1 / sqrt(spread.get(channel) + Value<T>(eps)) : spread.get(channel);
    }

    __device__ Value<T> factor(Long channel) const { return inverse_deviation(channel) * weight.get(channel, 1); }
};

template <class T> struct alignas(16) Sums {
    Total<T> first, second;

    __device__ void operator+=(const Sums& other) { first = first + other.first, second = second + other.second; }

    // Adds those of the lanes of a warp that are a multiple of `period` away.
    __device__ void join(int period) {
        for (int gap = WARP / 2; gap >= period; gap /= 2) {
            const auto swap = [=](auto x) { return __shfl_xor_sync(WHOLE_WARP, x, gap); };
            *this += {shuffled(first, swap), shuffled(second, swap)};
        }
    }
};

template <class T, bool INDEX32, int WIDTH, bool ACROSS> struct Columns {
    using Index = Unsigned<INDEX32>;
    using Item = Vec<T, WIDTH>;
    static constexpr int CHANNELS = ACROSS ? WIDTH : 1;  // in a column
    static constexpr int IN_FLIGHT = sizeof(Item) < 16 ? 8 : 4;
    static constexpr int MOST_CHANNELS = 64;  // in a block that sums

    Long channels, count, inner;
    Long items, log_columns;  // the vectors in a column; the columns in a block
    FastDivmod run;           // the vectors along `inner`
    Sums<T>* partials;        // [channels, slices]
    Long slices;

    __device__ int columns() const { return ACROSS ? 1 << log_columns : 1; }
    __device__ Index column() const { return Index(blockIdx.x) * columns() + (threadIdx.x & (columns() - 1)); }
    __device__ bool has_column() const { return column() * CHANNELS < Index(channels); }
    __device__ Index channel(int i) const { return column() * CHANNELS + i; }

    // The one of a thread's channels that a lane belongs to.
    __device__ static constexpr int own(int lane) { return ACROSS ? lane : 0; }

    // Calls use(offset, x, y) for the thread's items, with several loads under way. Sums go BACKWARDS and the passes
    // around them forwards, so each starts on what the last one left in the cache.
    template <bool BACKWARDS, bool PAIRED, class F> __device__ void each(const T* x, const T* y, F use) const {
        const int shift = ACROSS ? log_columns : 0, members = THREADS >> shift;
        const Index step = Index(gridDim.y) * members, end = items;
        for (Index first = blockIdx.y * members + (threadIdx.x >> shift); first < end; first += IN_FLIGHT * step) {
            Index offsets[IN_FLIGHT];
            Item xs[IN_FLIGHT], ys[IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; ++i) {
                // One past the end loads the first again, which is cheaper than a branch.
                Index item = first + i * step < end ? first + i * step : first;
                if (BACKWARDS) item = end - 1 - item;
                const Index along = ACROSS ? 0 : run.split(item) * WIDTH;
                offsets[i] = (item * Index(channels) + channel(0)) * (ACROSS ? 1 : Index(inner)) + along;
                xs[i] = Item::load(x + offsets[i]);
                if (PAIRED) ys[i] = Item::load(y + offsets[i]);
            }
#pragma unroll
            for (int i = 0; i < IN_FLIGHT; ++i) {
                if (first + i * step < end) use(offsets[i], xs[i], PAIRED ? ys[i] : xs[i]);
            }
        }
    }

    // Adds up the threads' sums. With one slice that concludes a channel; with more, `finish` does.
    template <class Job> __device__ void total(const Job& job, Sums<T> (&sums)[CHANNELS]) const {
        __shared__ Sums<T> of_warp[THREADS / WARP][ACROSS ? MOST_CHANNELS : 1];
        const int lane = threadIdx.x % WARP;
#pragma unroll
        for (int i = 0; i < CHANNELS; ++i) {
            sums[i].join(columns());
            if (lane < columns()) of_warp[threadIdx.x / WARP][lane * CHANNELS + i] = sums[i];
        }
        __syncthreads();
        const Long channel = Long(blockIdx.x) * columns() * CHANNELS + threadIdx.x;
        if (threadIdx.x >= columns() * CHANNELS || channel >= channels) return;
        Sums<T> all = {};
        for (int warp = 0; warp < THREADS / WARP; ++warp) all += of_warp[warp][threadIdx.x];
        if (slices == 1) job.conclude(channel, double(all.first), double(all.second));
        else partials[channel * slices + blockIdx.y] = all;
    }

    // One warp for each channel.
    template <class Job> __device__ void finish(const Job& job) const {
        const Long channel = thread_number<Long>() / WARP;
        if (channel >= channels) return;
        Sums<T> all = {};
#pragma unroll 8
        for (int slice = threadIdx.x % WARP; slice < int(slices); slice += WARP) {
            all += partials[channel * slices + slice];
        }
        all.join(1);
        if (threadIdx.x % WARP == 0) job.conclude(channel, double(all.first), double(all.second));
    }
};

// Sums distances from the channel's first value, and their squares. In the narrower type, a thread measures from a
// value of its own, so neither a large mean nor an outlier cancels the variance.
template <class T, bool INDEX32, int WIDTH, bool ACROSS> struct BatchStatistics {
    using Walk = Columns<T, INDEX32, WIDTH, ACROSS>;
    using V = Value<T>;

    Walk walk;
    const T* x;
    PerChannel<T> mean, inverse_deviation, running_mean, running_variance;
    double momentum, eps;

    __device__ V origin(Long channel) const { return value_of(x[channel * walk.inner]); }

    __device__ void run() const {
        constexpr int N = Walk::CHANNELS;
        Sums<T> sums[N] = {};
        if (walk.has_column()) {
            V pivots[N] = {}, distances[N] = {}, squares[N] = {};
            typename Walk::Index seen = 0;
            walk.template each<true, false>(x, x, [&](auto, const auto& xs, const auto&) {
#pragma unroll
                for (int i = 0; i < N; ++i) pivots[i] = seen == 0 ? value_of(xs.lane[i]) : pivots[i];
                seen += WIDTH / N;
#pragma unroll
                for (int i = 0; i < WIDTH; ++i) {
                    const V distance = value_of(xs.lane[i]) - pivots[Walk::own(i)];
                    distances[Walk::own(i)] += distance;
                    squares[Walk::own(i)] = fma(distance, distance, squares[Walk::own(i)]);
                }
            });
#pragma unroll
            for (int i = 0; i < N; ++i) {
                if (seen == 0) break;
                const Total<T> gap = Total<T>(pivots[i]) + -origin(walk.channel(i));
                const Total<T> moved = gap * V(seen) + distances[i];
                sums[i] = {moved, gap * (moved + distances[i]) + squares[i]};
            }
        }
        walk.total(*this, sums);
    }

    __device__ void finish() const { walk.finish(*this); }

    __device__ void conclude(Long channel, double first, double second) const {
        const double shift = first / walk.count, average = origin(channel) + shift;
        const double scatter = fabs(second - first * shift), variance = scatter / walk.count + eps;
        const double old_mean = running_mean.get(channel), old_variance = running_variance.get(channel);
        mean.set(channel, average);
        inverse_deviation.set(channel, variance == 0 ? 0 : 1 / sqrt(variance));
        running_mean.set(channel, (1 - momentum) * old_mean + momentum * average);
        running_variance.set(channel, (1 - momentum) * old_variance + momentum * scatter / (walk.count - 1));
    }
};

// Sums the gradient, and its product with x - mean.
template <class T, bool INDEX32, int WIDTH, bool ACROSS> struct BackwardReduce {
    using Walk = Columns<T, INDEX32, WIDTH, ACROSS>;
    using V = Value<T>;

    Walk walk;
    const T *x, *gradient;
    Scaling<T> scaling;
    PerChannel<T> grad_weight, grad_bias, intercept, slope, factor;
    double scale;

    __device__ void run() const {
        constexpr int N = Walk::CHANNELS;
        Sums<T> sums[N] = {};
        if (walk.has_column()) {
            V means[N], plain[N] = {}, weighted[N] = {};
#pragma unroll
            for (int i = 0; i < N; ++i) means[i] = scaling.mean.get(walk.channel(i));
            walk.template each<true, true>(x, gradient, [&](auto, const auto& xs, const auto& gs) {
#pragma unroll
                for (int i = 0; i < WIDTH; ++i) {
                    const V g = value_of(gs.lane[i]), centred = value_of(xs.lane[i]) - means[Walk::own(i)];
                    plain[Walk::own(i)] += g, weighted[Walk::own(i)] = fma(g, centred, weighted[Walk::own(i)]);
                }
            });
#pragma unroll
            for (int i = 0; i < N; ++i) sums[i] = {plain[i], weighted[i]};
        }
        walk.total(*this, sums);
    }

    __device__ void finish() const { walk.finish(*this); }

    __device__ void conclude(Long channel, double first, double second) const {
        const double inverse = scaling.inverse_deviation(channel);
        const double old_weight = grad_weight.get(channel), old_bias = grad_bias.get(channel);
        grad_weight.set(channel, old_weight + scale * second * inverse);
        grad_bias.set(channel, old_bias + scale * first);
        intercept.set(channel, first / walk.count);
        slope.set(channel, second * inverse * inverse / walk.count);
        factor.set(channel, scaling.factor(channel));
    }
};
