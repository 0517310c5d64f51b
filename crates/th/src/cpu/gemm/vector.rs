//! The product of a row and a matrix. Each element of the matrix is used once, so nothing is packed.
//! Sums go on in doubles after [`CHAIN`] terms.
#![allow(unsafe_code)]
#![allow(clippy::needless_range_loop)] // These loops are unrolled, and their arrays become registers.

use super::kernel::CHAIN;
use super::operands::{Matrix, Product};
use crate::Number;
use crate::cpu::threads;
use crate::simd::{Kernel, Lane, MOST_LANES, Vector};
use std::cell::Cell;
use std::ops::Range;

/// Results that are summed together, and stay in the first-level cache.
const STRETCH: usize = 2048;
/// Lines of the matrix that are read together.
const LINES: usize = 4;

pub(super) fn multiply<T: Lane>(product: &Product<T>) {
    let ([k, n], a) = (product.b.sizes, product.a.at::<T>(0, 0));
    let x: Vec<T> = (0..k).map(|at| a[at * product.a.strides[1]].get()).collect();
    threads::split(n, k.div_ceil(2), &|columns| {
        for first in columns.clone().step_by(STRETCH) {
            let columns = first..columns.end.min(first + STRETCH);
            let totals = T::dispatch(Stretch { x: &x, b: product.b, columns: columns.clone() });
            product.store(0, columns, totals.into_iter().map(T::from_f64).collect::<Vec<_>>().chunks(STRETCH));
        }
    });
}

struct Stretch<'a, T> {
    x: &'a [T],
    b: Matrix<'a>,
    columns: Range<usize>,
}

impl<T: Lane> Kernel<T> for Stretch<'_, T> {
    type Output = Vec<f64>;

    #[inline(always)]
    fn run<V: Vector<Item = T>>(self) -> Vec<f64> {
        let mut totals = vec![0.0; self.columns.len()];
        if self.b.strides[0] == 1 {
            let lines = self.b.at(0, self.columns.start);
            Dots { x: self.x, lines, stride: self.b.strides[1], totals: &mut totals }.run::<V>()
        } else {
            self.scaled_rows(&mut totals)
        }
        totals
    }
}

/// Adds to each total the dot product of `x` and a contiguous line.
pub(super) struct Dots<'a, T> {
    pub x: &'a [T],
    pub lines: &'a [Cell<T>],
    pub stride: usize,
    pub totals: &'a mut [f64],
}

impl<T: Lane> Kernel<T> for Dots<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector<Item = T>>(self) {
        let (zero, len) = (V::splat(<T as Number>::ZERO), self.x.len());
        for (group, totals) in self.totals.chunks_mut(LINES).enumerate() {
            let mut lines = [self.x.as_ptr(); LINES];
            for line in 0..totals.len() {
                lines[line] = self.lines[(group * LINES + line) * self.stride..][..len].as_ptr().cast();
            }
            for start in (0..len).step_by(CHAIN * 2 * V::LANES) {
                let (mut at, end) = (start, len.min(start + CHAIN * 2 * V::LANES));
                let mut sums = [[zero; LINES]; 2];
                // SAFETY: `x` and the lines have `len` elements, and nothing from `end` on is read.
                unsafe {
                    while at + 2 * V::LANES <= end {
                        for sums in &mut sums {
                            let x = V::load(self.x.as_ptr().add(at));
                            for line in 0..LINES {
                                sums[line] = x.mul_add(V::load(lines[line].add(at)), sums[line]);
                            }
                            at += V::LANES;
                        }
                    }
                    for at in (at..end).step_by(V::LANES) {
                        let mask = (1 << V::LANES.min(end - at)) - 1;
                        let x = V::load_masked(self.x.as_ptr().add(at), mask);
                        for line in 0..LINES {
                            sums[0][line] = x.mul_add(V::load_masked(lines[line].add(at), mask), sums[0][line]);
                        }
                    }
                }
                let [[a, b, c, d], [e, f, g, h]] = sums;
                let mut folded = fold(fold(a.plus(e), b.plus(f)), fold(c.plus(g), d.plus(h)));
                for _ in LINES.ilog2()..V::LANES.ilog2() {
                    folded = fold(folded, zero);
                }
                let mut lanes = [T::ZERO; MOST_LANES];
                // SAFETY: no vector has more lanes.
                unsafe { folded.store(lanes.as_mut_ptr()) };
                totals.iter_mut().zip(lanes).for_each(|(total, sum)| *total += sum.to_f64());
            }
        }
    }
}

impl<T: Lane> Stretch<'_, T> {
    /// For a matrix whose rows are contiguous.
    #[inline(always)]
    fn scaled_rows(&self, totals: &mut [f64]) {
        let (len, cells) = (totals.len(), self.b.at::<T>(0, self.columns.start));
        let line = |row: usize| &cells[row * self.b.strides[0]..][..len];
        let sums = &mut vec![T::ZERO; len][..len];
        for (first, x) in (0..).step_by(CHAIN).zip(self.x.chunks(CHAIN)) {
            let (groups, rest) = x.as_chunks::<LINES>();
            for (row, &[p, q, r, s]) in (first..).step_by(LINES).zip(groups) {
                let (a, b, c, d) = (line(row), line(row + 1), line(row + 2), line(row + 3));
                for at in 0..len {
                    sums[at] = sums[at] + ((p * a[at].get() + q * b[at].get()) + (r * c[at].get() + s * d[at].get()));
                }
            }
            for (row, &p) in (first + groups.len() * LINES..).zip(rest) {
                for (sum, a) in sums.iter_mut().zip(line(row)) {
                    *sum = *sum + p * a.get();
                }
            }
            for (total, sum) in totals.iter_mut().zip(&mut *sums) {
                *total += std::mem::take(sum).to_f64();
            }
        }
    }
}

/// The sums of neighbouring lanes of `a`, and then of `b`.
#[inline(always)]
fn fold<V: Vector>(a: V, b: V) -> V {
    let [even, odd] = a.unzip(b);
    even.plus(odd)
}
