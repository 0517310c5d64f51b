//! Copies between any two types, layouts and devices.

use super::format::{self, Output};
use super::{Recorder, fill};
use crate::exec::Views;
use crate::formula::IDENTITY;
use crate::{DType, Device, Dims, Element, Place, Result, Shape, Tensor, View, ViewMut, ensure, with_dtype};
use std::borrow::Cow;
use std::sync::atomic::{AtomicUsize, Ordering};

static TRANSFERRED: AtomicUsize = AtomicUsize::new(0);

/// Bytes that copies have moved between the host and the Cuda devices.
pub fn transferred_bytes() -> usize {
    TRANSFERRED.load(Ordering::Relaxed)
}

/// Copies element for element, in row-major order.
pub fn copy(out: &Tensor, source: &Tensor) -> Result<()> {
    copy_by(|device, out, source| device.transfer(out, source), out, source)
}

/// Like [`copy`], but returns at once if one side is pinned host memory.
pub fn start_copy(out: &Tensor, source: &Tensor) -> Result<()> {
    // The host must wait for a transfer that it then has to spread or convert.
    if out.is_contiguous() && out.dtype() == source.dtype() {
        copy_by(|device, out, source| device.start_transfer(out, source), out, source)
    } else {
        copy(out, source)
    }
}

#[inline]
fn copy_by(transfer: fn(Device, &ViewMut, &View) -> Result<()>, out: &Tensor, source: &Tensor) -> Result<()> {
    out.pairs_with(source)?;
    if out.is_empty() || out.is_set_to(source) {
        return Ok(());
    }
    let (to, from) = (out.device()?, source.device()?);
    if to.place() == from.place() {
        let source = source.apart_from(out)?;
        if out.kind().cuda {
            return format::pointwise(to, &IDENTITY, Output::Whole(out), &[&source], &[]);
        }
        return to.copy(&out.write()?, &source.read()?);
    }
    if from.place() == Place::Host && out.is_new_and_evictable() && is_all_zeros(source)? {
        return fill(out, 0.0).and_then(|()| out.evict());
    }
    // Only contiguous elements of one type cross between devices; the narrower type makes the trip.
    let dtype = if out.dtype().width() <= source.dtype().width() { out.dtype() } else { source.dtype() };
    let ready = |tensor: &Tensor| tensor.is_contiguous() && tensor.dtype() == dtype && tensor.format().nhwc.is_none();
    let sent = if ready(source) { source.read()? } else { source.converted_plainly(dtype)?.read()? };
    let received = if ready(out) { out.clone() } else { Tensor::new(dtype, to, out.sizes())? };
    let carrier = if from.place() == Place::Host { to } else { from };
    transfer(carrier, &received.overwrite()?, &sent)?;
    if out.kind().cuda != source.kind().cuda {
        TRANSFERRED.fetch_add(sent.len() * dtype.width(), Ordering::Relaxed);
    }
    copy(out, &received)
}

/// Such a tensor is most often a layer's gradient, which inference never reads. On a card it takes no memory till then.
fn is_all_zeros(x: &Tensor) -> Result<bool> {
    let view = x.read()?;
    with_dtype!(All, x.dtype(), T => Ok(view.iter::<T>().all(|element| element.get().to_f64().to_bits() == 0)))
}

/// Gives `out` these sizes, and the elements of `source`.
pub fn reshape(out: &mut Tensor, source: &Tensor, sizes: &[usize]) -> Result<()> {
    let mut resized = out.clone();
    resized.resize_on(source.device()?, sizes)?;
    copy(&resized, source)?;
    *out = resized;
    Ok(())
}

