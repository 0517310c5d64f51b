//! Names kernels, and launches them.
#![allow(unsafe_code)]

use crate::Gpu;
use crate::arguments::{Argument, Words};
use crate::codegen::Fused;
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use th::{DType, Result, View};

/// The threads of every block, as in the prelude.
pub const THREADS: usize = 256;

/// 32-bit arithmetic is enough below this many elements, with room for a thread that steps past the end.
pub const INDEX32_LIMIT: usize = 1 << 30;

pub fn fit_32_bits<'a>(views: impl IntoIterator<Item = &'a View>) -> bool {
    views.into_iter().all(|view| view.len().max(view.extent()) < INDEX32_LIMIT)
}

/// The source of a family of kernels. It is a `static`, and is known by its identity. See [`module!`](crate::module).
pub struct Module(pub &'static [&'static str]);

/// A [`Module`] of files in `cuda/`, each after those that it needs.
#[macro_export]
macro_rules! module {
    ($($file:literal),+) => {
        $crate::kernel::Module(&[$(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../cuda/", $file))),+])
    };
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Eq for Module {}

impl Hash for Module {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self, state);
    }
}

/// A template argument.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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

/// A kernel: a method of a struct template, whose fields are its argument. See [`template!`](crate::template).
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Template {
    pub module: &'static Module,
    /// As in `Sort::count`. With no method named, it is `run`.
    pub path: &'static str,
    pub parameters: SmallVec<[Parameter; 7]>,
    /// The bytes of a block's `extern __shared__` array.
    pub shared_bytes: usize,
}

/// `template!(MODULE, "Struct::method", parameters...)`.
#[macro_export]
macro_rules! template {
    ($module:expr, $path:expr $(, $parameter:expr)+ $(,)?) => {
        $crate::kernel::Template {
            module: &$module,
            path: $path,
            parameters: [$($parameter.into()),+].into_iter().collect(),
            shared_bytes: 0,
        }
    };
}

impl Template {
    pub fn sharing(self, shared_bytes: usize) -> Self {
        Self { shared_bytes, ..self }
    }

    /// The source of `kernel`, which does not compile unless its argument has `bytes`. A method is given its program.
    pub fn text(&self, bytes: Option<usize>, program: Option<&Fused>) -> String {
        let show = |parameter: &Parameter| match parameter {
            Parameter::Type(dtype) => format!("{dtype:?}"),
            Parameter::Number(number) => number.to_string(),
            Parameter::Name(name) => (*name).into(),
        };
        let parameters = self.parameters.iter().map(show).collect::<Vec<_>>().join(", ");
        let (name, method) = self.path.split_once("::").unwrap_or((self.path, "run"));
        let check =
            bytes.map(|bytes| format!("static_assert(sizeof(Job) == {bytes}, \"the launcher's argument differs\");"));
        let (declared, passed) = if program.is_some() { (", const Program program", "program") } else { ("", "") };
        format!(
            "{}\n{}\nusing Job = {name}<{parameters}>;\n{}
            extern \"C\" __global__ void __launch_bounds__(THREADS, resident_blocks<Job>) kernel(const IN_PLACE Job job{declared}) {{
                await_earlier_kernels();
                job.{method}({passed});
            }}",
            self.module.0.concat(),
            program.map(Fused::text).unwrap_or_default(),
            check.unwrap_or_default(),
        )
    }
}

impl Gpu {
    /// Queues a grid of blocks of [`THREADS`] threads.
    ///
    /// # Safety
    /// The kernel stays within the memory that the argument describes.
    #[inline]
    pub unsafe fn launch(&self, kernel: &Template, grid: [usize; 2], argument: &impl Argument) -> Result<()> {
        let mut words = Words::new();
        argument.append_to(&mut words);
        let function = self.function(kernel, size_of_val(&*words), None)?;
        // SAFETY: passed on from the caller.
        unsafe { self.stream_in_use()?.launch(function, grid, [&words, &[]]) }
    }

    /// Like [`Self::launch`], for a kernel that runs a program.
    ///
    /// # Safety
    /// As for [`Self::launch`]. The kernel gives the program only positions below its length, in vectors of at most
    /// its lanes that start at a multiple of their size.
    pub unsafe fn launch_with(
        &self,
        kernel: &Template,
        grid: [usize; 2],
        argument: &impl Argument,
        program: &Fused,
    ) -> Result<()> {
        let mut words = Words::new();
        argument.append_to(&mut words);
        let function = self.function(kernel, size_of_val(&*words), Some(program))?;
        // SAFETY: passed on from the caller.
        unsafe { self.stream_in_use()?.launch(function, grid, [&words, program.words()]) }
    }
}
