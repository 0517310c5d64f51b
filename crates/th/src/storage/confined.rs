//! Lets a storage, which may be sent once it is published, hold what only one thread may touch until then.
#![allow(unsafe_code)]

use super::contents::Contents;
use std::cell::{RefCell, RefMut};

/// Values share counts with their thread's op queue. Atomic counts and locks would be a large part of an op's cost.
pub(super) struct Confined(RefCell<Contents>);

// SAFETY: a Cuda storage is published before another thread can reach it: `signature` does that for every object that
// leaves its Lua state, and `capi` for every one that C gets. From then on the contents are empty, and never borrowed.
unsafe impl Send for Confined {}
// SAFETY: as above.
unsafe impl Sync for Confined {}

impl Confined {
    pub fn new(contents: Contents) -> Self {
        Self(contents.into())
    }

    /// Only while the storage is private.
    #[inline]
    pub fn borrow(&self) -> RefMut<'_, Contents> {
        self.0.borrow_mut()
    }
}
