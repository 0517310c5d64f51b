//! A kernel as the driver has it.

use crate::library::Handle;
use cudarc::driver::sys::CUfunc_st;

/// The threads of every block, as in the prelude.
pub const THREADS: usize = 256;
pub const WARP: usize = 32;

/// A loaded kernel.
pub struct Function {
    pub handle: Handle<CUfunc_st>,
    pub shared_bytes: u32,
    /// Whether it may start before the kernel ahead of it has ended, because it waits for that itself.
    pub awaits_earlier: bool,
    /// What profiles call it.
    pub name: String,
}
