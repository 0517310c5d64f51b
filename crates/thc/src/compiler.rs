//! Turns CUDA source into something that a card can load, with NVRTC. It needs no GPU.
#![allow(unsafe_code)]

use crate::catalog::NVRTC;
use crate::library::{Found, Library, Once};
use cudarc::nvrtc::sys::nvrtcProgram;
use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;
use th::{Error, Result};

const PRELUDE: &str = include_str!("../../../cuda/thc/prelude.cuh");

crate::api! {
    struct Api {
        fn nvrtcVersion(*mut c_int, *mut c_int) -> c_int;
        fn nvrtcCreateProgram(
            *mut nvrtcProgram, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char,
        ) -> c_int;
        fn nvrtcCompileProgram(nvrtcProgram, c_int, *const *const c_char) -> c_int;
        fn nvrtcDestroyProgram(*mut nvrtcProgram) -> c_int;
        fn nvrtcGetProgramLogSize(nvrtcProgram, *mut usize) -> c_int;
        fn nvrtcGetProgramLog(nvrtcProgram, *mut c_char) -> c_int;
        fn nvrtcGetPTXSize(nvrtcProgram, *mut usize) -> c_int;
        fn nvrtcGetPTX(nvrtcProgram, *mut c_char) -> c_int;
    }
}

crate::api! {
    /// What NVRTC has from 11.1 on.
    struct Native {
        fn nvrtcGetCUBINSize(nvrtcProgram, *mut usize) -> c_int;
        fn nvrtcGetCUBIN(nvrtcProgram, *mut c_char) -> c_int;
    }
}

crate::api! {
    /// What NVRTC has from 11.2 on.
    struct Listing {
        fn nvrtcGetNumSupportedArchs(*mut c_int) -> c_int;
        fn nvrtcGetSupportedArchs(*mut c_int) -> c_int;
    }
}

/// The architectures of NVRTC 11.0, which cannot list them. 11.1 adds 86.
const EARLY_ARCHITECTURES: [c_int; 12] = [35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80];

pub struct Compiler {
    api: Api,
    native: Option<Native>,
    architectures: Vec<c_int>,
    pub(crate) version: (c_int, c_int),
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

impl Job {
    /// Whether the prelude's `await_earlier_kernels` is more than nothing.
    pub(crate) fn awaits_earlier_kernels(&self) -> bool {
        self.architecture >= 90
    }
}

pub fn get() -> Result<&'static Compiler> {
    static COMPILER: Once<Compiler> = Once::new();
    COMPILER.get(|| NVRTC.find(Compiler::accept))
}

/// NVRTC 11.0 asks the loader for its builtins by a name that is not theirs, and so finds them only on the library
/// path. This loads a copy that answers to that name.
fn offer_builtins(nvrtc: &Library) -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (asked, own) = ("libnvrtc-builtins.so", "libnvrtc-builtins.so.11.0");
    let mut bytes = std::fs::read(nvrtc.path.canonicalize()?.with_file_name(own))?;
    let name = bytes.windows(own.len()).position(|text| text == own.as_bytes()).ok_or("they have no name")?;
    bytes[name + asked.len()] = 0;
    let copy = tempfile::NamedTempFile::new()?;
    std::fs::write(&copy, bytes)?;
    Library::open(copy.path())?.keep();
    Ok(())
}

