//! Convolutions.

use super::support::{Scratch, kernels, names};
use signature::{Library, args::*, define};
use th::{DType, Family, Result, Tensor, ensure};
use thnn::convolution::variants::{ConvolutionLayer, FramesFirst, Gradients, Parts, Rewired, Split, Widened, Wiring};
use thnn::convolution::{Axis, Convolution};

/// What a run of a function's numbers means. A run has one for each axis: the time, the width and then the height.
#[derive(Clone, Copy, PartialEq)]
enum Run {
    Taps,
    Stride,
    Pad,
    Dilation,
    /// What a transposed layer adds to its output's size.
    Extra,
    /// The size of a locally connected layer's input; that of its output follows from it.
    Input,
    Output,
}

use Run::*;

/// How a layer differs from the plain convolution of its settings.
#[derive(Clone, Copy)]
enum Variant<'a> {
    Groups(usize),
    Local,
    DepthWise,
    Temporal,
    Rows { frames_first: bool },
    Mapped { table: &'a Tensor, planes: [usize; 2], transposed: bool },
}

const PLAIN: Variant = Variant::Groups(1);

/// The shape of a function's list of numbers. Without [`Taps`], the kernel's size is that of the weight.
#[derive(Clone, Copy)]
struct Settings {
    rank: usize,
    runs: &'static [Run],
}

impl Settings {
    /// Calls `body` with the layer that `numbers` describe, and the number that may follow them, the scale.
    fn with(
        self,
        variant: Variant,
        weight: &Tensor,
        numbers: &[f64],
        body: &mut dyn FnMut(&dyn ConvolutionLayer, f64) -> Result<()>,
    ) -> Result<()> {
        let (rank, count) = (self.rank, self.rank * self.runs.len());
        ensure!(
            numbers.get(..count).is_some_and(|settings| settings.iter().all(|&number| number >= 0.0)),
            "expected {count} settings, none negative, got {numbers:?}"
        );
        ensure!(self.runs.contains(&Taps) || weight.rank() > rank, "a {} weight has no {rank}D kernel", weight.shape());
        let places: &[usize] = [&[0][..], &[1, 0], &[0, 2, 1]][rank - 1];
        let get = |wanted, dim: usize| {
            let run = self.runs.iter().position(|&run| run == wanted)?;
            Some(numbers[run * rank + places.get(dim)?] as usize)
        };
        let axes = [0, 1, 2].map(|dim| Axis {
            taps: get(Taps, dim)
                .unwrap_or_else(|| *weight.sizes().get((weight.rank() + dim).wrapping_sub(rank)).unwrap_or(&1)),
            stride: get(Stride, dim).unwrap_or(1),
            pad: get(Pad, dim).unwrap_or(0),
            dilation: get(Dilation, dim).unwrap_or(1),
        });
        let extra = [0, 1, 2].map(|dim| get(Extra, dim).unwrap_or(0));
        let transposed = self.runs.contains(&Extra) || matches!(variant, Variant::Mapped { transposed: true, .. });
        let transposed = transposed.then_some(&extra[..rank]);
        let plain = &Convolution { kernels: kernels(weight)?, axes: &axes[..rank], transposed };

        let scale = numbers.get(count).copied().unwrap_or(1.0);
        let widen = weight.dtype() == DType::Half && !matches!(variant, Variant::Groups(1));
        let mut body =
            |filter: &dyn ConvolutionLayer| if widen { body(&Widened(filter), scale) } else { body(filter, scale) };
        let grouped = |groups| Split { plain, parts: Parts::Groups(groups) };
        match variant {
            Variant::Groups(1) => body(plain),
            Variant::Groups(groups) => body(&grouped(groups)),
            Variant::Local => {
                body(&Split { plain, parts: Parts::Positions([0, 1].map(|dim| get(Input, dim).unwrap_or(0))) })
            }
            Variant::DepthWise => {
                let taps = axes[0].taps.saturating_mul(axes[1].taps);
                let planes = (weight.len() / weight.size(0)? / taps.max(1)).max(1);
                body(&Rewired { filter: &grouped(planes), wiring: Wiring::MultiplierFirst(planes) })
            }
            Variant::Temporal => {
                body(&Rewired { filter: &FramesFirst(plain), wiring: Wiring::TapsFirst(axes[0].taps) })
            }
            Variant::Rows { frames_first: true } => body(&FramesFirst(&grouped(weight.size(0)?))),
            Variant::Rows { frames_first: false } => body(&grouped(weight.size(0)?)),
            Variant::Mapped { table, planes, transposed } => {
                let columns = if transposed { [0, 1] } else { [1, 0] };
                let wiring = Wiring::Links { table, planes: columns.map(|column| planes[column]), columns };
                body(&Rewired { filter: plain, wiring })
            }
        }
    }
}

