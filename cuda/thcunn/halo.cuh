// The product of mma.cuh for windows that overlap: two dimensions, no stride, and channels last in multiples of 16.
// Where implicit_gemm.cuh fetches and splits an element once for each tap, this does so once.
//
// The output is cut into upright strips. A panel is the source's pixels for one strip of one sample, padding included,
// and the panels, line after line, are one sequence. A block's rows need one stretch of it, their patch, in which a
// tap is a fixed distance. The patch is in shared memory, 16 channels at a time.

// One pixel of a patch: first as it was fetched, then split. Eight in a row are in different banks.
struct Slot {
    unsigned parts[2][2][4];  // the last index is the thread of the quad
    float down, unused[3];
};

// The first of the slots that a quad fetches. Two neighbouring quads take slots whose banks differ.
__device__ unsigned first_slot() {
    const unsigned quad = threadIdx.x / 4;
    return quad / 8 * 8 + quad % 2 * 4 + quad % 8 / 2;
}

// A warp loads a 16x16 matrix. Lane i names the row i % 16, and its half i / 16.
__device__ void load_matrix(unsigned (&a)[4], const void* half_row) {
#if __CUDA_ARCH__ >= 800
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(a[0]), "=r"(a[1]), "=r"(a[2]), "=r"(a[3])
                 : "r"(unsigned(__cvta_generic_to_shared(half_row))) : "memory");
#endif
}

// Where in the patch a thread's windows start: those of the rows that it names to `load_matrix`, and of its own.
struct Corners { int named[2], own[4]; };

// The arithmetic of mma.cuh, on a patch.
template <int PARTS> struct Halves {
    // Each thread splits what it fetched.
    template <class T> __device__ static void prepare(Slot* patch, unsigned len) {
        const int own = threadIdx.x % 4;
#pragma unroll 2
        for (unsigned at = first_slot(); at < len; at += THREADS / 4) {
            Slot& slot = patch[at];
            const Pack<T> pack = reinterpret_cast<const Pack<T>*>(&slot)[own];
            float x[4];
#pragma unroll
            for (int i = 0; i < 4; ++i) x[i] = value_of(pack.lane[i]);
            const Split pixel = Split::of<PARTS>(x);
            __syncwarp();
#pragma unroll
            for (int i = 0; i < 2 * PARTS; ++i) slot.parts[i / 2][i % 2][own] = pixel.parts[i / 2][i % 2];
            slot.down = pixel.down;
        }
    }

    // Adds the products for one tap, by which the patch has been moved.
    template <class Block, class Weights>
    __device__ static void add(Block& block, const Slot* patch, const Corners& corners, const Weights& weights) {
        Rows rows;
#pragma unroll
        for (int i = 0; i < 2 * PARTS; ++i) {
            load_matrix(rows.parts[i / 2][i % 2], patch[corners.named[i % 2]].parts[i / 2][threadIdx.x % WARP / 16]);
        }
#pragma unroll
        for (int r = 0; r < 4; ++r) rows.down[r] = patch[corners.own[r]].down;
        block.add(rows, weights);
    }
};

