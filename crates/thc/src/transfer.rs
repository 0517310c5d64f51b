//! Copies that involve a card. Those from the host go by way of pinned memory, so that the script need not wait.
#![allow(unsafe_code)]

use crate::driver::call;
use crate::{Gpu, gpus, memory, stream};
use th::{Place, Result, View, ViewMut};

/// The card takes one piece while the host copies the next.
const PIECE: usize = 2 << 20;
/// The host waits for the card when it is this many bytes ahead, or as many pieces of the smallest size.
const MOST_AHEAD: usize = 64 << 20;
const LEAST_PIECE: usize = 64 << 10;

impl Gpu {
    /// Queues a copy of contiguous views on the current stream. Another card that it involves waits for it, and
    /// it for that card.
    pub(crate) fn queue_copy(&self, out: &ViewMut, source: &View) -> Result<()> {
        let cards = gpus()?;
        let other = [out, source].into_iter().find_map(|view| match view.place() {
            Place::Cuda(index) if index != self.index => Some(&cards[index]),
            _ => None,
        });
        let theirs = other.map(|other| self.reaches(other).and_then(|_| other.enter())).transpose()?;
        let ours = self.enter()?;
        theirs.map_or(Ok(()), |theirs| ours.wait_for(&theirs.record()?))?;
        let (to, from, bytes) = (out.address() as u64, source.address() as u64, out.len() * out.dtype().width());
        // SAFETY: both views are this long, and the driver tells host from device addresses. It is done with
        // pageable memory when it returns, and the pools keep other memory until its streams have caught up.
        unsafe { call!(self.driver, cuMemcpyAsync(to, from, bytes, ours.raw())) }?;
        theirs.map_or(Ok(()), |theirs| theirs.wait_for(&ours.record()?))
    }

    /// Queues a copy from the host, unless a script could tell that it has not finished: from another stream or card.
    pub(crate) fn stage(&self, out: &ViewMut, source: &View) -> Result<bool> {
        if !source.is_pageable() || !stream::is_alone() || th::is_eager() {
            return Ok(false);
        }
        let bytes = source.len() * source.dtype().width();
        for start in (0..bytes).step_by(PIECE) {
            if memory::pinned_in_flight() > MOST_AHEAD {
                self.enter()?.drain()?;
            }
            let len = PIECE.min(bytes - start);
            let piece = self.forever()?.block(len.max(LEAST_PIECE), None)?;
            let (to, from) = ((out.address() + start) as u64, (source.address() + start) as *const u8);
            // SAFETY: both views are contiguous and this long, and the pool keeps the piece until the card has read it.
            unsafe {
                from.copy_to_nonoverlapping(piece.address() as *mut u8, len);
                call!(self.driver, cuMemcpyAsync(to, piece.address() as u64, len, self.enter()?.raw()))
            }?;
        }
        Ok(true)
    }
}
