//! One card: what it is, and its context, which is made at first use so that an unused card costs nothing.
#![allow(unsafe_code)]

use crate::catalog::OLDEST_CARD;
use crate::driver::{self, Driver, call};
use crate::imitation::{Model, memory_limit};
use crate::library::{Handle, Once, text};
use crate::{Card, background, compiler};
use cudarc::driver::sys::CUcomputemode::CU_COMPUTEMODE_PROHIBITED;
use cudarc::driver::sys::{CUcontext, CUctx_st, CUdevice, CUdevice_attribute, CUdevice_attribute::*};
use std::any::Any;
use std::cell::Cell;
use std::ffi::c_int;
use std::sync::OnceLock;
use th::{Device, Error, Result};

/// The numbers that `cutorch.getDeviceProperties` lists, by the names that CUDA's runtime gave them.
pub const PROPERTIES: [(&str, CUdevice_attribute); 21] = [
    ("major", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
    ("minor", CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
    ("multiProcessorCount", CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
    ("clockRate", CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
    ("warpSize", CU_DEVICE_ATTRIBUTE_WARP_SIZE),
    ("maxThreadsPerBlock", CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
    ("regsPerBlock", CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK),
    ("sharedMemPerBlock", CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
    ("totalConstMem", CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY),
    ("memPitch", CU_DEVICE_ATTRIBUTE_MAX_PITCH),
    ("textureAlignment", CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT),
    ("maxTexture1D", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_WIDTH),
    ("maxTexture1DLinear", CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH),
    ("computeMode", CU_DEVICE_ATTRIBUTE_COMPUTE_MODE),
    ("integrated", CU_DEVICE_ATTRIBUTE_INTEGRATED),
    ("deviceOverlap", CU_DEVICE_ATTRIBUTE_GPU_OVERLAP),
    ("canMapHostMemory", CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY),
    ("kernelExecTimeoutEnabled", CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT),
    ("pciDomainID", CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID),
    ("pciBusID", CU_DEVICE_ATTRIBUTE_PCI_BUS_ID),
    ("pciDeviceID", CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID),
];

pub struct Gpu {
    pub index: usize,
    pub(crate) device: CUdevice,
    /// CUDA's own number for it, which also counts the cards that were left out.
    pub ordinal: c_int,
    pub card: Card,
    pub(crate) imitated: Option<Model>,
    /// The [`memory_limit`].
    pub(crate) most_allocated: usize,
    context: OnceLock<Handle<CUctx_st>>,
    pub(crate) driver: &'static Driver,
}

/// A module's own state for each card. It is a `static`.
pub struct PerCard<T>(OnceLock<Vec<T>>);

impl<T: Default> PerCard<T> {
    #[allow(clippy::new_without_default)]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    #[inline]
    pub fn of(&self, gpu: &Gpu) -> &T {
        &self.0.get_or_init(|| gpus().unwrap_or_default().iter().map(|_| T::default()).collect())[gpu.index]
    }
}

/// The cards that the driver shows and that work: at least one, or else an error that says why not.
pub fn gpus() -> Result<&'static [Gpu]> {
    static GPUS: Once<Vec<Gpu>> = Once::new();
    let discover = || {
        let (driver, mut count) = (driver::get()?, 0);
        // SAFETY: the call writes only to its argument.
        unsafe { call!(driver, cuDeviceGetCount(&mut count)) }?;
        let (mut cards, mut unfit) = (Vec::new(), String::new());
        for ordinal in 0..count {
            let card = Gpu::new(driver, ordinal, cards.len())?;
            match card.defect()? {
                Some(defect) => {
                    crate::log!("left out: {defect}");
                    unfit += &format!("\n   {defect}");
                }
                None => cards.push(card),
            }
        }
        match (cards.is_empty(), count) {
            (false, _) => Ok(cards),
            (true, 0) => Err(Error::Device("the driver shows no GPU.".into())),
            (true, _) => Err(Error::Device(format!("none of the cards will do:{unfit}"))),
        }
    };
    GPUS.get(|| discover().map_err(|error| error.to_string())).map(Vec::as_slice)
}

/// [`Gpu::of`] the accelerator that has this index.
pub fn card(index: usize) -> Result<Option<&'static Gpu>> {
    th::device::accelerator(index).map(Gpu::of)
}

/// The same once this thread's queue has been launched, for a caller that looks at the card's memory or streams.
pub fn flushed_card(index: usize) -> Result<Option<&'static Gpu>> {
    th::exec::flush().and_then(|()| card(index))
}

pub fn current_card() -> Result<Option<&'static Gpu>> {
    card(th::device::current())
}

impl Gpu {
    /// The real card behind a device: `None` for the host and the stand-in.
    #[inline]
    pub fn of(device: Device) -> Option<&'static Self> {
        (device as &dyn Any).downcast_ref()
    }

    fn new(driver: &'static Driver, ordinal: c_int, index: usize) -> Result<Self> {
        let mut device = 0;
        // SAFETY: the call writes only to its argument.
        unsafe { call!(driver, cuDeviceGet(&mut device, ordinal)) }?;
        let imitated = Model::from_setting().map_err(Error::Device)?;
        let (card, context, most_allocated) = (Card::default(), OnceLock::new(), memory_limit()?);
        let gpu = Self { index, device, ordinal, card, imitated, most_allocated, context, driver };
        let card = Card {
            capability: gpu.capability()?,
            multiprocessors: gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            shared_bytes: gpu.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
        };
        Ok(Self { card, ..gpu })
    }

    /// Why nothing would run on it.
    fn defect(&self) -> Result<Option<String>> {
        let (name, (major, minor)) = (self.name()?, self.real_capability()?);
        let is_barred = self.attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE)? == CU_COMPUTEMODE_PROHIBITED as usize;
        Ok(if (major, minor) < OLDEST_CARD {
            let (least, point) = OLDEST_CARD;
            Some(format!("{name} has compute capability {major}.{minor}, and {least}.{point} is needed."))
        } else {
            is_barred.then(|| format!("{name} is in the compute mode 'prohibited', which nvidia-smi can change."))
        })
    }

    /// The calling thread's current card.
    pub fn current() -> Result<&'static Self> {
        Ok(&gpus()?[th::device::current()])
    }

    /// This card, with the lifetime that it has.
    pub(crate) fn forever(&self) -> Result<&'static Self> {
        Ok(&gpus()?[self.index])
    }

    /// Whether anything has used the card.
    pub fn is_open(&self) -> bool {
        self.context.get().is_some()
    }

    pub(crate) fn context(&self) -> Result<CUcontext> {
        if let Some(context) = self.context.get() {
            return Ok(context.0);
        }
        // The driver takes 0.1 s or more over this, and a kernel is nearly always wanted next. If NVRTC cannot be
        // opened, that kernel says why.
        background::start(Box::new(|| drop(compiler::get())));
        let mut context = std::ptr::null_mut();
        // SAFETY: the device came from this driver. The primary context is the one that NVIDIA's
        // libraries use, and retaining it twice in a race is harmless.
        unsafe { call!(self.driver, cuDevicePrimaryCtxRetain(&mut context, self.device)) }?;
        Ok(self.context.get_or_init(|| Handle(context)).0)
    }

    /// Makes this the card that the thread's CUDA calls go to.
    #[inline]
    pub(crate) fn bind(&self) -> Result<()> {
        thread_local! {
            static BOUND: Cell<Option<usize>> = const { Cell::new(None) };
        }
        if BOUND.get() != Some(self.index) {
            // SAFETY: the context is retained for good.
            unsafe { call!(self.driver, cuCtxSetCurrent(self.context()?)) }?;
            BOUND.set(Some(self.index));
        }
        Ok(())
    }

    /// The newest CUDA that the driver runs, as in 12040 for 12.4.
    pub fn driver_version(&self) -> usize {
        self.driver.version as usize
    }

    pub fn name(&self) -> Result<String> {
        let mut name = [0; 256];
        // SAFETY: the driver writes at most the given length, which leaves a terminator.
        let name = unsafe {
            call!(self.driver, cuDeviceGetName(name.as_mut_ptr(), 255, self.device)).map(|()| text(name.as_ptr()))
        }?;
        Ok(self.imitated.map_or(name.clone(), |model| format!("{name} posing as {}", model.name)))
    }

    pub fn attribute(&self, attribute: CUdevice_attribute) -> Result<usize> {
        self.imitated.and_then(|model| model.attribute(attribute)).map_or_else(|| self.real_attribute(attribute), Ok)
    }

    fn real_attribute(&self, attribute: CUdevice_attribute) -> Result<usize> {
        let mut value = 0;
        // SAFETY: the call writes only to its argument.
        unsafe { call!(self.driver, cuDeviceGetAttribute(&mut value, attribute, self.device)) }?;
        Ok(value as usize)
    }

    /// The major and minor compute capability.
    pub fn capability(&self) -> Result<(usize, usize)> {
        self.imitated.map_or_else(|| self.real_capability(), |model| Ok(model.capability))
    }

    /// That of the hardware, which NVIDIA's libraries see even while it poses as another card.
    pub(crate) fn real_capability(&self) -> Result<(usize, usize)> {
        Ok((
            self.real_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?,
            self.real_attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        ))
    }
}
