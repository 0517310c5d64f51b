//! What `th --doctor` and `th --fetch-cuda` need to know: which files are in use, and which versions they are.
#![allow(unsafe_code)]

use crate::catalog::{Entry, NCCL};
use crate::compiler::Compiler;
use crate::library::{Found, Library};
use std::ffi::c_int;
use std::path::PathBuf;

pub use crate::places::fetched;
pub use crate::search::{is_jetson, outdated, suitable};

crate::api! { struct Blas { fn cublasGetProperty(c_int, *mut c_int) -> c_int; } }
crate::api! { struct Solver { fn cusolverGetProperty(c_int, *mut c_int) -> c_int; } }
crate::api! { struct Sparse { fn cusparseGetProperty(c_int, *mut c_int) -> c_int; } }
crate::api! { struct Dnn { fn cudnnGetProperty(c_int, *mut c_int) -> c_int; } }
crate::api! { struct Collectives { fn ncclGetVersion(*mut c_int) -> c_int; } }
crate::api! { struct Runtime { fn cudaRuntimeGetVersion(*mut c_int) -> c_int; } }

pub struct Installed {
    pub path: PathBuf,
    /// Empty if the library would not say.
    pub version: Vec<c_int>,
}

/// The version is that of the newest CUDA that the driver runs.
pub fn driver() -> Found<Installed> {
    let driver = crate::driver::load().map_err(|error| error.to_string())?;
    Ok(Installed { path: driver.path.clone(), version: <[_; 2]>::from(driver.cuda()).into() })
}

pub fn library(entry: &Entry) -> Found<Installed> {
    entry.find(|library| Ok(Installed { path: library.path.clone(), version: version(entry, library)? }))
}

fn version(entry: &Entry, library: &Library) -> Found<Vec<c_int>> {
    let property = match entry.extra {
        Some("nvrtc") => return Ok(<[_; 2]>::from(Compiler::accept(library)?.version).into()),
        Some("cudart") => {
            let (ask, mut version) = (Runtime::resolve(library)?.cudaRuntimeGetVersion, 0);
            // SAFETY: the call writes only to its argument. It may start the driver, so that must be known to work.
            let known = crate::driver::get().is_ok() && unsafe { ask(&mut version) } == 0;
            return Ok(if known { vec![version / 1000, version % 1000 / 10] } else { Vec::new() });
        }
        Some("cublas") => Blas::resolve(library)?.cublasGetProperty,
        Some("cusolver") => Solver::resolve(library)?.cusolverGetProperty,
        Some("cusparse") => Sparse::resolve(library)?.cusparseGetProperty,
        None if std::ptr::eq(entry, &NCCL) => {
            let (ask, mut version) = (Collectives::resolve(library)?.ncclGetVersion, 0);
            // SAFETY: the call writes only to its argument.
            unsafe { ask(&mut version) };
            // The minor number has had two digits since 2.9.
            let major = if version < 10000 { 1000 } else { 10000 };
            return Ok(vec![version / major, version % major / 100, version % 100]);
        }
        _ => Dnn::resolve(library)?.cudnnGetProperty,
    };
    let mut version = vec![0; 3];
    for (which, number) in (0..).zip(&mut version) {
        // SAFETY: the call writes only to its argument; properties 0 to 2 are the major, minor and patch number.
        unsafe { property(which, number) };
    }
    Ok(version)
}
