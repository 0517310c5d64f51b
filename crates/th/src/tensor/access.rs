//! The way from a tensor to its memory, for code that launches its own work. It first launches the queue's.
#![allow(unsafe_code)]

use crate::buffer::Span;
use crate::exec::{Format, PackedUse, note_packed};
use crate::view::check_bounds;
use crate::{Element, Packing, Place, Result, Storage, Tensor, View, ViewMut, cpu, device, invalid, with_dtype};
use std::sync::Arc;

/// One element at a time, for `x[i]`. Each gives `None` if there is no such element on the host.
impl Storage {
    #[inline]
    pub fn peek(&self, offset: usize) -> Option<f64> {
        self.at(offset, |address| {
            // SAFETY: `at` gives the address of an element, whose buffer it holds meanwhile.
            with_dtype!(All, self.kind().dtype, T => Ok(unsafe { *(address as *const T) }.to_f64()))
        })
    }

    #[inline]
    pub fn poke(&self, offset: usize, value: f64) -> Option<()> {
        self.at(offset, |address| {
            with_dtype!(All, self.kind().dtype, T => {
                // SAFETY: as in `peek`.
                unsafe { *(address as *mut T) = T::from_f64(value) };
                Ok(())
            })
        })
    }

    #[inline]
    fn at<R>(&self, offset: usize, access: impl FnOnce(usize) -> Result<R>) -> Option<R> {
        self.with_host_span(|span| access(span.address(self.kind().dtype, offset, 1)?).ok())
    }
}

/// A tensor for an op that is being launched, whose own ops then run at once. A tensor is always writable, so the op
/// must itself keep from writing one that is made of an input.
impl From<&View> for Tensor {
    fn from(view: &View) -> Self {
        let device = match view.place() {
            Place::Host => cpu::HOST,
            Place::Cuda(index) => device::accelerators()[index],
        };
        Self::over(Storage::of_span(view.dtype(), device, view.span()), 0, (**view).clone())
    }
}

impl Tensor {
    pub fn read(&self) -> Result<View> {
        self.access(Storage::read)
    }

    pub fn write(&self) -> Result<ViewMut> {
        self.access(Storage::write).map(ViewMut)
    }

    /// Like [`Self::write`], for a primitive that sets every element and reads none. What was there need not be computed.
    pub fn overwrite(&self) -> Result<ViewMut> {
        self.access(|storage, end| {
            if let Some(mut contents) = storage.contents().filter(|_| self.starts_its_storage()) {
                let plain = Format::plain(self.dtype());
                check_bounds(0, self, contents.len())?;
                if contents.can_overwrite(end, plain, false) {
                    return contents.write_over(end, plain);
                }
            }
            storage.write(end)
        })
        .map(ViewMut)
    }

    /// Whether its elements are all of the storage's first ones, in any order.
    #[inline]
    pub(crate) fn starts_its_storage(&self) -> bool {
        self.offset == 0
            && !self.is_empty()
            && (self.is_contiguous() || self.len() == self.extent() && !self.may_repeat())
    }

    pub(crate) fn filled_storage(&self) -> Result<&Arc<Storage>> {
        self.storage().ok_or_else(|| invalid!("the tensor is empty"))
    }

    #[inline]
    fn access(&self, accessor: impl FnOnce(&Storage, usize) -> Result<Span>) -> Result<View> {
        let storage = self.filled_storage()?;
        let span = accessor(storage, self.offset.saturating_add(self.extent()))?;
        let (device, is_pageable) = (storage.device(), storage.is_pageable());
        View::new(span, device.place(), device.is_addressable(), is_pageable, self.dtype(), self.offset, self)
    }

    /// What `pack` gives, which depends only on this tensor and the packing, and is not to be written. It may come
    /// from the packed-weight cache.
    pub fn packed(&self, packing: Packing, pack: impl FnOnce() -> Result<Self>) -> Result<Self> {
        let view = self.read()?;
        let Some(buffer) = view.buffer.as_ref().filter(|buffer| buffer.packed.is_enabled()) else { return pack() };
        let (device, key) = (self.device()?, (packing, view.address(), self.layout.clone()));
        let is_repeated = match buffer.packed.get(&key) {
            Some(Some((span, dtype, layout))) => {
                note_packed(|| Some(PackedUse::Kept(Arc::downgrade(span.buffer.as_ref()?))));
                return Ok(Self::over(Storage::of_span(dtype, device, span), 0, layout));
            }
            entry => entry.is_some(),
        };
        note_packed(|| (!is_repeated).then(|| PackedUse::First(buffer.address, key.clone())));
        let packed = pack()?;
        let kept = is_repeated.then(|| packed.read()).transpose()?;
        if let Some(copy) = kept.as_ref().and_then(|kept| kept.buffer.as_ref()) {
            copy.packed.reset(true);
            // The next use may be on another stream.
            device.fence()?;
        }
        buffer.packed.insert(key, kept.map(|kept| (kept.span(), kept.dtype(), (*kept).clone())));
        Ok(packed)
    }

    /// See [`Storage::is_private`].
    #[inline]
    pub fn is_private(&self) -> bool {
        self.storage().is_some_and(|storage| storage.is_private())
    }

    /// The address of the first element, or 0, for code outside this library.
    /// It holds until the storage is resized or freed.
    pub fn expose(&self) -> Result<usize> {
        let Some(storage) = self.storage() else { return Ok(0) };
        storage.publish()?;
        storage.device().fence()?;
        Ok(self.write()?.address())
    }
}
