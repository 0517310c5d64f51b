//! Brings an operand into the order that the implicit GEMMs read. Launches `cuda/thcunn/pad_channels.cuh`.
#![allow(unsafe_code)]

use crate::vectors::WIDEST;
use th::{DType, Result, Tensor, View, ops};
use thc::arguments::{FastDivmod, Ptr, PtrMut};
use thc::kernel::{Module, THREADS};
use thc::{Gpu, arguments, module, template};

static MODULE: Module = module!("thcunn/pad_channels.cuh");

arguments! {
    struct PadChannels {
        padded: PtrMut,
        source: Ptr,
        strides: [usize; 3],
        samples: FastDivmod,
        positions: FastDivmod,
        channels: usize,
        vectors: usize,
    }
}

/// `[batch, channels, positions]` as contiguous `[batch, positions, channels]` of a type, aligned for the widest
/// accesses. It is copied only if need be.
pub fn nhwc(x: &Tensor, dtype: DType) -> Result<View> {
    let x = x.transpose(1, 2)?;
    let view = x.read()?;
    if x.dtype() == dtype && x.is_contiguous() && view.address().is_multiple_of(WIDEST) {
        return Ok(view);
    }
    let staged = Tensor::new(dtype, x.device()?, x.sizes())?;
    ops::copy(&staged, &x).and_then(|()| staged.read())
}

/// Like [`nhwc`], with zeros that bring the channels to a multiple of `run`.
pub fn padded_nhwc(gpu: &Gpu, x: &Tensor, dtype: DType, run: usize) -> Result<View> {
    let &[samples, channels, positions] = x.sizes() else { unreachable!() };
    if channels.is_multiple_of(run) {
        return nhwc(x, dtype);
    }
    let (source, vectors) = (x.transpose(1, 2)?.read()?, channels.div_ceil(run));
    let padded = gpu.scratch(dtype, &[samples, positions, vectors * run])?;
    let argument = PadChannels {
        padded: PtrMut::to(&padded),
        source: Ptr::to(&source),
        strides: std::array::from_fn(|dim| source.strides()[dim]),
        samples: samples.into(),
        positions: positions.into(),
        channels,
        vectors,
    };
    let kernel = template!(MODULE, "PadChannels", dtype, source.dtype(), run);
    // SAFETY: the kernel reads only channels that the source has, and writes each vector of `padded` once.
    unsafe { gpu.launch(&kernel, [(samples * positions * vectors).div_ceil(THREADS), 1], &argument) }?;
    Ok(padded.into())
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let cases = [(DType::Float, DType::Half, 4usize), (DType::BFloat16, DType::Float, 8)];
    let kernels = cases.map(|(to, from, run)| template!(MODULE, "PadChannels", to, from, run));
    thc::compiler::assert_compiles(kernels.map(|kernel| kernel.text(Some(size_of::<PadChannels>()), None)));
}
