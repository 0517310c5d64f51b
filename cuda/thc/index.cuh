// Reading and writing at given positions, which count from 1. Reference: crates/th/src/cpu/index.rs.

// One thread for each element of `out`, with the line of `source` that it chooses from.
template <class T, bool INDEX32, int OUT_RANK, int RANK, int POSITIONS_RANK> struct Gather {
    Elements<T, OUT_RANK> out;
    Lines<const T, RANK> source;
    Elements<const Long, POSITIONS_RANK> positions;
    Long count, size;
    Fault fault;

    __device__ void run() const {
        const auto i = thread_number<Unsigned<INDEX32>>();
        if (i >= count) return;
        const Long position = positions[i];
        if (fault.admits(position, size)) out[i] = source[i][position - 1];
    }
};

// Repeated positions are stored in order, by one thread, so results repeat and need no atomics.
template <class T, bool ADD, bool INDEX32, int OUT_RANK, int RANK, int POSITIONS_RANK> struct Scatter {
    using Index = Unsigned<INDEX32>;

    Lines<T, OUT_RANK> out;
    Lines<const T, RANK> source;
    Lines<const Long, POSITIONS_RANK> positions;
    Long lines, len, size;
    Fault fault;
    // For sorted positions: where each was, from 1, in their layout; and how many lines are neighbours in memory.
    const Long* origins;
    Long neighbours;

    // One thread for each line.
    __device__ void serially() const {
        const auto line = thread_number<Index>();
        if (line >= lines) return;
        const auto to = out[line];
        const auto from = source[line];
        const auto where = positions[line];
        for (Long k = 0; k < len; ++k) {
            if (!fault.admits(where[k], size)) continue;
            T& target = to[where[k] - 1];
            if constexpr (ADD) target = convert<T>(value_of(target) + value_of(from[k]));
            else target = from[k];
        }
    }

    // One thread for each sorted position; the first of equal ones does the work of all.
    __device__ void by_run() const {
        const Index id = thread_number<Index>(), row = id / Index(neighbours);
        const Index line = row / Index(len) * Index(neighbours) + id % Index(neighbours);
        if (line >= lines) return;
        const auto where = positions[line];
        const Line<const Long> origin{origins + (where.first - positions.firsts.base), where.step};
        Long k = row % Index(len);
        const Long position = where[k];
        if ((k > 0 && where[k - 1] == position) || !fault.admits(position, size)) return;

        const auto from = source[line];
        T& target = out[line][position - 1];
        T result = ADD ? target : T();
        for (; k < len && where[k] == position; ++k) {
            if constexpr (ADD) result = convert<T>(value_of(result) + value_of(from[origin[k] - 1]));
            else result = from[origin[k] - 1];
        }
        target = result;
    }
};

// Between the elements of one view that a mask picks and the first `room` of the other, given the mask's running
// totals. One thread for each of the mask's `count` elements.
template <class T, int OUT_RANK, int RANK> struct Masked {
    Elements<T, OUT_RANK> out;
    Elements<const T, RANK> source;
    const Long* totals;
    Long count, room;

    // Calls f(position, rank among those picked) if the mask picks this thread's element.
    template <class F> __device__ void if_picked(F f) const {
        const Long i = thread_number<Long>();
        if (i >= count) return;
        const Long before = i == 0 ? 0 : totals[i - 1];
        if (totals[i] != before && before < room) f(i, before);
    }

    __device__ void select() const { if_picked([&](Long i, Long rank) { out[rank] = source[i]; }); }
    __device__ void scatter() const { if_picked([&](Long i, Long rank) { out[i] = source[rank]; }); }
};
