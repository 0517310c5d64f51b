//! What Lua's own library lacks: clocks, counts of memory, folders and the name of the system.
#![allow(unsafe_code)]

use signature::{Library, Output, args::*, define, library};
use std::ffi::{CStr, OsString};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};
use std::{env, fs};
use th::Family;

pub static FUNCTIONS: LazyLock<Library> = library!(define);

fn define(library: &mut Library) {
    define! { library, Family::All;
        "setCulprit"(layer: &str = "") => { th::context::set_layer(layer); Ok(()) };
        "clock"() => Ok(UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64());
        "cputime"() => Ok(processor_time());
        "sleep"(seconds: f64) => { sleep(Duration::try_from_secs_f64(seconds).unwrap_or_default()); Ok(()) };
        "setLabel"(label: usize) => Ok(th::context::set_label(label as u32) as usize);
        "startTrace"() => { thc::trace::start(); Ok(()) };
        "kernelTimes"() => kernel_times();
        "tensorBytes"(cuda: bool) => Ok((th::live_bytes(cuda), th::take_peak_bytes(cuda)));
        "isatty"(descriptor: i64) => Ok(is_terminal(descriptor));
        "uname"() => Ok(system_name());
        "executable"() => Ok(name(env::current_exe()?));
        "cwd"() => Ok(name(env::current_dir()?));
        "list"(folder: Path) => Ok(fs::read_dir(folder).ok().map(|entries| entries.flatten().map(|entry| name(entry.file_name())).collect::<Vec<_>>()));
        "kind"(path: Path) => Ok(path.metadata().ok().map(|about| if about.is_dir() { "directory" } else { "file" }));
        "identity"(path: Path) => Ok(path.metadata().ok().map(|about| format!("{}:{}", about.dev(), about.ino())));
        "changed"(path: Path) => Ok(path.metadata().ok().map(|about| about.ctime() as f64 + about.ctime_nsec() as f64 / 1e9));
        "mkdir"(folder: Path) => Ok(fs::create_dir_all(folder).is_ok());
        "rmdir"(folder: Path) => Ok(fs::remove_dir(folder).is_ok());
    }
}

fn name(path: impl Into<OsString>) -> Output {
    Output::Text(path.into().into_vec())
}

/// Unlike Rust's own, this ends at a signal, such as Ctrl-C.
fn sleep(time: Duration) {
    let time = libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() };
    // SAFETY: nanosleep only reads the time.
    unsafe { libc::nanosleep(&time, std::ptr::null_mut()) };
}

fn is_terminal(descriptor: i64) -> bool {
    // SAFETY: isatty accepts any number.
    unsafe { libc::isatty(descriptor as libc::c_int) == 1 }
}

/// Seconds spent in the program and in the kernel.
fn processor_time() -> (f64, f64) {
    // SAFETY: zeros are a valid `rusage`, and getrusage only writes to it.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    (seconds(usage.ru_utime), seconds(usage.ru_stime))
}

/// The system, its release and the machine.
fn system_name() -> (String, String, String) {
    // SAFETY: zeros are a valid `utsname`, and uname keeps each field terminated.
    unsafe {
        let mut name = std::mem::zeroed();
        libc::uname(&mut name);
        let text = |field: &[libc::c_char]| CStr::from_ptr(field.as_ptr()).to_string_lossy().into_owned();
        (text(&name.sysname), text(&name.release), text(&name.machine))
    }
}

/// Free and total bytes of the host's memory.
pub fn memory() -> (usize, usize) {
    // SAFETY: sysconf accepts any name.
    let value = |name| unsafe { libc::sysconf(name) } as usize;
    (value(libc::_SC_AVPHYS_PAGES) * value(libc::_SC_PAGESIZE), value(libc::_SC_PHYS_PAGES) * value(libc::_SC_PAGESIZE))
}

/// A record for each kernel, and each layer and function that it ran for.
fn kernel_times() -> th::Result<Output> {
    let record = |((label, function, name), (launches, milliseconds)): (thc::trace::Row, (usize, f64))| {
        let names = [("call", function.into()), ("name", name.into())];
        let numbers = [
            ("label", (label as usize).into()),
            ("launches", launches.into()),
            ("seconds", (milliseconds / 1e3).into()),
        ];
        Output::Record(names.into_iter().chain(numbers).collect())
    };
    Ok(Output::List(thc::trace::totals()?.into_iter().map(record).collect()))
}
