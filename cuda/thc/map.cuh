// out = f(inputs...) over operands with equal element counts and any layouts. `out` may be an input.
// A thread takes LANES neighbouring positions, with one wide access for each operand that allows it.
// Reference: crates/th/src/cpu/map.rs.

// Where the elements of every pack of an operand lie.
enum Access { Adjacent, Repeated, Scattered };

template <class T, int RANK, Access ACCESS> struct Operand {
    using Element = T;
    Elements<T, RANK> at;

    template <class Index> __device__ Pack<T> load(Index first) const {
        if constexpr (ACCESS == Adjacent) {
            return *reinterpret_cast<const Pack<T>*>(&at[first]);
        } else {
            Pack<T> pack;
#pragma unroll
            for (int i = 0; i < LANES; ++i) pack.lane[i] = at[ACCESS == Repeated ? first : first + i];
            return pack;
        }
    }

    template <class Index> __device__ void store(Index first, const Pack<T>& pack) const {
        if constexpr (ACCESS == Adjacent) {
            *reinterpret_cast<Pack<T>*>(&at[first]) = pack;
        } else {
#pragma unroll
            for (int i = 0; i < LANES; ++i) at[first + i] = pack.lane[i];
        }
    }
};

template <class Out, class F, class... In> __device__ Pack<Out> lanewise(F f, const Pack<In>... inputs) {
    Pack<Out> result;
#pragma unroll
    for (int i = 0; i < LANES; ++i) result.lane[i] = convert<Out>(f(value_of(inputs.lane[i])...));
    return result;
}

template <class Index, class F, class Out, class... In>
__device__ void map(Index count, F f, const Out& out, const In&... inputs) {
    using Result = typename Out::Element;
    const Index first = thread_number<Index>() * LANES;
    if (first + LANES <= count) {
        out.store(first, lanewise<Result>(f, inputs.load(first)...));
    } else {
#pragma unroll 1
        for (Index position = first; position < count; ++position) {
            out.at[position] = convert<Result>(f(value_of(inputs.at[position])...));
        }
    }
}
