//! NVIDIA's libraries: what each is called in each major version of CUDA, and where to get it.

use crate::library::{Library, Wanted, runnable};

pub struct Entry {
    pub title: &'static str,
    /// The variable that names its file, or turns it `off`.
    pub variable: &'static str,
    /// NVIDIA's Python package of it, less the suffix for the version of CUDA.
    pub wheel: &'static str,
    /// File names with their major version of CUDA, the best first.
    pub names: &'static [(i32, &'static str)],
}

pub static NVRTC: Entry = Entry {
    title: "NVRTC",
    variable: "CUTORCH_NVRTC",
    wheel: "nvidia-cuda-nvrtc",
    names: &[
        (13, "libnvrtc.so.13"),
        (12, "libnvrtc.so.12"),
        (11, "libnvrtc.so.11.2"),
        (11, "libnvrtc.so.11.1"),
        (11, "libnvrtc.so.11.0"),
    ],
};

pub static CUBLAS: Entry = Entry {
    title: "cuBLAS",
    variable: "CUTORCH_CUBLAS",
    wheel: "nvidia-cublas",
    names: &[(13, "libcublas.so.13"), (12, "libcublas.so.12"), (11, "libcublas.so.11")],
};

pub static CUSOLVER: Entry = Entry {
    title: "cuSOLVER",
    variable: "CUTORCH_CUSOLVER",
    wheel: "nvidia-cusolver",
    names: &[
        (13, "libcusolver.so.12"),
        (12, "libcusolver.so.11"),
        (11, "libcusolver.so.11"),
        (11, "libcusolver.so.10"),
    ],
};

pub static CUSPARSE: Entry = Entry {
    title: "cuSPARSE",
    variable: "CUTORCH_CUSPARSE",
    wheel: "nvidia-cusparse",
    names: &[(13, "libcusparse.so.12"), (12, "libcusparse.so.12"), (11, "libcusparse.so.11")],
};

pub static RUNTIME: Entry = Entry {
    title: "CUDA's runtime",
    variable: "CUTORCH_RUNTIME",
    wheel: "nvidia-cuda-runtime",
    names: &[(13, "libcudart.so.13"), (12, "libcudart.so.12"), (11, "libcudart.so.11.0")],
};

pub static CUDNN: Entry = Entry {
    title: "cuDNN",
    variable: "CUTORCH_CUDNN",
    wheel: "nvidia-cudnn",
    names: &[(11, "libcudnn.so.9"), (11, "libcudnn.so.8")],
};

impl Entry {
    /// Gives each file that opens to `accept`, until it takes one. The error says what was tried, and what to do.
    pub fn find<T>(&self, accept: impl Fn(&Library) -> Result<T, String>) -> Result<T, String> {
        let cure =
            &format!("Install CUDA's runtime libraries, or NVIDIA's {} wheel in the active virtualenv;", self.wheel);
        Wanted { title: self.title, variable: self.variable, names: &runnable(self.names), cure }.find(accept)
    }
}
