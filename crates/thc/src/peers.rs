//! Copies that involve a card, and direct access between cards.
#![allow(unsafe_code)]

use crate::driver::call;
use crate::{Gpu, gpus};
use std::collections::BTreeMap;
use std::sync::Mutex;
use th::{Place, Result, View, ensure, lock};

/// Whether this card may reach another's memory, for each that was ever asked about.
#[derive(Default)]
pub struct Peers(Mutex<BTreeMap<usize, bool>>);

impl Gpu {
    fn can_reach(&self, other: &Self) -> Result<bool> {
        let mut answer = 0;
        // SAFETY: the call writes only to its argument.
        unsafe { call!(self.driver, cuDeviceCanAccessPeer(&mut answer, self.device, other.device)) }
            .map(|()| answer != 0)
    }

    /// Whether this card reaches the other's memory directly. It does where it can, unless that was turned off.
    pub fn reaches(&self, other: &Self) -> Result<bool> {
        let known = lock(&self.peers.0).get(&other.index).copied();
        match known {
            _ if self.index == other.index => Ok(true),
            Some(reaches) => Ok(reaches),
            None => self.can_reach(other).and_then(|able| self.set_reach(other, able).map(|()| able)),
        }
    }

    pub fn set_reach(&self, other: &Self, wanted: bool) -> Result<()> {
        let mut peers = lock(&self.peers.0);
        if self.index != other.index && wanted != peers.get(&other.index).is_some_and(|&reaches| reaches) {
            ensure!(self.can_reach(other)?, "GPU {} has no direct path to GPU {}", self.index + 1, other.index + 1);
            let context = other.context()?;
            self.bind()?;
            // SAFETY: both contexts are retained for good.
            unsafe {
                if wanted {
                    call!(self.driver, cuCtxEnablePeerAccess(context, 0))
                } else {
                    call!(self.driver, cuCtxDisablePeerAccess(context))
                }
            }?;
        }
        peers.insert(other.index, wanted);
        Ok(())
    }

    /// Queues a copy of contiguous views on the current stream. Another card that it involves waits for it, and
    /// it for that card.
    pub(crate) fn queue_copy(&self, out: &View, source: &View) -> Result<()> {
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
}
