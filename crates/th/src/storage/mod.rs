//! A run of elements on one device.
//!
//! A private storage, a Cuda one that only our ops on its own thread can reach, holds the op queue's [values](contents).
//! Any other holds a buffer. An access gives a counted reference to that, and growing swaps it, so a race between
//! threads may see stale values but never freed memory.

mod borrowed;
mod confined;
mod contents;
mod mirror;

pub use borrowed::Sharing;
pub(crate) use contents::Contents;
pub use mirror::Mirror;

use crate::buffer::{Buffer, Memory, Span};
use crate::exec::call_log;
use crate::view::bytes_in;
use crate::{DType, Device, Kind, Layout, Place, Result, ViewMut, context, ensure, lock};
use confined::Confined;
use std::cell::RefMut;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

/// A source of host memory, such as the page-locked kind.
#[derive(Clone, Copy)]
pub struct Allocator(pub fn(usize) -> Result<Box<dyn Memory>>);

type Allocate = Box<dyn Fn(usize) -> Result<Box<dyn Memory>> + Send + Sync>;

/// Where a storage's elements come from. Only the first three kinds can be resized.
enum Source {
    Device,
    Allocator(Allocator),
    /// An allocator of C's.
    Foreign(Allocate),
    /// A mapped file, or memory that is not ours.
    Borrowed,
    /// Part of another storage, which is no window itself. Each access goes through that one's accessor.
    Window(Arc<Storage>),
}

pub struct Storage {
    kind: Kind,
    device: Device,
    source: Source,
    mirror: OnceLock<Arc<dyn Mirror>>,
    /// Which of the next two has the elements.
    is_private: AtomicBool,
    contents: Confined,
    span: Mutex<Span>,
}

/// The room for `len` elements, where there was `capacity`. It changes by a factor, so that many small steps take
/// linear time.
fn capacity_for(len: usize, capacity: usize) -> usize {
    match len {
        _ if len > capacity => len.max(capacity + capacity / 4),
        _ if len < capacity / 2 => len,
        _ => capacity,
    }
}

impl Storage {
    fn over(dtype: DType, device: Device, source: Source, span: Span) -> Self {
        let kind = Kind { dtype, cuda: device.place() != Place::Host };
        // What an op makes for itself while it is launched takes no part in the queue.
        let is_private = (kind.cuda && matches!(source, Source::Device) && !context::is_launching()).into();
        let contents = Confined::new(Contents::new(device, dtype));
        Self { kind, device, source, mirror: OnceLock::new(), is_private, contents, span: span.into() }
    }

    /// The elements of a span, as a storage that cannot be resized.
    pub(crate) fn of_span(dtype: DType, device: Device, span: Span) -> Arc<Self> {
        Arc::new(Self::over(dtype, device, Source::Borrowed, span))
    }

    /// The elements start with unspecified values.
    pub fn new(dtype: DType, device: Device, len: usize) -> Result<Arc<Self>> {
        let storage = Arc::new(Self::over(dtype, device, Source::Device, Span::default()));
        match storage.contents() {
            Some(mut contents) => {
                contents.resize(len, len).map(|()| call_log::note_storage(storage.identity(), dtype, device, len))?
            }
            None => storage.resize(len)?,
        }
        Ok(storage)
    }

    /// Like [`Self::new`], on the host.
    pub fn with_allocator(dtype: DType, allocator: Allocator, len: usize) -> Result<Arc<Self>> {
        let storage = Self::over(dtype, crate::cpu::HOST, Source::Allocator(allocator), Span::default());
        storage.resize(len).map(|()| Arc::new(storage))
    }

