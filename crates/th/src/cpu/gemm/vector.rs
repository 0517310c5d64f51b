//! The product of a few rows and a matrix. Each element of the matrix is used only a few times, so it is not packed.
//! Sums go on in doubles after [`CHAIN`] terms.
#![allow(unsafe_code)]
#![allow(clippy::needless_range_loop)] // These loops are unrolled, and their arrays become registers.

use super::kernel::{CHAIN, has_32_registers};
use super::operands::{Matrix, Product};
use crate::cpu::threads;
use crate::simd::{Kernel, Lane, MOST_LANES, Vector};
use crate::{Number, ReadCell, View};
use std::ops::Range;

/// Results that are summed together, and stay in the first-level cache.
const STRETCH: usize = 2048;
/// Lines of the matrix that are read together.
const LINES: usize = 4;
/// The terms and the columns that pay for each row's copy, and for its sums in doubles.
const SIDE_PER_ROW: usize = 32;

/// Whether this is faster than the microkernel.
pub(super) fn suits<T>(product: &Product<T>) -> bool {
    let ([m, k], n) = (product.a.sizes, product.b.sizes[1]);
    let most_rows = match product.b.strides {
        [1, _] => 8,
        [_, 1] => 4,
        _ => 0,
    };
    k > 1 && m <= most_rows.min((k.min(n) / SIDE_PER_ROW).max(1))
}

pub(super) fn multiply<T: Lane>(product: &Product<T>) {
    let ([m, k], n, mut xs) = (product.a.sizes, product.b.sizes[1], Vec::new());
    for row in (0..m).map(|row| product.a.at::<T>(row, 0)) {
        xs.extend((0..k).map(|at| row[at * product.a.strides[1]].get()));
    }
    threads::split(n, (m * k).div_ceil(2), &|columns| {
        for first in columns.clone().step_by(STRETCH) {
            let columns = first..columns.end.min(first + STRETCH);
            let totals = T::dispatch(Stretch { xs: &xs, b: product.b, columns: columns.clone() });
            let sums: Vec<T> = totals.into_iter().map(T::from_f64).collect();
            product.store(0, columns.clone(), sums.chunks(columns.len()));
        }
    });
}

struct Stretch<'a, T> {
    /// The rows, one after another.
    xs: &'a [T],
    b: Matrix<&'a View>,
    columns: Range<usize>,
}

impl<T: Lane> Kernel<T> for Stretch<'_, T> {
    type Output = Vec<f64>;

    #[inline(always)]
    fn run<V: Vector<Item = T>>(self) -> Vec<f64> {
        let (len, count) = (self.b.sizes[0], self.columns.len());
        let mut totals = vec![0.0; self.xs.len() / len * count];
        if self.b.strides[0] == 1 {
            let xs = Lines { elements: self.xs, stride: len, count: self.xs.len() / len };
            let lines = Lines { elements: self.b.at(0, self.columns.start), stride: self.b.strides[1], count };
            Dots { xs, lines, len, totals: &mut totals }.run::<V>()
        } else {
            self.scaled_rows(&mut totals)
        }
        totals
    }
}

/// Contiguous lines that lie `stride` apart.
pub(super) struct Lines<'a, T> {
    pub elements: &'a [T],
    pub stride: usize,
    pub count: usize,
}

impl<T> Lines<'_, T> {
    /// The starts of `N` lines from `first` on, which are checked to have `len` elements. The last line may repeat.
    #[inline(always)]
    fn starts<const N: usize>(&self, first: usize, len: usize) -> [*const T; N] {
        let mut starts = [std::ptr::null(); N];
        for line in 0..N {
            starts[line] = self.elements[(first + line).min(self.count - 1) * self.stride..][..len].as_ptr();
        }
        starts
    }
}

/// Adds the dot products of a few `xs` with many `lines` to `totals`, which has a row for each of `xs`.
pub(super) struct Dots<'a, T> {
    pub xs: Lines<'a, T>,
    pub lines: Lines<'a, ReadCell<T>>,
    pub len: usize,
    pub totals: &'a mut [f64],
}

