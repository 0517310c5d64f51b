/* Functions of single numbers. */
#ifndef TH_MATH_INC
#define TH_MATH_INC

#include "THGeneral.h"

#define THX_SCALARS(type, f)                                                  \
    static inline type TH_sigmoid##f(type x) { return 1 / (1 + exp##f(-x)); } \
    static inline type TH_frac##f(type x) { return x - trunc##f(x); }         \
    static inline type TH_rsqrt##f(type x) { return 1 / sqrt##f(x); }         \
    static inline type TH_lerp##f(type from, type to, type part) { return from + part * (to - from); }
THX_SCALARS(double, )
THX_SCALARS(float, f)

/* Sums and differences of numbers that are kept as their logarithms. */
#define THLog2Pi 1.8378770664093453
#define THLogZero (-DBL_MAX)
#define THLogOne 0.0
#define THLog1p log1p

static inline double THLogAdd(double a, double b) {
    double larger = THMax(a, b), smaller = THMin(a, b);
    return smaller <= THLogZero ? larger : larger + log1p(exp(smaller - larger));
}

static inline double THLogSub(double a, double b) {
    if (a < b) THError("THLogSub: expected %f to be at least %f", a, b);
    return a == b ? THLogZero : a + log1p(-exp(b - a));
}

static inline double THExpMinusApprox(double x) { return exp(-x); }

#endif
