//! One card, as a [`Backend`]. Its context is made at first use, so an unused card costs nothing.
#![allow(unsafe_code)]

use crate::driver::{self, Driver, call};
use crate::kernel::Kernels;
use crate::library::{Handle, Once, text};
use crate::memory::Allocator;
use crate::{blas, map, reduce};
use cudarc::driver::sys::{CUctx_st, CUdevice, CUdevice_attribute as Attribute, CUdeviceptr};
use std::ffi::c_int;
use std::ptr::null_mut;
use std::sync::OnceLock;
use th::device::Reduction;
use th::formula::Formula;
use th::{Backend, Error, Memory, Place, Result, View};

pub struct Gpu {
    index: usize,
    device: CUdevice,
    context: OnceLock<Handle<CUctx_st>>,
    pub(crate) driver: &'static Driver,
    pub(crate) allocator: Allocator,
    pub(crate) kernels: Kernels,
    pub(crate) blas: blas::Session,
}

/// The cards that the driver shows: at least one, or else an error that says why not.
pub fn gpus() -> Result<&'static [Gpu]> {
    static GPUS: Once<Vec<Gpu>> = Once::new();
    let discover = || {
        let (driver, mut count) = (driver::get()?, 0);
        // SAFETY: the call writes only to its argument.
        unsafe { call!(driver, cuDeviceGetCount(&mut count)) }?;
        if count == 0 {
            return Err(Error::Device("the driver shows no GPU.".into()));
        }
        (0..count as usize).map(|index| Gpu::new(driver, index)).collect()
    };
    GPUS.get(|| discover().map_err(|error| error.to_string())).map(Vec::as_slice)
}

impl Gpu {
    fn new(driver: &'static Driver, index: usize) -> Result<Self> {
        let mut device = 0;
        // SAFETY: the call writes only to its argument.
        unsafe { call!(driver, cuDeviceGet(&mut device, index as c_int)) }?;
        let (context, allocator, kernels, blas) = Default::default();
        Ok(Self { index, device, context, driver, allocator, kernels, blas })
    }

    pub fn index(&self) -> usize {
        self.index
    }

    /// This card, with the lifetime that it has.
    pub(crate) fn forever(&self) -> Result<&'static Self> {
        Ok(&gpus()?[self.index])
    }

    /// Makes this the card that the thread's CUDA calls go to.
    pub fn enter(&self) -> Result<()> {
        // SAFETY: the device and the context came from this driver. The primary context is the one
        // that NVIDIA's libraries use, and retaining it twice in a race is harmless.
        unsafe {
            let mut context = self.context.get().map_or(null_mut(), |context| context.0);
            if context.is_null() {
                call!(self.driver, cuDevicePrimaryCtxRetain(&mut context, self.device))?;
                self.context.get_or_init(|| Handle(context));
            }
            call!(self.driver, cuCtxSetCurrent(context))
        }
    }

    pub fn name(&self) -> Result<String> {
        let mut name = [0; 256];
        // SAFETY: the driver writes at most the given length, which leaves a terminator.
        unsafe {
            call!(self.driver, cuDeviceGetName(name.as_mut_ptr(), 255, self.device)).map(|()| text(name.as_ptr()))
        }
    }

    fn attribute(&self, attribute: Attribute) -> Result<usize> {
        let mut value = 0;
        // SAFETY: the call writes only to its argument.
        unsafe { call!(self.driver, cuDeviceGetAttribute(&mut value, attribute, self.device)) }?;
        Ok(value as usize)
    }

    /// The major and minor compute capability.
    pub fn capability(&self) -> Result<(usize, usize)> {
        Ok((
            self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ))
    }

    pub fn multiprocessors(&self) -> Result<usize> {
        self.attribute(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)
    }

    /// Free and total bytes. Blocks that the allocator has cached count as free.
    pub fn memory_usage(&self) -> Result<(usize, usize)> {
        let (mut free, mut total) = (0, 0);
        self.enter()?;
        // SAFETY: the call writes only to its arguments.
        unsafe { call!(self.driver, cuMemGetInfo_v2(&mut free, &mut total)) }?;
        Ok((free + self.allocator.cached_bytes(), total))
    }

    /// The milliseconds that the card takes for what `work` launches.
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<f32> {
        let (mut events, mut elapsed) = ([null_mut(); 2], 0.0);
        self.enter()?;
        // SAFETY: the events are made here, in the current context, and destroyed after their last use.
        unsafe {
            let timed = (|| {
                events.iter_mut().try_for_each(|event| call!(self.driver, cuEventCreate(event, 0)))?;
                call!(self.driver, cuEventRecord(events[0], null_mut()))?;
                work()?;
                call!(self.driver, cuEventRecord(events[1], null_mut()))?;
                self.synchronize()?;
                call!(self.driver, cuEventElapsedTime(&mut elapsed, events[0], events[1]))
            })();
            for event in events.into_iter().filter(|event| !event.is_null()) {
                (self.driver.api.cuEventDestroy_v2)(event);
            }
            timed.map(|()| elapsed)
        }
    }
}

impl Backend for Gpu {
    fn place(&self) -> Place {
        Place::Cuda(self.index)
    }

    fn is_addressable(&self) -> bool {
        false
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(self.forever()?.block(bytes)?))
    }

    fn synchronize(&self) -> Result<()> {
        self.enter()?;
        // SAFETY: the call takes nothing.
        unsafe { call!(self.driver, cuCtxSynchronize()) }
    }

    fn transfer(&self, out: &View, source: &View) -> Result<()> {
        // Each card orders only its own work, so a copy that may involve another waits on both sides.
        let mut others = gpus()?.iter().filter(|gpu| gpu.index != self.index && gpu.context.get().is_some()).peekable();
        let shared = others.peek().is_some();
        others.try_for_each(Self::synchronize)?;
        self.enter()?;
        let (to, from) = (out.address() as CUdeviceptr, source.address() as CUdeviceptr);
        // SAFETY: both views are contiguous and this long. The driver tells host from device addresses,
        // and is done with pageable host memory when it returns.
        unsafe { call!(self.driver, cuMemcpy(to, from, out.len() * out.dtype().width())) }?;
        if shared { self.synchronize() } else { Ok(()) }
    }

    fn copy(&self, out: &View, source: &View) -> Result<()> {
        map::launch(self, &map::IDENTITY, out, std::slice::from_ref(source), &[])
    }

    fn map(&self, formula: &'static Formula, out: &View, inputs: &[View], scalars: &[f64]) -> Result<()> {
        map::launch(self, formula, out, inputs, scalars)
    }

    fn reduce(&self, how: Reduction, out: &View, positions: Option<&View>, source: &View, kept: usize) -> Result<()> {
        reduce::launch(self, how, out, positions, source, kept)
    }

    fn multiply(&self, out: &View, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
        blas::multiply(self, out, beta, alpha, a, b)
    }
}
