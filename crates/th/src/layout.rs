//! Sizes and strides, and how to step through them. Everything here counts elements, whatever their type.

use crate::{Result, ensure, invalid};
use smallvec::SmallVec;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

const INLINE: usize = 4;
pub type Dims = SmallVec<[usize; 5]>;

/// The most dimensions that a layout is given. It bounds all that is sized by a rank, recursion included.
pub const MAX_RANK: usize = 256;

/// Shows sizes as `3x4`.
pub struct Shape<'a>(pub &'a [usize]);

impl fmt::Display for Shape<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((first, rest)) = self.0.split_first() else { return f.write_str("empty") };
        write!(f, "{first}")?;
        rest.iter().try_for_each(|size| write!(f, "x{size}"))
    }
}

/// Every size is at least 1, and a layout with no dimensions has no elements.
/// Its element count and its extent fit in an `isize`.
///
/// A call from Lua copies and measures layouts dozens of times, so one never changes, and keeps its measures.
#[derive(Clone, Debug, Eq)]
pub struct Layout {
    len: usize,
    extent: usize,
    rows: Rows,
}

/// The sizes and then the strides. The other fields share a word with the tag, which keeps a view within 128 bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Rows {
    Inline { is_contiguous: bool, rank: u8, rows: [[usize; INLINE]; 2] },
    Spilled { is_contiguous: bool, rows: Arc<[usize]> },
}

impl Default for Layout {
    #[inline]
    fn default() -> Self {
        Self::from_fn(0, |_| (1, 1))
    }
}

impl PartialEq for Layout {
    // For so few numbers, this is faster than the call of `memcmp` that arrays make.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let (Rows::Inline { rows: own, .. }, Rows::Inline { rows, .. }) = (&self.rows, &other.rows) else {
            return self.rows == other.rows;
        };
        own.as_flattened().iter().zip(rows.as_flattened()).fold(0, |differences, (a, b)| differences | a ^ b) == 0
    }
}

impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.dims().for_each(|dim| dim.hash(state));
    }
}

/// Fills in the rows of a layout, and gives its length, its extent, and whether it is contiguous.
#[inline(always)]
fn measure(
    sizes: &mut [usize],
    strides: &mut [usize],
    mut each: impl FnMut(usize) -> (usize, usize),
) -> (usize, usize, bool) {
    let (mut len, mut extent, mut is_contiguous) = (sizes.len().min(1), sizes.len().min(1), true);
    for dim in (0..sizes.len()).rev() {
        let (size, stride) = each(dim);
        (sizes[dim], strides[dim]) = (size, stride);
        is_contiguous &= size == 1 || stride == len;
        (len, extent) = (len.saturating_mul(size), extent.saturating_add(stride.saturating_mul(size - 1)));
    }
    (len, extent, is_contiguous)
}

/// Whether each dimension steps past all that those before it span.
fn nest(mut dims: impl Iterator<Item = (usize, usize)>) -> bool {
    dims.try_fold(0, |last, (size, stride)| (stride > last).then_some(last + (size - 1) * stride)).is_some()
}

impl Layout {
    /// Sizes end at the first zero, as in Torch7. A stride that is `None` packs its dimension
    /// around the next one.
    pub fn new(sizes: &[usize], stride: impl Fn(usize) -> Option<usize>) -> Result<Self> {
        let sizes = &sizes[..sizes.iter().position(|&size| size == 0).unwrap_or(sizes.len())];
        ensure!(sizes.len() <= MAX_RANK, "expected at most {MAX_RANK} dimensions, got {}", sizes.len());
        let mut contiguous = 1;
        let layout = Self::from_fn(sizes.len(), |dim| {
            let stride = stride(dim).unwrap_or(contiguous);
            contiguous = stride.saturating_mul(sizes[dim]);
            (sizes[dim], stride)
        });
        if layout.len >= isize::MAX as usize || layout.extent > isize::MAX as usize {
            return Err(invalid!("a size of {} is too large", Shape(sizes)));
        }
        Ok(layout)
    }

