//! Allocations, and how many bytes they hold.

use crate::{DType, Layout, Place, lock};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// An allocation, which is given back when dropped.
///
/// # Safety
/// The address is that of as many bytes as were asked for, aligned for any element, until it is dropped.
#[allow(unsafe_code)]
pub unsafe trait Memory: Send + Sync {
    fn address(&self) -> usize;
}

static LIVE: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];
static PEAK: [AtomicUsize; 2] = [AtomicUsize::new(0), AtomicUsize::new(0)];

/// Bytes held by all buffers of one side. Lua's collector cannot see them, so it is paced by this.
pub fn live_bytes(cuda: bool) -> usize {
    LIVE[usize::from(cuda)].load(Relaxed)
}

/// The most that [`live_bytes`] has been since this was last called for that side.
pub fn take_peak_bytes(cuda: bool) -> usize {
    PEAK[usize::from(cuda)].swap(live_bytes(cuda), Relaxed)
}

pub(crate) struct Buffer {
    pub address: usize,
    /// How much of the memory a collection could give back: all of it, or none if it is borrowed.
    pub bytes: usize,
    pub packed: PackedCache,
    live: &'static AtomicUsize,
    _memory: Box<dyn Memory>,
}

impl Buffer {
    pub fn new(place: Place, memory: Box<dyn Memory>, bytes: usize) -> Arc<Self> {
        let side = usize::from(place != Place::Host);
        let (live, peak) = (&LIVE[side], &PEAK[side]);
        let now = live.fetch_add(bytes, Relaxed) + bytes;
        if now > peak.load(Relaxed) {
            peak.fetch_max(now, Relaxed);
        }
        Arc::new(Self { address: memory.address(), bytes, packed: PackedCache::default(), live, _memory: memory })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.live.fetch_sub(self.bytes, Relaxed);
    }
}

/// Some elements of a buffer. Only an empty span may lack one.
#[derive(Clone, Default)]
pub(crate) struct Span {
    pub buffer: Option<Arc<Buffer>>,
    pub start: usize,
    pub len: usize,
}

impl Span {
    /// Where `len` elements from `offset` on are, if the span has them.
    #[inline]
    pub fn address(&self, dtype: DType, offset: usize, len: usize) -> Option<usize> {
        let buffer = self.buffer.as_ref().filter(|_| offset.saturating_add(len) <= self.len)?;
        Some(buffer.address + (self.start + offset) * dtype.width())
    }
}

/// The name of a way to pack weights, and a number that tells its variants apart.
pub type Packing = (&'static str, usize);

/// A packing, and the address and layout of what was packed.
pub(crate) type PackedKey = (Packing, usize, Layout);

/// A packed copy.
pub(crate) type Packed = (Span, DType, Layout);

/// The packed-weight cache: copies of parts of a buffer in a kernel's own layout, until the buffer is next written.
///
/// A copy is kept from its second use on, since in training most weights are used once between updates.
/// It holds at most [`Self::MOST`] entries; one more, and all are forgotten.
#[derive(Default)]
pub(crate) struct PackedCache {
    /// Set while every write to the buffer is known, and is preceded by [`Self::reset`].
    enabled: AtomicBool,
    /// Spares writes the lock.
    in_use: AtomicBool,
    entries: Mutex<FxHashMap<PackedKey, Option<Packed>>>,
}

impl PackedCache {
    /// Far more than there are layers in one flat vector of parameters.
    const MOST: usize = 4096;

    #[inline]
    pub fn reset(&self, enabled: bool) {
        self.enabled.store(enabled, Relaxed);
        if self.in_use.load(Relaxed) {
            self.in_use.store(false, Relaxed);
            lock(&self.entries).clear();
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled.load(Relaxed)
    }

    /// `Some(None)` if the copy was made before, and not kept.
    pub fn get(&self, key: &PackedKey) -> Option<Option<Packed>> {
        lock(&self.entries).get(key).cloned()
    }

    pub fn insert(&self, key: PackedKey, copy: Option<Packed>) {
        let mut entries = lock(&self.entries);
        if entries.len() >= Self::MOST {
            entries.clear();
        }
        entries.insert(key, copy);
        self.in_use.store(true, Relaxed);
    }
}