/// The functions that take two scratch tensors at most, and then only numbers.
const LAYERS: &[(&str, usize, &[Run], Variant)] = &[
    ("SpatialConvolutionMM", 2, &[Taps, Stride, Pad], PLAIN),
    ("SpatialDilatedConvolution", 2, &[Taps, Stride, Pad, Dilation], PLAIN),
    ("SpatialFullConvolution", 2, &[Taps, Stride, Pad, Extra], PLAIN),
    ("SpatialFullDilatedConvolution", 2, &[Taps, Stride, Pad, Dilation, Extra], PLAIN),
    ("SpatialDepthWiseConvolution", 2, &[Taps, Stride, Pad], Variant::DepthWise),
    ("SpatialConvolutionLocal", 2, &[Taps, Stride, Pad, Input, Output], Variant::Local),
    ("TemporalConvolution", 1, &[Taps, Stride], Variant::Temporal),
    ("VolumetricConvolution", 3, &[Stride, Pad], PLAIN),
    ("VolumetricConvolutionMM", 3, &[Taps, Stride, Pad], PLAIN),
    ("VolumetricDilatedConvolution", 3, &[Taps, Stride, Pad, Dilation], PLAIN),
    ("VolumetricFullConvolution", 3, &[Stride, Pad, Extra], PLAIN),
    ("VolumetricFullDilatedConvolution", 3, &[Stride, Pad, Dilation, Extra], PLAIN),
];

/// Adds a layer's three functions. After the tensors that all have, each takes `$param`s, of which the last three
/// expressions make the settings, the variant and the numbers. `$unused` is what the backward pass has besides.
macro_rules! passes {
    ($library:ident, $layer:expr, ($($param:ident: $type:ty $(= $default:expr)?),+), [$($unused:ident)?],
     $settings:expr, $variant:expr, $numbers:expr) => {{
        let [forward, backward, accumulate] = names($layer);
        define! { $library, Family::Floats;
            forward(input: In, output: Mut, weight: In, bias: Option<In>, $($param: $type $(= $default)?),+) =>
                $settings.with($variant, weight, $numbers, &mut |layer, _| layer.forward(output, input, weight, bias));
            backward(input: In, grad_output: In, grad_input: Mut, weight: In, $($unused: Scratch,)?
                    $($param: $type $(= $default)?),+) =>
                $settings.with($variant, weight, $numbers, &mut |layer, _| {
                    layer.backward(grad_input, input, grad_output, weight)
                });
            accumulate(input: In, grad_output: In, grad_weight: In, grad_bias: Option<In>,
                    $($param: $type $(= $default)?),+) =>
                $settings.with($variant, grad_weight, $numbers, &mut |layer, scale| {
                    layer.accumulate(Gradients { weight: grad_weight, bias: grad_bias }, input, grad_output, scale)
                });
        }
    }};
}

#[rustfmt::skip] // A call of `passes!` reads best with its parameters on one line.
pub fn define(library: &mut Library) {
    for &(layer, rank, runs, variant) in LAYERS {
        passes!(library, layer, (_columns: Scratch, _ones: Scratch, settings: Numbers), [],
                Settings { rank, runs }, variant, settings);
    }

    passes!(library, "TemporalRowConvolution",
            (_columns: Scratch, _ones: Scratch, taps: f64, stride: f64, pad: f64, features_first: bool = false,
             scale: f64 = 1.0), [],
            Settings { rank: 1, runs: &[Taps, Stride, Pad] }, Variant::Rows { frames_first: !features_first },
            &[taps, stride, pad, scale]);

    for (layer, transposed) in [("SpatialConvolutionMap", false), ("SpatialFullConvolutionMap", true)] {
        passes!(library, layer, (table: AnyTensor, inputs: usize, outputs: usize, settings: Numbers), [_bias],
                Settings { rank: 2, runs: &[Stride] }, Variant::Mapped { table, planes: [inputs, outputs], transposed },
                settings);
    }
}

/// These have every setting, and groups.
#[rustfmt::skip]
pub fn define_internal(library: &mut Library) {
    let all = &[Taps, Stride, Pad, Dilation, Extra];
    for (layer, runs) in [("Convolution", &all[..4]), ("FullConvolution", all)] {
        passes!(library, layer, (is_volumetric: bool, groups: usize, settings: Numbers), [],
                Settings { rank: if is_volumetric { 3 } else { 2 }, runs }, Variant::Groups(groups), settings);
    }
}
