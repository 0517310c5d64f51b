//! The values that have recipes, oldest first.
//!
//! A value loses its buffer once it has been read as often as its storage's last one was. A recipe holds its operands,
//! so it can pin a root that has been replaced, such as the last batch or the last weights. There are at most
//! [`MOST_RECIPES`], which pin at most [`LEAST_ALLOWANCE`] or half of the bytes that they save.

use super::dataflow::{NEWLY_PINNED, Op, Value};
use super::entry::Target;
use rustc_hash::FxHashSet;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};

const MOST_RECIPES: usize = 1 << 14;
const LEAST_ALLOWANCE: usize = 64 << 20;
/// A copy of so many bytes costs no more than its launch.
const MOST_COPIED: usize = 1 << 20;
/// They are reviewed after this many new ones. A value that is still resident at its second review becomes a root.
const REVIEW_PERIOD: usize = 1 << 12;
/// Values with no history keep their buffers in a least-recently-used cache, this many times the largest one's size.
const PROBATION: usize = 3;
const MOST_MISSED: usize = 256;

#[derive(Default)]
pub struct Recipes {
    values: VecDeque<Weak<Value>>,
    /// How many of those the last review saw, and how many were added since.
    reviewed: usize,
    added: usize,
    /// The bytes that may be pinned before the next review.
    slack: usize,
    /// Values that were read, and that have no history to say if they will be again. Each has its bytes.
    probation: VecDeque<(Weak<Value>, usize)>,
    /// The likenesses of such values that were then missed. It is the only history that new tensors have.
    missed: FxHashSet<Likeness>,
}

