// A GEMM on tensor cores that reads both factors where they lie, with any strides, and whose sums go to a program of
// program.cuh. The factors are multiplied as TF32, in the PARTS of mma.cuh.
//
// It makes the transposed product. A block has 128 columns of the result, whose factors go straight to registers, so
// that a layer's weights are read once and never packed. Its few ROWS go through shared memory. A thread loads four
// neighbours along k, which are its share of two steps. Each row of the grid has a slice of k (split-K).

// The rows of the left factor, or the columns of the right one. VECTORS says that four along k are one access.
template <class T, bool VECTORS> struct Factor {
    const T* first;
    Long lines, line_step, step;

    // What lies past `lines` or `end` is zero.
    __device__ Vec<T, 4> load(unsigned line, unsigned k, unsigned end) const {
        Vec<T, 4> four = {};
        const T* at = first + (line * unsigned(line_step) + k * (VECTORS ? 1 : unsigned(step)));
        if constexpr (VECTORS) {
            if (line < unsigned(lines) && k < end) four = Vec<T, 4>::load(at);
        } else {
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                if (line < unsigned(lines) && k + i < end) four.lane[i] = at[i * unsigned(step)];
            }
        }
        return four;
    }
};

template <class A, bool A_VECTORS, class B, bool B_VECTORS, int PARTS, int ROWS> struct MmaGemm {
    static constexpr int STEPS = 4, DEPTH = 8 * STEPS, COLUMNS = 128;
    static constexpr int LOADS = ROWS * DEPTH / 4 / THREADS;  // of A, by a thread in a stage
    using Sums = Accumulator<Float, PARTS, 1, ROWS>;
    using Stage = unsigned[STEPS][PARTS][Sums::MATRIX_WORDS];

    // A thread has two neighbouring columns.
    struct Fetched {
        Vec<A, 4> a[LOADS];
        Vec<B, 4> b[DEPTH / 16][2];
    };

    Factor<A, A_VECTORS> a;
    Factor<B, B_VECTORS> b;
    Long depth, slice_depth;
    FastDivmod row_blocks;
    double alpha;

    // Of a thread's nth load of A: the row in the block, and which 16 of k.
    __device__ static unsigned row_of(int nth) { return (nth * THREADS + threadIdx.x) / 4 % ROWS; }
    __device__ static unsigned quad_of(int nth) { return (nth * THREADS + threadIdx.x) / 4 / ROWS; }

    __device__ Fetched fetch(unsigned first_row, unsigned column, unsigned start, unsigned end) const {
        const unsigned k = start + threadIdx.x % 4 * 4;
        Fetched fetched;
#pragma unroll
        for (int i = 0; i < DEPTH / 8; ++i) fetched.b[i / 2][i % 2] = b.load(column + i % 2, k + i / 2 * 16, end);
#pragma unroll
        for (int i = 0; i < LOADS; ++i) fetched.a[i] = a.load(first_row + row_of(i), k + quad_of(i) * 16, end);
        return fetched;
    }

    __device__ static void share(Stage& stage, const Fetched& fetched) {
#pragma unroll
        for (int i = 0; i < 4 * LOADS; ++i) {
            const unsigned nth = i / 4, word = i % 4, row = row_of(nth);
            const unsigned at = row / 8 * 64 + word % 2 * 32 + row % 8 * 4 + threadIdx.x % 4;
            const auto words = split<PARTS, false>(value_of(fetched.a[nth].lane[word]));
#pragma unroll
            for (int part = 0; part < PARTS; ++part) stage[2 * quad_of(nth) + word / 2][part][at] = words.lane[part];
        }
        if constexpr (HAS_WGMMA) fence_async_proxy();
    }

    template <class Program>
    __device__ void store(const Program& program, const Sums& sums, unsigned first_row, unsigned first_column) const {
        using Index = typename Program::Index;
        constexpr int N = Program::LANES, BATCH = 8;  // the rows whose loads are in flight together
        const auto row_of = [&](int own) { return first_row + own / 2 * 8 + threadIdx.x % 4 * 2 + own % 2; };
#pragma unroll
        for (int side = 0; side < 2; side += N) {
            const unsigned column = first_column + side;
            if (column >= unsigned(b.lines)) return;
            const auto of_column = program.template of_column<N>(column);
            const auto position = [&](int own) {
                return (blockIdx.y * Index(a.lines) + row_of(own)) * Index(b.lines) + column;
            };
#pragma unroll
            for (int first = 0; first < ROWS / 4; first += BATCH) {
                typename Program::template Loaded<N> loaded[BATCH];
#pragma unroll
                for (int i = 0; i < BATCH; ++i) {
                    if (row_of(first + i) < unsigned(a.lines)) loaded[i] = program.template load<N>(position(first + i));
                }
#pragma unroll
                for (int i = 0; i < BATCH; ++i) {
                    if (row_of(first + i) >= unsigned(a.lines)) continue;
                    Vec<float, N> vector;
#pragma unroll
                    for (int lane = 0; lane < N; ++lane) vector.lane[lane] = float(alpha) * sums.at(side + lane, first + i);
                    program.finish(of_column, loaded[i], position(first + i), vector);
                }
            }
        }
    }

    template <class Program> __device__ void run(const Program& program) const {
        extern __shared__ __align__(128) Byte memory[];
        Stage* stages = reinterpret_cast<Stage*>(memory);
        // Blocks that have the same columns are neighbours in the grid, so that they share them in L2.
        unsigned column_block = blockIdx.x;
        const unsigned first_row = row_blocks.split(column_block) * ROWS;
        const unsigned column = column_block * COLUMNS + threadIdx.x / 4 * 2;
        const unsigned first = blockIdx.y * unsigned(slice_depth);
        const unsigned end = min(first + unsigned(slice_depth), unsigned(depth));

        Sums sums;
        Fetched fetched = fetch(first_row, column, first, end);
#pragma unroll 1
        for (unsigned start = first; start < end; start += DEPTH) {
            Stage& stage = stages[start / DEPTH % 2];
            typename Sums::template Fragments<STEPS> fragments;
#pragma unroll
            for (int i = 0; i < 4 * STEPS; ++i) {
                const int quad = i / 8, side = i / 4 % 2, word = i % 4;
                const float factor = value_of(fetched.b[quad][side].lane[word]);
                Sums::set(fragments[2 * quad + word / 2][0], word % 2 * 2 + side, __float_as_uint(factor));
            }
            share(stage, fetched);
            fetched = fetch(first_row, column, start + DEPTH, end);
            __syncthreads();
            sums.start(fragments, stage[0][0]);
            sums.template finish<STEPS>(start + DEPTH >= end);
        }
        store(program, sums, first_row, column);
    }
};

template <class A, bool A_VECTORS, class B, bool B_VECTORS, int PARTS, int ROWS>
constexpr int resident_blocks<MmaGemm<A, A_VECTORS, B, B_VECTORS, PARTS, ROWS>> = ROWS * PARTS <= 64 ? 2 : 1;
