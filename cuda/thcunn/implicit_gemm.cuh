// fprop and dgrad as an implicit GEMM: a row for each pixel, a column for each channel of the result, and k over taps
// and channels of an NHWC source. The sums go to a program of program.cuh, in the order of NHWC.
//
// k goes in units of 16 bytes, ordered [chunk of channels][tap][unit], so that a chunk's taps find each other's pixels
// in L1. A stage is four units. Each thread fetches one of them for each of its rows, into shared memory of its own,
// and that is its fragment: the weights are packed in the order that makes it so.

constexpr int STAGE_STEPS = 2, STAGE_UNITS = 4;

// The columns of a matrix take turns, so that a thread ends up with 16 bytes' worth of neighbouring channels.
template <class T> constexpr int ADJACENT = 16 / sizeof(T);

// Packs weights as [block of columns][stage][step][part][matrix]. A warp takes 8 columns of one stage.
template <class Weight, class T, int PARTS> struct PackWeights {
    unsigned* packed;
    const Weight* weight;
    Long tap_strides[3], channel_stride, column_stride;
    FastDivmod taps[3], units;  // those of a chunk
    Long channels, columns, stages;
    FastDivmod block_columns;

    __device__ void run() const {
        constexpr int LEN = ADJACENT<T>, PAIRS = LEN / 2;
        const unsigned stage = blockIdx.x * (THREADS / WARP) + threadIdx.x / WARP, lane = threadIdx.x % WARP;
        if (stage >= stages) return;
        unsigned block = blockIdx.y * 8, rest = stage * STAGE_UNITS + lane % 4, offset = 0;
        const unsigned first_row = block_columns.split(block), eight = first_row / 8, row = lane / 4;
        const unsigned column = block * block_columns.size + eight / PAIRS * 4 * LEN + row / 2 * LEN + eight % PAIRS * 2 + row % 2;
        const unsigned unit = units.split(rest);
#pragma unroll
        for (int dim = 2; dim >= 0; --dim) offset += taps[dim].split(rest) * unsigned(tap_strides[dim]);
        const unsigned first = (rest * units.size + unit) * LEN;
        const auto element = [&](int i) {
            const bool exists = column < columns && first + i < channels;
            return exists ? value_of(weight[offset + (first + i) * channel_stride + column * column_stride]) : 0.f;
        };

        const unsigned matrix = block_columns.size * STEP_BYTES / 4;
        unsigned* own = packed + (block * stages + stage) * STAGE_STEPS * PARTS * matrix + first_row * 8 + lane;
#pragma unroll
        for (int word = 0; word < 4; ++word) {
            Vec<unsigned, PARTS> parts;
            if constexpr (is_narrow<T>) parts = {convert<T>(element(2 * word)).bits | unsigned(convert<T>(element(2 * word + 1)).bits) << 16};
            else parts = split<PARTS, false>(element(word));
#pragma unroll
            for (int part = 0; part < PARTS; ++part) own[(word / 2 * PARTS + part) * matrix + word % 2 * WARP] = parts.lane[part];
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
            for (unsigned unit = threadIdx.x; unit < UNITS; unit += THREADS) start_copy<false>(slots[at.slot] + unit, from + unit);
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

// A block has 128 TILES rows and COLUMNS columns. With split-K, each row of the grid has a slice of the stages, and its
// positions follow those of the slice before.
template <class T, int PARTS, int TILES, int COLUMNS, int SLOTS> struct ImplicitGemm {
    static constexpr int ROWS = 2 * TILES;  // of a thread
    static constexpr int WEIGHT_UNITS = STAGE_STEPS * PARTS * COLUMNS * STEP_BYTES / 16;
    using Sums = Accumulator<T, PARTS, TILES, COLUMNS>;

    struct Shared {
        Words weights[SLOTS][WEIGHT_UNITS];
        Words own[SLOTS][ROWS][THREADS];
        Long barriers[SLOTS][2];
    };

    Windows<T> source;
    FastDivmod units;  // in a chunk
    Long chunks;
    const Words* packed;
    Long stages, slice_stages;
    FastDivmod column_blocks;
    Long rows, columns;
    // Where the first row's sums go, the steps to the next pixel along each axis, and those to the next sample and slice.
    Long first_position, position_steps[3], sample_step, slice_step;

    __device__ Site unit_site(unsigned index) const {
        const unsigned unit = units.split(index);
        const Site tap = source.tap(index);
        return {tap.offset + int(index * unsigned(units.size) + unit) * ADJACENT<T>, index < unsigned(chunks) ? tap.bits : TOP};
    }

    __device__ void fetch(Words (&own)[ROWS][THREADS], const Site (&pixels)[ROWS], Site tap) const {
#pragma unroll
        for (int row = 0; row < ROWS; ++row) {
            const bool inside = (pixels[row].bits & tap.bits) == 0;
            start_copy<true>(&own[row][threadIdx.x], source.first + (inside ? pixels[row].offset + tap.offset : 0), inside);
        }
    }

    template <class Index> __device__ Index position_of(unsigned row) const {
        Index position = first_position + blockIdx.y * slice_step;
#pragma unroll
        for (int dim = 2; dim >= 0; --dim) position += source.axes[dim].pixels.split(row) * Index(position_steps[dim]);
        return position + row * Index(sample_step);
    }

    template <class Program>
    __device__ void store(const Program& program, const Sums& sums, unsigned first_row, unsigned first_column) const {
        using Index = typename Program::Index;
        constexpr int N = Program::LANES, OWN = COLUMNS / 4, BATCH = 8 / ROWS < OWN / N ? 8 / ROWS : OWN / N;
        Index positions[ROWS];
#pragma unroll
        for (int row = 0; row < ROWS; ++row) positions[row] = position_of<Index>(first_row + 8 * row);
        const auto column_of = [&](int own) {
            return first_column + own / ADJACENT<T> * 4 * ADJACENT<T> + threadIdx.x % 4 * ADJACENT<T> + own % ADJACENT<T>;
        };
        const auto exists = [&](int own, int row) { return column_of(own) < unsigned(columns) && first_row + 8 * row < unsigned(rows); };
#pragma unroll
        for (int first = 0; first < OWN; first += BATCH * N) {
            typename Program::template Loaded<N> loaded[BATCH][ROWS];
#pragma unroll
            for (int i = 0; i < BATCH * ROWS; ++i) {
                const int own = first + i / ROWS * N, row = i % ROWS;
                if (exists(own, row)) loaded[i / ROWS][row] = program.template load<N>(positions[row] + column_of(own));
            }
#pragma unroll
            for (int nth = 0; nth < BATCH; ++nth) {
                const int own = first + nth * N;
                if (column_of(own) >= unsigned(columns)) continue;
                const auto of_column = program.template of_column<N>(column_of(own));
#pragma unroll
                for (int row = 0; row < ROWS; ++row) {
                    Vec<float, N> vector;
#pragma unroll
                    for (int i = 0; i < N; ++i) vector.lane[i] = sums.sums[row / 2][(own + i) / 2 * 4 + row % 2 * 2 + (own + i) % 2];
                    if (exists(own, row)) program.finish(of_column, loaded[nth][row], positions[row] + column_of(own), vector);
                }
            }
        }
    }

    template <class Program> __device__ void run(const Program& program) const {
        extern __shared__ __align__(128) Byte memory[];
        Shared& shared = *reinterpret_cast<Shared*>(memory);
        // Blocks that have the same rows are neighbours in the grid, so that they share them in L2.
        unsigned row_block = blockIdx.x;
        const unsigned column_block = column_blocks.split(row_block), first_stage = blockIdx.y * unsigned(slice_stages);
        const unsigned first_row = (row_block * (THREADS / WARP) + threadIdx.x / WARP) * 16 * TILES + threadIdx.x % WARP / 4;
        const unsigned count = first_stage < stages ? min(unsigned(slice_stages), unsigned(stages) - first_stage) : 0;
        const WeightPipeline<WEIGHT_UNITS, SLOTS> weights = {
            shared.weights, shared_address(shared.barriers), packed + (column_block * stages + first_stage) * WEIGHT_UNITS};
        weights.open();

        Site pixels[ROWS];
#pragma unroll
        for (int row = 0; row < ROWS; ++row) pixels[row] = source.pixel(first_row + 8 * row);
        // A warp works out the sites of several stages at once, a unit in each lane.
        Site sites = {};
        Ring<SLOTS> ahead;
        const auto fetch_next = [&] {
            if (ahead.stage < count) {
                const unsigned lane = (ahead.stage * STAGE_UNITS + threadIdx.x % 4) % WARP;
                if (ahead.stage % (WARP / STAGE_UNITS) == 0) sites = unit_site((first_stage + ahead.stage) * STAGE_UNITS + threadIdx.x % WARP);
                fetch(shared.own[ahead.slot], pixels, {__shfl_sync(WHOLE_WARP, sites.offset, lane), __shfl_sync(WHOLE_WARP, sites.bits, lane)});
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
            typename Sums::template Fragments<STAGE_STEPS> a;
#pragma unroll
            for (int row = 0; row < ROWS; ++row) {
                const Words unit = shared.own[at.slot][row][threadIdx.x];
#pragma unroll
                for (int word = 0; word < 4; ++word) Sums::set(a[word / 2][row / 2], word % 2 * 2 + row % 2, unit.lane[word]);
            }
            const unsigned* b = weights.acquire(at);
            // mma.sync returns only when it is done, so there the next fetch goes first.
            if constexpr (!HAS_WGMMA) fetch_next();
            sums.start(a, b);
            if constexpr (HAS_WGMMA) fetch_next();
            sums.template finish<STAGE_STEPS>(at.stage + 1 == count);
            weights.release(at);
        }
        store(program, sums, first_row, column_block * COLUMNS);
    }
};

// Two blocks on a multiprocessor take turns at their epilogues, if their sums leave enough registers.
template <class T, int PARTS, int TILES, int COLUMNS, int SLOTS>
constexpr int resident_blocks<ImplicitGemm<T, PARTS, TILES, COLUMNS, SLOTS>> = PARTS * TILES * COLUMNS <= 128 ? 2 : 1;
