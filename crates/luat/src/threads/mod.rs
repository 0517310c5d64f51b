//! The native part of the `threads` package.
//!
//! Threads, mutexes, conditions and queues are known to Lua by numbers, which mean the same in every state.
//! No call here blocks for long: one that cannot go on gives nil or false after a moment, and `threads.waiting`
//! repeats it. In between, Lua can notice a failed thread or Ctrl-C.

mod exit;
mod ids;
mod locks;
mod monitor;
mod queues;
mod spawn;

use signature::{Library, library};
use std::sync::LazyLock;

pub static FUNCTIONS: LazyLock<Library> = library!(spawn::define, locks::define, queues::define);
