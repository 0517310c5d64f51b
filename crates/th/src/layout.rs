//! Sizes and strides, and how to step through them. Everything here counts elements, whatever their type.

use crate::{Result, ensure, invalid};
use smallvec::SmallVec;
use std::fmt;
use std::hash::{Hash, Hasher};

const INLINE: usize = 5;
pub type Dims = SmallVec<[usize; INLINE]>;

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
#[derive(Debug, Default, Eq)]
pub struct Layout {
    pub(crate) sizes: Dims,
    pub(crate) strides: Dims,
}

impl PartialEq for Layout {
    // For so few numbers, a loop is faster than the call of `memcmp` that slices make.
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.rank() == other.rank() && self.dims().zip(other.dims()).all(|(own, other)| own == other)
    }
}

impl Hash for Layout {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.dims().for_each(|dim| dim.hash(state));
    }
}

impl Clone for Layout {
    // Every call from Lua clones several, and SmallVec's own clone goes element by element.
    #[inline]
    #[allow(unsafe_code)]
    fn clone(&self) -> Self {
        if self.sizes.spilled() || self.strides.spilled() {
            return Self { sizes: Dims::from_slice(&self.sizes), strides: Dims::from_slice(&self.strides) };
        }
        // SAFETY: vectors of numbers that have not spilled own nothing, so their bits are a copy.
        unsafe { std::ptr::read(self) }
    }
}

impl Layout {
    /// Sizes end at the first zero, as in Torch7. A stride that is `None` packs its dimension
    /// around the next one.
    pub fn new(sizes: &[usize], stride: impl Fn(usize) -> Option<usize>) -> Result<Self> {
        let sizes = &sizes[..sizes.iter().position(|&size| size == 0).unwrap_or(sizes.len())];
        ensure!(sizes.len() <= MAX_RANK, "expected at most {MAX_RANK} dimensions, got {}", sizes.len());
        let mut layout = Self::of_rank(sizes.len());
        let (own, strides) = (&mut *layout.sizes, &mut *layout.strides);
        let (mut packed, mut count, mut last) = (1, 1usize, 0usize);
        for (dim, &size) in sizes.iter().enumerate().rev() {
            (own[dim], strides[dim]) = (size, stride(dim).unwrap_or(packed));
            packed = strides[dim].saturating_mul(size);
            count = count.saturating_mul(size);
            last = last.saturating_add(strides[dim].saturating_mul(size - 1));
        }
        if count.max(last) >= isize::MAX as usize {
            return Err(invalid!("a size of {} is too large", Shape(sizes)));
        }
        Ok(layout)
    }

    /// To be filled in.
    #[inline]
    fn of_rank(rank: usize) -> Self {
        let dims = || if rank <= INLINE { Dims::from_buf_and_len([1; _], rank) } else { Dims::from_elem(1, rank) };
        Self { sizes: dims(), strides: dims() }
    }

    pub fn contiguous(sizes: &[usize]) -> Result<Self> {
        Self::new(sizes, |_| None)
    }

    /// `len` adjacent elements, at least one.
    #[inline]
    pub(crate) fn vector(len: usize) -> Self {
        Self { sizes: Dims::from_buf_and_len([len; _], 1), strides: Dims::from_buf_and_len([1; _], 1) }
    }

    pub fn strided(sizes: &[usize], strides: &[usize]) -> Result<Self> {
        Self::new(sizes, |dim| Some(strides[dim]))
    }

    #[inline]
    pub fn sizes(&self) -> &[usize] {
        &self.sizes
    }

    #[inline]
    pub fn strides(&self) -> &[usize] {
        &self.strides
    }

