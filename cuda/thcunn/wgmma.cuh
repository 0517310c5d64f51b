// A two-dimensional convolution on Hopper, at TF32 or in halves. No thread touches a factor: TMA brings
// them to shared memory, and four warps together multiply them from there.
//
// An item is a square tile of pixels by 64 columns, and each group of four warps has half of the tile's width. The sum
// goes in stages. A stage has a box of the source's pixels, a few channels deep, and the weights that meet it. Taps
// that overlap share a box, in which a tap is a shift. Reference: crates/thcunn/src/convolution/tma_stages.rs.

constexpr int TILE = 16, COLUMNS = 64;
// An instruction takes a run of 32 bytes of k, for which the weights are a matrix.
constexpr int RUN = 32, MATRIX = COLUMNS * RUN;

// The rows of a matrix take turns, so that a thread ends up with two neighbouring columns.
__device__ unsigned column_of(unsigned row) { return row / 16 * 16 + row % 8 * 2 + row / 8 % 2; }

// Lays out the weights as [block of columns][box][chunk of channels][shift][run], and each matrix as the instruction
// reads it: [8 rows][16 bytes of k][row][k].
template <class Weight, class T> struct Matrices {
    static constexpr int LEN = MATRIX / sizeof(T), DEPTH = RUN / sizeof(T);

    T* packed;
    Lines<const Weight, 4> weight;
    Long channels, columns;
    FastDivmod runs, shifts, chunks, boxes;

    __device__ static T rounded(float x) {
#if __CUDA_ARCH__ >= 900
        if constexpr (!is_half<T>) asm("{ .reg .b32 r; cvt.rn.tf32.f32 r, %0; mov.b32 %0, r; }" : "+f"(x));
#endif
        return convert<T>(x);
    }

    __device__ void run() const {
        unsigned rest = blockIdx.x;
        const unsigned run = runs.split(rest), shift = shifts.split(rest), chunk = chunks.split(rest);
        const unsigned tap = boxes.split(rest) * shifts.size + shift;
        for (unsigned at = threadIdx.x; at < LEN; at += THREADS) {
            const unsigned piece = at / (DEPTH / 2), column = rest * COLUMNS + column_of(piece / 16 * 8 + piece % 8);
            const unsigned channel = (chunk * runs.size + run) * DEPTH + piece / 8 % 2 * (DEPTH / 2) + at % (DEPTH / 2);
            const bool exists = channel < channels && column < columns;
            packed[Long(blockIdx.x) * LEN + at] =
                rounded(exists ? value_of(weight[tap * unsigned(channels) + channel][column]) : 0);
        }
    }
};

// The sums of a thread: for each line of the tile, two columns of two pixels.
using Sums = float[TILE][2][2];

// Counts the bytes that TMA delivers to shared memory.
struct Arrival {
    unsigned address;

    __device__ void create() const;
    __device__ void expect(unsigned bytes) const;
    __device__ void wait(unsigned parity) const;
    __device__ void copy(unsigned to, const void* from, unsigned bytes) const;
    __device__ void copy_box(unsigned to, const void* map, int channel, int x, int y, int sample) const;
};

__device__ void begin_products();
template <class T> __device__ void start_product(Sums& sums, Long weights, Long pixels);
__device__ void finish_products(Sums& sums);

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
#undef IN_PLACE
#define IN_PLACE __grid_constant__

__device__ void Arrival::create() const {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.proxy.async.shared::cta;" :: "r"(address) : "memory");
}

__device__ void Arrival::expect(unsigned bytes) const {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" :: "r"(address), "r"(bytes) : "memory");
}

__device__ void Arrival::wait(unsigned parity) const {
    asm volatile("{ .reg .pred whole; again: mbarrier.try_wait.parity.shared::cta.b64 whole, [%0], %1;"
                 "  @!whole bra again; }"
                 :: "r"(address), "r"(parity) : "memory");
}

__device__ void Arrival::copy(unsigned to, const void* from, unsigned bytes) const {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 :: "r"(to), "l"(from), "r"(bytes), "r"(address) : "memory");
}

__device__ void Arrival::copy_box(unsigned to, const void* map, int channel, int x, int y, int sample) const {
    asm volatile("cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3, %4, %5}], [%6];"
                 :: "r"(to), "l"(map), "r"(channel), "r"(x), "r"(y), "r"(sample), "r"(address) : "memory");
}

__device__ void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

template <class T> __device__ void start_product(Sums& sums, Long weights, Long pixels) {
#define LINE(y) "+f"(sums[y][0][0]), "+f"(sums[y][0][1]), "+f"(sums[y][1][0]), "+f"(sums[y][1][1])
#define LINES(y) LINE(y), LINE(y + 1), LINE(y + 2), LINE(y + 3)
#define START(shape, flags)                                                                                          \
    asm volatile("wgmma.mma_async.sync.aligned.m64n128" shape " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14," \
                 "%15,%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,"  \
                 "%39,%40,%41,%42,%43,%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,"  \
                 "%63}, %64, %65" flags : LINES(0), LINES(4), LINES(8), LINES(12) : "l"(weights), "l"(pixels))
    if constexpr (is_half<T>) START("k16.f32.f16.f16", ", 1, 1, 1, 0, 0;");
    else START("k8.f32.tf32.tf32", ", 1, 1, 1;");
}

