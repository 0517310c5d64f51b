//! Launches `cuda/thcunn/wgrad.cuh`.
#![allow(unsafe_code)]

use super::gemms::Walk;
use super::nhwc::padded_nhwc;
use super::windows::{STEP_BYTES, Windows};
use crate::Layers;
use th::program::Program;
use th::{DType, Result};
use thc::arguments::{FastDivmod, Ptr, PtrMut};
use thc::kernel::{Module, THREADS};
use thc::maths::split_k::Reduction;
use thc::{arguments, module, template};
use thnn::convolution::Problem;

static MODULE: Module = module!("thc/ptx.cuh", "thc/mma.cuh", "thcunn/windows.cuh", "thcunn/wgrad.cuh");

/// As in the kernel: a block's rows, the steps and pixels of a stage, and the channels that a thread loads together.
const ROWS: usize = 128;
const STEPS: usize = 4;
const PIXELS: usize = 8 * STEPS;
const RUN: usize = 4;
/// The pixels of a slice. Fewer would not repay its partial sums, and a float total of more would not keep fp32's bound.
const SLICE: std::ops::RangeInclusive<usize> = 256..=16384;

arguments! {
    struct Wgrad {
        source: Windows,
        gradient: Ptr,
        padded_channels: FastDivmod,
        padded_columns: usize,
        channels: usize,
        columns: usize,
        pixels: usize,
        taps: usize,
        slice_pixels: usize,
        column_blocks: FastDivmod,
        out: PtrMut,
    }
}

/// Reads the operands as `dtype`, and multiplies with this many `parts` for each factor.
pub fn run(layers: &Layers, Problem { geometry, x, w, y }: &Problem, (dtype, parts): (DType, usize)) -> Result<()> {
    let Layers { gpu, card, .. } = layers;
    let (x, y) = (padded_nhwc(gpu, x, dtype, RUN)?, padded_nhwc(gpu, y, dtype, RUN)?);
    let (channels, columns, taps, pixels) =
        (geometry.inputs, geometry.outputs, geometry.taps(), y.len() / y.sizes()[2]);
    let block_columns = columns.next_power_of_two().clamp(32, if card.has_wgmma() { 128 } else { 64 });
    let blocks = (taps * x.sizes()[2]).div_ceil(ROWS) * columns.div_ceil(block_columns);

    // The slices that fill the card in whole waves, as few as will do.
    let room = card.multiprocessors * if block_columns * parts <= 64 { 2 } else { 1 };
    let (fewest, most) = (pixels.div_ceil(*SLICE.end()), pixels.div_ceil(*SLICE.start()));
    let cost = |&slices: &usize| (blocks * slices).div_ceil(room) * (pixels.div_ceil(slices) + *SLICE.start());
    let slices = (fewest..=most.min(fewest + room)).min_by_key(cost).unwrap_or(1);
    let slice_pixels = pixels.div_ceil(slices).next_multiple_of(PIXELS);

    let (out, slices) = (w.transpose(1, 2)?.write()?, pixels.div_ceil(slice_pixels));
    let is_direct = slices == 1 && out.dtype() == DType::Float && out.is_contiguous();
    let partials = if is_direct { out.clone() } else { gpu.scratch(DType::Float, &[slices, out.len()])? };
    let argument = Wgrad {
        source: Windows::new(&x, geometry.input, Walk::forward(geometry)),
        gradient: Ptr::to(&y),
        padded_channels: x.sizes()[2].into(),
        padded_columns: y.sizes()[2],
        channels,
        columns,
        pixels,
        taps,
        slice_pixels,
        column_blocks: columns.div_ceil(block_columns).into(),
        out: PtrMut::to(&partials),
    };
    let shared_bytes = 2 * (STEPS * parts * block_columns * STEP_BYTES + THREADS * 8);
    let kernel = template!(MODULE, "Wgrad", dtype, parts, block_columns).sharing(shared_bytes);
    // SAFETY: the kernel reads only pixels and channels that the views have, and `partials` has every slice.
    unsafe { gpu.launch(&kernel, [blocks, slices], &argument) }?;
    if is_direct { Ok(()) } else { Reduction::new(&Program::storing(&out), channels, slices).launch(gpu, &partials) }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    for kernel in [
        template!(MODULE, "Wgrad", DType::Float, 2usize, 64usize),
        template!(MODULE, "Wgrad", DType::Half, 1usize, 32usize),
    ] {
        thc::compiler::assert_compiles([kernel.text(Some(size_of::<Wgrad>()), None)]);
    }
}
