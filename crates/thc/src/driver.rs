//! The CUDA driver: the functions that we call. Only those that CUDA 11.0 has are needed.
#![allow(unsafe_code)]

use crate::library::{Found, Library, Once, first_usable, text};
use crate::{places, setting};
use cudarc::driver::sys::*;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::{Path, PathBuf};
use std::time::Duration;
use th::{Error, Result};

/// The toolkit's `libcuda.so`, with no number, is always a stub.
const NAME: &str = "libcuda.so.1";
const OLDEST: c_int = 11_000;
/// A healthy machine whose cards are asleep takes some seconds for each.
const PATIENCE: Duration = Duration::from_secs(30);
const NO_DEVICE: c_int = CUresult::CUDA_ERROR_NO_DEVICE as c_int;
pub const OUT_OF_MEMORY: c_int = CUresult::CUDA_ERROR_OUT_OF_MEMORY as c_int;
const STUB_LIBRARY: c_int = CUresult::CUDA_ERROR_STUB_LIBRARY as c_int;

crate::api! {
    /// What even a stub, or a driver that is too old, has.
    struct Start {
        fn cuInit(c_uint) -> c_int;
        fn cuDriverGetVersion(*mut c_int) -> c_int;
    }
}

crate::api! {
    pub struct Api {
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
        fn cuMemAllocManaged(*mut CUdeviceptr, usize, c_uint) -> c_int;
        fn cuMemHostAlloc(*mut *mut c_void, usize, c_uint) -> c_int;
        fn cuMemFreeHost(*mut c_void) -> c_int;
        fn cuMemcpyAsync(CUdeviceptr, CUdeviceptr, usize, CUstream) -> c_int;
        fn cuDeviceCanAccessPeer(*mut c_int, CUdevice, CUdevice) -> c_int;
        fn cuCtxEnablePeerAccess(CUcontext, c_uint) -> c_int;
        fn cuCtxDisablePeerAccess(CUcontext) -> c_int;
        fn cuStreamCreate(*mut CUstream, c_uint) -> c_int;
        fn cuStreamSynchronize(CUstream) -> c_int;
        fn cuStreamWaitEvent(CUstream, CUevent, c_uint) -> c_int;
        fn cuEventQuery(CUevent) -> c_int;
        fn cuModuleLoadData(*mut CUmodule, *const c_void) -> c_int;
        fn cuModuleGetFunction(*mut CUfunction, CUmodule, *const c_char) -> c_int;
        fn cuFuncSetAttribute(CUfunction, CUfunction_attribute, c_int) -> c_int;
        fn cuLaunchKernel(
            CUfunction, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, c_uint, CUstream, *mut *mut c_void, *mut *mut c_void,
        ) -> c_int;
        fn cuGraphCreate(*mut CUgraph, c_uint) -> c_int;
        fn cuGraphAddKernelNode(*mut CUgraphNode, CUgraph, *const CUgraphNode, usize, *const KernelNode) -> c_int;
        fn cuGraphInstantiate_v2(*mut CUgraphExec, CUgraph, *mut CUgraphNode, *mut c_char, usize) -> c_int;
        fn cuGraphExecKernelNodeSetParams(CUgraphExec, CUgraphNode, *const KernelNode) -> c_int;
        fn cuGraphLaunch(CUgraphExec, CUstream) -> c_int;
        fn cuGraphExecDestroy(CUgraphExec) -> c_int;
        fn cuGraphDestroy(CUgraph) -> c_int;
        fn cuEventCreate(*mut CUevent, c_uint) -> c_int;
        fn cuEventRecord(CUevent, CUstream) -> c_int;
        fn cuEventElapsedTime(*mut f32, CUevent, CUevent) -> c_int;
        fn cuEventDestroy_v2(CUevent) -> c_int;
    }
}

crate::api! {
    /// What the driver has from 12.0 on.
    pub struct TensorMaps {
        fn cuTensorMapEncodeTiled(
            *mut CUtensorMap, CUtensorMapDataType, u32, usize, *const u64, *const u64, *const u32, *const u32,
            CUtensorMapInterleave, CUtensorMapSwizzle, CUtensorMapL2promotion, CUtensorMapFloatOOBfill,
        ) -> c_int;
    }
}

crate::api! {
    /// Programmatic dependent launch, which the driver has from 12.3 on, both in streams and in graphs.
    /// An edge's data is 8 bytes: its two ports, its type, and zeros.
    pub struct DependentLaunch {
        fn cuLaunchKernelEx(*const CUlaunchConfig, CUfunction, *mut *mut c_void, *mut *mut c_void) -> c_int;
        fn cuGraphAddDependencies_v2(CUgraph, *const CUgraphNode, *const CUgraphNode, *const [u8; 8], usize) -> c_int;
    }
}

/// `CUDA_KERNEL_NODE_PARAMS_v1`.
#[repr(C)]
pub struct KernelNode {
    pub function: CUfunction,
    pub grid: [c_uint; 3],
    pub block: [c_uint; 3],
    pub shared_bytes: c_uint,
    pub arguments: *mut *mut c_void,
    pub extra: *mut *mut c_void,
}

