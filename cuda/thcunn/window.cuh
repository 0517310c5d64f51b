// Pooling, resampling and padding of contiguous [outer, depth, height, width, inner] tensors.
// A thread owns one position in WIDTH planes, so it works out a window once for all of them. The planes are
// ADJACENT along `inner`, or else follow each other along `outer`; either way a warp's accesses coalesce.
// Backward passes gather. Reference: crates/thnn/src/window/cpu.rs.

template <class Index> struct Axis {
    Index input, output, taps, stride, dilation, pad;
    Index margin;  // how much of the padding a mean counts; negative for a sum

    template <class To> __device__ Axis<To> as() const {
        return {To(input), To(output), To(taps), To(stride), To(dilation), To(pad), To(margin)};
    }
};

// A rule calls f(position, tap, weight) for the `sources` of an output, or the `users` of an input. The sources'
// sum is then divided by the output's `divisor`; the users' weights allow for that already.

// With TAPS and STRIDE other than 0, they are the axes' own, there is no dilation, and the loops unroll.
template <int TAPS, int STRIDE> struct Sliding {
    template <class I> __device__ static I divisor(const Axis<I>& a, I output) {
        const I corner = output * a.stride - a.pad;
        return a.margin < 0 ? 1 : max(min(corner + a.taps, a.input + a.margin) - max(corner, -a.margin), I(1));
    }

    template <class V, class I, class F> __device__ static void sources(const Axis<I>& a, I output, F f) {
        const I taps = TAPS ? TAPS : a.taps, dilation = TAPS ? 1 : a.dilation, corner = output * a.stride - a.pad;
#pragma unroll(TAPS ? TAPS : 1)
        for (I tap = 0; tap < taps; ++tap) {
            const I at = corner + tap * dilation;
            if (at >= 0 && at < a.input) f(at, tap, V(1));
        }
    }

    template <class V, class I, class F> __device__ static void users(const Axis<I>& a, I input, F f) {
        using U = Unsigned<sizeof(I) == 4>;
        const I stride = TAPS ? STRIDE : a.stride, dilation = TAPS ? 1 : a.dilation;
        const I reach = TAPS ? TAPS : (a.taps - 1) * dilation + 1, last = U(input + a.pad) / U(stride);
        const auto visit = [&](I output, I gap) {
            if (gap >= reach || (dilation > 1 && gap % dilation != 0)) return;
            f(output, dilation > 1 ? gap / dilation : gap, a.margin < 0 ? V(1) : 1 / V(divisor(a, output)));
        };
        if constexpr (TAPS > 0) {
#pragma unroll
            for (int back = (TAPS - 1) / STRIDE; back >= 0; --back) {
                if (U(last - back) < U(a.output)) visit(last - back, input + a.pad - (last - back) * STRIDE);
            }
        } else {
            I output = min(last, a.output - 1), gap = input + a.pad - output * stride;
            for (; output >= 0 && gap < reach; --output, gap += stride) visit(output, gap);
        }
    }
};

struct Adaptive {
    // The stretch of `to` positions that one of `from` touches.
    template <class I> __device__ static I start(I at, I from, I to) { return at * to / from; }
    template <class I> __device__ static I end(I at, I from, I to) { return ((at + 1) * to + from - 1) / from; }

    template <class I> __device__ static I divisor(const Axis<I>& a, I output) {
        return end(output, a.output, a.input) - start(output, a.output, a.input);
    }

    template <class V, class I, class F> __device__ static void sources(const Axis<I>& a, I output, F f) {
        const I first = start(output, a.output, a.input), stop = end(output, a.output, a.input);
        for (I at = first; at < stop; ++at) f(at, at - first, V(1));
    }

    template <class V, class I, class F> __device__ static void users(const Axis<I>& a, I input, F f) {
        for (I at = start(input, a.input, a.output), stop = end(input, a.input, a.output); at < stop; ++at) {
            f(at, input - start(at, a.output, a.input), 1 / V(divisor(a, at)));
        }
    }
};

