//! Other views of a tensor's storage. Nothing here touches an element. Positions count from 0.

use crate::{Dims, Layout, Result, Shape, Tensor, ensure};

impl Tensor {
    #[inline]
    pub(crate) fn with_layout(&self, offset: usize, layout: Layout) -> Self {
        Self { kind: self.kind, storage: self.storage.clone(), offset, layout }
    }

    /// The same first element under other sizes and strides.
    pub fn restride(&self, sizes: &[usize], strides: &[usize]) -> Result<Self> {
        Ok(self.with_layout(self.offset, Layout::strided(sizes, strides)?))
    }

    #[inline]
    pub fn narrow(&self, dim: usize, start: usize, len: usize) -> Result<Self> {
        let offset = self.offset_of(dim, start, len)?;
        let stride = self.strides()[dim];
        let layout = Layout::from_fn(self.rank(), |each| if each == dim { (len, stride) } else { self.dim(each) });
        Ok(self.with_layout(offset, layout))
    }

    /// Where `len` slices from `start` on begin, if there are such.
    #[inline(always)]
    fn offset_of(&self, dim: usize, start: usize, len: usize) -> Result<usize> {
        let size = self.size(dim)?;
        ensure!(
            start < size && (1..=size - start).contains(&len),
            "out of range: {} from position {} of dimension {}, whose size is {size}",
            len as isize,
            start.wrapping_add(1) as isize,
            dim + 1
        );
        Ok(self.offset.saturating_add(start * self.strides()[dim]))
    }

    /// One slice, without its dimension. A vector gives a vector of one element.
    #[inline]
    pub fn select(&self, dim: usize, index: usize) -> Result<Self> {
        if self.rank() == 1 {
            return self.narrow(dim, index, 1);
        }
        let offset = self.offset_of(dim, index, 1)?;
        Ok(self.with_layout(offset, Layout::from_fn(self.rank() - 1, |each| self.dim(each + usize::from(each >= dim)))))
    }

    pub fn transpose(&self, a: usize, b: usize) -> Result<Self> {
        self.size(a).and(self.size(b))?;
        let source = |dim| if dim == a || dim == b { a + b - dim } else { dim };
        Ok(self.with_layout(self.offset, Layout::from_fn(self.rank(), |dim| self.dim(source(dim)))))
    }

    /// Dimension `i` of the result is dimension `order[i]` of this tensor.
    pub fn permute(&self, order: &[usize]) -> Result<Self> {
        ensure!(
            order.len() == self.rank() && (0..self.rank()).all(|dim| order.contains(&dim)),
            "expected each of the {} dimensions once",
            self.rank()
        );
        Ok(self.with_layout(self.offset, self.layout.permuted(order)))
    }

    /// Moves a dimension to the end.
    pub fn with_last(&self, dim: usize) -> Result<Self> {
        self.size(dim)?;
        self.permute(&(0..self.rank()).filter(|&other| other != dim).chain([dim]).collect::<Dims>())
    }

    /// Drops a dimension if its size is 1 and it is not the only one.
    pub fn squeeze(&self, dim: usize) -> Result<Self> {
        if self.size(dim)? == 1 { self.select(dim, 0) } else { Ok(self.clone()) }
    }

    /// Drops every dimension of size 1, but keeps one dimension.
    pub fn squeeze_all(&self) -> Result<Self> {
        (0..self.rank()).rev().try_fold(self.clone(), |tensor, dim| tensor.squeeze(dim))
    }

    /// Adds a dimension of size 1 before `dim`.
    pub fn unsqueeze(&self, dim: usize) -> Result<Self> {
        ensure!(
            !self.is_empty() && dim <= self.rank(),
            "cannot add dimension {} to a {} tensor",
            dim + 1,
            self.shape()
        );
        Ok(self.with_units(&[dim]))
    }

    /// With a size of 1 put in at each of these dimensions in turn. They are in range, and the tensor is not empty.
    #[inline]
    pub(crate) fn with_units(&self, dims: &[usize]) -> Self {
        let Some((&first, rest)) = dims.split_first() else { return self.clone() };
        self.with_layout(
            self.offset,
            rest.iter().fold(self.layout.unsqueezed(first), |grown, &dim| grown.unsqueezed(dim)),
        )
    }

    /// Repeats dimensions of size 1, by a stride of 0.
    pub fn expand(&self, sizes: &[usize]) -> Result<Self> {
        let fits = |(&from, &to): (&usize, &usize)| from == to || from == 1;
        ensure!(
            sizes.len() == self.rank() && self.sizes().iter().zip(sizes).all(fits),
            "cannot expand {} to {}: only dimensions of size 1 can grow",
            self.shape(),
            Shape(sizes)
        );
        let strides: Dims = self.dims().map(|(size, stride)| if size == 1 { 0 } else { stride }).collect();
        self.restride(sizes, &strides)
    }

    /// A vector that runs along `dim` of a tensor with these sizes, and repeats along the others.
    /// One of a single element repeats along `dim` too.
    pub fn along(&self, dim: usize, sizes: &[usize]) -> Result<Self> {
        let stride = if self.len() > 1 { self.strides()[0] } else { 0 };
        Ok(self.with_layout(self.offset, Layout::new(sizes, |each| Some(if each == dim { stride } else { 0 }))?))
    }

    /// Windows of `len` elements along `dim`, `step` apart, in a new last dimension.
    pub fn unfold(&self, dim: usize, len: usize, step: usize) -> Result<Self> {
        let size = self.size(dim)?;
        ensure!(
            (1..=size).contains(&len) && step > 0,
            "out of range: windows of {len} with step {step} in a dimension of size {size}"
        );
        let (mut sizes, mut strides): (Dims, Dims) = self.dims().chain([(len, self.strides()[dim])]).unzip();
        (sizes[dim], strides[dim]) = ((size - len) / step + 1, strides[dim].saturating_mul(step));
        self.restride(&sizes, &strides)
    }

    /// Every `step`th slice from `start` on.
    pub fn every(&self, dim: usize, start: usize, step: usize) -> Result<Self> {
        self.narrow(dim, start, self.size(dim)?.saturating_sub(start))?.unfold(dim, 1, step)?.squeeze(self.rank())
    }

    /// The elements of a contiguous tensor under other sizes.
    pub fn view(&self, sizes: &[usize]) -> Result<Self> {
        ensure!(self.is_contiguous(), "expected a contiguous tensor");
        let layout = Layout::contiguous(sizes)?;
        ensure!(layout.len() == self.len(), "wrong size for view: cannot see {} as {}", self.shape(), Shape(sizes));
        Ok(self.with_layout(self.offset, layout))
    }
}
