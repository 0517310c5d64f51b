//! Products of matrices that fit the cache as they lie, where packing them, as faer does, costs more than it saves.
#![allow(unsafe_code)]

use super::vectors::{Lanes, Vector, Vectorised, widest};
use crate::{DType, Element, Float};
use faer::{MatMut, MatRef};

/// The rows of a tile. With four vectors across, its sums take 24 of AVX-512's 32 registers; with two, 12 of AVX2's 16.
const TALL: usize = 6;
/// A longer sum, or a larger right factor or result, no longer stays near the processor from one tile to the next.
const LONGEST_SUM: usize = 128;
const MOST_BYTES: usize = 256 << 10;

/// Makes `c` into `beta c + alpha a b`, if the shapes and strides suit. A `beta` of 0 ignores what `c` held.
pub fn multiply<T: Float>(c: MatMut<T>, beta: f64, alpha: f64, a: MatRef<T>, b: MatRef<T>) -> bool {
    assert!(c.nrows() == a.nrows() && a.ncols() == b.nrows() && b.ncols() == c.ncols());
    let (c, a, b) = if c.col_stride() == 1 { (c, a, b) } else { (c.transpose_mut(), b.transpose(), a.transpose()) };
    let fits = |x: MatRef<T>| x.nrows().saturating_mul(x.row_stride() as usize) <= MOST_BYTES / size_of::<T>();
    let is_small = b.nrows() <= LONGEST_SUM && fits(b) && fits(c.as_ref());
    let suits = is_small && c.nrows() >= TALL && c.col_stride() == 1 && b.col_stride() == 1;
    suits && widest(Product { c, beta, alpha, a, b }) == Some(true)
}

struct Product<'a, T> {
    c: MatMut<'a, T>,
    beta: f64,
    alpha: f64,
    a: MatRef<'a, T>,
    b: MatRef<'a, T>,
}

impl<T: Float> Vectorised for Product<'_, T> {
    type Output = bool;

    #[inline(always)]
    fn run<V: Vector, const ROWS: usize>(self) -> bool {
        if T::DTYPE == DType::Float { self.whole::<V>() } else { self.whole::<V::Doubles>() }
    }
}

impl<T: Float> Product<'_, T> {
    #[inline(always)]
    fn whole<L: Lanes>(&self) -> bool {
        assert!(T::DTYPE == L::Item::DTYPE);
        if !self.c.ncols().is_multiple_of(L::LANES) {
            return false;
        }
        let done = if size_of::<L>() == 64 { self.panels::<L, 4>(0) } else { 0 };
        self.panels::<L, 1>(self.panels::<L, 2>(done));
        true
    }

    /// Does as many panels of `WIDE` vectors as fit from `column` on, and returns the first column after them.
    #[inline(always)]
    fn panels<L: Lanes, const WIDE: usize>(&self, mut column: usize) -> usize {
        while column + WIDE * L::LANES <= self.c.ncols() {
            let row = self.tiles::<L, TALL, WIDE>(0, column);
            self.tiles::<L, 1, WIDE>(self.tiles::<L, 2, WIDE>(row, column), column);
            column += WIDE * L::LANES;
        }
        column
    }

    /// Likewise for the tiles of one panel, from `row` on.
    #[inline(always)]
    fn tiles<L: Lanes, const ROWS: usize, const WIDE: usize>(&self, mut row: usize, column: usize) -> usize {
        let [zero, beta, alpha] = [0.0, self.beta, self.alpha].map(L::Item::from_f64);
        while row + ROWS <= self.c.nrows() {
            let mut sums = [[L::splat(zero); WIDE]; ROWS];
            for k in 0..self.b.nrows() {
                // SAFETY: the tile lies within `c`, so these lie in a row of `b`, whose elements are neighbours.
                let factors = unsafe { self.b.ptr_inbounds_at(k, column).cast::<[L; WIDE]>().read_unaligned() };
                for (i, sums) in sums.iter_mut().enumerate() {
                    // SAFETY: `a` has the rows of `c`, and a column for each row of `b`.
                    let weight = L::splat(unsafe { *self.a.ptr_inbounds_at(row + i, k).cast() });
                    for (sum, factor) in sums.iter_mut().zip(factors) {
                        *sum = weight.fused(factor, *sum);
                    }
                }
            }
            for (i, sums) in sums.into_iter().enumerate() {
                for (j, sum) in sums.into_iter().enumerate() {
                    // SAFETY: the vector lies in a row of `c`, whose elements are neighbours and ours to write.
                    unsafe {
                        let place = self.c.ptr_inbounds_at(row + i, column + j * L::LANES).cast::<L>().cast_mut();
                        let kept = if self.beta == 0.0 { L::splat(zero) } else { place.read_unaligned().times(beta) };
                        place.write_unaligned(sum.fused(L::splat(alpha), kept));
                    }
                }
            }
            row += ROWS;
        }
        row
    }
}
