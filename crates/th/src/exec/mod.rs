//! The op queue: an op on Cuda tensors is checked when Lua calls it, and launched before its result is observed.
//!
//! | Module | Job |
//! |---|---|
//! | [`value`] | what a storage holds between two writes, which may or may not have a buffer |
//! | [`op`] | an op as data, which is also the recipe for the values that it writes |
//! | [`queue`] | each thread's waiting ops, and the one place that decides when they are launched |
//! | [`plan`] | pure: which ops fuse, which results are stored, and which buffers are reused |
//! | [`launch`] | carries out a plan |
//! | [`recipes`] | drops the buffers that nobody is expected to read, and bounds what their recipes hold |
//!
//! Only private storages hold values. No other thread can reach those, so all that is here happens on one thread.

mod format;
mod launch;
mod op;
mod plan;
mod queue;
mod recipes;
mod value;

pub(crate) use format::Region;
pub use format::{Format, Planes};
pub(crate) use op::{Entry, Kind, Operand, Target};
pub use op::{Kernel, ReadSlot, Views, WriteSlot};
pub(crate) use plan::MOST_DEPTH;
pub use queue::{flush, set_stream, stalls, synchronize};
pub(crate) use queue::{for_reading, for_writing, poll, push};
pub(crate) use value::{History, Value};
