// What our GEMMs share: sums of A * B on tensor cores, by wgmma on Hopper and by mma.sync elsewhere.
// Each warp has all columns of a few 16-row tiles, and holds its A in registers. B is in shared memory.
//
// With two PARTS, floats keep their accuracy. A factor x is `high`, its nearest TF32, plus `low`. Then
//   a * b = a.high * b.high + (a.low * b + a * b.low) - a.low * b.low,
// whose last product is negligible. The bracket needs only bfloat16: it is one more product, over pairs. Both types
// have a float's exponent, so no element is scaled by another, and each term is within 6e-6 of itself. Tensor cores
// round their sums towards zero, so they keep a sum for only STEPS_PER_SUM steps, after which it is added in float.

// A step is 32 bytes of k. B has a matrix of core matrices for each.
constexpr int STEP_BYTES = 32, STEPS_PER_SUM = 16;

// The words that stand for a float in A, or in B.
template <int PARTS, bool IN_A> __device__ Vec<unsigned, PARTS> split(float x) {
    if constexpr (PARTS == 1) {
        return {round_to_tf32(x)};
    } else {
        // What could round to infinity goes whole into the first part, where it meets no factor of the other sign.
        const bool is_ordinary = fabsf(x) < 0x1.fep127f;
        const unsigned high = (__float_as_uint(x) + 0x1000) & ~0x1fff;
        const float low = x - __uint_as_float(high);
        const unsigned pair = IN_A ? bfloat16_pair(low, x) : bfloat16_pair(x, low);
        return {is_ordinary ? high : __float_as_uint(x), is_ordinary ? pair : 0};
    }
}

// A thread's share of a warp's sums. In a tile it has rows g and g + 8, and of each 8 columns 2 t and 2 t + 1,
// where its lane is 4 g + t.
template <class T, int PARTS, int TILES, int COLUMNS> struct Accumulator {
    static constexpr int LEN = COLUMNS / 2, MATRIX_WORDS = COLUMNS * STEP_BYTES / 4;
    static constexpr bool HAS_PARTIALS = PARTS == 2 && HAS_WGMMA;
    template <int STEPS> using Fragments = Words[STEPS][TILES][PARTS];

    float sums[TILES][LEN] = {};
    float partials[TILES][HAS_PARTIALS ? LEN : 1] = {};
    int steps_summed = 0;

    // One word of A's fragment: a float, or two elements of 16 bits.
    __device__ static void set(Words (&parts)[PARTS], int word, unsigned bits) {
        if constexpr (is_narrow<T>) {
            parts[0].lane[word] = bits;
        } else {
            const auto words = split<PARTS, true>(__uint_as_float(bits));
#pragma unroll
            for (int part = 0; part < PARTS; ++part) parts[part].lane[word] = words.lane[part];
        }
    }

    __device__ float at(int row, int column) const { return sums[row / 2][column / 2 * 4 + row % 2 * 2 + column % 2]; }

    __device__ auto& running() {
        if constexpr (HAS_PARTIALS) return partials;
        else return sums;
    }

    // Starts the products for `b`, which is [step][part][matrix]. Neither operand may change before `finish`.
    template <int STEPS> __device__ void start(Fragments<STEPS>& a, const unsigned* b) {
        if constexpr (HAS_WGMMA) {
#pragma unroll
            for (int i = 0; i < STEPS * TILES * PARTS; ++i) settle(a[i / PARTS / TILES][i / PARTS % TILES][i % PARTS]);
            wgmma_fence();
#pragma unroll
            for (int i = 0; i < STEPS * TILES; ++i) {
                const int step = i / TILES, tile = i % TILES;
                const Long high = describe(shared_address(b)) + step * PARTS * MATRIX_WORDS / 4;
                if constexpr (PARTS == 2) wgmma<BFloat16>(running()[tile], a[step][tile][1], high + MATRIX_WORDS / 4);
                wgmma<T>(running()[tile], a[step][tile][0], high);
            }
            wgmma_commit();
        } else {
#pragma unroll
            for (int block = 0; block < COLUMNS / 8; ++block) {
                float own[TILES][4] = {};
#pragma unroll
                for (int i = 0; i < STEPS * PARTS; ++i) {
                    const unsigned* words = b + i * MATRIX_WORDS + block * 64 + threadIdx.x % WARP;
                    const unsigned near = words[0], far = words[WARP];
#pragma unroll
                    for (int tile = 0; tile < TILES; ++tile) {
                        float* d = PARTS == 2 ? own[tile] : sums[tile] + 4 * block;
                        if (i % PARTS == 0) mma_sync<T>(d, a[i / PARTS][tile][0], near, far);
                        else mma_sync<BFloat16>(d, a[i / PARTS][tile][PARTS - 1], near, far);
                    }
                }
#pragma unroll
                for (int i = 0; PARTS == 2 && i < 4 * TILES; ++i) sums[i / 4][4 * block + i % 4] += own[i / 4][i % 4];
            }
        }
    }

    template <int STEPS> __device__ void finish(bool is_last) {
        if constexpr (HAS_WGMMA) {
#pragma unroll
            for (int tile = 0; tile < TILES; ++tile) wgmma_wait(running()[tile]);
        }
        if constexpr (HAS_PARTIALS) {
            if ((steps_summed += STEPS) < STEPS_PER_SUM && !is_last) return;
            steps_summed = 0;
#pragma unroll
            for (int i = 0; i < TILES * LEN; ++i) {
                sums[i / LEN][i % LEN] += partials[i / LEN][i % LEN];
                partials[i / LEN][i % LEN] = 0;
            }
        }
    }
};
