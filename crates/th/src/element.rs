//! What inner loops may do with one element.
//!
//! Nothing here panics. Integers wrap, a division by zero gives 0, and a float stored in an integer
//! type is truncated, saturated to 64 bits (NaN to 0) and then wrapped. `cuda/thc/prelude.cuh`
//! gives kernels the same rules.

use crate::{DType, bf16, f16};
use std::fmt::Debug;
use std::ops::{Add, Div, Mul, Neg, Sub};

pub trait Element: Copy + PartialOrd + Default + Debug + Send + Sync + 'static {
    const DTYPE: DType;
    const IS_FLOAT: bool;

    fn from_f64(value: f64) -> Self;
    fn from_i64(value: i64) -> Self;
    fn to_f64(self) -> f64;
    fn to_i64(self) -> i64;

    #[inline(always)]
    fn cast<U: Element>(self) -> U {
        if Self::IS_FLOAT { U::from_f64(self.to_f64()) } else { U::from_i64(self.to_i64()) }
    }
}

/// An element type with arithmetic.
pub trait Number: Element {
    const ZERO: Self;
    const ONE: Self;
    /// The type that long sums are kept in.
    type Sum: Number;

    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, other: Self) -> Self;
    /// The remainder with the sign of `self`, as in C.
    fn fmod(self, other: Self) -> Self;
    /// The remainder with the sign of `other`, as in Lua.
    fn remainder(self, other: Self) -> Self;
    fn power(self, exponent: Self) -> Self;
    fn magnitude(self) -> Self;

    #[inline(always)]
    #[allow(clippy::eq_op)]
    fn is_nan(self) -> bool {
        self != self
    }
}

macro_rules! conversions {
    ($type:ty, $dtype:ident, $is_float:literal $(, $via:ty)?) => {
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            const IS_FLOAT: bool = $is_float;

            #[inline(always)]
            fn from_f64(value: f64) -> Self { value $(as $via)? as Self }
            #[inline(always)]
            fn from_i64(value: i64) -> Self { value as Self }
            #[inline(always)]
            fn to_f64(self) -> f64 { self as f64 }
            #[inline(always)]
            fn to_i64(self) -> i64 { self as i64 }
        }
    };
}

macro_rules! integers {
    ($($type:ty: $dtype:ident),+) => {$(
        conversions!($type, $dtype, false, i64);

        impl Number for $type {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            type Sum = i64;

            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self.wrapping_sub(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline(always)]
            fn over(self, other: Self) -> Self { if other == 0 { 0 } else { self.wrapping_div(other) } }
            #[inline(always)]
            fn fmod(self, other: Self) -> Self { self.checked_rem(other).unwrap_or(0) }
            #[inline(always)]
            fn remainder(self, other: Self) -> Self {
                let rest = self.fmod(other);
                if rest != 0 && (rest > 0) != (other > 0) { rest.wrapping_add(other) } else { rest }
            }
            fn power(self, exponent: Self) -> Self {
                match u32::try_from(exponent) {
                    Ok(exponent) => self.wrapping_pow(exponent),
                    Err(_) => Self::from_f64(self.to_f64().powf(exponent.to_f64())),
                }
            }
            #[inline(always)]
            fn magnitude(self) -> Self { if self > 0 { self } else { self.wrapping_neg() } }
        }
    )+};
}

integers!(u8: Byte, i8: Char, i16: Short, i32: Int, i64: Long);

/// Declares [`Float`] with the listed functions of `f32` and `f64`. For `f32`, those after the `;` are our own.
macro_rules! floats {
    ($($function:ident)+; $($own:ident)+) => {
        pub trait Float:
            Number + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
        {
            $(fn $function(self) -> Self;)+
            $(fn $own(self) -> Self;)+
            fn atan2(self, other: Self) -> Self;
        }
        floats!(@ f32, Float, $($function f32::$function,)+ $($own crate::exponential::$own,)+);
        floats!(@ f64, Double, $($function f64::$function,)+ $($own f64::$own,)+);
    };
    (@ $type:ty, $dtype:ident, $($function:ident $source:path,)+) => {
        conversions!($type, $dtype, true);

        impl Number for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            type Sum = f64;

            #[inline(always)]
            fn plus(self, other: Self) -> Self { self + other }
            #[inline(always)]
            fn minus(self, other: Self) -> Self { self - other }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self * other }
            #[inline(always)]
            fn over(self, other: Self) -> Self { self / other }
            #[inline(always)]
            fn fmod(self, other: Self) -> Self { self % other }
            #[inline(always)]
            fn remainder(self, other: Self) -> Self { self - other * (self / other).floor() }
            #[inline(always)]
            fn power(self, exponent: Self) -> Self { self.powf(exponent) }
            #[inline(always)]
            fn magnitude(self) -> Self { self.abs() }
        }

        impl Float for $type {
            $(#[inline(always)] fn $function(self) -> Self { $source(self) })+
            #[inline(always)]
            fn atan2(self, other: Self) -> Self { <$type>::atan2(self, other) }
        }
    };
}

floats!(acos asin atan ceil cos cosh floor ln ln_1p recip round sin sinh sqrt tan trunc; exp tanh);

macro_rules! narrow_floats {
    ($($type:ident $dtype:ident),+) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            const IS_FLOAT: bool = true;

            // Through float, as Torch7 and the kernels round.
            fn from_f64(value: f64) -> Self {
                Self::from_f32(value as f32)
            }
            fn from_i64(value: i64) -> Self {
                Self::from_f32(value as f32)
            }
            fn to_f64(self) -> f64 {
                $type::to_f64(self)
            }
            fn to_i64(self) -> i64 {
                self.to_f32() as i64
            }
        }
    )+};
}

narrow_floats!(f16 Half, bf16 BFloat16);
