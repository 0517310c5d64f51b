// Reduces each group of elements to one. A team of threads takes one slice of one group; when there
// are several slices, a second launch reduces their partial results. The order of additions is fixed
// by the sizes, so results repeat. Reference: crates/th/src/cpu/reduce.rs.

// A partial result. `position` serves Min and Max, for which -1 means that nothing was seen.
template <class T> struct Partial {
    Wide<T> value;
    Long position;
};

// The fields of th::device::Reduction.
struct Settings { double p, divisor, root; };

template <class T> struct Sum {
    static __device__ Partial<T> none() { return {0, 0}; }
    static __device__ Partial<T> of(T x, Long, Settings) { return {x, 0}; }
    static __device__ Partial<T> join(Partial<T> a, Partial<T> b) { return {a.value + b.value, 0}; }
    static __device__ Wide<T> finish(Wide<T> sum, Settings settings) {
        if constexpr (is_float<T>) return sum / settings.divisor;
        else return sum;
    }
};

template <class T> struct Powers : Sum<T> {
    static __device__ Partial<T> of(double x, Long, Settings settings) {
        const double p = settings.p;
        return {p == 1 ? fabs(x) : p == 0 ? double(x != 0) : pow(fabs(x), p), 0};
    }
    static __device__ double finish(double sum, Settings settings) {
        const double mean = sum / settings.divisor;
        return settings.root == 1 ? mean : settings.root == 0.5 ? sqrt(mean) : pow(mean, settings.root);
    }
};

// Powers where p is 2, without the branches.
template <class T> struct Squares : Powers<T> {
    static __device__ Partial<T> of(double x, Long, Settings) { return {x * x, 0}; }
};

template <class T> struct Product : Sum<T> {
    static __device__ Partial<T> none() { return {1, 0}; }
    static __device__ Partial<T> join(Partial<T> a, Partial<T> b) { return {a.value * b.value, 0}; }
};

// The first NaN, or else the first element that no other beats.
template <class T, bool LARGEST> struct Extreme : Sum<T> {
    static __device__ Partial<T> none() { return {0, -1}; }
    static __device__ Partial<T> of(T x, Long position, Settings) { return {x, position}; }
    static __device__ bool beats(Wide<T> x, Wide<T> y) { return y == y && (x != x || (LARGEST ? x > y : x < y)); }
    static __device__ Partial<T> join(Partial<T> a, Partial<T> b) {
        if (a.position < 0 || b.position < 0) return a.position < 0 ? b : a;
        return beats(a.value, b.value) || (!beats(b.value, a.value) && a.position < b.position) ? a : b;
    }
};
template <class T> using Min = Extreme<T, false>;
template <class T> using Max = Extreme<T, true>;

// What lies in whole, aligned packs: nothing, each group, or the same element of neighbouring groups.
enum Packing { Loose, Along, Across };

template <template <class> class Reduction, class T, class Out, bool INDEX32, Packing PACKING, int OUTER, int INNER>
struct Reduce {
    using Op = Reduction<Value<T>>;
    using Result = Partial<Value<T>>;
    using Index = Unsigned<INDEX32>;
    static constexpr int WIDTH = PACKING == Across ? LANES : 1;  // groups for each team

    Long groups, len;
    Long team;          // threads for one slice of a group: a power of two
    Long side_by_side;  // whether neighbouring threads take neighbouring groups, rather than share one
    Settings settings;
    Out* out;
    Long* positions;
    Result* partials;   // written if the grid has several slices, and read if there is no source
    const T* source;
    Layout<OUTER> starts;
    Layout<INNER> within;

    __device__ void share(Result (&mine)[WIDTH], Index group, Index first, Index step) const {
        auto take = [&](Result& into, T x, Index at) { into = Op::join(into, Op::of(value_of(x), at, settings)); };
        const T* elements = source + starts.offset(group);
        if constexpr (PACKING == Loose) {
#pragma unroll 8
            for (Index i = first; i < Index(len); i += step) take(mine[0], elements[within.offset(i)], i);
        } else {
            constexpr bool ALONG = PACKING == Along;
#pragma unroll 4
            for (Index i = first; i < Index(ALONG ? len / LANES : len); i += step) {
                const auto pack = *reinterpret_cast<const Pack<T>*>(elements + (ALONG ? i * LANES : within.offset(i)));
#pragma unroll
                for (int k = 0; k < LANES; ++k) take(mine[k % WIDTH], pack.lane[k], ALONG ? i * LANES + k : i);
            }
        }
    }

    __device__ void run() const {
        const int members = team, teams = THREADS / members, t = threadIdx.x;
        const int member = side_by_side ? t / teams : t % members;
        const Index leader = (Index(blockIdx.x) * teams + (side_by_side ? t % teams : t / members)) * WIDTH;
        const Index first = Index(blockIdx.y) * members + member, step = Index(gridDim.y) * members;
        const bool busy = leader < Index(groups);
        Result mine[WIDTH];
#pragma unroll
        for (int k = 0; k < WIDTH; ++k) mine[k] = Op::none();
        if (busy && source) share(mine, leader, first, step);

        __shared__ Result shared[WIDTH][THREADS];
#pragma unroll
        for (int k = 0; k < WIDTH; ++k) {
            const Index group = leader + k;
            Result result = mine[k];
            if (busy && !source) {
                for (Index i = first; i < Index(len); i += step) result = Op::join(result, partials[group * len + i]);
            }
            for (int half = members / 2; half > 0; half /= 2) {
                if (member >= half && member < 2 * half) shared[k][t] = result;
                __syncthreads();
                if (member < half) result = Op::join(result, shared[k][t + half * (side_by_side ? teams : 1)]);
            }
            if (member > 0 || !busy) continue;
            if (gridDim.y > 1) {
                partials[group * gridDim.y + blockIdx.y] = result;
            } else {
                out[group] = convert<Out>(Op::finish(result.value, settings));
                if (positions) positions[group] = result.position + 1;
            }
        }
    }
};
