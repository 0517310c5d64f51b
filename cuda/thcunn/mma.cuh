// out[row, column] = sum over k of source[row, k] * weight[k, column], on tensor cores, as exactly as in float.
// This is what packing.cuh, implicit_gemm.cuh and halo.cuh share.
//
// The cores multiply halves. Each factor is scaled by a power of two into their range and split into two, a high and
// a low part, and three of the four products are summed. The scale is that of a weight's column, and that of 16
// elements of a row of the source. The cores round their sums towards zero, so only those 16 terms are summed there.
// With one part in place of two, the result is as exact as under TF32.
//
// A step is 16 values of k. A block has THREADS rows and some groups of 16 columns, and a warp has 32 of the rows.
// A quad is four neighbouring threads, which have the same four rows, and each a quarter of a step and of a group.

constexpr int STEP = 16, GROUP = 16;
constexpr unsigned EXPONENT = 0x7f800000;

struct alignas(16) Words { unsigned word[4]; };

// A group's two tiles of eight columns take turns, so that a thread ends up with four neighbouring columns.
__device__ int column_of(int tile, int n) { return n / 2 * 4 + 2 * tile + n % 2; }

// Rounds two floats to a pair of halves.
__device__ unsigned halves(float first, float second) {
    unsigned pair = 0;
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(second), "f"(first));
#endif
    return pair;
}

// d = a * b + d, for a 16x16 and a 16x8 matrix that a warp holds as the PTX manual lays out for m16n8k16.
__device__ void multiply_add(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
#if __CUDA_ARCH__ >= 800
    asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
#endif
}

// Starts a copy to shared memory: of zeros, unless `global` is to be read. AGAIN keeps it in the nearest cache.
template <bool AGAIN = false, class T> __device__ void start_copy(T* shared, const T* global, bool read = true) {
#if __CUDA_ARCH__ >= 800
    if constexpr (sizeof(T) < 4) {
        *shared = read ? *global : T();
    } else {
        const unsigned to = __cvta_generic_to_shared(shared), len = read ? sizeof(T) : 0;
        if constexpr (sizeof(T) == 16 && !AGAIN) {
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" :: "r"(to), "l"(global), "r"(len) : "memory");
        } else {
            asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                         :: "r"(to), "l"(global), "n"(sizeof(T)), "r"(len) : "memory");
        }
    }
#endif
}

// Waits for the thread's own copies.
__device__ void finish_copies() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
}

// The power of two below the largest of some magnitudes, and what brings that magnitude to between 2^14 and 2^15.
struct Scale {
    unsigned bits;

    __device__ explicit Scale(float largest) : bits(max(__float_as_uint(largest) & EXPONENT, 29u << 23)) {}
    __device__ float power() const { return __uint_as_float(bits); }
    __device__ float up() const { return __uint_as_float((268u << 23) - bits); }
    // Undoes `up`, and the 2^14 of the other factor.
    __device__ float down() const { return __uint_as_float(bits - (28u << 23)); }
};

// A quad splits one step of a row. Each thread gets two words for each part, and what scales the products back.
struct Split {
    unsigned parts[2][2];
    float down;

    template <int PARTS> __device__ static Split of(const float (&x)[4]) {
        float largest = fmaxf(fmaxf(fabsf(x[0]), fabsf(x[1])), fmaxf(fabsf(x[2]), fabsf(x[3]))), high[4], low[4];
        largest = fmaxf(largest, __shfl_xor_sync(WHOLE_WARP, largest, 1));
        const Scale scale(fmaxf(largest, __shfl_xor_sync(WHOLE_WARP, largest, 2)));
        // A row with an infinity goes whole into the low part, where it meets only the weights' high parts.
        const unsigned kept = PARTS == 1 ? ~0u : scale.bits == EXPONENT ? 0 : ~0u << 13;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            const float scaled = x[i] * scale.up();
            high[i] = __uint_as_float(__float_as_uint(scaled) & kept);
            low[i] = scaled - high[i];
        }
        return {{{halves(high[0], high[1]), halves(high[2], high[3])}, {halves(low[0], low[1]), halves(low[2], low[3])}},
                scale.down()};
    }
};

// A thread's share of its warp's rows for one step: for each part, two 16x16 matrices.
struct Rows {
    unsigned parts[2][2][4];
    float down[4];
};

