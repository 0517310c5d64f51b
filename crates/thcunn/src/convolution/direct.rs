//! Launches `cuda/thcunn/direct.cuh`: fprop whose sums have only a few terms, as in the first layer of most networks.
#![allow(unsafe_code)]

use crate::Layers;
use th::program::Program;
use th::{DType, Result, Tensor};
use thc::arguments::{FastDivmod, Ptr};
use thc::codegen::Fused;
use thc::kernel::{INDEX32_LIMIT, Module, THREADS, fit_32_bits};
use thc::{arguments, module, template};
use thnn::convolution::{Axis, Geometry, Pass};

static MODULE: Module = module!("thc/program.cuh", "thcunn/direct.cuh");

/// Past this, a large card's multiplications in plain float take longer than its stores.
const MOST_TERMS: usize = 32;
/// As in the kernel.
const GROUP: usize = 8;
const MOST_GROUPS: usize = 16;
/// For each multiprocessor. Each block loads the weights once.
const MOST_BLOCKS: usize = 8;

arguments! {
    struct DirectAxis {
        pixels: FastDivmod,
        stride: usize,
        dilation: usize,
        pad: usize,
        extent: usize,
    }

    struct DirectConvolution {
        source: Ptr,
        source_strides: [usize; 3],
        weight: Ptr,
        weight_strides: [usize; 3],
        axes: [DirectAxis; 2],
        groups: FastDivmod,
        columns: FastDivmod,
        items: usize,
    }
}

pub fn suits(pass: Pass, geometry: &Geometry, source: &Tensor) -> bool {
    let Geometry { batch, inputs, outputs, input, axes, .. } = *geometry;
    pass == Pass::Fprop
        && source.dtype() != DType::Double
        && (input[0], axes[0]) == (1, Axis::UNIT)
        && !geometry.is_pointwise()
        && inputs * geometry.taps() <= MOST_TERMS
        && outputs.is_multiple_of(GROUP)
        && outputs <= GROUP * MOST_GROUPS
        && source.extent().max(source.len()).max(batch * outputs * geometry.positions()) < INDEX32_LIMIT
}

/// `false` if the epilogue's kernel is not ready.
pub fn run(layers: &Layers, geometry: &Geometry, [source, w]: [&Tensor; 2], epilogue: &Program) -> Result<bool> {
    let (&Geometry { inputs, outputs, input, output, axes, .. }, gpu) = (geometry, layers.gpu);
    let kernel = template!(MODULE, "DirectConvolution", source.dtype(), w.dtype(), inputs, axes[1].taps, axes[2].taps);
    let epilogue = Fused::new(epilogue, GROUP, outputs);
    if !gpu.is_ready::<DirectConvolution>(&kernel, &epilogue)? {
        return Ok(false);
    }
    let axis = |dim: usize| {
        let Axis { stride, dilation, pad, .. } = axes[dim];
        DirectAxis { pixels: output[dim].into(), stride, dilation, pad, extent: input[dim] }
    };
    let (source, w, items) = (source.read()?, w.read()?, epilogue.len() / GROUP);
    assert!(fit_32_bits([&source]) && epilogue.len() == geometry.result_sizes(Pass::Fprop).iter().product());
    let argument = DirectConvolution {
        source: Ptr::to(&source),
        source_strides: std::array::from_fn(|dim| source.strides()[dim]),
        weight: Ptr::to(&w),
        weight_strides: std::array::from_fn(|dim| w.strides()[dim]),
        axes: [1, 2].map(axis),
        groups: (outputs / GROUP).into(),
        columns: outputs.into(),
        items,
    };
    let grid = [items.div_ceil(THREADS).min(MOST_BLOCKS * layers.card.multiprocessors), 1];
    // SAFETY: the kernel reads only within the source's extents, and gives the program each group of columns once.
    unsafe { gpu.launch_with(&kernel, grid, &argument, &epilogue) }.map(|()| true)
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let text = |dtype: DType| {
        let kernel = template!(MODULE, "DirectConvolution", dtype, DType::Float, 3usize, 3usize, 2usize);
        kernel.text(Some(size_of::<DirectConvolution>()), Some(&Fused::new(&super::sample_epilogue(dtype), GROUP, 32)))
    };
    thc::compiler::assert_compiles([DType::Float, DType::Half].map(text));
}
