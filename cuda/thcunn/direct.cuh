// fprop from a few channels, as a picture has, in plain float. The sums go to a program of program.cuh, in the order of
// NHWC. With so few terms the stores take most of the time, and tensor cores would first need the channels padded.
// Reference: crates/thcunn/src/convolution/direct.rs.

// A pixel and a tap meet at `pixel * stride + tap * dilation - pad`, which must be below `extent`.
struct DirectAxis {
    FastDivmod pixels;
    Long stride, dilation, pad, extent;

    __device__ unsigned at(unsigned pixel, int tap) const {
        return pixel * unsigned(stride) + tap * unsigned(dilation) - unsigned(pad);
    }
};

// An item is a group of neighbouring columns of one pixel.
template <class T, class Weight, int CHANNELS, int DOWN, int ACROSS> struct DirectConvolution {
    static constexpr int GROUP = 8, MOST_GROUPS = 16, TAPS = DOWN * ACROSS;

    const T* source;
    Long sample_stride, channel_stride, pixel_stride;
    const Weight* weight;
    Long weight_strides[3];
    DirectAxis down, across;
    FastDivmod groups, columns;
    Long items;

    template <class Program> __device__ void run(const Program& program) const {
        using Index = typename Program::Index;
        __shared__ Vec<float, GROUP> weights[CHANNELS * TAPS][MOST_GROUPS];
        for (unsigned at = threadIdx.x; at < CHANNELS * TAPS * unsigned(columns.size); at += THREADS) {
            unsigned k = at;
            const unsigned column = columns.split(k);
            const Long offset = column * weight_strides[0] + k / TAPS * weight_strides[1] + k % TAPS * weight_strides[2];
            weights[k][column / GROUP].lane[column % GROUP] = value_of(weight[offset]);
        }
        __syncthreads();
#pragma unroll 1
        for (unsigned item = thread_number<unsigned>(); item < unsigned(items); item += gridDim.x * THREADS) {
            unsigned sample = item;
            const unsigned group = groups.split(sample), x = across.pixels.split(sample), y = down.pixels.split(sample);
            float window[CHANNELS * TAPS];
#pragma unroll
            for (int k = 0; k < CHANNELS * TAPS; ++k) {
                const unsigned line = down.at(y, k % TAPS / ACROSS), along = across.at(x, k % ACROSS);
                const unsigned pixel = (line * unsigned(across.extent) + along) * unsigned(pixel_stride);
                const unsigned offset = sample * unsigned(sample_stride) + k / TAPS * unsigned(channel_stride) + pixel;
                window[k] = line < unsigned(down.extent) && along < unsigned(across.extent) ? value_of(source[offset]) : 0;
            }
            Vec<float, GROUP> sums = {};
#pragma unroll
            for (int k = 0; k < CHANNELS * TAPS; ++k) {
                const Vec<float, GROUP> factors = weights[k][group];
#pragma unroll
                for (int i = 0; i < GROUP; ++i) sums.lane[i] = fmaf(window[k], factors.lane[i], sums.lane[i]);
            }
            run_program<GROUP>(program, Index(item) * GROUP, Index(group) * GROUP, sums);
        }
    }
};
