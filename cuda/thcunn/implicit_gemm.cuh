// fprop and dgrad as an implicit GEMM: a row for each pixel, a column for each channel of the result, and k over taps
// and channels of an NHWC source. The sums go to a program of program.cuh, in the order of NHWC.
//
// k goes in units of 16 bytes, ordered [chunk of channels][tap][unit], so that a chunk's taps find each other's pixels
// in L1. A warp fetches the units of its own rows. Of each four, a thread then takes one as its fragment for two steps:
// the weights are packed in the order that makes it so.

// The columns of a matrix are interleaved, so that a thread ends up with 16 bytes' worth of neighbouring channels.
template <class T> constexpr int ADJACENT = 16 / sizeof(T);

// Packs weights as [phase][block of columns][step][part][matrix]. A thread takes four units of one column, and a warp
// has neighbouring taps, which share lines of the cache.
template <class Weight, class T, int PARTS> struct PackWeights {
    static constexpr int LEN = ADJACENT<T>, PAIRS = LEN / 2;

    Words* packed;
    const Weight* weight;
    Long tap_strides[3], channel_stride, column_stride;
    Walk axes[3];
    FastDivmod phases, units, block_columns;
    Long channels, columns, quads;

    __device__ Vec<float, LEN> load_unit(unsigned index, unsigned phase, unsigned column) const {
        const unsigned unit = units.split(index);
        Long offset = column * column_stride;
#pragma unroll
        for (int dim = 2; dim >= 0; --dim) {
            const Walk& axis = axes[dim];
            offset += (axis.taps.split(index) * axis.phases.size + axis.split_phase(phase).tap) * tap_strides[dim];
        }
        Vec<float, LEN> factors = {};
#pragma unroll
        for (int i = 0; i < LEN; ++i) {
            const unsigned channel = (index * unsigned(units.size) + unit) * LEN + i;
            if (column >= unsigned(columns) || channel >= unsigned(channels)) continue;
            factors.lane[i] = value_of(weight[offset + channel * channel_stride]);
        }
        return factors;
    }

    __device__ static Vec<unsigned, PARTS> word_of(const Vec<float, LEN>& unit, int word) {
        if constexpr (is_narrow<T>) {
            return {convert<T>(unit.lane[2 * word]).bits | unsigned(convert<T>(unit.lane[2 * word + 1]).bits) << 16};
        } else {
            return split<PARTS, false>(unit.lane[word]);
        }
    }

    __device__ void run() const {
        unsigned quad = blockIdx.x * (THREADS / 8) + threadIdx.x / 64 * 8 + threadIdx.x / 4 % 8, block = blockIdx.y * 8;
        const unsigned phase = phases.split(quad), row = threadIdx.x / WARP % 2 * 4 + threadIdx.x % 4;
        if (quad >= quads) return;
        const unsigned eight = block_columns.split(block) / 8, matrix = block_columns.size * STEP_BYTES / 16;
        const unsigned column =
            block * block_columns.size + eight / PAIRS * 4 * LEN + row / 2 * LEN + eight % PAIRS * 2 + row % 2;
        Vec<float, LEN> factors[4];
#pragma unroll
        for (int unit = 0; unit < 4; ++unit) factors[unit] = load_unit(4 * quad + unit, phase, column);

        const unsigned blocks = gridDim.y * 8 / unsigned(block_columns.size);
        Words* own = packed + ((phase * blocks + block) * quads + quad) * 2 * PARTS * matrix + eight * 16 + row;
#pragma unroll
        for (int i = 0; i < 4 * PARTS; ++i) {
            const int word = i / PARTS, part = i % PARTS;
            Words words;
#pragma unroll
            for (int unit = 0; unit < 4; ++unit) words.lane[unit] = word_of(factors[unit], word).lane[part];
            own[(word / 2 * PARTS + part) * matrix + word % 2 * 8] = words;
        }
    }
};

// A stage's place in a ring of slots.
template <int SLOTS> struct Ring {
    unsigned stage = 0, slot = 0, parity = 0;

    __device__ void advance() {
        ++stage;
        if (++slot == SLOTS) slot = 0, parity ^= 1;
    }
};

