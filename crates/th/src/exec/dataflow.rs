//! Values, and the ops between them.
//!
//! A value is what a private storage holds between two writes. Every write makes a new one, so an op that waits, or
//! that may be run again, always finds the operands that it was given. A value has a buffer, or the op that made it as
//! its recipe, or both. One that cannot be computed again is a root.

use super::format::{Format, Region};
use super::operation::Operation;
use crate::buffer::{Buffer, Span};
use crate::{Device, Result, View};
use smallvec::SmallVec;
use std::cell::Cell;
use std::ops::Deref;
use std::rc::{Rc, Weak};
use std::sync::Arc;

#[derive(Default)]
pub struct Count(Cell<u32>);

impl Count {
    #[inline]
    pub fn get(&self) -> u32 {
        self.0.get()
    }

    #[inline]
    pub fn add(&self, change: i32) {
        self.0.set(self.get().saturating_add_signed(change));
    }
}

/// Like `Rc::new`, but builds its contents where they are to lie. Reading them back to move them stalls the processor.
#[inline(always)]
pub fn emplace<T>(make: impl FnOnce() -> T) -> Rc<T> {
    Rc::new_cyclic(|_| make())
}

/// Looks into a cell whose contents are not `Copy`.
#[inline(always)]
fn inspect<T, R>(cell: &Cell<Option<T>>, look: impl FnOnce(&Option<T>) -> R) -> R {
    let held = cell.take();
    let result = look(&held);
    cell.set(held);
    result
}

/// How often a storage is read between whole overwrites, which predicts when its value has been read for the last time.
#[derive(Clone, Copy, Default)]
pub struct History {
    expected: Option<u32>,
    /// The lifetimes in a row that had fewer reads.
    quiet: u32,
    misses: u32,
}

impl History {
    /// Takes note of a lifetime that ends with this value. A forecast rises at once, and falls later after each miss.
    #[inline]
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
    pub is_current: Cell<bool>,
    /// Whether a later write takes over its buffer and keeps some of it.
    pub is_base: Cell<bool>,
    pub is_resident: Cell<bool>,
    /// Whether its op was launched, and is kept as its recipe.
    pub is_recomputable: Cell<bool>,
    /// Whether it had to be computed again, and so keeps its buffer.
    pub was_missed: Cell<bool>,
    /// Whether it is a layer's sums, changed at most by a bias or an activation.
    pub is_from_kernel: Cell<bool>,
    /// The planner's note of which member of a group makes it. It may be left from another plan.
    pub(super) member: Cell<u8>,
    buffer: Cell<Option<Arc<Buffer>>>,
    recipe: Cell<Option<Rc<Op>>>,
}

thread_local! {
    /// The bytes of roots that recipes have kept past their storage's next write, since the last review.
    pub(super) static NEWLY_PINNED: Cell<usize> = const { Cell::new(0) };
}

impl Value {
    /// What a whole overwrite will make.
    #[inline]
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
            is_current: true.into(),
            is_base: false.into(),
            is_resident: false.into(),
            is_recomputable: false.into(),
            was_missed: false.into(),
            is_from_kernel: false.into(),
            member: 0.into(),
            buffer: None.into(),
            recipe: None.into(),
        }
    }

    /// What a write in place will make of this value. The write counts as a read.
    #[inline]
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

    #[inline]
    pub fn buffer(&self) -> Option<Arc<Buffer>> {
        inspect(&self.buffer, Clone::clone)
    }

    /// That of its buffer, or 0.
    #[inline]
    pub(super) fn address(&self) -> usize {
        inspect(&self.buffer, |buffer| buffer.as_ref().map_or(0, |buffer| buffer.address))
    }

    /// For a launch that is soon to come.
    #[inline]
    pub(super) fn prefetch_buffer(&self) {
        inspect(&self.buffer, |buffer| buffer.iter().for_each(crate::prefetch));
    }

    #[inline]
    pub fn set_buffer(&self, buffer: Option<Arc<Buffer>>) {
        self.is_resident.set(buffer.is_some());
        self.buffer.replace(buffer);
    }

    pub(super) fn recipe(&self) -> Option<Rc<Op>> {
        inspect(&self.recipe, Clone::clone)
    }

    #[inline]
    pub(super) fn set_recipe(&self, recipe: Option<Rc<Op>>) {
        self.is_recomputable.set(false);
        self.recipe.replace(recipe);
    }

    /// A region of this value, were it in `buffer`.
    #[inline(always)]
    pub(super) fn view(&self, buffer: Option<Arc<Buffer>>, region: &Region) -> View {
        let (buffer, device) = (buffer.expect("it is stored"), self.device);
        View::within(buffer, device.place(), device.is_addressable(), self.format.dtype, region.offset, region.layout())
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
    #[inline]
    pub fn retire(&self) {
        self.is_current.set(false);
        if self.is_recomputable.get() {
            self.evict();
        } else if self.dependents.get() > 0 {
            NEWLY_PINNED.set(NEWLY_PINNED.get() + self.bytes());
        }
    }

    /// How many of an op's operands are this value.
    #[inline]
    pub(super) fn count_in(&self, operands: &[Rc<Self>]) -> u32 {
        operands.iter().filter(|&operand| std::ptr::eq(&**operand, self)).count() as u32
    }
}

impl Drop for Value {
    #[inline]
    fn drop(&mut self) {
        self.recipe.get_mut().take().into_iter().for_each(dismantle);
    }
}

/// Drops a recipe, and those that only it needs. Their chain is too long to drop by recursion.
fn dismantle(recipe: Rc<Op>) {
    let (mut next, mut recipes) = (Some(recipe), Vec::new());
    while let Some(recipe) = next {
        for operand in recipe.operands().filter(|_| Rc::strong_count(&recipe) == 1) {
            if Rc::strong_count(operand) <= operand.count_in(&recipe.operands) as usize {
                recipes.extend(operand.recipe.take());
            }
        }
        next = recipes.pop();
    }
}

pub(super) type Operands = SmallVec<[Rc<Value>; 5]>;

/// An operation on some values.
pub(super) struct Op {
    pub operation: Rc<Operation>,
    /// A value for each of its reads, and then the one before each output that it does not overwrite.
    pub operands: Operands,
    /// A value for each of its outputs.
    pub results: SmallVec<[Weak<Value>; 1]>,
    /// Its place among its thread's ops.
    pub number: Cell<u64>,
    pub was_launched: Cell<bool>,
    pub was_repeated: Cell<bool>,
    /// Whether it counts among the `dependents` of its operands.
    pub is_recipe: Cell<bool>,
}

impl Deref for Op {
    type Target = Operation;

    #[inline(always)]
    fn deref(&self) -> &Operation {
        &self.operation
    }
}

impl Op {
    /// The values that it reads.
    #[inline]
    pub fn inputs(&self) -> &[Rc<Value>] {
        &self.operands[..self.reads.len()]
    }

    /// The same, each with its region.
    #[inline]
    pub fn regions(&self) -> impl Iterator<Item = (&Rc<Value>, &Region)> {
        self.operands.iter().zip(&self.reads)
    }

    /// All that it needs.
    #[inline]
    pub fn operands(&self) -> impl Iterator<Item = &Rc<Value>> {
        self.operands.iter()
    }
}

impl Drop for Op {
    fn drop(&mut self) {
        if !self.was_launched.get() {
            self.operands().for_each(|operand| operand.pending.add(-1));
        } else if self.is_recipe.get() {
            self.operands().for_each(|operand| operand.dependents.add(-1));
        }
    }
}
