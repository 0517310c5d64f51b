//! Launches `cuda/thcunn/implicit_gemm.cuh`: fprop and dgrad on tensor cores.
#![allow(unsafe_code)]

use super::gemms::{Gemms, Phase};
use super::nhwc::padded_nhwc;
use super::tiling::Tiling;
use super::windows::{Axis, Windows};
use crate::Layers;
use crate::vectors::WIDEST;
use th::program::Program;
use th::{DType, Result, Tensor, View};
use thc::arguments::{FastDivmod, Ptr, PtrMut};
use thc::codegen::Fused;
use thc::kernel::{Module, THREADS, Template};
use thc::maths::split_k::Reduction;
use thc::{arguments, module, template};

static MODULE: Module =
    module!("thc/program.cuh", "thc/ptx.cuh", "thc/mma.cuh", "thcunn/windows.cuh", "thcunn/implicit_gemm.cuh");

/// As in the kernel: a block packs this many columns, and a thread a quad of units.
const PACKED_COLUMNS: usize = 8;
const QUAD: usize = 4;

arguments! {
    struct PackWeights {
        packed: PtrMut,
        weight: Ptr,
        strides: [usize; 5],
        axes: [Axis; 3],
        phases: FastDivmod,
        units: FastDivmod,
        block_columns: FastDivmod,
        channels: usize,
        columns: usize,
        quads: usize,
    }

    struct ImplicitGemm {
        source: Windows,
        units: FastDivmod,
        chunks: usize,
        packed: Ptr,
        stages: usize,
        slice_stages: usize,
        column_blocks: FastDivmod,
        phases: FastDivmod,
        rows: usize,
        columns: usize,
        first_position: usize,
        position_steps: [usize; 3],
        sample_step: usize,
        slice_step: usize,
        is_backwards: usize,
    }
}

struct Launch<'a> {
    layers: &'a Layers,
    gemms: &'a Gemms,
    dtype: DType,
    tiling: Tiling,
    /// The source's channels are chunks of so many units.
    chunks: usize,
    units: usize,
}

/// Multiplies in `dtype`, with this many `parts` for each factor. `false` if the epilogue's kernel is not ready.
pub fn run(
    layers: &Layers,
    gemms: &Gemms,
    source: &Tensor,
    (dtype, parts): (DType, usize),
    epilogue: &Program,
) -> Result<bool> {
    let (gpu, columns, unit) = (layers.gpu, gemms.columns, WIDEST / dtype.width());
    let (all, first) = (gemms.channels.div_ceil(unit), &gemms.phases[0]);
    let depth = all * gemms.phases.iter().map(Phase::taps).max().unwrap_or(0);
    let sizes = [first.batched(), gemms.samples * first.pixels(), columns, depth];
    let tiling = layers.algorithms.tilings.get(layers.card, parts, sizes);
    let units = if all.is_multiple_of(tiling.units) { tiling.units } else { all };
    let launch = Launch { layers, gemms, dtype, tiling, chunks: all / units, units };
    let lanes = [unit, 4].into_iter().find(|&lanes| columns.is_multiple_of(lanes)).unwrap_or(1);
    let multiply = |epilogue: &Fused| {
        let source = padded_nhwc(gpu, source, dtype, unit)?;
        gemms.phases.iter().try_for_each(|phase| launch.multiply(phase, &source, epilogue))
    };
    if tiling.slices == 1 {
        let epilogue = Fused::new(epilogue, lanes, columns);
        let is_ready = gpu.is_ready::<ImplicitGemm>(&kernel(layers, dtype, tiling), &epilogue)?;
        return if is_ready { multiply(&epilogue).map(|()| true) } else { Ok(false) };
    }
    Reduction::new(epilogue, columns, tiling.slices).of(gpu, |partials| multiply(&Fused::new(partials, lanes, columns)))
}

fn kernel(layers: &Layers, dtype: DType, tiling: Tiling) -> Template {
    let (Tiling { parts, tiles, columns, units, .. }, (slots, bytes)) = (tiling, tiling.slots(layers.card));
    template!(MODULE, "ImplicitGemm", dtype, parts, tiles, columns, units, slots).sharing(bytes)
}

/// Begins to compile what most networks need for their first pass, since each kernel takes half a second.
pub fn compile_commonest(layers: &Layers, (dtype, parts): (DType, usize)) -> Result<()> {
    let epilogue = Program::storing(&layers.gpu.scratch(dtype, &[WIDEST])?);
    let epilogue = Fused::new(&epilogue, WIDEST / dtype.width(), WIDEST);
    Tiling::shapes(layers.card, parts).try_for_each(|tiling| {
        layers.gpu.compile_ahead::<ImplicitGemm>(&kernel(layers, dtype, tiling), Some(&epilogue))
    })
}

