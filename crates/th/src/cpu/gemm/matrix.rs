//! The product of two matrices of floats or doubles.

use super::block::{Block, Finish, MULTIPLIES_PER_OP, Terms, for_each_block, panel_room};
use super::operands::Product;
use super::pack::{Runs, pitch_for, transpose};
use super::prefetch::Footprint;
use super::vector;
use crate::ReadCell;
use crate::cpu::threads;
use crate::simd::{Lane, MOST_LANES, vectorised};
use std::cell::Cell;
use std::ops::Range;
use std::slice::Chunks;

/// The columns of a panel. Fewer, and `a` is read too often; more, and a strip leaves the first-level cache.
pub const COLUMNS: Range<usize> = 240..960;

impl<T: Lane> Product<'_, T> {
    fn transposed(self) -> Self {
        Self { c: self.c.transposed(), a: self.b.transposed(), b: self.a.transposed(), ..self }
    }

    pub fn run(self) {
        let [m, n] = self.c.sizes;
        // Vectors run along the rows of `c`: the way that it lies, unless that leaves most lanes empty.
        let turns = if m.min(n) < MOST_LANES / 2 { n < m } else { self.c.strides[1] != 1 };
        let product = if turns { self.transposed() } else { self };
        match product.b.strides {
            [_, 1] if self.a.sizes[1] == 1 => product.outer(),
            _ if vector::suits(&product) => vector::multiply(&product),
            _ => product.by_blocks(),
        }
    }

    /// For sums of one term, which are only a pass over `c`.
    fn outer(&self) {
        let [m, n] = self.c.sizes;
        let line: Vec<T> = self.b.at(0, 0)[..n].iter().map(ReadCell::get).collect();
        threads::split(m, n, &|rows| {
            for row in rows {
                Self { alpha: self.alpha * self.a.at(row, 0)[0].get(), ..*self }.store(row, 0..n, line.chunks(n));
            }
        });
    }

    fn by_blocks(&self) {
        let ([m, n], k, room) = (self.c.sizes, self.a.sizes[1], panel_room::<T>());
        let depth = k.div_ceil(k.div_ceil(room / COLUMNS.start));
        let threads = threads::worth(m * n, k.div_ceil(MULTIPLIES_PER_OP));
        let most = (room / depth).min(COLUMNS.end).min(n.div_ceil(threads).max(m / 2).max(COLUMNS.start / 2));
        let width = n.div_ceil(n.div_ceil(most)).next_multiple_of(MOST_LANES);
        for_each_block(n.div_ceil(width), m, width.min(n) * k, |block, panel, rows| {
            let columns = panel * width..n.min((panel + 1) * width);
            let [down, across] = self.c.strides;
            // A small result is likely to be in the cache.
            let target = (across == 1 && m * n > room / 8).then(|| {
                Footprint::new(self.c.at::<T>(rows.start, columns.start), rows.len(), down, Some(0..columns.len()))
            });
            for first in (0..k).step_by(depth) {
                let groups = depth.min(k - first);
                let (pitch, [row_stride, along]) = (self.pack(block, first..first + groups, &columns), self.a.strides);
                let a = self.a.at(rows.start, first);
                let terms = Terms {
                    a,
                    row_stride,
                    groups,
                    group_strides: [along, pitch],
                    offsets: &[[0, 0]],
                    peels: false,
                    next: None,
                };
                let mut store = |first: usize, sums: Chunks<T>| self.store(rows.start + first, columns.clone(), sums);
                let finish = (first + groups == k).then_some(Finish { store: &mut store, target: target.as_ref() });
                block.multiply(rows.len(), columns.len(), &terms, finish);
            }
        });
    }

    /// Copies part of `b` to the panel, and returns the distance between its rows there.
    fn pack(&self, block: &mut Block<T>, rows: Range<usize>, columns: &Range<usize>) -> usize {
        let (pitch, source) = (pitch_for::<T>(columns.len()), self.b.at(rows.start, columns.start));
        let panel = block.panel.reserve(rows.len() * pitch);
        match self.b.strides {
            [1, across] if across != 1 => {
                let starts: Vec<_> = (0..columns.len()).map(|column| column * across).collect();
                transpose(panel, pitch, source, &starts, rows.len());
            }
            [down, across] => {
                let mut runs = Runs::new(across);
                runs.push(0, columns.len(), 0..source.len());
                runs.copy(panel, pitch, source, down, rows.len());
            }
        }
        pitch
    }

    /// Brings sums into these columns of `c`, from a row on. Each of `rows` starts with those of one.
    pub fn store(&self, first: usize, columns: Range<usize>, rows: Chunks<T>) {
        let (cells, Self { beta, alpha, .. }) = (self.c.at::<T>(first, columns.start), *self);
        let [down, across] = self.c.strides;
        vectorised(
            #[inline(always)]
            move || {
                for (row, sums) in rows.enumerate() {
                    let (cells, sums) = (&cells[row * down..], &sums[..columns.len()]);
                    match beta == T::ZERO {
                        true => scatter(cells, across, sums, move |_, sum| alpha * sum),
                        false => scatter(cells, across, sums, move |old, sum| beta * old + alpha * sum),
                    }
                }
            },
        );
    }
}

/// Replaces every `step`-th cell by a function of it and a sum.
#[inline(always)]
pub fn scatter<T: Copy>(cells: &[Cell<T>], step: usize, sums: &[T], new: impl Fn(T, T) -> T) {
    // The first loop vectorises.
    if step == 1 {
        for (cell, &sum) in cells[..sums.len()].iter().zip(sums) {
            cell.set(new(cell.get(), sum));
        }
    } else {
        for (at, &sum) in sums.iter().enumerate() {
            cells[at * step].set(new(cells[at * step].get(), sum));
        }
    }
}
