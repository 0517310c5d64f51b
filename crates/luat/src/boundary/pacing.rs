//! When to collect garbage. Lua's collector sees only handles, so it is run when the bytes behind them have doubled
//! from their lowest point, or have taken half of what a card had left: some drivers page rather than refuse.
//! It is also run when an op queue stalls. Then every Lua state collects, since the bytes may be the garbage of any.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use th::live_bytes;

/// Bytes of tensors and containers, on the host and on the GPUs, below which no collection is forced.
const ALLOWANCE: [usize; 2] = [256 << 20, 1 << 30];
/// Even a full card takes this many bytes between two collections.
const LEAST_STEP: usize = 64 << 20;

static THRESHOLDS: [AtomicUsize; 2] = [AtomicUsize::new(ALLOWANCE[0]), AtomicUsize::new(ALLOWANCE[1])];
/// What the last collection left on the GPUs. The op queue frees activations and makes them anew in each step, and
/// that is no garbage: so the threshold does not follow a fall to below this level and a quarter.
static SURVIVING: AtomicUsize = AtomicUsize::new(0);
static ROUND: AtomicUsize = AtomicUsize::new(0);

/// Takes note of the bytes in use, and gives the number of the latest round of collections.
#[inline]
pub fn round() -> usize {
    for side in 0..2 {
        let (live, threshold) = (live_bytes(side == 1) + [tds::live_bytes(), 0][side], THRESHOLDS[side].load(Relaxed));
        let mut next = live.saturating_mul(2).max(ALLOWANCE[side]);
        if side == 1 {
            let capacity = th::device::capacity();
            let needed = live.max(SURVIVING.load(Relaxed).min(capacity));
            next = next.max(needed + needed / 4).min(needed.midpoint(capacity).max(live + LEAST_STEP));
        }
        if live > threshold || next < threshold {
            THRESHOLDS[side].store(next, Relaxed);
            ROUND.fetch_add(usize::from(live > threshold), Relaxed);
        }
    }
    ROUND.load(Relaxed) + th::exec::stalls()
}

/// Takes note of what a collection has left.
pub fn collected() {
    SURVIVING.store(live_bytes(true), Relaxed);
    round();
}
