//! Lets code outside Rust follow a storage.

use super::Storage;
use crate::{Result, ensure};
use std::any::Any;
use std::sync::Arc;

/// A copy of a storage's address and length, which foreign code can read and spoil.
pub trait Mirror: Any + Send + Sync {
    /// Fails if the copy has been changed.
    fn check(&self) -> Result<()>;
    fn is_resizable(&self) -> bool;
    fn resized(&self);
}

impl Storage {
    /// The storage's mirror, which it keeps for life.
    pub fn mirror_or(&self, make: impl FnOnce() -> Arc<dyn Mirror>) -> &dyn Mirror {
        &**self.mirror.get_or_init(make)
    }

    #[inline]
    pub fn check_mirror(&self) -> Result<()> {
        self.mirror.get().map_or(Ok(()), |mirror| mirror.check())
    }

    /// [`Self::resize_if`], by the mirror's leave and to its knowledge.
    #[inline]
    pub(super) fn resize_mirrored(&self, len: usize, wanted: impl Fn(usize) -> bool) -> Result<()> {
        let Some(mirror) = self.mirror.get().filter(|_| wanted(self.len())) else { return self.resize_if(len, wanted) };
        ensure!(mirror.is_resizable(), "the storage is not resizable: C has cleared that flag");
        self.resize_if(len, wanted).map(|()| mirror.resized())
    }
}