pub struct Driver {
    pub api: Api,
    pub dependent_launch: Option<DependentLaunch>,
    pub tensor_maps: Option<TensorMaps>,
    /// The newest CUDA that it runs, as in 12040 for 12.4.
    pub version: c_int,
    pub path: PathBuf,
    /// What cuInit said, or why it said nothing.
    started: Found<c_int>,
}

/// Calls cuInit on a thread of its own, which is left behind if a wedged card keeps it.
fn start(api: Start) -> Found<c_int> {
    if let Ok(cards @ ("" | "-1")) = std::env::var("CUDA_VISIBLE_DEVICES").as_deref() {
        return Err(format!("CUDA_VISIBLE_DEVICES='{cards}' hides every card. Unset it."));
    }
    let patience = setting("CUTORCH_TIMEOUT").map_or(Ok(PATIENCE), |text| {
        let limit = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        limit.ok_or_else(|| format!("CUTORCH_TIMEOUT is '{text}', expected a number of seconds."))
    })?;
    let (sender, receiver) = std::sync::mpsc::channel();
    // SAFETY: it may be called first, from any thread. The library is closed only after it has answered.
    let init = move || sender.send(unsafe { (api.cuInit)(0) });
    std::thread::Builder::new().spawn(init).map_err(|error| format!("cannot start a thread: {error}."))?;
    receiver.recv_timeout(patience).map_err(|_| {
        format!(
            "NVIDIA's driver did not start within {patience:?}. If nvidia-smi hangs too, restart the machine; \
             if it is only slow, set CUTORCH_TIMEOUT to more seconds."
        )
    })
}

impl Driver {
    /// A stub is refused, and so closed again: while it is loaded, it would answer for the real driver's name.
    fn open(path: &Path) -> Found<Self> {
        let library = Library::open(path)?;
        let (first, mut version) = (Start::resolve(&library)?, 0);
        let path = library.path.canonicalize().unwrap_or_else(|_| library.path.clone());
        let stub = format!("{} is the toolkit's stub, not a driver", path.display());
        // SAFETY: it may be called before anything else, and writes only to its argument.
        if unsafe { (first.cuDriverGetVersion)(&mut version) } != 0 {
            return Err(stub);
        }
        if version < OLDEST {
            let (major, minor) = (version / 1000, version % 1000 / 10);
            return Err(format!("{} is for CUDA {major}.{minor}, and 11.0 or later is needed", path.display()));
        }
        let (api, started) = (Api::resolve(&library)?, start(first));
        if started == Ok(STUB_LIBRARY) {
            return Err(stub);
        }
        crate::log!("NVIDIA's driver is {}", path.display());
        let dependent_launch = DependentLaunch::resolve(&library).ok();
        let tensor_maps = TensorMaps::resolve(&library).ok();
        library.keep();
        Ok(Self { api, dependent_launch, tensor_maps, version, path, started })
    }

    /// The major and minor version of the newest CUDA that it runs.
    pub fn cuda(&self) -> (c_int, c_int) {
        (self.version / 1000, self.version % 1000 / 10)
    }

    /// Fails, saying what to do, unless cuInit succeeded.
    fn check_started(&self) -> Result<()> {
        let status = self.started.clone().map_err(Error::Device)?;
        let cure = || match (status, setting("CUDA_VISIBLE_DEVICES")) {
            (NO_DEVICE, Some(cards)) => format!("CUDA_VISIBLE_DEVICES='{cards}' may hide the cards: try without it"),
            (NO_DEVICE, None) => "See whether nvidia-smi lists a card; a container must be given one".into(),
            _ => "See what nvidia-smi says; after an update of the driver, restart the machine".into(),
        };
        self.check("cuInit", status).map_err(|error| Error::Device(format!("{error}. {}.", cure())))
    }

    #[inline]
    pub fn check(&self, function: &str, status: c_int) -> Result<()> {
        if status == 0 { Ok(()) } else { self.explain(function, status) }
    }

    #[cold]
    fn explain(&self, function: &str, status: c_int) -> Result<()> {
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

/// The driver's library, whether or not it has a card to offer.
pub fn load() -> Result<&'static Driver> {
    static DRIVER: Once<Driver> = Once::new();
    // The loader's choice, then the files that a stub may be hiding.
    let candidates = || {
        let files = places::for_driver().into_iter().map(|folder| folder.join(NAME));
        [NAME.into()].into_iter().chain(files.filter(|file| file.exists())).collect()
    };
    let cure = || {
        "\nIf this machine has an NVIDIA GPU, install the driver, version 450 or later. CUTORCH_DRIVER can name its file."
            .into()
    };
    DRIVER.get(|| first_usable("NVIDIA's driver", "CUTORCH_DRIVER", candidates, cure, Driver::open))
}

/// The driver, started.
pub fn get() -> Result<&'static Driver> {
    let driver = load()?;
    driver.check_started().map(|()| driver)
}
