// Reduces each group of elements to one. A team of threads takes one slice of one group; when there
// are several slices, a second launch reduces their partial results. The order of additions is fixed
// by the sizes, so results repeat. Reference: crates/th/src/cpu/reduce.rs.
//
// Floats are summed as Compensated, which has a float's range. A block whose sum leaves that range starts again in
// doubles. Only the partial results, and a division or a root for each group, are always doubles.

// A partial result. `position` serves Min and Max, for which -1 means that nothing was seen.
template <class Kept> struct Partial {
    Kept value;
    Long position;
};

// The fields of th::device::Reduction.
struct Settings { double p, divisor, root; };

// A reduction of Ts, kept in its `Quick` type if that `holds` the result, and else in Wide<T>.
template <class T> struct Sum {
    using Quick = Total<T>;
    static constexpr bool MAY_FAIL = is_single<T>;

    template <class K> static __device__ Partial<K> none() { return {0, 0}; }
    template <class K> static __device__ Partial<K> take(Partial<K> a, T x, Long, K) { return {a.value + x, 0}; }
    template <class K> static __device__ Partial<K> join(Partial<K> a, Partial<K> b) { return {a.value + b.value, 0}; }
    static __device__ bool holds(Compensated sum) { return isfinite(sum.high + sum.low); }
    static __device__ Wide<T> finish(Wide<T> sum, Settings settings) {
        if constexpr (is_float<T>) return sum / settings.divisor;
        else return sum;
    }
};

// A term is at least this unless its element is 0, so that a sum of terms that underflowed is known by being tiny.
constexpr float LEAST_TERM = 0x1p-126f;
// Below this, such terms may matter.
constexpr float LEAST_SUM = 0x1p-50f;

template <class T> struct Powers : Sum<T> {
    static __device__ Partial<double> take(Partial<double> a, double x, Long, double p) {
        return {a.value + (p == 1 ? fabs(x) : p == 0 ? double(x != 0) : pow(fabs(x), p)), 0};
    }
    static __device__ Partial<Compensated> take(Partial<Compensated> a, float x, Long, Compensated power) {
        const float p = power.high, term = p == 1 ? fabsf(x) : p == 0 ? float(x != 0) : powf(fabsf(x), p);
        return {a.value + (term == 0 && x != 0 ? LEAST_TERM : term), 0};
    }
    static __device__ bool holds(Compensated sum) {
        return Sum<T>::holds(sum) && (sum.high == 0 || sum.high > LEAST_SUM);
    }
    static __device__ double finish(double sum, Settings settings) {
        const double mean = sum / settings.divisor;
        return settings.root == 1 ? mean : settings.root == 0.5 ? sqrt(mean) : pow(mean, settings.root);
    }
};

// Powers where p is 2, without the branches.
template <class T> struct Squares : Powers<T> {
    static __device__ Partial<double> take(Partial<double> a, double x, Long, double) {
        return {fma(x, x, a.value), 0};
    }
    static __device__ Partial<Compensated> take(Partial<Compensated> a, float x, Long, Compensated) {
        // A NaN gets through in the error.
        const float square = __fmul_rn(x, x), term = fmaxf(square, fminf(fabsf(x), LEAST_TERM));
        return {a.value + Compensated(term, fmaf(x, x, -square)), 0};
    }
};

// It needs the range of doubles throughout.
template <class T> struct Product : Sum<T> {
    using Quick = Wide<T>;
    static constexpr bool MAY_FAIL = false;

    template <class K> static __device__ Partial<K> none() { return {1, 0}; }
    template <class K> static __device__ Partial<K> take(Partial<K> a, T x, Long, K) { return {a.value * x, 0}; }
    template <class K> static __device__ Partial<K> join(Partial<K> a, Partial<K> b) { return {a.value * b.value, 0}; }
};

// The first NaN, or else the first element that no other beats.
template <class T, bool LARGEST> struct Extreme : Sum<T> {
    using Quick = T;
    static constexpr bool MAY_FAIL = false;

    template <class K> static __device__ Partial<K> none() { return {0, -1}; }
    template <class K> static __device__ bool beats(K x, K y) {
        return y == y && (x != x || (LARGEST ? x > y : x < y));
    }
    // A thread takes its elements in order.
    template <class K> static __device__ Partial<K> take(Partial<K> a, T x, Long position, K) {
        return a.position < 0 || beats<K>(x, a.value) ? Partial<K>{x, position} : a;
    }
    template <class K> static __device__ Partial<K> join(Partial<K> a, Partial<K> b) {
        if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
        return beats(a.value, b.value) || (!beats(b.value, a.value) && a.position < b.position) ? a : b;
    }
};
template <class T> using Min = Extreme<T, false>;
template <class T> using Max = Extreme<T, true>;

// What lies in whole, aligned vectors: nothing, each group, or the same element of neighbouring groups.
enum Vectors { Loose, Along, Across };

