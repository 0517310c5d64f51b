//! One thread's block of a product, for matrices and for convolutions.
//!
//! The caller packs part of `b` into a panel that stays in the second-level cache. `a` is read where it lies, a band
//! of rows at a time. Both are reached through a table of offsets, so the windows of a convolution need no im2col.
//!
//! The order of an element's sum depends on its terms alone, not on the blocks or the threads. Its error is within 1e-5
//! of the terms' magnitudes however many there are: see [`MOST_CHAINS`], beyond which sums go on in doubles.
#![allow(unsafe_code)]

use super::epilogue::Epilogue;
use super::kernel::{Band, CHAIN, MOST_CHAINS, Registers};
use super::pack::{Buffer, Runs, pitch_for};
use super::prefetch::{Footprint, Lookahead};
use super::terms::{Table, Terms};
use super::vector::{Dots, Lines};
use crate::ReadCell;
use crate::cpu::threads;
use crate::simd::{Lane, MOST_LANES, vectorised};
use std::any::Any;
use std::cell::Cell;
use std::ops::Range;

/// Multiply-adds that take as long as one pointwise operation.
pub const MULTIPLIES_PER_OP: usize = 8;
/// In a band, before they are rounded up to strips.
const BAND_ROWS: usize = 32;
/// What the results of a band of short sums should stay within.
const SHORT_BAND_BYTES: usize = 8 << 10;
/// What a band's part of `a` should stay within, since the next is prefetched beside it.
const BAND_BYTES: usize = 128 << 10;
/// In a block. It bounds the sums that wait for more terms.
const MOST_ROWS: usize = 2048;

/// The elements that a panel should stay within. The second-level cache also holds the next panel's source, and may be
/// shared with another thread: even where it has 2 MB, a larger panel is slower.
pub const fn panel_room<T>() -> usize {
    (512 << 10) / size_of::<T>()
}

/// Shares out the `rows` of each of `panels`, where a row costs `multiplies`. A thread starts with as few panels as it
/// can, and one that is done steals from the others, since cores that share their units run at different speeds.
pub fn for_each_block<T: Lane>(
    panels: usize,
    rows: usize,
    multiplies: usize,
    work: impl Fn(&mut Block<T>, usize, Range<usize>) + Sync,
) {
    let tall = Registers::of::<T>().rows;
    let strips = rows.div_ceil(tall);
    let threads = threads::worth(panels * strips, multiplies.saturating_mul(tall) / MULTIPLIES_PER_OP);
    let to_edge = |left: Range<usize>| left.len().min(strips - left.start % strips).min(MOST_ROWS / tall);
    threads::in_pieces(panels * strips, threads, &to_edge, &|piece, is_last| {
        let (panel, first) = (piece.start / strips, piece.start % strips);
        Block::with(|block| {
            block.goes_on = !is_last && piece.end.is_multiple_of(strips);
            work(block, panel, first * tall..rows.min((first + piece.len()) * tall));
        });
    });
}

/// What becomes of finished sums.
pub struct Finish<'a, T> {
    /// Takes the number of their first row in the block, and a slice for each row that starts with them.
    pub store: &'a mut dyn FnMut(usize, std::slice::Chunks<T>),
    /// Does the same without the trip through memory. It serves full strips whose sums did not go on in doubles.
    pub epilogue: Option<Epilogue<'a, T>>,
    /// Where it will put them, with a plane for each row.
    pub target: Option<&'a Footprint>,
}

/// A thread's buffers, which it keeps from one product to the next: a few times [`panel_room`].
#[derive(Default)]
pub struct Block<T> {
    pub panel: Buffer<T>,
    /// For the caller, on the way to the panel.
    pub spare: Buffer<T>,
    /// Whether this thread is likely to do the next panel as well.
    pub goes_on: bool,
    /// The addresses that a band prefetches.
    queue: Vec<usize>,
    packed: Buffer<T>,
    /// The peeled columns of the panel, each contiguous.
    peel: Buffer<T>,
    sums: Buffer<T>,
    table: Table,
    /// The chains that `sums` holds, and the sums of all before those, unless it is empty.
    chains: usize,
    totals: Vec<f64>,
}

