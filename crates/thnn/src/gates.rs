//! Layers that split a tensor into gates: the gated linear unit, and the pointwise parts of LSTM and GRU cells.

use crate::activation::{SIGMOID_GRADIENT, TANH_GRADIENT};
use th::formula::Formula;
use th::ops::formulas::{ADDCMUL, CADD, CMUL, SIGMOID, TANH};
use th::{Result, Tensor, ensure, ops};

th::formulas! {
    GLU(v, gate): Floats => v / (1.0 + Float::exp(-gate)), "v / (1 + exp(-gate))";
    GLU_GATE_GRADIENT(v, gate, g): Floats => g * v / (2.0 + Float::exp(gate) + Float::exp(-gate)),
        "g * v / (2 + exp(gate) + exp(-gate))";
    TIMES_TANH(v, x): Floats => v * Float::tanh(x), "v * tanh(x)";
    TIMES_TANH_GRADIENT(a, b, x): Floats => a * b * (1.0 - Float::tanh(x).powi(2)), "a * b * (1 - tanh(x) * tanh(x))";
    LERP(a, b, weight): Floats => a + weight * (b - a), "a + weight * (b - a)";
}

fn last(x: &Tensor) -> usize {
    x.rank().saturating_sub(1)
}

/// Equal parts of a tensor, along `dim`.
fn split<const N: usize>(x: &Tensor, dim: usize) -> Result<[Tensor; N]> {
    let size = x.size(dim)?;
    ensure!(size % N == 0, "cannot split dimension {} of {} into {N} equal parts", dim + 1, x.shape());
    let mut parts = std::array::from_fn(|_| x.clone());
    for (index, part) in parts.iter_mut().enumerate() {
        *part = x.narrow(dim, index * size / N, size / N)?;
    }
    Ok(parts)
}

/// Equal parts of each row.
fn gates<const N: usize>(x: &Tensor) -> Result<[Tensor; N]> {
    split(x, last(x))
}

/// Gives `out` room for `N` parts like `state` in each row, and returns them.
fn new_gates<const N: usize>(out: &mut Tensor, state: &Tensor) -> Result<[Tensor; N]> {
    let last = last(state);
    out.resize_on(state.device()?, &state.sizes_with(last, N * state.size(last)?)?)?;
    gates(out)
}

fn set(out: &Tensor, formula: &'static Formula, inputs: &[&Tensor]) -> Result<()> {
    ops::apply(formula, out, inputs, &[1.0][..formula.scalars.len()])
}

/// The first half of `dim`, by default the last, times the sigmoid of the second.
pub fn glu(out: &mut Tensor, input: &Tensor, dim: Option<usize>) -> Result<()> {
    let [value, gate] = split(input, dim.unwrap_or(last(input)))?;
    ops::map(&GLU, out, &[&value, &gate], &[])
}

pub fn glu_backward(out: &mut Tensor, input: &Tensor, grad_output: &Tensor, dim: Option<usize>) -> Result<()> {
    let dim = dim.unwrap_or(last(input));
    let [value, gate] = split(input, dim)?;
    out.resize_on(input.device()?, input.sizes())?;
    let [grad_value, grad_gate] = split(out, dim)?;
    set(&grad_value, &GLU, &[grad_output, &gate])?;
    set(&grad_gate, &GLU_GATE_GRADIENT, &[&value, &gate, grad_output])
}

/// Rows of a cell's gates, from its input or its state, and the bias that they still lack.
pub type Projection<'a> = (&'a Tensor, Option<&'a Tensor>);

fn biased((rows, bias): Projection) -> Result<Tensor> {
    let Some(bias) = bias else { return rows.duplicate() };
    let width = rows.size(last(rows))?;
    let repeated = bias.contiguous()?.view(&[1, width])?.expand(&[rows.len() / width, width])?;
    ops::mapped(&CADD, &[rows, &repeated], &[1.0])
}

