//! The caching allocator for device and pinned memory, since asking the driver is slow and freeing synchronises.
//!
//! Each stream of a card has a [`Heap`], and so has pinned memory. A block's stream may have it again at once, since
//! its work runs in order. If any other stream was used in the block's lifetime, the block first waits for that one.
//!
//! Before a heap grows past one and a half times its peak, it gives idle segments back. So do all heaps of a card
//! that is short, which is judged by what the driver calls free: WSL2 and Jetson page rather than refuse.
#![allow(unsafe_code)]

mod heap;
#[cfg(test)]
mod tests;

use crate::capture::{self, Scratch};
use crate::driver::{OUT_OF_MEMORY, call};
use crate::gpu::PerCard;
use crate::stream::{self, Event};
use crate::{Gpu, gpus};
use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE};
use heap::{BlockId, Heap, Span, block_size, segment_size};
use std::sync::{LazyLock, Mutex};
use th::{Backend, Error, Memory, Place, Result, lock};

/// A card is short when less than this part of it is free. That is left for libraries and other programs.
const RESERVED_PART: usize = 8;
/// A library that fails to start with less than this free is taken to have run out of memory.
const LIBRARY_BYTES: usize = 512 << 20;

/// The stream whose heap a device block is from; `None` for pinned memory.
type Owner = Option<usize>;

#[derive(Default)]
struct Heaps {
    by_stream: Vec<Heap>,
    /// Blocks that were freed, with their heap and the events that they wait for.
    waiting: Vec<(usize, BlockId, Vec<Event>)>,
    /// Bytes handed out: now, and at most so far.
    allocated: usize,
    peak: usize,
    /// What the heaps could hold before the card would be short, when the driver was last asked.
    ceiling: Option<usize>,
}

#[derive(Default)]
struct Pool(Mutex<Heaps>);

static POOLS: PerCard<Pool> = PerCard::new();
static PINNED: LazyLock<Pool> = LazyLock::new(Pool::default);

/// Bytes of one card's memory.
#[derive(Default)]
pub struct Statistics {
    pub allocated: usize,
    pub peak: usize,
    pub cached: usize,
}

struct Block {
    gpu: &'static Gpu,
    owner: Owner,
    id: BlockId,
    span: Span,
    born: u64,
}

// SAFETY: its heap gave it this span, and gets it back only after the drop.
unsafe impl Memory for Block {
    fn address(&self) -> usize {
        self.span.address
    }
}

impl Block {
    /// An event on each stream, other than its own, that may still be using it.
    fn uses_elsewhere(&self) -> Vec<Event> {
        let is_shared = self.owner.is_none() || th::device::allows_mixing();
        let cards = if is_shared { gpus().unwrap_or_default() } else { std::slice::from_ref(self.gpu) };
        let used = cards.iter().flat_map(|gpu| gpu.streams_used_since(self.born));
        let others = used.filter(|stream| stream.gpu.index != self.gpu.index || Some(stream.number()) != self.owner);
        // A stream that cannot record has lost its context, and its work with it.
        others.filter_map(|stream| stream.record().ok()).collect()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let events = if self.owner.is_some() && stream::is_alone() { Vec::new() } else { self.uses_elsewhere() };
        let (mut heaps, heap) = (lock(&self.gpu.pool_of(self.owner).0), self.owner.unwrap_or(0));
        heaps.allocated -= self.span.size;
        if events.is_empty() {
            heaps.by_stream[heap].give_back(self.id);
        } else {
            heaps.waiting.push((heap, self.id, events));
        }
    }
}

impl Heaps {
    #[inline]
    fn of(&mut self, owner: Owner) -> &mut Heap {
        let index = owner.unwrap_or(0);
        if index >= self.by_stream.len() {
            self.by_stream.resize_with(index + 1, Heap::default);
        }
        &mut self.by_stream[index]
    }

    fn held(&self) -> usize {
        self.by_stream.iter().map(Heap::held).sum()
    }

    /// Frees the blocks whose wait is over.
    fn reclaim(&mut self) {
        for (heap, id, _) in self.waiting.extract_if(.., |(_, _, events)| !events.iter().any(Event::is_pending)) {
            self.by_stream[heap].give_back(id);
        }
    }

