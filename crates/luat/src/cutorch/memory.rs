//! How much memory is in use, and the two kinds of host memory that a GPU shares: pinned and managed.

use signature::{Library, Output, Shared, args::*, define};
use std::collections::BTreeMap;
use std::sync::Mutex;
use th::cpu::HOST;
use th::{Allocator, Family, Memory, Result, Tensor, device, ensure, lock};
use thc::memory::Statistics;
use thc::{Gpu, card, current_card, flushed_card};

pub fn define(library: &mut Library) {
    define! { library, Family::All;
        "getMemoryUsage"(device: Position = device::current()) => usage(flushed_card(device)?);
        "memoryStats"(device: Position = device::current()) => flushed_card(device).map(statistics);
        "resetPeakMemory"(device: Position = device::current()) =>
            flushed_card(device).map(|card| card.into_iter().for_each(Gpu::reset_peak));
        "emptyCache"() => flushed_card(device::current())?.map_or(Ok(()), Gpu::empty_cache);
        "isCachingAllocatorEnabled"() => Ok(card(0)?.is_some());
        "allocators"() => Ok((Shared::new(Allocator(pinned)), Shared::new(Allocator(managed))));
        "isManagedPtr"(address: usize) => is_managed(address);
        "onSide"(storage: AnyStorage, cuda: bool) => {
            let whole = Tensor::whole(storage)?;
            ensure!(is_managed(whole.expose()?)?, "expected a tensor in managed memory");
            Ok(storage.seen_from(th::Kind { cuda, ..storage.kind() }.device()?))
        };
    }
}

/// Free and total bytes.
pub fn usage(card: Option<&Gpu>) -> Result<(usize, usize)> {
    card.map_or_else(|| Ok(crate::system::memory()), Gpu::memory_usage)
}

fn statistics(card: Option<&Gpu>) -> Output {
    let stand_in = || Statistics { allocated: th::live_bytes(true), ..Statistics::default() };
    let Statistics { allocated, peak, cached } = card.map_or_else(stand_in, Gpu::statistics);
    let fields =
        [("allocated", allocated), ("peak", peak), ("cached", cached), ("transferred", th::ops::transferred_bytes())];
    Output::Record(fields.map(|(name, bytes)| (name, bytes.into())).into())
}

fn pinned(bytes: usize) -> Result<Box<dyn Memory>> {
    if current_card()?.is_some() { thc::memory::pinned(bytes) } else { HOST.allocate(bytes) }
}

/// The start and length of each block that emulates managed memory: the stand-in's, and the pinned ones that serve
/// where managed memory has no concurrent access.
static EMULATED_MANAGED: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

struct EmulatedManaged(Box<dyn Memory>);

// SAFETY: it is the memory that it wraps.
#[allow(unsafe_code)]
unsafe impl Memory for EmulatedManaged {
    fn address(&self) -> usize {
        self.0.address()
    }
}

impl Drop for EmulatedManaged {
    fn drop(&mut self) {
        lock(&EMULATED_MANAGED).remove(&self.address());
    }
}

fn managed(bytes: usize) -> Result<Box<dyn Memory>> {
    if current_card()?.is_some() && thc::managed::is_concurrent()? {
        return thc::managed::allocate(bytes);
    }
    let memory = pinned(bytes)?;
    lock(&EMULATED_MANAGED).insert(memory.address(), bytes);
    Ok(Box::new(EmulatedManaged(memory)))
}

fn is_managed(address: usize) -> Result<bool> {
    let is_emulated =
        lock(&EMULATED_MANAGED).range(..=address).next_back().is_some_and(|(start, len)| address - start < *len);
    Ok(is_emulated || current_card()?.is_some() && thc::managed::is_managed(address)?)
}
