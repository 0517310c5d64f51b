//! Pointwise layers.

use super::support::names;
use signature::{Library, args::*, define};
use th::Family;
use th::ops::formulas::{CLAMP, SIGMOID, TANH};
use thnn::{activation, activation::*};

pub fn define(library: &mut Library) {
    for (layer, formula, gradient) in
        [("Threshold", &THRESHOLD, &THRESHOLD_GRADIENT), ("HardTanh", &CLAMP, &HARD_TANH_GRADIENT)]
    {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, a: f64, b: f64, inplace: bool = false) =>
                activation::run(formula, output, &[input], &[a, b], inplace);
            backward(input: In, grad_output: In, grad_input: Mut, a: f64, b: f64, inplace: bool = false) =>
                activation::run(gradient, grad_input, &[input, grad_output], &[a, b], inplace);
        }
    }
    for (layer, formula, gradient) in [("Sigmoid", &SIGMOID, &SIGMOID_GRADIENT), ("Tanh", &TANH, &TANH_GRADIENT)] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut) => activation::run(formula, output, &[input], &[], false);
            backward(_input: Any, grad_output: In, grad_input: Mut, output: In) =>
                activation::run(gradient, grad_input, &[output, grad_output], &[], false);
        }
    }
    define! { library, Family::Floats;
        "LeakyReLU_updateOutput"(input: In, output: Mut, slope: f64, inplace: bool = false) =>
            activation::run(&LEAKY_RELU, output, &[input], &[slope], inplace);
        "LeakyReLU_updateGradInput"(input: In, grad_output: In, grad_input: Mut, slope: f64, inplace: bool = false) =>
            activation::run(&LEAKY_RELU_GRADIENT, grad_input, &[input, grad_output], &[slope], inplace);
    }
}
