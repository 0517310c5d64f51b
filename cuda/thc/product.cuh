// A batch of small matrix products of floats, with any strides. A block makes a square tile of one
// result, with an element for each thread, from stretches of both factors that it holds in shared memory.

constexpr int SIDE = 16;
constexpr int DEPTH = 128;
static_assert(SIDE * SIDE == THREADS, "a thread for each element of a tile");

// A stretch of a tile's lines. The padding puts the packs of neighbouring lines in different banks.
struct alignas(16) Stretch { float at[SIDE][DEPTH + LANES]; };

// The rows of the left factors, or the columns of the right ones.
struct Factors {
    const float* first;
    Long matrix_step, line_step, step;

    // What lies past `lines` or `depth` is zero. Neighbouring threads read neighbours in memory.
    __device__ void fetch(Stretch& into, Long line, Long lines, Long start, Long depth) const {
        const float* corner = first + blockIdx.y * matrix_step + line * line_step + start * step;
#pragma unroll
        for (int nth = threadIdx.x, turn = 0; turn < SIDE * DEPTH / THREADS; nth += THREADS, ++turn) {
            const int i = step == 1 ? nth / DEPTH : nth % SIDE, k = step == 1 ? nth % DEPTH : nth / SIDE;
            into.at[i][k] = line + i < lines && start + k < depth ? __ldg(corner + i * line_step + k * step) : 0;
        }
    }
};

// With `KEEPS`, the result is added to `beta` times what `out` held; without, that is never read.
template <bool KEEPS> struct Product {
    float* out;
    Long matrix_step, row_step, column_step;
    Factors a, b;
    Long rows, columns, depth;
    double beta, alpha;

    __device__ void run() const {
        __shared__ Stretch left, right;
        const unsigned across = (columns + SIDE - 1) / SIDE;
        const Long row = blockIdx.x / across * SIDE, column = blockIdx.x % across * SIDE;
        const int i = threadIdx.x / SIDE, j = threadIdx.x % SIDE;
        float sums[LANES] = {};
        for (Long start = 0; start < depth; start += DEPTH) {
            a.fetch(left, row, rows, start, depth);
            b.fetch(right, column, columns, start, depth);
            __syncthreads();
            const int terms = min(depth - start, Long(DEPTH));
#pragma unroll 4
            for (int k = 0; k < terms; k += LANES) {
                const auto x = reinterpret_cast<const Pack<float>&>(left.at[i][k]);
                const auto y = reinterpret_cast<const Pack<float>&>(right.at[j][k]);
#pragma unroll
                for (int lane = 0; lane < LANES; ++lane) sums[lane] = fmaf(x.lane[lane], y.lane[lane], sums[lane]);
            }
            __syncthreads();
        }
        if (row + i >= rows || column + j >= columns) return;
        float sum = 0;
        for (float part : sums) sum += part;
        float& result = out[blockIdx.y * matrix_step + (row + i) * row_step + (column + j) * column_step];
        result = KEEPS ? fmaf(float(alpha), sum, float(beta) * result) : float(alpha) * sum;
    }
};
