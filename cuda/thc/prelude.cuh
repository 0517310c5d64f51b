// What every kernel may use. Runtime-only installs of CUDA have no headers, so nothing is included.
// Arithmetic follows crates/th/src/element.rs.
//
// A kernel is a struct template with a `run` method. Its fields are its arguments, each 8 bytes wide.

constexpr int THREADS = 256;  // in every block
constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = ~0u;

using Byte = unsigned char;
using Char = signed char;
using Short = short;
using Int = int;
using Long = long long;
using Float = float;
using Double = double;
struct Half { unsigned short bits; };
struct BFloat16 { unsigned short bits; };

template <class T> constexpr bool is_float = false;
template <> constexpr bool is_float<Float> = true;
template <> constexpr bool is_float<Double> = true;

template <class T> constexpr bool is_half = false;
template <> constexpr bool is_half<Half> = true;

// A float of 16 bits.
template <class T> constexpr bool is_narrow = is_half<T>;
template <> constexpr bool is_narrow<BFloat16> = true;

template <bool FIRST, class A, class B> struct Choice { using Type = A; };
template <class A, class B> struct Choice<false, A, B> { using Type = B; };
template <bool FIRST, class A, class B> using Choose = typename Choice<FIRST, A, B>::Type;

// The type that arithmetic on a T is done in, and the widest of its kind.
template <class T> using Value = Choose<is_narrow<T>, Float, T>;
template <class T> using Wide = Choose<is_float<Value<T>>, Double, Long>;

// A double-float: a float, and the rounding errors that led to it, which together have about 48 bits. Long sums of
// floats are kept so, since cards for graphics run doubles at as little as 1/64 of the float rate.
struct Compensated {
    float high, low;

    Compensated() = default;
    __device__ Compensated(float high, float low) : high(high), low(low) {}
    __device__ Compensated(float exact) : high(exact), low(0) {}
    __device__ Compensated(int exact) : high(exact), low(0) {}
    __device__ explicit Compensated(double wide) : high(wide), low(wide - high) {}

    // An infinite sum has NaN for its error.
    __device__ explicit operator float() const { return isfinite(high) ? high + low : high; }
    __device__ explicit operator double() const { return isfinite(high) ? double(high) + low : high; }

    // Knuth's TwoSum.
    __device__ Compensated operator+(float x) const {
        const float sum = high + x, taken = sum - high;
        return {sum, low + ((high - (sum - taken)) + (x - taken))};
    }
    __device__ Compensated operator+(Compensated x) const { return Compensated(high, low + x.low) + x.high; }

    __device__ Compensated operator*(Compensated x) const {
        const float product = __fmul_rn(high, x.high);
        return {product, fmaf(low, x.high, fmaf(high, x.low, fmaf(high, x.high, -product)))};
    }
};

template <class T> constexpr bool is_single = false;
template <> constexpr bool is_single<Float> = true;

// What a long sum of Ts is kept in.
template <class T> using Total = Choose<is_single<Value<T>>, Compensated, Wide<T>>;

// Applies one of the warp's shuffles to a number, or to both parts of a Compensated.
template <class T, class Shuffle> __device__ T shuffled(T x, Shuffle shuffle) { return shuffle(x); }
template <class Shuffle> __device__ Compensated shuffled(Compensated x, Shuffle shuffle) {
    return {shuffle(x.high), shuffle(x.low)};
}

// Positions and offsets are 32 bits wide when all those of a launch fit.
template <bool INDEX32> using Unsigned = Choose<INDEX32, unsigned, unsigned long long>;

// How many blocks of a kernel must fit on a multiprocessor together; 0 leaves that to the compiler.
template <class Job> constexpr int resident_blocks = 0;

// Qualifies the argument. A kernel that gives the hardware the address of a field makes it __grid_constant__.
#define IN_PLACE

// Whether a job calls `await_earlier_kernels` itself, after some work that needs none of their results.
template <class Job> constexpr bool has_prologue = false;

// Every kernel does this before it reads or writes global memory. It may then be launched while the one before it
// still runs: programmatic dependent launch.
__device__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

template <class Index> __device__ Index thread_number() { return Index(blockIdx.x) * THREADS + threadIdx.x; }

template <class To, class From> __device__ To convert(From value) {
    if constexpr (is_narrow<From> && is_narrow<To> && is_half<From> == is_half<To>) {
        return value;
    } else if constexpr (is_narrow<From> && !is_half<From>) {
        return convert<To>(__uint_as_float(unsigned(value.bits) << 16));
    } else if constexpr (is_half<From>) {
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
        return convert<To>(wide);
    } else if constexpr (is_half<To>) {
        Half narrow;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(float(value)));
        return narrow;
    } else if constexpr (is_narrow<To>) {
        BFloat16 narrow = {};
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(float(value)));
#endif
        return narrow;
    } else if constexpr (is_float<From> && !is_float<To>) {
        return value == value ? To(Long(value)) : To(0);
    } else {
        return To(value);
    }
}

