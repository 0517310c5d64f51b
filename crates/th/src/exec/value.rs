//! What a private storage holds between two writes. Every write makes a new value, so an op that waits, or that may be
//! run again, always finds the operands that it was given.
//!
//! A value has a buffer, or a recipe, or both. One that cannot be computed again is a root.

use super::format::{Format, Region};
use super::op::Op;
use crate::buffer::{Buffer, Span};
use crate::{Device, Result, View, lock};
use smallvec::SmallVec;
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

/// Only one thread uses a value. These are atomic because the storages that hold them can be sent, once published.
#[derive(Default)]
pub struct Flag(AtomicBool);

#[derive(Default)]
pub struct Count(AtomicU32);

impl Flag {
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn set(&self, on: bool) {
        self.0.store(on, Relaxed);
    }
}

impl Count {
    pub fn get(&self) -> u32 {
        self.0.load(Relaxed)
    }

    pub fn add(&self, change: i32) {
        self.0.store(self.get().saturating_add_signed(change), Relaxed);
    }
}

/// How often a storage is read between whole overwrites, which predicts when its value has been read for the last time.
#[derive(Default)]
pub struct History {
    expected: Option<u32>,
    /// The lifetimes in a row that had fewer reads.
    quiet: u32,
    misses: u32,
}

impl History {
    /// Takes note of a lifetime that ends with this value. A forecast rises at once, and falls later after each miss.
    pub fn close(&mut self, last: &Value) {
        let (reads, expected) = (last.reads.get(), self.expected);
        if last.is_undefined {
            return;
        }
        self.quiet = if Some(reads) < expected { self.quiet + 1 } else { 0 };
        self.misses += u32::from(expected.is_some_and(|expected| reads > expected));
        if self.quiet == 0 || self.quiet >= 4 << (2 * self.misses).min(16) {
            (self.expected, self.quiet) = (Some(reads), 0);
        }
    }
}

#[derive(Default)]
struct State {
    buffer: Option<Arc<Buffer>>,
    recipe: Option<Arc<Op>>,
}

pub struct Value {
    pub device: Device,
    pub format: Format,
    /// It holds the first `len` elements of its storage.
    pub len: usize,
    /// Whether it is only what an allocation happened to hold.
    pub is_undefined: bool,
    /// How many writes in place have led to it since a whole overwrite.
    pub depth: u8,
    /// The reads since that overwrite: so far, and in all if history repeats.
    pub reads: Count,
    pub expected: Option<u32>,
    /// The operands that name it: of ops that have yet to be launched, and of recipes.
    pub pending: Count,
    pub dependents: Count,
    /// Whether its storage still holds it.
    pub is_current: Flag,
    /// Whether a later write takes over its buffer and keeps some of it.
    pub is_base: Flag,
    pub is_resident: Flag,
    /// Whether its op was launched, and is kept as its recipe.
    pub is_recomputable: Flag,
    /// Whether it had to be computed again, and so keeps its buffer.
    pub was_missed: Flag,
    /// Whether it is a layer's sums, changed at most by a bias or an activation.
    pub is_from_kernel: Flag,
    state: Mutex<State>,
}

thread_local! {
    /// The bytes of roots that recipes have kept past their storage's next write, since the last review.
    pub(super) static NEWLY_PINNED: Cell<usize> = const { Cell::new(0) };
}

impl Value {
    /// What a whole overwrite will make.
    pub fn new(device: Device, format: Format, len: usize, history: &History) -> Self {
        Self {
            device,
            format,
            len,
            is_undefined: false,
            depth: 0,
            reads: Count::default(),
            expected: history.expected,
            pending: Count::default(),
            dependents: Count::default(),
            is_current: Flag(true.into()),
            is_base: Flag::default(),
            is_resident: Flag::default(),
            is_recomputable: Flag::default(),
            was_missed: Flag::default(),
            is_from_kernel: Flag::default(),
            state: Mutex::default(),
        }
    }

    /// What a write in place will make of this value. The write counts as a read.
    pub fn successor(&self, format: Format) -> Self {
        let mut next = Self::new(self.device, format, self.len, &History::default());
        (next.depth, next.expected) = (self.depth.saturating_add(1), self.expected);
        next.reads = Count(self.reads.get().saturating_add(1).into());
        next
    }

    pub fn bytes(&self) -> usize {
        self.len * self.format.dtype.width()
    }

    pub fn allocate(&self) -> Result<Arc<Buffer>> {
        Ok(Span::allocate(self.device, self.format.dtype, self.len)?.buffer.expect("a value is not empty"))
    }

    pub fn buffer(&self) -> Option<Arc<Buffer>> {
        lock(&self.state).buffer.clone()
    }

    /// Gives the buffer that it had.
    pub fn set_buffer(&self, buffer: Option<Arc<Buffer>>) -> Option<Arc<Buffer>> {
        self.is_resident.set(buffer.is_some());
        std::mem::replace(&mut lock(&self.state).buffer, buffer)
    }

    pub(super) fn recipe(&self) -> Option<Arc<Op>> {
        lock(&self.state).recipe.clone()
    }

    pub(super) fn set_recipe(&self, recipe: Option<Arc<Op>>) {
        self.is_recomputable.set(false);
        let _old = std::mem::replace(&mut lock(&self.state).recipe, recipe);
    }

    /// A region of this value, were it in `buffer`.
    pub(super) fn view(&self, buffer: Option<Arc<Buffer>>, region: &Region) -> Result<View> {
        assert!(buffer.as_ref().is_some_and(|buffer| buffer.bytes >= self.bytes()));
        Span { buffer, start: 0, len: self.len }.view(
            self.device,
            self.format.dtype,
            region.offset,
            region.layout.clone(),
        )
    }

    /// Whether history says that nothing more will read it.
    pub(super) fn is_spent(&self) -> bool {
        self.expected == Some(self.reads.get()) && self.reads.get() > u32::from(self.depth) && !self.was_missed.get()
    }

    /// Whether only its recipe is left.
    pub fn is_evicted(&self) -> bool {
        self.is_recomputable.get() && !self.is_resident.get()
    }

    /// Whether it is a root that recipes need.
    pub fn is_pinned(&self) -> bool {
        !self.is_recomputable.get() && self.dependents.get() > 0
    }

    /// Whether its buffer can be taken by an op that makes all `uses` of it that are pending.
    pub fn can_yield(&self, uses: u32) -> bool {
        self.pending.get() == uses && !self.is_pinned()
    }

    /// Drops the buffer if nothing waits for it and it can be computed again.
    pub fn evict(&self) {
        if self.is_recomputable.get() && self.pending.get() == 0 {
            self.set_buffer(None);
        }
    }

    /// Its storage holds it no longer.
    pub fn retire(&self) {
        self.is_current.set(false);
        if self.is_recomputable.get() {
            self.evict();
        } else if self.dependents.get() > 0 {
            NEWLY_PINNED.set(NEWLY_PINNED.get() + self.bytes());
        }
    }
}

impl Drop for Value {
    /// A chain of recipes is too long to drop by recursion.
    fn drop(&mut self) {
        let mut next = self.state.get_mut().ok().and_then(|state| state.recipe.take());
        let mut recipes = SmallVec::<[Arc<Op>; 8]>::new();
        while let Some(recipe) = next {
            for operand in recipe.operands().filter(|_| Arc::strong_count(&recipe) == 1) {
                if Arc::strong_count(operand) <= recipe.uses(operand) {
                    recipes.extend(lock(&operand.state).recipe.take());
                }
            }
            next = recipes.pop();
        }
    }
}