// The packed weights of a block, on their way through shared memory. Hopper's come by TMA, and its two warpgroups are
// free to drift apart, so that one prepares its fragments while the other has the tensor cores.
template <int UNITS, int SLOTS> struct WeightPipeline {
    Words (*slots)[UNITS];
    unsigned barriers;
    const Words* packed;

    __device__ Barrier full(unsigned slot) const { return {barriers + 16 * slot}; }
    __device__ Barrier empty(unsigned slot) const { return {barriers + 16 * slot + 8}; }

    __device__ void open() const {
        if constexpr (HAS_WGMMA) {
            if (threadIdx.x < SLOTS) full(threadIdx.x).init(1), empty(threadIdx.x).init(THREADS / WARP);
            __syncthreads();
        }
    }

    // The calling warp has released the slot's last stage.
    __device__ void fetch(Ring<SLOTS> at) const {
        const Words* from = packed + at.stage * UNITS;
        if constexpr (HAS_WGMMA) {
            if (threadIdx.x > 0) return;
            empty(at.slot).wait(at.parity ^ 1);
            full(at.slot).expect(UNITS * 16);
            full(at.slot).copy(shared_address(slots[at.slot]), from, UNITS * 16);
        } else {
#pragma unroll
            for (unsigned unit = threadIdx.x; unit < UNITS; unit += THREADS) {
                start_copy<false>(slots[at.slot] + unit, from + unit);
            }
        }
    }

    // Elsewhere than on Hopper, each thread has waited for its own copies.
    __device__ const unsigned* acquire(Ring<SLOTS> at) const {
        if constexpr (HAS_WGMMA) full(at.slot).wait(at.parity);
        else __syncthreads();
        return slots[at.slot][0].lane;
    }

    __device__ void release(Ring<SLOTS> at) const {
        if constexpr (HAS_WGMMA) {
            if (threadIdx.x % WARP == 0) empty(at.slot).arrive();
        }
    }
};

