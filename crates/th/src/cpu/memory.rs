//! Host allocations: zeroed, and aligned to a cache line.
#![allow(unsafe_code)]

use crate::Memory;

const ALIGNMENT: usize = 64;

/// The address that `calloc` gave. It maps large blocks lazily, which an aligned allocator would zero by hand.
pub struct Allocation(usize);

impl Allocation {
    pub fn new(bytes: usize) -> Option<Self> {
        // SAFETY: calloc accepts any size, and reports failure with null.
        let start = unsafe { libc::calloc(bytes.checked_add(ALIGNMENT)?, 1) };
        (!start.is_null()).then(|| Self(start as usize))
    }
}

impl Memory for Allocation {
    fn address(&self) -> usize {
        self.0.next_multiple_of(ALIGNMENT)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the address came from calloc in `new`, and is freed only here.
        unsafe { libc::free(self.0 as *mut libc::c_void) };
    }
}
