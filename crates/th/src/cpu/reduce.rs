//! Reductions. Sums are kept in 64 bits, and grouped in a way that does not depend on the thread count.

use super::threads;
use crate::device::Reduction;
use crate::simd::vectorised;
use crate::{Cursor, DType, Element, Layout, Number, ReadCell, Result, View, ViewMut, lock, with_dtype};
use std::hint::select_unpredictable;
use std::ops::Range;
use std::sync::Mutex;

/// Elements in the pieces that a long group is cut into.
const PIECE: usize = 1 << 16;
/// Independent partial results within a piece, which become vector lanes.
const LANES: usize = 16;
/// Neighbouring groups that are advanced together when their elements lie apart.
const COLUMNS: usize = 256;

pub fn reduce(how: Reduction, out: &ViewMut, positions: Option<&ViewMut>, source: &View, kept: usize) -> Result<()> {
    let (groups, group) = source.split(kept);
    let job = Job { out, source, groups, group };
    match how {
        Reduction::Sum { divisor } => with_dtype!(Numbers, source.dtype(), T => {
            type Sum = <T as Number>::Sum;
            let mean = |sum: Sum| if T::IS_FLOAT { Sum::from_f64(sum.to_f64() / divisor) } else { sum };
            job.fold(Sum::ZERO, T::cast, Sum::plus, &mean)
        }),
        Reduction::Product => with_dtype!(Numbers, source.dtype(), T => {
            job.fold(<T as Number>::Sum::ONE, T::cast, Number::times, &|product| product)
        }),
        Reduction::Powers { p, divisor, root } => with_dtype!(Floats, source.dtype(), T => {
            let finish = |sum: f64| (sum / divisor).powf(root);
            match p {
                0.0 => job.fold(0.0, |x: T| f64::from(x != 0.0), f64::plus, &finish),
                1.0 => job.fold(0.0, |x: T| x.to_f64().abs(), f64::plus, &finish),
                2.0 => job.fold(0.0, |x: T| x.to_f64() * x.to_f64(), f64::plus, &finish),
                _ => job.fold(0.0, |x: T| power(x.abs(), p), f64::plus, &finish),
            }
        }),
        Reduction::Min => with_dtype!(Numbers, source.dtype(), T => job.arg_extreme(positions, |x: T, best| x >= best)),
        Reduction::Max => with_dtype!(Numbers, source.dtype(), T => job.arg_extreme(positions, |x: T, best| x <= best)),
    }
}

/// In floats, which take half the time, unless the result is out of their range.
#[inline(always)]
fn power<T: Number>(x: T, p: f64) -> f64 {
    let near = x.power(T::from_f64(p)).to_f64();
    if T::DTYPE == DType::Double || (near as f32).is_normal() { near } else { x.to_f64().powf(p) }
}

/// The sum of the products of two contiguous views of one type and length.
pub fn dot(a: &View, b: &View) -> Result<f64> {
    with_dtype!(Numbers, a.dtype(), T => {
        type Sum = <T as Number>::Sum;
        let (a, b) = (a.cells::<T>(), b.cells::<T>());
        let add = |totals: &mut [Sum], a: &[ReadCell<T>], b: &[ReadCell<T>]| {
            for (total, (a, b)) in totals.iter_mut().zip(a.iter().zip(b)) {
                *total = total.plus(a.get().times(b.get()).cast());
            }
        };
        let whole = a.len() - a.len() % LANES;
        let mut lanes = vectorised(#[inline(always)] || {
            let mut lanes = [Sum::ZERO; LANES];
            for (a, b) in a.chunks_exact(LANES).zip(b.chunks_exact(LANES)) {
                add(&mut lanes, a, b);
            }
            lanes
        });
        add(&mut lanes, &a[whole..], &b[whole..]);
        Ok(lanes.into_iter().fold(Sum::ZERO, Sum::plus).to_f64())
    })
}

struct Job<'a> {
    out: &'a ViewMut,
    source: &'a View,
    /// Where each group starts.
    groups: Layout,
    /// Where a group's elements lie from its start.
    group: Layout,
}

