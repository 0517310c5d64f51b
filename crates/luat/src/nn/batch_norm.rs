//! Batch normalisation. Its vectors may be floats where the input is of halves.

use super::support::kernels;
use signature::{Library, args::*, define};
use th::Family;
use thnn::batch_norm::BatchNorm;

type Vector = AnyTensor;

pub fn define(library: &mut Library) {
    define! { library, Family::Floats;
        "BatchNormalization_updateOutput"(input: In, output: Mut, weight: Option<Vector>, bias: Option<Vector>,
                running_mean: Vector, running_variance: Vector, saved_mean: AnyMut, saved_inverse_deviation: AnyMut,
                training: bool = false, momentum: f64, eps: f64) => {
            saved_mean.resize_on(input.device()?, &[running_mean.len()])?;
            saved_inverse_deviation.resize_on(input.device()?, saved_mean.sizes())?;
            BatchNorm {
                kernels: kernels(input)?,
                weight, running_mean, running_variance, saved_mean, saved_inverse_deviation, training, eps,
            }
            .forward(output, input, bias, momentum)
        };
        "BatchNormalization_backward"(input: In, grad_output: In, grad_input: Option<Mut>,
                grad_weight: Option<Vector>, grad_bias: Option<Vector>, weight: Option<Vector>,
                running_mean: Vector, running_variance: Vector, saved_mean: Vector, saved_inverse_deviation: Vector,
                training: bool = false, scale: f64, eps: f64) =>
            BatchNorm {
                kernels: kernels(input)?,
                weight, running_mean, running_variance, saved_mean, saved_inverse_deviation, training, eps,
            }
            .backward(grad_input, [grad_weight, grad_bias], input, grad_output, scale);
    }
}
