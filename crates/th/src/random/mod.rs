//! Random numbers. On the host, each distribution uses the generator in the way that gives Torch7's streams.
//! Cuda tensors are filled from their device's generator instead, by [`cuda`].

mod categorical;
pub mod cuda;
mod philox;
mod twister;

pub use categorical::alias_table;
pub use philox::Philox;
pub use twister::Generator;

use crate::{DType, Element, Family, Result, Tensor, cpu, ensure, ops, with_dtype};
use half::f16;
use std::f64::consts::PI;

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
    /// The exponential of a normal sample that has these parameters.
    LogNormal {
        mean: f64,
        deviation: f64,
    },
    Cauchy {
        median: f64,
        scale: f64,
    },
    Exponential {
        rate: f64,
    },
    /// The number of trials up to the first that fails, when each succeeds with probability `p`.
    Geometric {
        p: f64,
    },
    Bernoulli {
        p: f64,
    },
}

impl Distribution {
    fn check(self) -> Result<()> {
        match self {
            Self::Integers { low, high } => ensure!(low <= high, "no integer lies from {low} to {high}"),
            Self::Normal { deviation, .. } | Self::LogNormal { deviation, .. } => {
                ensure!(deviation > 0.0, "the standard deviation must be positive, got {deviation}")
            }
            Self::Geometric { p } => ensure!(0.0 < p && p < 1.0, "expected a probability between 0 and 1, got {p}"),
            Self::Bernoulli { p } => ensure!((0.0..=1.0).contains(&p), "a probability lies from 0 to 1, got {p}"),
            Self::Uniform { .. } | Self::Cauchy { .. } | Self::Exponential { .. } => {}
        }
        Ok(())
    }
}

/// The largest value of `dtype` in `[low, high)`, at which uniform samples are capped, or rounding could make them `high`.
fn uniform_limit(dtype: DType, low: f64, high: f64) -> f64 {
    let below = match dtype {
        DType::Half => {
            let nearest = f16::from_f64(high);
            let bits =
                if nearest > f16::ZERO { nearest.to_bits() - 1 } else { (nearest.to_bits() | 0x8000).wrapping_add(1) };
            if nearest.to_f64() < high { nearest } else { f16::from_bits(bits) }.to_f64()
        }
        DType::Float => (high as f32).next_down().into(),
        _ => high.next_down(),
    };
    if low <= below { below } else { f64::INFINITY }
}

/// Sets each element, in row-major order.
fn assign(out: &Tensor, mut next: impl FnMut() -> f64) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let view = out.write()?;
    with_dtype!(Numbers, out.dtype(), T => {
        match view.is_contiguous() {
            true => view.cells().iter().for_each(|cell| cell.set(T::from_f64(next()))),
            false => view.iter().for_each(|cell| cell.set(T::from_f64(next()))),
        }
        Ok(())
    })
}

impl Generator {
    #[inline(always)]
    fn draw(&mut self, distribution: Distribution) -> f64 {
        match distribution {
            Distribution::Integers { low, high } => {
                let (word, count) = (self.word(), u32::try_from(high.abs_diff(low).saturating_add(1)));
                (low + i64::from(count.map_or(word, |count| word % count))) as f64
            }
            Distribution::Uniform { low, high } => self.unit() * (high - low) + low,
            Distribution::Normal { mean, deviation } => self.standard_normal() * deviation + mean,
            Distribution::LogNormal { mean, deviation } => (self.standard_normal() * deviation + mean).exp(),
            Distribution::Cauchy { median, scale } => median + scale * (PI * (self.unit() - 0.5)).tan(),
            Distribution::Exponential { rate } => -1.0 / rate * (1.0 - self.unit()).ln(),
            Distribution::Geometric { p } => ((1.0 - self.unit()).ln() / p.ln()).trunc() + 1.0,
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
        if out.kind().cuda {
            return cuda::fill(out, distribution);
        }
        match distribution {
            Distribution::Uniform { low, high } => {
                let most = uniform_limit(out.dtype(), low, high);
                assign(out, || self.draw(distribution).clamp(f64::NEG_INFINITY, most))
            }
            _ => assign(out, || self.draw(distribution)),
        }
    }

    /// A 0 or a 1 for each element, each with a probability of its own.
    pub fn toss(&mut self, out: &Tensor, probabilities: &Tensor) -> Result<()> {
        Family::Floats.check(probabilities.kind().arithmetic())?;
        out.pairs_with(probabilities)?;
        if out.is_empty() {
            return Ok(());
        }
        if out.kind().cuda {
            return cuda::toss(out, probabilities);
        }
        let view = probabilities.converted(f64::DTYPE, cpu::HOST)?.read()?;
        let mut coins = view.cells().iter().map(|p| Distribution::Bernoulli { p: p.get() });
        coins.clone().try_for_each(Distribution::check)?;
        assign(out, || coins.next().map_or(0.0, |coin| self.draw(coin)))
    }

    /// The numbers from 1 to `len`, shuffled.
    pub fn permutation(&mut self, out: &mut Tensor, len: usize) -> Result<()> {
        ensure!(len > 0, "expected a positive length");
        if out.kind().cuda {
            return cuda::permutation(out, len);
        }
        let order = Tensor::from_values(&[len], 1i64..)?;
        out.resize(&[len])?;
        let view = order.write()?;
        let cells = view.cells::<i64>();
        for i in 0..len - 1 {
            cells[i].swap(&cells[i + self.word() as usize % (len - i)]);
        }
        ops::copy(out, &order)
    }
}
