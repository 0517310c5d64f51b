//! The identity of a tensor, which several Lua states may share.
//!
//! A call works on a copy of a result's header and stores it back on success, so a result may also be
//! an operand, and a failed call leaves sizes as they were. Atomic operations are most of what a small
//! call costs, so the lock, which is held only for such copies, spins, and an unshared handle skips it.
#![allow(unsafe_code)]

use std::cell::UnsafeCell;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use th::{Kind, Tensor};

pub struct Handle {
    kind: Kind,
    locked: AtomicBool,
    header: UnsafeCell<Tensor>,
}

// SAFETY: the header is reached only under `locked`, or by the one thread that has the handle.
unsafe impl Sync for Handle {}

impl Handle {
    #[inline]
    pub(crate) fn new(header: Tensor) -> Self {
        Self { kind: header.kind(), locked: AtomicBool::new(false), header: UnsafeCell::new(header) }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline]
    pub fn header(&self) -> Header<'_> {
        while self.locked.swap(true, Ordering::Acquire) {
            std::thread::yield_now();
        }
        Header(self)
    }

    /// Whether this is the only reference, so that the header needs no lock.
    #[inline]
    fn is_unshared(self: &Arc<Self>) -> bool {
        let unshared = Arc::strong_count(self) == 1;
        // Sees what a thread stored before it dropped its reference.
        fence(Ordering::Acquire);
        unshared
    }

    /// Only once the call's body has returned.
    #[inline]
    pub(crate) fn store(self: &Arc<Self>, header: Tensor) {
        let lock = (!self.is_unshared()).then(|| self.header());
        // SAFETY: the lock is held or no other thread has the handle, and no `Operand` is read after the body.
        let old = unsafe { self.header.get().replace(header) };
        drop((lock, old));
    }
}

/// A header for a call's body to read: the handle's own if no other thread can change that, or else a copy.
pub enum Operand<'a> {
    Own(&'a UnsafeCell<Tensor>),
    Copy(Tensor),
}

impl<'a> Operand<'a> {
    /// A body that has operands does not hand their handles to other threads.
    #[inline]
    pub(crate) fn of(handle: &'a Arc<Handle>) -> Self {
        if handle.is_unshared() { Self::Own(&handle.header) } else { Self::Copy(handle.header().clone()) }
    }

    #[inline]
    pub(crate) fn get(&self) -> &Tensor {
        match self {
            // SAFETY: only this thread has the handle, and it stores nothing until the body has returned.
            Self::Own(header) => unsafe { &*header.get() },
            Self::Copy(header) => header,
        }
    }
}

/// The lock on a tensor's header.
pub struct Header<'a>(&'a Handle);

impl Deref for Header<'_> {
    type Target = Tensor;

    #[inline]
    fn deref(&self) -> &Tensor {
        // SAFETY: this value holds the lock.
        unsafe { &*self.0.header.get() }
    }
}

impl Drop for Header<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.locked.store(false, Ordering::Release);
    }
}