template <class T, class Out, int PARTS, int GROUPS, int SLOTS, int SHARED_BYTES> struct HaloGemm {
    static constexpr int STAGE = 3;  // the taps whose weights are fetched together
    using Block = Sums<Out, PARTS, GROUPS>;

    struct Shared {
        typename Block::template Stage<STAGE> weights[2];
        Slot patches[2][SLOTS];
        int sources[SLOTS];  // negative for padding
        unsigned offsets[THREADS];
        short corners[THREADS], distances[THREADS];  // in the patch: where each row's window starts, and each tap
    };
    static_assert(sizeof(Shared) <= SHARED_BYTES && SLOTS % (WARP / 4) == 0, "the launcher leaves too little room");

    Source<T> source;
    Ends<Out> ends;
    Long out_strides[3], strips, strip_width;

    // How far the taps reach along an axis, and where that starts, from a pixel's first tap.
    __device__ static int reach(const Walk& axis) { return (axis.taps - 1) * abs(int(axis.gap)); }
    __device__ static int back(const Walk& axis) { return axis.gap < 0 ? reach(axis) : 0; }

    // Fills in the tables, and gives the length of the patch.
    __device__ unsigned survey(Shared& shared, unsigned first_row) const {
        const Walk &down = source.axes[1], &across = source.axes[2];
        const unsigned width = strip_width, height = down.pixels, count = strips, panels = source.samples * count;
        const unsigned pitch = width + reach(across), lines = height + reach(down);
        const auto corner = [&](unsigned row) {
            const unsigned line = row / width;
            return (line + line / height * reach(down)) * pitch + row % width;
        };
        const unsigned last_row = min(first_row + THREADS, panels * height * width) - 1, start = corner(first_row);
        const unsigned len = corner(last_row) - start + reach(down) * pitch + reach(across) + 1;

        const unsigned row = first_row + threadIdx.x, panel = row / width / height;
        const unsigned y = row / width % height, x = panel % count * width + row % width;
        const unsigned offset = panel / count * out_strides[0] + y * out_strides[1] + x * out_strides[2];
        shared.offsets[threadIdx.x] = row <= last_row && x < across.pixels ? offset : NO_ROW;
        shared.corners[threadIdx.x] = corner(min(row, last_row)) - start;
        const int tap_y = threadIdx.x / unsigned(across.taps), tap_x = threadIdx.x % unsigned(across.taps);
        shared.distances[threadIdx.x] = (tap_y * down.gap + back(down)) * pitch + tap_x * across.gap + back(across);

#pragma unroll 1
        for (unsigned slot = threadIdx.x; slot < SLOTS; slot += THREADS) {
            const unsigned line = (start + slot) / pitch, panel = line / lines;
            const unsigned y = line % lines + down.start - back(down);
            const unsigned x = panel % count * width + (start + slot) % pitch + across.start - back(across);
            const bool inside = slot < len && y < down.extent && x < across.extent;
            shared.sources[slot] =
                inside ? panel / count * source.sample_stride + y * down.stride + x * across.stride : -1;
        }
        return (len + WARP / 4 - 1) / (WARP / 4) * (WARP / 4);
    }

    __device__ void fetch(Slot* patch, const int* sources, unsigned len, unsigned chunk) const {
        const T* own = source.first + chunk * STEP + threadIdx.x % 4 * 4;
#pragma unroll 2
        for (unsigned slot = first_slot(); slot < len; slot += THREADS / 4) {
            const int offset = sources[slot];
            start_copy(reinterpret_cast<Pack<T>*>(&patch[slot]) + threadIdx.x % 4,
                       reinterpret_cast<const Pack<T>*>(own + max(offset, 0)), offset >= 0);
        }
    }

    __device__ void run() const {
        extern __shared__ Words memory[];
        Shared& shared = *reinterpret_cast<Shared*>(memory);
        Block block(ends);
        const unsigned taps = source.axes[1].taps * source.axes[2].taps, chunks = source.channels / STEP;
        block.template fetch<STAGE>(shared.weights[0], 0, chunks, taps);
        const unsigned len = survey(shared, block.first_row);
        __syncthreads();
        fetch(shared.patches[0], shared.sources, len, 0);

        const unsigned lane = threadIdx.x % WARP, first = threadIdx.x - lane;
        const auto own_row = [&](int r) { return first + 8 * r + lane / 4; };
        Corners corners = {{shared.corners[first + lane % 16], shared.corners[first + 16 + lane % 16]}};
#pragma unroll
        for (int r = 0; r < 4; ++r) corners.own[r] = shared.corners[own_row(r)];

        unsigned turn = 0;
#pragma unroll 1
        for (unsigned chunk = 0; chunk < chunks; ++chunk) {
#pragma unroll 1
            for (unsigned stage = 0; stage < taps; stage += STAGE, turn ^= 1) {
                finish_copies();
                if (stage == 0) Halves<PARTS>::template prepare<T>(shared.patches[chunk % 2], len);
                __syncthreads();
                const bool wraps = stage + STAGE >= taps, more = chunk + 1 < chunks;
                const unsigned next = wraps ? 0 : stage + STAGE, left = wraps && !more ? 0 : taps - next;
                block.template fetch<STAGE>(shared.weights[turn ^ 1], next * chunks + chunk + wraps, chunks, left);
                if (stage == 0 && more) fetch(shared.patches[1 - chunk % 2], shared.sources, len, chunk + 1);
#pragma unroll 1
                for (unsigned tap = stage; tap < min(stage + STAGE, taps); ++tap) {
                    const Slot* moved = shared.patches[chunk % 2] + shared.distances[tap];
                    Halves<PARTS>::add(block, moved, corners, shared.weights[turn][tap - stage]);
                }
            }
        }
        block.store([&](int r) { return shared.offsets[own_row(r)]; });
    }
};

template <class T, class Out, int PARTS, int GROUPS, int SLOTS, int SHARED_BYTES>
constexpr int resident_blocks<HaloGemm<T, Out, PARTS, GROUPS, SLOTS, SHARED_BYTES>> = 2;
