//! Samples from the host's generator. Each distribution uses it in the way that gives Torch7's streams.

use super::distribution::{Distribution, uniform_limit};
use super::{Generator, cuda};
use crate::{Element, Family, Result, Tensor, cpu, ensure, ops, with_dtype};
use std::f64::consts::PI;

/// Sets each element, in row-major order.
pub(super) fn assign(out: &Tensor, mut next: impl FnMut() -> f64) -> Result<()> {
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
    pub fn bernoulli(&mut self, out: &Tensor, probabilities: &Tensor) -> Result<()> {
        Family::Floats.check(probabilities.kind().arithmetic())?;
        out.pairs_with(probabilities)?;
        if out.is_empty() {
            return Ok(());
        }
        if out.kind().cuda {
            return cuda::bernoulli(out, probabilities);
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
