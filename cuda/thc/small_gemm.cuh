// A batch of small GEMMs of floats, with any strides, whose sums go to a program of program.cuh. A block makes a square
// tile of one result, with an element for each thread, from panels of both factors that it holds in shared memory.

constexpr int SIDE = 16;
constexpr int DEPTH = 128, RUN = 32;  // of k: in a panel, and in an unrolled turn
static_assert(SIDE * SIDE == THREADS, "a thread for each element of a tile");

// DEPTH elements of each of a tile's lines. The padding puts the vectors of neighbouring lines in different banks.
struct alignas(16) Panel { float at[SIDE][DEPTH + LANES]; };

// The rows of the left factors, or the columns of the right ones.
struct Factors {
    const float* first;
    Long matrix_step, line_step, step;
};

// A thread's elements of a tile's panels, which are equally far apart. Neighbouring threads have neighbours in memory.
struct Share {
    static constexpr int LEN = SIDE * DEPTH / THREADS;

    const float* next;
    Long gap, panel_gap;
    int line, k, line_gap, k_gap, lines;
    float held[LEN];

    __device__ Share(const Factors& of, unsigned first_line, unsigned all_lines) {
        const bool by_lines = of.step == 1;
        line = by_lines ? threadIdx.x / DEPTH : threadIdx.x % SIDE, line_gap = by_lines ? THREADS / DEPTH : 0;
        k = by_lines ? threadIdx.x % DEPTH : threadIdx.x / SIDE, k_gap = by_lines ? 0 : THREADS / SIDE;
        lines = all_lines - first_line;
        next = of.first + blockIdx.y * of.matrix_step + (first_line + line) * of.line_step + k * of.step;
        gap = line_gap * of.line_step + k_gap * of.step, panel_gap = DEPTH * of.step;
    }

    // Those of the next panel. What lies past the last line, or past `depth` from there, is zero.
    __device__ void fetch(int depth) {
#pragma unroll
        for (int i = 0; i < LEN; ++i) held[i] = line + i * line_gap < lines && k + i * k_gap < depth ? next[i * gap] : 0;
        next += panel_gap;
    }

    __device__ void put(Panel& into) const {
#pragma unroll
        for (int i = 0; i < LEN; ++i) into.at[line + i * line_gap][k + i * k_gap] = held[i];
    }
};

template <class T> struct SmallGemm {
    Factors a, b;
    Long rows, columns, depth;
    double alpha;

    template <class Program> __device__ void run(const Program& program) const {
        using Index = typename Program::Index;
        __shared__ Panel left, right;
        const unsigned across = (unsigned(columns) + SIDE - 1) / SIDE;
        const unsigned row = blockIdx.x / across * SIDE, column = blockIdx.x % across * SIDE;
        const unsigned i = threadIdx.x / SIDE, j = threadIdx.x % SIDE;
        const bool exists = row + i < unsigned(rows) && column + j < unsigned(columns);
        const Index position = exists ? (blockIdx.y * Index(rows) + row + i) * Index(columns) + column + j : 0;
        Share of_a(a, row, rows), of_b(b, column, columns);
        await_earlier_kernels();

        // The epilogue's operands, and each next panel, are on their way while the products are made.
        of_a.fetch(depth), of_b.fetch(depth);
        const auto of_column = program.template of_column<1>(exists ? Index(column + j) : 0);
        const auto loaded = program.template load<1>(position);
        T sums[LANES] = {};
        for (int rest = depth; rest > 0; rest -= DEPTH) {
            of_a.put(left), of_b.put(right);
            __syncthreads();
            if (rest > DEPTH) of_a.fetch(rest - DEPTH), of_b.fetch(rest - DEPTH);
            for (int first = 0; first < min(rest, DEPTH); first += RUN) {
#pragma unroll
                for (int k = 0; k < RUN; k += LANES) {
                    const auto x = reinterpret_cast<const Vec<float, LANES>&>(left.at[i][first + k]);
                    const auto y = reinterpret_cast<const Vec<float, LANES>&>(right.at[j][first + k]);
#pragma unroll
                    for (int lane = 0; lane < LANES; ++lane) sums[lane] = fmaf(x.lane[lane], y.lane[lane], sums[lane]);
                }
            }
            __syncthreads();
        }
        if (!exists) return;
        float sum = 0;
        for (float part : sums) sum += part;
        program.finish(of_column, loaded, position, {float(alpha) * sum});
    }
};

template <class T> constexpr bool has_prologue<SmallGemm<T>> = true;
