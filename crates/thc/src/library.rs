//! Finds and opens NVIDIA's shared libraries.
//!
//! Only versioned names are tried, since runtime-only installs have no others, and the toolkit's
//! unversioned `libcuda.so` is a stub. cudarc's own loader cannot be told which file to use and
//! panics on failure, so [`api!`](crate::api) resolves functions from our handle, with cudarc's types.
#![allow(unsafe_code)]

use crate::setting;
use std::ffi::{CStr, CString, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use th::{Error, Result};

const SYSTEM_FOLDERS: [&str; 7] = [
    "/usr/local/cuda/lib64",
    "/opt/cuda/lib64",
    "/usr/local/nvidia/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib/wsl/lib",
];

/// An open library, which is closed again unless it is [kept](Self::keep).
pub struct Library {
    handle: *mut c_void,
    pub path: PathBuf,
}

impl Library {
    pub fn open(path: &Path) -> std::result::Result<Self, String> {
        let name = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the name is terminated, and dlerror has a message after a failure on this thread.
        // Running the library's initialisers is what the user asked for.
        unsafe {
            let handle = libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_LOCAL);
            if handle.is_null() {
                return Err(CStr::from_ptr(libc::dlerror()).to_string_lossy().into_owned());
            }
            Ok(Self { handle, path: path.into() })
        }
    }

    /// `name` ends with a zero byte.
    pub fn symbol(&self, name: &str) -> std::result::Result<*mut c_void, String> {
        let terminated = CStr::from_bytes_with_nul(name.as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the handle is open, and the name is terminated.
        let address = unsafe { libc::dlsym(self.handle, terminated.as_ptr()) };
        if address.is_null() { Err(format!("{} lacks {terminated:?}", self.path.display())) } else { Ok(address) }
    }

    pub fn keep(self) {
        std::mem::forget(self);
    }
}

impl Drop for Library {
    fn drop(&mut self) {
        // SAFETY: a library whose functions are in use has been kept, and is never dropped.
        unsafe { libc::dlclose(self.handle) };
    }
}

/// Declares a table of C functions. Statuses are plain integers, since a newer library may return ones that no enum lists.
#[macro_export]
macro_rules! api {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident { $(fn $function:ident($($argument:ty),* $(,)?) -> $result:ty;)+ }) => {
        $(#[$doc])*
        #[allow(non_snake_case, clippy::type_complexity)]
        $visibility struct $name {
            $(pub $function: unsafe extern "C" fn($($argument),*) -> $result,)+
        }

        impl $name {
            fn resolve(library: &$crate::library::Library) -> std::result::Result<Self, String> {
                Ok(Self {$(
                    // SAFETY: the declaration is that of NVIDIA's header.
                    $function: unsafe {
                        let address = library.symbol(concat!(stringify!($function), "\0"))?;
                        std::mem::transmute::<*mut std::ffi::c_void, unsafe extern "C" fn($($argument),*) -> $result>(address)
                    },
                )+})
            }
        }
    };
}

/// What to look for.
pub struct Wanted<'a> {
    pub title: &'a str,
    /// The variable that names the file, or turns the library `off`.
    pub variable: &'a str,
    /// File names, the best first.
    pub names: &'a [&'a str],
    /// What to do if there is none.
    pub cure: &'a str,
}

impl Wanted<'_> {
    /// Gives each file that opens to `accept`, until it takes one. The error says what was tried.
    pub fn find<T>(
        &self,
        accept: impl Fn(&Library) -> std::result::Result<T, String>,
    ) -> std::result::Result<T, String> {
        let candidates = match setting(self.variable) {
            Some(value) if value == "off" => return Err(format!("{} is turned off by {}", self.title, self.variable)),
            Some(path) => vec![PathBuf::from(path)],
            None => self.candidates(),
        };
        let mut problems = Vec::new();
        for path in candidates {
            match Library::open(&path).and_then(|library| accept(&library).map(|found| (found, library))) {
                Ok((found, library)) => {
                    crate::log!("{} is {}", self.title, path.display());
                    library.keep();
                    return Ok(found);
                }
                Err(problem) => problems.push(format!("\n   {problem}")),
            }
        }
        problems.dedup();
        Err(format!(
            "cannot use {}:{}\n{} {} can name its file.",
            self.title,
            problems.concat(),
            self.cure,
            self.variable
        ))
    }

    /// For each name: the user's own installs, then the loader's choice, then places that it may not search.
    fn candidates(&self) -> Vec<PathBuf> {
        let search_path = setting("LD_LIBRARY_PATH").unwrap_or_default();
        let system: Vec<_> = std::env::split_paths(&search_path).chain(SYSTEM_FOLDERS.map(PathBuf::from)).collect();
        let own = own_folders();
        let present = |folders: &[PathBuf], name: &str| -> Vec<PathBuf> {
            folders.iter().map(|folder| folder.join(name)).filter(|path| path.is_absolute() && path.exists()).collect()
        };
        self.names
            .iter()
            .flat_map(|name| [present(&own, name), vec![name.into()], present(&system, name)].concat())
            .collect()
    }
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// The library folders of the chosen toolkit, and of the active Python or conda environment with NVIDIA's wheels.
fn own_folders() -> Vec<PathBuf> {
    let prefixes = ["CUDA_HOME", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(setting).map(PathBuf::from);
    let folders = prefixes.flat_map(|prefix| {
        let pythons = entries(&prefix.join("lib")).into_iter();
        let wheels =
            pythons.flat_map(|python| entries(&python.join("site-packages/nvidia"))).map(|wheel| wheel.join("lib"));
        [prefix.join("lib64"), prefix.join("lib")].into_iter().chain(wheels)
    });
    folders.collect()
}

/// Of file names with the major CUDA version that each belongs to, those that the driver can run.
pub fn runnable<'a>(names: &[(i32, &'a str)]) -> Vec<&'a str> {
    let newest = crate::driver::get().map_or(i32::MAX, |driver| driver.version / 1000);
    names.iter().filter(|(major, _)| *major <= newest).map(|&(_, name)| name).collect()
}

/// Something that is looked for once; a failure is remembered too.
pub struct Once<T>(OnceLock<std::result::Result<T, String>>);

impl<T> Default for Once<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Once<T> {
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub fn get(&self, find: impl FnOnce() -> std::result::Result<T, String>) -> Result<&T> {
        self.0.get_or_init(find).as_ref().map_err(|problem| Error::Device(problem.clone()))
    }
}

/// A string that a library owns.
///
/// # Safety
/// The pointer is null, or to a terminated string.
pub unsafe fn text(pointer: *const std::ffi::c_char) -> String {
    // SAFETY: passed on from the caller.
    if pointer.is_null() { "unknown".into() } else { unsafe { CStr::from_ptr(pointer) }.to_string_lossy().into_owned() }
}

/// A library's handle for something, which NVIDIA documents as usable from any thread.
#[derive(Clone, Copy)]
pub struct Handle<T>(pub *mut T);

// SAFETY: the pointer is opaque to us. Handles that allow only one user at a time are kept in a mutex.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}
