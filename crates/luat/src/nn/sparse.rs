//! Linear layers with sparse inputs.

use super::support::{Scratch, kernels};
use signature::{Library, Value, args::*, define};
use th::{Family, Result, Tensor};
use thnn::sparse::pairs::{self, Parameters};
use thnn::sparse::{keyed, stack};

fn by_pairs<'a>(legacy: bool, input: &'a Tensor, weight: &Tensor) -> Result<pairs::Layer<'a>> {
    let batch = if legacy { pairs::Batch::Legacy(input) } else { pairs::Batch::Triples(input) };
    Ok(pairs::Layer { kernels: kernels(weight)?, batch })
}

fn by_keys<'a>(keys: &Tensor, offset: i64, weight: &Tensor, bias: &'a Tensor) -> Result<keyed::Layer<'a>> {
    keyed::Layer::new(kernels(weight)?, keys, offset, weight, bias)
}

/// It takes a batch's many small tensors in one call.
pub fn define_internal(library: &mut Library) {
    define! { library, Family::Numbers;
        "catSamples"(out: Mut, samples: List, width: usize) => stack(kernels(out)?, out, &Value::tensors(samples)?, width);
    }
}

pub fn define(library: &mut Library) {
    for (legacy, steps) in [
        (false, ["updateOutput", "accGradParameters", "zeroGradParameters", "updateParameters"]),
        (true, ["legacyUpdateOutput", "legacyAccGradParameters", "legacyZeroGradParameters", "legacyUpdateParameters"]),
    ] {
        let [forward, accumulate, zero, update] = steps.map(|step| &*format!("SparseLinear_{step}").leak());
        define! { library, Family::Floats;
            forward(input: AnyTensor, output: Mut, weight: In, bias: Option<In>) =>
                by_pairs(legacy, input, weight)?.forward(output, Parameters { weight, bias });
            accumulate(input: AnyTensor, grad_output: In, grad_weight: In, grad_bias: Option<In>, weight: In,
                    _bias: Scratch, decay: f64, scale: f64) =>
                {
                    let into = Parameters { weight: grad_weight, bias: grad_bias };
                    by_pairs(legacy, input, weight)?.accumulate(into, grad_output, scale, (decay, weight))
                };
            zero(grad_weight: In, grad_bias: Option<In>, input: AnyTensor) =>
                by_pairs(legacy, input, grad_weight)?.zero(Parameters { weight: grad_weight, bias: grad_bias });
            update(weight: In, bias: Option<In>, grad_weight: In, grad_bias: Option<In>, input: AnyTensor, rate: f64) =>
                by_pairs(legacy, input, weight)?
                    .update(Parameters { weight, bias }, Parameters { weight: grad_weight, bias: grad_bias }, rate);
        }
    }

    define! { library, Family::Floats;
        "IndexLinear_updateOutput"(keys: Indices, offset: i64, values: In, _sizes: AnyTensor, ends: Indices,
                output: Mut, weight: In, bias: In, normalized: Mut, training: f64) =>
            by_keys(keys, offset, weight, bias)?
                .forward(output, &keyed::Batch { values, ends }, normalized, training != 0.0);
        "IndexLinear_accGradParameters"(keys: Indices, offset: i64, values: In, _sizes: AnyTensor, ends: Indices,
                grad_output: In, grad_weight: Mut, grad_bias: In, weight: In, bias: In, _buffer: Scratch, _decay: f64,
                scale: f64) =>
            by_keys(keys, offset, weight, bias)?
                .accumulate((grad_weight, grad_bias), &keyed::Batch { values, ends }, grad_output, scale);
        "IndexLinear_accUpdateGradParameters"(keys: Indices, offset: i64, values: In, _sizes: AnyTensor, ends: Indices,
                grad_output: In, weight: In, bias: In, decay: f64, rate: f64) =>
            by_keys(keys, offset, weight, bias)?.update_now(&keyed::Batch { values, ends }, grad_output, decay, rate);
        "IndexLinear_updateParameters"(grad_weight: In, grad_bias: In, weight: In, bias: In, keys: Indices,
                _ends: Scratch, offset: i64, decay: f64, rate: f64) =>
            by_keys(keys, offset, weight, bias)?.update(grad_weight, grad_bias, decay, rate);
    }
}