    /// Asks for the size and the stride of each dimension, from the last to the first.
    #[inline(always)]
    pub(crate) fn from_fn(rank: usize, each: impl FnMut(usize) -> (usize, usize)) -> Self {
        if rank > INLINE {
            return Self::spilled(rank, each);
        }
        let [mut sizes, mut strides] = [[0; INLINE]; 2];
        let (len, extent, is_contiguous) = measure(&mut sizes[..rank], &mut strides[..rank], each);
        Self { len, extent, rows: Rows::Inline { is_contiguous, rank: rank as u8, rows: [sizes, strides] } }
    }

    #[inline(never)]
    fn spilled(rank: usize, each: impl FnMut(usize) -> (usize, usize)) -> Self {
        let mut rows: Arc<[usize]> = std::iter::repeat_n(0, 2 * rank).collect();
        let (sizes, strides) = Arc::get_mut(&mut rows).expect("it is new").split_at_mut(rank);
        let (len, extent, is_contiguous) = measure(sizes, strides, each);
        Self { len, extent, rows: Rows::Spilled { is_contiguous, rows } }
    }

    pub fn contiguous(sizes: &[usize]) -> Result<Self> {
        Self::new(sizes, |_| None)
    }

    /// `len` adjacent elements, at least one.
    #[inline]
    pub(crate) fn vector(len: usize) -> Self {
        Self::from_fn(1, |_| (len, 1))
    }

    pub fn strided(sizes: &[usize], strides: &[usize]) -> Result<Self> {
        Self::new(sizes, |dim| Some(strides[dim]))
    }

    #[inline(always)]
    fn row(&self, which: usize) -> &[usize] {
        match &self.rows {
            Rows::Inline { rank, rows, .. } => &rows[which][..usize::from(*rank)],
            Rows::Spilled { rows, .. } => &rows[which * rows.len() / 2..][..rows.len() / 2],
        }
    }

    #[inline]
    pub fn sizes(&self) -> &[usize] {
        self.row(0)
    }

    #[inline]
    pub fn strides(&self) -> &[usize] {
        self.row(1)
    }

    pub fn shape(&self) -> Shape<'_> {
        Shape(self.sizes())
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.sizes().len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// `(size, stride)` of a dimension.
    #[inline]
    pub(crate) fn dim(&self, dim: usize) -> (usize, usize) {
        (self.sizes()[dim], self.strides()[dim])
    }

    /// Those of each dimension.
    #[inline]
    pub fn dims(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + '_ {
        self.sizes().iter().copied().zip(self.strides().iter().copied())
    }

    /// The length of the stretch of storage from the first element to the last.
    #[inline]
    pub fn extent(&self) -> usize {
        self.extent
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        let (Rows::Inline { is_contiguous, .. } | Rows::Spilled { is_contiguous, .. }) = self.rows;
        is_contiguous
    }

    /// The product of the sizes, if the layout is contiguous.
    #[inline]
    pub(crate) fn contiguous_len(&self) -> Option<usize> {
        self.is_contiguous().then_some(self.len.max(1))
    }

    #[inline]
    pub(crate) fn has_sizes(&self, sizes: &[usize]) -> bool {
        self.rank() == sizes.len() && self.sizes().iter().zip(sizes).all(|(own, other)| own == other)
    }

    /// Whether two positions may name one element, as in an expanded or unfolded tensor.
    pub fn may_repeat(&self) -> bool {
        if self.is_contiguous() {
            return false;
        }
        let mut dims: SmallVec<[_; INLINE]> = self.dims().filter(|&(size, _)| size > 1).collect();
        dims.sort_unstable_by_key(|&(_, stride)| stride);
        !nest(dims.into_iter())
    }

    /// Whether this layout from `start` on, and another from its own, may have an element in common.
    #[inline]
    pub(crate) fn may_overlap(&self, start: usize, other: &Self, other_start: usize) -> bool {
        // They may keep to different parts of one period, as columns of one matrix do.
        let interleave = || {
            self.period().zip(other.period()).is_some_and(|((period, width), (other_period, other_width))| {
                let gap = (other_start % period + period - start % period) % period;
                period == other_period && width <= gap && other_width <= period - gap
            })
        };
        start.saturating_add(self.extent()) > other_start
            && other_start.saturating_add(other.extent()) > start
            && !interleave()
    }

