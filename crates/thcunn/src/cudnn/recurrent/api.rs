//! cuDNN's RNN functions, their descriptors, and the handles that they run on.

use crate::cudnn::Cudnn;
use cudarc::cudnn::sys::*;
use std::ffi::{c_int, c_void};
use std::sync::Mutex;
use th::{Result, lock};
use thc::library::{Once, Owned};
use thc::{Gpu, PerCard};

/// Any of the descriptors here.
pub type Raw = *mut c_void;
/// Of memory on the card, or 0.
type Address = usize;

thc::api! {
    pub struct Api {
        fn cudnnCreateTensorDescriptor(*mut Raw) -> c_int;
        fn cudnnDestroyTensorDescriptor(Raw) -> c_int;
        fn cudnnSetTensorNdDescriptor(Raw, cudnnDataType_t, c_int, *const c_int, *const c_int) -> c_int;
        fn cudnnGetTensorSizeInBytes(Raw, *mut usize) -> c_int;
        fn cudnnCreateDropoutDescriptor(*mut Raw) -> c_int;
        fn cudnnDestroyDropoutDescriptor(Raw) -> c_int;
        fn cudnnSetDropoutDescriptor(Raw, cudnnHandle_t, f32, Address, usize, u64) -> c_int;
        fn cudnnCreateRNNDataDescriptor(*mut Raw) -> c_int;
        fn cudnnDestroyRNNDataDescriptor(Raw) -> c_int;
        fn cudnnSetRNNDataDescriptor(
            Raw, cudnnDataType_t, cudnnRNNDataLayout_t, c_int, c_int, c_int, *const c_int, Raw,
        ) -> c_int;
        fn cudnnCreateRNNDescriptor(*mut Raw) -> c_int;
        fn cudnnDestroyRNNDescriptor(Raw) -> c_int;
        fn cudnnSetRNNDescriptor_v8(
            Raw, cudnnRNNAlgo_t, cudnnRNNMode_t, cudnnRNNBiasMode_t, cudnnDirectionMode_t, cudnnRNNInputMode_t,
            cudnnDataType_t, cudnnDataType_t, cudnnMathType_t, i32, i32, i32, i32, Raw, u32,
        ) -> c_int;
        fn cudnnGetRNNWeightSpaceSize(cudnnHandle_t, Raw, *mut usize) -> c_int;
        fn cudnnGetRNNWeightParams(
            cudnnHandle_t, Raw, i32, usize, Address, i32, Raw, *mut Address, Raw, *mut Address,
        ) -> c_int;
        fn cudnnGetRNNTempSpaceSizes(cudnnHandle_t, Raw, cudnnForwardMode_t, Raw, *mut usize, *mut usize) -> c_int;
        fn cudnnRNNForward(
            cudnnHandle_t, Raw, cudnnForwardMode_t, Address, Raw, Address, Raw, Address, Raw, Address, Address,
            Raw, Address, Address, usize, Address, usize, Address, usize, Address,
        ) -> c_int;
        fn cudnnRNNBackwardData_v8(
            cudnnHandle_t, Raw, Address, Raw, Address, Address, Raw, Address, Raw, Address, Address, Address,
            Raw, Address, Address, Address, usize, Address, usize, Address, usize, Address,
        ) -> c_int;
        fn cudnnRNNBackwardWeights_v8(
            cudnnHandle_t, Raw, cudnnWgradMode_t, Address, Raw, Address, Raw, Address, Raw, Address,
            usize, Address, usize, Address, usize, Address,
        ) -> c_int;
    }
}

pub fn api() -> Result<&'static Api> {
    static API: Once<Api> = Once::new();
    API.get(|| thc::catalog::CUDNN.find(Api::resolve))
}

/// Whether there is a cuDNN to run stacks.
pub fn is_available() -> bool {
    api().is_ok()
}

/// Calls one of cuDNN's functions, and checks its status.
macro_rules! call {
    ($function:ident($($argument:expr),+ $(,)?)) => {
        $crate::cudnn::Api::get()?.check(stringify!($function), (api()?.$function)($($argument),+))
    };
}

pub(super) use call;

/// Lends the card's handle for recurrent layers, set to the current stream.
pub fn with_handle<T>(gpu: &'static Gpu, work: impl FnOnce(cudnnHandle_t) -> Result<T>) -> Result<T> {
    static HANDLES: PerCard<Mutex<Option<Cudnn>>> = PerCard::new();
    let mut handle = lock(HANDLES.of(gpu));
    let cudnn = match &mut *handle {
        Some(cudnn) => cudnn,
        unmade => unmade.insert(Cudnn::new(gpu)?),
    };
    cudnn.enter().and_then(|()| work(cudnn.handle.0))
}

/// Like [`with_handle`], for a call that launches kernels, which a profile then lists.
pub fn launch(gpu: &'static Gpu, work: impl FnOnce(cudnnHandle_t) -> Result<()>) -> Result<()> {
    with_handle(gpu, |handle| gpu.enter()?.traced("cuDNN", || work(handle)))
}

pub fn descriptor(
    create: unsafe extern "C" fn(*mut Raw) -> c_int,
    destroy: unsafe extern "C" fn(Raw) -> c_int,
) -> Result<Owned> {
    // SAFETY: the call writes only to its argument, and `destroy` is its counterpart.
    unsafe { Owned::new(destroy, |raw| crate::cudnn::Api::get()?.check("making a descriptor", create(raw))) }
}

pub fn tensor_descriptor() -> Result<Owned> {
    descriptor(api()?.cudnnCreateTensorDescriptor, api()?.cudnnDestroyTensorDescriptor)
}