template <template <class> class Reduction, class T, class Out, bool INDEX32, Vectors VECTORS, int OUTER, int INNER>
struct Reduce {
    using Op = Reduction<Value<T>>;
    using Index = Unsigned<INDEX32>;
    static constexpr int WIDTH = VECTORS == Across ? LANES : 1;  // groups for each team

    Long groups, len;
    Long team;          // threads for one slice of a group: a power of two
    Long side_by_side;  // whether neighbouring threads take neighbouring groups, rather than share one
    Long is_plain;      // whether there is no division or root to finish with
    Settings settings;
    Out* out;
    Long* positions;
    Partial<Wide<T>>* partials;  // written if the grid has several slices, and read if there is no source
    const T* source;
    Layout<OUTER> starts;
    Layout<INNER> within;

    // The loads of a batch are all under way before the first is used.
    template <int BATCH, class K>
    __device__ void share(Partial<K> (&mine)[WIDTH], Index group, Index first, Index step) const {
        constexpr bool ALONG = VECTORS == Along;
        using Item = Vec<T, VECTORS == Loose ? 1 : LANES>;
        const K p = K(settings.p);
        const T* elements = source + starts.offset(group);
        const Index end = ALONG ? len / LANES : len;
        for (; first < end; first += BATCH * step) {
            Item items[BATCH];
#pragma unroll
            for (int nth = 0; nth < BATCH; ++nth) {
                // One past the end loads the first again, since the compiler would move a load into a branch.
                const Index i = first + nth * step < end ? first + nth * step : first;
                items[nth] = Item::load(elements + (ALONG ? i * LANES : within.offset(i)));
            }
#pragma unroll
            for (int nth = 0; nth < BATCH; ++nth) {
                const Index i = first + nth * step;
#pragma unroll
                for (int k = 0; k < sizeof(Item) / sizeof(T); ++k) {
                    Partial<K>& into = mine[k % WIDTH];
                    const Partial<K> more = Op::take(into, value_of(items[nth].lane[k]), ALONG ? i * LANES + k : i, p);
                    into = i < end ? more : into;
                }
            }
        }
    }

    template <class K> __device__ void store(Index group, Partial<K> result) const {
        if (gridDim.y > 1) {
            partials[group * gridDim.y + blockIdx.y] = {Wide<T>(result.value), result.position};
            return;
        }
        if (is_plain && is_single<Value<Out>>) out[group] = convert<Out>(Value<T>(result.value));
        else out[group] = convert<Out>(Op::finish(Wide<T>(result.value), settings));
        if (positions) positions[group] = result.position + 1;
    }

    // Stores the block's results, and returns whether those of this thread are right.
    template <bool QUICK> __device__ bool reduce(Partial<Wide<T>> (&room)[WIDTH][THREADS]) const {
        using K = Choose<QUICK, typename Op::Quick, Wide<T>>;
        const int members = team, teams = THREADS / members, t = threadIdx.x;
        const int member = side_by_side ? t / teams : t % members;
        const Index leader = (Index(blockIdx.x) * teams + (side_by_side ? t % teams : t / members)) * WIDTH;
        const Index first = Index(blockIdx.y) * members + member, step = Index(gridDim.y) * members;
        const bool busy = leader < Index(groups);
        Partial<K> mine[WIDTH];
#pragma unroll
        for (int k = 0; k < WIDTH; ++k) mine[k] = Op::template none<K>();
        // The second try is rare, and unrolling it would double the time to compile.
        if (busy && source) share<!QUICK ? 1 : VECTORS == Loose ? 8 : 4>(mine, leader, first, step);

        bool held = true;
#pragma unroll
        for (int k = 0; k < WIDTH; ++k) {
            const auto shared = reinterpret_cast<Partial<K>*>(room[k]);
            const Index group = leader + k;
            Partial<K> result = mine[k];
            for (Index i = first; busy && !source && i < Index(len); i += step) {
                const auto partial = partials[group * len + i];
                result = Op::join(result, Partial<K>{K(partial.value), partial.position});
            }
            for (int half = members / 2; half > 0; half /= 2) {
                if (member >= half && member < 2 * half) shared[t] = result;
                __syncthreads();
                if (member < half) result = Op::join(result, shared[t + half * (side_by_side ? teams : 1)]);
            }
            if (member > 0 || !busy) continue;
            if constexpr (QUICK && Op::MAY_FAIL) held = held && Op::holds(result.value);
            store(group, result);
        }
        return held;
    }

    __device__ void run() const {
        __shared__ Partial<Wide<T>> room[WIDTH][THREADS];
        if constexpr (Op::MAY_FAIL) {
            if (source && __syncthreads_and(reduce<true>(room))) return;
            reduce<false>(room);
        } else {
            reduce<true>(room);
        }
    }
};
