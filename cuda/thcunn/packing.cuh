// Scales and splits the weights of mma.cuh, and lays them out as the registers want them.

// A block packs one group of columns over one slice of k, to [group][step][part][lane].
template <class T, int PARTS, int RANK> struct Packing {
    Words* packed;
    float* powers;  // [slice][column]
    Lines<const T, RANK> weight;  // a line of columns for each k
    Long depth, columns, steps, slice_steps;

    __device__ void run() const {
        __shared__ unsigned largest[GROUP];
        const int lane = threadIdx.x % WARP, g = lane / 4, q = lane % 4;
        const int first = blockIdx.y * slice_steps + threadIdx.x / WARP;
        const int end = min(steps, (blockIdx.y + 1) * slice_steps);
        const int own = column_of(0, g), column = blockIdx.x * GROUP + own;
        const auto each_step = [&](auto use) {
#pragma unroll 2
            for (int step = first; step < end; step += THREADS / WARP) {
                float x[2][4];
#pragma unroll
                for (int i = 0; i < 4; ++i) {
                    const unsigned k = step * STEP + 4 * q + i;
                    const auto line = weight[k];
#pragma unroll
                    for (int tile = 0; tile < 2; ++tile) {
                        x[tile][i] = k < depth && column + 2 * tile < columns ? value_of(line[column + 2 * tile]) : 0;
                    }
                }
                use(step, x);
            }
        };

        if (threadIdx.x < GROUP) largest[threadIdx.x] = 0;
        __syncthreads();
        unsigned most[2] = {};
        each_step([&](int, const float (&x)[2][4]) {
#pragma unroll
            for (int i = 0; i < 8; ++i) {
                const unsigned bits = __float_as_uint(x[i / 4][i % 4]) & EXPONENT;
                if (bits != EXPONENT) most[i / 4] = max(most[i / 4], bits);
            }
        });
        for (int tile = 0; tile < 2; ++tile) atomicMax(&largest[own + 2 * tile], most[tile]);
        __syncthreads();
        const auto scale = [&](int at) { return Scale(__uint_as_float(largest[at])); };
        if (threadIdx.x < GROUP) {
            powers[(blockIdx.y * gridDim.x + blockIdx.x) * GROUP + threadIdx.x] = scale(threadIdx.x).power();
        }

        const float up[2] = {scale(own).up(), scale(own + 2).up()};
        each_step([&](int step, const float (&x)[2][4]) {
            Words parts[2];
#pragma unroll
            for (int word = 0; word < 4; ++word) {
                float high[2], low[2];
#pragma unroll
                for (int i = 0; i < 2; ++i) {
                    const float scaled = x[word / 2][word % 2 * 2 + i] * up[word / 2];
                    // The low part carries an infinity, which in the high part would meet low parts of either sign.
                    // A value too small for a half must still turn an infinite factor into an infinity, not a NaN.
                    const float bounded = copysignf(fminf(fmaxf(fabsf(scaled), 0x1p-24f), 0x1p15f), scaled);
                    const bool as_it_is = scaled == 0 || (PARTS == 1 && !(fabsf(scaled) < 1));
                    high[i] = convert<float>(convert<Half>(as_it_is ? scaled : bounded));
                    low[i] = scaled - high[i];
                }
                parts[0].word[word] = halves(high[0], high[1]);
                parts[1].word[word] = halves(low[0], low[1]);
            }
#pragma unroll
            for (int part = 0; part < PARTS; ++part) {
                packed[((blockIdx.x * steps + step) * PARTS + part) * WARP + lane] = parts[part];
            }
        });
    }
};
