//! The devices behind the Cuda classes: which is current, and which may touch each other's memory.

use super::Device;
use crate::{Place, Result, context, invalid};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};

static ACCELERATORS: OnceLock<Vec<Device>> = OnceLock::new();

/// Supplies the devices behind the Cuda classes. The first call in a process counts.
pub fn install(devices: Vec<Device>) {
    ACCELERATORS.get_or_init(|| devices);
}

pub fn accelerators() -> &'static [Device] {
    ACCELERATORS.get().map_or(&[], Vec::as_slice)
}

/// The device behind the Cuda classes that has this index.
pub fn accelerator(index: usize) -> Result<Device> {
    accelerators().get(index).copied().ok_or_else(|| match accelerators().len() {
        0 => invalid!("Cuda types need `require 'cutorch'`"),
        count => invalid!("invalid device {}, expected 1 to {count}", index.wrapping_add(1) as isize),
    })
}

/// The index of this thread's current accelerator.
pub fn current() -> usize {
    context::device()
}

pub fn set_current(index: usize) -> Result<()> {
    accelerator(index).map(|_| context::set_device(index))
}

/// Tells whether the GPU with the first index reaches the memory of the second.
pub type Reach = fn(usize, usize) -> bool;

/// Set if an op may mix the tensors of such GPUs.
static REACH: Mutex<Option<Reach>> = Mutex::new(None);
/// Spares each launch the lock.
static IS_MIXING: AtomicBool = AtomicBool::new(false);

pub fn allow_mixing(reaches: Option<Reach>) {
    *crate::lock(&REACH) = reaches;
    IS_MIXING.store(reaches.is_some(), Ordering::Relaxed);
}

#[inline]
pub fn allows_mixing() -> bool {
    IS_MIXING.load(Ordering::Relaxed)
}

/// Whether an op that runs at one place may touch memory at another.
pub(crate) fn reaches(from: Place, to: Place) -> bool {
    match (from, to) {
        _ if from == to => true,
        (Place::Cuda(from), Place::Cuda(to)) => crate::lock(&REACH).is_some_and(|reaches| reaches(from, to)),
        _ => false,
    }
}

static CAPACITY: AtomicUsize = AtomicUsize::new(usize::MAX);

/// The bytes of Cuda storages at which a card would be short of memory, as its allocator last judged.
#[inline]
pub fn capacity() -> usize {
    CAPACITY.load(Ordering::Relaxed)
}

pub fn set_capacity(bytes: usize) {
    CAPACITY.store(bytes, Ordering::Relaxed);
}
