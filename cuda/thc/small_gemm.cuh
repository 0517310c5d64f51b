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

    // A thread's elements of a panel. Neighbouring threads have neighbours in memory.
    using Share = Vec<float, SIDE * DEPTH / THREADS>;

    template <class F> __device__ void each(F visit) const {
#pragma unroll
        for (int nth = threadIdx.x, turn = 0; turn < SIDE * DEPTH / THREADS; nth += THREADS, ++turn) {
            visit(turn, step == 1 ? nth / DEPTH : nth % SIDE, step == 1 ? nth % DEPTH : nth / SIDE);
        }
    }

    // What lies past `lines` or `depth` is zero.
    __device__ Share fetch(Long line, Long lines, Long start, Long depth) const {
        const float* corner = first + blockIdx.y * matrix_step + line * line_step + start * step;
        Share share;
        each([&](int turn, int i, int k) {
            share.lane[turn] = line + i < lines && start + k < depth ? corner[i * line_step + k * step] : 0;
        });
        return share;
    }

    __device__ void put(Panel& into, const Share& share) const {
        each([&](int turn, int i, int k) { into.at[i][k] = share.lane[turn]; });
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
        // The epilogue's operands, and each next panel, are on their way while the products are made.
        using Index = typename Program::Index;
        const bool exists = row + i < rows && column + j < columns;
        const Index position = exists ? (blockIdx.y * rows + row + i) * columns + column + j : 0;
        auto of_a = a.fetch(row, rows, 0, depth), of_b = b.fetch(column, columns, 0, depth);
        const auto of_column = program.template of_column<1>(exists ? Index(column + j) : 0);
        const auto loaded = program.template load<1>(position);
        for (Long start = 0; start < depth; start += DEPTH) {
            a.put(left, of_a);
            b.put(right, of_b);
            __syncthreads();
            if (start + DEPTH < depth) {
                of_a = a.fetch(row, rows, start + DEPTH, depth);
                of_b = b.fetch(column, columns, start + DEPTH, depth);
            }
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
        if (!exists) return;
        float sum = 0;
        for (float part : sums) sum += part;
        program.finish(of_column, loaded, position, {float(alpha) * sum});
    }
};
