//! Spans and views of a device's memory.

use super::Device;
use crate::buffer::{Buffer, Span};
use crate::view::bytes_in;
use crate::{DType, Layout, Result, View, ViewMut};

impl Span {
    /// A new buffer of unspecified values.
    pub fn allocate(device: Device, dtype: DType, len: usize) -> Result<Self> {
        let bytes = bytes_in(dtype, len)?;
        let buffer = (len > 0).then(|| device.allocate(bytes)).transpose()?;
        Ok(Self { buffer: buffer.map(|memory| Buffer::new(device.place(), memory, bytes)), start: 0, len })
    }

    #[inline]
    pub fn view(self, device: Device, dtype: DType, offset: usize, layout: Layout) -> Result<View> {
        View::new(self, device.place(), device.is_addressable(), false, dtype, offset, &layout)
    }
}

impl ViewMut {
    /// New contiguous memory for a primitive's own use.
    pub fn scratch(device: Device, dtype: DType, sizes: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(sizes)?;
        Span::allocate(device, dtype, layout.len())?.view(device, dtype, 0, layout).map(Self)
    }
}
