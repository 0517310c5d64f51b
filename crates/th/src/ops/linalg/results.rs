//! How a factorisation's results reach the caller's tensors.

use crate::ops::copy;
use crate::{Device, Layout, Result, Tensor};

/// Gives `out` the sizes of `layout`, and its strides too unless `out` is a strided view that fits.
pub fn fit(out: &mut Tensor, device: Device, layout: Layout) -> Result<()> {
    if out.sizes() != layout.sizes() || out.is_contiguous() { out.place(device, layout) } else { Ok(()) }
}

pub fn store(out: &mut Tensor, values: &Tensor) -> Result<()> {
    let device = if out.kind() == values.kind() { values.device() } else { out.device() };
    fit(out, device?, values.layout().clone()).and_then(|()| copy(out, values))
}
