// Adds rows to those of a table that their indices name. Reference: crates/thnn/src/lookup.rs.
//
// The indices are sorted, so each row of the table has one run of them, and one thread for each column adds it up.
// So that a frequent index does not hold up the rest, the sorted list is also cut into pieces, and the part of a run
// that lies in each later piece is summed beforehand.
template <class T, class Key, bool INDEX32> struct LookupBackward {
    using V = Value<T>;
    using Index = Unsigned<INDEX32>;
    static constexpr int PIECE = 32;

    T* table;
    const T* rows;
    const Long* indices;
    Key* keys;  // the indices in a type that sorts in fewer passes, with 0 for those to skip
    const Key* sorted;
    const Long* origins;  // where each sorted key was, from 1
    V* partials;          // for each piece and column
    Long count, height, width, padding, by_frequency;
    double scale;
    Fault fault;

    // One thread for each index.
    __device__ void make_keys() const {
        const auto i = thread_number<Index>();
        if (i < count) keys[i] = indices[i] != padding && fault.admits(indices[i], height) ? indices[i] : 0;
    }

    // The end of the run that holds `at`, or `limit` if that comes first.
    __device__ Long run_end(Long at, Long limit) const {
        const Key key = sorted[at];
        Long stride = 1;
        for (; at + stride < limit && sorted[at + stride] == key; stride *= 2) at += stride;
        while (stride /= 2) {
            if (at + stride < limit && sorted[at + stride] == key) at += stride;
        }
        return at + 1;
    }

    __device__ V sum(Long from, Long to, Long column) const {
        V total = 0;
#pragma unroll 8
        for (Long i = from; i < to; ++i) total += value_of(rows[(origins[i] - 1) * width + column]);
        return total;
    }

    // One thread for each piece and column.
    __device__ void partial_sums() const {
        const Index id = thread_number<Index>();
        const Long first = Long(id / Index(width)) * PIECE;
        if (first == 0 || first >= count || sorted[first] == 0 || sorted[first] != sorted[first - 1]) return;
        partials[id] = sum(first, run_end(first, min(first + PIECE, count)), id % Index(width));
    }

    // One thread for each sorted index and column; the first of a run does the work.
    __device__ void accumulate() const {
        const Index id = thread_number<Index>();
        const Long first = id / Index(width), column = id % Index(width);
        if (first >= count || sorted[first] == 0 || (first > 0 && sorted[first] == sorted[first - 1])) return;
        const Long end = run_end(first, count), next = first / PIECE + 1;
        V total = sum(first, min(end, next * PIECE), column);
#pragma unroll 8
        for (Long piece = next; piece < (end + PIECE - 1) / PIECE; ++piece) total += partials[piece * width + column];
        T& target = table[(sorted[first] - 1) * width + column];
        target = convert<T>(value_of(target) + V(scale) * (by_frequency ? total / V(end - first) : total));
    }
};