impl<T: Lane> Kernel<T> for Dots<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector<Item = T>>(mut self) {
        for line in (0..self.lines.count).step_by(LINES) {
            let mut done = 0;
            while done < self.xs.count {
                done += match self.xs.count - done {
                    1 => self.tile::<V, 1>(done, line),
                    4.. if const { has_32_registers::<V>() } => self.tile::<V, 4>(done, line),
                    _ => self.tile::<V, 2>(done, line),
                };
            }
        }
    }
}

impl<T: Lane> Dots<'_, T> {
    /// Does `XS` of `xs` from `top` on, and returns that number.
    #[inline(always)]
    fn tile<V: Vector<Item = T>, const XS: usize>(&mut self, top: usize, first: usize) -> usize {
        let (zero, len, count) = (V::splat(<T as Number>::ZERO), self.len, LINES.min(self.lines.count - first));
        let (xs, lines) = (self.xs.starts::<XS>(top, len), self.lines.starts(first, len).map(|start| start.cast()));
        for start in (0..len).step_by(CHAIN * V::LANES) {
            let (mut at, end, mut sums) = (start, len.min(start + CHAIN * V::LANES), [[zero; LINES]; XS]);
            while at + V::LANES <= end {
                // SAFETY: all lines have `len` elements.
                add_products(
                    &mut sums,
                    xs,
                    lines,
                    #[inline(always)]
                    |from| unsafe { V::load(from.add(at)) },
                );
                at += V::LANES;
            }
            if at < end {
                // SAFETY: likewise, and nothing from `end` on is read.
                add_products(
                    &mut sums,
                    xs,
                    lines,
                    #[inline(always)]
                    |from| unsafe { V::load_masked(from.add(at), (1 << (end - at)) - 1) },
                );
            }
            for x in 0..XS {
                let [a, b, c, d] = sums[x];
                let mut folded = fold(fold(a, b), fold(c, d));
                for _ in LINES.ilog2()..V::LANES.ilog2() {
                    folded = fold(folded, zero);
                }
                let mut lanes = [T::ZERO; MOST_LANES];
                // SAFETY: no vector has more lanes.
                unsafe { folded.store(lanes.as_mut_ptr()) };
                let totals = &mut self.totals[(top + x) * self.lines.count + first..][..count];
                totals.iter_mut().zip(lanes).for_each(|(total, sum)| *total += sum.to_f64());
            }
        }
        XS
    }
}

#[inline(always)]
fn add_products<V: Vector, const XS: usize>(
    sums: &mut [[V; LINES]; XS],
    xs: [*const V::Item; XS],
    lines: [*const V::Item; LINES],
    load: impl Fn(*const V::Item) -> V,
) {
    let mut factors = sums[0];
    for line in 0..LINES {
        factors[line] = load(lines[line]);
    }
    for x in 0..XS {
        let factor = load(xs[x]);
        for line in 0..LINES {
            sums[x][line] = factor.mul_add(factors[line], sums[x][line]);
        }
    }
}

impl<T: Lane> Stretch<'_, T> {
    /// For a matrix whose rows are contiguous.
    #[inline(always)]
    fn scaled_rows(&self, totals: &mut [f64]) {
        let (k, len, cells) = (self.b.sizes[0], self.columns.len(), self.b.at::<T>(0, self.columns.start));
        let line = |row: usize| &cells[row * self.b.strides[0]..][..len];
        let (m, mut all) = (totals.len() / len, vec![T::ZERO; totals.len()]);
        for start in (0..k).step_by(CHAIN) {
            let end = k.min(start + CHAIN);
            let whole = end / LINES * LINES;
            for row in (start..whole).step_by(LINES) {
                let (a, b, c, d) = (line(row), line(row + 1), line(row + 2), line(row + 3));
                for x in 0..m {
                    let (sums, factors) = (&mut all[x * len..][..len], &self.xs[x * k + row..][..LINES]);
                    let (p, q, r, s) = (factors[0], factors[1], factors[2], factors[3]);
                    for at in 0..len {
                        sums[at] =
                            sums[at] + ((p * a[at].get() + q * b[at].get()) + (r * c[at].get() + s * d[at].get()));
                    }
                }
            }
            for row in whole..end {
                for (sums, x) in all.chunks_mut(len).zip(self.xs.chunks(k)) {
                    for (sum, a) in sums.iter_mut().zip(line(row)) {
                        *sum = *sum + x[row] * a.get();
                    }
                }
            }
            for (total, sum) in totals.iter_mut().zip(&mut all) {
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
