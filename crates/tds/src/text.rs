//! A long string in 12 bytes, so that an item that holds one stays at 16. Its allocation has no header.
#![allow(unsafe_code)]

use std::ptr::NonNull;

/// A `Box<[u8]>` with a narrower length.
#[repr(C, packed(4))]
pub struct Text {
    start: NonNull<u8>,
    len: u32,
}

// SAFETY: it owns its bytes, as the box did.
unsafe impl Send for Text {}

impl Text {
    /// Nothing for a string of 4 GiB or more.
    #[inline]
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let len = bytes.len().try_into().ok()?;
        Some(Self { start: NonNull::from(Box::leak(Box::<[u8]>::from(bytes))).cast(), len })
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the box lives as long as `self`.
        unsafe { self.whole().as_ref() }
    }

    #[inline]
    fn whole(&self) -> NonNull<[u8]> {
        NonNull::slice_from_raw_parts(self.start, self.len as usize)
    }
}

impl Drop for Text {
    fn drop(&mut self) {
        // SAFETY: `new` leaked this box, and nothing else frees it.
        drop(unsafe { Box::from_raw(self.whole().as_ptr()) });
    }
}
