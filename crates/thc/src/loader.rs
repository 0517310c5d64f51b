//! A card's loaded kernels, keyed by template and program, and kept for the life of the process.
//!
//! A kernel that an op needs is compiled when it is first asked for; there are as many as a script has combinations of op,
//! type and layout. A fused kernel is only faster, so it is compiled beside the work, and its ops run apart until then.
//! Once there are [`MOST_KERNELS`], nothing new is fused.
#![allow(unsafe_code)]

use crate::codegen::{Fused, Signature};
use crate::compiler::{self, Job};
use crate::driver::{OUT_OF_MEMORY, call};
use crate::function::Function;
use crate::gpu::PerCard;
use crate::kernel::Template;
use crate::library::Handle;
use crate::{Gpu, background, disk_cache};
use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use rustc_hash::FxHashMap;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, OnceLock};
use th::{Error, Result, lock};

const MOST_KERNELS: usize = 1 << 13;
/// A fused kernel over this many elements is worth compiling though it has yet to repeat.
const LONG: usize = 1 << 20;

#[derive(Default)]
struct Slot {
    function: OnceLock<&'static Function>,
    /// Held while it is compiled.
    busy: Mutex<()>,
}

#[derive(Default)]
struct Entry {
    slot: Arc<Slot>,
    sightings: usize,
    is_ordered: bool,
}

static KERNELS: PerCard<Mutex<Known>> = PerCard::new();

#[derive(Default)]
struct Known {
    entries: FxHashMap<Template, FxHashMap<Signature, Entry>>,
    count: usize,
}

/// All that compiling and loading a kernel takes.
struct Order {
    job: Job,
    name: String,
    symbol: String,
    shared_bytes: usize,
}

impl Known {
    #[inline]
    fn with_entry<R>(&mut self, kernel: &Template, program: Option<&Fused>, body: impl FnOnce(&mut Entry) -> R) -> R {
        let signature = program.map_or(&[][..], Fused::signature);
        if let Some(entry) = self.entries.get_mut(kernel).and_then(|programs| programs.get_mut(signature)) {
            return body(entry);
        }
        self.count += 1;
        body(self.entries.entry(kernel.clone()).or_default().entry(signature.into()).or_default())
    }
}

impl Gpu {
    /// A kernel whose argument has this many bytes, compiled now if need be.
    #[inline]
    pub(crate) fn function(
        &self,
        kernel: &Template,
        bytes: usize,
        program: Option<&Fused>,
    ) -> Result<&'static Function> {
        let found = lock(KERNELS.of(self))
            .with_entry(kernel, program, |entry| entry.slot.function.get().copied().ok_or_else(|| entry.slot.clone()));
        found.or_else(|slot| self.fill(&slot, &self.order(kernel, bytes, program)?))
    }

    /// Whether to launch a kernel with an `A`, which holds no `Layout`, now. If the program is of several ops and is
    /// not loaded, the answer is no, and its compilation may begin.
    pub fn is_ready<A>(&self, kernel: &Template, program: &Fused) -> Result<bool> {
        if program.is_one_op() {
            return Ok(true);
        }
        let mut known = lock(KERNELS.of(self));
        if known.count >= MOST_KERNELS {
            let entry = known.entries.get(kernel).and_then(|programs| programs.get(program.signature()));
            return Ok(entry.is_some_and(|entry| entry.slot.function.get().is_some()));
        }
        let waiting = known.with_entry(kernel, Some(program), |entry| {
            entry.slot.function.get().is_none().then(|| {
                entry.sightings += 1;
                let is_due = entry.sightings > 1 || program.len() >= LONG;
                (!std::mem::replace(&mut entry.is_ordered, is_due)).then(|| (entry.slot.clone(), is_due))
            })
        });
        drop(known);
        let Some(Some((slot, is_due))) = waiting else { return Ok(waiting.is_none()) };
        let order = self.order(kernel, size_of::<A>(), Some(program))?;
        if disk_cache::has(disk_cache::folder().as_deref(), &order.job) {
            return Ok(self.fill(&slot, &order).is_ok());
        } else if is_due {
            self.fill_later(slot, order)?;
        }
        Ok(false)
    }

    /// Begins to compile a kernel that is likely to be wanted, if there are cores to spare.
    pub fn compile_ahead<A>(&self, kernel: &Template, program: Option<&Fused>) -> Result<()> {
        let order = self.order(kernel, size_of::<A>(), program)?;
        if background::spare_cores() < 3 || disk_cache::has(disk_cache::folder().as_deref(), &order.job) {
            return Ok(());
        }
        let slot = lock(KERNELS.of(self)).with_entry(kernel, program, |entry| entry.slot.clone());
        self.fill_later(slot, order)
    }

    #[cold]
    fn order(&self, kernel: &Template, bytes: usize, program: Option<&Fused>) -> Result<Order> {
        let name = [kernel.path.into()].into_iter().chain(program.and_then(Fused::name)).collect::<Vec<_>>().join(": ");
        let symbol =
            format!("th_{}", name.split([':', ' ', '+']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_"));
        let source = format!("#define kernel {symbol}\n{}", kernel.text(Some(bytes), program));
        let (compiler, card) = (compiler::get()?, self.real_capability()?);
        let job = match self.imitated {
            Some(model) => compiler.imitating_job(&source, card, model.capability),
            None => compiler.job(&source, card),
        }?;
        Ok(Order { job, name, symbol: symbol + "\0", shared_bytes: kernel.shared_bytes })
    }

    #[cold]
    fn fill(&self, slot: &Slot, Order { job, name, symbol, shared_bytes }: &Order) -> Result<&'static Function> {
        let _busy = lock(&slot.busy);
        if let Some(function) = slot.function.get() {
            return Ok(function);
        }
        let image = disk_cache::get_or_make(disk_cache::folder().as_deref(), job, || {
            crate::log!("compiling {name}");
            compiler::get()?.run(job)
        })?;
        let (mut module, mut handle) = (null_mut(), null_mut());
        // SAFETY: the image is whole, as NVRTC made it, and the module is never unloaded. The name is terminated.
        self.with_room(|| unsafe {
            let status = match (self.driver.api.cuModuleLoadData)(&mut module, image.as_ptr().cast()) {
                0 => (self.driver.api.cuModuleGetFunction)(&mut handle, module, symbol.as_ptr().cast()),
                failure => failure,
            };
            if status == OUT_OF_MEMORY { Err(self.shortage(0)) } else { self.driver.check("loading a kernel", status) }
        })?;
        if let bytes @ 1.. = *shared_bytes {
            // The driver would check this against the real card, and not an imitated one.
            let most = self.attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?;
            if bytes > most {
                return Err(Error::Device(format!("{name} needs {bytes} bytes of shared memory, of {most}")));
            }
            let attribute = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
            // SAFETY: the function was just loaded.
            unsafe { call!(self.driver, cuFuncSetAttribute(handle, attribute, bytes as i32)) }?;
        }
        let (handle, shared_bytes, awaits_earlier) =
            (Handle(handle), *shared_bytes as u32, job.awaits_earlier_kernels());
        let function = Function { handle, shared_bytes, awaits_earlier, name: name.clone() };
        Ok(slot.function.get_or_init(|| Box::leak(Box::new(function))))
    }

    fn fill_later(&self, slot: Arc<Slot>, order: Order) -> Result<()> {
        let gpu = self.forever()?;
        background::start(Box::new(move || {
            gpu.fill(&slot, &order)
                .map(drop)
                .unwrap_or_else(|error| crate::log!("no kernel for {}: {error}", order.name));
        }));
        Ok(())
    }
}