impl<T: Lane> Block<T> {
    fn with(work: impl FnOnce(&mut Self)) {
        thread_local!(static KEPT: Cell<Option<Box<dyn Any>>> = const { Cell::new(None) });
        let mut block: Box<Self> = KEPT.take().and_then(|kept| kept.downcast().ok()).unwrap_or_default();
        work(&mut block);
        // Only a huge kernel needs more.
        if block.panel.capacity().max(block.spare.capacity()).max(block.table.capacity()) <= 4 * panel_room::<T>() {
            KEPT.set(Some(block));
        }
    }

    /// Adds terms to the sums of `rows` x `columns`. With the last terms comes `finish`.
    pub fn multiply(&mut self, rows: usize, columns: usize, terms: &Terms<T>, mut finish: Option<Finish<T>>) {
        let registers @ Registers { rows: tall, lanes, .. } = Registers::of::<T>();
        let Terms { a, row_stride, groups, group_strides: [group_stride, b_stride], offsets, peels, .. } = *terms;
        let b = terms.b.unwrap_or_else(|| ReadCell::from_mut(self.panel.aligned()));
        let (len, rest, pitch) = (groups * offsets.len(), columns % lanes, columns.next_multiple_of(lanes));
        let [within_a, within_b] = [0, 1].map(|side| offsets.iter().map(|term| term[side]).max().expect("a term"));
        assert!((rows - 1) * row_stride + (groups - 1) * group_stride + within_a < a.len());
        assert!((groups - 1) * b_stride + within_b + pitch <= b.len());

        let earlier = self.chains;
        if earlier + len.div_ceil(CHAIN) > MOST_CHAINS {
            self.totals.resize(rows * pitch, 0.0);
        }
        let peeled = if peels && rest <= lanes / 4 && terms.are_contiguous_in_a() { rest } else { 0 };
        let width = if peeled > 0 { columns - peeled } else { pitch };
        let epilogue =
            finish.as_ref().and_then(|finish| finish.epilogue).filter(|_| self.totals.is_empty() && peeled == 0);

        // Where rows are close and groups far apart, as in a transposed matrix, a band's lines would evict each other.
        let is_scattered = row_stride < group_stride && (groups - 1) * group_stride > panel_room::<T>() / 16;
        let packs = is_scattered && within_a < row_stride;
        let band = match len {
            _ if packs => BAND_ROWS,
            // Short sums gain more from results that stay in the first-level cache.
            ..=CHAIN if epilogue.is_none() => (SHORT_BAND_BYTES / size_of::<T>() / pitch).clamp(1, BAND_ROWS),
            // No next band needs room beside this one.
            _ if terms.is_a_near => 4 * BAND_ROWS,
            _ => (BAND_BYTES / size_of::<T>() / len).clamp(1, BAND_ROWS),
        };
        let band = band.next_multiple_of(tall);
        let packed_pitch = packs.then(|| pitch_for::<T>(band * row_stride));
        let table = self.table.of(groups, [packed_pitch.unwrap_or(group_stride), b_stride], offsets);
        let mut lookahead = Lookahead {
            rows,
            band,
            results: finish.as_ref().and_then(|finish| finish.target),
            a: terms.footprint(rows, band),
            source: terms.next.as_ref(),
            listed: 0,
        };
        if peeled > 0 {
            for (column, line) in (width..columns).zip(self.peel.reserve(peeled * len).chunks_mut(len)) {
                line.iter_mut().zip(table).for_each(|(x, term)| *x = b[term.b as usize + column].get());
            }
        }

        // If these are the only terms, every band can have the same place.
        let row_pitch = if finish.is_some() && earlier == 0 { 0 } else { pitch };
        let sums = self.sums.reserve(rows * row_pitch + band * pitch);
        let (b, mut first) = (b.as_ptr().cast(), 0);
        while first < rows {
            let rows = if rows - first < tall { rows - first } else { band.min((rows - first) / tall * tall) };
            let (source, mut a) = (&a[first * row_stride..], a[first * row_stride..].as_ptr().cast::<T>());
            let turns = registers.turns(rows, width, len);
            lookahead.list(first..first + rows, turns, &mut self.queue);
            let (burst, mut queue) = (self.queue.len().div_ceil(turns.max(1)).max(1), &self.queue[..]);
            if let Some(pitch) = packed_pitch {
                let (mut runs, packed) = (Runs::new(1), self.packed.reserve(groups * pitch));
                runs.push(0, (rows - 1) * row_stride + within_a + 1, 0..source.len());
                runs.copy(packed, pitch, source, group_stride, groups);
                a = packed.as_ptr();
            }
            let sums = &mut sums[first * row_pitch..];
            let totals = self.totals.get_mut(first * pitch..(first + rows) * pitch).unwrap_or_default();
            let epilogue = epilogue.filter(|_| rows >= tall).map(|epilogue| epilogue.rows(first, rows));
            self.chains = earlier;
            for (done, terms) in (0..).step_by(MOST_CHAINS * CHAIN).zip(table.chunks(MOST_CHAINS * CHAIN)) {
                if self.chains + terms.len().div_ceil(CHAIN) > MOST_CHAINS {
                    pair(totals, sums, |total, sum| *total += sum.to_f64());
                    self.chains = 0;
                }
                let (c, adds) = (sums.as_mut_ptr(), self.chains > 0);
                let own = queue.len().min(burst * registers.turns(rows, width, terms.len()));
                let ahead = queue.split_off(..own).unwrap_or_default().chunks(burst);
                // SAFETY: the reach of the terms was checked above, and a packed band has all that its rows reach.
                unsafe { Band { a, row_stride, rows, ahead, b, terms, c, width, pitch, adds, epilogue }.multiply() };
                if peeled > 0 {
                    let xs = Lines { elements: &self.peel.aligned()[done..], stride: len, count: peeled };
                    let lines = Lines { elements: &source[done..], stride: row_stride, count: rows };
                    add_dots(&mut sums[width..], pitch, adds, xs, lines, terms.len());
                }
                self.chains += terms.len().div_ceil(CHAIN);
            }
            if let Some(finish) = finish.as_mut().filter(|_| epilogue.is_none()) {
                pair(totals, sums, |total, sum| *sum = T::from_f64(*total + sum.to_f64()));
                (finish.store)(first, sums[..rows * pitch].chunks(pitch));
            }
            first += rows;
        }
        if finish.is_some() {
            self.chains = 0;
            self.totals.clear();
        }
    }
}

/// Adds to a band's peeled columns, or sets them: each of `xs` times each of `lines`, over `len` terms.
fn add_dots<T: Lane>(sums: &mut [T], pitch: usize, adds: bool, xs: Lines<T>, lines: Lines<ReadCell<T>>, len: usize) {
    let rows = lines.count;
    let totals = &mut [0.0; MOST_LANES / 4 * 2 * BAND_ROWS][..xs.count * rows];
    T::dispatch(Dots { xs, lines, len, totals });
    for (column, dots) in totals.chunks(rows).enumerate() {
        for (sum, dot) in sums[column..].iter_mut().step_by(pitch).zip(dots) {
            *sum = T::from_f64(*dot + if adds { sum.to_f64() } else { 0.0 });
        }
    }
}

#[inline(always)]
fn pair<T>(totals: &mut [f64], sums: &mut [T], each: impl Fn(&mut f64, &mut T)) {
    if !totals.is_empty() {
        vectorised(
            #[inline(always)]
            || {
                for (total, sum) in totals.iter_mut().zip(sums) {
                    each(total, sum);
                }
            },
        );
    }
}