struct Undivided {
    template <class I> __device__ static I divisor(const Axis<I>&, I) { return 1; }
};

// Output o lies at input o * rise / run.
struct Linear : Undivided {
    template <class V, class I, class F> __device__ static void sources(const Axis<I>& a, I output, F f) {
        const I run = max(a.output - 1, I(1)), place = output * (a.input - 1), below = place / run;
        const V fraction = V(place - below * run) / V(run);
        f(below, 0, 1 - fraction);
        if (fraction > 0) f(below + 1, 1, fraction);
    }

    template <class V, class I, class F> __device__ static void users(const Axis<I>& a, I input, F f) {
        const I run = max(a.output - 1, I(1)), rise = a.input - 1;
        I output = input == 0 ? 0 : (input - 1) * run / rise + 1;
        for (I gap = output * rise - input * run; output < a.output && gap < run; ++output, gap += rise) {
            f(output, 0, 1 - V(magnitude(gap)) / V(run));
        }
    }
};

struct Replicate : Undivided {
    template <class V, class I, class F> __device__ static void sources(const Axis<I>& a, I output, F f) {
        f(min(max(output - a.pad, I(0)), a.input - 1), 0, V(1));
    }

    template <class V, class I, class F> __device__ static void users(const Axis<I>& a, I input, F f) {
        const I stop = input == a.input - 1 ? a.output : min(input + a.pad + 1, a.output);
        for (I output = input == 0 ? 0 : max(input + a.pad, I(0)); output < stop; ++output) f(output, 0, V(1));
    }
};

struct Reflect : Undivided {
    template <class V, class I, class F> __device__ static void sources(const Axis<I>& a, I output, F f) {
        f(a.input - 1 - magnitude(a.input - 1 - magnitude(output - a.pad)), 0, V(1));
    }

    template <class V, class I, class F> __device__ static void users(const Axis<I>& a, I input, F f) {
        const I last = a.input - 1;
#pragma unroll 1
        for (int image = input > 0 ? -1 : 0; image <= (input < last ? 1 : 0); ++image) {
            const I output = a.pad + (image < 0 ? -input : image == 0 ? input : last - input + last);
            if (output >= 0 && output < a.output) f(output, 0, V(1));
        }
    }
};

