//! Criteria.

use super::support::{Scratch, kernels, names};
use signature::{Library, args::*, define};
use th::ops::{self, formulas::ABS, formulas::SIGN};
use th::{Family, Result, Tensor};
use thnn::likelihood::Criterion;
use thnn::loss::{self, PointwiseLoss};
use thnn::margin::{MultiLabelMargin, MultiMargin};

pub fn define(library: &mut Library) {
    for (criterion, term, gradient) in [
        ("MSECriterion", &loss::MSE, &loss::MSE_GRADIENT),
        ("AbsCriterion", &loss::L1, &loss::L1_GRADIENT),
        ("SmoothL1Criterion", &loss::SMOOTH_L1, &loss::SMOOTH_L1_GRADIENT),
        ("BCECriterion", &loss::BCE, &loss::BCE_GRADIENT),
        ("DistKLDivCriterion", &loss::KL_DIVERGENCE, &loss::KL_DIVERGENCE_GRADIENT),
        ("SoftMarginCriterion", &loss::SOFT_MARGIN, &loss::SOFT_MARGIN_GRADIENT),
    ] {
        let [forward, backward, _] = names(criterion);
        define! { library, Family::Floats;
            forward(input: In, target: In, output: Mut, average: bool = false, weights: Option<In>) =>
                PointwiseLoss { weights, ..PointwiseLoss::new(input, target, average) }.forward(term, output);
            backward(input: In, target: In, grad_input: Mut, average: bool = false, weights: Option<In>) =>
                PointwiseLoss { weights, ..PointwiseLoss::new(input, target, average) }.backward(gradient, grad_input);
        }
    }
    for (criterion, spatial) in [("ClassNLLCriterion", false), ("SpatialClassNLLCriterion", true)] {
        let [forward, backward, _] = names(criterion);
        define! { library, Family::Floats;
            forward(input: In, target: Indices, output: Mut, average: bool = false, weights: Option<In>,
                    total: AnyTensor, ignored: Option<i64>) =>
                Criterion { kernels: kernels(input)?, input, target, weights, total, ignored, average, spatial }
                    .forward(output);
            backward(input: In, target: Indices, grad_input: Mut, average: bool = false, weights: Option<In>,
                    total: AnyTensor, ignored: Option<i64>) =>
                Criterion { kernels: kernels(input)?, input, target, weights, total, ignored, average, spatial }
                    .backward(grad_input);
        }
    }
    define! { library, Family::Floats;
        "L1Cost_updateOutput"(input: In, output: Mut) => loss::total(output, &ops::mapped(&ABS, &[input], &[])?, 1.0);
        "L1Cost_updateGradInput"(input: In, _grad_output: Scratch, grad_input: Mut) =>
            ops::map(&SIGN, grad_input, &[input], &[]);

        "MarginCriterion_updateOutput"(input: In, target: In, output: Mut, average: bool = false, margin: f64) =>
            PointwiseLoss { margin, ..PointwiseLoss::new(input, target, average) }.forward(&loss::HINGE, output);
        "MarginCriterion_updateGradInput"(input: In, target: In, grad_input: Mut, average: bool = false, margin: f64) =>
            PointwiseLoss { margin, ..PointwiseLoss::new(input, target, average) }
                .backward(&loss::HINGE_GRADIENT, grad_input);

        "MultiMarginCriterion_updateOutput"(input: In, labels: Indices, output: Mut, average: bool = false, power: f64,
                weights: Option<In>, margin: f64 = 1.0) =>
            MultiMargin { input, labels, average, power, weights, margin }.forward(output);
        "MultiMarginCriterion_updateGradInput"(input: In, labels: Indices, grad_input: Mut, average: bool = false,
                power: f64, weights: Option<In>, margin: f64 = 1.0) =>
            MultiMargin { input, labels, average, power, weights, margin }.backward(grad_input);

        "MultiLabelMarginCriterion_updateOutput"(input: In, labels: Indices, output: Mut, is_target: Mut,
                average: bool = false) =>
            MultiLabelMargin::new(input, labels, average)?.forward(output, is_target, input.sizes());
        "MultiLabelMarginCriterion_updateGradInput"(input: In, labels: Indices, grad_input: Mut, _is_target: Scratch,
                average: bool = false) =>
            MultiLabelMargin::new(input, labels, average)?.backward(grad_input, input.sizes());
    }
}

pub fn define_internal(library: &mut Library) {
    define! { library, Family::Floats;
        "readLoss"(loss: AnyTensor, weight: AnyTensor) => items(loss, weight);
    }
}

/// The first element of each. Neighbours in a storage come in one transfer, since the host waits for each.
fn items(first: &Tensor, second: &Tensor) -> Result<(f64, f64)> {
    let are_neighbours = first.shares_storage(second) && first.offset() + 1 == second.offset();
    if !are_neighbours || first.is_empty() || second.is_empty() {
        return Ok((first.item()?, second.item()?));
    }
    let both = first.restride(&[2], &[1])?.on_host()?;
    Ok((both.item()?, both.narrow(0, 1, 1)?.item()?))
}
