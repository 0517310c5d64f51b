//! Counts the memory of containers, which Lua's collector cannot see.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A container reports only a change of this many bytes, so that most stores need no atomic operation.
const GRANULE: usize = 4096;

static LIVE: AtomicUsize = AtomicUsize::new(0);

/// Bytes held by all containers.
#[inline]
pub fn live_bytes() -> usize {
    LIVE.load(Relaxed)
}

#[derive(Default)]
pub struct Usage {
    /// What the items keep alive.
    items: usize,
    reported: usize,
}

impl Usage {
    #[inline]
    pub fn update(&mut self, slots: usize, added: usize, removed: usize) {
        self.items = self.items + added - removed;
        let total = self.items + slots;
        if total.abs_diff(self.reported) >= GRANULE {
            LIVE.fetch_add(total.wrapping_sub(self.reported), Relaxed);
            self.reported = total;
        }
    }
}

impl Drop for Usage {
    fn drop(&mut self) {
        LIVE.fetch_sub(self.reported, Relaxed);
    }
}