    /// The largest stride of a dimension that is longer than 1, and the extent of a slice along it.
    fn period(&self) -> Option<(usize, usize)> {
        let (size, stride) = self.dims().filter(|&(size, _)| size > 1).max_by_key(|&(_, stride)| stride)?;
        (stride > 0).then(|| (stride, self.extent() - (size - 1) * stride))
    }

    /// The same elements in the same order, in the fewest dimensions. Never empty: no dimensions give one element.
    pub fn merge(dims: impl Iterator<Item = (usize, usize)>) -> Self {
        let (mut merged, (mut len, mut step)) = (SmallVec::<[_; INLINE]>::new(), (1, 1));
        for (size, stride) in dims.filter(|&(size, _)| size > 1) {
            if len > 1 && step != size * stride {
                merged.push((std::mem::replace(&mut len, 1), step));
            }
            (len, step) = (len * size, stride);
        }
        // Each usual rank has its own code, with no loop.
        match merged[..] {
            [] => Self::from_fn(1, |_| (len, step)),
            [outer] => Self::from_fn(2, |dim| [outer, (len, step)][dim]),
            ref outer => Self::from_fn(outer.len() + 1, |dim| outer.get(dim).copied().unwrap_or((len, step))),
        }
    }

    #[inline]
    pub fn merged(&self) -> Self {
        match (self.contiguous_len(), self.sizes(), self.strides()) {
            (Some(len), ..) => Self::vector(len),
            (_, &[rows, columns], &[down, across]) if rows > 1 && columns > 1 && down != columns * across => {
                self.clone()
            }
            _ => Self::merge(self.dims()),
        }
    }

    /// With a size of 1 put in before `dim`, which may be the rank.
    #[inline]
    pub(crate) fn unsqueezed(&self, dim: usize) -> Self {
        let stride = self.dims().nth(dim).map_or(1, |(size, stride)| size.saturating_mul(stride));
        match self.rows {
            // Its measures stay as they are.
            Rows::Inline { is_contiguous, rank, rows: [sizes, strides] } if usize::from(rank) < INLINE => {
                let insert = |[a, b, c, _]: [usize; INLINE], new| match dim {
                    0 => [new, a, b, c],
                    1 => [a, new, b, c],
                    2 => [a, b, new, c],
                    _ => [a, b, c, new],
                };
                let rows = [insert(sizes, 1), insert(strides, stride)];
                Self { rows: Rows::Inline { is_contiguous, rank: rank + 1, rows }, ..*self }
            }
            _ => Self::from_fn(self.rank() + 1, |at| match at == dim {
                true => (1, stride),
                false => self.dim(at - usize::from(at > dim)),
            }),
        }
    }

    /// Dimension `i` of the result is dimension `order[i]` of this.
    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        Self::from_fn(order.len(), |dim| self.dim(order[dim]))
    }

    #[inline]
    pub(crate) fn dims_in<'a>(&'a self, order: &'a [usize]) -> impl Iterator<Item = (usize, usize)> {
        let (sizes, strides) = (self.sizes(), self.strides());
        order.iter().map(|&dim| (sizes[dim], strides[dim]))
    }

    /// The first `count` dimensions from the largest stride to the smallest, and then the others. `None` if they are so.
    pub(crate) fn memory_order(&self, count: usize) -> Option<Dims> {
        let steps = || self.dims().take(count).filter(|&(size, _)| size > 1).map(|(_, stride)| stride);
        (!self.is_contiguous() && !steps().is_sorted_by(|outer, inner| outer >= inner)).then(|| {
            let mut order = Dims::from_slice(self.sizes());
            order.iter_mut().enumerate().for_each(|(dim, place)| *place = dim);
            order[..count].sort_by_key(|&dim| std::cmp::Reverse(self.strides()[dim]));
            order
        })
    }

    /// Whether neighbours along the last dimension are far apart, while those along another are adjacent. If the last
    /// is short, a warp still uses all of the memory that it fetches, and that does not count.
    pub(crate) fn is_transposed(&self) -> bool {
        let mut dims = self.dims().rev().filter(|&(size, _)| size > 1);
        self.rank() > 1
            && dims.next().is_some_and(|(size, stride)| size > 32 && stride > 1)
            && dims.any(|(_, stride)| stride == 1)
    }

    /// The first `count` dimensions and the rest, each merged.
    pub fn split(&self, count: usize) -> (Self, Self) {
        (Self::merge(self.dims().take(count)), Self::merge(self.dims().skip(count)))
    }

    /// Where each element lies, in row-major order.
    pub fn offsets(&self) -> impl Iterator<Item = usize> + use<> {
        // The cursor moves once for each run, so that a step within one is only an addition.
        let (mut cursor, mut offset, mut left, mut step) = (Cursor::new(self, 0), 0, 0, 0);
        (0..self.len()).map(move |_| {
            if left == 0 {
                (offset, (left, step)) = (cursor.offset(), cursor.run());
                cursor.advance(left);
            } else {
                offset += step;
            }
            left -= 1;
            offset
        })
    }
}

