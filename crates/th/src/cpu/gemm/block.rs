//! One thread's block of a product, for matrices and for convolutions.
//!
//! The caller packs part of `b` into a panel that stays in the second-level cache. `a` is read where it lies, a band
//! of rows at a time. Both are reached through a table of offsets, so the windows of a convolution need no im2col.
//!
//! The order of an element's sum depends on its terms alone, not on the blocks or the threads. Its error is within 1e-5
//! of the terms' magnitudes however many there are: see [`MOST_CHAINS`], beyond which sums go on in doubles.
#![allow(unsafe_code)]

use super::kernel::{Band, CHAIN, MOST_CHAINS, Registers, Term};
use super::pack::{Runs, pitch_for};
use super::prefetch::{Footprint, Lookahead};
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
/// Less of `a` than this is likely to be in the cache, and is not prefetched.
const CACHED_BYTES: usize = 64 << 10;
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

/// Some terms of a block's sums. They come in groups, such as the taps of one channel.
pub struct Terms<'a, T> {
    /// From the block's first row and the first group on.
    pub a: &'a [ReadCell<T>],
    pub row_stride: usize,
    pub groups: usize,
    /// From one group to the next, in `a` and in the panel.
    pub group_strides: [usize; 2],
    /// Where each term of a group lies, in `a` and in the panel.
    pub offsets: &'a [[usize; 2]],
    /// Whether a few columns that would leave most of a vector empty may be dot products instead. Those sum in another
    /// order, so it must be false where the number of threads decides which columns a block has.
    pub peels: bool,
    /// What the caller will pack next.
    pub next: Option<Footprint>,
}

impl<T> Terms<'_, T> {
    fn are_contiguous_in_a(&self) -> bool {
        self.group_strides[0] == self.offsets.len() && self.offsets.iter().enumerate().all(|(at, term)| term[0] == at)
    }

    /// What each `band` of `rows` reads of `a`, unless that is little, or only a small part of each cache line.
    fn footprint(&self, rows: usize, band: usize) -> Option<Footprint> {
        let Self { a, row_stride, groups, group_strides: [group_stride, _], offsets, .. } = *self;
        let is_sparse = row_stride.min(group_stride) > MOST_LANES * offsets.len();
        if is_sparse || rows <= band || rows * groups * offsets.len() * size_of::<T>() < CACHED_BYTES {
            return None;
        }
        // The smaller stride lengthens a group's runs, and the larger repeats them.
        let mut steps = [(row_stride, band), (group_stride, groups)];
        steps.sort_unstable();
        let [(near, joined), (far, count)] = steps;
        let runs = offsets.chunk_by(|term, next| term[0] + 1 == next[0]);
        let runs: Vec<_> = runs.map(|run| (run[0][0], run.len() + (joined - 1) * near)).collect();
        let runs = (0..count).flat_map(|at| runs.iter().map(move |&(start, len)| (start + at * far, len)));
        Some(Footprint::new(a, rows.div_ceil(band), band * row_stride, runs.map(|(start, len)| start..start + len)))
    }
}

/// What becomes of finished sums.
pub struct Finish<'a, T> {
    /// Takes the number of their first row in the block, and a slice for each row that starts with them.
    pub store: &'a mut dyn FnMut(usize, std::slice::Chunks<T>),
    /// Where it will put them, with a plane for each row.
    pub target: Option<&'a Footprint>,
}

/// Memory that starts on a cache line, and only grows.
#[derive(Default)]
pub struct Buffer<T>(Vec<T>);

impl<T: Lane> Buffer<T> {
    /// `len` elements with any values, and a vector's worth more.
    pub fn reserve(&mut self, len: usize) -> &mut [T] {
        if self.0.len() < len + 2 * MOST_LANES {
            self.0 = vec![T::ZERO; len + 2 * MOST_LANES];
        }
        &mut self.aligned()[..len + MOST_LANES]
    }