    /// Like [`Self::new`] on the host, except that its first buffer is the allocator's, which gives ordinary memory.
    pub fn starting_with(dtype: DType, allocator: Allocator, len: usize) -> Result<Arc<Self>> {
        let span = lock(&Self::with_allocator(dtype, allocator, len)?.span).clone();
        Ok(Arc::new(Self::over(dtype, crate::cpu::HOST, Source::Device, span)))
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

    #[inline]
    pub(crate) fn is_window(&self) -> bool {
        matches!(self.source, Source::Window(_))
    }

    /// A number that no other storage has while this one lives.
    #[inline]
    pub fn identity(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    #[inline]
    pub fn device(&self) -> Device {
        self.device
    }

    pub fn len(&self) -> usize {
        self.contents().map_or_else(|| lock(&self.span).len, |contents| contents.len())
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
        // Spare room is not worth running out of memory for.
        let with_room = |old: usize, resize: &mut dyn FnMut(usize) -> Result<()>| match capacity_for(len, old) {
            capacity if capacity > len => resize(capacity).or_else(|_| resize(len)),
            _ => resize(len),
        };
        if let Some(mut contents) = self.contents() {
            let (old, capacity) = (contents.len(), contents.capacity());
            return if wanted(old) {
                call_log::abandon();
                with_room(capacity, &mut |capacity| contents.resize(len, capacity))
            } else {
                Ok(())
            };
        }
        let mut span = lock(&self.span);
        if !wanted(span.len) {
            return Ok(());
        }
        let resizable = !matches!(self.source, Source::Borrowed | Source::Window(_));
        ensure!(resizable, "a storage over a file, a pointer or another storage is not resizable");
        let old = span.buffer.as_ref().map_or(0, |buffer| buffer.bytes / self.kind.dtype.width());
        with_room(old, &mut |capacity| {
            if capacity != old || len == 0 {
                span.buffer = self.reallocated(&span, if len == 0 { 0 } else { capacity })?;
            }
            span.len = len;
            Ok(())
        })
    }

    /// A new buffer that starts with as much of a span as fits.
    fn reallocated(&self, old: &Span, capacity: usize) -> Result<Option<Arc<Buffer>>> {
        let (dtype, device) = (self.kind.dtype, self.device);
        let bytes = bytes_in(dtype, capacity)?;
        let span = |memory| Span { buffer: Some(Buffer::new(device.place(), memory, bytes)), start: 0, len: capacity };
        let new = match &self.source {
            Source::Allocator(Allocator(allocate)) if capacity > 0 => span(allocate(bytes)?),
            Source::Foreign(allocate) if capacity > 0 => span(allocate(bytes)?),
            _ => Span::allocate(device, dtype, capacity)?,
        };
        if let kept @ 1.. = capacity.min(old.len) {
            let start = |span: &Span| span.clone().view(device, dtype, 0, Layout::vector(kept));
            device.transfer(&ViewMut(start(&new)?), &start(old)?)?;
        }
        Ok(new.buffer)
    }

    /// Whether only our ops, on one thread, can reach the memory, so that its format and its address may change.
    #[inline]
    pub fn is_private(&self) -> bool {
        self.is_private.load(Ordering::Relaxed)
    }

    /// Those of a private storage.
    #[inline]
    pub(crate) fn contents(&self) -> Option<RefMut<'_, Contents>> {
        self.is_private().then(|| self.contents.borrow())
    }

    /// Takes the storage out of the op queue for good, since a pointer, a window or another thread can now reach it.
    pub fn publish(&self) -> Result<()> {
        let Some(mut contents) = self.contents() else { return Ok(()) };
        let len = contents.len();
        let span = contents.write(len)?;
        span.buffer.iter().for_each(|buffer| buffer.packed.reset(false));
        *lock(&self.span) = Span { len, ..span };
        self.is_private.store(false, Ordering::Relaxed);
        contents.resize(0, 0)
    }

    /// At least the first `end` elements, if it has them, for a primitive that only reads.
    #[inline]
    pub(crate) fn read(&self, end: usize) -> Result<Span> {
        self.access(|contents| contents.read(end))
    }

    /// The same for a primitive that writes, and may also read.
    #[inline]
    pub(crate) fn write(&self, end: usize) -> Result<Span> {
        self.access(|contents| contents.write(end))
    }

    /// Lends the elements of a host storage for a moment, which is cheaper than a counted reference to them.
    #[inline]
    pub(crate) fn with_host_span<R>(&self, access: impl FnOnce(&Span) -> Option<R>) -> Option<R> {
        match self.source {
            _ if self.kind.cuda => None,
            Source::Window(_) => access(&self.write(0).ok()?),
            _ => access(&lock(&self.span)),
        }
    }

    /// Whether it is ordinary host memory.
    #[inline]
    pub(crate) fn is_pageable(&self) -> bool {
        !self.kind.cuda && matches!(self.source, Source::Device)
    }

    #[inline(always)]
    fn access(&self, private: impl FnOnce(&mut Contents) -> Result<Span>) -> Result<Span> {
        if let Some(mut contents) = self.contents() {
            return private(&mut contents).map(|span| Span { len: span.len.min(contents.len()), ..span });
        }
        let own = lock(&self.span).clone();
        let Source::Window(base) = &self.source else { return Ok(own) };
        // The base may have shrunk since.
        let Span { buffer, len, .. } = lock(&base.span).clone();
        let start = own.start.min(len);
        Ok(Span { buffer, start, len: own.len.min(len - start) })
    }
}
