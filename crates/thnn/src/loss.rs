//! Criteria that sum, or average, a function of each element of the input and its target.

use th::device::Reduction;
use th::formula::Formula;
use th::ops::formulas::CMUL;
use th::{Result, Tensor, ensure, ops};

th::formulas! {
    MSE(x, t): Floats => (x - t) * (x - t), "(x - t) * (x - t)";
    MSE_GRADIENT(x, t; k): Floats => 2.0 * k * (x - t), "2 * k * (x - t)";
    L1(x, t): Floats => (x - t).abs(), "magnitude(x - t)";
    L1_GRADIENT(x, t; k): Floats => if x >= t { k } else { -k }, "x >= t ? k : -k";
    SMOOTH_L1(x, t): Floats => if (x - t).abs() < 1.0 { 0.5 * (x - t) * (x - t) } else { (x - t).abs() - 0.5 },
        "magnitude(x - t) < 1 ? (x - t) * (x - t) / 2 : magnitude(x - t) - T(0.5)";
    SMOOTH_L1_GRADIENT(x, t; k): Floats => k * (x - t).clamp(-1.0, 1.0),
        "k * (x - t < -1 ? -1 : x - t > 1 ? 1 : x - t)";
    /// The 1e-12 keeps the logarithms finite at 0 and 1.
    BCE(x, t): Floats => -t * (x + 1e-12).ln() - (1.0 - t) * (1.0 - x + 1e-12).ln(),
        "-t * log(x + T(1e-12)) - (1 - t) * log(1 - x + T(1e-12))";
    BCE_GRADIENT(x, t; k): Floats => k * (x - t) / ((x + 1e-12) * (1.0 - x + 1e-12)),
        "k * (x - t) / ((x + T(1e-12)) * (1 - x + T(1e-12)))";
    KL_DIVERGENCE(x, t): Floats => if t > 0.0 { t * (t.ln() - x) } else { 0.0 }, "t > 0 ? t * (log(t) - x) : 0";
    KL_DIVERGENCE_GRADIENT(_x, t; k): Floats => if t > 0.0 { -k * t } else { 0.0 }, "t > 0 ? -k * t : 0";
    HINGE(x, t; margin): Floats => if x * t >= margin { 0.0 } else { margin - x * t },
        "x * t >= margin ? 0 : margin - x * t";
    HINGE_GRADIENT(x, t; k, margin): Floats => if x * t < margin { -k * t } else { 0.0 }, "x * t < margin ? -k * t : 0";
    SOFT_MARGIN(x, t): Floats => Float::exp(-(x * t).abs()).ln_1p() - (x * t).min(0.0),
        "log1p(exp(-fabs(x * t))) - fmin(x * t, T(0))";
    SOFT_MARGIN_GRADIENT(x, t; k): Floats => -k * t / (1.0 + Float::exp(x * t)), "-k * t / (1 + exp(x * t))";
}

/// `out` gets one element: the sum of `terms`, over `divisor`.
pub fn total(out: &mut Tensor, terms: &Tensor, divisor: f64) -> Result<()> {
    ensure!(!terms.is_empty(), "the input is empty");
    out.resize_on(terms.device()?, &[1])?;
    ops::reduce_into(Reduction::Sum { divisor }, out, None, terms, 0)
}

pub struct PointwiseLoss<'a> {
    pub input: &'a Tensor,
    pub target: &'a Tensor,
    pub average: bool,
    /// A factor for each element.
    pub weights: Option<&'a Tensor>,
    /// Only the hinge loss uses it.
    pub margin: f64,
}

impl<'a> PointwiseLoss<'a> {
    pub fn new(input: &'a Tensor, target: &'a Tensor, average: bool) -> Self {
        Self { input, target, average, weights: None, margin: 0.0 }
    }

    fn divisor(&self) -> f64 {
        if self.average { self.input.len() as f64 } else { 1.0 }
    }

    fn evaluate(&self, formula: &'static Formula, out: &mut Tensor, scalars: &[f64]) -> Result<()> {
        ops::map(formula, out, &[self.input, self.target], &scalars[..formula.scalars.len()])?;
        self.weights.map_or(Ok(()), |weights| ops::apply(&CMUL, out, &[out, weights], &[]))
    }

    pub fn forward(&self, term: &'static Formula, out: &mut Tensor) -> Result<()> {
        let (input, target) = (&self.input.widened()?, &self.target.widened()?);
        let (mut terms, weights) = (Tensor::empty(input.kind()), self.weights.map(Tensor::widened).transpose()?);
        PointwiseLoss { input, target, weights: weights.as_ref(), ..*self }.evaluate(
            term,
            &mut terms,
            &[self.margin],
        )?;
        total(out, &terms, self.divisor())
    }

    pub fn backward(&self, gradient: &'static Formula, out: &mut Tensor) -> Result<()> {
        self.evaluate(gradient, out, &[self.divisor().recip(), self.margin])
    }
}
