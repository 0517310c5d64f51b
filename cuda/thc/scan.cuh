// Running totals along lines, each kept in its join's `Kept` type. `out` may be `source`.
// Reference: crates/th/src/cpu/order.rs.

struct Sum {
    template <class T> using Kept = Total<T>;
    template <class T> static __device__ T identity() { return 0; }
    template <class T> __device__ T operator()(T a, T b) const { return a + b; }
};

// It needs the range of doubles.
struct Product {
    template <class T> using Kept = Wide<T>;
    template <class T> static __device__ T identity() { return 1; }
    template <class T> __device__ T operator()(T a, T b) const { return a * b; }
};

struct Max {
    template <class T> using Kept = Choose<is_float<Value<T>>, Value<T>, Long>;
    template <class T> static __device__ T identity() {
        return is_float<T> ? T(__longlong_as_double(0xfffLL << 52)) : T(1LL << 63);
    }
    template <class T> __device__ T operator()(T a, T b) const { return b > a ? b : a; }
};

// Elements for one thread; a block takes a chunk of THREADS times as many.
constexpr int RUN = 8;

template <class Join, class T, int OUT_RANK, int RANK> struct Scan {
    using Kept = typename Join::template Kept<T>;

    Lines<T, OUT_RANK> out;
    Lines<const T, RANK> source;
    Long lines, len, chunks;
    Wide<T>* totals;  // [lines, chunks]

    static __device__ Kept load(T element) { return Kept(value_of(element)); }
    static __device__ T rounded(Kept total) { return convert<T>(Value<T>(total)); }

    // One thread for each line.
    __device__ void serially() const {
        const Long line = thread_number<Long>();
        if (line >= lines) return;
        const auto from = source[line];
        const auto to = out[line];
        Kept total = Join::template identity<Kept>();
        for (Long i = 0; i < len; ++i) to[i] = rounded(total = Join()(total, load(from[i])));
    }

    // One block for each chunk. It stores the chunk's total or else, from the running totals of those, its results.
    template <bool FINAL> __device__ void by_chunk() const {
        const unsigned line = blockIdx.x / unsigned(chunks), chunk = blockIdx.x % unsigned(chunks);
        const Long first = (Long(chunk) * THREADS + threadIdx.x) * RUN;
        const Kept identity = Join::template identity<Kept>();
        const auto from = source[line];
        Kept run[RUN], mine = identity, all;
#pragma unroll
        for (int i = 0; i < RUN; ++i) {
            if (first + i < len) mine = Join()(mine, load(from[first + i]));
            run[i] = mine;
        }
        Kept before = join_of_earlier(mine, identity, Join(), all);
        if constexpr (FINAL) {
            if (chunk > 0) before = Join()(Kept(totals[blockIdx.x - 1]), before);
            const auto to = out[line];
#pragma unroll
            for (int i = 0; i < RUN; ++i) {
                if (first + i < len) to[first + i] = rounded(Join()(before, run[i]));
            }
        } else if (threadIdx.x == 0) {
            totals[blockIdx.x] = Wide<T>(all);
        }
    }

    __device__ void total_chunks() const { by_chunk<false>(); }
    __device__ void finish_chunks() const { by_chunk<true>(); }
};
