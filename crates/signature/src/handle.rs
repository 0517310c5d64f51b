//! The identity of a tensor, which several Lua states may share.
//!
//! A call works on a copy of a result's header and stores it back on success, so a result may also be
//! an operand, and a failed call leaves sizes as they were. Atomic operations are most of what a small
//! call costs, so the lock, which is held only for such copies, spins, and an unshared handle skips it.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::UnsafeCell;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering, fence};
use std::sync::{Arc, OnceLock};
use th::{Kind, Result, Tensor};

/// A copy of a header that foreign code can read and write. Its methods are called under the handle's lock.
pub trait Mirror: Any + Send + Sync {
    fn show(&self, header: &Tensor);
    /// The header that the copy describes, if that is another.
    fn read_back(&self, header: &Tensor) -> Result<Option<Tensor>>;
}

pub struct Handle {
    kind: Kind,
    locked: AtomicBool,
    is_published: AtomicBool,
    header: UnsafeCell<Tensor>,
    mirror: OnceLock<Box<dyn Mirror>>,
}

// SAFETY: the header is reached only under `locked`, or by the one thread that has the handle.
unsafe impl Sync for Handle {}

impl Handle {
    #[inline]
    pub(crate) fn new(header: Tensor) -> Self {
        let (locked, is_published, mirror) = Default::default();
        Self { kind: header.kind(), locked, is_published, header: header.into(), mirror }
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

    #[cold]
    fn copy(&self) -> Box<Tensor> {
        Box::new(self.header().clone())
    }

    /// Whether this is the only reference, so that the header needs no lock.
    #[inline]
    fn is_unshared(self: &Arc<Self>) -> bool {
        let unshared = Arc::strong_count(self) == 1;
        // Sees what a thread stored before it dropped its reference.
        fence(Ordering::Acquire);
        unshared
    }

    /// Readies its storage for other threads, and every storage that it gets later.
    pub(crate) fn publish(&self) -> Result<()> {
        self.is_published.store(true, Ordering::Relaxed);
        let header = self.header().clone();
        header.storage().map_or(Ok(()), |storage| storage.publish())
    }

    /// Only once the call's body has returned.
    #[inline]
    pub(crate) fn store(self: &Arc<Self>, header: Tensor) -> Result<()> {
        if let Some(storage) = header.storage().filter(|_| self.is_published.load(Ordering::Relaxed)) {
            storage.publish()?;
        }
        let lock = (!self.is_unshared() || self.mirror.get().is_some()).then(|| self.header());
        // SAFETY: the lock is held or no other thread has the handle, and no `Operand` is read after the body.
        let old = unsafe { self.header.get().replace(header) };
        if let Some(lock) = &lock
            && let Some(mirror) = self.mirror.get()
        {
            mirror.show(lock);
        }
        drop((lock, old));
        Ok(())
    }

    /// The handle's mirror, which it keeps for life.
    pub fn mirror_or(&self, make: impl FnOnce() -> Box<dyn Mirror>) -> &dyn Mirror {
        &**self.mirror.get().unwrap_or_else(|| {
            let header = self.header();
            self.mirror.get_or_init(|| {
                let mirror = make();
                mirror.show(&header);
                mirror
            })
        })
    }

    /// Takes on what was written to the mirror. Only before a call has taken its operands.
    #[inline]
    pub(crate) fn sync(&self) -> Result<()> {
        self.mirror.get().map_or(Ok(()), |mirror| self.read_back(&**mirror))
    }

    #[cold]
    fn read_back(&self, mirror: &dyn Mirror) -> Result<()> {
        let lock = self.header();
        // SAFETY: the lock is held, and there is no `Operand` yet.
        let old = mirror.read_back(&lock)?.map(|changed| unsafe { self.header.get().replace(changed) });
        drop((lock, old));
        Ok(())
    }
}

/// A header for a call's body to read: the handle's own if no other thread can change that, or else a copy.
pub enum Operand<'a> {
    Own(&'a UnsafeCell<Tensor>),
    Copy(Box<Tensor>),
}

impl<'a> Operand<'a> {
    /// A body that has operands does not hand their handles to other threads.
    #[inline]
    pub(crate) fn of(handle: &'a Arc<Handle>) -> Self {
        let operand = if handle.is_unshared() { Self::Own(&handle.header) } else { Self::Copy(handle.copy()) };
        operand.get().storage().into_iter().for_each(th::prefetch);
        operand
    }

    /// The handle's own header, if no other thread can change it. It is not to be kept until a body has run.
    #[inline]
    pub(crate) fn unshared(handle: &'a Arc<Handle>) -> Option<&'a Tensor> {
        // SAFETY: as in `get`.
        handle.is_unshared().then(|| unsafe { &*handle.header.get() })
    }

    /// A copy, which the body may change.
    pub fn to_mut(&mut self) -> &mut Tensor {
        if let Self::Own(_) = self {
            *self = Self::Copy(self.get().clone().into());
        }
        if let Self::Copy(header) = self { header } else { unreachable!("it was just copied") }
    }

    #[inline]
    pub fn get(&self) -> &Tensor {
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