__device__ void finish_products(Sums& sums) {
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
                 : LINES(0), LINES(4), LINES(8), LINES(12) :: "memory");
}
#endif

struct alignas(128) TensorMap { Long opaque[16]; };

// Along an axis, a tile's box starts at `start + tile * apart + box * gap`.
struct Axis {
    FastDivmod tiles;
    Long pixels, out_stride, start, apart, gap;

    __device__ int corner(unsigned tile, unsigned box) const { return int(start) + tile * int(apart) + box * int(gap); }
};

// SHIFTS_DOWN by SHIFTS_ACROSS taps share a box, whose pixels have RUNS runs each.
template <class T, class Out, int SHIFTS_DOWN, int SHIFTS_ACROSS, int RUNS> struct WgmmaConvolution {
    static constexpr int PIXEL = RUNS * RUN, WEIGHTS = SHIFTS_DOWN * SHIFTS_ACROSS * RUNS * MATRIX;

    TensorMap source;
    const Byte* packed;
    const float* bias;
    Out* out;
    Axis down, across;
    Long items, columns, sample_stride, column_stride, out_in_pairs;
    FastDivmod column_blocks, stages, chunks, boxes_across;
    // In bytes. A slot of shared memory holds a stage's weights and then its box.
    Long slots, slot_bytes, box_bytes, pitch, first_shift, shift_down, shift_across;
    double slope;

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
    __device__ Arrival arrival(unsigned slot) const { return {address(slots) + 8 * slot}; }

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

    // The instruction's description of a matrix: where it is, the distances to its next 16 bytes of k and to its next
    // eight rows, and how it is swizzled. A swizzle goes by addresses, so a matrix may start at any pixel of a box.
    __device__ static Long describe(unsigned address, unsigned deeper, unsigned lower, Long swizzle) {
        return Long(address / 16 | deeper / 16 << 16) | Long(lower / 16) << 32 | swizzle << 62;
    }

    __device__ void multiply(Sums& sums, unsigned slot, unsigned half) const {
        const unsigned first = address(slot) + WEIGHTS + half * (TILE / 2 * PIXEL) + unsigned(first_shift);
        begin_products();
#pragma unroll
        for (int matrix = 0; matrix < WEIGHTS / MATRIX; ++matrix) {
            const int tap = matrix / RUNS;
            const int shift = tap / SHIFTS_ACROSS * int(shift_down) + tap % SHIFTS_ACROSS * int(shift_across);
            start_product<T>(sums, describe(address(slot) + matrix * MATRIX, 128, 256, 0),
                             describe(first + shift + matrix % RUNS * RUN, 16, pitch, 3 - RUNS / 2));
        }
        finish_products(sums);
    }

    __device__ void store(const Sums& sums, Item at, unsigned half) const {
        const unsigned column = at.column_block * COLUMNS + threadIdx.x % 128 / 4 * 2;
        const unsigned left = at.x * TILE + half * (TILE / 2) + threadIdx.x % 4 * 2, top = at.y * TILE;
        if (column >= columns) return;
        const bool has_second = column + 1 < columns;
        const float biases[2] = {bias ? bias[column] : 0, bias && has_second ? bias[column + 1] : 0};
        const unsigned lines = unsigned(down.pixels) - top, lower = down.out_stride, further = across.out_stride;
        const auto each_pair = [&](auto put) {
            unsigned offset = at.sample * sample_stride + top * lower + left * further + column * column_stride;
#pragma unroll
            for (int y = 0; y < TILE; ++y, offset += lower) {
                if (y >= lines) break;
#pragma unroll
                for (int x = 0; x < 2; ++x) {
                    const auto result = [&](int i) {
                        return convert<Out>(activated(sums[y][i][x] + biases[i], float(slope)));
                    };
                    const Bundle<Out, 2> pair = {{result(0), result(1)}};
                    if (left + x < unsigned(across.pixels)) put(out + (offset + x * further), pair);
                }
            }
        };
        if (out_in_pairs) return each_pair([](Out* to, Bundle<Out, 2> pair) { pair.store(to); });
        each_pair([&](Out* to, Bundle<Out, 2> pair) {
            to[0] = pair.lane[0];
            if (has_second) to[column_stride] = pair.lane[1];
        });
    }

    // A block stays for many items, so that it fetches for the next one while it stores. While it waits for its
    // products, the other block on the multiprocessor has the cores.
    __device__ void run() const {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
        if (threadIdx.x < slots) arrival(threadIdx.x).create();
        __syncthreads();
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
            store(sums, item(number), half);
        }
#endif
    }
};

template <class T, class Out, int SHIFTS_DOWN, int SHIFTS_ACROSS, int RUNS>
constexpr int resident_blocks<WgmmaConvolution<T, Out, SHIFTS_DOWN, SHIFTS_ACROSS, RUNS>> = 2;
