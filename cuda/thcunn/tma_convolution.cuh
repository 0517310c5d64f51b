// A two-dimensional convolution on Hopper, at TF32 or in 16 bits, whose sums go to a program of program.cuh. No thread
// touches a factor: TMA brings them to shared memory, and wgmma multiplies them from there.
//
// An item is a square tile of pixels by 64 columns, and each warpgroup has half of the tile's width. The sum
// goes in stages. A stage has a box of the source's pixels, a few channels deep, and the weights that meet it. Taps
// that overlap share a box, in which a tap is a shift. Reference: crates/thcunn/src/convolution/tma_stages.rs.

constexpr int TILE = 16, COLUMNS = 64;
// An instruction takes a run of 32 bytes of k, for which the weights are a matrix.
constexpr int RUN = 32, MATRIX = COLUMNS * RUN;

// The rows of a matrix are interleaved, so that a thread ends up with two neighbouring columns.
__device__ unsigned column_of(unsigned row) { return row / 16 * 16 + row % 8 * 2 + row / 8 % 2; }

// Lays out the weights as [block of columns][box][chunk of channels][shift][run], and each matrix as the instruction
// reads it: [8 rows][16 bytes of k][row][k].
template <class Weight, class T> struct PackMatrices {
    static constexpr int LEN = MATRIX / sizeof(T), DEPTH = RUN / sizeof(T);

    T* packed;
    const Weight* weight;
    Long tap_strides[2], channel_stride, column_stride;
    FastDivmod taps_across;
    Long channels, columns;
    FastDivmod runs, shifts, chunks, boxes;

    __device__ static T rounded(float x) {
        return convert<T>(is_narrow<T> ? x : __uint_as_float(round_to_tf32(x)));
    }

    __device__ void run() const {
        unsigned rest = blockIdx.x;
        const unsigned run = runs.split(rest), shift = shifts.split(rest), chunk = chunks.split(rest);
        unsigned tap_y = boxes.split(rest) * shifts.size + shift;
        const unsigned tap_x = taps_across.split(tap_y);
        const Weight* tap = weight + tap_y * tap_strides[0] + tap_x * tap_strides[1];
        for (unsigned at = threadIdx.x; at < LEN; at += THREADS) {
            const unsigned piece = at / (DEPTH / 2), column = rest * COLUMNS + column_of(piece / 16 * 8 + piece % 8);
            const unsigned channel = (chunk * runs.size + run) * DEPTH + piece / 8 % 2 * (DEPTH / 2) + at % (DEPTH / 2);
            const bool exists = channel < channels && column < columns;
            packed[Long(blockIdx.x) * LEN + at] =
                rounded(exists ? value_of(tap[channel * channel_stride + column * column_stride]) : 0);
        }
    }
};

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#undef IN_PLACE
#define IN_PLACE __grid_constant__
#endif

// The sums of a thread: for each line of the tile, two columns of two pixels.
using Sums = float[TILE * 4];

struct alignas(128) TensorMap { Long opaque[16]; };

// Along an axis, a tile's box starts at `start + tile * apart + box * gap`.
struct Axis {
    FastDivmod tiles;
    Long pixels, position_step, start, apart, gap;

    __device__ int corner(unsigned tile, unsigned box) const { return int(start) + tile * int(apart) + box * int(gap); }
};

