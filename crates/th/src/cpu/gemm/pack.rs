//! Copies operands into buffers that suit the microkernel, a vector at a time.
#![allow(unsafe_code)]

use super::kernel::Registers;
use super::prefetch::Footprint;
use crate::simd::{Kernel, Lane, MOST_LANES, Vector, mask_of, prefetch_far};
use crate::{Number, ReadCell};
use std::marker::PhantomData;
use std::ops::Range;

/// How far ahead of a copy its source is prefetched.
const MOVES_AHEAD: usize = 64;

/// The distance between rows of `len` elements in a buffer: an odd number of cache lines, so that the elements of a
/// column fall in different sets of the cache.
pub fn pitch_for<T>(len: usize) -> usize {
    let line = 64 / size_of::<T>();
    (len.div_ceil(line) | 1) * line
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

    pub(super) fn capacity(&self) -> usize {
        self.0.len()
    }

    pub(super) fn aligned(&mut self) -> &mut [T] {
        let skipped = self.0.as_ptr().align_offset(64).min(self.0.len());
        &mut self.0[skipped..]
    }
}

/// A copy that is planned once, and done for many planes. It fills a plane's buffer from the start, one run after another.
pub struct Runs<T> {
    moves: Vec<Move>,
    /// From the first to the last element that each run reads.
    reads: Vec<Range<usize>>,
    step: usize,
    lanes: usize,
    /// The elements that it writes, and how far into a plane it reads.
    len: usize,
    reach: usize,
    item: PhantomData<T>,
}

/// Stores a whole vector, so the next move overwrites whatever passes the end of a run.
struct Move {
    to: usize,
    from: isize,
    /// The lanes that are read; or, at a step of 2, the elements of two vectors.
    mask: u32,
}

impl<T: Lane> Runs<T> {
    /// Runs will take every `step`-th element.
    pub fn new(step: usize) -> Self {
        Self {
            moves: Vec::new(),
            reads: Vec::new(),
            step,
            lanes: Registers::of::<T>().lanes,
            len: 0,
            reach: 0,
            item: PhantomData,
        }
    }

    /// Adds `len` elements, from `start` on. Those that are not in `inside` are zeros.
    pub fn push(&mut self, start: isize, len: usize, inside: Range<usize>) {
        let before = |edge: usize| ((edge as isize - start).max(0) as usize).div_ceil(self.step).min(len);
        let (enters, leaves) = (before(inside.start), before(inside.end));
        if enters < leaves {
            let [first, last] = [enters, leaves - 1].map(|at| (start + (at * self.step) as isize) as usize);
            self.reads.push(first..last + 1);
            self.reach = self.reach.max(last + 1);
        }
        for first in (0..len).step_by(self.lanes) {
            let lane = |at: usize| at.saturating_sub(first).min(self.lanes);
            let lanes = lane(enters)..lane(leaves.max(enters));
            let mask =
                if self.step == 2 { mask_of(2 * lanes.start..2 * lanes.end) & 0x5555_5555 } else { mask_of(lanes) };
            self.moves.push(Move { to: self.len + first, from: start + (first * self.step) as isize, mask });
        }
        self.len += len;
    }

    /// What [`Self::copy`] would read.
    pub fn footprint(&self, source: &[ReadCell<T>], stride: usize, count: usize) -> Footprint {
        Footprint::new(source, count, stride, self.reads.iter().cloned())
    }

    /// Copies `count` planes that lie `stride` apart in `source` to places `pitch` apart in `buffer`, which has room for
    /// a vector after the last.
    pub fn copy(&self, buffer: &mut [T], pitch: usize, source: &[ReadCell<T>], stride: usize, count: usize) {
        assert!(count > 0 && (count - 1) * pitch + self.len + self.lanes <= buffer.len());
        assert!((count - 1) * stride + self.reach <= source.len());
        T::dispatch(Copying { runs: self, buffer, pitch, source, stride, count });
    }
}

