//! Launches `cuda/thcunn/im2col.cuh`.
#![allow(unsafe_code)]

use th::{Result, View, ViewMut};
use thc::arguments::{Ptr, PtrMut};
use thc::kernel::{INDEX32_LIMIT, Module, THREADS, fit_32_bits};
use thc::{Gpu, arguments, module, template};
use thnn::convolution::{self, Geometry, Piece};

static MODULE: Module = module!("thcunn/im2col.cuh");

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
        axes: [Axis; 3],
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
    assert!(columns.len() == planes * geometry.taps() * len);
    assert!(images.len() == planes * geometry.input.iter().product::<usize>());
    let index32 = fit_32_bits([columns, images]) && geometry.positions() < INDEX32_LIMIT;
    let axes = std::array::from_fn(|dim| {
        let convolution::Axis { taps, stride, pad, dilation, .. } = geometry.axes[dim];
        Axis { input: geometry.input[dim], output: geometry.output[dim], taps, stride, pad, dilation }
    });
    let argument =
        Im2col { out: PtrMut::to(out), source: Ptr::to(source), axes, planes, first: piece.positions.start, len };
    // SAFETY: the views have the sizes that the kernel works out from its axes.
    unsafe { gpu.launch(&template!(MODULE, path, images.dtype(), index32), [threads.div_ceil(THREADS), 1], &argument) }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    use th::DType;
    let variants = |path| {
        [(DType::Half, true), (DType::Double, false)]
            .map(|(dtype, index32)| template!(MODULE, path, dtype, index32).text(None, None))
    };
    thc::compiler::assert_compiles(["Im2col::im2col", "Im2col::col2im"].into_iter().flat_map(variants));
}
