//! The twin of a storage, and storages whose memory is from one of C's allocators.

use crate::registry;
use signature::Object;
use std::any::Any;
use std::cell::UnsafeCell;
use std::ffi::{c_char, c_int};
use std::sync::{Arc, Mutex};
use th::{Error, Kind, Memory, Mirror, Place, Result, Storage, Tensor, ensure, lock};

const REFCOUNTED: c_char = 1;
const RESIZABLE: c_char = 2;
const FREEMEM: c_char = 4;

/// `THStorage`, in `c/include/TH/rows/structs.h`.
#[repr(C)]
#[derive(Default)]
struct Fields {
    data: usize,
    len: usize,
    refcount: c_int,
    flag: c_char,
    allocator: usize,
    context: usize,
    view: usize,
    device: c_int,
}

pub struct StorageTwin {
    fields: UnsafeCell<Fields>,
    /// The address and the length that were last shown. It is also the lock of those fields.
    shown: Mutex<(usize, usize)>,
}

// SAFETY: we write the fields only under `shown`. C's own accesses are C's to order, as they were in Torch7.
unsafe impl Sync for StorageTwin {}

impl StorageTwin {
    fn new(place: Place) -> Arc<Self> {
        let device = if let Place::Cuda(index) = place { index as c_int } else { -1 };
        let fields = Fields { refcount: 1, flag: REFCOUNTED | RESIZABLE | FREEMEM, device, ..Fields::default() };
        Arc::new(Self { fields: fields.into(), shown: Mutex::default() })
    }

    fn attach(storage: &Arc<Storage>, make: impl FnOnce() -> Arc<Self>) -> &Self {
        let mirror: &dyn Any = storage.mirror_or(|| {
            let twin = make();
            twin.show(storage);
            registry::enrol(twin.address(), &Object::Storage(storage.clone()));
            twin
        });
        mirror.downcast_ref().expect("there is no other kind of mirror")
    }

    pub fn of(storage: &Arc<Storage>) -> &Self {
        Self::attach(storage, || Self::new(storage.device().place()))
    }

    pub fn address(&self) -> usize {
        self.fields.get().expose_provenance()
    }

    pub fn show(&self, storage: &Arc<Storage>) {
        let whole = Tensor::whole(storage).ok().filter(|whole| !whole.is_empty() && !storage.is_private());
        let now = (whole.and_then(|whole| whole.write().ok()).map_or(0, |view| view.address()), storage.len());
        let mut shown = lock(&self.shown);
        if *shown != now {
            *shown = now;
            // SAFETY: the lock is held.
            unsafe { ((*self.fields.get()).data, (*self.fields.get()).len) = now };
        }
    }

    fn has(&self, flag: c_char) -> bool {
        // SAFETY: only C writes the flags.
        unsafe { (*self.fields.get()).flag & flag != 0 }
    }
}

impl Mirror for StorageTwin {
    fn check(&self) -> Result<()> {
        let shown = lock(&self.shown);
        // SAFETY: the lock is held.
        let found = unsafe { ((*self.fields.get()).data, (*self.fields.get()).len) };
        ensure!(found == *shown, "C left a storage inconsistent: it changed data or size, which only resize may do");
        Ok(())
    }

    fn is_resizable(&self) -> bool {
        self.has(RESIZABLE)
    }

    fn resized(&self) {
        if let Ok(Object::Storage(storage)) = registry::find(self.address()) {
            self.show(&storage);
        }
    }
}

impl Drop for StorageTwin {
    fn drop(&mut self) {
        registry::remove(self.address());
    }
}

/// C functions that call the allocator which a twin names. Neither raises an error: `allocate` gives 0 for one.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Callbacks {
    allocate: extern "C" fn(twin: usize, bytes: usize) -> usize,
    free: extern "C" fn(twin: usize, address: usize),
}

struct Block {
    address: usize,
    twin: Arc<StorageTwin>,
    callbacks: Callbacks,
}

// SAFETY: C vouches for its allocator, and the block is freed only when it is dropped.
unsafe impl Memory for Block {
    fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if self.twin.has(FREEMEM) {
            (self.callbacks.free)(self.twin.address(), self.address);
        }
    }
}

/// A storage that owns memory of C's. The caller then names the allocator in its twin.
///
/// # Safety
/// The current device of that kind has `len` elements at `address`, which the allocator gave.
pub unsafe fn adopt(kind: Kind, address: usize, len: usize, callbacks: Callbacks) -> Result<Arc<Storage>> {
    let device = kind.device()?;
    let twin = StorageTwin::new(device.place());
    let owner = twin.clone();
    let block = move |address| Box::new(Block { address, twin: owner.clone(), callbacks }) as Box<dyn Memory>;
    let (first, key) = (block(address), twin.address());
    let allocate = move |bytes| match (callbacks.allocate)(key, bytes) {
        0 => Err(Error::OutOfMemory { place: device.place(), wanted: bytes, free: None }),
        address => Ok(block(address)),
    };
    // SAFETY: passed on from the caller.
    let storage = unsafe { Storage::adopted(kind.dtype, device, first, len, Box::new(allocate)) }?;
    StorageTwin::attach(&storage, || twin);
    Ok(storage)
}