struct Copying<'a, T> {
    runs: &'a Runs<T>,
    buffer: &'a mut [T],
    pitch: usize,
    source: &'a [ReadCell<T>],
    stride: usize,
    count: usize,
}

impl<T: Lane> Kernel<T> for Copying<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector<Item = T>>(self) {
        let (moves, step) = (&self.runs.moves[..], self.runs.step);
        // Short runs in distant planes are beyond the processor's own prefetching.
        let ahead = MOVES_AHEAD.div_ceil(moves.len().max(1)) * self.stride;
        for plane in 0..self.count {
            let buffer = self.buffer.as_mut_ptr().wrapping_add(plane * self.pitch);
            let source = self.source.as_ptr().cast::<T>().wrapping_add(plane * self.stride);
            for &Move { to, from, mask } in moves {
                // SAFETY: masks name only elements below `reach`, and `copy` checked that and the buffer's length.
                unsafe {
                    let (to, from) = (buffer.add(to), source.wrapping_offset(from));
                    prefetch_far(from.wrapping_add(ahead));
                    match step {
                        1 => V::load_masked(from, mask).store(to),
                        2 => {
                            let second = V::load_masked(from.wrapping_add(V::LANES), mask >> V::LANES);
                            V::load_masked(from, mask).unzip(second)[0].store(to);
                        }
                        _ => {
                            for lane in 0..V::LANES {
                                let is_read = mask >> lane & 1 == 1;
                                *to.add(lane) = if is_read { *from.wrapping_add(lane * step) } else { T::ZERO };
                            }
                        }
                    }
                }
            }
        }
    }
}

/// Makes the `len` elements of `source` at each of `starts` into a column of `buffer`, whose rows are `pitch` apart.
/// Columns are written a vector at a time, so copies of the last may follow it.
pub fn transpose<T: Lane>(buffer: &mut [T], pitch: usize, source: &[ReadCell<T>], starts: &[usize], len: usize) {
    assert!(starts.len().next_multiple_of(Registers::of::<T>().lanes) <= pitch && len * pitch <= buffer.len());
    assert!(starts.iter().all(|start| start + len <= source.len()));
    T::dispatch(Transposing { buffer, pitch, source, starts, len });
}

struct Transposing<'a, T> {
    buffer: &'a mut [T],
    pitch: usize,
    source: &'a [ReadCell<T>],
    starts: &'a [usize],
    len: usize,
}

impl<T: Lane> Kernel<T> for Transposing<'_, T> {
    type Output = ();

    #[inline(always)]
    #[allow(clippy::needless_range_loop)] // These loops are unrolled, and their arrays become registers.
    fn run<V: Vector<Item = T>>(self) {
        let (buffer, source) = (self.buffer.as_mut_ptr(), self.source.as_ptr().cast::<T>());
        for (block, starts) in self.starts.chunks(V::LANES).enumerate() {
            let mut lines = [source; MOST_LANES];
            for lane in 0..V::LANES {
                lines[lane] = source.wrapping_add(starts[lane.min(starts.len() - 1)]);
            }
            for first in (0..self.len).step_by(V::LANES) {
                let count = V::LANES.min(self.len - first);
                let mut square = [V::splat(<T as Number>::ZERO); MOST_LANES];
                for lane in 0..V::LANES {
                    // SAFETY: `transpose` checked that each line has `len` elements.
                    square[lane] = unsafe { V::load_masked(lines[lane].add(first), mask_of(0..count)) };
                }
                // Each round rotates the bits of an element's index by one, so that in the end row and column have swapped.
                for _ in 0..V::LANES.ilog2() {
                    let before = square;
                    for pair in 0..V::LANES / 2 {
                        [square[pair], square[pair + V::LANES / 2]] = before[2 * pair].unzip(before[2 * pair + 1]);
                    }
                }
                for row in 0..V::LANES {
                    if row < count {
                        // SAFETY: `transpose` checked that the buffer has `len` rows of whole vectors.
                        unsafe { square[row].store(buffer.add((first + row) * self.pitch + block * V::LANES)) };
                    }
                }
            }
        }
    }
}
