//! The host's side of `cuda/thcunn/windows.cuh`: what the implicit GEMMs can do, and how they find a pixel's window.

use super::gemms::Walk;
use th::{DType, View};
use thc::Card;
use thc::arguments;
use thc::arguments::{FastDivmod, Ptr};
use thc::kernel::INDEX32_LIMIT;
use thnn::convolution::{Geometry, Pass};

/// The bytes of k in a step.
pub const STEP_BYTES: usize = 32;
/// The taps of all axes have a bit each in one word.
const MOST_TAPS: usize = 31;
/// Each phase of dgrad may be a launch.
const MOST_PHASES: usize = 27;
/// The rows of a grid bound them.
const MOST_CHANNELS: usize = 1 << 18;

pub fn can_do(card: &Card, geometry: &Geometry, dtype: DType) -> bool {
    let axes = geometry.axes.iter();
    let fits = |pass| {
        let [outer, channels, inner] = geometry.result_sizes(pass);
        channels < MOST_CHANNELS && (outer * inner).saturating_mul(channels.next_multiple_of(8)) < INDEX32_LIMIT
    };
    card.has_mma_sync()
        && dtype != DType::Double
        && [Pass::Fprop, Pass::Dgrad, Pass::Wgrad].into_iter().all(fits)
        && axes.clone().map(|axis| axis.taps).sum::<usize>() <= MOST_TAPS
        && axes.fold(1usize, |phases, axis| phases.saturating_mul(axis.stride)) <= MOST_PHASES
}

arguments! {
    #[derive(Clone, Copy)]
    pub struct Axis {
        pixels: FastDivmod,
        taps: FastDivmod,
        phases: FastDivmod,
        pad: usize,
        start: isize,
        step: usize,
        gap: isize,
        extent: usize,
        stride: usize,
    }

    pub struct Windows {
        first: Ptr,
        samples: usize,
        sample_stride: usize,
        axes: [Axis; 3],
    }
}

impl Windows {
    /// Those of a source from [`padded_nhwc`](super::nhwc::padded_nhwc), whose positions have these extents.
    pub fn new(source: &View, extents: [usize; 3], walks: [Walk; 3]) -> Self {
        let axes = std::array::from_fn(|dim| {
            let Walk { pixels, taps, phases, pad, start, step, gap } = walks[dim];
            let stride = extents[dim + 1..].iter().product::<usize>() * source.sizes()[2];
            let [pixels, taps, phases] = [pixels, taps, phases].map(FastDivmod::from);
            Axis { pixels, taps, phases, pad, start, step, gap, extent: extents[dim], stride }
        });
        Self {
            first: Ptr::to(source),
            samples: source.sizes()[0],
            sample_stride: source.len() / source.sizes()[0],
            axes,
        }
    }
}
