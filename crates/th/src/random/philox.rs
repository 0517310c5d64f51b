//! The generator behind the Cuda types: Philox4x32-10 (Salmon and others, 2011), one for each device.
//!
//! It is a function of a seed and a counter, so a kernel needs no state, and the stand-in gives a GPU's very samples.

use super::Generator;
use crate::cpu::philox::blocks;
use crate::exec::{Views, call_log};
use crate::ops::Recorder;
use crate::{DType, Device, Place, Result, Tensor, ensure, invalid, lock};
use std::collections::BTreeMap;
use std::sync::Mutex;

#[derive(Clone, Copy)]
pub struct Philox {
    pub seed: u64,
    /// The blocks of 128 bits that have been used.
    pub counter: u64,
}

static GENERATORS: Mutex<BTreeMap<usize, Philox>> = Mutex::new(BTreeMap::new());

impl Philox {
    pub fn new(seed: u64) -> Self {
        Self { seed, counter: 0 }
    }

    pub fn from_entropy() -> Self {
        Self::new(Generator::from_entropy().seed())
    }

    /// Works on the generator of the device that has this index, which all threads share.
    pub fn with<R>(device: usize, work: impl FnOnce(&mut Self) -> R) -> Result<R> {
        crate::device::accelerator(device)?;
        call_log::abandon();
        Ok(work(lock(&GENERATORS).entry(device).or_insert_with(Self::from_entropy)))
    }

    pub fn state(self) -> Vec<u8> {
        [self.seed, self.counter].map(u64::to_le_bytes).concat()
    }

    pub fn from_state(bytes: &[u8]) -> Result<Self> {
        let (&[seed, counter], []) = bytes.as_chunks() else {
            return Err(invalid!("expected the 16 bytes that cutorch.getRNGState gives, got {}", bytes.len()));
        };
        Ok(Self { seed: u64::from_le_bytes(seed), counter: u64::from_le_bytes(counter) })
    }

    /// New Floats or Doubles, uniform in (0, 1), from a device's own generator.
    pub(super) fn uniform(dtype: DType, device: Device, sizes: &[usize]) -> Result<Tensor> {
        let Place::Cuda(index) = device.place() else { unreachable!("the host has a generator of its own") };
        let samples = Tensor::new(dtype, device, sizes)?;
        ensure!(!samples.is_empty(), "expected at least one sample");
        let mut op = Recorder::new(device);
        let out = op.overwrite(&samples)?;
        let Self { seed, counter } = Self::with(index, |own| {
            let counter = own.counter.wrapping_add(blocks(samples.len(), dtype) as u64);
            std::mem::replace(own, Self { counter, ..*own })
        })?;
        op.run(0, move |views: &Views| device.uniform(&views[out], seed, counter)).map(|()| samples)
    }
}
