//! Pooling, unpooling and subsampling.

use super::support::{kernels, names};
use signature::{Library, args::*, define};
use th::device::Store;
use th::{Family, Result, Tensor, ensure};
use thnn::window::fractional::{self, Side};
use thnn::window::neighbours::{FeatureNorms, Response};
use thnn::window::pooling::{Indexing, Origins, Over};
use thnn::window::subsampling::Subsampling;
use thnn::window::{Axis, Rule, Windows};

/// How a family of layers lists its settings: in groups, each with a number for every dimension.
#[derive(Clone, Copy)]
struct Order {
    over: Over,
    /// Where in a group each dimension of the tensor is.
    places: &'static [usize],
}

const TEMPORAL: Order = Order { over: Over::Frames, places: &[0] };
const SPATIAL: Order = Order { over: Over::Planes, places: &[1, 0] };
const VOLUMETRIC: Order = Order { over: Over::Planes, places: &[0, 2, 1] };

impl Order {
    /// Each dimension's numbers from the first `groups` groups. Those of further groups are as in `settings`.
    fn read<const N: usize>(self, numbers: &[f64], groups: usize, settings: [usize; N]) -> Result<Vec<[usize; N]>> {
        let (rank, count) = (self.places.len(), groups * self.places.len());
        let sound = numbers.get(..count).is_some_and(|numbers| numbers.iter().all(|&number| number >= 0.0));
        ensure!(sound, "expected {count} settings, none negative, got {numbers:?}");
        let of = |place: usize, group: usize| {
            if group < groups { numbers[group * rank + place] as usize } else { settings[group] }
        };
        Ok(self.places.iter().map(|&place| std::array::from_fn(|group| of(place, group))).collect())
    }

    /// From the kernel size, stride, padding and dilation, or the first `groups` of them.
    fn axes(self, numbers: &[f64], groups: usize) -> Result<Vec<Axis>> {
        let axis =
            |[taps, stride, pad, dilation]: [usize; 4]| Axis { taps, stride, dilation, pad: pad as i64, ..Axis::UNIT };
        Ok(self.read(numbers, groups, [1, 1, 0, 1])?.into_iter().map(axis).collect())
    }

    /// The `index`th of the flags that follow `groups` groups: `ceil_mode`, then `count_include_pad`.
    fn flag(self, numbers: &[f64], groups: usize, index: usize) -> bool {
        numbers.get(groups * self.places.len() + index).is_some_and(|&flag| flag != 0.0)
    }

    fn windows(self, rule: Rule, input: &Tensor, numbers: &[f64], groups: usize) -> Result<Windows> {
        let ceil = self.flag(numbers, groups, 0);
        Windows::sliding(kernels(input)?, rule, input, self.over, &self.axes(numbers, groups)?, ceil)
    }

    fn averages(self, input: &Tensor, numbers: &[f64]) -> Result<Windows> {
        self.windows(if self.flag(numbers, 3, 1) { Rule::Mean } else { Rule::MeanInside }, input, numbers, 3)
    }

    fn subsampling(self, input: &Tensor, numbers: &[f64]) -> Result<Subsampling> {
        Subsampling::new(kernels(input)?, input, self.over, &self.axes(numbers, 2)?)
    }
}

fn sliding(library: &mut Library) {
    for (layer, order, groups, indexing) in [
        ("TemporalMaxPooling", TEMPORAL, 2, Indexing::Taps),
        ("SpatialMaxPooling", SPATIAL, 3, Indexing::Positions),
        ("SpatialDilatedMaxPooling", SPATIAL, 4, Indexing::Positions),
        ("VolumetricMaxPooling", VOLUMETRIC, 3, Indexing::Taps),
        ("VolumetricDilatedMaxPooling", VOLUMETRIC, 4, Indexing::Taps),
    ] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, indices: OutIndices, settings: Numbers) =>
                order.windows(Rule::Sum, input, settings, groups)?.max_pool(output, indices, input, indexing);
            backward(input: In, grad_output: In, grad_input: Mut, indices: Indices, settings: Numbers) =>
                order.windows(Rule::Sum, input, settings, groups)?
                    .max_pool_backward(grad_input, grad_output, indices, indexing);
        }
    }
    for (layer, order) in [("SpatialAveragePooling", SPATIAL), ("VolumetricAveragePooling", VOLUMETRIC)] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, settings: Numbers) => order.averages(input, settings)?.forward(output, input);
            backward(input: In, grad_output: In, grad_input: Mut, settings: Numbers) =>
                order.averages(input, settings)?.backward(grad_input, grad_output);
        }
    }
    for (layer, order) in [("TemporalSubSampling", TEMPORAL), ("SpatialSubSampling", SPATIAL)] {
        let [forward, backward, accumulate] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, weight: In, bias: Option<In>, settings: Numbers) =>
                order.subsampling(input, settings)?.forward(output, input, weight, bias);
            backward(input: In, grad_output: In, grad_input: Mut, weight: In, settings: Numbers) =>
                order.subsampling(input, settings)?.backward(grad_input, grad_output, weight);
            accumulate(input: In, grad_output: In, grad_weight: In, grad_bias: Option<In>, settings: Numbers) => {
                let scale = settings.get(2 * order.places.len()).copied().unwrap_or(1.0);
                order.subsampling(input, settings)?.accumulate(grad_weight, grad_bias, input, grad_output, scale)
            };
        }
    }
}