    /// A block from the segments that are there, unless a new one would be better.
    #[inline]
    fn reuse(&mut self, owner: Owner, size: usize) -> Option<BlockId> {
        if !self.waiting.is_empty() {
            self.reclaim();
        }
        self.of(owner).take(size).or_else(|| {
            let is_short = self.ceiling.is_some_and(|ceiling| self.held() + segment_size(size) > ceiling);
            self.of(owner).borrow_unless_growing(size, is_short)
        })
    }

    #[inline]
    fn hand_out(&mut self, gpu: &'static Gpu, owner: Owner, id: BlockId) -> Box<dyn Memory> {
        let span = self.of(owner).span(id);
        capture::note(gpu, |capture| capture.scratch.add(span.addresses(), self.allocated));
        self.allocated += span.size;
        self.peak = self.peak.max(self.allocated);
        Box::new(Block { gpu, owner, id, span, born: stream::tick() })
    }
}

/// Page-locked host memory, which any card can copy without waiting.
pub fn pinned(bytes: usize) -> Result<Box<dyn Memory>> {
    Gpu::current()?.block(bytes, None)
}

/// Bytes of pinned memory that were freed, and that a card has yet to finish with.
pub(crate) fn pinned_in_flight() -> usize {
    let heaps = lock(&PINNED.0);
    heaps.waiting.iter().map(|&(heap, id, _)| heaps.by_stream[heap].span(id).size).sum()
}

/// Waits for every card that is in use, since one may be copying from another's memory.
fn drain_all() -> Result<()> {
    gpus()?.iter().filter(|gpu| gpu.is_open()).try_for_each(Gpu::drain)
}

// A pool is never locked while a stream is submitted, since launching what waits there may allocate or free.
impl Gpu {
    fn pool_of(&self, owner: Owner) -> &Pool {
        if owner.is_some() { POOLS.of(self) } else { &PINNED }
    }

    #[inline]
    pub(crate) fn block(&'static self, bytes: usize, owner: Owner) -> Result<Box<dyn Memory>> {
        let (size, mut heaps) = (block_size(bytes), lock(&self.pool_of(owner).0));
        if owner.is_some() && heaps.allocated + size > self.most_allocated {
            drop(heaps);
            return Err(self.shortage(bytes));
        }
        match heaps.reuse(owner, size) {
            Some(id) => Ok(heaps.hand_out(self, owner, id)),
            None => {
                drop(heaps);
                self.block_in_new_segment(bytes, owner)
            }
        }
    }

    /// Has `queue` add launches that use a stream's scratch space, if that is free. It counts as allocated for a moment.
    #[inline]
    pub(crate) fn if_free(&self, stream: usize, scratch: &Scratch, queue: impl FnOnce()) -> bool {
        let mut heaps = (!scratch.blocks.is_empty()).then(|| lock(&POOLS.of(self).0));
        if let Some(heaps) = &mut heaps {
            if !heaps.of(Some(stream)).lend(&scratch.blocks, scratch.peak) {
                return false;
            }
            heaps.peak = heaps.peak.max(heaps.allocated + scratch.peak);
        }
        queue();
        true
    }

    #[cold]
    fn block_in_new_segment(&'static self, bytes: usize, owner: Owner) -> Result<Box<dyn Memory>> {
        let (pool, size) = (self.pool_of(owner), block_size(bytes));
        let surplus = lock(&pool.0).of(owner).make_way(size);
        self.free_segments(owner, surplus)?;
        if owner.is_some() && self.survey(owner, size)? && !heap::is_small(size) {
            self.release(owner)?;
        }
        let mut segment = self.ask_driver(owner, segment_size(size))?;
        if segment.is_none() {
            self.release(owner)?;
            segment = self.ask_driver(owner, size)?;
        }
        let mut heaps = lock(&pool.0);
        let heap = heaps.of(owner);
        if let Some(id) = segment.map(|segment| heap.grow(segment, size)).or_else(|| heap.borrow(size)) {
            return Ok(heaps.hand_out(self, owner, id));
        }
        drop(heaps);
        Err(owner
            .map_or(Error::OutOfMemory { place: Place::Host, wanted: bytes, free: None }, |_| self.shortage(bytes)))
    }

    /// Notes what the card has left, and tells whether a segment for a block of this size would leave it short.
    fn survey(&self, owner: Owner, size: usize) -> Result<bool> {
        let ((free, total), mut heaps) = (self.driver_memory()?, lock(&POOLS.of(self).0));
        let reserve = total / RESERVED_PART;
        let ceiling = (heaps.held() + free).saturating_sub(reserve);
        heaps.ceiling = Some(ceiling);
        heaps.of(owner).most_stranded = Some(reserve);
        th::device::set_capacity((th::live_bytes(true) + ceiling).saturating_sub(heaps.allocated));
        Ok(free < segment_size(size) + reserve)
    }

