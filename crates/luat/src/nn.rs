//! The `THNN` table: layer functions with Torch7's arguments, for every type and device.

use signature::{Library, args::*, define, library};
use std::sync::LazyLock;
use th::ops::formulas::{CLAMP, SIGMOID, TANH};
use th::{Family, Place, Result, Tensor};
use thnn::convolution::{Axis, Convolution};
use thnn::{Kernels, activation, activation::*, loss};

pub static FUNCTIONS: LazyLock<Library> = library!(activations, criteria, convolutions);

fn kernels(input: &Tensor) -> Result<&'static dyn Kernels> {
    let device = input.device()?;
    Ok(match device.place() {
        Place::Cuda(index) if !device.is_addressable() => thcunn::on(index)?,
        _ => &thnn::Cpu,
    })
}

/// A layer's function names: forward, backward and the gradients of its parameters.
fn names(layer: &str) -> [&'static str; 3] {
    ["updateOutput", "updateGradInput", "accGradParameters"].map(|step| &*format!("{layer}_{step}").leak())
}

fn activations(library: &mut Library) {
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

fn criteria(library: &mut Library) {
    for (criterion, term, gradient) in [
        ("MSECriterion", &loss::SQUARED, &loss::SQUARED_GRADIENT),
        ("AbsCriterion", &loss::ABSOLUTE, &loss::ABSOLUTE_GRADIENT),
        ("SmoothL1Criterion", &loss::HUBER, &loss::HUBER_GRADIENT),
    ] {
        let [forward, backward, _] = names(criterion);
        define! { library, Family::Floats;
            forward(input: In, target: In, output: Mut, average: bool = false) =>
                loss::forward(term, output, input, target, average);
            backward(input: In, target: In, grad_input: Mut, average: bool = false) =>
                loss::backward(gradient, grad_input, input, target, average);
        }
    }
}

/// What a spatial convolution's numbers mean, after the kernel size, stride and padding that all have.
#[derive(Clone, Copy, PartialEq)]
enum Variant {
    Plain,
    Dilated,
    Transposed,
}

impl Variant {
    /// Calls `body` with the layer that `numbers` describe, each pair giving the width first.
    /// It also gets the number that may follow them, the scale.
    fn with(self, input: &Tensor, numbers: &[f64], body: impl FnOnce(Convolution, f64) -> Result<()>) -> Result<()> {
        let count = if self == Self::Plain { 6 } else { 8 };
        let settings = numbers.get(..count).filter(|settings| settings.iter().all(|&number| number >= 0.0));
        let settings =
            settings.ok_or_else(|| th::invalid!("expected {count} settings, none negative, got {numbers:?}"))?;
        let pair = |index: usize| [settings[2 * index + 1] as usize, settings[2 * index] as usize];
        let dilation = if self == Self::Dilated { pair(3) } else { [1, 1] };
        let axes =
            [0, 1].map(|i| Axis { taps: pair(0)[i], stride: pair(1)[i], pad: pair(2)[i], dilation: dilation[i] });
        let extra = (self == Self::Transposed).then(|| pair(3));
        let layer =
            Convolution { kernels: kernels(input)?, axes: &axes, transposed: extra.as_ref().map(|extra| &extra[..]) };
        body(layer, numbers.get(count).copied().unwrap_or(1.0))
    }
}

/// A buffer that Torch7's layers pass, and that we do not use.
type Scratch = Option<AnyTensor>;

fn convolutions(library: &mut Library) {
    for (layer, variant) in [
        ("SpatialConvolutionMM", Variant::Plain),
        ("SpatialDilatedConvolution", Variant::Dilated),
        ("SpatialFullConvolution", Variant::Transposed),
    ] {
        let [forward, backward, accumulate] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, weight: In, bias: Option<In>, _columns: Scratch,
                    _ones: Scratch, settings: Numbers) =>
                variant.with(input, settings, |layer, _| layer.forward(output, input, weight, bias));
            backward(input: In, grad_output: In, grad_input: Mut, weight: In, _columns: Scratch,
                    _ones: Scratch, settings: Numbers) =>
                variant.with(input, settings, |layer, _| layer.backward(grad_input, input, grad_output, weight));
            accumulate(input: In, grad_output: In, grad_weight: In, grad_bias: Option<In>, _columns: Scratch,
                    _ones: Scratch, settings: Numbers) =>
                variant.with(input, settings, |layer, scale| {
                    layer.accumulate(grad_weight, grad_bias, input, grad_output, scale)
                });
        }
    }
}