fn adaptive(library: &mut Library) {
    let like = |input: &Tensor, output: &Tensor| {
        let &[.., height, width] = output.sizes() else {
            return Err(th::invalid!("expected a 3D or 4D gradOutput, got {}", output.shape()));
        };
        Windows::adaptive(kernels(input)?, input, [height, width])
    };
    define! { library, Family::Floats;
        "SpatialAdaptiveMaxPooling_updateOutput"(input: In, output: Mut, indices: OutIndices, width: usize,
                height: usize) =>
            Windows::adaptive(kernels(input)?, input, [height, width])?
                .max_pool(output, indices, input, Indexing::Pairs);
        "SpatialAdaptiveMaxPooling_updateGradInput"(input: In, grad_output: In, grad_input: Mut, indices: Indices) =>
            like(input, grad_output)?.max_pool_backward(grad_input, grad_output, indices, Indexing::Pairs);
        "SpatialAdaptiveAveragePooling_updateOutput"(input: In, output: Mut, width: usize, height: usize) =>
            Windows::adaptive(kernels(input)?, input, [height, width])?.forward(output, input);
        "SpatialAdaptiveAveragePooling_updateGradInput"(input: In, grad_output: In, grad_input: Mut) =>
            like(input, grad_output)?.backward(grad_input, grad_output);
    }
}

/// Layers that keep, or follow, a position for each pooled element.
fn indexed(library: &mut Library) {
    // Volumetric fractional pooling takes its input as height x width x time.
    let by_time = Order { places: &[2, 1, 0], ..VOLUMETRIC };
    for (layer, order) in [("SpatialFractionalMaxPooling", SPATIAL), ("VolumetricFractionalMaxPooling", by_time)] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, settings: Numbers, indices: OutIndices, samples: In) => {
                let sides = order.read(settings, 2, [1; 2])?.into_iter().map(|[output, taps]| Side { output, taps });
                fractional::forward(output, indices, input, &sides.collect::<Vec<_>>(), samples)
            };
            backward(input: In, grad_output: In, grad_input: Mut, _settings: Numbers, indices: Indices) =>
                fractional::backward(grad_input, input, grad_output, indices, order.places.len());
        }
    }
    type Finder = fn(&Tensor, &Tensor, &[f64]) -> Result<Origins>;
    let spatial: Finder =
        |pooled, indices, numbers| Origins::new(pooled, indices, &SPATIAL.read(numbers, 1, [1])?.concat());
    let volumetric: Finder = |pooled, indices, numbers| {
        let settings = VOLUMETRIC.read(numbers, 3, [1; 3])?;
        let axis = |[input, stride, pad]: [usize; 3]| Axis { input, stride, pad: pad as i64, ..Axis::UNIT };
        Origins::of_taps(pooled, indices, [0, 1, 2].map(|dim| axis(settings[dim])))
    };
    for (layer, origins) in [("SpatialMaxUnpooling", spatial), ("VolumetricMaxUnpooling", volumetric)] {
        let [forward, backward, _] = names(layer);
        define! { library, Family::Floats;
            forward(input: In, output: Mut, indices: Indices, settings: Numbers) =>
                origins(input, indices, settings)?.restore(output, input, Store::Replace);
            backward(input: In, grad_output: In, grad_input: Mut, indices: Indices, settings: Numbers) =>
                origins(input, indices, settings)?.collect(grad_input, grad_output);
        }
    }
}

fn across_features(library: &mut Library) {
    let norms = |input: &Tensor, power, taps, stride, batched| {
        FeatureNorms::new(kernels(input)?, input, power, Axis { taps, stride, ..Axis::UNIT }, batched)
    };
    define! { library, Family::Floats;
        "FeatureLPPooling_updateOutput"(input: In, output: Mut, power: f64, width: usize, stride: usize,
                batched: bool = false) =>
            norms(input, power, width, stride, batched)?.forward(output, input);
        "FeatureLPPooling_updateGradInput"(grad_output: In, input: In, output: In, grad_input: Mut, power: f64,
                width: usize, stride: usize, batched: bool = false) =>
            norms(input, power, width, stride, batched)?.backward(grad_input, input, grad_output, output);
        "SpatialCrossMapLRN_updateOutput"(input: In, output: Mut, scale: Mut, size: usize, alpha: f64, beta: f64,
                k: f64) =>
            Response::new(kernels(input)?, input, size, alpha, beta)?.forward(output, scale, input, k);
        "SpatialCrossMapLRN_updateGradInput"(input: In, grad_output: In, grad_input: Mut, scale: In, output: In,
                size: usize, alpha: f64, beta: f64, _k: f64) =>
            Response::new(kernels(input)?, input, size, alpha, beta)?
                .backward(grad_input, input, grad_output, scale, output);
    }
}

pub fn define(library: &mut Library) {
    [sliding, adaptive, indexed, across_features].iter().for_each(|rows| rows(library));
}
