//! Layers whose weight is one matrix: linear maps and lookup tables.

use super::support::{Scratch, kernels};
use signature::{Library, args::*, define};
use th::{Family, ensure, ops};
use thnn::linear;
use thnn::lookup::{self, Bags, Update};

/// The `mode` of bags that are averaged.
const MEAN: i64 = 1;

pub fn define(library: &mut Library) {
    define! { library, Family::Floats;
        "Linear_updateOutput"(input: In, output: Mut, weight: In, bias: Option<In>, ones: Option<Mut>) => {
            let inputs = weight.size(1)?;
            ensure!(
                input.rank() <= 2 && input.sizes().last() == Some(&inputs),
                "size mismatch, expected a vector or rows of {inputs}, got {}", input.shape()
            );
            ones.map_or(Ok(()), |ones| linear::fit_ones(ones, input))?;
            linear::forward(kernels(weight)?, output, input, weight, bias)
        };
        "Linear_updateGradInput"(_input: In, grad_output: In, grad_input: Option<Mut>, weight: In) =>
            grad_input.map_or(Ok(()), |grad_input| linear::times(grad_input, grad_output, weight, None));
        "Linear_accGradParameters"(input: In, grad_output: In, _grad_input: Any, _weight: Any, bias: Option<In>,
                grad_weight: Option<In>, grad_bias: Option<In>, ones: Option<Mut>, scale: f64 = 1.0) =>
            linear::accumulate(grad_weight, bias.and(grad_bias), ones, input, grad_output, scale);

        "LookupTable_accGradParameters"(input: Indices, grad_output: In, grad_weight: In, _count: Scratch,
                _sorted: Scratch, _origins: Scratch, by_frequency: bool, padding: i64, scale: f64 = 1.0) => {
            let update = Update { scale, by_frequency, padding };
            lookup::accumulate(kernels(grad_weight)?, grad_weight, input, grad_output, update)
        };
        "LookupTable_renorm"(input: Indices, weight: In, limit: f64, p: f64) => lookup::renorm(weight, input, limit, p);

        "LookupTableBag_updateOutput"(indices: Indices, starts: Indices, weight: In, output: Mut, owners: OutIndices,
                mode: i64, sizes: Option<OutIndices>) => {
            let counted = Bags { indices, average: mode == MEAN }.forward(output, owners, weight, starts)?;
            sizes.map_or(Ok(()), |sizes| ops::reshape(sizes, &counted, counted.sizes()))
        };
        "LookupTableBag_accGradParameters"(indices: Indices, grad_output: In, grad_weight: In, owners: Indices,
                _count: Scratch, _sorted: Scratch, _origins: Scratch, by_frequency: bool, mode: i64, _sizes: Scratch,
                scale: f64 = 1.0) => {
            let rows = Bags { indices, average: mode == MEAN }.spread(grad_output, owners)?;
            let update = Update { scale, by_frequency, padding: i64::MIN };
            lookup::accumulate(kernels(grad_weight)?, grad_weight, indices, &rows, update)
        };
    }
}

pub fn define_internal(library: &mut Library) {
    define! { library, Family::Floats;
        "LookupTable_updateOutput"(weight: In, input: Indices, output: Mut) => lookup::forward(output, weight, input);
    }
}
