//! The numbers by which Lua knows threads, mutexes, conditions and queues.

use std::sync::atomic::{AtomicUsize, Ordering};
use th::{Result, ensure};

/// Numbers for one kind of thing. They start far from those of other kinds and from any count, and never come again.
pub struct Ids {
    noun: &'static str,
    pub first: usize,
    next: AtomicUsize,
}

impl Ids {
    pub const fn new(noun: &'static str, range: usize) -> Self {
        Self { noun, first: range << 40, next: AtomicUsize::new(range << 40) }
    }

    pub fn issue(&self) -> usize {
        self.next.fetch_add(1, Ordering::Relaxed)
    }

    pub fn check(&self, id: usize) -> Result<usize> {
        ensure!((self.first..self.next.load(Ordering::Relaxed)).contains(&id), "{id} is not the id of a {}", self.noun);
        Ok(id)
    }
}
