//! What a primitive gets: a layout over a buffer that it keeps alive, checked against that buffer.
#![allow(unsafe_code)]

use crate::buffer::{Buffer, Span};
use crate::{DType, Element, Layout, Place, Result, ensure, invalid};
use std::borrow::Borrow;
use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;

/// The most elements that a view may have beyond those of its storage. Repeats take no memory, so
/// without a bound a tensor of one element could keep an op busy for years.
const MAX_REPEATS: usize = 1 << 36;

pub(crate) fn bytes_in(dtype: DType, len: usize) -> Result<usize> {
    let bytes = len.checked_mul(dtype.width()).filter(|&bytes| bytes <= isize::MAX as usize);
    bytes.ok_or_else(|| invalid!("a storage of {len} elements is too large"))
}

/// Checks that a layout from `offset` on lies within `len` elements, and gives its end.
#[inline]
pub(crate) fn check_bounds(offset: usize, layout: &Layout, len: usize) -> Result<usize> {
    let end = offset.saturating_add(layout.extent());
    ensure!(
        layout.is_empty() || end <= len,
        "a {} tensor reaches element {end} of a storage that has {len}",
        layout.shape()
    );
    ensure!(layout.len() < len + MAX_REPEATS, "a {} tensor is too large to work through", layout.shape());
    Ok(end)
}

/// An element that may only be read. Unlike one behind `&T`, it may change meanwhile, since views alias.
#[repr(transparent)]
pub struct ReadCell<T>(Cell<T>);

impl<T: Copy> ReadCell<T> {
    #[inline(always)]
    pub fn get(&self) -> T {
        self.0.get()
    }

    /// The same cells, without the right to write them.
    #[inline(always)]
    pub fn from_cells(cells: &[Cell<T>]) -> &[Self] {
        // SAFETY: the wrapper is transparent.
        unsafe { std::slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) }
    }

    #[inline(always)]
    pub fn from_mut(values: &mut [T]) -> &[Self] {
        Self::from_cells(Cell::from_mut(values).as_slice_of_cells())
    }
}

/// Elements to read. Every offset of the layout, counted from `address`, lies in the buffer.
///
/// The op queue may still need their values, so only a [`ViewMut`] has cells that can be set:
///
/// ```
/// fn copy_first(out: &th::ViewMut, x: &th::View) {
///     out.cells::<f32>()[0].set(x.cells()[0].get());
/// }
/// ```
///
/// ```compile_fail,E0599
/// fn copy_first(out: &th::View, x: &th::View) {
///     out.cells::<f32>()[0].set(x.cells()[0].get());
/// }
/// ```
#[derive(Clone)]
pub struct View {
    address: usize,
    dtype: DType,
    place: Place,
    addressable: bool,
    pageable: bool,
    layout: Layout,
    pub(crate) buffer: Option<Arc<Buffer>>,
}

/// Elements to write, which may also be read.
#[derive(Clone)]
pub struct ViewMut(pub(crate) View);

impl Deref for View {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        &self.layout
    }
}

impl Deref for ViewMut {
    type Target = View;

    #[inline]
    fn deref(&self) -> &View {
        &self.0
    }
}

impl Borrow<View> for ViewMut {
    fn borrow(&self) -> &View {
        self
    }
}

impl From<ViewMut> for View {
    fn from(view: ViewMut) -> Self {
        view.0
    }
}

impl ViewMut {
    /// See [`View::restride`].
    pub fn restride(&self, sizes: &[usize], strides: &[usize]) -> Result<Self> {
        self.0.restride(sizes, strides).map(Self)
    }

    /// See [`View::pointer`].
    #[inline]
    pub fn pointer<T: Element>(&self) -> *mut T {
        self.0.pointer::<T>().cast_mut()
    }

    /// See [`View::cells`].
    #[inline]
    pub fn cells<T: Element>(&self) -> &[Cell<T>] {
        self.0.memory()
    }

    /// See [`View::iter`].
    pub fn iter<T: Element>(&self) -> impl Iterator<Item = &Cell<T>> {
        let cells = self.cells();
        self.offsets().map(|offset| &cells[offset])
    }
}

impl View {
    #[inline(always)]
    pub(crate) fn new(
        span: Span,
        place: Place,
        addressable: bool,
        pageable: bool,
        dtype: DType,
        offset: usize,
        layout: &Layout,
    ) -> Result<Self> {
        check_bounds(offset, layout, span.len)?;
        let address = span.address(dtype, offset.min(span.len), 0).unwrap_or(0);
        Ok(Self { address, dtype, place, addressable, pageable, layout: layout.clone(), buffer: span.buffer })
    }

    /// The same in a buffer of our own, for a layout that was checked when its op was queued.
    #[inline(always)]
    pub(crate) fn within(
        buffer: Arc<Buffer>,
        place: Place,
        addressable: bool,
        dtype: DType,
        offset: usize,
        layout: Layout,
    ) -> Self {
        assert!((offset + layout.extent()) * dtype.width() <= buffer.bytes);
        let address = buffer.address + offset * dtype.width();
        Self { address, dtype, place, addressable, pageable: false, layout, buffer: Some(buffer) }
    }

    /// Where the first element is, on its device.
    pub fn address(&self) -> usize {
        self.address
    }

    pub fn dtype(&self) -> DType {
        self.dtype
    }

    pub fn place(&self) -> Place {
        self.place
    }

    /// Whether it is ordinary host memory, on which no card can be at work, as one can on the pinned and managed kinds.
    pub fn is_pageable(&self) -> bool {
        self.pageable
    }

    /// The same first element under a layout that reaches no further.
    pub fn restride(&self, sizes: &[usize], strides: &[usize]) -> Result<Self> {
        let layout = Layout::strided(sizes, strides)?;
        assert!(layout.extent() <= self.extent());
        Ok(Self { layout, ..self.clone() })
    }

    /// From the first element to the last.
    pub(crate) fn span(&self) -> Span {
        let start = self.buffer.as_ref().map_or(0, |buffer| (self.address - buffer.address) / self.dtype.width());
        Span { buffer: self.buffer.clone(), start, len: self.extent() }
    }

    /// The first element, for host code.
    ///
    /// # Panics
    /// If the host cannot reach the memory, or `T` is not as wide as an element.
    #[inline]
    pub fn pointer<T: Element>(&self) -> *const T {
        assert!(self.addressable && size_of::<T>() == self.dtype.width());
        self.address as *const T
    }

    /// The memory from the first element to the last, to be indexed by the layout's offsets.
    /// Cells, because views alias. Panics as [`Self::pointer`] does.
    #[inline]
    pub fn cells<T: Element>(&self) -> &[ReadCell<T>] {
        ReadCell::from_cells(self.memory())
    }

    #[inline]
    fn memory<T: Element>(&self) -> &[Cell<T>] {
        if self.is_empty() {
            return &[];
        }
        // SAFETY: `View::new` checked the extent against the buffer, which this view holds. Host buffers are
        // aligned and initialised, and any bits are a valid element.
        unsafe { std::slice::from_raw_parts(self.pointer::<T>().cast(), self.extent()) }
    }

    /// The elements in row-major order. Panics as [`Self::pointer`] does.
    pub fn iter<T: Element>(&self) -> impl Iterator<Item = &ReadCell<T>> {
        let cells = self.cells();
        self.offsets().map(|offset| &cells[offset])
    }
}
