//! Keeps freed device blocks for reuse, since asking the driver is slow and freeing synchronises.
//!
//! Keyed by size class. All work is on one stream, so a block can be handed out again while kernels
//! that use it are still queued. Bounded by the card's memory: when that runs out, the idle blocks
//! go back to the driver and the request is made once more.
#![allow(unsafe_code)]

use crate::Gpu;
use crate::driver::{OUT_OF_MEMORY, call};
use std::collections::BTreeMap;
use std::sync::Mutex;
use th::{Backend, Error, Memory, Result, lock};

#[derive(Default)]
pub struct Allocator {
    idle: Mutex<BTreeMap<usize, Vec<usize>>>,
}

impl Allocator {
    pub fn cached_bytes(&self) -> usize {
        lock(&self.idle).iter().map(|(size, blocks)| size * blocks.len()).sum()
    }
}

/// Rounds up by at most an eighth, and by at most 32 MiB, so that near sizes share blocks.
fn size_class(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 16).clamp(512, 32 << 20))
}

pub struct Block {
    gpu: &'static Gpu,
    address: usize,
    size: usize,
}

impl Memory for Block {
    fn address(&self) -> usize {
        self.address
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        lock(&self.gpu.allocator.idle).entry(self.size).or_default().push(self.address);
    }
}

impl Gpu {
    pub(crate) fn block(&'static self, bytes: usize) -> Result<Block> {
        let size = size_class(bytes.max(1));
        let mut address = lock(&self.allocator.idle).get_mut(&size).and_then(Vec::pop);
        if address.is_none() {
            address = self.ask_driver(size)?;
        }
        if address.is_none() {
            self.release_idle()?;
            address = self.ask_driver(size)?;
        }
        match address {
            Some(address) => Ok(Block { gpu: self, address, size }),
            None => Err(Error::OutOfMemory { place: self.place(), wanted: bytes, free: Some(self.memory_usage()?.0) }),
        }
    }

    fn ask_driver(&self, size: usize) -> Result<Option<usize>> {
        let mut address = 0;
        self.enter()?;
        // SAFETY: the call writes only to its argument.
        match unsafe { (self.driver.api.cuMemAlloc_v2)(&mut address, size) } {
            OUT_OF_MEMORY => Ok(None),
            status => self.driver.check("cuMemAlloc", status).map(|()| Some(address as usize)),
        }
    }

    fn release_idle(&self) -> Result<()> {
        let idle = std::mem::take(&mut *lock(&self.allocator.idle));
        self.synchronize()?;
        // SAFETY: no storage holds an idle block, and the kernels that used it have finished.
        idle.into_values().flatten().try_for_each(|address| unsafe { call!(self.driver, cuMemFree_v2(address as u64)) })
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
