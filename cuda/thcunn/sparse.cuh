// What surrounds cuSPARSE's product: gathering a batch, sorting and merging its entries, and adding the result to the
// rows that have entries. Positions come counted from 1. Reference: crates/thnn/src/sparse/cpu.rs.

template <class T> struct Strided {
    T* first;
    Long down, across;

    __device__ T& at(Long row, Long column) const { return first[row * down + column * across]; }
};

// One thread for each row of `out`, which gets the number of its part and then its row of that part.
template <class T> struct Stack {
    struct Part {
        Long start, number;
        Strided<const T> rows;
    };

    Value<T>* out;
    const Part* parts;
    Long count, len, width;

    __device__ void run() const {
        const Long row = thread_number<Long>();
        if (row >= len) return;
        Long low = 0, high = count;
        while (high - low > 1) {
            const Long middle = (low + high) / 2;
            (parts[middle].start <= row ? low : high) = middle;
        }
        const Part part = parts[low];
        Value<T>* to = out + row * (width + 1);
        to[0] = part.number;
        for (Long k = 0; k < width; ++k) to[k + 1] = value_of(part.rows.at(row - part.start, k));
    }
};

// A running count of the distinct places among the sorted entries, and of their distinct rows, in one number.
constexpr Long ROW = Long(1) << 32;

// From entries in any order to a matrix of exactly `room` distinct ones, sorted by row and column. Its rows are those
// that have entries, in order. The host cannot know how many are left after merging without waiting for the card,
// so zeros fill the room, in spare rows from `spare` on. One thread for each entry, or each place of the room.
template <class T, class Key> struct Coalesce {
    const Long *rows, *columns;  // With no columns, each entry is in the first.
    const T* values;
    Long len, height, width;
    Fault fault;
    Key* keys;
    Long* counts;
    const Long* origins;
    Long* used;  // For each of the matrix's rows, the row that it stands for.
    Int *merged_rows, *merged_columns;
    T* merged_values;
    Long room, spare;

    __device__ Key padding() const { return height * width; }

    __device__ void key() const {
        const Long i = thread_number<Long>();
        if (i >= len) return;
        const Long column = columns ? columns[i] : 1;
        const bool live = values[i] != 0 && fault.admits(rows[i], height) && fault.admits(column, width);
        keys[i] = live ? Key((rows[i] - 1) * width + column - 1) : padding();
    }

    __device__ bool starts_place(Long i) const { return keys[i] != padding() && (i == 0 || keys[i - 1] != keys[i]); }
    __device__ bool starts_row(Long i) const { return i == 0 || keys[i - 1] / Key(width) != keys[i] / Key(width); }

    // The keys are sorted from here on.
    __device__ void mark() const {
        const Long i = thread_number<Long>();
        if (i < len) counts[i] = starts_place(i) ? 1 + starts_row(i) * ROW : 0;
    }

    // The marks have been summed. With no room, it only lists the rows.
    __device__ void emit() const {
        const Long i = thread_number<Long>(), places = counts[len - 1] % ROW;
        if (i >= places && i < room) {
            merged_rows[i] = spare + (i - places) / width, merged_columns[i] = (i - places) % width;
            merged_values[i] = 0;
        }
        if (i >= len || !starts_place(i)) return;
        const Long place = counts[i] % ROW - 1, row = counts[i] / ROW - 1;
        if (starts_row(i)) used[row] = keys[i] / Key(width);
        if (room == 0) return;
        Total<T> sum = 0;
        for (Long k = i; k < len && keys[k] == keys[i]; ++k) sum = sum + values[origins[k] - 1];
        merged_rows[place] = row, merged_columns[place] = keys[i] % Key(width), merged_values[place] = T(sum);
    }
};

// Gives each entry a column of its own. It notes the one that the entry had, and roughly where that is of `depth`:
// a short key sorts in few passes, and is enough to bring neighbours in memory together.
template <class Key> struct Renumber {
    Int *columns, *wanted;
    Key* keys;
    Long room, depth;

    __device__ void run() const {
        constexpr Long KEYS = Long(1) << 8 * sizeof(Key);
        const Long i = thread_number<Long>();
        if (i >= room) return;
        wanted[i] = columns[i], keys[i] = columns[i] * KEYS / depth - KEYS / 2, columns[i] = i;
    }
};

// out[i] = source[wanted[i]], for a source whose columns lie together. A block turns a tile of a warp's entries, taken
// in `order`, and of SPAN columns. Reading in that order, a batch sweeps through each column once.
template <class T> struct GatherEntries {
    static constexpr int SPAN = 64, WARPS = THREADS / WARP;

    Value<T>* out;
    Strided<const T> source;
    const Int* wanted;
    const Long* order;
    Long room, width;

    __device__ void run() const {
        __shared__ Value<T> tile[SPAN][WARP + 1];
        const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
        const unsigned tiles = room / WARP;
        const Long first = Long(blockIdx.x / tiles) * SPAN;
        const int entry = order[blockIdx.x % tiles * WARP + lane] - 1, len = min(Long(SPAN), width - first);
        const T* row = &source.at(wanted[entry], first);
        Value<T> read[SPAN / WARPS];
#pragma unroll
        for (int k = 0; k < SPAN / WARPS; ++k) read[k] = value_of(row[min(k * WARPS + warp, len - 1) * source.across]);
#pragma unroll
        for (int k = 0; k < SPAN / WARPS; ++k) tile[k * WARPS + warp][lane] = read[k];
        __syncthreads();
        for (int other = warp; other < WARP; other += WARPS) {
            Value<T>* to = out + __shfl_sync(WHOLE_WARP, entry, other) * width + first;
            for (int column = lane; column < len; column += WARP) to[column] = tile[column][other];
        }
    }
};

// Changes the rows of `target` that are in use. One thread for each element of `most` rows.
template <class T, class Source> struct UpdateRows {
    Strided<T> target;
    Strided<const Source> source;  // With none, the rows become zero.
    Long compact;                  // A compact source has only the rows in use.
    const Long *used, *total;
    Long most, width;
    Double scale;

    __device__ void run() const {
        const Long id = thread_number<Long>();
        const bool by_rows = target.across < target.down;
        const Long rank = by_rows ? id / width : id % most, column = by_rows ? id % width : id / most;
        if (rank >= *total / ROW || column >= width) return;
        const Long row = used[rank];
        T& element = target.at(row, column);
        if (!source.first) {
            element = convert<T>(0.0f);
            return;
        }
        const Value<T> term = value_of(source.at(compact ? rank : row, column));
        element = convert<T>(value_of(element) + Value<T>(scale) * term);
    }
};