// SHIFTS_DOWN by SHIFTS_ACROSS taps share a box, whose pixels have RUNS runs each.
template <class T, int SHIFTS_DOWN, int SHIFTS_ACROSS, int RUNS> struct TmaConvolution {
    static constexpr int PIXEL = RUNS * RUN, WEIGHTS = SHIFTS_DOWN * SHIFTS_ACROSS * RUNS * MATRIX;

    TensorMap source;
    const Byte* packed;
    Axis down, across;
    Long items, columns, first_position, sample_step;
    FastDivmod column_blocks, stages, chunks, boxes_across;
    // In bytes. A slot of shared memory holds a stage's weights and then its box.
    Long slots, slot_bytes, box_bytes, pitch, first_shift, shift_down, shift_across;

    // Items that have the same tile are neighbours, so that they share it in the cache.
    struct Item { unsigned column_block, x, y, sample; };

    __device__ Item item(unsigned number) const {
        return {column_blocks.split(number), across.tiles.split(number), down.tiles.split(number), number};
    }

    __device__ static unsigned memory() {
        extern __shared__ __align__(1024) Byte shared[];
        return __cvta_generic_to_shared(shared);
    }
    __device__ unsigned address(unsigned slot) const { return memory() + slot * unsigned(slot_bytes); }
    __device__ Barrier arrival(unsigned slot) const { return {address(slots) + 8 * slot}; }

    // Starts to fetch the block's nth stage, counting through all of its items.
    __device__ void fetch(unsigned nth, unsigned slot) const {
        const unsigned stage = stages.split(nth), number = blockIdx.x + nth * gridDim.x;
        if (number >= items) return;
        const Item at = item(number);
        unsigned box_y = stage;
        const unsigned channel = chunks.split(box_y) * (PIXEL / sizeof(T)), box_x = boxes_across.split(box_y);
        arrival(slot).expect(WEIGHTS + box_bytes);
        arrival(slot).copy_box(address(slot) + WEIGHTS, &source, channel, across.corner(at.x, box_x),
                               down.corner(at.y, box_y), at.sample);
        arrival(slot).copy(address(slot), packed + (at.column_block * stages.size + stage) * WEIGHTS, WEIGHTS);
    }

    // A swizzle goes by addresses, so a matrix may start at any pixel of a box.
    __device__ void multiply(Sums& sums, unsigned slot, unsigned half) const {
        const unsigned first = address(slot) + WEIGHTS + half * (TILE / 2 * PIXEL) + unsigned(first_shift);
        wgmma_fence();
#pragma unroll
        for (int matrix = 0; matrix < WEIGHTS / MATRIX; ++matrix) {
            const int tap = matrix / RUNS;
            const int shift = tap / SHIFTS_ACROSS * int(shift_down) + tap % SHIFTS_ACROSS * int(shift_across);
            wgmma<T>(sums, describe(address(slot) + matrix * MATRIX),
                     describe(first + shift + matrix % RUNS * RUN, 16, pitch, 3 - RUNS / 2));
        }
        wgmma_commit();
        wgmma_wait(sums);
    }

    template <class Program>
    __device__ void store(const Program& program, const Sums& sums, Item at, unsigned half) const {
        using Index = typename Program::Index;
        // The lines whose loads are in flight together. There are registers for more if it loads only one tensor.
        constexpr int LINES = sizeof(typename Program::template Loaded<2>) > 2 * sizeof(T) ? 4 : 32 / sizeof(T);
        const unsigned column = at.column_block * COLUMNS + threadIdx.x % 128 / 4 * 2;
        const unsigned left = at.x * TILE + half * (TILE / 2) + threadIdx.x % 4 * 2, top = at.y * TILE;
        if (column >= columns) return;
        const auto of_column = program.template of_column<2>(column);
        const Index lower = down.position_step, further = across.position_step;
        const Index corner = first_position + at.sample * sample_step + top * lower + left * further + column;
        const auto exists = [&](int y, int x) {
            return top + y < unsigned(down.pixels) && left + x < unsigned(across.pixels);
        };
        const auto position = [&](int y, int x) { return corner + y * lower + x * further; };
#pragma unroll
        for (int first = 0; first < TILE; first += LINES) {
            typename Program::template Loaded<2> loaded[2 * LINES];
#pragma unroll
            for (int i = 0; i < 2 * LINES; ++i) {
                const int y = first + i / 2, x = i % 2;
                if (exists(y, x)) loaded[i] = program.template load<2>(position(y, x));
            }
#pragma unroll
            for (int i = 0; i < 2 * LINES; ++i) {
                const int y = first + i / 2, x = i % 2;
                const Vec<float, 2> pair = {sums[4 * y + x], sums[4 * y + 2 + x]};
                if (exists(y, x)) program.finish(of_column, loaded[i], position(y, x), pair);
            }
        }
    }

    // A block stays for many items, so that it fetches for the next one while it stores. While it waits for its
    // products, the other block on the multiprocessor has the tensor cores.
    template <class Program> __device__ void run(const Program& program) const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
        if (threadIdx.x < slots) arrival(threadIdx.x).init(1);
        if (threadIdx.x == 0) asm volatile("prefetch.tensormap [%0];" ::"l"(&source) : "memory");
        __syncthreads();
        await_earlier_kernels();
        if (threadIdx.x == 0) {
#pragma unroll 1
            for (unsigned slot = 0; slot < slots; ++slot) fetch(slot, slot);
        }
        // The shuffle tells the compiler that a warp's threads agree.
        const unsigned half = __shfl_sync(WHOLE_WARP, threadIdx.x / 128, 0);
        unsigned slot = 0, parity = 0, next = slots;
        for (unsigned number = blockIdx.x; number < items; number += gridDim.x) {
            Sums sums = {};
#pragma unroll 1
            for (unsigned stage = 0; stage < stages.size; ++stage, ++next) {
                arrival(slot).wait(parity);
                multiply(sums, slot, half);
                __syncthreads();
                if (threadIdx.x == 0) fetch(next, slot);
                if (++slot == slots) slot = 0, parity ^= 1;
            }
            store(program, sums, item(number), half);
        }
#endif
    }
};

template <class T, int SHIFTS_DOWN, int SHIFTS_ACROSS, int RUNS>
constexpr bool has_prologue<TmaConvolution<T, SHIFTS_DOWN, SHIFTS_ACROSS, RUNS>> = true;

template <class T, int SHIFTS_DOWN, int SHIFTS_ACROSS, int RUNS>
constexpr int resident_blocks<TmaConvolution<T, SHIFTS_DOWN, SHIFTS_ACROSS, RUNS>> = 2;
