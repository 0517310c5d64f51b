//! Pointwise layers. A `_GRADIENT` formula takes the layer's input, or its output where that is
//! called `y`, and then the gradient of the output.

use th::formula::Formula;
use th::{Result, Tensor, ops};

th::formulas! {
    THRESHOLD(x; limit, v): Floats => if x <= limit { v } else { x }, "x <= limit ? v : x";
    THRESHOLD_GRADIENT(x, g; limit, _v): Floats => if x <= limit { 0.0 } else { g }, "x <= limit ? 0 : g";
    LEAKY_RELU(x; slope): Floats => if x > 0.0 { x } else { x * slope }, "x > 0 ? x : x * slope";
    LEAKY_RELU_GRADIENT(x, g; slope): Floats => if x > 0.0 { g } else { g * slope }, "x > 0 ? g : g * slope";
    HARD_TANH_GRADIENT(x, g; low, high): Floats =>
        if x <= low || x >= high { 0.0 } else { g }, "x <= low || x >= high ? 0 : g";
    SIGMOID_GRADIENT(y, g): Floats => g * (1.0 - y) * y, "g * (1 - y) * y";
    TANH_GRADIENT(y, g): Floats => g * (1.0 - y * y), "g * (1 - y * y)";
}

/// Evaluates a formula into `out`. In place, it overwrites its last input, and `out` becomes an alias of that.
pub fn run(
    formula: &'static Formula,
    out: &mut Tensor,
    inputs: &[&Tensor],
    scalars: &[f64],
    in_place: bool,
) -> Result<()> {
    if !in_place {
        return ops::map(formula, out, inputs, scalars);
    }
    *out = inputs[inputs.len() - 1].clone();
    ops::apply(formula, out, inputs, scalars)
}
