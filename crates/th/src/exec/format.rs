//! Memory formats. A value may be NHWC, and have 16 bits, while its tensors go on describing NCHW floats.

use crate::{DType, Layout};

/// A contiguous tensor, seen as `[batch, channels, positions]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Planes {
    pub batch: usize,
    pub channels: usize,
    pub positions: usize,
}

impl Planes {
    /// For a tensor of these sizes, whose channels are dimension `dim`.
    pub fn around(sizes: &[usize], dim: usize) -> Self {
        let product = |sizes: &[usize]| sizes.iter().product();
        Self { batch: product(&sizes[..dim]), channels: sizes[dim], positions: product(&sizes[dim + 1..]) }
    }

    pub fn sizes(self) -> [usize; 3] {
        [self.batch, self.channels, self.positions]
    }

    /// With other numbers of channels, a kernel could not move them in whole vectors.
    pub(crate) fn suit_nhwc(self) -> bool {
        self.channels.is_multiple_of(8) && self.positions > 1
    }

    /// Where a view of NCHW is in NHWC, if each of its dimensions stays within one of the three.
    fn translate(self, offset: usize, layout: &Layout) -> Option<Region> {
        let Self { channels, positions, .. } = self;
        let sample = channels * positions;
        let split = |offset: usize| match offset {
            _ if offset < positions => [0, 0, offset],
            _ if offset == sample => [1, 0, 0],
            _ if offset == positions => [0, 1, 0],
            _ => [offset / sample, offset % sample / positions, offset % positions],
        };
        let join = |[n, c, p]: [usize; 3]| n * sample + p * channels + c;
        let mut last = split(offset);
        let (offset, sizes, strides) = (join(last), layout.sizes(), layout.strides());
        let layout = Layout::from_fn(layout.rank(), |dim| {
            let (size, stride) = (sizes[dim], strides[dim]);
            let step = split(if size == 1 { 0 } else { stride });
            last.iter_mut().zip(step).for_each(|(last, step)| *last += (size - 1) * step);
            (size, join(step))
        });
        (last[0] < self.batch && last[1] < channels && last[2] < positions).then(|| Region::new(offset, &layout))
    }
}

/// How a value's elements lie in its buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub dtype: DType,
    /// Set for NHWC, in which the planes cover the whole value.
    pub nhwc: Option<Planes>,
}

impl Format {
    /// As the tensors describe it.
    pub fn plain(dtype: DType) -> Self {
        Self { dtype, nhwc: None }
    }

    /// Where a tensor's elements are in this format, if strides can say it.
    #[inline]
    pub(crate) fn locate(self, offset: usize, layout: &Layout) -> Option<Region> {
        match self.nhwc {
            None => Some(Region::new(offset, layout)),
            Some(planes) => planes.translate(offset, layout),
        }
    }
}

/// Some elements of a value's buffer, in an order. Most are a vector, which is cheap to move and to compare.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Region {
    pub offset: usize,
    len: usize,
    /// `None` for one dimension with a stride of 1.
    strided: Option<Box<Layout>>,
}

impl Region {
    pub fn new(offset: usize, layout: &Layout) -> Self {
        Self {
            offset,
            len: layout.len(),
            strided: (!matches!(layout.strides(), [1])).then(|| Box::new(layout.clone())),
        }
    }

    /// Takes another layout from the same offset on.
    #[inline]
    pub fn relay(&mut self, layout: Layout) {
        self.len = layout.len();
        match (&mut self.strided, layout.strides()) {
            (_, [1]) => self.strided = None,
            (Some(own), _) => **own = layout,
            _ => self.strided = Some(Box::new(layout)),
        }
    }

    /// `len` adjacent elements from `offset` on.
    #[inline]
    pub fn vector(offset: usize, len: usize) -> Self {
        Self { offset, len, strided: None }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    pub fn rank(&self) -> usize {
        self.strided().map_or(1, Layout::rank)
    }

    /// Its layout, unless it is a vector.
    #[inline]
    pub fn strided(&self) -> Option<&Layout> {
        self.strided.as_deref()
    }

    #[inline(always)]
    pub fn layout(&self) -> Layout {
        self.strided().map_or_else(|| Layout::vector(self.len), Layout::clone)
    }

    /// Whether `other` is this region, or this region in the fewest dimensions.
    #[inline]
    pub fn merges_to(&self, other: &Self) -> bool {
        let is_merged = |layout: &Layout| layout.merged() == other.layout();
        self == other || self.offset == other.offset && self.strided().is_some_and(is_merged)
    }

    pub fn may_overlap(&self, other: &Self) -> bool {
        match self.strided().or(other.strided()) {
            None => self.offset < other.offset + other.len && other.offset < self.offset + self.len,
            Some(_) => self.layout().may_overlap(self.offset, &other.layout(), other.offset),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_translated_view_names_the_same_elements() {
        let planes = Planes { batch: 2, channels: 3, positions: 4 };
        let moved = |offset: usize| offset / 12 * 12 + offset % 4 * 3 + offset % 12 / 4;
        let mut translated = 0;
        for code in 0..24 * 4 * 4 * 14 * 14 {
            let digit = |below: usize, base: usize| code / below % base;
            let (offset, sizes) = (digit(1, 24), [digit(24, 4) + 1, digit(96, 4) + 1]);
            let layout = Layout::strided(&sizes, &[digit(384, 14), digit(384 * 14, 14)]).unwrap();
            let Some(region) = planes.translate(offset, &layout) else { continue };
            let physical = region.layout().offsets().map(|at| region.offset + at);
            assert!(physical.eq(layout.offsets().map(|at| moved(offset + at))), "{offset} {layout:?}");
            translated += 1;
        }
        assert!(translated > 10_000);
        assert!(planes.translate(0, &Layout::contiguous(&[24]).unwrap()).is_none());
    }
}
