// The windows of a convolution's source, as the matrix that an implicit GEMM multiplies.

// Along an axis, a pixel and a tap meet at `start + shift + pixel * step + tap * gap`, which must be below `extent`.
// Reference: crates/thcunn/src/convolution/gemms.rs.
struct Walk {
    FastDivmod pixels, taps, phases;
    Long pad, start, step, gap, extent, stride;

    // A phase's first pixel of the result, its first tap of the weights, and its shift.
    struct Phase { unsigned pixel, tap, shift; };

    // Leaves in `index` the phase along the axes before.
    __device__ Phase split_phase(unsigned& index) const {
        const unsigned pixel = phases.split(index);
        unsigned shift = pixel + unsigned(pad);
        const unsigned tap = phases.split(shift);
        return {pixel, tap, shift};
    }
};

// A pixel or a tap, as an offset and a bounds mask. Their offsets add up to where a run of channels starts in the
// source. The mask has a bit for each tap of each axis: a tap sets its own, and a pixel those of the taps that fall in
// the padding, so a pair is in bounds if their masks are disjoint.
// All pixels have the top bit, which marks a tap that does not exist.
struct alignas(8) Site {
    int offset;
    unsigned bits;

    __device__ Site of_lane(unsigned lane) const {
        return {__shfl_sync(WHOLE_WARP, offset, lane), __shfl_sync(WHOLE_WARP, bits, lane)};
    }
};
constexpr unsigned TOP = 1u << 31;

// An NHWC tensor, as the matrix of its windows.
template <class T> struct Windows {
    const T* first;
    Long samples, sample_stride;
    Walk axes[3];

    __device__ Site pixel(unsigned index, unsigned phase = 0) const {
        Site site = {0, 0};
#pragma unroll
        for (int dim = 2; dim >= 0; --dim) {
            const Walk& axis = axes[dim];
            const int start = int(axis.start) + int(axis.split_phase(phase).shift);
            const int corner = start + int(axis.pixels.split(index)) * int(axis.step);
            site.offset += corner * int(axis.stride);
#pragma unroll 1
            for (int tap = axis.taps.size - 1; tap >= 0; --tap) {
                site.bits = site.bits << 1 | (unsigned(corner + tap * int(axis.gap)) >= unsigned(axis.extent));
            }
        }
        return {site.offset + int(index) * int(sample_stride), index < unsigned(samples) ? site.bits | TOP : ~0u};
    }

    // Leaves in `index` how many times it has gone through all taps.
    __device__ Site tap(unsigned& index) const {
        Site site = {0, 0};
#pragma unroll
        for (int dim = 2; dim >= 0; --dim) {
            const int tap = axes[dim].taps.split(index);
            site.offset += tap * int(axes[dim].gap) * int(axes[dim].stride);
            site.bits = site.bits << int(axes[dim].taps.size) | 1u << tap;
        }
        return site;
    }
};
