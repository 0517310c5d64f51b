// Any pass of any convolution, as the product of mma.cuh. One of row and k counts pixels and the other taps, and each
// thread fetches the elements that it will multiply, so the matrix of windows is never made.

// A pixel or a tap. The sum of the offsets of one of each is that of an element of the source, unless they have a bit
// in common. There is a bit for each tap of each axis: a tap has its own, and a pixel those of the taps that fall
// outside. All pixels have the top bit, which marks a tap that does not exist.
struct alignas(8) Site { int offset; unsigned bits; };
constexpr unsigned TOP = 1u << 31;

template <class T> __device__ Site pixel_site(const Source<T>& source, unsigned index) {
    Site site = {0, 0};
#pragma unroll
    for (int dim = 2; dim >= 0; --dim) {
        const Walk& axis = source.axes[dim];
        const unsigned outer = axis.pixels == 1 ? index : index / unsigned(axis.pixels);
        const int corner = int(axis.start) + int(index - outer * unsigned(axis.pixels)) * int(axis.step);
        site.offset += corner * int(axis.stride);
#pragma unroll 1
        for (int tap = axis.taps - 1; tap >= 0; --tap) {
            site.bits = site.bits << 1 | (unsigned(corner + tap * int(axis.gap)) >= unsigned(axis.extent));
        }
        index = outer;
    }
    return {site.offset + int(index) * int(source.sample_stride), index < source.samples ? site.bits | TOP : ~0u};
}

template <class T> __device__ Site tap_site(const Source<T>& source, unsigned index) {
    unsigned rest = index / unsigned(source.channels);
    Site site = {int(index - rest * unsigned(source.channels)) * int(source.channel_stride), 0};
#pragma unroll
    for (int dim = 2; dim >= 0; --dim) {
        const Walk& axis = source.axes[dim];
        const unsigned outer = axis.taps == 1 ? rest : rest / unsigned(axis.taps);
        const int tap = rest - outer * unsigned(axis.taps);
        site = {site.offset + tap * int(axis.gap) * int(axis.stride), site.bits << int(axis.taps) | 1u << tap};
        rest = outer;
    }
    return {site.offset, rest == 0 ? site.bits : TOP};
}

// A block has one slice of k. WIDE says that four neighbouring taps are an aligned pack of the source.
template <class T, class Out, int PARTS, int GROUPS, bool ROWS_ARE_TAPS, bool WIDE> struct ImplicitGemm {
    // The steps whose weights are fetched together, and those whose sites are worked out together.
    static constexpr int STAGE = 2, ROUND = THREADS / STEP;
    using Block = Sums<Out, PARTS, GROUPS>;
    // Each thread's elements for one step: four taps for each of four pixels.
    using Slots = Pack<T>[4][THREADS];

    Source<T> source;
    Ends<Out> ends;
    Layout<4> out_rows;
    Long rows, slice_steps;

    __device__ static int own_row(int r) {
        const int quad = threadIdx.x % WARP / 4;
        return threadIdx.x / WARP * WARP + (ROWS_ARE_TAPS ? 4 * quad + r : 8 * r + quad);
    }

    __device__ void fetch(Slots& slots, const Site* of_rows, const Site* of_k) const {
        Site pixels[4], taps[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            (ROWS_ARE_TAPS ? taps : pixels)[i] = of_rows[own_row(i)];
            (ROWS_ARE_TAPS ? pixels : taps)[i] = of_k[threadIdx.x % 4 * 4 + i];
        }
#pragma unroll
        for (int pixel = 0; pixel < 4; ++pixel) {
#pragma unroll
            for (int tap = 0; tap < (WIDE ? 1 : 4); ++tap) {
                const bool inside = (pixels[pixel].bits & taps[tap].bits) == 0;
                const T* from = source.first + (inside ? pixels[pixel].offset + taps[tap].offset : 0);
                Pack<T>& to = slots[pixel][threadIdx.x];
                if constexpr (WIDE) start_copy<true>(&to, reinterpret_cast<const Pack<T>*>(from), inside);
                else start_copy(&to.lane[tap], from, inside);
            }
        }
    }

    __device__ static Rows split(const Pack<T> (&pixels)[4]) {
        Rows rows;
#pragma unroll
        for (int r = 0; r < 4; ++r) {
            float x[4];
#pragma unroll
            for (int i = 0; i < 4; ++i) x[i] = value_of(ROWS_ARE_TAPS ? pixels[i].lane[r] : pixels[r].lane[i]);
            const Split row = Split::of<PARTS>(x);
#pragma unroll
            for (int i = 0; i < 4; ++i) rows.parts[i / 2][r / 2][i % 2 * 2 + r % 2] = row.parts[i / 2][i % 2];
            rows.down[r] = row.down;
        }
        return rows;
    }

    __device__ void run() const {
        __shared__ typename Block::template Stage<STAGE> weights[2];
        __shared__ Slots slots;
        __shared__ Site of_rows[THREADS], of_k[2 * THREADS];
        __shared__ unsigned offsets[THREADS];
        Block block(ends);
        const unsigned first = blockIdx.y * slice_steps, count = min(slice_steps, ends.steps - first);
        const auto sites = [&](unsigned step) { return of_k + step * STEP % (2 * THREADS); };
        const auto find_sites = [&](unsigned step) {
            const unsigned k = (first + step) * STEP + threadIdx.x;
            sites(step)[threadIdx.x] = ROWS_ARE_TAPS ? pixel_site(source, k) : tap_site(source, k);
        };
        block.template fetch<STAGE>(weights[0], first, 1, count);
        find_sites(0);
        const unsigned row = block.first_row + threadIdx.x;
        of_rows[threadIdx.x] = ROWS_ARE_TAPS ? tap_site(source, row) : pixel_site(source, row);
        offsets[threadIdx.x] = row < rows ? out_rows.offset(row) : NO_ROW;
        __syncthreads();

        const bool has_rows = row / WARP * WARP < unsigned(rows);
        fetch(slots, of_rows, sites(0));
#pragma unroll 1
        for (unsigned step = 0; step < count; ++step) {
            finish_copies();
            if (step % STAGE == 0) {
                __syncthreads();
                const unsigned next = min(step + STAGE, count);
                block.template fetch<STAGE>(weights[1 - step / STAGE % 2], first + next, 1, count - next);
                if (step % ROUND == 0 && step + ROUND < count) find_sites(step + ROUND);
            }
            if (!has_rows) continue;
            Pack<T> pixels[4];
#pragma unroll
            for (int pixel = 0; pixel < 4; ++pixel) pixels[pixel] = slots[pixel][threadIdx.x];
            if (step + 1 < count) fetch(slots, of_rows, sites(step + 1));
            block.add(split(pixels), weights[step / STAGE % 2][step % STAGE]);
        }
        block.store([&](int r) { return offsets[own_row(r)]; });
    }
};

// Two blocks on a multiprocessor take turns at waiting and at multiplying.
template <class T, class Out, int PARTS, int GROUPS, bool ROWS_ARE_TAPS, bool WIDE>
constexpr int resident_blocks<ImplicitGemm<T, Out, PARTS, GROUPS, ROWS_ARE_TAPS, WIDE>> = 2;
