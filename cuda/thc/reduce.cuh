// Reduces each group of elements to one. A team of threads takes one slice of one group; when there
// are several slices, a second launch reduces their partial results. The order of additions is fixed
// by the sizes, so results repeat. Reference: crates/th/src/cpu/reduce.rs.

constexpr int THREADS = 256;

template <bool FLOAT> struct Widest { using Type = Long; };
template <> struct Widest<true> { using Type = Double; };
template <class T> using Wide = typename Widest<is_float<T>>::Type;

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
        return {p == 2 ? x * x : p == 1 ? fabs(x) : p == 0 ? double(x != 0) : pow(fabs(x), p), 0};
    }
    static __device__ double finish(double sum, Settings settings) {
        const double mean = sum / settings.divisor;
        return settings.root == 1 ? mean : settings.root == 0.5 ? sqrt(mean) : pow(mean, settings.root);
    }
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

struct Plan {
    Long groups, len;
    Long team;          // threads for one slice of a group: a power of two
    Long side_by_side;  // whether neighbouring threads take neighbouring groups, rather than share one
};

// Reads `partials` if there is no `source`, and writes them if the grid has several slices.
template <class Op, class Index, class T, class Out, int OUTER, int INNER>
__device__ void reduce(Plan plan, Settings settings, Out* out, Long* positions, Partial<T>* partials, const T* source,
                       const Layout<OUTER>& starts, const Layout<INNER>& within) {
    const int team = plan.team, teams = THREADS / team;
    const int member = plan.side_by_side ? threadIdx.x / teams : threadIdx.x % team;
    const Index group = Index(blockIdx.x) * teams + (plan.side_by_side ? threadIdx.x % teams : threadIdx.x / team);
    const Index len = group < Index(plan.groups) ? plan.len : 0;
    const Index first = Index(blockIdx.y) * team + member, step = Index(gridDim.y) * team;

    Partial<T> mine = Op::none();
    if (source) {
        source += len ? starts.offset(group) : 0;
#pragma unroll 4
        for (Index i = first; i < len; i += step) mine = Op::join(mine, Op::of(source[within.offset(i)], i, settings));
    } else {
        for (Index i = first; i < len; i += step) mine = Op::join(mine, partials[group * len + i]);
    }

    __shared__ Partial<T> shared[THREADS];
    for (int half = team / 2; half > 0; half /= 2) {
        if (member >= half && member < 2 * half) shared[threadIdx.x] = mine;
        __syncthreads();
        if (member < half) mine = Op::join(mine, shared[threadIdx.x + half * (plan.side_by_side ? teams : 1)]);
    }

    if (member > 0 || len == 0) return;
    if (gridDim.y > 1) {
        partials[group * gridDim.y + blockIdx.y] = mine;
    } else {
        out[group] = Out(Op::finish(mine.value, settings));
        if (positions) positions[group] = mine.position + 1;
    }
}
