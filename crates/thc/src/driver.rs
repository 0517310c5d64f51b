//! The CUDA driver: the functions that we call, all of which CUDA 11.0 has.
#![allow(unsafe_code)]

use crate::library::{Library, Once, Wanted, text};
use cudarc::driver::sys::*;
use std::ffi::{c_char, c_int, c_uint, c_void};
use th::{Error, Result};

const OLDEST: c_int = 11_000;
pub const OUT_OF_MEMORY: c_int = CUresult::CUDA_ERROR_OUT_OF_MEMORY as c_int;
const STUB_LIBRARY: c_int = CUresult::CUDA_ERROR_STUB_LIBRARY as c_int;

crate::api! {
    pub struct Api {
        fn cuInit(c_uint) -> c_int;
        fn cuDriverGetVersion(*mut c_int) -> c_int;
        fn cuGetErrorString(c_int, *mut *const c_char) -> c_int;
        fn cuDeviceGetCount(*mut c_int) -> c_int;
        fn cuDeviceGet(*mut CUdevice, c_int) -> c_int;
        fn cuDeviceGetName(*mut c_char, c_int, CUdevice) -> c_int;
        fn cuDeviceGetAttribute(*mut c_int, CUdevice_attribute, CUdevice) -> c_int;
        fn cuDevicePrimaryCtxRetain(*mut CUcontext, CUdevice) -> c_int;
        fn cuCtxSetCurrent(CUcontext) -> c_int;
        fn cuCtxSynchronize() -> c_int;
        fn cuMemAlloc_v2(*mut CUdeviceptr, usize) -> c_int;
        fn cuMemFree_v2(CUdeviceptr) -> c_int;
        fn cuMemGetInfo_v2(*mut usize, *mut usize) -> c_int;
        fn cuMemcpy(CUdeviceptr, CUdeviceptr, usize) -> c_int;
        fn cuModuleLoadData(*mut CUmodule, *const c_void) -> c_int;
        fn cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char) -> c_int;
        fn cuLaunchKernel(
            CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void, *mut *mut c_void,
        ) -> c_int;
        fn cuEventCreate(*mut CUevent, c_uint) -> c_int;
        fn cuEventRecord(CUevent, CUstream) -> c_int;
        fn cuEventElapsedTime(*mut f32, CUevent, CUevent) -> c_int;
        fn cuEventDestroy_v2(CUevent) -> c_int;
    }
}

pub struct Driver {
    pub api: Api,
    /// The newest CUDA that it runs, as in 12040 for 12.4.
    pub version: c_int,
    /// What cuInit said.
    started: c_int,
}

impl Driver {
    /// A stub is refused, and so closed again: while it is loaded, it would answer for the real driver's name.
    fn accept(library: &Library) -> std::result::Result<Self, String> {
        let (api, mut version) = (Api::resolve(library)?, 0);
        // SAFETY: both may be called before anything else, and write only to their argument.
        let (asked, started) = unsafe { ((api.cuDriverGetVersion)(&mut version), (api.cuInit)(0)) };
        if asked != 0 || started == STUB_LIBRARY {
            return Err(format!("{} is the toolkit's stub, not a driver", library.path.display()));
        }
        Ok(Self { api, version, started })
    }

    pub fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        let mut message = std::ptr::null();
        // SAFETY: the driver leaves null, or points at a static string.
        let message = unsafe {
            (self.api.cuGetErrorString)(status, &mut message);
            text(message)
        };
        Err(Error::Device(format!("{message} (CUDA error {status} in {function})")))
    }
}

/// Calls a driver function and checks its status.
macro_rules! call {
    ($driver:expr, $function:ident($($argument:expr),* $(,)?)) => {
        $driver.check(stringify!($function), ($driver.api.$function)($($argument),*))
    };
}
pub(crate) use call;

pub fn get() -> Result<&'static Driver> {
    static DRIVER: Once<Driver> = Once::new();
    DRIVER.get(|| {
        let cure = "Install it if this machine has an NVIDIA GPU;";
        let driver = Wanted { title: "NVIDIA's driver", variable: "CUTORCH_DRIVER", names: &["libcuda.so.1"], cure }
            .find(Driver::accept)?;
        if driver.version < OLDEST {
            let (major, minor) = (driver.version / 1000, driver.version % 1000 / 10);
            return Err(format!("NVIDIA's driver is for CUDA {major}.{minor}, and 11.0 or later is needed."));
        }
        driver.check("cuInit", driver.started).map_err(|error| format!("{error}."))?;
        Ok(driver)
    })
}