// Only the last RANK axes are looked at.
template <class T, bool INDEX32, class Rule, int RANK, int WIDTH, bool ADJACENT> struct Stencil {
    using Index = Choose<INDEX32, Int, Long>;
    using V = Value<T>;

    T* out;
    const T* source;
    Long* indices;
    Long threads, inner;
    Long written_plane, read_plane;  // the elements for each of `outer`
    FastDivmod vectors, written[3];  // threads along `inner`, and the sizes of what is written
    Axis<Long> axes[3];
    Long by_tap, first_index, steps[3];

    // Where a thread writes, and where the first plane that it reads starts.
    struct Place { Index at[3], target, origin; };

    __device__ Place place() const {
        Place own = {};
        Unsigned<INDEX32> rest = thread_number<Unsigned<INDEX32>>();
        const Index lane = vectors.split(rest) * (ADJACENT ? WIDTH : 1);
        Index position = 0;
#pragma unroll
        for (int dim = 2; dim >= 3 - RANK; --dim) own.at[dim] = written[dim].split(rest);
#pragma unroll
        for (int dim = 3 - RANK; dim < 3; ++dim) position = position * Index(written[dim].size) + own.at[dim];
        const Index plane = rest * (ADJACENT ? 1 : WIDTH);
        own.target = plane * Index(written_plane) + position * Index(inner) + lane;
        own.origin = plane * Index(read_plane) + lane;
        return own;
    }

    template <class E> __device__ Vec<E, WIDTH> read(const E* first) const {
        if constexpr (ADJACENT) {
            return Vec<E, WIDTH>::load(first);
        } else {
            Vec<E, WIDTH> vector;
#pragma unroll
            for (int i = 0; i < WIDTH; ++i) vector.lane[i] = first[i * Index(read_plane)];
            return vector;
        }
    }

    template <class E, class From> __device__ void write(E* first, const From (&values)[WIDTH]) const {
        Vec<E, WIDTH> vector;
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) vector.lane[i] = convert<E>(values[i]);
        if constexpr (ADJACENT) {
            vector.store(first);
        } else {
#pragma unroll
            for (int i = 0; i < WIDTH; ++i) first[i * Index(written_plane)] = vector.lane[i];
        }
    }

    // Calls f(offset, index, weight) for all that a place reads. The index names the input among the window's.
    template <bool FORWARD, int DIM = 3 - RANK, class F>
    __device__ void each(const Place& own, F f, Index position = 0, Index index = 0, V weight = 1) const {
        if constexpr (DIM == 3) {
            f(own.origin + position * Index(inner), Index(first_index) + index, weight);
        } else {
            const Axis<Index> axis = axes[DIM].template as<Index>();
            const auto next = [&](Index at, Index tap, V share) {
                const Index digit = by_tap ? tap : FORWARD ? at : own.at[DIM];
                each<FORWARD, DIM + 1>(own, f, position * (FORWARD ? axis.input : axis.output) + at,
                                       index + digit * Index(steps[DIM]), weight * share);
            };
            if constexpr (FORWARD) Rule::template sources<V>(axis, own.at[DIM], next);
            else Rule::template users<V>(axis, own.at[DIM], next);
        }
    }

    __device__ bool idle() const { return thread_number<Index>() >= Index(threads); }

    template <bool FORWARD> __device__ void weighted_sum() const {
        if (idle()) return;
        const Place own = place();
        V sums[WIDTH] = {}, divisor = 1;
        each<FORWARD>(own, [&](Index offset, Index, V weight) {
            const auto x = read(source + offset);
#pragma unroll
            for (int i = 0; i < WIDTH; ++i) sums[i] += weight * value_of(x.lane[i]);
        });
#pragma unroll
        for (int dim = 3 - RANK; FORWARD && dim < 3; ++dim) {
            divisor *= Rule::divisor(axes[dim].template as<Index>(), own.at[dim]);
        }
        if (divisor != 1) {
#pragma unroll
            for (int i = 0; i < WIDTH; ++i) sums[i] /= divisor;
        }
        write(out + own.target, sums);
    }

    __device__ void interpolate() const { weighted_sum<true>(); }
    __device__ void interpolate_backward() const { weighted_sum<false>(); }

    __device__ void max_pool() const {
        if (idle()) return;
        const Place own = place();
        V best[WIDTH];
        Index chosen[WIDTH];
#pragma unroll
        for (int i = 0; i < WIDTH; ++i) best[i] = -__int_as_float(0x7f800000), chosen[i] = first_index - 1;
        each<true>(own, [&](Index offset, Index index, V) {
            const auto x = read(source + offset);
#pragma unroll
            for (int i = 0; i < WIDTH; ++i) {
                if (value_of(x.lane[i]) > best[i]) best[i] = value_of(x.lane[i]), chosen[i] = index;
            }
        });
        write(out + own.target, best);
        write(indices + own.target, chosen);
    }

    __device__ void max_pool_backward() const {
        if (idle()) return;
        const Place own = place();
        V sums[WIDTH] = {};
        each<false>(own, [&](Index offset, Index index, V) {
            const auto chosen = read<Long>(indices + offset);
            const auto gradient = read(source + offset);
#pragma unroll
            for (int i = 0; i < WIDTH; ++i) sums[i] += Index(chosen.lane[i]) == index ? value_of(gradient.lane[i]) : 0;
        });
        write(out + own.target, sums);
    }
};
