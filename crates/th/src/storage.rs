//! A resizable run of elements on one device.
//!
//! Memory is reached only through [`Storage::read`] and [`Storage::write`]. Each gives a counted
//! reference to the buffer, and growing swaps the buffer, so a race between threads may see stale
//! values but never freed memory.

use crate::{DType, Device, Kind, Layout, Place, Result, View, invalid, lock};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

/// An allocation, which is given back when dropped.
pub trait Memory: Send + Sync {
    fn address(&self) -> usize;
}

static LIVE: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];

/// Bytes held by all storages of one side. Lua's collector cannot see them, so it is paced by this.
pub fn live_bytes(cuda: bool) -> usize {
    LIVE[usize::from(cuda)].load(Ordering::Relaxed)
}

pub(crate) struct Buffer {
    pub address: usize,
    bytes: usize,
    live: &'static AtomicUsize,
    _memory: Box<dyn Memory>,
}

impl Buffer {
    fn allocate(device: Device, dtype: DType, len: usize) -> Result<Arc<Self>> {
        let bytes = len.checked_mul(dtype.width()).filter(|&bytes| bytes <= isize::MAX as usize);
        let bytes = bytes.ok_or_else(|| invalid!("a storage of {len} elements is too large"))?;
        let memory = device.allocate(bytes)?;
        let live = &LIVE[usize::from(device.place() != Place::Host)];
        live.fetch_add(bytes, Ordering::Relaxed);
        Ok(Arc::new(Self { address: memory.address(), bytes, live, _memory: memory }))
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.live.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// A buffer, and how many of its elements the storage has. Only an empty storage may lack a buffer.
#[derive(Clone, Default)]
pub(crate) struct Span {
    pub buffer: Option<Arc<Buffer>>,
    pub len: usize,
}

pub struct Storage {
    kind: Kind,
    device: Device,
    span: Mutex<Span>,
}

impl Storage {
    /// The elements start with unspecified values.
    pub fn new(dtype: DType, device: Device, len: usize) -> Result<Arc<Self>> {
        let kind = Kind { dtype, cuda: device.place() != Place::Host };
        let storage = Self { kind, device, span: Mutex::default() };
        storage.resize(len)?;
        Ok(Arc::new(storage))
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn device(&self) -> Device {
        self.device
    }

    pub fn len(&self) -> usize {
        lock(&self.span).len
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Keeps the elements that remain.
    pub fn resize(&self, len: usize) -> Result<()> {
        self.resize_if(len, |old| old != len)
    }

    pub(crate) fn grow(&self, len: usize) -> Result<()> {
        self.resize_if(len, |old| old < len)
    }

    fn resize_if(&self, len: usize, wanted: impl FnOnce(usize) -> bool) -> Result<()> {
        let mut span = lock(&self.span);
        if wanted(span.len) {
            let buffer = (len > 0).then(|| Buffer::allocate(self.device, self.kind.dtype, len)).transpose()?;
            let resized = Span { buffer, len };
            let kept = Layout::contiguous(&[len.min(span.len)])?;
            if !kept.is_empty() {
                let whole = |span| View::new(self, span, 0, kept.clone());
                self.device.transfer(&whole(resized.clone())?, &whole(span.clone())?)?;
            }
            *span = resized;
        }
        Ok(())
    }

    /// Access for a primitive that only reads.
    pub(crate) fn read(&self) -> Result<Span> {
        Ok(lock(&self.span).clone())
    }

    /// Access for a primitive that writes, and may also read.
    pub(crate) fn write(&self) -> Result<Span> {
        self.read()
    }
}
