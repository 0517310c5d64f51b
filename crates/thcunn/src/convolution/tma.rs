//! Launches `cuda/thcunn/tma_convolution.cuh`, which fetches a tile's pixels once for all of its taps.
#![allow(unsafe_code)]

use super::gemms::{Gemms, Phase};
use super::nhwc::padded_nhwc;
use super::tma_stages::{COLUMNS, MATRIX, RUN, SHARED_BYTES, Side, TILE, TmaStages};
use crate::Layers;
use crate::vectors::WIDEST;
use th::program::Program;
use th::{DType, Result, Tensor, View};
use thc::arguments::{FastDivmod, Ptr, PtrMut};
use thc::codegen::Fused;
use thc::kernel::{Module, Template};
use thc::tensor_map::TensorMap;
use thc::{arguments, module, template};

static MODULE: Module = module!("thc/program.cuh", "thc/ptx.cuh", "thcunn/tma_convolution.cuh");

arguments! {
    struct PackMatrices {
        packed: PtrMut,
        weight: Ptr,
        strides: [usize; 4],
        taps_across: FastDivmod,
        channels: usize,
        columns: usize,
        counts: [FastDivmod; 4],
    }

    struct Axis {
        tiles: FastDivmod,
        pixels: usize,
        position_step: usize,
        start: isize,
        apart: usize,
        gap: isize,
    }

    struct TmaConvolution {
        source: TensorMap,
        packed: Ptr,
        down: Axis,
        across: Axis,
        items: usize,
        columns: usize,
        first_position: usize,
        sample_step: usize,
        counts: [FastDivmod; 4],
        slots: usize,
        slot_bytes: usize,
        box_bytes: usize,
        pitch: usize,
        first_shift: usize,
        shifts: [isize; 2],
        /// To the alignment of a tensor map.
        padding: [usize; 8],
    }
}

/// The stages of each phase, if the card and all phases suit the kernel.
pub fn stages(layers: &Layers, gemms: &Gemms, dtype: DType) -> Option<Vec<TmaStages>> {
    (layers.card.has_wgmma() && layers.gpu.has_tensor_maps() && gemms.columns.is_multiple_of(2)).then_some(())?;
    gemms.phases.iter().map(|phase| TmaStages::of(gemms, phase, dtype)).collect()
}

/// Whether a result has a tile for each multiprocessor.
pub fn fills_the_card(layers: &Layers, pixels: usize) -> bool {
    pixels >= TILE * TILE * layers.card.multiprocessors
}

/// `false` if the epilogue's kernel is not ready.
pub fn run(layers: &Layers, gemms: &Gemms, source: &Tensor, dtype: DType, epilogue: &Program) -> Result<bool> {
    let all = stages(layers, gemms, dtype).expect("it was a candidate");
    let epilogue = Fused::new(epilogue, 2, gemms.columns);
    let mut is_ready = true;
    for stages in &all {
        is_ready &= layers.gpu.is_ready::<TmaConvolution>(&kernel(stages, dtype), &epilogue)?;
    }
    if is_ready {
        let source = padded_nhwc(layers.gpu, source, dtype, WIDEST / dtype.width())?;
        gemms
            .phases
            .iter()
            .zip(all)
            .try_for_each(|(phase, stages)| multiply(layers, gemms, phase, stages, &source, &epilogue))?;
    }
    Ok(is_ready)
}

fn kernel(stages: &TmaStages, dtype: DType) -> Template {
    template!(MODULE, "TmaConvolution", dtype, stages.down.shifts, stages.across.shifts, stages.runs)
        .sharing(SHARED_BYTES)
}

