// Between images [planes, depth, height, width] and the columns [planes, taps, positions] of their
// windows, for a range of output positions. Each thread owns what it writes, so results repeat.
// Reference: crates/thnn/src/cpu.rs.

struct Axis { Long input, output, taps, stride, pad, dilation; };

struct Windows {
    Axis z, y, x;
    Long planes, first, len;

    template <class Index> __device__ Index taps() const { return z.taps * y.taps * x.taps; }
    template <class Index> __device__ Index volume() const { return z.input * y.input * x.input; }
};

// One thread for each plane and position. `Index` is signed.
template <class Index, class T> __device__ void unfold(T* __restrict__ columns, const T* __restrict__ images, const Windows& w) {
    const Index id = Index(blockIdx.x) * blockDim.x + threadIdx.x, len = w.len;
    const Index plane = id / len, column = id % len;
    if (plane >= w.planes) return;
    const Index position = w.first + column, row = position / Index(w.x.output);
    auto corner = [](const Axis& axis, Index at) { return at * Index(axis.stride) - Index(axis.pad); };
    const Index z0 = corner(w.z, row / Index(w.y.output)), y0 = corner(w.y, row % Index(w.y.output));
    const Index x0 = corner(w.x, position % Index(w.x.output));
    const Index depth = w.z.input, height = w.y.input, width = w.x.input;

    images += plane * w.volume<Index>();
    columns += plane * w.taps<Index>() * len + column;
    for (Index i = 0, z = z0; i < Index(w.z.taps); ++i, z += Index(w.z.dilation)) {
        for (Index j = 0, y = y0; j < Index(w.y.taps); ++j, y += Index(w.y.dilation)) {
            const bool line = z >= 0 && z < depth && y >= 0 && y < height;
            for (Index k = 0, x = x0; k < Index(w.x.taps); ++k, x += Index(w.x.dilation), columns += len) {
                *columns = line && x >= 0 && x < width ? images[(z * height + y) * width + x] : T(0);
            }
        }
    }
}

// Calls f(tap, position) for each window along an axis that has a tap on the input position `at`.
template <class Index, class F> __device__ void each_window(const Axis& axis, Index at, F f) {
    const Index padded = at + Index(axis.pad), stride = axis.stride, dilation = axis.dilation;
    Index position = min(padded / stride, Index(axis.output) - 1);
    for (Index gap = padded - position * stride; position >= 0 && gap < Index(axis.taps) * dilation; --position, gap += stride) {
        if (dilation == 1) f(gap, position);
        else if (gap % dilation == 0) f(gap / dilation, position);
    }
}

// One thread for each element of the images. The range that starts at position 0 overwrites them; others add.
template <class Index, class T> __device__ void fold(T* __restrict__ images, const T* __restrict__ columns, const Windows& w) {
    const Index id = Index(blockIdx.x) * blockDim.x + threadIdx.x, len = w.len;
    const Index plane = id / w.volume<Index>(), element = id % w.volume<Index>(), row = element / Index(w.x.input);
    if (plane >= w.planes) return;

    columns += plane * w.taps<Index>() * len;
    T sum = w.first == 0 ? T(0) : images[id];
    each_window(w.z, row / Index(w.y.input), [&](Index i, Index z) {
        each_window(w.y, row % Index(w.y.input), [&](Index j, Index y) {
            each_window(w.x, element % Index(w.x.input), [&](Index k, Index x) {
                const Index column = (z * Index(w.y.output) + y) * Index(w.x.output) + x - Index(w.first);
                const Index tap = (i * Index(w.y.taps) + j) * Index(w.x.taps) + k;
                if (column >= 0 && column < len) sum += columns[tap * len + column];
            });
        });
    });
    images[id] = sum;
}