/// A position in a layout that moves in row-major order, a run or an element at a time.
/// Operands pair by element count, so each has a cursor of its own. Past the end it starts again.
pub struct Cursor {
    layout: Layout,
    index: Dims,
    offset: usize,
}

impl Cursor {
    pub fn new(layout: &Layout, mut position: usize) -> Self {
        let layout = layout.merged();
        let (mut index, mut offset) = (Dims::from_elem(0, layout.rank()), 0);
        for (at, (size, stride)) in index.iter_mut().rev().zip(layout.dims().rev()) {
            if position > 0 {
                (*at, position) = (position % size, position / size);
                offset += *at * stride;
            }
        }
        Self { layout, index, offset }
    }

    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// How many elements lie at equal steps from here, and that step.
    #[inline]
    pub fn run(&self) -> (usize, usize) {
        let last = self.index.len() - 1;
        let (size, stride) = self.layout.dim(last);
        (size - self.index[last], stride)
    }

    /// Moves on by at most the current run.
    #[inline]
    pub fn advance(&mut self, mut count: usize) {
        for (at, (size, stride)) in self.index.iter_mut().rev().zip(self.layout.dims().rev()) {
            *at += count;
            self.offset += count * stride;
            if *at < size {
                return;
            }
            (*at, count) = (0, 1);
            self.offset -= size * stride;
        }
    }
}

impl Iterator for Cursor {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        let offset = self.offset;
        self.advance(1);
        Some(offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_keeps_the_order_of_elements() {
        let layout = Layout::strided(&[2, 1, 3, 2], &[20, 7, 2, 1]).unwrap();
        assert_eq!(layout.merged(), Layout::strided(&[2, 6], &[20, 1]).unwrap());
        assert_eq!(layout.offsets().collect::<Vec<_>>(), [0, 1, 2, 3, 4, 5, 20, 21, 22, 23, 24, 25]);
        assert_eq!(Cursor::new(&layout, 8).run(), (4, 1));
    }

    #[test]
    fn a_layout_of_any_rank_knows_its_measures() {
        for rank in 1..=INLINE + 2 {
            let (contiguous, spread) = (Layout::contiguous(&vec![2; rank]), Layout::new(&vec![2; rank], |_| Some(3)));
            let measures = |layout: Layout| (layout.len(), layout.extent(), layout.is_contiguous(), layout.dim(0));
            assert_eq!(measures(contiguous.unwrap()), (1 << rank, 1 << rank, true, (2, 1 << (rank - 1))));
            assert_eq!(measures(spread.unwrap()), (1 << rank, 3 * rank + 1, false, (2, 3)));
        }
    }

    #[test]
    fn expanded_and_unfolded_layouts_repeat() {
        let repeats = |sizes: &[usize], strides: &[usize]| Layout::strided(sizes, strides).unwrap().may_repeat();
        assert!(repeats(&[3, 2], &[0, 1]) && repeats(&[3, 2], &[1, 1]));
        assert!(!repeats(&[3, 2], &[1, 3]) && !repeats(&[1, 2], &[0, 1]));
    }

    #[test]
    fn sizes_that_overflow_are_refused() {
        assert!(Layout::contiguous(&[1 << 40, 1 << 40]).is_err());
        assert!(Layout::strided(&[1 << 40, 1 << 40], &[0, 0]).is_err());
    }
}
