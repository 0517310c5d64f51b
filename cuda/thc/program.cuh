// The operands of a fused pointwise program, which crates/thc/src/codegen.rs writes as a struct with three methods:
//   of_column<N>(column)                          loads what depends only on the column, such as a bias
//   load<N>(position)                             loads the rest
//   finish<N>(columns, loaded, position, sums)    runs the formulas, and stores
// Each takes N neighbouring positions. They are apart so that a kernel can have many loads in flight.
// Reference: `evaluate_program` in crates/th/src/cpu/stand_in.rs.

// Where the elements of each of an operand's vectors lie.
enum Access { Adjacent, Repeated, Scattered };

template <class T> union Scalar {
    T value;
    Long word;
};

// Turns a position into an offset. The dimensions after the first have the sizes to divide by.
template <int RANK> struct Strides {
    Strides<RANK - 1> outer;
    Long stride;
    FastDivmod size;

    template <class Index> __device__ Index offset(Index position) const {
        const Index along = size.split(position);
        return outer.offset(position) + along * Index(stride);
    }
};

template <> struct Strides<1> {
    Long stride;

    template <class Index> __device__ Index offset(Index position) const { return position * Index(stride); }
};

template <class T, int RANK> struct Addressing {
    T* base;
    Strides<RANK> strides;
};

// A rank of 0 means an element for each column.
template <class T> struct Addressing<T, 0> { T* base; };

template <class T, int RANK, Access ACCESS> struct Operand : Addressing<T, RANK> {
    template <class Index> __device__ T* at(Index position) const {
        if constexpr (RANK == 0 || (RANK == 1 && ACCESS == Adjacent)) return this->base + position;
        else return this->base + this->strides.offset(position);
    }

    template <int N, class Index> __device__ Vec<T, N> load(Index first) const {
        if constexpr (ACCESS == Adjacent) {
            return Vec<T, N>::load(at(first));
        } else {
            Vec<T, N> vector;
#pragma unroll
            for (int i = 0; i < N; ++i) vector.lane[i] = *at(ACCESS == Repeated ? first : first + i);
            return vector;
        }
    }

    template <int N, class Index> __device__ void store(Index first, const Vec<T, N>& vector) const {
        if constexpr (ACCESS == Adjacent) {
            vector.store(at(first));
        } else {
#pragma unroll
            for (int i = 0; i < N; ++i) *at(first + i) = vector.lane[i];
        }
    }
};

// All three steps, for a kernel that has only one vector at a time.
template <int N, class Program, class Index>
__device__ void run_program(const Program& program, Index position, Index column, const Vec<float, N>& sums = {}) {
    program.finish(program.template of_column<N>(column), program.template load<N>(position), position, sums);
}
