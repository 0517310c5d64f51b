//! The way from a tensor to its memory: a [`View`], checked against the buffer that it keeps alive.
#![allow(unsafe_code)]

use crate::storage::{Buffer, Span};
use crate::{DType, Element, Layout, Place, Result, Storage, Tensor, cpu, ensure, invalid, ops, with_dtype};
use std::cell::Cell;
use std::ops::Deref;
use std::sync::Arc;

/// The most elements that a view may have beyond those of its storage. Repeats take no memory, so
/// without a bound a tensor of one element could keep an op busy for years.
const MAX_REPEATS: usize = 1 << 36;

/// What a primitive gets. Every offset of the layout, counted from `address`, lies in the buffer.
#[derive(Clone)]
pub struct View {
    address: usize,
    dtype: DType,
    place: Place,
    addressable: bool,
    allocated: bool,
    private: bool,
    layout: Layout,
    _buffer: Option<Arc<Buffer>>,
}

impl Deref for View {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        &self.layout
    }
}

/// A view that a primitive may write through. Only [`Tensor::write`] gives one.
#[derive(Clone)]
pub struct ViewMut(pub(crate) View);

impl Deref for ViewMut {
    type Target = View;

    #[inline]
    fn deref(&self) -> &View {
        &self.0
    }
}

impl ViewMut {
    /// See [`View::restride`].
    pub fn restride(&self, sizes: &[usize], strides: &[usize]) -> Result<Self> {
        self.0.restride(sizes, strides).map(Self)
    }
}

impl From<ViewMut> for View {
    fn from(view: ViewMut) -> Self {
        view.0
    }
}

impl Span {
    /// Where `len` elements from `offset` on are, if the span has them.
    #[inline]
    pub(crate) fn address(&self, dtype: DType, offset: usize, len: usize) -> Option<usize> {
        let buffer = self.buffer.as_ref().filter(|_| offset.saturating_add(len) <= self.len)?;
        Some(buffer.address + (self.start + offset) * dtype.width())
    }
}

impl View {
    #[inline]
    pub(crate) fn new(storage: &Storage, span: Span, offset: usize, layout: Layout) -> Result<Self> {
        let (dtype, end) = (storage.kind().dtype, offset.saturating_add(layout.extent()));
        ensure!(
            layout.is_empty() || end <= span.len,
            "a {} tensor reaches element {end} of a storage that has {}",
            layout.shape(),
            span.len
        );
        ensure!(layout.len() < span.len + MAX_REPEATS, "a {} tensor is too large to work through", layout.shape());
        let address = span.address(dtype, offset.min(span.len), 0).unwrap_or(0);
        let device = storage.device();
        Ok(Self {
            address,
            dtype,
            place: device.place(),
            addressable: device.is_addressable(),
            allocated: storage.is_of_its_device(),
            private: storage.is_private(),
            layout,
            _buffer: span.buffer,
        })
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

    /// Whether the storage [is](Storage::is_private).
    pub fn is_private(&self) -> bool {
        self.private
    }

    /// Whether no card can be at work on the memory, as one can on the pinned and managed kinds.
    pub fn is_ordinary_host_memory(&self) -> bool {
        self.place == Place::Host && self.allocated
    }

    /// The same first element under a layout that reaches no further.
    pub fn restride(&self, sizes: &[usize], strides: &[usize]) -> Result<Self> {
        let layout = Layout::strided(sizes, strides)?;
        assert!(layout.extent() <= self.extent());
        Ok(Self { layout, ..self.clone() })
    }

    /// The first element, for host code.
    ///
    /// # Panics
    /// If the host cannot reach the memory, or `T` is not as wide as an element.
    #[inline]
    pub fn pointer<T: Element>(&self) -> *mut T {
        assert!(self.addressable && size_of::<T>() == self.dtype.width());
        self.address as *mut T
    }

    /// The memory from the first element to the last, to be indexed by the layout's offsets.
    /// Cells, because views alias. Panics as [`Self::pointer`] does.
    #[inline]
    pub fn cells<T: Element>(&self) -> &[Cell<T>] {
        if self.is_empty() {
            return &[];
        }
        // SAFETY: `new` checked the extent against the buffer, which this view holds. Host buffers are
        // aligned and initialised, and any bits are a valid element.
        unsafe { std::slice::from_raw_parts(self.pointer::<T>().cast(), self.extent()) }
    }

    /// The elements in row-major order. Panics as [`Self::pointer`] does.
    pub fn iter<T: Element>(&self) -> impl Iterator<Item = &Cell<T>> {
        let cells = self.cells();
        self.offsets().map(|offset| &cells[offset])
    }
}

/// One element at a time, for `x[i]`. Each gives `None` if there is no such element on the host.
impl Storage {
    #[inline]
    pub fn peek(&self, offset: usize) -> Option<f64> {
        let (address, _span) = self.locate(offset, Self::read)?;
        // SAFETY: `locate` checked the offset against the buffer, which the span holds.
        with_dtype!(All, self.kind().dtype, T => Ok(unsafe { *(address as *const T) }.to_f64())).ok()
    }

