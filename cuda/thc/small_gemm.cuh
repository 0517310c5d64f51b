// A batch of small GEMMs of floats, with any strides, whose sums go to a program of program.cuh. A block makes a square
// tile of one result, with an element for each thread, from panels of both factors that it holds in shared memory.

constexpr int SIDE = 16;
constexpr int DEPTH = 128;
static_assert(SIDE * SIDE == THREADS, "a thread for each element of a tile");

// DEPTH elements of each of a tile's lines. The padding puts the vectors of neighbouring lines in different banks.
struct alignas(16) Panel { float at[SIDE][DEPTH + LANES]; };

// The rows of the left factors, or the columns of the right ones.
struct Factors {
    const float* first;
    Long matrix_step, line_step, step;

    // What lies past `lines` or `depth` is zero. Neighbouring threads read neighbours in memory.
    __device__ void fetch(Panel& into, Long line, Long lines, Long start, Long depth) const {
        const float* corner = first + blockIdx.y * matrix_step + line * line_step + start * step;
#pragma unroll
        for (int nth = threadIdx.x, turn = 0; turn < SIDE * DEPTH / THREADS; nth += THREADS, ++turn) {
            const int i = step == 1 ? nth / DEPTH : nth % SIDE, k = step == 1 ? nth % DEPTH : nth / SIDE;
            into.at[i][k] = line + i < lines && start + k < depth ? corner[i * line_step + k * step] : 0;
        }
    }
};

template <class T> struct SmallGemm {
    Factors a, b;
    Long rows, columns, depth;
    double alpha;

    template <class Program> __device__ void run(const Program& program) const {
        __shared__ Panel left, right;
        const unsigned across = (columns + SIDE - 1) / SIDE;
        const Long row = blockIdx.x / across * SIDE, column = blockIdx.x % across * SIDE;
        const int i = threadIdx.x / SIDE, j = threadIdx.x % SIDE;
        T sums[LANES] = {};
        for (Long start = 0; start < depth; start += DEPTH) {
            a.fetch(left, row, rows, start, depth);
            b.fetch(right, column, columns, start, depth);
            __syncthreads();
            const int terms = min(depth - start, Long(DEPTH));
#pragma unroll 4
            for (int k = 0; k < terms; k += LANES) {
                const auto x = reinterpret_cast<const Vec<float, LANES>&>(left.at[i][k]);
                const auto y = reinterpret_cast<const Vec<float, LANES>&>(right.at[j][k]);
#pragma unroll
                for (int lane = 0; lane < LANES; ++lane) sums[lane] = fmaf(x.lane[lane], y.lane[lane], sums[lane]);
            }
            __syncthreads();
        }
        if (row + i >= rows || column + j >= columns) return;
        float sum = 0;
        for (float part : sums) sum += part;
        using Index = typename Program::Index;
        const Index position = (blockIdx.y * rows + row + i) * columns + column + j;
        run_program<1>(program, position, Index(column + j), {float(alpha) * sum});
    }
};
