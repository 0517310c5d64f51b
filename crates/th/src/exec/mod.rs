//! The op queue: an op on Cuda tensors is checked when Lua calls it, and launched before its result is observed.
//!
//! | Module | Job |
//! |---|---|
//! | [`kernel`] | what an op does |
//! | [`operation`] | that, and where in each operand |
//! | [`dataflow`] | values, which are what a storage holds between two writes, and the ops that read and make them |
//! | [`entry`] | an op that waits for its launch |
//! | [`queue`] | each thread's waiting ops, and the one place that decides when they are launched |
//! | [`plan`] | pure: which ops fuse, which results are stored, and which buffers are reused |
//! | [`launch`], [`staging`] | carry out a plan |
//! | [`recipes`] | drops the buffers that nobody is expected to read, and bounds what their recipes hold |
//! | [`repeats`] | tells what a loop repeats |
//! | [`call_log`], [`captures`] | record a call, and a launch, so that they can be replayed |
//!
//! Only private storages hold values. No other thread can reach those, so all that is here happens on one thread.

pub mod call_log;
mod captures;
mod dataflow;
mod entry;
mod format;
mod kernel;
mod launch;
mod operation;
mod plan;
mod queue;
mod recipes;
mod repeats;
mod staging;

pub(crate) use captures::{PackedUse, note_packed};
pub(crate) use dataflow::{History, Value, emplace};
pub(crate) use entry::{Entry, Inputs, Target};
pub(crate) use format::Region;
pub use format::{Format, Planes};
pub(crate) use kernel::OpKind;
pub use kernel::{Kernel, ReadSlot, Views, WriteSlot};
pub(crate) use operation::Operation;
pub(crate) use plan::MOST_DEPTH;
pub use queue::{flush, queued, set_stream, stalls, synchronize};
pub(crate) use queue::{for_reading, for_writing, push};
pub(crate) use repeats::{Key, Repeats, Sighting};
