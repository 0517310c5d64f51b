// Adds up the sums that a thin convolution made for each tap, and gives the totals to a program of program.cuh. A
// thread takes one pixel of the result. Reference: crates/thcunn/src/convolution/thin.rs.

// A pixel has the sums of a tap at `(start + pixel * step + tap * gap) / divisor`, if that is whole and below `extent`.
struct FoldedAxis {
    FastDivmod pixels, divisor;
    Long taps, start, step, gap, extent;

    __device__ bool finds(unsigned pixel, int tap, unsigned& at) const {
        at = int(start) + int(pixel) * int(step) + tap * int(gap);
        return int(at) >= 0 && divisor.split(at) == 0 && at < unsigned(extent);
    }
};

template <int CHANNELS> struct Fold {
    const float* sums;  // [tap][channel][plane][y][x], so that neighbouring threads read neighbours
    Long rows, pixels;  // of the GEMM, and of the result
    FoldedAxis down, across;

    template <class Program> __device__ void run(const Program& program) const {
        using Index = typename Program::Index;
        const unsigned own = thread_number<unsigned>();
        if (own >= unsigned(pixels)) return;
        unsigned plane = own;
        const unsigned x = across.pixels.split(plane), y = down.pixels.split(plane);
        float totals[CHANNELS] = {};
        for (int tap_y = 0; tap_y < int(down.taps); ++tap_y) {
            unsigned line, pixel;
            if (!down.finds(y, tap_y, line)) continue;
            const float* first = sums + (plane * down.extent + line) * across.extent;
#pragma unroll 4
            for (int tap_x = 0; tap_x < int(across.taps); ++tap_x) {
                const bool exists = across.finds(x, tap_x, pixel);
                const unsigned at = (tap_y * int(across.taps) + tap_x) * CHANNELS * unsigned(rows) + pixel;
#pragma unroll
                for (int i = 0; i < CHANNELS; ++i) totals[i] += exists ? first[at + i * unsigned(rows)] : 0;
            }
        }
#pragma unroll
        for (int channel = 0; channel < CHANNELS; ++channel) {
            run_program<1>(program, Index(own) * CHANNELS + channel, Index(channel), {totals[channel]});
        }
    }
};