    #[inline]
    pub fn poke(&self, offset: usize, value: f64) -> Option<()> {
        let (address, _span) = self.locate(offset, Self::write)?;
        with_dtype!(All, self.kind().dtype, T => {
            // SAFETY: as in `peek`.
            unsafe { *(address as *mut T) = T::from_f64(value) };
            Ok(())
        })
        .ok()
    }

    #[inline]
    fn locate(&self, offset: usize, accessor: fn(&Self) -> Result<Span>) -> Option<(usize, Span)> {
        let span = (!self.kind().cuda).then(|| accessor(self))?.ok()?;
        Some((span.address(self.kind().dtype, offset, 1)?, span))
    }
}

impl Tensor {
    pub fn read(&self) -> Result<View> {
        self.access(Storage::read)
    }

    pub fn write(&self) -> Result<ViewMut> {
        self.access(Storage::write).map(ViewMut)
    }

    #[inline]
    fn access(&self, accessor: fn(&Storage) -> Result<Span>) -> Result<View> {
        let storage = self.storage().ok_or_else(|| invalid!("the tensor is empty"))?;
        View::new(storage, accessor(storage)?, self.offset, self.layout.clone())
    }

    /// The address of the first element, or 0, for code outside this library.
    /// It holds until the storage is resized or freed.
    pub fn expose(&self) -> Result<usize> {
        let Some(storage) = self.storage() else { return Ok(0) };
        storage.publish()?;
        storage.device().fence()?;
        Ok(self.write()?.address)
    }

    /// Whether the storage may keep secrets.
    pub fn is_private(&self) -> bool {
        self.storage().is_some_and(|storage| storage.is_private())
    }

    /// The first element, from any device.
    pub fn item(&self) -> Result<f64> {
        if let Some(value) = self.storage().filter(|_| !self.is_empty()).and_then(|storage| storage.peek(self.offset)) {
            return Ok(value);
        }
        let view = self.first()?.on_host()?.read()?;
        with_dtype!(All, view.dtype, T => Ok(view.cells::<T>()[0].get().to_f64()))
    }

    /// Sets the first element, on any device.
    pub fn set_item(&self, value: f64) -> Result<()> {
        ops::fill(&self.first()?, value)
    }

    fn first(&self) -> Result<Self> {
        ensure!(!self.is_empty(), "the tensor is empty");
        Ok(self.with_layout(self.offset, Layout::merge(std::iter::empty())))
    }

    /// This tensor if it is on the host, or else a copy there.
    pub fn on_host(&self) -> Result<Self> {
        if self.kind.cuda { self.converted(self.dtype(), cpu::HOST) } else { Ok(self.clone()) }
    }

    /// The elements in row-major order, converted to `T`, from any device.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let mut values = crate::reserved(self.len())?;
        values.extend(self.converted(T::DTYPE, cpu::HOST)?.read()?.cells::<T>().iter().map(Cell::get));
        Ok(values)
    }

    /// A host tensor of these sizes, filled in row-major order.
    pub fn from_values<T: Element>(sizes: &[usize], values: impl IntoIterator<Item = T>) -> Result<Self> {
        let tensor = Self::new(T::DTYPE, cpu::HOST, sizes)?;
        if !tensor.is_empty() {
            tensor.write()?.cells().iter().zip(values).for_each(|(cell, value)| cell.set(value));
        }
        Ok(tensor)
    }
}