    pub fn shape(&self) -> Shape<'_> {
        Shape(&self.sizes)
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.sizes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sizes.is_empty()
    }

    #[inline]
    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.sizes.iter().product() }
    }

    /// `(size, stride)` of each dimension.
    #[inline]
    pub fn dims(&self) -> impl DoubleEndedIterator<Item = (usize, usize)> + '_ {
        self.sizes.iter().copied().zip(self.strides.iter().copied())
    }

    /// The length of the stretch of storage from the first element to the last.
    #[inline]
    pub fn extent(&self) -> usize {
        self.dims().map(|(size, stride)| (size - 1) * stride).sum::<usize>() + usize::from(!self.is_empty())
    }

    #[inline]
    pub fn is_contiguous(&self) -> bool {
        self.packed_len().is_some()
    }

    /// The product of the sizes, if the layout is contiguous.
    #[inline]
    pub(crate) fn packed_len(&self) -> Option<usize> {
        let packs = |packed, (size, stride)| (size == 1 || stride == packed).then_some(packed * size);
        self.dims().rev().try_fold(1, packs)
    }

    /// Whether two positions may name one element, as in an expanded or unfolded tensor.
    pub fn may_repeat(&self) -> bool {
        if self.is_contiguous() {
            return false;
        }
        let mut dims: SmallVec<[_; INLINE]> = self.dims().filter(|&(size, _)| size > 1).collect();
        dims.sort_unstable_by_key(|&(_, stride)| stride);
        let clears = |last, (size, stride)| (stride > last).then_some(last + (size - 1) * stride);
        dims.into_iter().try_fold(0, clears).is_none()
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
        let (mut merged, (mut len, mut step)) = (Self::default(), (1, 1));
        for (size, stride) in dims.filter(|&(size, _)| size > 1) {
            if len > 1 && step != size * stride {
                merged.push(std::mem::replace(&mut len, 1), step);
            }
            (len, step) = (len * size, stride);
        }
        merged.push(len, step);
        merged
    }

    #[inline]
    pub fn merged(&self) -> Self {
        self.packed_len().map_or_else(|| Self::merge(self.dims()), Self::vector)
    }

    /// Dimension `i` of the result is dimension `order[i]` of this.
    pub(crate) fn permuted(&self, order: &[usize]) -> Self {
        let mut permuted = Self::of_rank(order.len());
        let places = permuted.sizes.iter_mut().zip(&mut *permuted.strides);
        places.zip(self.dims_in(order)).for_each(|((size, stride), dim)| (*size, *stride) = dim);
        permuted
    }

    #[inline]
    pub(crate) fn dims_in<'a>(&'a self, order: &'a [usize]) -> impl Iterator<Item = (usize, usize)> {
        let (sizes, strides) = (self.sizes(), self.strides());
        order.iter().map(|&dim| (sizes[dim], strides[dim]))
    }

    /// The first `count` dimensions from the largest stride to the smallest, and then the others. `None` if they are so.
    pub(crate) fn memory_order(&self, count: usize) -> Option<Dims> {
        let steps = || self.dims().take(count).filter(|&(size, _)| size > 1).map(|(_, stride)| stride);
        (!steps().is_sorted_by(|outer, inner| outer >= inner)).then(|| {
            let mut order = self.clone().sizes;
            order.iter_mut().enumerate().for_each(|(dim, place)| *place = dim);
            order[..count].sort_by_key(|&dim| std::cmp::Reverse(self.strides[dim]));
            order
        })
    }

    /// Whether neighbours along the last dimension are far apart, while those along another are adjacent. If the last
    /// is short, a warp still uses all of the memory that it fetches, and that does not count.
    pub(crate) fn is_transposed(&self) -> bool {
        let mut dims = self.dims().rev().filter(|&(size, _)| size > 1);
        dims.next().is_some_and(|(size, stride)| size > 32 && stride > 1) && dims.any(|(_, stride)| stride == 1)
    }

    /// The first `count` dimensions and the rest, each merged.
    pub fn split(&self, count: usize) -> (Self, Self) {
        (Self::merge(self.dims().take(count)), Self::merge(self.dims().skip(count)))
    }

    #[inline]
    pub(crate) fn push(&mut self, size: usize, stride: usize) {
        self.sizes.push(size);
        self.strides.push(stride);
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
        (self.layout.sizes[last] - self.index[last], self.layout.strides[last])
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
