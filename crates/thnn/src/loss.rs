//! Criteria that sum, or average, a function of each difference between input and target.

use th::device::Reduction;
use th::formula::Formula;
use th::{Result, Tensor, ensure, ops};

th::formulas! {
    SQUARED(x, t): Floats => (x - t) * (x - t), "(x - t) * (x - t)";
    SQUARED_GRADIENT(x, t; k): Floats => 2.0 * k * (x - t), "2 * k * (x - t)";
    ABSOLUTE(x, t): Floats => (x - t).abs(), "magnitude(x - t)";
    ABSOLUTE_GRADIENT(x, t; k): Floats => if x >= t { k } else { -k }, "x >= t ? k : -k";
    HUBER(x, t): Floats => if (x - t).abs() < 1.0 { 0.5 * (x - t) * (x - t) } else { (x - t).abs() - 0.5 },
        "magnitude(x - t) < 1 ? (x - t) * (x - t) / 2 : magnitude(x - t) - T(0.5)";
    HUBER_GRADIENT(x, t; k): Floats => k * (x - t).clamp(-1.0, 1.0), "k * (x - t < -1 ? -1 : x - t > 1 ? 1 : x - t)";
}

fn divisor(input: &Tensor, average: bool) -> f64 {
    if average { input.len() as f64 } else { 1.0 }
}

/// `out` gets one element.
pub fn forward(term: &'static Formula, out: &mut Tensor, input: &Tensor, target: &Tensor, average: bool) -> Result<()> {
    ensure!(!input.is_empty(), "the input is empty");
    let terms = ops::mapped(term, &[input, target], &[])?;
    out.resize_on(input.device()?, &[1])?;
    ops::reduce_into(Reduction::Sum { divisor: divisor(input, average) }, out, None, &terms, 0)
}

pub fn backward(
    gradient: &'static Formula,
    out: &mut Tensor,
    input: &Tensor,
    target: &Tensor,
    average: bool,
) -> Result<()> {
    ops::map(gradient, out, &[input, target], &[divisor(input, average).recip()])
}
