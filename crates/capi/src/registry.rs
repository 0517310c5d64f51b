//! The objects that are known by an address, and the references to them that C or a script holds.
//!
//! Every address from outside is looked up here, so a wrong or stale one is an error. A twin takes its entry out as
//! it dies; other dead entries go when the table would grow.

use rustc_hash::{FxBuildHasher, FxHashMap};
use signature::{Object, WeakObject};
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};
use th::{Result, invalid};

struct Entry {
    object: WeakObject,
    /// It is negative for a while if C frees a tensor's reference to its storage before it replaces that storage.
    references: isize,
    /// Keeps the object alive while `references` is positive.
    held: Option<Object>,
}

static ENTRIES: RwLock<FxHashMap<usize, Entry>> = RwLock::new(FxHashMap::with_hasher(FxBuildHasher));

/// No object may die while this is held, since its twin would lock it again.
fn entries() -> RwLockWriteGuard<'static, FxHashMap<usize, Entry>> {
    ENTRIES.write().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the address.
pub fn enrol(address: usize, object: &Object) -> usize {
    let mut entries = entries();
    if entries.len() == entries.capacity() {
        entries.retain(|_, entry| entry.object.is_alive());
        let room = entries.len();
        entries.reserve(room);
    }
    entries.entry(address).or_insert_with(|| Entry { object: object.downgrade(), references: 0, held: None });
    address
}

pub(crate) fn remove(address: usize) {
    entries().remove(&address);
}

pub fn find(address: usize) -> Result<Object> {
    let entries = ENTRIES.read().unwrap_or_else(PoisonError::into_inner);
    let object = entries.get(&address).and_then(|entry| entry.object.upgrade());
    object.ok_or_else(|| invalid!("there is no object at {address:#x}: it was freed, or never made by torch"))
}

/// Changes the count of references, unless `allowed` refuses the present one.
fn count_if(address: usize, change: isize, allowed: fn(isize) -> bool) -> Option<Object> {
    let mut entries = entries();
    let entry = entries.get_mut(&address).filter(|entry| allowed(entry.references))?;
    let object = entry.object.upgrade()?;
    entry.references += change;
    entry.held = (entry.references > 0).then(|| object.clone());
    Some(object)
}

/// Adds references, or gives them back.
pub fn count(address: usize, change: isize) -> Result<Object> {
    count_if(address, change, |_| true).map_or_else(|| find(address), Ok)
}

/// Gives back a reference, if there is one.
pub fn release(address: usize) -> Option<Object> {
    count_if(address, -1, |references| references > 0)
}
