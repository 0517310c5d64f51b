//! Checks cuDNN's plans for fp32 against im2col, since some miss that mode's bound with no note to say so.

use super::{Algorithm, Job};
use th::device::Reduction;
use th::{Result, Tensor, ops};
use thnn::convolution::Pass;

/// How near to im2col's a result must be: half of the bound.
const AGREEMENT: f64 = 5e-6;
/// The terms that an element of the probe's result has, on average.
const TERMS: f64 = 3.0;

th::formulas! {
    SPREAD(uniform; share): Floats =>
        if uniform < share { (uniform / share * T::from_f64(24.0) - T::from_f64(12.0)).exp() } else { T::ZERO },
        "uniform < share ? exp(uniform / share * 24 - 12) : T(0)";
    ERROR_OVER_TOLERANCE(got, want; tolerance): Floats => (got - want).abs() - tolerance * want, "fabs(got - want) - tolerance * want";
}

/// Zeros, but for a `share` of positive numbers of many sizes. It draws nothing from a script's generator.
fn probe(like: &Tensor, seed: u64, share: f64) -> Result<Tensor> {
    let probe = Tensor::new(th::DType::Float, like.device()?, like.sizes())?;
    like.device()?.uniform(&probe.overwrite()?, seed, 0)?;
    ops::apply(&SPREAD, &probe, &[&probe], &[share]).map(|()| probe)
}

impl Job<'_> {
    /// Keeps the candidates that pass, with `result` as scratch. `false` if this call's operands cannot tell.
    pub(super) fn vet(&self, candidates: &mut Vec<Algorithm>, result: &Tensor) -> Result<bool> {
        // Few terms of unlike sizes show rounded factors, and Winograd's method, which mixes in a neighbour's terms.
        let [batch, outputs, positions] = self.geometry.result_sizes(Pass::Fprop);
        let depth = match self.pass {
            Pass::Fprop => self.geometry.inputs * self.geometry.taps(),
            Pass::Dgrad => outputs * self.geometry.taps(),
            Pass::Wgrad => batch * positions,
        };
        let probes = [probe(self.reads[0], 1, 1.0)?, probe(self.reads[1], 2, (TERMS / depth as f64).min(1.0))?];
        let job = Job { reads: probes.each_ref(), ..*self };
        let want = job.reference(result)?;
        let is_near = || {
            ops::apply(&ERROR_OVER_TOLERANCE, result, &[result, &want], &[AGREEMENT])?;
            ops::extreme(Reduction::Max, result).map(|excess| excess <= 0.0)
        };
        candidates.retain(|each| job.run(each, result).and_then(|()| is_near()).unwrap_or(false));
        if self.pass != Pass::Wgrad || candidates.is_empty() {
            return Ok(true);
        }
        // Only the real operands show what a sum over a whole batch loses.
        let want = self.reference(result)?;
        let allowed = AGREEMENT * ops::norm(&want, 2.0)?;
        let distance = |each: &_| self.run(each, result).and_then(|()| ops::dist(result, &want, 2.0));
        candidates.retain(|each| distance(each).is_ok_and(|off| off <= allowed));
        Ok(allowed.is_normal())
    }

    fn reference(&self, scratch: &Tensor) -> Result<Tensor> {
        self.run(&Algorithm::Im2col, scratch).and_then(|()| scratch.duplicate())
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn formulas_compile() {
    thc::compiler::assert_compiles(ALL.iter().flat_map(|formula| thc::maths::map::sample_sources(formula)));
}
