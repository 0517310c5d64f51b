//! Philox4x32-10 (Salmon and others, 2011), as `cuda/thc/generate.cuh` has it.

use super::threads;
use crate::{DType, ViewMut};

/// How many blocks of 128 bits it takes to fill `len` floats.
pub fn blocks(len: usize, dtype: DType) -> usize {
    (len * dtype.width()).div_ceil(16)
}

fn block(seed: u64, counter: u64) -> [u32; 4] {
    let mut key = [seed as u32, (seed >> 32) as u32];
    (0..10).fold([counter as u32, (counter >> 32) as u32, 0, 0], |[a, b, c, d], _| {
        let (p, q, [low, high]) = (0xd251_1f53 * u64::from(a), 0xcd9e_8d57 * u64::from(c), key);
        key = [low.wrapping_add(0x9e37_79b9), high.wrapping_add(0xbb67_ae85)];
        [(q >> 32) as u32 ^ b ^ low, q as u32, (p >> 32) as u32 ^ d ^ high, p as u32]
    })
}

/// A sample is the middle of one of 2^23 or 2^52 equal steps.
pub(super) fn uniform(out: &ViewMut, seed: u64, counter: u64) {
    threads::split(blocks(out.len(), out.dtype()), 16, &|blocks| {
        for (index, words) in blocks.map(|index| (index, block(seed, counter.wrapping_add(index as u64)))) {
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

#[cfg(test)]
mod tests {
    /// The first known-answer vector of the Random123 library.
    #[test]
    fn zeros_give_the_published_block() {
        assert_eq!(super::block(0, 0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
    }
}