fn pack(layers: &Layers, weight: &Tensor, stages: TmaStages, dtype: DType) -> Result<Tensor> {
    let (channels, columns) = (weight.sizes()[3], weight.sizes()[4]);
    let count = columns.div_ceil(COLUMNS) * stages.stages() * stages.matrices();
    let packed = Tensor::new(DType::Byte, weight.device()?, &[count * MATRIX])?;
    let (from, to) = (weight.read()?, packed.write()?);
    let counts = [stages.runs, stages.matrices() / stages.runs, stages.chunks, stages.stages() / stages.chunks];
    let argument = PackMatrices {
        packed: PtrMut::to(&to),
        weight: Ptr::to(&from),
        strides: std::array::from_fn(|dim| weight.strides()[dim + 1]),
        taps_across: weight.sizes()[2].into(),
        channels,
        columns,
        counts: counts.map(FastDivmod::from),
    };
    // SAFETY: `packed` has room for a matrix for each block, and the kernel reads only weights that exist.
    unsafe { layers.gpu.launch(&template!(MODULE, "PackMatrices", weight.dtype(), dtype), [count, 1], &argument) }
        .map(|()| packed)
}

fn multiply(
    layers: &Layers,
    gemms: &Gemms,
    phase: &Phase,
    stages: TmaStages,
    source: &View,
    epilogue: &Fused,
) -> Result<()> {
    let (TmaStages { down, across, runs, chunks }, columns, dtype) = (stages, gemms.columns, source.dtype());
    let packing = ("PackMatrices", (down.shifts * across.shifts) << 8 | runs << 4 | dtype as usize);
    let weight = phase.weight.as_ref().expect("a phase with stages has taps");
    let packed = weight.packed(packing, || pack(layers, weight, stages, dtype))?.read()?;
    let axis = |side @ Side { walk, .. }: Side, dim: usize| Axis {
        tiles: side.tiles().into(),
        pixels: walk.pixels,
        position_step: phase.steps[dim] * columns,
        start: walk.start - side.first_shift().cast_signed(),
        apart: TILE * walk.step,
        gap: walk.gap,
    };
    let (column_blocks, pixel, pitch) = (columns.div_ceil(COLUMNS), runs * RUN, across.len() * runs * RUN);
    let items = gemms.samples * down.tiles() * across.tiles() * column_blocks;
    let argument = TmaConvolution {
        source: layers.gpu.tensor_map(source, stages.cuts(gemms, dtype))?,
        packed: Ptr::to(&packed),
        down: axis(down, 1),
        across: axis(across, 2),
        items,
        columns,
        first_position: phase.first * columns,
        sample_step: gemms.pixels * columns,
        counts: [column_blocks, stages.stages(), chunks, across.boxes()].map(FastDivmod::from),
        slots: stages.slots(),
        slot_bytes: stages.slot_bytes(),
        box_bytes: stages.box_bytes(),
        pitch,
        first_shift: down.first_shift() * pitch + across.first_shift() * pixel,
        shifts: [(down, pitch), (across, pixel)].map(|(side, bytes)| side.walk.gap * bytes.cast_signed()),
        padding: [0; _],
    };
    assert_eq!(epilogue.len(), gemms.len());
    let grid = [items.min(2 * layers.card.multiprocessors), 1];
    // SAFETY: TMA stays within the map, `pack` made `packed` for these stages, whose slots fit, and the phase's rows
    // are pixels of the result, whose columns are pairs.
    unsafe { layers.gpu.launch_with(&kernel(&stages, dtype), grid, &argument, epilogue) }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    use DType::*;
    thc::compiler::assert_compiles([
        template!(MODULE, "PackMatrices", Float, Float).text(Some(size_of::<PackMatrices>()), None)
    ]);
    // One at a time, so that each meets the one card for which it has a body.
    for (dtype, shifts, runs) in [(Float, 3usize, 1usize), (Half, 1, 2)] {
        let (kernel, epilogue) =
            (template!(MODULE, "TmaConvolution", dtype, shifts, shifts, runs), super::sample_epilogue(dtype));
        thc::compiler::assert_compiles([
            kernel.text(Some(size_of::<TmaConvolution>()), Some(&Fused::new(&epilogue, 2, 32)))
        ]);
    }
}
