//! Direct access between cards.
#![allow(unsafe_code)]

use crate::driver::call;
use crate::gpu::{Gpu, PerCard};
use cudarc::driver::sys::CUresult;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::Mutex;
use th::{Result, ensure, lock};

const ALREADY_ENABLED: c_int = CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED as c_int;
const NOT_ENABLED: c_int = CUresult::CUDA_ERROR_PEER_ACCESS_NOT_ENABLED as c_int;

/// Whether a card may reach another's memory, for each that was ever asked about.
static PEERS: PerCard<Mutex<BTreeMap<usize, bool>>> = PerCard::new();

impl Gpu {
    fn can_reach(&self, other: &Self) -> Result<bool> {
        let mut answer = 0;
        // SAFETY: the call writes only to its argument.
        unsafe { call!(self.driver, cuDeviceCanAccessPeer(&mut answer, self.device, other.device)) }
            .map(|()| answer != 0)
    }

    /// Whether this card reaches the other's memory directly. It does where it can, unless that was turned off.
    pub fn reaches(&self, other: &Self) -> Result<bool> {
        let known = lock(PEERS.of(self)).get(&other.index).copied();
        match known {
            _ if self.index == other.index => Ok(true),
            Some(reaches) => Ok(reaches),
            // The driver may yet refuse, as it does a ninth peer. Copies then go by way of the host.
            None => {
                self.set_reach(other, true).map(|()| true).or_else(|_| self.set_reach(other, false).map(|()| false))
            }
        }
    }

    pub fn set_reach(&self, other: &Self, wanted: bool) -> Result<()> {
        let mut peers = lock(PEERS.of(self));
        if self.index != other.index && wanted != peers.get(&other.index).is_some_and(|&reaches| reaches) {
            ensure!(self.can_reach(other)?, "GPU {} has no direct path to GPU {}", self.index + 1, other.index + 1);
            let context = other.context()?;
            self.bind()?;
            // SAFETY: both contexts are retained for good.
            let status = unsafe {
                let api = &self.driver.api;
                if wanted { (api.cuCtxEnablePeerAccess)(context, 0) } else { (api.cuCtxDisablePeerAccess)(context) }
            };
            // NCCL and other libraries set it too.
            if ![ALREADY_ENABLED, NOT_ENABLED].contains(&status) {
                self.driver.check("setting peer access", status)?;
            }
        }
        peers.insert(other.index, wanted);
        Ok(())
    }
}
