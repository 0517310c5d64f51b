//! A tensor: a layout over a storage.
//!
//! A `Tensor` is only the header. Cloning one gives an alias, and a shared reference is enough to
//! write its elements; `&mut` is needed to change its size or storage. A storage can shrink under
//! its tensors, so the header is checked against it at each access.

mod access;
mod views;

use crate::{DType, Device, Dims, Kind, Layout, Place, Result, Storage, cpu, device, ensure, invalid};
use std::ops::Deref;
use std::sync::Arc;

#[derive(Clone)]
pub struct Tensor {
    kind: Kind,
    storage: Option<Arc<Storage>>,
    offset: usize,
    layout: Layout,
}

impl Deref for Tensor {
    type Target = Layout;

    #[inline]
    fn deref(&self) -> &Layout {
        &self.layout
    }
}

impl Tensor {
    /// A tensor with no dimensions and no storage, which belongs to no device yet.
    #[inline]
    pub fn empty(kind: Kind) -> Self {
        Self { kind, storage: None, offset: 0, layout: Layout::default() }
    }

    /// A contiguous tensor of unspecified values.
    pub fn new(dtype: DType, device: Device, sizes: &[usize]) -> Result<Self> {
        let mut tensor = Self::empty(Kind { dtype, cuda: device.place() != Place::Host });
        tensor.resize_on(device, sizes)?;
        Ok(tensor)
    }

    /// A new tensor of this one's type, on its device.
    pub fn sibling(&self, sizes: &[usize]) -> Result<Self> {
        Self::new(self.dtype(), self.device()?, sizes)
    }

    /// A view of a storage. Whether it fits is checked when it is used.
    pub fn over(storage: Arc<Storage>, offset: usize, layout: Layout) -> Self {
        Self { kind: storage.kind(), storage: Some(storage), offset, layout }
    }

    /// All of a storage, in one dimension.
    pub fn whole(storage: &Arc<Storage>) -> Result<Self> {
        Ok(Self::over(storage.clone(), 0, Layout::contiguous(&[storage.len()])?))
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        self.kind.dtype
    }

    #[inline]
    pub fn storage(&self) -> Option<&Arc<Storage>> {
        self.storage.as_ref()
    }

    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    #[inline]
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The storage's device, or else the one that a storage would go to.
    #[inline]
    pub fn device(&self) -> Result<Device> {
        self.storage.as_ref().map_or_else(|| self.kind.device(), |storage| Ok(storage.device()))
    }

    /// The device of this tensor, if those of `others` that have elements are there too.
    #[inline]
    pub fn device_with<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> Result<Device> {
        let device = self.device()?;
        for other in others.into_iter().filter(|other| !other.is_empty()) {
            same_place(device, other.device()?)?;
        }
        Ok(device)
    }

    /// The size of a dimension that may not exist.
    #[inline]
    pub fn size(&self, dim: usize) -> Result<usize> {
        self.sizes().get(dim).copied().ok_or_else(|| {
            invalid!("dimension {} out of range of {}D tensor", dim.wrapping_add(1) as isize, self.rank())
        })
    }

    /// The tensor's sizes, with another for `dim`.
    pub fn sizes_with(&self, dim: usize, size: usize) -> Result<Dims> {
        self.size(dim)?;
        let mut sizes = Dims::from_slice(self.sizes());
        sizes[dim] = size;
        Ok(sizes)
    }

    /// Makes the tensor contiguous with these sizes, unless it has them already. The storage keeps
    /// its contents, and grows if it must.
    pub fn resize(&mut self, sizes: &[usize]) -> Result<()> {
        self.resize_on(self.device()?, sizes)
    }

    /// Like [`Self::resize`], for the result of an op that runs on `device`.
    #[inline]
    pub fn resize_on(&mut self, device: Device, sizes: &[usize]) -> Result<()> {
        if let Some(storage) = &self.storage {
            same_place(device, storage.device())?;
        }
        if self.has_sizes(sizes) { Ok(()) } else { self.place(device, Layout::contiguous(sizes)?) }
    }

    /// Takes on a layout, growing the storage to hold it.
    pub fn relay(&mut self, layout: Layout) -> Result<()> {
        self.place(self.device()?, layout)
    }

    /// The same, on `device` if there is no storage yet.
    pub(crate) fn place(&mut self, device: Device, layout: Layout) -> Result<()> {
        let needed = self.offset.saturating_add(layout.extent());
        match &self.storage {
            _ if layout.is_empty() => {}
            Some(storage) => storage.grow(needed)?,
            None => self.storage = Some(Storage::new(self.dtype(), device, needed)?),
        }
        self.layout = layout;
        Ok(())
    }

    #[inline]
    pub fn shares_storage(&self, other: &Self) -> bool {
        self.storage.as_ref().zip(other.storage.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
    }

    /// Whether both are the same view of the same storage.
    #[inline]
    pub fn is_set_to(&self, other: &Self) -> bool {
        self.shares_storage(other) && self.offset == other.offset && self.layout == other.layout
    }

    /// Whether the two may have an element in common.
    #[inline]
    pub fn may_overlap(&self, other: &Self) -> bool {
        let Some((a, b)) = self.storage.as_ref().zip(other.storage.as_ref()) else { return false };
        (Arc::ptr_eq(a, b) || a.is_window() || b.is_window()) && self.may_overlap_in(a, other, b)
    }

    #[inline(never)]
    fn may_overlap_in(&self, own: &Arc<Storage>, other: &Self, theirs: &Arc<Storage>) -> bool {
        let ((a, a_start), (b, b_start)) = (own.base(), theirs.base());
        let (start, other_start) = (a_start.saturating_add(self.offset), b_start.saturating_add(other.offset));
        Arc::ptr_eq(a, b) && self.layout.may_overlap(start, other, other_start)
    }

    /// Whether a pointwise op could write an element of this input before it has read it.
    #[inline]
    pub(crate) fn clashes_with(&self, out: &Self) -> bool {
        !self.is_set_to(out) && self.may_overlap(out)
    }

    /// Checks that `other` pairs with this tensor, element for element.
    #[inline]
    pub fn pairs_with(&self, other: &Self) -> Result<()> {
        ensure!(
            self.len() == other.len(),
            "inconsistent tensor size, expected {} and {} to have the same number of elements",
            self.shape(),
            other.shape()
        );
        Ok(())
    }
}

impl Kind {
    /// Where new storages of this kind go.
    pub fn device(self) -> Result<Device> {
        if self.cuda { device::accelerator(device::current()) } else { Ok(cpu::HOST) }
    }
}

#[inline]
fn same_place(a: Device, b: Device) -> Result<()> {
    ensure!(
        std::ptr::eq(a, b) || device::reaches(a.place(), b.place()),
        "expected all tensors on one device, got {} and {}",
        a.place(),
        b.place()
    );
    Ok(())
}
