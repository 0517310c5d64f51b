// wgrad as an implicit GEMM: a row for each tap and channel of an NHWC input, a column for each channel of the output's
// gradient, and k over pixels. Operands of 16 bits are multiplied as TF32, which holds them exactly.
//
// Neither factor is contiguous along k. A thread loads its fragments of A directly. B is transposed on its way to
// shared memory, four pixels of four channels by each thread. Each row of the grid has a slice of the pixels (split-K).

template <class T, int PARTS, int COLUMNS> struct Wgrad {
    static constexpr int STEPS = 4, PIXELS = 8 * STEPS;  // in a stage
    static constexpr int ROUND = THREADS / PIXELS;        // the stages whose sites are worked out together
    using Sums = Accumulator<Float, PARTS, 1, COLUMNS>;

    struct Shared {
        Words b[2][STEPS][PARTS][Sums::MATRIX_WORDS / 4];
        Site sites[2][THREADS];
    };

    // What a thread has fetched for a stage. It has two neighbouring rows.
    struct Fetched {
        Vec<T, 2> a[2 * STEPS];
        Vec<T, 4> b[4];
    };

    Windows<T> source;
    const T* gradient;
    // The channels of both in memory, which may be padded, and those that count.
    FastDivmod padded_channels;
    Long padded_columns, channels, columns;
    Long pixels, taps, slice_pixels;
    FastDivmod column_blocks;
    float* out;  // [slice][column][tap][channel]

    // A thread's place in B: which four channels, and which four pixels.
    __device__ static unsigned quad() { return threadIdx.x % (COLUMNS / 4); }
    __device__ static unsigned quarter() { return threadIdx.x / (COLUMNS / 4); }

    __device__ Fetched fetch(const Site* sites, Site tap, unsigned pixel, unsigned end, unsigned first_column) const {
        Fetched fetched = {};
#pragma unroll
        for (int i = 0; i < 2 * STEPS; ++i) {
            const Site site = sites[4 * i + threadIdx.x % 4];
            if ((site.bits & tap.bits) == 0) fetched.a[i] = Vec<T, 2>::load(source.first + (site.offset + tap.offset));
        }
        const unsigned column = first_column + 4 * quad(), first = pixel + 4 * quarter();
#pragma unroll
        for (int i = 0; i < 4; ++i) {
            if (quarter() < 2 * STEPS && first + i < end && column < unsigned(padded_columns)) {
                fetched.b[i] = Vec<T, 4>::load(gradient + ((first + i) * unsigned(padded_columns) + column));
            }
        }
        return fetched;
    }

    // The four channels go to the same row of four core matrices, so that neighbouring threads hit different banks.
    __device__ static void transpose(Words (&b)[STEPS][PARTS][Sums::MATRIX_WORDS / 4], const Fetched& fetched) {
        if (quarter() >= 2 * STEPS) return;
#pragma unroll
        for (int channel = 0; channel < 4; ++channel) {
            Words parts[PARTS];
#pragma unroll
            for (int i = 0; i < 4; ++i) {
                const auto words = split<PARTS, false>(value_of(fetched.b[i].lane[channel]));
#pragma unroll
                for (int part = 0; part < PARTS; ++part) parts[part].lane[i] = words.lane[part];
            }
#pragma unroll
            for (int part = 0; part < PARTS; ++part) {
                b[quarter() / 2][part][(quad() / 8 * 4 + channel) * 16 + quarter() % 2 * 8 + quad() % 8] = parts[part];
            }
        }
        if constexpr (HAS_WGMMA) fence_async_proxy();
    }

    __device__ void run() const {
        extern __shared__ __align__(128) Byte memory[];
        Shared& shared = *reinterpret_cast<Shared*>(memory);
        unsigned row_block = blockIdx.x;
        const unsigned first_column = column_blocks.split(row_block) * COLUMNS;
        const unsigned first = blockIdx.y * unsigned(slice_pixels);
        const unsigned end = min(first + unsigned(slice_pixels), unsigned(pixels));
        const unsigned count = (end - first + PIXELS - 1) / PIXELS;
        unsigned tap_index = (row_block * (THREADS / 4) + threadIdx.x / 4) * 2;
        const unsigned channel = padded_channels.split(tap_index);
        unsigned beyond = tap_index;
        Site tap = source.tap(beyond);
        tap = {tap.offset + int(channel), beyond == 0 ? tap.bits : TOP};

        const auto find_sites = [&](unsigned round) {
            const unsigned pixel = first + round * THREADS + threadIdx.x;
            shared.sites[round % 2][threadIdx.x] = pixel < end ? source.pixel(pixel) : Site{0, ~0u};
        };
        const auto fetch_stage = [&](unsigned stage) {
            const Site* sites = shared.sites[stage / ROUND % 2] + stage % ROUND * PIXELS;
            return fetch(sites, tap, first + stage * PIXELS, end, first_column);
        };
        find_sites(0);
        __syncthreads();
        Fetched fetched = fetch_stage(0);
        transpose(shared.b[0], fetched);

        Sums sums;
        Fetched next = fetch_stage(1);
#pragma unroll 1
        for (unsigned stage = 0; stage < count; ++stage) {
            typename Sums::template Fragments<STEPS> a;
#pragma unroll
            for (int i = 0; i < 4 * STEPS; ++i) {
                Sums::set(a[i / 4][0], i % 4, __float_as_uint(value_of(fetched.a[i / 2].lane[i % 2])));
            }
            __syncthreads();
            sums.start(a, shared.b[stage % 2][0][0][0].lane);
            fetched = next;
            transpose(shared.b[1 - stage % 2], fetched);
            next = fetch_stage(stage + 2);
            if (stage % ROUND == 0) find_sites(stage / ROUND + 1);
            __syncwarp();
            sums.template finish<STEPS>(stage + 1 == count);
        }

        if (beyond > 0) return;
        float* own = out + (blockIdx.y * columns * taps + tap_index) * channels + channel;
#pragma unroll
        for (int i = 0; i < Sums::LEN; ++i) {
            const unsigned eight = i / 4, row = i / 2 % 2;
            const unsigned column = first_column + eight / 4 * 32 + (threadIdx.x % 4 * 2 + i % 2) * 4 + eight % 4;
            if (column >= columns || channel + row >= channels) continue;
            own[column * unsigned(taps * channels) + row] = sums.sums[0][i];
        }
    }
};

template <class T, int PARTS, int COLUMNS>
constexpr int resident_blocks<Wgrad<T, PARTS, COLUMNS>> = COLUMNS * PARTS <= 64 ? 2 : 1;