    fn ask_driver(&self, owner: Owner, size: usize) -> Result<Option<Span>> {
        if owner.is_some() && self.imitated.is_some() && size > self.driver_memory()?.0 {
            return Ok(None);
        }
        let (api, mut address) = (&self.driver.api, 0u64);
        self.bind()?;
        // SAFETY: either call writes only an address to its argument.
        let status = unsafe {
            match owner {
                Some(_) => (api.cuMemAlloc_v2)(&mut address, size),
                None => (api.cuMemHostAlloc)(
                    (&raw mut address).cast(),
                    size,
                    CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP,
                ),
            }
        };
        if status == OUT_OF_MEMORY {
            return Ok(None);
        }
        self.driver.check("an allocation", status).map(|()| Some(Span { address: address as usize, size }))
    }

    fn free_segments(&self, owner: Owner, segments: Vec<Span>) -> Result<()> {
        if !segments.is_empty() {
            drain_all().and_then(|()| self.bind())?;
        }
        // SAFETY: no heap holds the segments, and all work that used them has finished.
        segments.into_iter().try_for_each(|Span { address, .. }| unsafe {
            match owner {
                Some(_) => call!(self.driver, cuMemFree_v2(address as u64)),
                None => call!(self.driver, cuMemFreeHost(address as _)),
            }
        })
    }

    /// Gives back every idle segment of the pool that `owner` is in.
    fn release(&self, owner: Owner) -> Result<()> {
        drain_all()?;
        let mut heaps = lock(&self.pool_of(owner).0);
        heaps.reclaim();
        let idle = heaps.by_stream.iter_mut().flat_map(|heap| heap.shed(usize::MAX)).collect();
        drop(heaps);
        self.free_segments(owner, idle)
    }

    /// The error for a card that lacks the room for so many bytes, or for an unknown number if that is 0.
    pub(crate) fn shortage(&self, wanted: usize) -> Error {
        Error::OutOfMemory { place: self.place(), wanted, free: self.driver_memory().ok().map(|(free, _)| free) }
    }

    /// Runs something that takes this card's memory from the driver. If it fails, the cache gives way for a second try.
    pub(crate) fn with_room(&self, mut attempt: impl FnMut() -> Result<()>) -> Result<()> {
        let mut here = || self.bind().and_then(|()| attempt());
        here().or_else(|_| self.release(Some(0)).and_then(|()| here()))
    }

    /// Starts a library. They have several ways to say that memory ran out, so that is judged by what is free.
    pub fn start_library(&self, create: impl FnMut() -> Result<()>) -> Result<()> {
        self.with_room(create).or_else(|error| {
            let (free, _) = self.driver_memory()?;
            let cause = format!("{error}, with {free} bytes free on {}", self.place());
            crate::log!("{cause}");
            Err(if free < LIBRARY_BYTES { self.shortage(0) } else { Error::Device(cause) })
        })
    }

    /// Gives the idle segments of this card, and those of pinned memory, back to the driver.
    pub fn empty_cache(&self) -> Result<()> {
        self.release(Some(0)).and_then(|()| self.release(None))
    }

    pub fn statistics(&self) -> Statistics {
        let heaps = lock(&POOLS.of(self).0);
        Statistics { allocated: heaps.allocated, peak: heaps.peak, cached: heaps.held() - heaps.allocated }
    }

    /// Starts the peak of [`Self::statistics`] again from what is allocated now.
    pub fn reset_peak(&self) {
        let mut heaps = lock(&POOLS.of(self).0);
        heaps.peak = heaps.allocated;
    }

    /// Free and total bytes, as the driver sees them.
    pub(crate) fn driver_memory(&self) -> Result<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        self.bind()?;
        // SAFETY: the call writes only to its arguments.
        unsafe { call!(self.driver, cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok(self.imitated.map_or((free, total), |model| model.memory(lock(&POOLS.of(self).0).held(), free)))
    }

    /// Free and total bytes. Cached blocks count as free.
    pub fn memory_usage(&self) -> Result<(usize, usize)> {
        self.driver_memory().map(|(free, total)| (free + self.statistics().cached, total))
    }
}
