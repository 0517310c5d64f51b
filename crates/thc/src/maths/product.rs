//! Launches `cuda/thc/product.cuh`, for products that the card finishes sooner than the host gets through cuBLAS.
#![allow(unsafe_code)]

use crate::kernel::Arguments;
use crate::{Gpu, template};
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use th::{DType, Result, View, ViewMut};

const FILE: &str = include_str!("../../../../cuda/thc/product.cuh");
/// As in the kernel.
const SIDE: usize = 16;
const DEPTH: usize = 128;
/// The most stretches for one multiprocessor. Each takes about two microseconds, and a call of cuBLAS twelve.
const MOST_STRETCHES: usize = 4;

/// `None` if the product is not a small one of floats.
pub fn launch(gpu: &Gpu, out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Option<Result<()>> {
    let (&[batch, rows, columns], &[_, _, depth]) = (out.sizes(), a.sizes()) else { return None };
    let (tiles, stretches) = (rows.div_ceil(SIDE) * columns.div_ceil(SIDE), depth.div_ceil(DEPTH));
    let rounds = (batch * tiles).div_ceil(gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT).ok()?);
    // An `alpha` of 0 tells a BLAS not to read the factors.
    if out.dtype() != DType::Float || rounds * stretches > MOST_STRETCHES || alpha == 0.0 {
        return None;
    }
    let mut arguments = Arguments::default();
    for (view, dims) in [(&**out, [0, 1, 2]), (a, [0, 1, 2]), (b, [0, 2, 1])] {
        arguments.words([view.address()]).words(dims.map(|dim| view.strides()[dim]));
    }
    arguments.words([rows, columns, depth]).doubles([beta, alpha]);
    // SAFETY: the contract matched the sizes, and the kernel stays within them.
    Some(unsafe { gpu.launch(&template!(FILE, "Product", beta != 0.0), [tiles, batch], &arguments) })
}

#[test]
fn kernels_compile() {
    super::assert_compile([false, true].map(|keeps| template!(FILE, "Product", keeps)));
}