impl Job<'_> {
    fn store<T: Element, A: Element>(&self, index: usize, value: A) {
        match self.out.dtype() {
            DType::Double => self.out.cells::<f64>()[index].set(value.cast()),
            _ => self.out.cells::<T>()[index].set(value.cast()),
        }
    }

    /// Whether groups are neighbours in memory, as a matrix's columns are.
    fn side_by_side(&self) -> bool {
        self.groups.len() > 1 && self.groups.strides().last() == Some(&1)
    }

    /// Calls `each` with the runs that make up `len` elements of a group, from `skip` on: their cells and step.
    #[inline(always)]
    fn runs<T: Element>(
        &self,
        start: usize,
        skip: usize,
        mut len: usize,
        mut each: impl FnMut(&[ReadCell<T>], usize, usize),
    ) {
        let (cells, mut cursor) = (self.source.cells::<T>(), Cursor::new(&self.group, skip));
        while len > 0 {
            let (run, step) = cursor.run();
            let count = run.min(len);
            each(&cells[start + cursor.offset()..], count, step);
            cursor.advance(count);
            len -= count;
        }
    }

    fn fold<T: Element, A: Element>(
        &self,
        identity: A,
        term: impl Fn(T) -> A + Sync,
        join: impl Fn(A, A) -> A + Sync,
        finish: &(dyn Fn(A) -> A + Sync),
    ) -> Result<()> {
        let len = self.group.len();
        let add = |totals: &mut [A], cells: &[ReadCell<T>]| {
            totals.iter_mut().zip(cells).for_each(|(total, cell)| *total = join(*total, term(cell.get())));
        };
        let piece = |start: usize, index: usize| {
            let mut total = identity;
            self.runs(start, index * PIECE, PIECE.min(len - index * PIECE), |cells, count, step| {
                let whole = if step == 1 { count - count % LANES } else { 0 };
                if whole > 0 {
                    let lanes = vectorised(
                        #[inline(always)]
                        || {
                            let mut lanes = [identity; LANES];
                            for block in cells[..whole].chunks_exact(LANES) {
                                add(&mut lanes, block);
                            }
                            lanes
                        },
                    );
                    total = lanes.into_iter().fold(total, &join);
                }
                total = (whole..count).fold(total, |total, i| join(total, term(cells[i * step].get())));
            });
            total
        };
        let long_group = |start: usize| {
            let pieces = Mutex::new(vec![identity; len.div_ceil(PIECE)]);
            threads::split(len.div_ceil(PIECE), PIECE, &|range| {
                for index in range {
                    let total = piece(start, index);
                    lock(&pieces)[index] = total;
                }
            });
            lock(&pieces).iter().copied().fold(identity, &join)
        };
        let side_by_side = self.side_by_side();
        threads::split(self.groups.len(), len, &|mut range| {
            let mut starts = Cursor::new(&self.groups, range.start);
            let mut totals = [identity; COLUMNS];
            while !range.is_empty() {
                let count = if side_by_side { starts.run().0.min(range.len()).min(COLUMNS) } else { 1 };
                let (totals, start) = (&mut totals[..count], starts.offset());
                if side_by_side {
                    totals.fill(identity);
                    let cells = &self.source.cells()[start..];
                    self.group.offsets().for_each(|row| add(totals, &cells[row..]));
                } else {
                    totals[0] = if len <= PIECE { piece(start, 0) } else { long_group(start) };
                }
                totals.iter().zip(&mut range).for_each(|(&total, index)| self.store::<T, A>(index, finish(total)));
                starts.advance(count);
            }
        });
        Ok(())
    }

    /// Finds the first NaN of each group, or else the first element that no other beats.
    fn arg_extreme<T: Number>(&self, positions: Option<&ViewMut>, loses: impl Fn(T, T) -> bool + Sync) -> Result<()> {
        let store = |index: usize, best: T, position: usize| {
            self.store::<T, T>(index, best);
            if let Some(positions) = positions {
                positions.cells()[index].set(position as i64 + 1);
            }
        };
        let columns = |mut range: Range<usize>| {
            let mut starts = Cursor::new(&self.groups, range.start);
            while !range.is_empty() {
                let cells = &self.source.cells::<T>()[starts.offset()..];
                let count = starts.run().0.min(range.len()).min(COLUMNS);
                let (mut bests, mut found) = ([T::ZERO; COLUMNS], [0; COLUMNS]);
                vectorised(
                    #[inline(always)]
                    || {
                        for (position, row) in self.group.offsets().enumerate() {
                            for ((best, found), cell) in bests[..count].iter_mut().zip(&mut found).zip(&cells[row..]) {
                                let wins = (position == 0) | !(loses(cell.get(), *best) | best.is_nan());
                                (*best, *found) = select_unpredictable(wins, (cell.get(), position), (*best, *found));
                            }
                        }
                    },
                );
                (0..count).zip(&mut range).for_each(|(column, index)| store(index, bests[column], found[column]));
                starts.advance(count);
            }
        };
        let one_by_one = |range: Range<usize>| {
            for (index, start) in range.clone().zip(Cursor::new(&self.groups, range.start)) {
                let (mut best, mut position, mut seen) = (self.source.cells::<T>()[start].get(), 0, 0);
                self.runs(start, 0, self.group.len(), |cells: &[ReadCell<T>], count, step| {
                    for first in (0..count).step_by(LANES) {
                        // Most blocks hold nothing better, which a few vector comparisons show.
                        let block = cells[first * step..].first_chunk::<LANES>().filter(|_| step == 1);
                        if block.is_some_and(|block| block.iter().fold(true, |all, x| all & loses(x.get(), best))) {
                            continue;
                        }
                        for i in first..count.min(first + LANES) {
                            let x = cells[i * step].get();
                            if !loses(x, best) && !best.is_nan() {
                                (best, position) = (x, seen + i);
                            }
                        }
                    }
                    seen += count;
                });
                store(index, best, position);
            }
        };
        threads::split(self.groups.len(), self.group.len(), if self.side_by_side() { &columns } else { &one_by_one });
        Ok(())
    }
}
