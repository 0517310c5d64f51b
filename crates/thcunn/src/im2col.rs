//! Launches `cuda/thcunn/im2col.cuh`.
#![allow(unsafe_code)]

use th::{Result, View};
use thc::kernel::{Arguments, INDEX32_LIMIT, Module, THREADS, fit_32_bits};
use thc::{Gpu, module, template};
use thnn::convolution::{Geometry, Piece};

static MODULE: Module = module!("thcunn/im2col.cuh");

#[derive(Clone, Copy)]
pub enum Direction {
    Im2col,
    Col2im,
}

pub fn launch(
    gpu: &Gpu,
    direction: Direction,
    columns: &View,
    images: &View,
    geometry: &Geometry,
    piece: &Piece,
) -> Result<()> {
    let (planes, len) = (piece.samples.len() * geometry.inputs, piece.positions.len());
    assert!(columns.len() == planes * geometry.taps() * len);
    assert!(images.len() == planes * geometry.input.iter().product::<usize>());
    let index32 = fit_32_bits([columns, images]) && geometry.positions() < INDEX32_LIMIT;
    let (path, threads) = match direction {
        Direction::Im2col => ("Im2col::im2col", planes * len),
        Direction::Col2im => ("Im2col::col2im", images.len()),
    };
    let axes = (0..3).flat_map(|dim| {
        let axis = geometry.axes[dim];
        [geometry.input[dim], geometry.output[dim], axis.taps, axis.stride, axis.pad, axis.dilation]
    });
    let mut arguments = Arguments::default();
    arguments.words([columns.address(), images.address()]).words(axes).words([planes, piece.positions.start, len]);
    // SAFETY: the views have the sizes that the kernel works out from its axes.
    unsafe { gpu.launch(&template!(MODULE, path, images.dtype(), index32), [threads.div_ceil(THREADS), 1], &arguments) }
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
