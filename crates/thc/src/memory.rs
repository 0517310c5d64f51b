//! Keeps freed blocks of device and of pinned memory for reuse, since asking the driver is slow and freeing
//! synchronises.
//!
//! Keyed by size class and, on a card, by the stream that was current when the block was allocated.
//! That stream may have it again at once, since its work runs in order. If any other stream was used
//! in the block's lifetime, the block first waits for that one to catch up. Bounded by the memory
//! there is: when that runs out, the idle blocks go back to the driver and the request is made once more.
#![allow(unsafe_code)]

use crate::driver::{OUT_OF_MEMORY, call};
use crate::stream::{self, Event};
use crate::{Gpu, gpus};
use cudarc::driver::sys::{CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE};
use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};
use th::{Backend, Error, Memory, Place, Result, lock};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Class {
    size: usize,
    /// The stream that owns a device block; `None` for pinned memory.
    stream: Option<usize>,
}

#[derive(Default)]
struct Blocks {
    idle: BTreeMap<Class, Vec<usize>>,
    waiting: Vec<(Class, usize, Vec<Event>)>,
    /// Bytes handed out: now, and at most so far.
    used: usize,
    peak: usize,
    /// Bytes that the driver has given us.
    held: usize,
}

#[derive(Default)]
pub struct Pool(Mutex<Blocks>);

static PINNED: LazyLock<Pool> = LazyLock::new(Pool::default);

/// Bytes of one card's memory.
#[derive(Default)]
pub struct Statistics {
    pub allocated: usize,
    pub peak: usize,
    pub cached: usize,
}

/// Rounds up by at most an eighth, and by at most 32 MiB, so that near sizes share blocks.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).clamp(512, 32 << 20))
}

struct Block {
    gpu: &'static Gpu,
    class: Class,
    address: usize,
    born: u64,
}

// SAFETY: the driver gave the address for this size, and gets it back only after the drop.
unsafe impl Memory for Block {
    fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // Any card may have been copying to or from pinned memory.
        let cards =
            if self.class.stream.is_some() { std::slice::from_ref(self.gpu) } else { gpus().unwrap_or_default() };
        let used = cards.iter().flat_map(|gpu| gpu.streams_used_since(self.born));
        let others = used.filter(|stream| Some(stream.number()) != self.class.stream);
        // A stream that cannot record has lost its context, and its work with it.
        let events: Vec<_> = others.filter_map(|stream| stream.record().ok()).collect();
        let mut blocks = lock(&self.gpu.pool_of(self.class).0);
        blocks.used -= self.class.size;
        if events.is_empty() {
            blocks.idle.entry(self.class).or_default().push(self.address);
        } else {
            blocks.waiting.push((self.class, self.address, events));
        }
    }
}

impl Blocks {
    fn reuse(&mut self, class: Class) -> Option<usize> {
        for (class, address, _) in self.waiting.extract_if(.., |(_, _, events)| !events.iter().any(Event::is_pending)) {
            self.idle.entry(class).or_default().push(address);
        }
        self.idle.get_mut(&class)?.pop()
    }
}

/// Page-locked host memory, which any card can copy without waiting.
pub fn pinned(bytes: usize) -> Result<Box<dyn Memory>> {
    Gpu::current()?.block(bytes, None)
}

/// Bytes of pinned memory that were freed, and that a card has yet to finish with.
pub(crate) fn pinned_in_flight() -> usize {
    lock(&PINNED.0).waiting.iter().map(|(class, ..)| class.size).sum()
}

impl Gpu {
    fn pool_of(&self, class: Class) -> &Pool {
        if class.stream.is_some() { &self.pool } else { &PINNED }
    }

