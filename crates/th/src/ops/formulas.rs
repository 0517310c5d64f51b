//! The pointwise ops of `torch`. A formula named after an op with a leading C takes a tensor where the op takes
//! a number.

use crate::Number;
use std::hint::select_unpredictable;

#[inline(always)]
fn sign<T: Number>(x: T) -> T {
    T::from_i64(i64::from(x > T::ZERO) - i64::from(x < T::ZERO))
}

/// The bits of `x` moved left or right, with zeros coming in. A count that is negative or too large gives 0.
#[inline(always)]
fn shift<T: Number>(x: T, count: T, by: fn(u64, u32) -> u64) -> T {
    let (width, count) = (8 * size_of::<T>() as u32, count.to_i64());
    let bits = x.to_i64() as u64 & (u64::MAX >> (64 - width));
    T::from_i64(if (0..width.into()).contains(&count) { by(bits, count as u32) as i64 } else { 0 })
}

crate::formulas! {
    FILL(; v): All => v, "v";
    MASKED_FILL(x, mask: u8; v): All => select_unpredictable(mask == 0, x, v), "mask ? v : x";

    ABS(x): Numbers => x.magnitude(), "magnitude(x)";
    NEG(x): Numbers => x.times(T::ZERO.minus(T::ONE)), "-x";
    SIGN(x): Numbers => sign(x), "(x > 0) - (x < 0)";
    CLAMP(x; low, high): Numbers, narrow =>
        if x < low { low } else if x > high { high } else { x }, "x < low ? low : x > high ? high : x";

    ADD(x; v): Numbers => x.plus(v), "x + v";
    SUB(x; v): Numbers => x.minus(v), "x - v";
    SUB_FROM(x; v): Numbers => v.minus(x), "v - x";
    MUL(x; v): Numbers => x.times(v), "x * v";
    DIV(x; v): Numbers => x.over(v), "over(x, v)";
    FMOD(x; v): Numbers => x.fmod(v), "truncated_rest(x, v)";
    REMAINDER(x; v): Numbers => x.remainder(v), "floored_rest(x, v)";
    POW(x; v): Floats => x.power(v), "pow(x, v)";
    CUBE(x): Floats => x * x * x, "x * x * x";
    INVERSE_SQUARE(x): Floats => (x * x).recip(), "1 / (x * x)";
    POW_OF(x; v): Floats => v.power(x), "pow(v, x)";
    MAX(x; v): Numbers => if x > v { x } else { v }, "x > v ? x : v";
    MIN(x; v): Numbers => if x < v { x } else { v }, "x < v ? x : v";

    CADD(x, y; k): Numbers, narrow => x.plus(k.times(y)), "x + k * y";
    CSUB(x, y; k): Numbers => x.minus(k.times(y)), "x - k * y";
    CMUL(x, y): Numbers => x.times(y), "x * y";
    CDIV(x, y): Numbers => x.over(y), "over(x, y)";
    CFMOD(x, y): Numbers => x.fmod(y), "truncated_rest(x, y)";
    CREMAINDER(x, y): Numbers => x.remainder(y), "floored_rest(x, y)";
    CPOW(x, y): Numbers => x.power(y), "power(x, y)";
    CMAX(x, y): Numbers => if x > y { x } else { y }, "x > y ? x : y";
    CMIN(x, y): Numbers => if x < y { x } else { y }, "x < y ? x : y";
    ADDCMUL(x, y, z; k): Numbers => x.plus(k.times(y).times(z)), "x + k * y * z";
    ADDCDIV(x, y, z; k): Numbers => x.plus(k.times(y).over(z)), "x + over(T(k * y), z)";
    LERP(x, y; w): Floats => x + w * (y - x), "x + w * (y - x)";
    /// Half of a difference, which cannot overflow.
    HALF_SUB(x; v): Floats => 0.5 * x - 0.5 * v, "x / 2 - v / 2";
    CHALF_SUB(x, y): Floats => 0.5 * x - 0.5 * y, "x / 2 - y / 2";
    ATAN2(x, y): Floats => x.atan2(y), "atan2(x, y)";

    BITAND(x; v): Integers => x & v, "x & v";
    BITOR(x; v): Integers => x | v, "x | v";
    BITXOR(x; v): Integers => x ^ v, "x ^ v";
    CBITAND(x, y): Integers => x & y, "x & y";
    CBITOR(x, y): Integers => x | y, "x | y";
    CBITXOR(x, y): Integers => x ^ y, "x ^ y";
    CLSHIFT(x, y): Integers => shift(x, y, u64::wrapping_shl),
        "(unsigned long long) y < 8 * sizeof(x) ? (unsigned long long) x << y : 0";
    CRSHIFT(x, y): Integers => shift(x, y, u64::wrapping_shr),
        "(unsigned long long) y < 8 * sizeof(x) ? (x & (~0ull >> (64 - 8 * sizeof(x)))) >> y : 0";
    /// What shifting means for floats.
    TIMES_POWER(x, y; base): Floats => x * base.power(y), "x * pow(base, y)";

    /// One coordinate, from 1, of the element that has `x` before it.
    UNRAVEL_INDEX(x; below, size): Integers => x.over(below).fmod(size).plus(1), "x / below % size + 1";
    TRIANGLE(x, low: i64, high: i64): Numbers => if low <= high { x } else { T::ZERO }, "low <= high ? x : 0";
    RENORM(x, size; limit): Floats => if size > limit { x * (limit / (size + 1e-7)) } else { x },
        "size > limit ? x * (limit / (size + T(1e-7))) : x";
    /// 1 for a value out of bounds, or else its bin, from 2.
    BIN(x; low, high, bins) -> i64: Floats =>
        if x >= low && x <= high { (((x - low) / (high - low) * bins) as i64).min(bins as i64 - 1) + 2 } else { 1 },
        "x >= low && x <= high ? (long long) fmin(fmax((x - low) / (high - low) * bins, T(0)), bins - 1) + 2 : 1";

    LT(x; v) -> u8: Numbers => u8::from(x < v), "x < v";
    LE(x; v) -> u8: Numbers => u8::from(x <= v), "x <= v";
    GT(x; v) -> u8: Numbers => u8::from(x > v), "x > v";
    GE(x; v) -> u8: Numbers => u8::from(x >= v), "x >= v";
    EQ(x; v) -> u8: Numbers => u8::from(x == v), "x == v";
    NE(x; v) -> u8: Numbers => u8::from(x != v), "x != v";
    CLT(x, y) -> u8: Numbers => u8::from(x < y), "x < y";
    CLE(x, y) -> u8: Numbers => u8::from(x <= y), "x <= y";
    CGT(x, y) -> u8: Numbers => u8::from(x > y), "x > y";
    CGE(x, y) -> u8: Numbers => u8::from(x >= y), "x >= y";
    CEQ(x, y) -> u8: Numbers => u8::from(x == y), "x == y";
    CNE(x, y) -> u8: Numbers => u8::from(x != y), "x != y";

    ACOS(x): Floats => x.acos(), "acos(x)";
    ASIN(x): Floats => x.asin(), "asin(x)";
    ATAN(x): Floats => x.atan(), "atan(x)";
    CEIL(x): Floats => x.ceil(), "ceil(x)";
    CINV(x): Floats => x.recip(), "1 / x";
    COS(x): Floats => x.cos(), "cos(x)";
    COSH(x): Floats => x.cosh(), "cosh(x)";
    EXP(x): Floats => Float::exp(x), "exp(x)";
    FLOOR(x): Floats => x.floor(), "floor(x)";
    FRAC(x): Floats => x - x.trunc(), "x - trunc(x)";
    LOG(x): Floats => x.ln(), "log(x)";
    LOG1P(x): Floats => x.ln_1p(), "log1p(x)";
    ROUND(x): Floats => x.round(), "round(x)";
    RSQRT(x): Floats => x.sqrt().recip(), "rsqrt(x)";
    SIGMOID(x): Floats, narrow => (T::ONE + Float::exp(-x)).recip(), "1 / (1 + exp(-x))";
    SIN(x): Floats => x.sin(), "sin(x)";
    SINH(x): Floats => x.sinh(), "sinh(x)";
    SQRT(x): Floats => x.sqrt(), "sqrt(x)";
    /// CUDA's float tangent is off by up to 4 ulp, which shows near a pole.
    TAN(x): Floats => x.tan(), "tan(double(x))";
    TANH(x): Floats, narrow => Float::tanh(x), "tanh(x)";
    TRUNC(x): Floats => x.trunc(), "trunc(x)";
}
