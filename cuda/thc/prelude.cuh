// What every kernel may use. Runtime-only installs of CUDA have no headers, so nothing is included.
// Arithmetic follows crates/th/src/element.rs.

using Byte = unsigned char;
using Char = signed char;
using Short = short;
using Int = int;
using Long = long long;
using Float = float;
using Double = double;
struct Half { unsigned short bits; };

template <class T> constexpr bool is_float = false;
template <> constexpr bool is_float<Float> = true;
template <> constexpr bool is_float<Double> = true;

template <class T> constexpr bool is_half = false;
template <> constexpr bool is_half<Half> = true;

template <class To, class From> __device__ To convert(From value) {
    if constexpr (is_half<From> && is_half<To>) {
        return value;
    } else if constexpr (is_half<From>) {
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
        return convert<To>(wide);
    } else if constexpr (is_half<To>) {
        Half narrow;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(float(value)));
        return narrow;
    } else if constexpr (is_float<From> && !is_float<To>) {
        return value == value ? To(Long(value)) : To(0);
    } else {
        return To(value);
    }
}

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

// Sizes and strides, in elements. `Index` is 32 bits wide when every position and offset of the launch fits.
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
