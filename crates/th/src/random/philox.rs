//! The generator behind the Cuda types: Philox4x32-10 (Salmon and others, 2011), one for each device.
//!
//! It is a function of a seed and a counter, so a kernel needs no state, and the stand-in gives a GPU's very samples.

use super::Generator;
use crate::cpu::threads;
use crate::{DType, Device, Place, Result, Tensor, ViewMut, ensure, invalid, lock};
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

    pub fn unpredictable() -> Self {
        Self::new(Generator::unpredictable().seed())
    }

    /// Works on the generator of the device that has this index, which all threads share.
    pub fn with<R>(device: usize, work: impl FnOnce(&mut Self) -> R) -> Result<R> {
        crate::device::accelerator(device)?;
        Ok(work(lock(&GENERATORS).entry(device).or_insert_with(Self::unpredictable)))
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

    /// How many blocks it takes to fill a view of floats.
    pub fn blocks(out: &ViewMut) -> usize {
        (out.len() * out.dtype().width()).div_ceil(16)
    }

    fn block(self, index: usize) -> [u32; 4] {
        let counter = self.counter.wrapping_add(index as u64);
        let mut key = [self.seed as u32, (self.seed >> 32) as u32];
        (0..10).fold([counter as u32, (counter >> 32) as u32, 0, 0], |[a, b, c, d], _| {
            let (p, q, [low, high]) = (0xd251_1f53 * u64::from(a), 0xcd9e_8d57 * u64::from(c), key);
            key = [low.wrapping_add(0x9e37_79b9), high.wrapping_add(0xbb67_ae85)];
            [(q >> 32) as u32 ^ b ^ low, q as u32, (p >> 32) as u32 ^ d ^ high, p as u32]
        })
    }

    /// The CPU's [`crate::Backend::draw`]. A sample is the middle of one of 2^23 or 2^52 equal steps.
    pub(crate) fn fill(self, out: &ViewMut) {
        threads::split(Self::blocks(out), 16, &|blocks| {
            for (index, words) in blocks.map(|index| (index, self.block(index))) {
                if out.dtype() == DType::Float {
                    let samples = words.map(|word| ((word >> 9) as f32 + 0.5) / 2f32.powi(23));
                    out.cells()[4 * index..].iter().zip(samples).for_each(|(cell, sample)| cell.set(sample));
                } else {
                    let bits = [0, 2].map(|at| u64::from(words[at]) << 20 | u64::from(words[at + 1] >> 12));
                    let samples = bits.map(|bits| (bits as f64 + 0.5) / 2f64.powi(52));
                    out.cells()[2 * index..].iter().zip(samples).for_each(|(cell, sample)| cell.set(sample));
                }
            }
        });
    }

    /// New Floats or Doubles, uniform in (0, 1), from a device's own generator.
    pub(super) fn uniform(dtype: DType, device: Device, sizes: &[usize]) -> Result<Tensor> {
        let Place::Cuda(index) = device.place() else { unreachable!("the host has a generator of its own") };
        let samples = Tensor::new(dtype, device, sizes)?;
        ensure!(!samples.is_empty(), "expected at least one sample");
        let view = samples.write()?;
        let from = Self::with(index, |own| {
            let counter = own.counter.wrapping_add(Self::blocks(&view) as u64);
            std::mem::replace(own, Self { counter, ..*own })
        })?;
        device.uniform(&view, from).map(|()| samples)
    }
}

#[cfg(test)]
mod tests {
    /// The first known-answer vector of the Random123 library.
    #[test]
    fn zeros_give_the_published_block() {
        assert_eq!(super::Philox::new(0).block(0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    }
}