// The weights as packing.cuh leaves them, and where the results go.
template <class Out> struct Ends {
    const Words* packed;
    const float* powers;
    const float* bias;
    Out* out;
    Long columns, steps, column_stride, slice_stride, out_in_packs;
    double slope;
};

// The offset in `out` of a row that does not exist.
constexpr unsigned NO_ROW = ~0u;

// A thread's sums. Blocks that have the same rows are neighbours in the grid, so that they share them in the cache.
template <class Out, int PARTS, int GROUPS> struct Sums {
    static constexpr int RUN = PARTS * WARP;  // the weights of one group for one step
    template <int STEPS> using Stage = Words[STEPS][GROUPS][RUN];

    const Ends<Out>& ends;
    unsigned groups, first_row, first_group;
    float sums[GROUPS][4][4] = {};  // by row, then by column

    __device__ explicit Sums(const Ends<Out>& ends) : ends(ends), groups((unsigned(ends.columns) + GROUP - 1) / GROUP) {
        const unsigned across = (groups + GROUPS - 1) / GROUPS;
        first_row = blockIdx.x / across * THREADS;
        first_group = blockIdx.x % across * GROUPS;
    }

    // The block starts to copy the weights of `count` steps, `apart` from each other.
    template <int STEPS> __device__ void fetch(Stage<STEPS>& stage, unsigned first, unsigned apart, unsigned count) const {
#pragma unroll
        for (int done = 0; done < STEPS * GROUPS * RUN; done += THREADS) {
            const unsigned at = done + threadIdx.x, nth = at / (GROUPS * RUN);
            const unsigned group = min(first_group + at / RUN % GROUPS, groups - 1);
            const Words* from = ends.packed + Long(group * unsigned(ends.steps) + first + nth * apart) * RUN;
            if (nth < min(count, STEPS)) start_copy(stage[0][0] + at, from + at % RUN);
        }
    }

    __device__ void add(const Rows& rows, const Words (&weights)[GROUPS][RUN]) {
#pragma unroll
        for (int group = 0; group < GROUPS; ++group) {
            const Words* own = &weights[group][threadIdx.x % WARP];
            const Words high = own[0], low = own[RUN - WARP];
#pragma unroll
            for (int tile = 0; tile < 4; ++tile) {
                const int m = tile / 2, n = tile % 2 * 2;
                float d[4] = {};
                if constexpr (PARTS == 2) {
                    multiply_add(d, rows.parts[1][m], high.word[n], high.word[n + 1]);
                    multiply_add(d, rows.parts[0][m], low.word[n], low.word[n + 1]);
                }
                multiply_add(d, rows.parts[0][m], high.word[n], high.word[n + 1]);
#pragma unroll
                for (int i = 0; i < 4; ++i) sums[group][2 * m + i / 2][n + i % 2] += d[i] * rows.down[2 * m + i / 2];
            }
        }
    }

    // `offset_of(r)` is where the thread's row r starts in `out`.
    template <class F> __device__ void store(F offset_of) const {
        const unsigned columns = ends.columns, stride = ends.column_stride;
#pragma unroll
        for (int group = 0; group < GROUPS; ++group) {
            const unsigned column = (first_group + group) * GROUP + threadIdx.x % 4 * 4;
            if (column >= columns) break;
            const auto power = *reinterpret_cast<const Pack<float>*>(ends.powers + blockIdx.y * groups * GROUP + column);
            float bias[4];
#pragma unroll
            for (int i = 0; i < 4; ++i) bias[i] = ends.bias && column + i < columns ? ends.bias[column + i] : 0;
#pragma unroll
            for (int r = 0; r < 4; ++r) {
                if (offset_of(r) == NO_ROW) continue;
                Pack<Out> result;
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const float sum = sums[group][r][i] * power.lane[i] + bias[i];
                    result.lane[i] = convert<Out>(activated(sum, float(ends.slope)));
                }
                Out* to = ends.out + blockIdx.y * ends.slice_stride + (offset_of(r) + column * stride);
                if (ends.out_in_packs) {
                    *reinterpret_cast<Pack<Out>*>(to) = result;
                    continue;
                }
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    if (column + i < columns) to[i * stride] = result.lane[i];
                }
            }
        }
    }
};

// Along an axis, a pixel and a tap meet at `start + pixel * step + tap * gap`, which must be below `extent`.
struct Walk { Long pixels, taps, start, step, gap, extent, stride; };

template <class T> struct Source {
    const T* first;
    Long samples, sample_stride, channels, channel_stride;
    Walk axes[3];
};
