//! Upsampling, padding and sampling on a grid.

use super::support::{kernels, names};
use signature::{Library, args::*, define};
use th::{Family, Result, Tensor, ensure};
use thnn::window::resampling::Nearest;
use thnn::window::{Rule, Windows, sampler};

fn exactly(count: usize, numbers: &[f64]) -> Result<Vec<i64>> {
    ensure!(numbers.len() == count, "expected {count} settings, got {numbers:?}");
    Ok(numbers.iter().map(|&number| number as i64).collect())
}

/// The borders come in pairs, from the last dimension to the first.
fn padding(rule: Rule, rank: usize, input: &Tensor, numbers: &[f64]) -> Result<Windows> {
    let borders: Vec<_> = exactly(2 * rank, numbers)?.as_chunks::<2>().0.iter().rev().copied().collect();
    Windows::padding(kernels(input)?, rule, input, &borders)
}

pub fn define(library: &mut Library) {
    for (layer, rule, rank) in [
        ("SpatialReflectionPadding", Rule::Reflect, 2),
        ("SpatialReplicationPadding", Rule::Replicate, 2),
        ("VolumetricReplicationPadding", Rule::Replicate, 3),
    ] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, borders: Numbers) =>
                padding(rule, rank, input, borders)?.forward(output, input);
            backward(input: In, grad_output: In, grad_input: Mut, borders: Numbers) =>
                padding(rule, rank, input, borders)?.backward(grad_input, grad_output);
        }
    }
    for (layer, rank) in [("SpatialUpSamplingNearest", 2), ("VolumetricUpSamplingNearest", 3)] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, factor: usize) =>
                Nearest::new(kernels(input)?, input, rank, factor)?.forward(output, input);
            backward(input: In, grad_output: In, grad_input: Mut, factor: usize) =>
                Nearest::new(kernels(input)?, input, rank, factor)?.backward(grad_input, grad_output);
        }
    }
    for (layer, rank) in [("SpatialUpSamplingBilinear", 2), ("VolumetricUpSamplingTrilinear", 3)] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, sizes: Numbers) =>
                Windows::resizing(kernels(input)?, Rule::Linear, input.sizes(), &as_sizes(&exactly(rank, sizes)?))?
                    .forward(output, input);
            backward(grad_output: In, grad_input: Mut, sizes: Numbers) => {
                // The sizes of a batch of inputs, and then those of a plane of the output.
                let sizes = as_sizes(&exactly(2 + 2 * rank, sizes)?);
                let (input, output) = sizes.split_at(2 + rank);
                let input = &input[usize::from(grad_output.rank() == rank + 1 && input[0] == 1)..];
                Windows::resizing(kernels(grad_output)?, Rule::Linear, input, output)?.backward(grad_input, grad_output)
            };
        }
    }
    define! { library, Family::Floats;
        "SpatialGridSamplerBilinear_updateOutput"(input: In, grid: In, output: Mut) =>
            sampler::forward(output, input, grid);
        "SpatialGridSamplerBilinear_updateGradInput"(input: In, grad_input: Mut, grid: In, grad_grid: Mut,
                grad_output: In) =>
            sampler::backward(grad_input, grad_grid, input, grid, grad_output);
    }
}