template <class T> __device__ Value<T> value_of(T element) { return convert<Value<T>>(element); }

template <class T> __device__ T magnitude(T x) {
    if constexpr (is_float<T>) return fabs(x);
    else return x > 0 ? x : -x;
}

template <class T> __device__ T over(T x, T y) {
    if constexpr (is_float<T>) return x / y;
    else return y == 0 ? 0 : x / y;
}

// The remainder with the sign of x.
template <class T> __device__ T truncated_rest(T x, T y) {
    if constexpr (is_float<T>) return fmod(x, y);
    else return y == 0 ? 0 : x % y;
}

// The remainder with the sign of y.
template <class T> __device__ T floored_rest(T x, T y) {
    if constexpr (is_float<T>) {
        return x - y * floor(x / y);
    } else {
        T rest = truncated_rest(x, y);
        return rest != 0 && (rest > 0) != (y > 0) ? rest + y : rest;
    }
}

template <class T> __device__ T power(T x, T y) {
    if constexpr (is_float<T>) {
        return pow(x, y);
    } else {
        if (Long(y) < 0 || Long(y) > 0xffffffffLL) return convert<T>(pow(double(x), double(y)));
        unsigned long long result = 1, square = x;
        for (Long bits = y; bits > 0; bits >>= 1, square *= square) {
            if (bits & 1) result *= square;
        }
        return T(result);
    }
}

// Checks positions, which count from 1. The first that is out of range is recorded in host memory, and the kernel
// skips its element: an assertion would kill the context. Threads may race, but any one of their values is true.
struct Fault {
    struct Record { Long position, bound, origin; };
    volatile Record* record;
    Long origin;

    __device__ bool admits(Long position, Long size) const {
        if (position >= 1 && position <= size) return true;
        if (record->bound == 0) {
            record->position = position, record->origin = origin;
            __threadfence_system();
            record->bound = size;
        }
        return false;
    }
};

// An aligned vector: N elements, of which each access moves up to 16 bytes.
template <class T, int N> struct alignas(N * sizeof(T) < 16 ? N * sizeof(T) : 16) Vec {
    T lane[N];

    __device__ static Vec load(const T* first) { return *reinterpret_cast<const Vec*>(first); }
    __device__ void store(T* first) const { *reinterpret_cast<Vec*>(first) = *this; }
};

// The usual length of one.
constexpr int LANES = 4;

// A size, and the reciprocal that divides 31-bit numbers by it. Reference: crates/thc/src/arguments.rs.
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

// Sizes and strides, in elements.
template <int RANK> struct Layout {
    Long sizes[RANK];
    Long strides[RANK];

    template <class Index> __device__ Index offset(Index position) const {
        Index sum = 0;
#pragma unroll
        for (int dim = RANK - 1; dim > 0; --dim) {
            Index outer = position / Index(sizes[dim]);
            sum += (position - outer * Index(sizes[dim])) * Index(strides[dim]);
            position = outer;
        }
        return sum + position * Index(strides[0]);
    }
};

// A view's elements, in row-major order.
template <class T, int RANK> struct Elements {
    T* base;
    Layout<RANK> layout;

    template <class Index> __device__ T& operator[](Index position) const { return base[layout.offset(position)]; }
};

template <class T> struct Line {
    T* first;
    Long step;

    __device__ T& operator[](Long position) const { return first[position * step]; }
};

// A view as lines along one of its dimensions.
template <class T, int RANK> struct Lines {
    Elements<T, RANK> firsts;
    Long step;

    template <class Index> __device__ Line<T> operator[](Index line) const { return {&firsts[line], step}; }
};

// The join of the values of all earlier threads of the block; `total` gets that of all. Every thread must call it.
template <class T, class Join> __device__ T join_of_earlier(T value, T identity, Join join, T& total) {
    __shared__ T of_warp[THREADS / WARP];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const auto of_lower = [&](int gap) {
        return shuffled(value, [=](auto x) { return __shfl_up_sync(WHOLE_WARP, x, gap); });
    };
    for (int gap = 1; gap < WARP; gap *= 2) {
        const T earlier = of_lower(gap);
        if (lane >= gap) value = join(earlier, value);
    }
    __syncthreads();
    if (lane == WARP - 1) of_warp[warp] = value;
    __syncthreads();
    const T in_warp = of_lower(1);
    T before = identity;
    total = identity;
    for (int other = 0; other < THREADS / WARP; ++other) {
        if (other == warp) before = total;
        total = join(total, of_warp[other]);
    }
    return lane == 0 ? before : join(before, in_warp);
}
