//! Activations that no convolution absorbs, softmax, and gates.

use super::support::{Scratch, kernels, names};
use signature::{Library, args::*, define};
use th::Family;
use th::ops::{self, formulas::ABS};
use thnn::rectifier::{PRelu, RRelu};
use thnn::{activation, activation::*, gates, softmax};

pub fn define(library: &mut Library) {
    for (layer, formula, gradient) in [
        ("Abs", &ABS, &ABS_GRADIENT),
        ("Square", &SQUARE, &SQUARE_GRADIENT),
        ("LogSigmoid", &LOG_SIGMOID, &LOG_SIGMOID_GRADIENT),
    ] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, _buffer: Scratch) => ops::map(formula, output, &[input], &[]);
            backward(input: In, grad_output: In, grad_input: Mut, _buffer: Scratch) =>
                ops::map(gradient, grad_input, &[input, grad_output], &[]);
        }
    }
    for (layer, formula) in [("HardShrink", &HARD_SHRINK), ("SoftShrink", &SOFT_SHRINK)] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, lambda: f64) => ops::map(formula, output, &[input], &[lambda]);
            backward(input: In, grad_output: In, grad_input: Mut, lambda: f64) =>
                ops::map(&SHRINK_GRADIENT, grad_input, &[input, grad_output], &[lambda]);
        }
    }
    for (layer, log) in [("SoftMax", false), ("LogSoftMax", true)] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut) => softmax::run(kernels(input)?, output, input, None, log);
            backward(_input: Any, grad_output: In, grad_input: Mut, output: In) =>
                softmax::run(kernels(output)?, grad_input, output, Some(grad_output), log);
        }
    }
    define! { library, Family::Floats;
        "Sqrt_updateOutput"(input: In, output: Mut, eps: f64 = 0.0) => ops::map(&SQRT_EPS, output, &[input], &[eps]);
        "Sqrt_updateGradInput"(_input: Any, grad_output: In, grad_input: Mut, output: In, _eps: Any) =>
            ops::map(&SQRT_GRADIENT, grad_input, &[output, grad_output], &[]);

        "ELU_updateOutput"(input: In, output: Mut, alpha: f64, inplace: bool = false) =>
            activation::run(&ELU, output, &[input], &[alpha], inplace);
        "ELU_updateGradInput"(_input: Any, grad_output: In, grad_input: Mut, output: In, alpha: f64,
                inplace: bool = false) =>
            activation::run(&ELU_GRADIENT, grad_input, &[output, grad_output], &[alpha], inplace);

        "SoftPlus_updateOutput"(input: In, output: Mut, beta: f64, threshold: f64) =>
            ops::map(&SOFT_PLUS, output, &[input], &[beta, threshold]);
        "SoftPlus_updateGradInput"(_input: Any, grad_output: In, grad_input: Mut, output: In, beta: f64,
                threshold: f64) =>
            ops::map(&SOFT_PLUS_GRADIENT, grad_input, &[output, grad_output], &[beta, threshold]);

        "PReLU_updateOutput"(input: In, output: Mut, weight: In, planes: usize) =>
            PRelu(planes).scale(output, input, input, weight);
        "PReLU_updateGradInput"(input: In, grad_output: In, grad_input: Mut, weight: In, planes: usize) =>
            PRelu(planes).scale(grad_input, input, grad_output, weight);
        "PReLU_accGradParameters"(input: In, grad_output: In, _grad_input: Scratch, _weight: In, grad_weight: In,
                _buffer: Scratch, _other_buffer: Scratch, planes: usize, scale: f64 = 1.0) =>
            PRelu(planes).accumulate(grad_weight, input, grad_output, scale);

        "RReLU_updateOutput"(input: In, output: Mut, noise: Mut, low: f64, high: f64, training: bool, in_place: bool,
                rng: Rng) =>
            RRelu { low, high, training, in_place }.forward(output, noise, input, rng);
        "RReLU_updateGradInput"(input: In, grad_output: In, grad_input: Mut, noise: In, low: f64, high: f64,
                training: bool, in_place: bool) =>
            RRelu { low, high, training, in_place }.backward(grad_input, noise, input, grad_output);

        "GatedLinear_updateOutput"(input: In, output: Mut, dim: Option<Position>) =>
            gates::glu(output, input, dim);
        "GatedLinear_updateGradInput"(input: In, grad_output: In, grad_input: Mut, dim: Option<Position>) =>
            gates::glu_backward(grad_input, input, grad_output, dim);

        "LSTMFused_updateOutput"(input: In, hidden: In, input_bias: Option<In>, hidden_bias: Option<In>, old_cell: In,
                output: Mut, cell: Mut) =>
            gates::lstm(output, cell, (input, input_bias), (hidden, hidden_bias), old_cell);
        "LSTMFused_updateGradInput"(saved: In, grad_gates: Mut, old_cell: In, cell: In, grad_output: In, grad_cell: In,
                grad_old_cell: Mut) =>
            gates::lstm_backward(grad_gates, grad_old_cell, saved, [old_cell, cell], [grad_output, grad_cell]);
        "GRUFused_updateOutput"(input: In, hidden: In, input_bias: Option<In>, hidden_bias: Option<In>, state: In,
                output: Mut, saved: Mut) =>
            gates::gru(output, saved, (input, input_bias), (hidden, hidden_bias), state);
        "GRUFused_updateGradInput"(grad_input: Mut, grad_hidden: Mut, grad_output: In, grad_state: Mut, saved: In) =>
            gates::gru_backward([grad_input, grad_hidden, grad_state], saved, grad_output);
    }
}
