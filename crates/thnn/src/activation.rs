//! Pointwise layers. A `_GRADIENT` formula takes the layer's input, or its output where that is
//! called `y`, and then the gradient of the output.

use th::formula::Formula;
use th::{Result, Tensor, ops};

th::formulas! {
    BIAS(x, bias): Floats, narrow => x + bias, "x + bias";
    THRESHOLD(x; limit, v): Floats, narrow => if x <= limit { v } else { x }, "x <= limit ? v : x";
    THRESHOLD_GRADIENT(x, g; limit, _v): Floats, narrow => if x <= limit { 0.0 } else { g }, "x <= limit ? 0 : g";
    LEAKY_RELU(x; slope): Floats, narrow => if x > 0.0 { x } else { x * slope }, "x > 0 ? x : x * slope";
    LEAKY_RELU_GRADIENT(x, g; slope): Floats, narrow => if x > 0.0 { g } else { g * slope }, "x > 0 ? g : g * slope";
    HARD_TANH_GRADIENT(x, g; low, high): Floats, narrow =>
        if x <= low || x >= high { 0.0 } else { g }, "x <= low || x >= high ? 0 : g";
    SIGMOID_GRADIENT(y, g): Floats, narrow => g * (1.0 - y) * y, "g * (1 - y) * y";
    TANH_GRADIENT(y, g): Floats, narrow => g * (1.0 - y * y), "g * (1 - y * y)";
    ABS_GRADIENT(x, g): Floats => if x >= 0.0 { g } else { -g }, "x >= 0 ? g : -g";
    SQUARE(x): Floats => x * x, "x * x";
    SQUARE_GRADIENT(x, g): Floats => 2.0 * g * x, "2 * g * x";
    SQRT_EPS(x; eps): Floats => (x + eps).sqrt(), "sqrt(x + eps)";
    SQRT_GRADIENT(y, g): Floats => if y == 0.0 { 0.0 } else { 0.5 * g / y }, "y == 0 ? 0 : g / (2 * y)";
    ELU(x; alpha): Floats, narrow => if x <= 0.0 { alpha * (Float::exp(x) - 1.0) } else { x }, "x <= 0 ? alpha * expm1(x) : x";
    ELU_GRADIENT(y, g; alpha): Floats, narrow => if y <= 0.0 { g * (y + alpha) } else { g }, "y <= 0 ? g * (y + alpha) : g";
    HARD_SHRINK(x; gap): Floats => if x.abs() > gap { x } else { 0.0 }, "fabs(x) > gap ? x : 0";
    SOFT_SHRINK(x; gap): Floats => if x.abs() > gap { x - if x > gap { gap } else { -gap } } else { 0.0 },
        "x > gap ? x - gap : x < -gap ? x + gap : 0";
    SHRINK_GRADIENT(x, g; gap): Floats => if x.abs() > gap { g } else { 0.0 }, "fabs(x) > gap ? g : 0";
    SOFT_PLUS(x; beta, limit): Floats => if beta * x > limit { x } else { Float::exp(beta * x).ln_1p() / beta },
        "beta * x > limit ? x : log1p(exp(beta * x)) / beta";
    SOFT_PLUS_GRADIENT(y, g; beta, limit): Floats => if beta * y > limit { g } else { -g * (-beta * y).exp_m1() },
        "beta * y > limit ? g : -g * expm1(-beta * y)";
    LOG_SIGMOID(x): Floats => x.min(0.0) - Float::exp(-x.abs()).ln_1p(), "fmin(x, T(0)) - log1p(exp(-fabs(x)))";
    LOG_SIGMOID_GRADIENT(x, g): Floats => g / (1.0 + Float::exp(x)), "g / (1 + exp(x))";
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
