// Adds up the sums that a thin convolution made for each tap, and gives the totals to a program of program.cuh. A
// thread takes one pixel of the result. Reference: crates/thcunn/src/convolution/thin.rs.

// A pixel has the sums of a tap at `(start + pixel * step + tap * gap) / divisor`, if that is whole and below `extent`.
// The taps for which it is whole are a `period` apart.
struct FoldedAxis {
    FastDivmod pixels, divisor;
    Long taps, period, start, step, gap, extent;

    struct Tap {
        unsigned number, at;
        bool is_whole, exists;
    };

    __device__ Tap tap(unsigned pixel, int number) const {
        unsigned at = int(start) + int(pixel) * int(step) + number * int(gap);
        const bool is_whole = int(at) >= 0 && divisor.split(at) == 0;
        return {unsigned(number), at, is_whole, is_whole && at < unsigned(extent) && number < int(taps)};
    }

    template <int COUNT> __device__ void find(unsigned pixel, Tap (&found)[COUNT]) const {
        int first = 0;
#pragma unroll 1
        while (first + 1 < int(period) && !tap(pixel, first).is_whole) ++first;
#pragma unroll
        for (int i = 0; i < COUNT; ++i) found[i] = tap(pixel, first + i * int(period));
    }
};

// A pixel meets at most DOWN by ACROSS taps.
template <int CHANNELS, int DOWN, int ACROSS> struct Fold {
    const float* sums;  // [tap][channel][plane][y][x], so that neighbouring threads read neighbours
    Long rows, pixels;  // of the GEMM, and of the result
    FoldedAxis down, across;

    template <class Program> __device__ void run(const Program& program) const {
        using Index = typename Program::Index;
        const unsigned own = thread_number<unsigned>();
        if (own >= unsigned(pixels)) return;
        unsigned plane = own;
        FoldedAxis::Tap xs[ACROSS], ys[DOWN];
        across.find(across.pixels.split(plane), xs);
        down.find(down.pixels.split(plane), ys);

        float terms[DOWN * ACROSS][CHANNELS] = {};
#pragma unroll
        for (int nth = 0; nth < DOWN * ACROSS; ++nth) {
            const auto y = ys[nth / ACROSS], x = xs[nth % ACROSS];
            const unsigned column = (y.number * unsigned(across.taps) + x.number) * CHANNELS;
            const unsigned row = (plane * unsigned(down.extent) + y.at) * unsigned(across.extent) + x.at;
#pragma unroll
            for (int i = 0; i < CHANNELS; ++i) {
                if (y.exists && x.exists) terms[nth][i] = sums[(column + i) * unsigned(rows) + row];
            }
        }
#pragma unroll
        for (int channel = 0; channel < CHANNELS; ++channel) {
            float total = 0;
#pragma unroll
            for (int nth = 0; nth < DOWN * ACROSS; ++nth) total += terms[nth][channel];
            run_program<1>(program, Index(own) * CHANNELS + channel, Index(channel), {total});
        }
    }
};
