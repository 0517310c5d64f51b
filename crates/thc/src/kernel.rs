//! Names kernels.

pub use crate::arguments::{INDEX32_LIMIT, fit_32_bits};
pub use crate::function::{THREADS, WARP};

use crate::codegen::Fused;
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use th::DType;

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
                if constexpr (!has_prologue<Job>) await_earlier_kernels();
                job.{method}({passed});
            }}",
            self.module.0.concat(),
            program.map(Fused::text).unwrap_or_default(),
            check.unwrap_or_default(),
        )
    }
}
