//! Matrix products, on cuBLAS.
#![allow(unsafe_code)]

use crate::library::{Handle, Once};
use crate::{Gpu, stream};
use cudarc::cublas::sys::{cublasComputeType_t::*, cublasOperation_t::*, cudaDataType_t::*, *};
use cudarc::driver::sys::CUstream;
use std::ffi::{c_int, c_longlong, c_void};
use std::sync::MutexGuard;
use th::context::Precision;
use th::ops::MatrixOrder;
use th::{Backend, DType, Error, Family, Result, View, ViewMut, invalid, lock};

crate::api! {
    struct Api {
        fn cublasCreate_v2(*mut cublasHandle_t) -> c_int;
        fn cublasSetMathMode(cublasHandle_t, c_int) -> c_int;
        fn cublasSetStream_v2(cublasHandle_t, CUstream) -> c_int;
        fn cublasGemmStridedBatchedEx(
            cublasHandle_t, cublasOperation_t, cublasOperation_t, c_int, c_int, c_int,
            *const c_void, *const c_void, cudaDataType, c_int, c_longlong,
            *const c_void, cudaDataType, c_int, c_longlong,
            *const c_void, *mut c_void, cudaDataType, c_int, c_longlong,
            c_int, cublasComputeType_t, cublasGemmAlgo_t,
        ) -> c_int;
    }
}

/// `CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION`, without which split-K may add its parts in 16 bits.
const NO_REDUCED_PRECISION_REDUCTION: c_int = 16;

fn api() -> Result<&'static Api> {
    static API: Once<Api> = Once::new();
    API.get(|| crate::catalog::CUBLAS.find(Api::resolve))
}

fn check(function: &str, status: c_int) -> Result<()> {
    if status == 0 { Ok(()) } else { Err(Error::Device(format!("cuBLAS error {status} in {function}"))) }
}

/// The current stream's handle, if cuBLAS starts and has a product of this type.
pub(super) fn open(gpu: &Gpu, dtype: DType) -> Result<MutexGuard<'_, Option<Handle<cublasContext>>>> {
    if Family::Integers.contains(dtype) {
        return Err(gpu.lacks(&format!("a product of {dtype:?} elements")));
    }
    let (api, mut cached) = (api()?, lock(&gpu.stream(stream::current())?.blas));
    if cached.is_none() {
        let (stream, mut handle) = (gpu.enter()?, std::ptr::null_mut());
        // SAFETY: the handle is new, and the stream is never destroyed.
        unsafe {
            gpu.start_library(|| check("cublasCreate", (api.cublasCreate_v2)(&mut handle)))?;
            check("cublasSetMathMode", (api.cublasSetMathMode)(handle, NO_REDUCED_PRECISION_REDUCTION))?;
            check("cublasSetStream", (api.cublasSetStream_v2)(handle, stream.raw()))?;
        }
        *cached = Some(Handle(handle));
    }
    Ok(cached)
}

pub(super) fn int(size: usize) -> Result<c_int> {
    c_int::try_from(size).map_err(|_| invalid!("cuBLAS and cuSOLVER take sizes and strides below 2^31, got {size}"))
}

/// A batch of matrices, as column-major cuBLAS sees it.
struct Matrices {
    address: *mut c_void,
    by_rows: bool,
    leading: c_int,
    apart: c_longlong,
}

impl Matrices {
    fn new(view: &View) -> Result<Self> {
        let (by_rows, leading) = match MatrixOrder::of(view).expect("the contract made it row- or column-major") {
            MatrixOrder::Rows(step) => (true, step),
            MatrixOrder::Columns(step) => (false, step),
        };
        Ok(Self { address: view.address() as _, by_rows, leading: int(leading)?, apart: view.strides()[0] as _ })
    }
}

#[rustfmt::skip] // The long call reads best by operand.
pub fn gemm(gpu: &Gpu, out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
    let (opened, api, stream) = (open(gpu, out.dtype())?, api()?, gpu.enter()?);
    let (singles, doubles) = ([alpha as f32, beta as f32], [alpha, beta]);
    let singles = singles.each_ref().map(|scale| std::ptr::from_ref(scale).cast::<c_void>());
    let doubles = doubles.each_ref().map(|scale| std::ptr::from_ref(scale).cast::<c_void>());
    let (dtype, compute, [alpha, beta]) = match (out.dtype(), Precision::current()) {
        (DType::Float, Precision::Fp32) => (CUDA_R_32F, CUBLAS_COMPUTE_32F, singles),
        (DType::Float, _) => (CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, singles),
        (DType::Half, _) => (CUDA_R_16F, CUBLAS_COMPUTE_32F, singles),
        (DType::BFloat16, _) => (CUDA_R_16BF, CUBLAS_COMPUTE_32F, singles),
        _ => (CUDA_R_64F, CUBLAS_COMPUTE_64F, doubles),
    };
    let (batch, m, n, k) = (int(out.sizes()[0])?, int(out.sizes()[1])?, int(out.sizes()[2])?, int(a.sizes()[2])?);
    let (c, a, b) = (Matrices::new(out)?, Matrices::new(a)?, Matrices::new(b)?);
    // To cuBLAS, a result that is stored by rows is the transposed product.
    let (m, n, a, b) = if c.by_rows { (n, m, b, a) } else { (m, n, a, b) };
    let op = |factor: &Matrices| if factor.by_rows == c.by_rows { CUBLAS_OP_N } else { CUBLAS_OP_T };

    let handle = opened.expect("it is open").0;
    // SAFETY: the handle belongs to the current stream and is locked. Sizes and strides are those of
    // the views, which the contract matched, and the scales are read before the call returns.
    unsafe {
        stream.traced("cuBLAS", || check("cublasGemmStridedBatchedEx", (api.cublasGemmStridedBatchedEx)(
            handle, op(&a), op(&b), m, n, k,
            alpha, a.address, dtype, a.leading, a.apart,
            b.address, dtype, b.leading, b.apart,
            beta, c.address, dtype, c.leading, c.apart,
            batch, compute, cublasGemmAlgo_t::CUBLAS_GEMM_DEFAULT,
        )))
    }
}
