//! MT19937 and the normal samples made from it, with a state that is saved in Torch7's layout.

use crate::{Result, ensure};
use std::f64::consts::TAU;

const WORDS: usize = 624;
const LAG: usize = 397;

#[derive(Clone)]
pub struct Generator {
    seed: u64,
    words: [u32; WORDS],
    used: usize,
    /// Box-Muller makes normal samples in pairs: the last pair's two uniform samples, and its radius.
    pair: [f64; 3],
    half_used: bool,
}

impl Generator {
    /// The length of a saved state.
    pub const STATE_BYTES: usize = 8 * (3 + WORDS + 4);

    pub fn new(seed: u64) -> Self {
        let mut word = seed as u32;
        let words = std::array::from_fn(|i| {
            let next = (word ^ (word >> 30)).wrapping_mul(1_812_433_253).wrapping_add(i as u32 + 1);
            std::mem::replace(&mut word, next)
        });
        Self { seed, words, used: WORDS, pair: [0.0; 3], half_used: false }
    }

    /// Seeded differently each time.
    pub fn from_entropy() -> Self {
        use std::hash::{BuildHasher, RandomState};
        Self::new(RandomState::new().hash_one(()) & u64::from(u32::MAX))
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    #[cold]
    fn refill(&mut self) {
        let words = &mut self.words;
        let mut twist = |i: usize, next: usize, lagged: usize| {
            let joined = (words[i] & 0x8000_0000) | (words[next] & 0x7fff_ffff);
            words[i] = words[lagged] ^ (joined >> 1) ^ ((joined & 1).wrapping_neg() & 0x9908_b0df);
        };
        // Split where the indices wrap, so that the loops vectorise.
        (0..WORDS - LAG).for_each(|i| twist(i, i + 1, i + LAG));
        (WORDS - LAG..WORDS - 1).for_each(|i| twist(i, i + 1, i + LAG - WORDS));
        twist(WORDS - 1, 0, LAG - 1);
        self.used = 0;
    }

    #[inline]
    pub fn word(&mut self) -> u32 {
        if self.used >= WORDS {
            self.refill();
        }
        let mut word = self.words[self.used];
        self.used += 1;
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }

    /// Moves on as if `count` words had been drawn.
    pub fn discard(&mut self, mut count: usize) {
        while count > WORDS - self.used {
            count -= WORDS - self.used;
            self.refill();
        }
        self.used += count;
    }

    /// In `[0, 1)`.
    #[inline]
    pub(super) fn unit(&mut self) -> f64 {
        f64::from(self.word()) / (1u64 << 32) as f64
    }

    #[inline]
    pub(super) fn standard_normal(&mut self) -> f64 {
        self.half_used = !self.half_used;
        if self.half_used {
            let (turn, depth) = (self.unit(), self.unit());
            self.pair = [turn, depth, (-2.0 * (1.0 - depth).ln()).sqrt()];
        }
        let [turn, _, radius] = self.pair;
        radius * if self.half_used { (TAU * turn).cos() } else { (TAU * turn).sin() }
    }

    /// In cells of 8 bytes: the seed; one more than the unused words, and a 1, in 4 bytes each; the used words,
    /// which count as 0 before the first; the words; the pair; whether that is half used.
    pub fn state(&self) -> Vec<u8> {
        let untouched = self.words == Self::new(self.seed).words;
        let head = [self.seed, (WORDS + 1 - self.used) as u64 | 1 << 32, if untouched { 0 } else { self.used as u64 }];
        let cells = head.into_iter().chain(self.words.map(u64::from)).chain(self.pair.map(f64::to_bits));
        cells.chain([self.half_used.into()]).flat_map(u64::to_le_bytes).collect()
    }

    pub fn from_state(bytes: &[u8]) -> Result<Self> {
        let (wanted, got) = (Self::STATE_BYTES, bytes.len());
        ensure!(got == wanted, "the state of a generator has {wanted} bytes, got {got}");
        let cells: Vec<_> = bytes.as_chunks().0.iter().map(|&cell| u64::from_le_bytes(cell)).collect();
        let (left, words, tail) = (cells[1] as u32 as usize, &cells[3..], &cells[3 + WORDS..]);
        ensure!(cells[1] >> 32 == 1 && (1..=WORDS).contains(&left), "this is not the state of a generator");
        Ok(Self {
            seed: cells[0],
            words: std::array::from_fn(|i| words[i] as u32),
            used: WORDS + 1 - left,
            pair: std::array::from_fn(|i| f64::from_bits(tail[i])),
            half_used: tail[3] as u32 != 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value that the C++ standard requires of `mt19937`.
    #[test]
    fn the_ten_thousandth_word_is_the_standard_one() {
        let mut generator = Generator::new(5489);
        assert_eq!(std::iter::repeat_with(|| generator.word()).nth(9999), Some(4_123_659_995));
    }
}