    pub(crate) fn block(&'static self, bytes: usize, stream: Option<usize>) -> Result<Box<dyn Memory>> {
        let class = Class { size: size_class(bytes.max(1)), stream };
        let pool = self.pool_of(class);
        let mut address = lock(&pool.0).reuse(class);
        if address.is_none() {
            address = self.ask_driver(class)?;
        }
        if address.is_none() {
            self.release(pool)?;
            address = self.ask_driver(class)?;
        }
        let Some(address) = address else {
            let (place, free) =
                if stream.is_some() { (self.place(), Some(self.memory_usage()?.0)) } else { (Place::Host, None) };
            return Err(Error::OutOfMemory { place, wanted: bytes, free });
        };
        let mut blocks = lock(&pool.0);
        blocks.used += class.size;
        blocks.peak = blocks.peak.max(blocks.used);
        Ok(Box::new(Block { gpu: self, class, address, born: stream::tick() }))
    }

    fn ask_driver(&self, class: Class) -> Result<Option<usize>> {
        let (api, mut address) = (&self.driver.api, 0u64);
        self.bind()?;
        // SAFETY: either call writes only an address to its argument.
        let status = unsafe {
            match class.stream {
                Some(_) => (api.cuMemAlloc_v2)(&mut address, class.size),
                None => (api.cuMemHostAlloc)(
                    (&raw mut address).cast(),
                    class.size,
                    CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP,
                ),
            }
        };
        if status == OUT_OF_MEMORY {
            return Ok(None);
        }
        self.driver.check("an allocation", status)?;
        lock(&self.pool_of(class).0).held += class.size;
        Ok(Some(address as usize))
    }

    fn release(&self, pool: &Pool) -> Result<()> {
        let mut blocks = lock(&pool.0);
        gpus()?.iter().filter(|gpu| gpu.is_open()).try_for_each(Self::drain)?;
        self.bind()?;
        let idle = std::mem::take(&mut blocks.idle)
            .into_iter()
            .flat_map(|(class, all)| all.into_iter().map(move |address| (class, address)));
        for (class, address) in idle.chain(std::mem::take(&mut blocks.waiting).into_iter().map(|each| (each.0, each.1)))
        {
            blocks.held -= class.size;
            // SAFETY: no storage holds the block, and all work that used it has finished.
            unsafe {
                match class.stream {
                    Some(_) => call!(self.driver, cuMemFree_v2(address as u64)),
                    None => call!(self.driver, cuMemFreeHost(address as _)),
                }
            }?;
        }
        Ok(())
    }

    /// Starts a library, which takes its memory from the driver. The cache may hold all of it, and the libraries have
    /// several ways to say so, hence any failure gets a second try.
    pub fn start_library(&self, mut create: impl FnMut() -> Result<()>) -> Result<()> {
        create().or_else(|_| self.release(&self.pool).and_then(|()| create())).or_else(|error| {
            Err(Error::Device(format!("{error}, with {} bytes free on {}", self.memory_usage()?.0, self.place())))
        })
    }

    /// Gives the idle blocks of this card, and those of pinned memory, back to the driver.
    pub fn empty_cache(&self) -> Result<()> {
        self.release(&self.pool).and_then(|()| self.release(&PINNED))
    }

    pub fn statistics(&self) -> Statistics {
        let blocks = lock(&self.pool.0);
        Statistics { allocated: blocks.used, peak: blocks.peak, cached: blocks.held - blocks.used }
    }

    /// Starts the peak of [`Self::statistics`] again from what is allocated now.
    pub fn reset_peak(&self) {
        let mut blocks = lock(&self.pool.0);
        blocks.peak = blocks.used;
    }

    /// Free and total bytes. Cached blocks count as free.
    pub fn memory_usage(&self) -> Result<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        self.bind()?;
        // SAFETY: the call writes only to its arguments.
        unsafe { call!(self.driver, cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok((free + self.statistics().cached, total))
    }
}

#[cfg(test)]
mod tests {
    use super::size_class;

    #[test]
    fn size_classes_waste_little_and_are_their_own_class() {
        for bytes in (0..40).flat_map(|shift| [1 << shift, (1 << shift) + 1, 3 << shift, (7 << shift) + 5]) {
            let size = size_class(bytes);
            assert!(size >= bytes && size - bytes <= (bytes / 8).clamp(512, 32 << 20), "{bytes}");
            assert_eq!(size_class(size), size);
        }
    }
}
