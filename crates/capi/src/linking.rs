//! Loading libTH and its kin, and telling whether an extension was built for them.

use crate::dispatch::{self, Libraries};
use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::Relaxed};
use th::{Result, ensure, invalid};

/// Our headers define this symbol in whatever includes them.
const MARK: &str = "torch7rs_abi_1";

/// `THBridge`, in `c/src/bridge.h`.
#[repr(C)]
struct Bridge {
    dispatch: AtomicPtr<c_void>,
    has_cuda_extension: AtomicI32,
}

static BRIDGE: OnceLock<&Bridge> = OnceLock::new();

/// The file of the shared library that this code is in.
pub fn own_path() -> Result<PathBuf> {
    // SAFETY: `dladdr` fills the record, whose name lasts as long as the library.
    unsafe {
        let mut about: libc::Dl_info = std::mem::zeroed();
        ensure!(libc::dladdr(own_path as *const c_void, &mut about) != 0, "the loader does not know this library");
        Ok(std::path::absolute(OsStr::from_bytes(CStr::from_ptr(about.dli_fname).to_bytes()))?)
    }
}

/// Loads the libraries in a folder for good, where `ffi.C` and every extension will find them.
pub fn connect(folder: &Path, libraries: Libraries) -> Result<()> {
    if BRIDGE.get().is_some() {
        return Ok(());
    }
    dispatch::offer(libraries);
    // SAFETY: the libraries are ours, and their `THBridge` is a `Bridge`.
    let bridge = unsafe {
        let failure = || invalid!("{}", CStr::from_ptr(libc::dlerror()).to_string_lossy());
        let open = |name| {
            let path = CString::from_vec_unchecked(folder.join(name).into_os_string().into_vec());
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL | libc::RTLD_NODELETE);
            if library.is_null() { Err(failure()) } else { Ok(library) }
        };
        let th = open("libTH.so")?;
        open("libTHC.so").and_then(|_| open("libluaT.so"))?;
        libc::dlsym(th, c"THBridge".as_ptr()).cast::<Bridge>().as_ref().ok_or_else(failure)?
    };
    BRIDGE.get_or_init(|| bridge).dispatch.store(dispatch::dispatch as *mut c_void, Relaxed);
    Ok(())
}

/// Whether code that was compiled with THC's headers has been loaded, and so may read the twin of a Cuda storage.
pub fn has_cuda_extension() -> bool {
    BRIDGE.get().is_some_and(|bridge| bridge.has_cuda_extension.load(Relaxed) != 0)
}

/// Whether a library calls TH, THC or luaT, and was compiled with other headers than ours.
/// A file that cannot be read is left to the loader.
pub fn is_for_the_original(path: &Path) -> Option<bool> {
    let mut file = elf::ElfStream::<elf::endian::NativeEndian, _>::open_stream(std::fs::File::open(path).ok()?).ok()?;
    let (symbols, names) = file.dynamic_symbol_table().ok()??;
    let (mut calls, mut marked) = (false, false);
    for symbol in symbols.iter() {
        let name = names.get(symbol.st_name as usize).ok()?;
        let of_th = name
            .trim_start_matches('_')
            .strip_prefix("TH")
            .is_some_and(|rest| rest.starts_with(char::is_uppercase) && rest.contains(char::is_lowercase));
        calls |= symbol.is_undefined() && (of_th || name.starts_with("luaT_"));
        marked |= name == MARK;
    }
    Some(calls && !marked)
}
