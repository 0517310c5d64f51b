//! Where the factors of a block's sums lie, and the table of offsets that the microkernel gets for them.

use super::kernel::Term;
use super::prefetch::Footprint;
use crate::ReadCell;
use crate::simd::MOST_LANES;

/// Less of `a` than this is likely to be in the cache, and is not prefetched.
const CACHED_BYTES: usize = 64 << 10;

/// Some terms of a block's sums. They come in groups, such as the taps of one channel.
#[derive(Default)]
pub struct Terms<'a, T> {
    /// From the block's first row and the first group on.
    pub a: &'a [ReadCell<T>],
    pub row_stride: usize,
    /// Whether `a` is so soon fetched that prefetching it would cost more than it saves.
    pub is_a_near: bool,
    /// What stands in for the panel, if nothing was packed.
    pub b: Option<&'a [ReadCell<T>]>,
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
    pub(super) fn are_contiguous_in_a(&self) -> bool {
        self.group_strides[0] == self.offsets.len() && self.offsets.iter().enumerate().all(|(at, term)| term[0] == at)
    }

    /// What each `band` of `rows` reads of `a`, unless that is little, or only a small part of each cache line.
    pub(super) fn footprint(&self, rows: usize, band: usize) -> Option<Footprint> {
        let Self { a, row_stride, groups, group_strides: [group_stride, _], offsets, .. } = *self;
        let is_sparse = row_stride.min(group_stride) > MOST_LANES * offsets.len();
        if self.is_a_near || is_sparse || rows <= band || rows * groups * offsets.len() * size_of::<T>() < CACHED_BYTES
        {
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

/// Every term, one group after another. Most blocks have the table of the block before.
#[derive(Default)]
pub(super) struct Table {
    terms: Vec<Term>,
    strides: [usize; 2],
    offsets: Vec<[usize; 2]>,
}

impl Table {
    pub fn of(&mut self, groups: usize, strides: [usize; 2], offsets: &[[usize; 2]]) -> &[Term] {
        let narrow = |offset: usize| u32::try_from(offset).expect("a block's terms span less than 2^32 elements");
        if self.terms.len() != groups * offsets.len() || self.strides != strides || !self.offsets.iter().eq(offsets) {
            self.terms.clear();
            for group in 0..groups {
                let [in_a, in_b] = strides.map(|stride| group * stride);
                self.terms.extend(offsets.iter().map(|&[a, b]| Term { a: narrow(in_a + a), b: narrow(in_b + b) }));
            }
            self.strides = strides;
            offsets.clone_into(&mut self.offsets);
        }
        &self.terms
    }

    pub fn capacity(&self) -> usize {
        self.terms.capacity()
    }
}
