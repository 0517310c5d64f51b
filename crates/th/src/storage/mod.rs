//! A run of elements on one device.
//!
//! Memory is reached only through [`Storage::read`] and [`Storage::write`]. Each gives a counted
//! reference to the buffer, and growing swaps the buffer, so a race between threads may see stale
//! values but never freed memory.
//!
//! That rule lets a private storage, a Cuda one that only its own thread can reach, keep secrets: a [`hidden`]
//! layout, [`derived`] tensors, and a [waiting op](deferral). The accessors settle all three.

mod borrowed;
mod derived;
mod hidden;
mod mirror;

pub use borrowed::Sharing;
pub use derived::Recipe;
pub use hidden::Planes;
pub use mirror::Mirror;

use crate::{DType, Device, Kind, Layout, Place, Result, View, deferral, ensure, invalid, lock};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// An allocation, which is given back when dropped.
pub trait Memory: Send + Sync {
    fn address(&self) -> usize;
}

static LIVE: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];
static PEAK: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];

/// Bytes held by all storages of one side. Lua's collector cannot see them, so it is paced by this.
pub fn live_bytes(cuda: bool) -> usize {
    LIVE[usize::from(cuda)].load(Ordering::Relaxed)
}

/// The most that [`live_bytes`] has been since this was last called for that side.
pub fn take_peak_bytes(cuda: bool) -> usize {
    PEAK[usize::from(cuda)].swap(live_bytes(cuda), Ordering::Relaxed)
}

pub(crate) struct Buffer {
    pub address: usize,
    bytes: usize,
    live: &'static AtomicUsize,
    _memory: Box<dyn Memory>,
}