/// Joins tensors along `dim`, by default their last. Empty ones are skipped, and missing dimensions count as size 1.
pub fn cat(out: &mut Tensor, parts: &[Tensor], dim: Option<usize>) -> Result<()> {
    let parts: Vec<_> = parts.iter().filter(|part| !part.is_empty()).collect();
    let Some(rank) = parts.iter().map(|part| part.rank()).max() else { return out.resize(&[]) };
    let dim = dim.unwrap_or(rank - 1);
    ensure!(dim < rank + MAX_NEW_DIMS, "dimension {} out of range of {rank}D tensors", dim.wrapping_add(1) as isize);
    let padded = |part: &Tensor| -> Dims { (0..rank.max(dim + 1)).map(|d| part.size(d).unwrap_or(1)).collect() };
    let mut sizes = padded(parts[0]);
    sizes[dim] = 0;
    for part in &parts {
        let own = padded(part);
        ensure!(
            (0..own.len()).all(|d| d == dim || own[d] == sizes[d]),
            "inconsistent tensor sizes, cannot join {} and {} along dimension {}",
            parts[0].shape(),
            Shape(&own),
            dim + 1
        );
        sizes[dim] = sizes[dim].saturating_add(own[dim]);
    }
    out.resize_on(parts[0].device_with(parts.iter().copied())?, &sizes)?;
    let parts = parts.iter().map(|part| part.apart_from(out)).collect::<Result<Vec<_>>>()?;
    let device = out.device()?;
    let is_at_home = |part: &Cow<Tensor>| part.device().is_ok_and(|own| own.place() == device.place());
    let is_discarded = out.is_private() && parts.iter().all(|part| is_at_home(part) && !part.shares_storage(out));
    if is_discarded {
        out.discard(&parts.iter().map(|part| &**part).filter(|part| part.rank() == out.rank()).collect::<Vec<_>>())?;
    }
    let mut start = 0;
    for part in parts {
        let len = part.size(dim).unwrap_or(1);
        let piece = out.narrow(dim, start, len)?;
        match is_discarded {
            true => format::pointwise(device, &IDENTITY, Output::Piece(&piece), &[&part], &[])?,
            false => copy(&piece, &part)?,
        }
        start += len;
    }
    Ok(())
}

/// How far past its operands' dimensions [`cat`] may join.
const MAX_NEW_DIMS: usize = 64;

/// Tiles `source`; it gains leading dimensions if there are more counts than it has dimensions.
pub fn repeat(out: &mut Tensor, source: &Tensor, counts: &[usize]) -> Result<()> {
    ensure!(
        !source.is_empty() && counts.len() >= source.rank(),
        "expected a count for each dimension of the {} tensor, got {}",
        source.shape(),
        counts.len()
    );
    let dims = std::iter::repeat_n((1, 0), counts.len() - source.rank()).chain(source.dims());
    let (mut sizes, mut tiles, mut strides) = (Dims::new(), Dims::new(), Dims::new());
    for (&count, (size, stride)) in counts.iter().zip(dims) {
        sizes.push(count.saturating_mul(size));
        tiles.extend([count, size]);
        strides.extend([0, stride]);
    }
    reshape(out, &source.restride(&tiles, &strides)?, &sizes)
}

impl Tensor {
    /// A contiguous copy of another type, or on another device.
    pub fn converted(&self, dtype: DType, device: Device) -> Result<Self> {
        let converted = Self::new(dtype, device, self.sizes())?;
        copy(&converted, self)?;
        Ok(converted)
    }

    /// A contiguous copy on the same device, which does not take on this tensor's memory format.
    pub fn converted_plainly(&self, dtype: DType) -> Result<Self> {
        let device = self.device()?;
        let (converted, mut op) = (Self::new(dtype, device, self.sizes())?, Recorder::new(device));
        let (from, to) = (op.read_stored(self)?, op.overwrite(&converted)?);
        op.run(0, move |views: &Views| device.copy(&views[to], &views[from])).map(|()| converted)
    }

    /// The tensor in the type of its arithmetic, for a chain of ops whose steps a half would spoil.
    pub fn widened(&self) -> Result<Self> {
        let dtype = self.kind().arithmetic();
        if dtype == self.dtype() { Ok(self.clone()) } else { self.converted(dtype, self.device()?) }
    }

    /// A contiguous copy.
    pub fn duplicate(&self) -> Result<Self> {
        self.converted(self.dtype(), self.device()?)
    }

    pub fn contiguous(&self) -> Result<Cow<'_, Self>> {
        self.copied_if(!self.is_contiguous())
    }

    /// This tensor, or a copy if writing `out` could change it.
    #[inline]
    pub fn apart_from(&self, out: &Self) -> Result<Cow<'_, Self>> {
        self.copied_if(self.may_overlap(out))
    }

    #[inline]
    pub fn copied_if(&self, needed: bool) -> Result<Cow<'_, Self>> {
        if needed { self.duplicate().map(Cow::Owned) } else { Ok(Cow::Borrowed(self)) }
    }

    /// Has `fill` write every element of this tensor by way of a contiguous one that overlaps none of `inputs`.
    pub fn write_contiguous(&self, inputs: &[&Self], fill: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        if self.is_contiguous() && !inputs.iter().any(|input| input.may_overlap(self)) {
            return fill(self);
        }
        let contiguous = self.sibling(self.sizes())?;
        fill(&contiguous)?;
        copy(self, &contiguous)
    }
}
