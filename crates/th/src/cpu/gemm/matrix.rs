//! The product of two matrices of floats or doubles.

use super::block::{Block, Finish, MULTIPLIES_PER_OP, for_each_block, panel_room};
use super::epilogue::Epilogue;
use super::operands::Product;
use super::pack::{Runs, pitch_for, transpose};
use super::prefetch::Footprint;
use super::terms::Terms;
use super::vector;
use crate::cpu::threads;
use crate::simd::{LINE, Lane, MOST_LANES, is_amd, vectorised};
use crate::{ReadCell, evenly};
use std::cell::Cell;
use std::ops::Range;
use std::slice::Chunks;

/// The columns of a panel. Fewer, and `a` is read too often; more, and a strip leaves the first-level cache.
pub const COLUMNS: Range<usize> = 240..960;
/// The smallest first-level cache of a current processor.
const FIRST_LEVEL_BYTES: usize = 32 << 10;
/// So much of `a` and `c` stays in the third-level cache, from which AMD's cores fetch rows in time by themselves.
const NEAR_BYTES_ON_AMD: usize = 16 << 20;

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
        let depth = evenly(k, room / COLUMNS.start);
        let threads = threads::worth(m * n, k.div_ceil(MULTIPLIES_PER_OP));
        let most = (room / depth).min(COLUMNS.end).min(n.div_ceil(threads).max(m / 2).max(COLUMNS.start / 2));
        let width = evenly(n, most).next_multiple_of(MOST_LANES);
        for_each_block(n.div_ceil(width), m, width.min(n) * k, |block, panel, rows| {
            self.block(block, rows, panel * width..n.min((panel + 1) * width), depth);
        });
    }

    /// Computes these rows and columns of `c`, `depth` terms at a time.
    fn block(&self, block: &mut Block<T>, rows: Range<usize>, columns: Range<usize>, depth: usize) {
        let ([m, n], k, Self { beta, alpha, .. }) = (self.c.sizes, self.a.sizes[1], *self);
        let (c, [down, across], [row_stride, along]) =
            (self.c.at(rows.start, columns.start), self.c.strides, self.a.strides);
        // A small result is likely to be in the cache. A large one is slow to read a tile at a time.
        let is_small = m * n <= panel_room::<T>() / 8;
        let epilogue = Epilogue { c, row_stride: down, columns: columns.len(), beta, alpha };
        let epilogue = (across == 1 && (is_small || beta == T::ZERO)).then_some(epilogue);
        let is_a_near = along == 1 && is_amd() && m * (k + n) * size_of::<T>() <= NEAR_BYTES_ON_AMD;
        let is_c_near = is_small || is_a_near && epilogue.is_some();
        let target = (across == 1 && !is_c_near).then(|| Footprint::new(c, rows.len(), down, Some(0..columns.len())));
        for first in (0..k).step_by(depth) {
            let groups = depth.min(k - first);
            let b = self.is_b_a_panel().then(|| self.b.at(first, columns.start));
            let pitch = if b.is_some() { self.b.strides[0] } else { self.pack(block, first..first + groups, &columns) };
            let (a, group_strides, offsets) = (self.a.at(rows.start, first), [along, pitch], &[[0, 0]]);
            let terms = Terms { a, row_stride, is_a_near, b, groups, group_strides, offsets, ..Terms::default() };
            let mut store = |first: usize, sums: Chunks<T>| self.store(rows.start + first, columns.clone(), sums);
            let finish = Finish { store: &mut store, epilogue, target: target.as_ref() };
            block.multiply(rows.len(), columns.len(), &terms, (first + groups == k).then_some(finish));
        }
    }

    /// Whether packing would gain nothing: the rows of `b` are whole vectors, and all fit the first-level cache.
    fn is_b_a_panel(&self) -> bool {
        let ([k, n], [down, across]) = (self.b.sizes, self.b.strides);
        across == 1 && n.is_multiple_of(LINE / size_of::<T>()) && k * down * size_of::<T>() <= FIRST_LEVEL_BYTES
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
