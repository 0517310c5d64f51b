//! Ends the process safely while threads are at work.
//!
//! `exit` runs the libraries' destructors, CUDA's among them, under the feet of any thread that still uses them.
//! So if one is busy, we flush the files and leave before those run.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
    fn fcloseall() -> c_int;
}

/// The threads that run Lua or have started others, less those that wait or have ended.
static BUSY: AtomicUsize = AtomicUsize::new(0);

/// Whether a thread's error had no caller to be raised in.
static FAILED: AtomicBool = AtomicBool::new(false);

/// Turns an exit status of 0 into 1.
pub fn fail() {
    FAILED.store(true, SeqCst);
}

struct Presence(Cell<bool>);

thread_local! {
    static PRESENCE: Presence = const { Presence(Cell::new(false)) };
}

/// Counts this thread as busy until it ends, or ends the process.
pub fn attend() {
    if !PRESENCE.with(|presence| presence.0.replace(true)) {
        BUSY.fetch_add(1, SeqCst);
    }
}

pub fn idly<R>(wait: impl FnOnce() -> R) -> R {
    attend();
    BUSY.fetch_sub(1, SeqCst);
    let result = wait();
    BUSY.fetch_add(1, SeqCst);
    result
}

impl Drop for Presence {
    /// `exit` drops its thread's locals first, and then calls the newest handler first.
    fn drop(&mut self) {
        BUSY.fetch_sub(1, SeqCst);
        // SAFETY: the library is never unloaded, so the handler stays valid.
        unsafe { on_exit(leave_early, std::ptr::null_mut()) };
    }
}

extern "C" fn leave_early(status: c_int, _: *mut c_void) {
    let failed = status == 0 && FAILED.load(SeqCst);
    if failed || BUSY.load(SeqCst) > 0 {
        th::file::flush_all();
        thhdf5::close_all();
        // SAFETY: these are the last two steps of `exit` itself.
        unsafe {
            fcloseall();
            libc::_exit(if failed { 1 } else { status });
        }
    }
}
