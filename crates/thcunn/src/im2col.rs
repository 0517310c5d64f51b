//! Launches `cuda/thcunn/im2col.cuh`.
#![allow(unsafe_code)]

use th::{Result, View, ViewMut};
use thc::arguments::{FastDivmod, Ptr, PtrMut};
use thc::kernel::{INDEX32_LIMIT, Module, THREADS, fit_32_bits};
use thc::{Gpu, arguments, module, template};
use thnn::convolution::{self, Geometry, Piece};

static MODULE: Module = module!("thcunn/im2col.cuh");

/// Blocks that keep any card busy.
const ENOUGH_BLOCKS: usize = 1024;

arguments! {
    struct Axis {
        input: usize,
        output: usize,
        taps: usize,
        stride: usize,
        pad: usize,
        dilation: usize,
    }

    struct Im2col {
        out: PtrMut,
        source: Ptr,
        images: [usize; 3],
        columns: [usize; 3],
        axes: [Axis; 3],
        channels: FastDivmod,
        planes: usize,
        first: usize,
        len: usize,
    }
}

#[derive(Clone, Copy)]
pub enum Direction {
    Im2col,
    Col2im,
}

/// Both views have three dimensions, any strides, and either type of float.
pub fn launch(
    gpu: &Gpu,
    direction: Direction,
    out: &ViewMut,
    source: &View,
    geometry: &Geometry,
    piece: &Piece,
) -> Result<()> {
    let (planes, len) = (piece.samples.len() * geometry.inputs, piece.positions.len());
    let (path, columns, images, threads): (_, &View, &View, _) = match direction {
        Direction::Im2col => ("Im2col::im2col", out, source, planes * len),
        Direction::Col2im => ("Im2col::col2im", source, out, out.len()),
    };
    assert_eq!(columns.sizes(), [piece.samples.len(), geometry.inputs * geometry.taps(), len]);
    assert_eq!(images.sizes(), [piece.samples.len(), geometry.inputs, geometry.input.iter().product()]);
    let index32 = fit_32_bits([columns, images]) && geometry.positions() < INDEX32_LIMIT;
    let axes = std::array::from_fn(|dim| {
        let convolution::Axis { taps, stride, pad, dilation, .. } = geometry.axes[dim];
        Axis { input: geometry.input[dim], output: geometry.output[dim], taps, stride, pad, dilation }
    });
    let [images, columns] = [images, columns].map(|view| std::array::from_fn(|dim| view.strides()[dim]));
    let (channels, first, blocks) = (geometry.inputs.into(), piece.positions.start, threads.div_ceil(THREADS));
    let argument =
        Im2col { out: PtrMut::to(out), source: Ptr::to(source), images, columns, axes, channels, planes, first, len };
    let rows = match direction {
        Direction::Im2col => geometry.axes[1].taps.min(ENOUGH_BLOCKS.div_ceil(blocks)),
        Direction::Col2im => 1,
    };
    // SAFETY: the views have the sizes that the kernel works out from its axes.
    unsafe { gpu.launch(&template!(MODULE, path, out.dtype(), source.dtype(), index32), [blocks, rows], &argument) }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    use th::DType;
    let variants = |path| {
        [(DType::Half, true), (DType::Double, false)]
            .map(|(dtype, index32)| template!(MODULE, path, dtype, dtype, index32).text(None, None))
    };
    thc::compiler::assert_compiles(["Im2col::im2col", "Im2col::col2im"].into_iter().flat_map(variants));
}
