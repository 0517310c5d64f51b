//! Managed memory, which the host and the cards share, and how to recognise it.
#![allow(unsafe_code)]

use crate::driver::OUT_OF_MEMORY;
use crate::library::Once;
use crate::{Gpu, catalog};
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS;
use cudarc::driver::sys::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL;
use std::ffi::{c_int, c_void};
use th::{Memory, Result};

/// `cudaMemoryTypeManaged`.
const MANAGED: c_int = 3;

/// `cudaPointerAttributes` as CUDA 13 writes it. CUDA 11 and 12 write only its first 24 bytes.
#[repr(C)]
#[derive(Default)]
struct PointerAttributes {
    memory_type: c_int,
    device: c_int,
    rest: [u64; 10],
}

const _: () = assert!(size_of::<PointerAttributes>() == 88);

crate::api! {
    struct Runtime {
        fn cudaRuntimeGetVersion(*mut c_int) -> c_int;
        fn cudaPointerGetAttributes(*mut PointerAttributes, *const c_void) -> c_int;
        fn cudaGetLastError() -> c_int;
    }
}

fn runtime() -> Result<&'static Runtime> {
    static RUNTIME: Once<Runtime> = Once::new();
    RUNTIME.get(|| catalog::RUNTIME.find(Runtime::resolve))
}

/// As in 12040 for 12.4.
pub fn runtime_version() -> Result<usize> {
    let mut version = 0;
    // SAFETY: the call writes only to its argument.
    unsafe { (runtime()?.cudaRuntimeGetVersion)(&mut version) };
    Ok(version as usize)
}

/// The type decides, not the status: since CUDA 11 plain host memory is a success too.
pub fn is_managed(address: usize) -> Result<bool> {
    let (runtime, mut attributes) = (runtime()?, PointerAttributes::default());
    Gpu::current()?.bind()?;
    // SAFETY: the address is only looked up, and the struct has room for any version's answer.
    unsafe {
        if (runtime.cudaPointerGetAttributes)(&mut attributes, address as _) != 0 {
            (runtime.cudaGetLastError)();
            return Ok(false);
        }
    }
    Ok(attributes.memory_type == MANAGED)
}

struct Managed(&'static Gpu, u64);

// SAFETY: the driver gave the address for this size, and gets it back only after the drop.
unsafe impl Memory for Managed {
    fn address(&self) -> usize {
        self.1 as usize
    }
}

impl Drop for Managed {
    fn drop(&mut self) {
        if self.0.drain().is_ok() {
            // SAFETY: the address came from `allocate`, and no work is left that could use it.
            unsafe { (self.0.driver.api.cuMemFree_v2)(self.1) };
        }
    }
}

/// Whether the host may touch managed memory while kernels run. Elsewhere that is a crash: on WSL2, Jetson and Maxwell.
pub fn is_concurrent() -> Result<bool> {
    let allows = |all, gpu: &Gpu| Ok(all && gpu.attribute(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS)? != 0);
    crate::gpus()?.iter().try_fold(true, allows)
}

/// More than the card has free is refused: a card that is oversubscribed can stall for good.
pub fn allocate(bytes: usize) -> Result<Box<dyn Memory>> {
    let (gpu, mut address) = (Gpu::current()?, 0);
    // SAFETY: the call writes only to its argument.
    let ask = |address| unsafe { (gpu.driver.api.cuMemAllocManaged)(address, bytes, CU_MEM_ATTACH_GLOBAL as u32) };
    gpu.with_room(|| match if bytes > gpu.driver_memory()?.0 { OUT_OF_MEMORY } else { ask(&raw mut address) } {
        OUT_OF_MEMORY => Err(gpu.shortage(bytes)),
        status => gpu.driver.check("cuMemAllocManaged", status),
    })?;
    Ok(Box::new(Managed(gpu, address)))
}