// A block has 128 TILES rows and COLUMNS columns of one phase, and a stage is UNITS units of k. With split-K, each row
// of the grid has a slice of the stages, and its positions follow those of the slice before.
template <class T, int PARTS, int TILES, int COLUMNS, int UNITS, int SLOTS> struct ImplicitGemm {
    static constexpr int STEPS = UNITS / 2, WEIGHT_UNITS = STEPS * PARTS * COLUMNS * STEP_BYTES / 16;
    // The rows of a warp, those that a thread has sums for, and those that it fetches a unit of.
    static constexpr int WARP_ROWS = 16 * TILES, ROWS = 2 * TILES, FETCHES = WARP_ROWS * UNITS / WARP;
    using Sums = Accumulator<T, PARTS, TILES, COLUMNS>;

    struct Shared {
        Words weights[SLOTS][WEIGHT_UNITS];
        Words windows[SLOTS][THREADS / WARP][WARP_ROWS][UNITS];
        Long barriers[SLOTS][2];

        // Odd rows swap their halves, so that the threads of two rows read from different banks.
        __device__ Words& unit(unsigned slot, unsigned row, unsigned nth) {
            return windows[slot][threadIdx.x / WARP][row][nth ^ row * 4 % UNITS];
        }
    };

    Windows<T> source;
    FastDivmod units;  // in a chunk
    Long chunks;
    const Words* packed;
    Long stages, slice_stages;
    FastDivmod column_blocks, phases;
    Long rows, columns;
    // Where the first row's sums go, and the steps to the next pixel along each axis, the next sample and slice.
    Long first_position, position_steps[3], sample_step, slice_step;
    Long is_backwards;

    __device__ Site unit_site(unsigned index) const {
        const unsigned unit = units.split(index);
        const Site tap = source.tap(index);
        const int channel = int(index * unsigned(units.size) + unit) * ADJACENT<T>;
        return {tap.offset + channel, index < unsigned(chunks) ? tap.bits : TOP};
    }

    __device__ void fetch(Shared& shared, unsigned slot, const Site (&pixels)[FETCHES], Site tap) const {
#pragma unroll
        for (int nth = 0; nth < FETCHES; ++nth) {
            const bool inside = (pixels[nth].bits & tap.bits) == 0;
            Words& unit = shared.unit(slot, (nth * WARP + threadIdx.x % WARP) / UNITS, threadIdx.x % UNITS);
            start_copy<true>(&unit, source.first + (inside ? pixels[nth].offset + tap.offset : 0), inside);
        }
    }

    template <class Index> __device__ Index position_of(unsigned row, unsigned phase) const {
        Index position = first_position + blockIdx.y * slice_step;
#pragma unroll
        for (int dim = 2; dim >= 0; --dim) {
            const Walk& axis = source.axes[dim];
            const unsigned pixel = axis.pixels.split(row) * unsigned(axis.phases.size) + axis.split_phase(phase).pixel;
            position += pixel * Index(position_steps[dim]);
        }
        return position + row * Index(sample_step);
    }

    template <class Program> __device__ void store(
        const Program& program, const Sums& sums, unsigned phase, unsigned first_row, unsigned first_column) const {
        using Index = typename Program::Index;
        constexpr int N = Program::LANES, OWN = COLUMNS / 4, BATCH = 8 / ROWS < OWN / N ? 8 / ROWS : OWN / N;
        Index positions[ROWS];
#pragma unroll
        for (int row = 0; row < ROWS; ++row) positions[row] = position_of<Index>(first_row + 8 * row, phase);
        const auto column_of = [&](int own) {
            return first_column + (own / ADJACENT<T> * 4 + threadIdx.x % 4) * ADJACENT<T> + own % ADJACENT<T>;
        };
        const auto exists = [&](int own, int row) {
            return column_of(own) < unsigned(columns) && first_row + 8 * row < unsigned(rows);
        };
#pragma unroll
        for (int first = 0; first < OWN; first += BATCH * N) {
            typename Program::template Loaded<N> loaded[BATCH][ROWS];
#pragma unroll
            for (int i = 0; i < BATCH * ROWS; ++i) {
                const int nth = i / ROWS, row = i % ROWS, own = first + nth * N;
                if (exists(own, row)) loaded[nth][row] = program.template load<N>(positions[row] + column_of(own));
            }
#pragma unroll
            for (int nth = 0; nth < BATCH; ++nth) {
                const int own = first + nth * N;
                if (column_of(own) >= unsigned(columns)) continue;
                const auto of_column = program.template of_column<N>(column_of(own));
#pragma unroll
                for (int row = 0; row < ROWS; ++row) {
                    if (!exists(own, row)) continue;
                    Vec<float, N> vector;
#pragma unroll
                    for (int i = 0; i < N; ++i) vector.lane[i] = sums.at(row, own + i);
                    program.finish(of_column, loaded[nth][row], positions[row] + column_of(own), vector);
                }
            }
        }
    }

    template <class Program> __device__ void run(const Program& program) const {
        extern __shared__ __align__(128) Byte memory[];
        Shared& shared = *reinterpret_cast<Shared*>(memory);
        // Blocks that have the same rows are neighbours in the grid, so that they share them in L2.
        unsigned row_block = is_backwards ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
        const unsigned column_block = column_blocks.split(row_block), phase = phases.split(row_block);
        const unsigned first_row = (row_block * (THREADS / WARP) + threadIdx.x / WARP) * WARP_ROWS;
        const unsigned lane = threadIdx.x % WARP, first_stage = blockIdx.y * unsigned(slice_stages);
        const unsigned count = first_stage < stages ? min(unsigned(slice_stages), unsigned(stages) - first_stage) : 0;
        const WeightPipeline<WEIGHT_UNITS, SLOTS> weights = {
            shared.weights, shared_address(shared.barriers),
            packed + ((phase * column_blocks.size + column_block) * stages + first_stage) * WEIGHT_UNITS};
        weights.open();
        const bool is_first = blockIdx.x < column_blocks.size * phases.size;
        if (is_first && threadIdx.x < count) prefetch(weights.packed + threadIdx.x * WEIGHT_UNITS, WEIGHT_UNITS);

        // A warp works out sites side by side: those of its rows, and those of the units of several stages.
        Site pixels[FETCHES], sites = source.pixel(first_row + lane % WARP_ROWS, phase);
#pragma unroll
        for (int nth = 0; nth < FETCHES; ++nth) pixels[nth] = sites.of_lane((nth * WARP + lane) / UNITS);
        await_earlier_kernels();
        Ring<SLOTS> ahead;
        const auto fetch_next = [&] {
            if (ahead.stage < count) {
                if (ahead.stage * UNITS % WARP == 0) sites = unit_site((first_stage + ahead.stage) * UNITS + lane);
                fetch(shared, ahead.slot, pixels, sites.of_lane((ahead.stage * UNITS + lane % UNITS) % WARP));
                weights.fetch(ahead);
                __syncwarp();
            }
            commit_copies();
            ahead.advance();
        };
#pragma unroll 1
        while (ahead.stage < SLOTS - 1) fetch_next();

        Sums sums;
#pragma unroll 1
        for (Ring<SLOTS> at; at.stage < count; at.advance()) {
            await_copies<SLOTS - 2>();
            __syncwarp();
            typename Sums::template Fragments<STEPS> a;
#pragma unroll
            for (int i = 0; i < UNITS / 4 * ROWS; ++i) {
                const int quad = i / ROWS, row = i % ROWS;
                const Words unit = shared.unit(at.slot, 8 * row + lane / 4, 4 * quad + lane % 4);
#pragma unroll
                for (int word = 0; word < 4; ++word) {
                    Sums::set(a[2 * quad + word / 2][row / 2], word % 2 * 2 + row % 2, unit.lane[word]);
                }
            }
            const unsigned* b = weights.acquire(at);
            // mma.sync returns only when it is done, so there the next fetch goes first.
            if constexpr (!HAS_WGMMA) fetch_next();
            sums.start(a, b);
            if constexpr (HAS_WGMMA) fetch_next();
            sums.template finish<STEPS>(at.stage + 1 == count);
            weights.release(at);
        }
        store(program, sums, phase, first_row + lane / 4, column_block * COLUMNS);
    }
};

template <class T, int PARTS, int TILES, int COLUMNS, int UNITS, int SLOTS>
constexpr bool has_prologue<ImplicitGemm<T, PARTS, TILES, COLUMNS, UNITS, SLOTS>> = true;

// Two blocks on a multiprocessor take turns at their epilogues, if their sums leave enough registers.
template <class T, int PARTS, int TILES, int COLUMNS, int UNITS, int SLOTS>
constexpr int resident_blocks<ImplicitGemm<T, PARTS, TILES, COLUMNS, UNITS, SLOTS>> =
    PARTS * TILES * COLUMNS <= 128 ? 2 : 1;
