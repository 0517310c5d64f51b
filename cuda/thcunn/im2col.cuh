// Between images [samples, channels, depth x height x width] and the columns [samples, channels x taps, positions] of
// their windows, for a range of output positions. Each thread owns what it writes, so results repeat.
// Reference: crates/thnn/src/cpu.rs.

template <class To, class From, bool INDEX32> struct Im2col {
    using Index = Choose<INDEX32, Int, Long>;

    struct Axis {
        Long input, output, taps, stride, pad, dilation;

        __device__ Index corner(Index position) const { return position * Index(stride) - Index(pad); }

        // Calls f(tap, position) for each window that has a tap on the input position `at`.
        template <class F> __device__ void each_window(Index at, F f) const {
            const Index padded = at + Index(pad), step = stride, spread = dilation;
            Index position = min(padded / step, Index(output) - 1), gap = padded - position * step;
            for (; position >= 0 && gap < Index(taps) * spread; --position, gap += step) {
                if (spread == 1) f(gap, position);
                else if (gap % spread == 0) f(gap / spread, position);
            }
        }
    };

    struct Strides { Long sample, row, position; };

    To* out;
    const From* source;
    Strides images, columns;
    Axis deep, down, across;
    FastDivmod channels;
    Long planes, first, len;

    // Where a plane starts, if each channel has so many rows.
    __device__ Index start(const Strides& strides, Index plane, Index rows) const {
        const Index channel = channels.split(plane);
        return plane * Index(strides.sample) + channel * rows * Index(strides.row);
    }

    __device__ Index taps() const { return deep.taps * down.taps * across.taps; }
    __device__ Index volume() const { return deep.input * down.input * across.input; }

    // One thread for each plane and position. The rows of the grid take turns at the rows of a window.
    __device__ void im2col() const {
        const Index id = thread_number<Index>(), plane = id / Index(len), column = id % Index(len);
        if (plane >= planes) return;
        const Index position = first + column, row = position / Index(across.output);
        const Index z0 = deep.corner(row / Index(down.output)), y0 = down.corner(row % Index(down.output));
        const Index x0 = across.corner(position % Index(across.output));
        const Index depth = deep.input, height = down.input, width = across.input;

        const From* __restrict__ image = source + start(images, plane, 1);
        To* __restrict__ window = out + start(columns, plane, taps()) + column * Index(columns.position);
        for (Index i = 0, z = z0; i < Index(deep.taps); ++i, z += Index(deep.dilation)) {
            for (Index j = blockIdx.y; j < Index(down.taps); j += gridDim.y) {
                const Index y = y0 + j * Index(down.dilation), tap = (i * Index(down.taps) + j) * Index(across.taps);
                const bool line = z >= 0 && z < depth && y >= 0 && y < height;
#pragma unroll 4
                for (Index k = 0, x = x0; k < Index(across.taps); ++k, x += Index(across.dilation)) {
                    const bool exists = line && x >= 0 && x < width;
                    const From element = exists ? image[((z * height + y) * width + x) * Index(images.position)] : From();
                    window[(tap + k) * Index(columns.row)] = convert<To>(element);
                }
            }
        }
    }

    // One thread for each element of the images. The range that starts at position 0 overwrites them; others add.
    __device__ void col2im() const {
        const Index id = thread_number<Index>(), plane = id / volume(), element = id % volume();
        if (plane >= planes) return;
        const Index row = element / Index(across.input);

        const From* block = source + start(columns, plane, taps());
        To& own = out[start(images, plane, 1) + element * Index(images.position)];
        Value<To> sum = first == 0 ? 0 : value_of(own);
        deep.each_window(row / Index(down.input), [&](Index i, Index z) {
            down.each_window(row % Index(down.input), [&](Index j, Index y) {
                across.each_window(element % Index(across.input), [&](Index k, Index x) {
                    const Index column = (z * Index(down.output) + y) * Index(across.output) + x - Index(first);
                    const Index tap = (i * Index(down.taps) + j) * Index(across.taps) + k;
                    if (column < 0 || column >= Index(len)) return;
                    sum += value_of(block[tap * Index(columns.row) + column * Index(columns.position)]);
                });
            });
        });
        own = convert<To>(sum);
    }
};