/// The Lua function that made a value, and its length.
type Likeness = (&'static str, usize);

fn likeness(value: &Value) -> Option<Likeness> {
    value.recipe().map(|op| (op.settings.origin.function, value.len))
}

impl Recipes {
    /// Takes note of an op's first launch.
    pub fn record(&mut self, op: &Op, targets: &[Target], is_recipe: bool) {
        if !is_recipe {
            return targets.iter().for_each(|target| target.value.set_recipe(None));
        }
        op.is_recipe.set(true);
        for operand in op.operands() {
            operand.dependents.add(1);
            if !operand.is_current.get() {
                operand.retire();
            }
        }
        for Target { value, previous, .. } in targets {
            let is_alone = op.inputs().iter().filter(|input| 2 * input.len > value.len).count() == 1;
            let inherits = value.depth > 0 && is_alone && previous.as_ref().is_some_and(|old| old.is_from_kernel.get());
            value.is_from_kernel.set(!op.is_map() || inherits);
            value.is_recomputable.set(true);
            // A fill pins nothing, so it is never worth a checkpoint.
            if op.operands().next().is_some() {
                self.values.push_back(Rc::downgrade(value));
            }
        }
        self.added += targets.len();
    }

    /// Drops the buffer of a value that `reader` has used, if that was probably its last use.
    #[inline]
    pub fn release(&mut self, value: &Rc<Value>, reader: &Op) {
        if !value.is_recomputable.get() || !value.is_resident.get() || value.pending.get() > 0 {
        } else if !value.is_current.get() || value.is_spent() {
            value.evict();
        } else if value.expected.is_none() && !value.was_missed.get() && !self.is_like_a_miss(value) {
            // A batch norm or an activation is nearly always the only reader of a layer's sums.
            if value.is_from_kernel.get() && reader.is_map() { value.evict() } else { self.put_on_probation(value) }
        }
    }

    /// Like [`Self::release`], for a kernel's side result, such as a pooling's indices, which inference never reads.
    pub fn release_unread(&mut self, value: &Rc<Value>) {
        match value.expected {
            Some(0) => value.evict(),
            None if value.is_recomputable.get() && !self.is_like_a_miss(value) => self.put_on_probation(value),
            _ => {}
        }
    }

    /// Has a value with no history stored and kept, if others like it were missed.
    pub fn foresee(&self, value: &Value) {
        if value.expected.is_none() && self.is_like_a_miss(value) {
            value.was_missed.set(true);
        }
    }

    pub fn note_miss(&mut self, value: &Value) {
        if self.missed.len() >= MOST_MISSED {
            self.missed.clear();
        }
        self.missed.extend(likeness(value).filter(|_| value.expected.is_none()));
    }

    fn is_like_a_miss(&self, value: &Value) -> bool {
        !self.missed.is_empty() && likeness(value).is_some_and(|likeness| self.missed.contains(&likeness))
    }

    fn put_on_probation(&mut self, value: &Rc<Value>) {
        const MOST: usize = 32;
        let stays = |other: Rc<Value>| other.is_resident.get() && !Rc::ptr_eq(&other, value);
        self.probation.retain(|(other, _)| other.upgrade().is_some_and(stays));
        self.probation.push_back((Rc::downgrade(value), value.bytes()));
        let bytes = || self.probation.iter().map(|entry| entry.1);
        let (mut total, room) = (bytes().sum::<usize>(), PROBATION * bytes().max().unwrap_or(0));
        while (total > room || self.probation.len() > MOST)
            && let Some((oldest, bytes)) = self.probation.pop_front()
        {
            total -= bytes;
            oldest.upgrade().iter().for_each(|oldest| oldest.evict());
        }
    }

    /// The oldest value that a storage holds and that has a recipe. Older ones go with the recipes that need them,
    /// and are added to `replaced`.
    pub fn oldest_current(&mut self, replaced: &mut Vec<Weak<Value>>) -> Option<Rc<Value>> {
        loop {
            match self.values.front()?.upgrade() {
                Some(value) if value.is_current.get() && value.is_recomputable.get() => return Some(value),
                _ => replaced.extend(self.values.pop_front()),
            };
            self.reviewed = self.reviewed.saturating_sub(1);
        }
    }

    /// Whether the recipes that need a root should keep it through a write, which then takes another buffer. Otherwise
    /// their values are stored first. A partial write has to copy the root, so that must be cheap and spare some work.
    pub fn is_worth_pinning(&self, root: &Value, is_partial: bool) -> bool {
        match is_partial {
            true => root.bytes() <= MOST_COPIED && self.evicted().next().is_some(),
            false => root.bytes() <= LEAST_ALLOWANCE || root.bytes() <= self.allowance(),
        }
    }

    fn allowance(&self) -> usize {
        let saved = self.evicted().filter(|value| value.is_current.get());
        LEAST_ALLOWANCE.max(saved.map(|value| value.bytes()).sum::<usize>() / 2)
    }

    /// The values with no buffer that a storage holds or an op waits for, oldest first.
    pub fn evicted(&self) -> impl Iterator<Item = Rc<Value>> {
        let is_reachable = |value: &Value| value.is_current.get() || value.pending.get() > 0;
        self.values
            .iter()
            .filter_map(Weak::upgrade)
            .filter(move |value| !value.is_resident.get() && is_reachable(value))
    }

    pub fn is_due_for_review(&self) -> bool {
        self.added >= REVIEW_PERIOD || NEWLY_PINNED.get() > self.slack.max(LEAST_ALLOWANCE)
    }

    /// Forgets the values that are gone. Gives how many of the oldest should become roots before it is asked again.
    pub fn review(&mut self) -> usize {
        if self.added >= REVIEW_PERIOD {
            let old = self.values.iter().take(self.reviewed).filter_map(Weak::upgrade);
            old.filter(|value| value.is_current.get() && value.is_resident.get())
                .for_each(|value| value.set_recipe(None));
            self.added = 0;
        }
        self.values.retain(|value| value.upgrade().is_some_and(|value| value.is_recomputable.get()));
        if self.added == 0 {
            self.reviewed = self.values.len();
        }
        let (mut pinned, mut current, mut seen) = (0, 0usize, FxHashSet::default());
        for value in self.values.iter().filter_map(Weak::upgrade) {
            current += usize::from(value.is_current.get());
            let recipe = value.recipe();
            let roots = recipe.iter().flat_map(|op| op.operands()).filter(|operand| !operand.is_recomputable.get());
            let roots = roots.filter(|root| !root.is_current.get() && seen.insert(Rc::as_ptr(root)));
            pinned += roots.map(|root| root.bytes()).sum::<usize>();
        }
        let allowance = self.allowance();
        self.slack = allowance.saturating_sub(pinned);
        NEWLY_PINNED.set(0);
        if pinned > allowance || self.values.len() > MOST_RECIPES { current.div_ceil(2) } else { 0 }
    }
}
