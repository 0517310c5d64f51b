//! Loads kernels at first use, and launches them.
//!
//! A card's loaded kernels are keyed by [`Key`], and kept for the life of the process;
//! there are as many as a program has combinations of op, type and layout.
#![allow(unsafe_code)]

use crate::driver::call;
use crate::library::Handle;
use crate::stream::Stream;
use crate::{Gpu, compiler, disk_cache};
use cudarc::driver::sys::CUfunc_st;
use cudarc::driver::sys::CUfunction_attribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::hash_map::Entry;
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::Mutex;
use th::{DType, Layout, Result, View, ensure, lock};

/// The threads of every block, as in the prelude.
pub const THREADS: usize = 256;

/// The address of something static that stands for a family of kernels, then numbers that tell them apart.
pub type Key = [usize; 8];

/// A kernel, before it is compiled.
pub trait Source {
    /// Equal keys mean equal text.
    fn key(&self) -> Key;

    /// What the log calls it.
    fn name(&self) -> &'static str;

    /// CUDA source that defines `extern "C" __global__ void kernel(const Job job)`, for some struct.
    fn text(&self) -> String;

    /// The bytes of a block's `extern __shared__` array.
    fn shared_bytes(&self) -> usize {
        0
    }
}

/// A kernel with this many bytes of shared memory, which may be more than it could declare.
pub struct Sharing(pub Template, pub usize);

impl Source for Sharing {
    fn key(&self) -> Key {
        self.0.key()
    }

    fn name(&self) -> &'static str {
        self.0.name()
    }

    fn text(&self) -> String {
        self.0.text()
    }

    fn shared_bytes(&self) -> usize {
        self.1
    }
}

type Function = Handle<CUfunc_st>;

#[derive(Default)]
pub struct Kernels(Mutex<FxHashMap<Key, Function>>);

/// 32-bit arithmetic is enough below this many elements, with room for a thread that steps past the end.
pub const INDEX32_LIMIT: usize = 1 << 30;

pub fn fit_32_bits<'a>(views: impl IntoIterator<Item = &'a View>) -> bool {
    views.into_iter().all(|view| view.len().max(view.extent()) < INDEX32_LIMIT)
}

/// A template argument.
#[derive(Clone, Copy)]
pub enum Parameter {
    Type(DType),
    Number(usize),
    Name(&'static str),
}

impl From<DType> for Parameter {
    fn from(dtype: DType) -> Self {
        Self::Type(dtype)
    }
}

impl From<usize> for Parameter {
    fn from(number: usize) -> Self {
        Self::Number(number)
    }
}

impl From<bool> for Parameter {
    fn from(flag: bool) -> Self {
        Self::Number(flag.into())
    }
}

impl From<&'static str> for Parameter {
    fn from(name: &'static str) -> Self {
        Self::Name(name)
    }
}

/// A method of a struct template in `cuda/`, whose fields are the kernel's one argument. See
/// [`template!`](crate::template).
pub struct Template {
    pub file: &'static str,
    /// As in `Sort::count`. Its address is the kernel's key, so files that share a name must differ in parameters.
    pub path: &'static str,
    pub parameters: SmallVec<[Parameter; 7]>,
}

/// `template!(FILE, "Struct::method", parameters...)`.
#[macro_export]
macro_rules! template {
    ($file:expr, $path:expr $(, $parameter:expr)+ $(,)?) => {
        $crate::kernel::Template { file: $file, path: $path, parameters: [$($parameter.into()),+].into_iter().collect() }
    };
}

impl Source for Template {
    fn name(&self) -> &'static str {
        self.path
    }

    fn key(&self) -> Key {
        let number = |parameter: &Parameter| match *parameter {
            Parameter::Type(dtype) => dtype as usize,
            Parameter::Number(number) => number,
            Parameter::Name(name) => name.as_ptr().addr(),
        };
        let mut key = Key::default();
        key[0] = self.path.as_ptr().addr();
        self.parameters.iter().zip(1..).for_each(|(parameter, at)| key[at] = number(parameter));
        key
    }

    fn text(&self) -> String {
        let show = |parameter: &Parameter| match parameter {
            Parameter::Type(dtype) => format!("{dtype:?}"),
            Parameter::Number(number) => number.to_string(),
            Parameter::Name(name) => (*name).into(),
        };
        let parameters = self.parameters.iter().map(show).collect::<Vec<_>>().join(", ");
        let (name, method) = self.path.split_once("::").unwrap_or((self.path, "run"));
        let job = format!("{name}<{parameters}>");
        let entry = format!("extern \"C\" __global__ void __launch_bounds__(THREADS, (resident_blocks<{job}>)) kernel");
        format!("{}\n{entry}(const IN_PLACE {job} job) {{ job.{method}(); }}", self.file)
    }
}

/// The fields of a kernel's one argument. All are 8 bytes wide, so no padding has to be guessed.
#[derive(Clone, Default)]
pub struct Arguments(SmallVec<[usize; 64]>);

