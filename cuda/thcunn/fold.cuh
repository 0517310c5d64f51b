// Adds up the sums that a thin convolution made for each tap, and gives the totals to a program of program.cuh. A
// thread takes one element of the result. Reference: crates/thcunn/src/convolution/thin.rs.

// A pixel has the sums of a tap at `(start + pixel * step + tap * gap) / divisor`, if that is whole and below `extent`.
struct FoldedAxis {
    FastDivmod pixels, divisor;
    Long taps, start, step, gap, extent;

    __device__ bool finds(unsigned pixel, int tap, unsigned& at) const {
        at = int(start) + int(pixel) * int(step) + tap * int(gap);
        return int(at) >= 0 && divisor.split(at) == 0 && at < unsigned(extent);
    }
};

template <class T> struct Fold {
    const T* sums;  // [plane][y][x][tap][channel], with `columns` for each pixel
    Long columns, len;
    FastDivmod channels;
    FoldedAxis down, across;

    template <class Program> __device__ void run(const Program& program) const {
        using Index = typename Program::Index;
        const unsigned position = thread_number<unsigned>();
        if (position >= unsigned(len)) return;
        unsigned plane = position;
        const unsigned channel = channels.split(plane), x = across.pixels.split(plane), y = down.pixels.split(plane);
        float total = 0;
        for (int tap_y = 0; tap_y < int(down.taps); ++tap_y) {
            unsigned line, pixel;
            if (!down.finds(y, tap_y, line)) continue;
            const T* first = sums + ((plane * down.extent + line) * across.extent * columns + channel);
#pragma unroll 4
            for (int tap_x = 0; tap_x < int(across.taps); ++tap_x) {
                const unsigned column = (tap_y * int(across.taps) + tap_x) * unsigned(channels.size);
                if (across.finds(x, tap_x, pixel)) total += first[pixel * unsigned(columns) + column];
            }
        }
        run_program<1>(program, Index(position), Index(channel), {total});
    }
};