    fn aligned(&mut self) -> &mut [T] {
        let skipped = self.0.as_ptr().align_offset(64).min(self.0.len());
        &mut self.0[skipped..]
    }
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
    table: Vec<Term>,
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
        if block.panel.0.len().max(block.spare.0.len()).max(block.table.capacity()) <= 4 * panel_room::<T>() {
            KEPT.set(Some(block));
        }
    }

    /// Adds terms to the sums of `rows` x `columns`. With the last terms comes `finish`.
    pub fn multiply(&mut self, rows: usize, columns: usize, terms: &Terms<T>, mut finish: Option<Finish<T>>) {
        let registers @ Registers { rows: tall, lanes, .. } = Registers::of::<T>();
        let Terms { a, row_stride, groups, group_strides: [group_stride, _], offsets, peels, .. } = *terms;
        let pitch = columns.next_multiple_of(lanes);
        let [within_a, within_b] = [0, 1].map(|side| offsets.iter().map(|term| term[side]).max().expect("a term"));
        assert!((rows - 1) * row_stride + (groups - 1) * group_stride + within_a < a.len());
        assert!((groups - 1) * terms.group_strides[1] + within_b + pitch <= self.panel.aligned().len());

        // Where rows are close and groups far apart, as in a transposed matrix, a band's lines would evict each other.
        let is_scattered = row_stride < group_stride && (groups - 1) * group_stride > panel_room::<T>() / 16;
        let packs = is_scattered && within_a < row_stride;
        let len = groups * offsets.len();
        let band = match len {
            _ if packs => BAND_ROWS,
            // Short sums gain more from results that stay in the first-level cache.
            ..=CHAIN => SHORT_BAND_BYTES / size_of::<T>() / pitch,
            _ => BAND_BYTES / size_of::<T>() / len,
        };
        let band = band.clamp(1, BAND_ROWS).next_multiple_of(tall);
        let packed_pitch = packs.then(|| pitch_for::<T>(band * row_stride));
        self.tabulate(terms, packed_pitch);
        let mut lookahead = Lookahead {
            rows,
            band,
            results: finish.as_ref().and_then(|finish| finish.target),
            a: terms.footprint(rows, band),
            source: terms.next.as_ref(),
            listed: 0,
        };

        let rest = columns % lanes;
        let peeled = if peels && rest <= lanes / 4 && terms.are_contiguous_in_a() { rest } else { 0 };
        let width = (columns - peeled).next_multiple_of(lanes);
        let (panel, peel) = (&*self.panel.aligned(), self.peel.reserve(peeled * len));
        for (column, line) in (width..columns).zip(peel.chunks_mut(len)) {
            line.iter_mut().zip(&self.table).for_each(|(x, term)| *x = panel[term.b as usize + column]);
        }

        let earlier = self.chains;
        if earlier + len.div_ceil(CHAIN) > MOST_CHAINS {
            self.totals.resize(rows * pitch, 0.0);
        }
        // If these are the only terms, every band can have the same place.
        let row_pitch = if finish.is_some() && earlier == 0 { 0 } else { pitch };
        let sums = self.sums.reserve(rows * row_pitch + band * pitch);
        let (b, mut first) = (panel.as_ptr(), 0);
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
            self.chains = earlier;
            for (done, terms) in (0..).step_by(MOST_CHAINS * CHAIN).zip(self.table.chunks(MOST_CHAINS * CHAIN)) {
                if self.chains + terms.len().div_ceil(CHAIN) > MOST_CHAINS {
                    pair(totals, sums, |total, sum| *total += sum.to_f64());
                    self.chains = 0;
                }
                let (c, adds) = (sums.as_mut_ptr(), self.chains > 0);
                let own = queue.len().min(burst * registers.turns(rows, width, terms.len()));
                let ahead = queue.split_off(..own).unwrap_or_default().chunks(burst);
                // SAFETY: the reach of the terms was checked above, and a packed band has all that its rows reach.
                unsafe { Band { a, row_stride, rows, ahead, b, terms, c, width, pitch, adds }.multiply() };
                if peeled > 0 {
                    let xs = Lines { elements: &peel[done..], stride: len, count: peeled };
                    let lines = Lines { elements: &source[done..], stride: row_stride, count: rows };
                    let totals = &mut [0.0; MOST_LANES / 4 * 2 * BAND_ROWS][..peeled * rows];
                    T::dispatch(Dots { xs, lines, len: terms.len(), totals });
                    for (column, dots) in (width..).zip(totals.chunks(rows)) {
                        for (sum, dot) in sums[column..].iter_mut().step_by(pitch).zip(dots) {
                            *sum = T::from_f64(*dot + if adds { sum.to_f64() } else { 0.0 });
                        }
                    }
                }
                self.chains += terms.len().div_ceil(CHAIN);
            }
            if let Some(finish) = &mut finish {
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

    fn tabulate(&mut self, terms: &Terms<T>, packed_pitch: Option<usize>) {
        let Terms { groups, group_strides: [in_a, in_b], offsets, .. } = *terms;
        let narrow = |offset: usize| u32::try_from(offset).expect("a block's terms span less than 2^32 elements");
        self.table.clear();
        for group in 0..groups {
            let (first_a, first_b) = (group * packed_pitch.unwrap_or(in_a), group * in_b);
            self.table.extend(offsets.iter().map(|&[a, b]| Term { a: narrow(first_a + a), b: narrow(first_b + b) }));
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
