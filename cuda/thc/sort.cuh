// A stable sort of each line, with NaN as the largest. Elements become unsigned keys that order as
// they do. Short lines go through a bitonic network in shared memory, and long ones through a radix
// sort, a byte of the key at a time. Reference: crates/th/src/cpu/order.rs.

constexpr int SLOTS = 2048;   // of the network
constexpr int DIGITS = 256;
constexpr int WARPS = THREADS / WARP;
static_assert(DIGITS == THREADS, "a thread stands for a digit");

// ITEMS is how many keys a thread of the radix sort takes; a block's tile must fit in shared memory.
template <class T, bool INDEX32, int ITEMS, int VALUES_RANK, int POSITIONS_RANK, int RANK> struct Sort {
    using Number = Value<T>;
    using Key = Unsigned<sizeof(Number) <= 4>;
    using Position = Unsigned<INDEX32>;
    static constexpr Key SIGN = Key(1) << (8 * sizeof(Number) - 1), ONES = SIGN | (SIGN - 1);
    static constexpr int TILE = THREADS * ITEMS;

    Lines<T, VALUES_RANK> values;
    Lines<Long, POSITIONS_RANK> positions;
    Lines<const T, RANK> source;
    Long lines, len, skip, kept, descending;
    Long parts;  // the slots of the network, or the tiles, that a line has
    // The radix sort's. The first pass has no keys to read, and the last none to write.
    Long shift;
    Long* counts;  // [lines, DIGITS, tiles]: `count` writes them, and `distribute` reads their running totals
    const Key* keys_in;
    const Position* positions_in;
    Key* keys_out;
    Position* positions_out;

    __device__ Key encode(T element) const {
        const Number x = value_of(element);
        Key key = 0;
        memcpy(&key, &x, sizeof x);
        if constexpr (is_float<Number>) key = x != x ? ONES : x == 0 ? SIGN : key ^ (x < 0 ? ONES : SIGN);
        else if constexpr (Number(-1) < 0) key ^= SIGN;
        return descending ? key ^ ONES : key;
    }

    __device__ void emit(unsigned long long line, Long rank, Key key, Position position) const {
        if (rank < skip || rank >= skip + kept) return;
        if (descending) key ^= ONES;
        // The keys of zero and of NaN have lost bits.
        const bool lossy = is_float<Number> && (key == SIGN || key == ONES);
        if constexpr (Number(-1) < 0) key ^= is_float<Number> && !(key & SIGN) ? ONES : SIGN;
        Number x;
        memcpy(&x, &key, sizeof x);
        values[line][rank - skip] = lossy ? source[line][position] : convert<T>(x);
        positions[line][rank - skip] = Long(position) + 1;
    }

    __device__ void network() const {
        __shared__ Key keys[SLOTS];
        __shared__ unsigned short places[SLOTS];
        const int width = parts;
        const unsigned long long first_line = Long(blockIdx.x) * (SLOTS / width);
        for (int slot = threadIdx.x; slot < SLOTS; slot += THREADS) {
            const auto line = first_line + slot / width;
            const int place = places[slot] = slot % width;
            keys[slot] = line < lines && place < len ? encode(source[line][place]) : ONES;
        }
        for (int size = 2; size <= width; size *= 2) {
            for (int gap = size / 2; gap > 0; gap /= 2) {
                __syncthreads();
                for (int pair = threadIdx.x; pair < SLOTS / 2; pair += THREADS) {
                    const int a = 2 * pair - (pair & (gap - 1)), b = gap == size / 2 ? a ^ (size - 1) : a + gap;
                    const Key key_a = keys[a], key_b = keys[b];
                    const unsigned short place_a = places[a], place_b = places[b];
                    if (key_a > key_b || (key_a == key_b && place_a > place_b)) {
                        keys[a] = key_b, places[a] = place_b;
                        keys[b] = key_a, places[b] = place_a;
                    }
                }
            }
        }
        __syncthreads();
        for (int slot = threadIdx.x; slot < SLOTS; slot += THREADS) {
            const auto line = first_line + slot / width;
            if (line < lines) emit(line, slot % width, keys[slot], places[slot]);
        }
    }

    __device__ unsigned line() const { return blockIdx.x / unsigned(parts); }
    __device__ unsigned tile() const { return blockIdx.x % unsigned(parts); }
    __device__ int tile_len() const { return min(Long(TILE), len - Long(tile()) * TILE); }
    __device__ int digit(Key key) const { return (key >> int(shift)) % DIGITS; }
    __device__ Long* count_of(int digit) const { return counts + (Long(line()) * DIGITS + digit) * parts + tile(); }

    // Where a thread's item lies in the tile. Each warp has a stretch, which it takes a row at a time.
    static __device__ int place(int item) { return (threadIdx.x / WARP * ITEMS + item) * WARP + threadIdx.x % WARP; }

    // Keys past the end of the line are the largest, so they stay last.
    __device__ void load(Key (&keys)[ITEMS]) const {
        const Long start = Long(tile()) * TILE;
        const int filled = tile_len();
        if (keys_in) {
            const Key* from = keys_in + line() * len + start;
#pragma unroll
            for (int i = 0; i < ITEMS; ++i) keys[i] = place(i) < filled ? from[place(i)] : ~Key(0);
        } else {
            const auto from = source[line()];
#pragma unroll
            for (int i = 0; i < ITEMS; ++i) keys[i] = place(i) < filled ? encode(from[start + place(i)]) : ~Key(0);
        }
    }

    __device__ void count() const {
        __shared__ unsigned tally[DIGITS];
        Key keys[ITEMS];
        load(keys);
        tally[threadIdx.x] = threadIdx.x == DIGITS - 1 ? tile_len() - TILE : 0;
        __syncthreads();
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) atomicAdd(&tally[digit(keys[i])], 1u);
        __syncthreads();
        *count_of(threadIdx.x) = tally[threadIdx.x];
    }

    // The lanes of this warp that have the same digit.
    static __device__ unsigned peers_of(int digit) {
        unsigned peers = WHOLE_WARP;
#pragma unroll
        for (int bit = 1; bit < DIGITS; bit *= 2) {
            const unsigned set = __ballot_sync(WHOLE_WARP, digit & bit);
            peers &= digit & bit ? set : ~set;
        }
        return peers;
    }

    // Sorts the tile by digit in shared memory, so that each digit's keys leave as one run.
    __device__ void distribute() const {
        __shared__ unsigned short tally[WARPS][DIGITS];
        __shared__ Long moves[DIGITS];  // from a place in the sorted tile to a rank in the line
        __shared__ Key sorted_keys[TILE];
        __shared__ Position sorted_positions[TILE];
        const int t = threadIdx.x, warp = t / WARP, filled = tile_len();
        const Long base = line() * len, start = Long(tile()) * TILE;

        Key keys[ITEMS];
        load(keys);
        const Long earlier = t == 0 && tile() == 0 ? 0 : count_of(t)[-1];
        for (int other = 0; other < WARPS; ++other) tally[other][t] = 0;
        __syncthreads();

        unsigned short ranks[ITEMS];
#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            const unsigned peers = peers_of(digit(keys[i])), before = __popc(peers & ((1u << t % WARP) - 1));
            unsigned short& seen = tally[warp][digit(keys[i])];
            ranks[i] = seen + before;
            __syncwarp();
            if (before == 0) seen = ranks[i] + __popc(peers);
            __syncwarp();
        }
        __syncthreads();

        int in_tile = 0, all;
        for (int other = 0; other < WARPS; ++other) in_tile += tally[other][t];
        int next = join_of_earlier(in_tile, 0, [](int a, int b) { return a + b; }, all);
        moves[t] = earlier - next;
        for (int other = 0; other < WARPS; ++other) {
            const int count = tally[other][t];
            tally[other][t] = next;
            next += count;
        }
        __syncthreads();

#pragma unroll
        for (int i = 0; i < ITEMS; ++i) {
            const int to = tally[warp][digit(keys[i])] + ranks[i];
            sorted_keys[to] = keys[i];
            const Long from = start + place(i);
            sorted_positions[to] = positions_in && place(i) < filled ? positions_in[base + from] : from;
        }
        __syncthreads();

#pragma unroll 4
        for (int at = t; at < filled; at += THREADS) {
            const Key key = sorted_keys[at];
            const Long rank = moves[digit(key)] + at;
            if (keys_out) keys_out[base + rank] = key, positions_out[base + rank] = sorted_positions[at];
            else emit(line(), rank, key, sorted_positions[at]);
        }
    }
};
