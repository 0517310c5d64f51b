//! Vectors with a fused multiply-add. Left to itself, the compiler keeps a product's sums in memory.
#![allow(unsafe_code)]

use crate::Element;
use std::arch::x86_64::*;

/// Four neighbouring floats.
pub type Quad = [f32; 4];

/// Only [`widest`] names the types that have this trait, so their instructions exist wherever one is used.
pub trait Lanes: Copy {
    type Item: Element;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Item>();

    fn splat(value: Self::Item) -> Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, factor: Self::Item) -> Self;
    /// `self * factor + term`.
    fn fused(self, factor: Self, term: Self) -> Self;
}

/// Lanes of floats.
pub trait Vector: Lanes<Item = f32> {
    /// The same register, holding doubles.
    type Doubles: Lanes<Item = f64>;

    /// Turns four vectors of quads into a vector for each place in a quad, and back.
    fn transposed(four: [Self; 4]) -> [Self; 4];
    /// The [`Lanes::LANES`] quads of four vectors.
    fn quads(four: &mut [Self; 4]) -> &mut [Quad];
    fn floats(&mut self) -> &mut [f32];

    fn sum(mut self) -> f64 {
        self.floats().iter().copied().map(f64::from).sum()
    }
}

macro_rules! methods {
    ($($name:ident($($parameter:tt)+) -> $result:ty => $body:expr;)+) => {$(
        #[inline(always)]
        fn $name($($parameter)+) -> $result {
            // SAFETY: `widest` has found the instructions, and a vector is its floats.
            unsafe { $body }
        }
    )+};
}

macro_rules! lanes {
    ($($type:ty, $item:ty: $splat:ident $add:ident $sub:ident $mul:ident $fma:ident;)+) => {$(
        impl Lanes for $type {
            type Item = $item;

            methods! {
                splat(value: $item) -> Self => $splat(value);
                plus(self, other: Self) -> Self => $add(self, other);
                minus(self, other: Self) -> Self => $sub(self, other);
                times(self, factor: $item) -> Self => $mul(self, $splat(factor));
                fused(self, factor: Self, term: Self) -> Self => $fma(self, factor, term);
            }
        }
    )+};
}

lanes! {
    __m512, f32: _mm512_set1_ps _mm512_add_ps _mm512_sub_ps _mm512_mul_ps _mm512_fmadd_ps;
    __m512d, f64: _mm512_set1_pd _mm512_add_pd _mm512_sub_pd _mm512_mul_pd _mm512_fmadd_pd;
    __m256, f32: _mm256_set1_ps _mm256_add_ps _mm256_sub_ps _mm256_mul_ps _mm256_fmadd_ps;
    __m256d, f64: _mm256_set1_pd _mm256_add_pd _mm256_sub_pd _mm256_mul_pd _mm256_fmadd_pd;
}

macro_rules! vectors {
    ($($type:ty, $doubles:ty: $low:ident $high:ident;)+) => {$(
        impl Vector for $type {
            type Doubles = $doubles;

            methods! {
                transposed(four: [Self; 4]) -> [Self; 4] => {
                    let [a, b, c, d] = four;
                    let [e, f, g, h] = [$low(a, c), $low(b, d), $high(a, c), $high(b, d)];
                    [$low(e, f), $high(e, f), $low(g, h), $high(g, h)]
                };
                quads(four: &mut [Self; 4]) -> &mut [Quad] =>
                    &mut *std::ptr::from_mut(four).cast::<[Quad; Self::LANES]>();
                floats(&mut self) -> &mut [f32] => &mut *std::ptr::from_mut(self).cast::<[f32; Self::LANES]>();
            }
        }
    )+};
}

vectors! {
    __m512, __m512d: _mm512_unpacklo_ps _mm512_unpackhi_ps;
    __m256, __m256d: _mm256_unpacklo_ps _mm256_unpackhi_ps;
}

/// Work whose `run` is `#[inline(always)]`. There are registers for `ROWS` pairs of vectors, and a few more.
pub trait Vectorised {
    type Output;

    fn run<V: Vector, const ROWS: usize>(self) -> Self::Output;
}

/// Runs the work on the processor's widest vectors, if it has any with a fused multiply-add.
pub fn widest<W: Vectorised>(work: W) -> Option<W::Output> {
    #[target_feature(enable = "avx512f")]
    fn with_512<W: Vectorised>(work: W) -> W::Output {
        work.run::<__m512, 8>()
    }
    #[target_feature(enable = "avx2,fma")]
    fn with_256<W: Vectorised>(work: W) -> W::Output {
        work.run::<__m256, 6>()
    }
    // SAFETY: each is called only if the processor has its features.
    unsafe {
        if is_x86_feature_detected!("avx512f") {
            return Some(with_512(work));
        }
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then(|| with_256(work))
    }
}
