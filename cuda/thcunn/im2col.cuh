// Between images [planes, depth, height, width] and the columns [planes, taps, positions] of their
// windows, for a range of output positions. Each thread owns what it writes, so results repeat.
// Reference: crates/thnn/src/cpu.rs.

template <class T, bool INDEX32> struct Im2col {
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

    T* out;
    const T* source;
    Axis deep, down, across;
    Long planes, first, len;

    __device__ Index taps() const { return deep.taps * down.taps * across.taps; }
    __device__ Index volume() const { return deep.input * down.input * across.input; }

    // One thread for each plane and position.
    __device__ void im2col() const {
        const Index id = thread_number<Index>(), plane = id / Index(len), column = id % Index(len);
        if (plane >= planes) return;
        const Index position = first + column, row = position / Index(across.output);
        const Index z0 = deep.corner(row / Index(down.output)), y0 = down.corner(row % Index(down.output));
        const Index x0 = across.corner(position % Index(across.output));
        const Index depth = deep.input, height = down.input, width = across.input;

        const T* image = source + plane * volume();
        T* to = out + plane * taps() * Index(len) + column;
        for (Index i = 0, z = z0; i < Index(deep.taps); ++i, z += Index(deep.dilation)) {
            for (Index j = 0, y = y0; j < Index(down.taps); ++j, y += Index(down.dilation)) {
                const bool line = z >= 0 && z < depth && y >= 0 && y < height;
                for (Index k = 0, x = x0; k < Index(across.taps); ++k, x += Index(across.dilation), to += len) {
                    *to = line && x >= 0 && x < width ? image[(z * height + y) * width + x] : T();
                }
            }
        }
    }

    // One thread for each element of the images. The range that starts at position 0 overwrites them; others add.
    __device__ void col2im() const {
        const Index id = thread_number<Index>(), plane = id / volume(), element = id % volume();
        if (plane >= planes) return;
        const Index row = element / Index(across.input);

        const T* block = source + plane * taps() * Index(len);
        Value<T> sum = first == 0 ? 0 : value_of(out[id]);
        deep.each_window(row / Index(down.input), [&](Index i, Index z) {
            down.each_window(row % Index(down.input), [&](Index j, Index y) {
                across.each_window(element % Index(across.input), [&](Index k, Index x) {
                    const Index column = (z * Index(down.output) + y) * Index(across.output) + x - Index(first);
                    const Index tap = (i * Index(down.taps) + j) * Index(across.taps) + k;
                    if (column >= 0 && column < Index(len)) sum += value_of(block[tap * Index(len) + column]);
                });
            });
        });
        out[id] = convert<T>(sum);
    }
};
