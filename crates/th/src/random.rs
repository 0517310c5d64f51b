//! The host's generator: MT19937, turned into samples in the way that gives Torch7's streams.

use crate::{Element, Result, Tensor, ensure, with_dtype};
use std::f64::consts::TAU;

const WORDS: usize = 624;
const LAG: usize = 397;

#[derive(Clone)]
pub struct Generator {
    seed: u64,
    words: [u32; WORDS],
    used: usize,
    /// Box-Muller makes normal samples in pairs; this is the turn and radius of a pair that is half used.
    pending: Option<(f64, f64)>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        let mut word = seed as u32;
        let words = std::array::from_fn(|i| {
            let next = (word ^ (word >> 30)).wrapping_mul(1_812_433_253).wrapping_add(i as u32 + 1);
            std::mem::replace(&mut word, next)
        });
        Self { seed, words, used: WORDS, pending: None }
    }

    /// Seeded differently each time.
    pub fn unpredictable() -> Self {
        use std::hash::{BuildHasher, RandomState};
        Self::new(RandomState::new().hash_one(()) & u64::from(u32::MAX))
    }

    pub fn seed(&self) -> u64 {
        self.seed
    }

    fn refill(&mut self) {
        for i in 0..WORDS {
            let joined = (self.words[i] & 0x8000_0000) | (self.words[(i + 1) % WORDS] & 0x7fff_ffff);
            self.words[i] = self.words[(i + LAG) % WORDS] ^ (joined >> 1) ^ ((joined & 1) * 0x9908_b0df);
        }
        self.used = 0;
    }

    pub fn word(&mut self) -> u32 {
        if self.used == WORDS {
            self.refill();
        }
        let mut word = self.words[self.used];
        self.used += 1;
        word ^= word >> 11;
        word ^= (word << 7) & 0x9d2c_5680;
        word ^= (word << 15) & 0xefc6_0000;
        word ^ (word >> 18)
    }

    /// In `[0, 1)`.
    fn unit(&mut self) -> f64 {
        f64::from(self.word()) / 2f64.powi(32)
    }

    fn standard_normal(&mut self) -> f64 {
        if let Some((turn, radius)) = self.pending.take() {
            return radius * (TAU * turn).sin();
        }
        let (turn, radius) = (self.unit(), (-2.0 * (1.0 - self.unit()).ln()).sqrt());
        self.pending = Some((turn, radius));
        radius * (TAU * turn).cos()
    }

    fn draw(&mut self, distribution: Distribution) -> f64 {
        match distribution {
            Distribution::Integers { low, high } => {
                (i128::from(self.word()) % (i128::from(high) - i128::from(low) + 1)) as f64 + low as f64
            }
            Distribution::Uniform { low, high } => self.unit() * (high - low) + low,
            Distribution::Normal { mean, deviation } => self.standard_normal() * deviation + mean,
            Distribution::Bernoulli { p } => f64::from(self.unit() <= p),
        }
    }

    pub fn sample(&mut self, distribution: Distribution) -> Result<f64> {
        distribution.check()?;
        Ok(self.draw(distribution))
    }

    /// One sample for each element, in row-major order.
    pub fn fill(&mut self, out: &Tensor, distribution: Distribution) -> Result<()> {
        distribution.check()?;
        ensure!(!out.kind().cuda, "random numbers are made on the host: fill a host tensor and copy it");
        if out.is_empty() {
            return Ok(());
        }
        let view = out.write()?;
        with_dtype!(Numbers, out.dtype(), T => {
            view.iter().for_each(|cell| cell.set(T::from_f64(self.draw(distribution))));
            Ok(())
        })
    }

    /// The numbers from 1 to `len`, shuffled.
    pub fn permutation(&mut self, out: &mut Tensor, len: usize) -> Result<()> {
        ensure!(len > 0, "expected a positive length");
        let order = Tensor::from_values(&[len], 1i64..)?;
        out.resize(&[len])?;
        let view = order.write()?;
        let cells = view.cells::<i64>();
        for i in 0..len - 1 {
            cells[i].swap(&cells[i + self.word() as usize % (len - i)]);
        }
        crate::ops::copy(out, &order)
    }
}

#[derive(Clone, Copy)]
pub enum Distribution {
    /// From `low` to `high`, both included.
    Integers {
        low: i64,
        high: i64,
    },
    Uniform {
        low: f64,
        high: f64,
    },
    Normal {
        mean: f64,
        deviation: f64,
    },
    Bernoulli {
        p: f64,
    },
}

impl Distribution {
    fn check(self) -> Result<()> {
        match self {
            Self::Integers { low, high } => ensure!(low <= high, "no integer lies from {low} to {high}"),
            Self::Uniform { .. } => {}
            Self::Normal { deviation, .. } => {
                ensure!(deviation > 0.0, "the standard deviation must be positive, got {deviation}")
            }
            Self::Bernoulli { p } => ensure!((0.0..=1.0).contains(&p), "a probability lies from 0 to 1, got {p}"),
        }
        Ok(())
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