impl Compiler {
    pub(crate) fn accept(library: &Library) -> Found<Self> {
        let (api, native) = (Api::resolve(library)?, Native::resolve(library).ok());
        let (mut version, mut architectures) = ((0, 0), EARLY_ARCHITECTURES.to_vec());
        // SAFETY: the calls write only to their arguments, and the list has the length that NVRTC gave.
        unsafe {
            (api.nvrtcVersion)(&mut version.0, &mut version.1);
            if let Ok(listing) = Listing::resolve(library) {
                let mut count = 0;
                (listing.nvrtcGetNumSupportedArchs)(&mut count);
                architectures = vec![0; count as usize];
                (listing.nvrtcGetSupportedArchs)(architectures.as_mut_ptr());
            } else if version == (11, 1) {
                architectures.push(86);
            }
        }
        if version == (11, 0) {
            // If this fails the loader may still find the file, and NVRTC names it if not.
            offer_builtins(library).unwrap_or_else(|error| crate::log!("cannot offer NVRTC its builtins: {error}"));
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
        // A driver cannot read the PTX of a newer NVRTC, but a card runs machine code for an earlier one of its family.
        let ahead = || crate::driver::load().is_ok_and(|driver| self.version > driver.cuda());
        let native = self.native.is_some() && (architecture == card || architecture / 10 == card / 10 && ahead());
        Ok(Job { source: format!("{PRELUDE}\n{source}"), architecture, native, version: self.version })
    }

    /// The job for a card that poses as another: PTX that the real one can run, from source that sees the other.
    pub(crate) fn imitating_job(&self, source: &str, real: (usize, usize), posed: (usize, usize)) -> Result<Job> {
        let oldest = self.architectures.iter().min().map_or(0, |&oldest| oldest as usize);
        let job = self.job(source, posed.max((oldest / 10, oldest % 10)).min(real))?;
        let source = format!("#undef __CUDA_ARCH__\n#define __CUDA_ARCH__ {}{}0\n{}", posed.0, posed.1, job.source);
        Ok(Job { source, native: false, ..job })
    }

    /// Whether it has the instructions that only compute capability 9.0 has. A source asks for them by their macro.
    pub fn knows_hopper(&self) -> bool {
        self.version >= (12, 0)
    }

    pub fn run(&self, job: &Job) -> Result<Vec<u8>> {
        let terminated = |text: &str| CString::new(text).map_err(|error| Error::Device(error.to_string()));
        let source = terminated(&job.source)?;
        let hopper = job.architecture == 90 && self.knows_hopper() && job.source.contains("__CUDA_ARCH_FEAT_SM90_ALL");
        let (kind, suffix) = (if job.native { "sm" } else { "compute" }, if hopper { "a" } else { "" });
        let target = terminated(&format!("--gpu-architecture={kind}_{}{suffix}", job.architecture))?;
        // With no contraction, a formula rounds alike alone and fused. Kernels write `fma` where they want it.
        let options =
            [&*target, c"--std=c++17", c"--device-as-default-execution-space", c"--fmad=false"].map(CStr::as_ptr);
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

/// For tests, once for each kernel file: compiles its variants with each NVRTC that `CUTORCH_TEST_NVRTC` lists, for
/// that one's oldest and newest card and for sm_86 and sm_90. Every source and every such target is used, but not every pair.
///
/// A test that calls it is marked `#[ignore = "needs NVRTC"]`, which `make test` overrides if the variable is set.
///
/// # Panics
/// If a source does not compile, or no working file is listed.
pub fn assert_compiles(sources: impl IntoIterator<Item = String>) {
    static COMPILERS: LazyLock<Vec<Compiler>> = LazyLock::new(|| {
        let files = crate::setting("CUTORCH_TEST_NVRTC").expect("CUTORCH_TEST_NVRTC lists NVRTC's files");
        let open = |file: PathBuf| NVRTC.open(&file, &[], Compiler::accept).unwrap_or_else(|error| panic!("{error}"));
        std::env::split_paths(&files).map(open).collect()
    });
    let cards = |compiler: &'static Compiler| {
        let known = || compiler.architectures.iter().map(|&architecture| architecture as usize);
        [known().min(), Some(86), known().find(|&card| card == 90), known().max()]
            .into_iter()
            .flatten()
            .map(move |card| (compiler, card))
    };
    let targets: Vec<_> = COMPILERS.iter().flat_map(cards).collect();
    let sources: Vec<_> = sources.into_iter().collect();
    for turn in 0..sources.len().max(targets.len()) {
        // Each round starts one target later, or a list that repeats its types would pair each with the same few.
        let (compiler, card) = targets[(turn + turn / targets.len()) % targets.len()];
        let source = &sources[turn % sources.len()];
        if let Err(error) = compiler.job(source, (card / 10, card % 10)).and_then(|job| compiler.run(&job)) {
            let kernel = &source[source.rfind("extern").unwrap_or(0)..];
            panic!("NVRTC {:?} for sm_{card}: {error}\n{kernel}", compiler.version);
        }
    }
}