impl Launch<'_> {
    fn stages(&self, phase: &Phase) -> usize {
        (phase.taps() * self.chunks * self.units).div_ceil(self.tiling.units)
    }

    fn pack(&self, phase: &Phase, weight: &Tensor, axes: [Axis; 3]) -> Result<Tensor> {
        let (Self { gemms, tiling, .. }, phases, stages) = (self, phase.batched(), self.stages(phase));
        let (blocks, quads) = (gemms.columns.div_ceil(tiling.columns), stages * tiling.units / QUAD);
        let packed = Tensor::new(DType::Byte, weight.device()?, &[phases * blocks * stages * tiling.weight_bytes()])?;
        let (from, to) = (weight.read()?, packed.write()?);
        let argument = PackWeights {
            packed: PtrMut::to(&to),
            weight: Ptr::to(&from),
            strides: std::array::from_fn(|dim| weight.strides()[dim]),
            axes,
            phases: phases.into(),
            units: self.units.into(),
            block_columns: tiling.columns.into(),
            channels: gemms.channels,
            columns: gemms.columns,
            quads,
        };
        let kernel = template!(MODULE, "PackWeights", weight.dtype(), self.dtype, tiling.parts);
        let grid = [(phases * quads).div_ceil(THREADS / PACKED_COLUMNS), blocks * tiling.columns / PACKED_COLUMNS];
        // SAFETY: `packed` has room for every stage of every block, and the kernel reads only weights that exist.
        unsafe { self.layers.gpu.launch(&kernel, grid, &argument) }.map(|()| packed)
    }

    fn multiply(&self, phase: &Phase, source: &View, epilogue: &Fused) -> Result<()> {
        let (Self { layers, gemms, dtype, tiling, .. }, stages) = (self, self.stages(phase));
        let source = Windows::new(source, gemms.extents, phase.walks);
        // The same weights may serve a layer with another stride or padding.
        let batching = phase.walks.iter().fold(0, |all, walk| all << 16 | walk.phases << 8 | (walk.pad % walk.phases));
        let packing = ("PackWeights", batching << 16 | tiling.columns << 8 | tiling.parts << 4 | *dtype as usize);
        let pack = |weight: &Tensor| weight.packed(packing, || self.pack(phase, weight, source.axes))?.read();
        let packed = phase.weight.as_ref().map(pack);
        let (packed, rows, columns) = (packed.transpose()?, gemms.samples * phase.pixels(), gemms.columns);
        let argument = ImplicitGemm {
            source,
            units: self.units.into(),
            chunks: self.chunks,
            packed: packed.as_ref().map(Ptr::to).unwrap_or_default(),
            stages,
            slice_stages: stages.div_ceil(tiling.slices),
            column_blocks: columns.div_ceil(tiling.columns).into(),
            phases: phase.batched().into(),
            rows,
            columns,
            first_position: phase.first * columns,
            position_steps: phase.steps.map(|step| step * columns),
            sample_step: gemms.pixels * columns,
            slice_step: gemms.len(),
            is_backwards: gemms.is_backwards.into(),
        };
        assert_eq!(epilogue.len(), tiling.slices * gemms.len());
        let grid = [phase.batched() * tiling.blocks(rows, columns), tiling.slices];
        // SAFETY: the kernel reads only within the source's extents, `pack` made `packed` for this tiling, and the
        // phase's rows are pixels of the result, whose columns are whole vectors.
        unsafe { layers.gpu.launch_with(&kernel(layers, *dtype, *tiling), grid, &argument, epilogue) }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    use DType::*;
    let pack = |from: DType, to: DType, parts: usize| {
        template!(MODULE, "PackWeights", from, to, parts).text(Some(size_of::<PackWeights>()), None)
    };
    thc::compiler::assert_compiles([pack(Float, Float, 2), pack(Float, BFloat16, 1), pack(Half, Half, 1)]);
    // One at a time, so that each meets both kinds of card.
    for (dtype, [parts, tiles, columns, units, lanes]) in [(Float, [2usize, 1, 64, 8, 4]), (BFloat16, [1, 2, 32, 4, 8])]
    {
        let (kernel, epilogue) = (
            template!(MODULE, "ImplicitGemm", dtype, parts, tiles, columns, units, 4usize),
            super::sample_epilogue(dtype),
        );
        thc::compiler::assert_compiles([
            kernel.text(Some(size_of::<ImplicitGemm>()), Some(&Fused::new(&epilogue, lanes, 32)))
        ]);
    }
}
