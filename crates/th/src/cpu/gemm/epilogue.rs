//! Brings the microkernel's finished sums from its registers into the result.
#![allow(unsafe_code)]
#![allow(clippy::needless_range_loop)] // These loops are unrolled, and their arrays become registers.

use super::kernel::each_register;
use crate::simd::{Lane, Vector, mask_of};
use std::cell::Cell;

/// `c = beta c + alpha sums`, where the rows of `c` are contiguous. A `beta` of 0 ignores what `c` held.
/// It rounds as the product's `store` does, since the number of threads decides which of the two an element meets.
#[derive(Clone, Copy)]
pub struct Epilogue<'a, T> {
    pub c: &'a [Cell<T>],
    pub row_stride: usize,
    pub columns: usize,
    pub beta: T,
    pub alpha: T,
}

impl<T: Lane> Epilogue<'_, T> {
    /// For `count` rows from `first` on, which are checked to exist.
    pub(super) fn rows(self, first: usize, count: usize) -> Self {
        Self { c: &self.c[first * self.row_stride..][..(count - 1) * self.row_stride + self.columns], ..self }
    }

    /// Takes the tile whose corner is at `[top, left]`. Lanes past the last column are dropped.
    ///
    /// # Safety
    /// `c` has the element at which each vector starts.
    #[inline(always)]
    pub(super) unsafe fn store<V: Vector<Item = T>, const ROWS: usize, const WIDE: usize>(
        &self,
        [top, left]: [usize; 2],
        mut tile: [[V; WIDE]; ROWS],
    ) {
        let corner = self.c.as_ptr().cast::<T>().cast_mut().wrapping_add(top * self.row_stride + left);
        let place = |row: usize, column: usize| corner.wrapping_add(row * self.row_stride + column * V::LANES);
        let mask = |column: usize| mask_of(0..(self.columns - left - column * V::LANES).min(V::LANES));
        let (alpha, beta) = (V::splat(self.alpha), V::splat(self.beta));
        if self.alpha != T::ONE {
            each_register!(row, column => tile[row][column] = tile[row][column].times(alpha));
        }
        // SAFETY: the masks keep to the rows, and cells may be written.
        unsafe {
            if self.beta != T::ZERO {
                each_register!(row, column => {
                    let old = V::load_masked(place(row, column), mask(column));
                    tile[row][column] = old.times(beta).plus(tile[row][column]);
                });
            }
            // Masked stores are slow on AMD's processors without AVX-512.
            if left + WIDE * V::LANES <= self.columns {
                each_register!(row, column => tile[row][column].store(place(row, column)));
            } else {
                each_register!(row, column => tile[row][column].store_masked(place(row, column), mask(column)));
            }
        }
    }
}
