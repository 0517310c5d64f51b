//! Loads kernels at first use, and launches them.
//!
//! A card's loaded kernels are keyed by family and variant, and kept for the life of the process;
//! there are as many as a program has combinations of op, type and layout.
#![allow(unsafe_code)]

use crate::driver::call;
use crate::library::Handle;
use crate::{Gpu, compiler, disk_cache};
use cudarc::driver::sys::CUfunc_st;
use smallvec::SmallVec;
use std::collections::HashMap;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Mutex;
use th::{Layout, Result, View, invalid, lock};

/// The threads of every block.
pub const THREADS: usize = 256;

/// Numbers that tell apart the kernels of a family.
pub type Variant = SmallVec<[usize; 8]>;

/// A kernel, before it is compiled.
pub trait Source {
    /// Equal keys mean equal text.
    fn key(&self) -> (&'static str, Variant);

    /// CUDA source that defines `extern "C" __global__ void kernel(...)`.
    fn text(&self) -> String;
}

type Function = Handle<CUfunc_st>;

#[derive(Default)]
pub struct Kernels(Mutex<HashMap<(&'static str, Variant), Function>>);

/// Whether 32-bit arithmetic is enough for these views, with room for a thread that steps past their end.
pub fn fit_32_bits<'a>(views: impl IntoIterator<Item = &'a View>) -> bool {
    views.into_iter().all(|view| view.len().max(view.extent()) < 1 << 30)
}

/// A kernel's arguments. Each is made of 8-byte fields, so no padding has to be guessed.
#[derive(Default)]
pub struct Arguments {
    words: SmallVec<[u64; 48]>,
    starts: SmallVec<[usize; 12]>,
}

impl Arguments {
    /// One argument: an integer, a pointer, or a struct of them.
    pub fn words(&mut self, fields: impl IntoIterator<Item = usize>) -> &mut Self {
        self.starts.push(self.words.len());
        self.words.extend(fields.into_iter().map(|field| field as u64));
        self
    }

    /// One argument: a double, or a struct of them.
    pub fn doubles(&mut self, fields: impl IntoIterator<Item = f64>) -> &mut Self {
        self.words(fields.into_iter().map(|field| field.to_bits() as usize))
    }
}

/// The fields of the prelude's `Layout`.
pub fn fields(layout: &Layout) -> impl Iterator<Item = usize> {
    layout.sizes().iter().chain(layout.strides()).copied()
}

impl Gpu {
    fn function(&self, source: &impl Source) -> Result<Function> {
        let key = source.key();
        let mut loaded = lock(&self.kernels.0);
        if let Some(function) = loaded.get(&key) {
            return Ok(*function);
        }
        let compiler = compiler::get()?;
        let job = compiler.job(&source.text(), self.capability()?)?;
        let image = disk_cache::get_or_make(disk_cache::folder().as_deref(), &job, || {
            crate::log!("compiling {} {:?}", key.0, key.1);
            compiler.run(&job)
        })?;
        let (mut module, mut function) = (null_mut(), null_mut());
        // SAFETY: the image is whole, as NVRTC made it, and the module is never unloaded.
        unsafe {
            call!(self.driver, cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            call!(self.driver, cuModuleGetFunction(&mut function, module, c"kernel".as_ptr()))?;
        }
        Ok(*loaded.entry(key).or_insert(Handle(function)))
    }

    /// Queues a grid of blocks of [`THREADS`] threads.
    ///
    /// # Safety
    /// The arguments are those that the kernel declares, and it stays within the memory that they describe.
    pub unsafe fn launch(&self, source: &impl Source, grid: [usize; 2], arguments: &Arguments) -> Result<()> {
        self.enter()?;
        let function = self.function(source)?.0;
        let [x, y] = grid.map(|blocks| i32::try_from(blocks).map_err(|_| invalid!("too many elements for one kernel")));
        let address = |&start: &usize| arguments.words[start..].as_ptr().cast_mut().cast::<c_void>();
        let mut pointers: SmallVec<[_; 12]> = arguments.starts.iter().map(address).collect();
        let (x, y, threads, pointers) = (x? as u32, y? as u32, THREADS as u32, pointers.as_mut_ptr());
        // SAFETY: passed on from the caller. The driver copies the arguments before it returns.
        unsafe {
            call!(self.driver, cuLaunchKernel(function, x, y, 1, threads, 1, 1, 0, null_mut(), pointers, null_mut()))
        }
    }
}