impl std::ops::Deref for Arguments {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl Arguments {
    /// Integers and pointers.
    #[inline]
    pub fn words(&mut self, fields: impl IntoIterator<Item = usize>) -> &mut Self {
        fields.into_iter().for_each(|field| self.0.push(field));
        self
    }

    pub fn doubles(&mut self, fields: impl IntoIterator<Item = f64>) -> &mut Self {
        self.words(fields.into_iter().map(|field| field.to_bits() as usize))
    }

    /// The prelude's `Layout`. Like the two below, it returns the rank that the type needs.
    pub fn layout(&mut self, layout: &Layout) -> usize {
        self.words(layout.sizes().iter().chain(layout.strides()).copied());
        layout.rank()
    }

    /// The prelude's `Elements`.
    pub fn elements(&mut self, view: &View) -> usize {
        self.words([view.address()]).layout(&view.merged())
    }

    /// The prelude's `Lines`, which start at these `(size, stride)` pairs from `address`.
    pub fn lines_at(&mut self, address: usize, starts: impl Iterator<Item = (usize, usize)>, step: usize) -> usize {
        let rank = self.words([address]).layout(&Layout::merge(starts));
        self.words([step]);
        rank
    }

    /// The prelude's `Lines`, along one dimension of a view.
    pub fn lines(&mut self, view: &View, dim: usize) -> usize {
        let others = view.dims().enumerate().filter(|&(other, _)| other != dim).map(|(_, pair)| pair);
        self.lines_at(view.address(), others, view.strides()[dim])
    }
}

impl Gpu {
    #[inline]
    fn function(&self, source: &impl Source) -> Result<Function> {
        match lock(&self.kernels.0).entry(source.key()) {
            Entry::Occupied(known) => Ok(*known.get()),
            Entry::Vacant(place) => Ok(*place.insert(self.load(source)?)),
        }
    }

    /// Loads kernels that are likely to be wanted side by side, if there are cores for that. One that fails is left
    /// for its first launch to report.
    pub fn load_ahead(&self, sources: &[&(dyn Source + Sync)]) {
        if std::thread::available_parallelism().is_ok_and(|cores| 2 * cores.get() >= sources.len()) {
            let load = |source: &dyn Source| {
                let function = self.bind().and_then(|()| self.load(source));
                function.map(|function| lock(&self.kernels.0).insert(source.key(), function))
            };
            std::thread::scope(|scope| sources.iter().for_each(|&source| drop(scope.spawn(move || load(source)))));
        }
    }

    #[cold]
    fn load(&self, source: &dyn Source) -> Result<Function> {
        let compiler = compiler::get()?;
        // Profilers show this name.
        let symbol = format!("th_{}", source.name().replace("::", "_"));
        let job = compiler.job(&format!("#define kernel {symbol}\n{}", source.text()), self.capability()?)?;
        let symbol = symbol + "\0";
        let image = disk_cache::get_or_make(disk_cache::folder().as_deref(), &job, || {
            crate::log!("compiling {}", source.name());
            compiler.run(&job)
        })?;
        let (mut module, mut function) = (null_mut(), null_mut());
        // SAFETY: the image is whole, as NVRTC made it, and the module is never unloaded. The name is terminated.
        unsafe {
            call!(self.driver, cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            call!(self.driver, cuModuleGetFunction(&mut function, module, symbol.as_ptr().cast()))?;
            if let bytes @ 1.. = source.shared_bytes() as i32 {
                call!(
                    self.driver,
                    cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, bytes)
                )?;
            }
        }
        Ok(Handle(function))
    }

    /// Queues a grid of blocks of [`THREADS`] threads.
    ///
    /// # Safety
    /// The arguments are those that the kernel declares, and it stays within the memory that they describe.
    #[inline]
    pub unsafe fn launch(&self, source: &impl Source, grid: [usize; 2], arguments: &[usize]) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.enter()?.launch(source, grid, arguments.as_ptr().cast_mut().cast()) }
    }
}

impl Stream {
    /// # Safety
    /// As for [`Gpu::launch`].
    #[inline]
    pub(crate) unsafe fn launch(
        &self,
        source: &impl Source,
        [x, y]: [usize; 2],
        mut argument: *mut c_void,
    ) -> Result<()> {
        self.gpu.bind()?;
        let (driver, function) = (self.gpu.driver, self.gpu.function(source)?.0);
        ensure!(x <= i32::MAX as usize && y <= u16::MAX.into(), "too many elements for one kernel");
        let [x, y, threads, bytes] = [x, y, THREADS, source.shared_bytes()].map(|number| number as u32);
        let pointers = &raw mut argument;
        // SAFETY: passed on from the caller. The driver copies the arguments before it returns.
        unsafe {
            call!(driver, cuLaunchKernel(function, x, y, 1, threads, 1, 1, bytes, self.raw(), pointers, null_mut()))
        }
    }
}