impl Buffer {
    /// `bytes` is how much of the memory a collection could give back.
    fn new(device: Device, memory: Box<dyn Memory>, bytes: usize) -> Arc<Self> {
        let side = usize::from(device.place() != Place::Host);
        let live = &LIVE[side];
        PEAK[side].fetch_max(live.fetch_add(bytes, Ordering::Relaxed) + bytes, Ordering::Relaxed);
        Arc::new(Self { address: memory.address(), bytes, live, _memory: memory })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.live.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

fn bytes_in(dtype: DType, len: usize) -> Result<usize> {
    let bytes = len.checked_mul(dtype.width()).filter(|&bytes| bytes <= isize::MAX as usize);
    bytes.ok_or_else(|| invalid!("a storage of {len} elements is too large"))
}

/// A buffer, and which of its elements the storage has. Only an empty storage may lack a buffer.
#[derive(Clone, Default)]
pub(crate) struct Span {
    pub buffer: Option<Arc<Buffer>>,
    pub start: usize,
    pub len: usize,
}

/// A source of host memory, such as the page-locked kind.
#[derive(Clone, Copy)]
pub struct Allocator(pub fn(usize) -> Result<Box<dyn Memory>>);

/// Where a storage's elements come from. Only the first three kinds can be resized.
enum Source {
    Device,
    Allocator(Allocator),
    /// An allocator of C's.
    Foreign(borrowed::Allocate),
    /// A mapped file, or memory that is not ours.
    Borrowed,
    /// Part of another storage, which is no window itself. Each access goes through that one's accessor.
    Window(Arc<Storage>),
}

/// A storage has one kind or the other.
#[derive(Default)]
struct Secrets {
    hidden: Option<hidden::Hidden>,
    derived: derived::Derived,
}

pub struct Storage {
    kind: Kind,
    device: Device,
    source: Source,
    mirror: OnceLock<Arc<dyn Mirror>>,
    span: Mutex<Span>,
    private: AtomicBool,
    /// Spares the accessors a lock.
    has_secrets: AtomicBool,
    /// Locked before `span`.
    secrets: Mutex<Secrets>,
}

impl Storage {
    fn over(dtype: DType, device: Device, source: Source, span: Span) -> Self {
        let kind = Kind { dtype, cuda: device.place() != Place::Host };
        let private = AtomicBool::new(kind.cuda && matches!(source, Source::Device) && !crate::plain());
        let (has_secrets, secrets) = Default::default();
        Self { kind, device, source, mirror: OnceLock::new(), span: Mutex::new(span), private, has_secrets, secrets }
    }

    /// The elements start with unspecified values.
    pub fn new(dtype: DType, device: Device, len: usize) -> Result<Arc<Self>> {
        let storage = Self::over(dtype, device, Source::Device, Span::default());
        storage.resize(len).map(|()| Arc::new(storage))
    }

    /// Like [`Self::new`], on the host.
    pub fn with_allocator(dtype: DType, allocator: Allocator, len: usize) -> Result<Arc<Self>> {
        let storage = Self::over(dtype, crate::cpu::HOST, Source::Allocator(allocator), Span::default());
        storage.resize(len).map(|()| Arc::new(storage))
    }

    /// A storage whose elements are `len` of this one's, or all that follow `start`.
    pub fn window(self: &Arc<Self>, start: usize, len: Option<usize>) -> Result<Arc<Self>> {
        let whole = self.len();
        ensure!(start < whole, "offset {} out of bounds of a storage of {whole}", start.wrapping_add(1) as isize);
        let len = len.unwrap_or(whole - start);
        ensure!((1..=whole - start).contains(&len), "size {len} out of bounds, expected 1 to {}", whole - start);
        let (base, own_start) = self.base();
        base.publish()?;
        let span = Span { buffer: None, start: own_start + start, len };
        Ok(Arc::new(Self::over(self.kind.dtype, self.device, Source::Window(base.clone()), span)))
    }

    /// The same elements as a storage of another device, for exposed memory that both can reach.
    pub fn seen_from(self: &Arc<Self>, device: Device) -> Arc<Self> {
        let (base, start) = self.base();
        let span = Span { buffer: None, start, len: self.len() };
        Arc::new(Self::over(self.kind.dtype, device, Source::Window(base.clone()), span))
    }

    /// The storage that owns the elements, and where this one starts in it.
    pub(crate) fn base(self: &Arc<Self>) -> (&Arc<Self>, usize) {
        if let Source::Window(base) = &self.source { (base, lock(&self.span).start) } else { (self, 0) }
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
        self.resize_mirrored(len, |old| old != len)
    }

    pub(crate) fn grow(&self, len: usize) -> Result<()> {
        self.resize_mirrored(len, |old| old < len)
    }

    fn resize_if(&self, len: usize, wanted: impl Fn(usize) -> bool) -> Result<()> {
        if self.kind.cuda && wanted(self.len()) {
            self.settle(true)?;
        }
        let mut span = lock(&self.span);
        if wanted(span.len) {
            let resized = Span { buffer: self.allocate(len)?, start: 0, len };
            let kept = Layout::contiguous(&[len.min(span.len)])?;
            if !kept.is_empty() {
                let whole = |span| View::new(self, span, 0, kept.clone());
                self.device.transfer(&crate::ViewMut(whole(resized.clone())?), &whole(span.clone())?)?;
            }
            *span = resized;
        }
        Ok(())
    }

    fn allocate(&self, len: usize) -> Result<Option<Arc<Buffer>>> {
        let bytes = bytes_in(self.kind.dtype, len)?;
        let memory = match self.source {
            Source::Borrowed | Source::Window(_) => {
                return Err(invalid!("a storage over a file, a pointer or another storage is not resizable"));
            }
            _ if len == 0 => return Ok(None),
            Source::Device => self.device.allocate(bytes)?,
            Source::Allocator(Allocator(allocate)) => allocate(bytes)?,
            Source::Foreign(ref allocate) => allocate(bytes)?,
        };
        Ok(Some(Buffer::new(self.device, memory, bytes)))
    }

    /// Access for a primitive that only reads.
    #[inline]
    pub(crate) fn read(&self) -> Result<Span> {
        self.settle(false)?;
        self.access(Self::read)
    }

    /// Access for a primitive that writes, and may also read.
    #[inline]
    pub(crate) fn write(&self) -> Result<Span> {
        self.settle(true)?;
        self.access(Self::write)
    }

    /// Whether the memory came from the device's own allocator.
    #[inline]
    pub(crate) fn is_of_its_device(&self) -> bool {
        matches!(self.source, Source::Device)
    }

    pub fn is_private(&self) -> bool {
        self.private.load(Ordering::Relaxed)
    }

    /// Ends the storage's secrets for good, since a pointer, a window or another thread can now reach it.
    pub fn publish(&self) -> Result<()> {
        self.settle(true).map(|()| self.private.store(false, Ordering::Relaxed))
    }

    #[inline]
    fn has_secrets(&self) -> bool {
        self.has_secrets.load(Ordering::Acquire)
    }

    fn with_secrets<R>(&self, body: impl FnOnce(&mut Secrets) -> R) -> R {
        let mut secrets = lock(&self.secrets);
        let result = body(&mut secrets);
        self.has_secrets.store(secrets.hidden.is_some() || !secrets.derived.is_empty(), Ordering::Release);
        result
    }

    /// Makes the buffer hold what the storage is said to hold.
    #[inline]
    fn settle(&self, writing: bool) -> Result<()> {
        if !self.kind.cuda {
            return Ok(());
        }
        deferral::flush()?;
        if self.has_secrets() { self.settle_secrets(writing) } else { Ok(()) }
    }

    #[cold]
    fn settle_secrets(&self, writing: bool) -> Result<()> {
        self.with_secrets(|secrets| {
            if writing {
                secrets.derived.clear();
            }
            self.reveal(secrets)
        })
    }

    #[inline(always)]
    fn access(&self, accessor: fn(&Self) -> Result<Span>) -> Result<Span> {
        let own = lock(&self.span).clone();
        if let Source::Window(base) = &self.source { Self::through(base, own, accessor) } else { Ok(own) }
    }

    #[cold]
    fn through(base: &Self, own: Span, accessor: fn(&Self) -> Result<Span>) -> Result<Span> {
        // The base may have shrunk since.
        let Span { buffer, len, .. } = accessor(base)?;
        let start = own.start.min(len);
        Ok(Span { buffer, start, len: own.len.min(len - start) })
    }
}
