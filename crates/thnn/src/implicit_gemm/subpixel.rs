//! A strided dgrad as a sub-pixel convolution: one of stride 1, with a channel for each phase, and then a pixel shuffle.
//!
//! It is for results with too few channels to fill the microkernel's rows, as when a transposed layer makes a picture.

use super::patch::triples;
use crate::convolution::{Axis, Geometry, Pass, Problem};
use th::{Result, Tensor, ops};

/// Below this many channels, and from this many positions on, the fuller rows pay for the shuffle.
const CHANNELS_AND_POSITIONS: (usize, usize) = (8, 1024);

/// All phases must have equally many taps: zeros in place of missing ones would turn infinities into NaNs.
pub fn suits(geometry: &Geometry) -> bool {
    let Geometry { inputs, axes, .. } = *geometry;
    let phases: usize = axes.iter().map(|axis| axis.stride).product();
    let is_regular = axes.iter().all(|axis| axis.dilation == 1 && axis.taps.is_multiple_of(axis.stride));
    is_regular && phases > 1 && inputs < CHANNELS_AND_POSITIONS.0 && geometry.positions() >= CHANNELS_AND_POSITIONS.1
}

/// Along an axis, position `j` of phase `r` is position `j * stride + r - pad % stride` of `x`.
pub fn dgrad(Problem { geometry, x, w, y }: &Problem, bias: Option<&Tensor>) -> Result<()> {
    let Geometry { batch, inputs, outputs, input, axes, .. } = *geometry;
    let [sz, sy, sx] = axes.map(|axis| axis.stride);
    let unit = axes.map(|Axis { taps, stride, pad, .. }| Axis { taps: taps / stride, pad: pad / stride, ..Axis::UNIT });
    let grid = [0, 1, 2].map(|dim| (input[dim] + axes[dim].pad % axes[dim].stride).div_ceil(axes[dim].stride));
    let geometry = Geometry { inputs: inputs * sz * sy * sx, input: grid, axes: unit, ..*geometry };

    let w = w.view(&[outputs * inputs, unit[0].taps, sz, unit[1].taps, sy, unit[2].taps, sx])?;
    let w = &w.permute(&[0, 2, 4, 6, 1, 3, 5])?.contiguous()?.view(&geometry.result_sizes(Pass::Wgrad))?;
    let bias = bias.map(|bias| bias.along(0, &[inputs, sz * sy * sx])).transpose()?;
    let phases = x.sibling(&geometry.result_sizes(Pass::Dgrad))?;
    super::convolve(Pass::Dgrad, &Problem { geometry, x: &phases, w, y }, bias.as_ref())?;

    let x = x.view(&[batch * inputs, input[0], input[1], input[2]])?;
    let phases = phases.view(&[batch * inputs, sz, sy, sx, grid[0], grid[1], grid[2]])?;
    let firsts = [0, 1, 2].map(|dim| (0..axes[dim].stride.min(input[dim])).collect::<Vec<_>>());
    for (&deep, &down, &across) in triples(&firsts[0], &firsts[1], &firsts[2]) {
        let (mut to, mut from) = (x.clone(), phases.clone());
        for (dim, first) in [deep, down, across].into_iter().enumerate() {
            let (stride, at) = (axes[dim].stride, first + axes[dim].pad % axes[dim].stride);
            to = to.every(dim + 1, first, stride)?;
            from = from.select(1, at % stride)?.narrow(3, at / stride, to.sizes()[dim + 1])?;
        }
        ops::copy(&to, &from)?;
    }
    Ok(())
}