/// Overwrites the input's rows with the gates: input, forget, candidate and output.
pub fn lstm(output: &mut Tensor, cell: &mut Tensor, input: Projection, hidden: Projection, old: &Tensor) -> Result<()> {
    let sums = ops::mapped(&CADD, &[&biased(input)?, &biased(hidden)?], &[1.0])?;
    let [input_gate, forget, candidate, output_gate] = gates(&sums)?;
    for (gate, activation) in
        [(&input_gate, &SIGMOID), (&forget, &SIGMOID), (&candidate, &TANH), (&output_gate, &SIGMOID)]
    {
        set(gate, activation, &[gate])?;
    }
    output.resize_on(old.device()?, old.sizes())?;
    ops::map(&ADDCMUL, cell, &[&ops::mapped(&CMUL, &[old, &forget], &[])?, &input_gate, &candidate], &[1.0])?;
    set(output, &TIMES_TANH, &[&output_gate, cell])?;
    ops::copy(input.0, &sums)
}

pub fn lstm_backward(
    grad_gates: &mut Tensor,
    grad_old: &mut Tensor,
    saved: &Tensor,
    [old, cell]: [&Tensor; 2],
    [grad_output, grad_cell]: [&Tensor; 2],
) -> Result<()> {
    let [input_gate, forget, candidate, output_gate] = gates(saved)?;
    let total = ops::mapped(&TIMES_TANH_GRADIENT, &[grad_output, &output_gate, cell], &[])?;
    set(&total, &CADD, &[&total, grad_cell])?;
    let rules = [
        (&input_gate, &SIGMOID_GRADIENT, &CMUL, [&total, &candidate]),
        (&forget, &SIGMOID_GRADIENT, &CMUL, [&total, old]),
        (&candidate, &TANH_GRADIENT, &CMUL, [&total, &input_gate]),
        (&output_gate, &SIGMOID_GRADIENT, &TIMES_TANH, [grad_output, cell]),
    ];
    for (out, (gate, gradient, product, factors)) in new_gates::<4>(grad_gates, old)?.iter().zip(rules) {
        set(out, gradient, &[gate, &ops::mapped(product, &factors, &[])?])?;
    }
    ops::map(&CMUL, grad_old, &[&total, &forget], &[])
}

/// The gates are reset, update and candidate. `saved` gets them, the old state, and the state's part of the candidate.
pub fn gru(out: &mut Tensor, saved: &mut Tensor, input: Projection, hidden: Projection, old: &Tensor) -> Result<()> {
    let (input, hidden) = (gates::<3>(&biased(input)?)?, gates::<3>(&biased(hidden)?)?);
    let [reset, update, candidate, state, hidden_part] = new_gates(saved, old)?;
    for (index, gate) in [&reset, &update].into_iter().enumerate() {
        set(gate, &CADD, &[&input[index], &hidden[index]])?;
        set(gate, &SIGMOID, &[gate])?;
    }
    set(&candidate, &ADDCMUL, &[&input[2], &reset, &hidden[2]])?;
    set(&candidate, &TANH, &[&candidate])?;
    ops::copy(&state, old)?;
    ops::copy(&hidden_part, &hidden[2])?;
    ops::map(&LERP, out, &[&candidate, old, &update], &[])
}

pub fn gru_backward([input, hidden, old]: [&mut Tensor; 3], saved: &Tensor, grad_output: &Tensor) -> Result<()> {
    let [reset, update, candidate, state, hidden_part] = gates(saved)?;
    let [grad_reset, grad_update, grad_candidate] = new_gates(input, grad_output)?;
    let [.., grad_hidden_part] = new_gates::<3>(hidden, grad_output)?;
    let carried = ops::mapped(&CMUL, &[grad_output, &update], &[])?;
    set(&grad_candidate, &TANH_GRADIENT, &[&candidate, &ops::mapped(&CADD, &[grad_output, &carried], &[-1.0])?])?;
    set(&grad_reset, &SIGMOID_GRADIENT, &[&reset, &ops::mapped(&CMUL, &[&grad_candidate, &hidden_part], &[])?])?;
    ops::apply(&CADD, &grad_update, &[&state, &candidate], &[-1.0])?;
    set(&grad_update, &SIGMOID_GRADIENT, &[&update, &ops::mapped(&CMUL, &[&grad_update, grad_output], &[])?])?;
    ops::copy(hidden, input)?;
    set(&grad_hidden_part, &CMUL, &[&grad_candidate, &reset])?;
    ops::reshape(old, &carried, carried.sizes())
}
