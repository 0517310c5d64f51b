//! The Rust side of the C interface, whose headers and libraries are in `c/`. Nothing here calls Lua.
//!
//! C reads and writes the fields of `THFloatTensor` and its kin, so a tensor or a storage gets a twin of that layout
//! when its address is first asked for. The [`registry`] maps addresses back to objects, and counts C's references.
//! Every C function that does more than read a twin ends in [`dispatch`], which runs a row that Lua also has, or
//! one of [`rows`].
#![allow(unsafe_code)]

pub mod dispatch;
pub mod linking;
pub mod registry;
pub mod rows;
mod storage;
mod tensor;

use signature::Object;
use storage::StorageTwin;
use tensor::TensorTwin;
use th::Result;
use thc::current_card;

/// What C knows an object by: its twin, or an opaque number if it is neither a tensor nor a storage.
/// The twin of a private storage shows no data, so this costs no optimisation.
pub fn address(object: &Object) -> usize {
    match object {
        Object::Tensor(handle) => TensorTwin::of(handle).address(),
        Object::Storage(storage) => StorageTwin::of(storage).address(),
        Object::Shared(_) => registry::enrol(object.identity(), object),
    }
}

/// The same, for C that may touch the elements.
///
/// A Cuda storage is exposed for good: C keeps addresses in its own variables, across calls of ours and of Lua's.
pub fn expose(object: &Object) -> Result<usize> {
    let (cuda, storage) = match object {
        Object::Tensor(handle) => (handle.kind().cuda, handle.header().storage().cloned()),
        Object::Storage(storage) => (storage.kind().cuda, Some(storage.clone())),
        Object::Shared(_) => (false, None),
    };
    if let Some(storage) = storage {
        if storage.is_private() {
            th::Tensor::whole(&storage)?.expose()?;
        }
        StorageTwin::of(&storage).show(&storage);
    }
    if cuda {
        enter_device()?;
    }
    Ok(address(object))
}

/// Directs the kernels that C launches to the current card, behind all that we have launched.
fn enter_device() -> Result<()> {
    current_card()?.map_or(Ok(()), |gpu| gpu.enter().map(drop))
}
