//! Turns CUDA source into something that a card can load, with NVRTC. It needs no GPU.
#![allow(unsafe_code)]

use crate::library::{Library, Once};
use cudarc::nvrtc::sys::nvrtcProgram;
use std::ffi::{CString, c_char, c_int};
use std::ptr::{null, null_mut};
use th::{Error, Result};

const PRELUDE: &str = include_str!("../../../cuda/thc/prelude.cuh");

crate::api! {
    struct Api {
        fn nvrtcVersion(*mut c_int, *mut c_int) -> c_int;
        fn nvrtcCreateProgram(*mut nvrtcProgram, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char) -> c_int;
        fn nvrtcCompileProgram(nvrtcProgram, c_int, *const *const c_char) -> c_int;
        fn nvrtcDestroyProgram(*mut nvrtcProgram) -> c_int;
        fn nvrtcGetProgramLogSize(nvrtcProgram, *mut usize) -> c_int;
        fn nvrtcGetProgramLog(nvrtcProgram, *mut c_char) -> c_int;
        fn nvrtcGetPTXSize(nvrtcProgram, *mut usize) -> c_int;
        fn nvrtcGetPTX(nvrtcProgram, *mut c_char) -> c_int;
    }
}

crate::api! {
    /// What NVRTC has from 11.2 on.
    struct Native {
        fn nvrtcGetNumSupportedArchs(*mut c_int) -> c_int;
        fn nvrtcGetSupportedArchs(*mut c_int) -> c_int;
        fn nvrtcGetCUBINSize(nvrtcProgram, *mut usize) -> c_int;
        fn nvrtcGetCUBIN(nvrtcProgram, *mut c_char) -> c_int;
    }
}

/// The architectures of an NVRTC that is too old to list them.
const EARLY_ARCHITECTURES: [c_int; 7] = [35, 50, 60, 61, 70, 75, 80];

pub struct Compiler {
    api: Api,
    native: Option<Native>,
    architectures: Vec<c_int>,
    version: (c_int, c_int),
}

/// One compilation, which is also its key in the disk cache.
#[derive(Hash)]
pub struct Job {
    source: String,
    architecture: c_int,
    /// Whether to make machine code. Otherwise it is PTX, which the driver finishes for a newer card.
    native: bool,
    version: (c_int, c_int),
}

pub fn get() -> Result<&'static Compiler> {
    static COMPILER: Once<Compiler> = Once::new();
    COMPILER.get(|| crate::catalog::NVRTC.find(Compiler::accept))
}

impl Compiler {
    fn accept(library: &Library) -> std::result::Result<Self, String> {
        let (api, native) = (Api::resolve(library)?, Native::resolve(library).ok());
        let (mut version, mut architectures) = ((0, 0), EARLY_ARCHITECTURES.to_vec());
        // SAFETY: the calls write only to their arguments, and the list has the length that NVRTC gave.
        unsafe {
            (api.nvrtcVersion)(&mut version.0, &mut version.1);
            if let Some(native) = &native {
                let mut count = 0;
                (native.nvrtcGetNumSupportedArchs)(&mut count);
                architectures = vec![0; count as usize];
                (native.nvrtcGetSupportedArchs)(architectures.as_mut_ptr());
            }
        }
        // NVRTC opens this by name, which fails in a folder that the loader does not search unless it is open already.
        let builtins = library.path.with_file_name(format!("libnvrtc-builtins.so.{}.{}", version.0, version.1));
        if let Ok(builtins) = Library::open(&builtins) {
            builtins.keep();
        }
        Ok(Self { api, native, architectures, version })
    }

    /// The job that compiles `source`, after the prelude, for a card of this major and minor capability.
    pub fn job(&self, source: &str, (major, minor): (usize, usize)) -> Result<Job> {
        let card = (major * 10 + minor) as c_int;
        let Some(architecture) = self.architectures.iter().copied().filter(|&known| known <= card).max() else {
            return Err(Error::Device(format!(
                "NVRTC {}.{} no longer compiles for compute capability {major}.{minor}: set CUTORCH_NVRTC to an older one",
                self.version.0, self.version.1
            )));
        };
        let native = self.native.is_some() && architecture == card;
        Ok(Job { source: format!("{PRELUDE}\n{source}"), architecture, native, version: self.version })
    }

    pub fn run(&self, job: &Job) -> Result<Vec<u8>> {
        let terminated = |text: &str| CString::new(text).map_err(|error| Error::Device(error.to_string()));
        let source = terminated(&job.source)?;
        let target = terminated(&format!(
            "--gpu-architecture={}_{}",
            if job.native { "sm" } else { "compute" },
            job.architecture
        ))?;
        let options = [target.as_ptr(), c"--std=c++17".as_ptr(), c"--device-as-default-execution-space".as_ptr()];
        let (api, mut program) = (&self.api, null_mut());
        // SAFETY: the strings are terminated and outlive the program, and each buffer has the size that NVRTC gave.
        unsafe {
            (api.nvrtcCreateProgram)(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null());
            let status = (api.nvrtcCompileProgram)(program, options.len() as c_int, options.as_ptr());
            let (size_of, get) = match &self.native {
                _ if status != 0 => (api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog),
                Some(native) if job.native => (native.nvrtcGetCUBINSize, native.nvrtcGetCUBIN),
                _ => (api.nvrtcGetPTXSize, api.nvrtcGetPTX),
            };
            let mut size = 0;
            size_of(program, &mut size);
            let mut bytes = vec![0u8; size];
            get(program, bytes.as_mut_ptr().cast());
            (api.nvrtcDestroyProgram)(&mut program);
            if status == 0 {
                return Ok(bytes);
            }
            let log = String::from_utf8_lossy(&bytes);
            Err(Error::Device(format!("NVRTC error {status}: {}", log.trim_end_matches('\0'))))
        }
    }
}

/// For tests: compiles each source for an old and a new card in turn. Without NVRTC it says that it skipped them.
///
/// # Panics
/// If a source does not compile, or `CUTORCH_NVRTC` names a library that does not work.
pub fn assert_compiles(sources: impl IntoIterator<Item = String>) {
    let compiler = match get() {
        Err(_) if crate::setting("CUTORCH_NVRTC").is_none() => {
            // Not eprintln, which the test harness would swallow.
            let notice = b"SKIPPED compiling kernels: there is no NVRTC (set CUTORCH_NVRTC)\n";
            return std::io::Write::write_all(&mut std::io::stderr(), notice).expect("stderr is open");
        }
        found => found.unwrap_or_else(|error| panic!("{error}")),
    };
    for (source, card) in sources.into_iter().zip([(7, 5), (9, 0), (99, 0)].into_iter().cycle()) {
        let image = compiler.job(&source, card).and_then(|job| compiler.run(&job));
        let kernel = &source[source.rfind("extern").unwrap_or(0)..];
        assert!(!image.unwrap_or_else(|error| panic!("{error}\n{kernel}")).is_empty());
    }
}
