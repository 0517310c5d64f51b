// What kernels that are bound by memory share: wide accesses, and division without a divide.

// N elements that a thread works on together. Where they are adjacent, each access moves up to 16 bytes.
template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Bundle {
    T lane[N];

    __device__ static Bundle load(const T* first) { return *reinterpret_cast<const Bundle*>(first); }
    __device__ void store(T* first) const { *reinterpret_cast<Bundle*>(first) = *this; }
};

// A size, and the reciprocal that divides 31-bit numbers by it. Reference: crates/thcunn/src/bundle.rs.
struct FastDivmod {
    Long size, reciprocal, shift;

    // Leaves the quotient in `number`, and returns the remainder.
    template <class Index> __device__ Index split(Index& number) const {
        const Index whole = number;
        if constexpr (sizeof(Index) == 4) number = (__umulhi(whole, unsigned(reciprocal)) + whole) >> int(shift);
        else number = whole / Index(size);
        return whole - number * Index(size);
    }
};
