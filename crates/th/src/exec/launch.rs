//! Launches ops in the groups that the planner makes, and computes again what has lost its buffer.

use super::dataflow::{Op, Value};
use super::entry::{Entry, Target};
use super::plan::{Group, plan};
use super::recipes::Recipes;
use super::staging::Staging;
use crate::{Device, Error, Result};
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};

#[derive(Default)]
pub struct Launcher {
    pub recipes: Recipes,
    /// The device that has work yet to be submitted.
    busy: Option<Device>,
    /// How many recipes have been run that had been run again before.
    repeats: usize,
    staging: Option<Box<Staging>>,
}

impl Launcher {
    /// Launches from the front of a queue until `is_done`. An op that fails stays in the queue.
    pub fn run(&mut self, queue: &mut VecDeque<Entry>, is_done: impl Fn(&VecDeque<Entry>) -> bool) -> Result<()> {
        // How many ops go alone, because the kernel of their group was not to be had.
        let mut unfused = 0usize;
        while !queue.is_empty() && !is_done(queue) {
            if queue[0].op.is_implicit && self.defer(&queue[0]) {
                queue.pop_front();
                continue;
            }
            self.recipes.foresee(&queue[0].targets[0].value);
            let group = plan(queue, unfused == 0);
            if self.prepare(&group)? {
                continue;
            }
            let first = &queue[0].op;
            if !first.settings.launch(|| self.launch(&group)).map_err(|error| blame(first, error))? {
                unfused = if first.is_map() { group.members.len() } else { 1 };
                continue;
            }
            unfused = unfused.saturating_sub(1);
            let mut places = group.members.iter().fold(0u64, |places, member| places | 1 << member.index);
            drop(group);
            while places != 0 {
                let index = places.trailing_zeros() as usize;
                drop(if index == 0 { queue.pop_front() } else { queue.remove(index) });
                places = (places & (places - 1)) >> 1;
            }
        }
        Ok(())
    }

    pub fn submit(&mut self) -> Result<()> {
        self.busy.take().map_or(Ok(()), |device| device.submit())
    }

    /// Keeps only the recipe of an implicit copy, if no op waits for it and its source is evicted.
    fn defer(&mut self, Entry { op, targets }: &Entry) -> bool {
        let is_unneeded = |target: &Target| !target.is_partial && target.value.pending.get() == 0;
        let defers = !op.was_launched.get()
            && targets.iter().all(is_unneeded)
            && op.operands().any(|operand| operand.is_evicted());
        if defers {
            op.operands().for_each(|operand| operand.pending.add(-1));
            op.was_launched.set(true);
            self.recipes.record(op, targets, true);
        }
        defers
    }

    /// Rematerialises an operand of the group that has no buffer, or unpins a root that the group writes in place.
    /// Tells if it did either, for then the plan is stale.
    fn prepare(&mut self, group: &Group) -> Result<bool> {
        for Entry { op, targets } in group.entries() {
            if let Some(missing) =
                op.operands().find(|value| !value.is_resident.get() && group.producer(value).is_none())
            {
                return self.miss(missing).map(|()| true);
            }
            for Target { previous, is_partial, .. } in targets.iter().filter(|_| !op.was_launched.get()) {
                if let Some(root) = previous.as_ref().filter(|previous| previous.is_pinned())
                    && !self.recipes.is_worth_pinning(root, *is_partial)
                    && self.detach(root)?
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Rematerialises a value for a read that was not foreseen.
    pub fn miss(&mut self, wanted: &Rc<Value>) -> Result<()> {
        self.recipes.note_miss(wanted);
        self.rematerialise(wanted)
    }

    /// Gives a value its buffer, by running its recipe and those of the operands that lack theirs.
    fn rematerialise(&mut self, wanted: &Rc<Value>) -> Result<()> {
        let mut ops = recipes_for([wanted.clone()]);
        if ops.is_empty() {
            return Ok(());
        }
        // Replaced values never keep their buffers, so each miss runs their chain once more. Once that has cost about
        // as much as bringing back all the evicted values, those come back in one pass, as unforeseen reads.
        let repeats = ops.iter().filter(|op| op.was_repeated.get()).count();
        self.repeats += repeats;
        if repeats > 0 && self.repeats > self.recipes.evicted().count() {
            self.repeats = 0;
            ops = recipes_for(self.recipes.evicted().inspect(|value| value.reads.add(1)).chain([wanted.clone()]));
        }
        let mut queue: VecDeque<_> = ops.into_iter().map(Entry::again).collect();
        // Its operands may have been made on other streams, and others may read it.
        wanted.pending.add(1);
        let outcome = wanted.device.fence().and_then(|()| self.run(&mut queue, |_| false));
        wanted.pending.add(-1);
        let unrun = queue.iter().filter(|entry| entry.op.was_launched.get());
        unrun.flat_map(|entry| entry.op.operands()).for_each(|operand| operand.pending.add(-1));
        outcome.and_then(|()| wanted.device.fence())
    }

    /// Stores values and drops their recipes, from the oldest on, for as long as `is_needed`. Tells if it made any.
    pub fn checkpoint(&mut self, mut is_needed: impl FnMut() -> bool) -> Result<bool> {
        let (mut has_made, mut replaced) = (false, Vec::new());
        while is_needed()
            && let Some(value) = self.recipes.oldest_current(&mut replaced)
        {
            if !value.is_resident.get() {
                self.rematerialise(&value)?;
                // As a read that was not foreseen, so that the storage's next values keep their buffers.
                value.reads.add(1);
            }
            value.set_recipe(None);
            has_made = true;
        }
        // A waiting op may hold a replaced value just for its buffer, which needs no recipe.
        let is_unread = |value: &Rc<Value>| value.pending.get() == 0 && value.dependents.get() == 0;
        replaced.iter().rev().filter_map(Weak::upgrade).filter(is_unread).for_each(|value| value.set_recipe(None));
        Ok(has_made)
    }

    /// Does away with the recipes that need a root, which is about to be changed in place.
    pub fn detach(&mut self, value: &Value) -> Result<bool> {
        self.checkpoint(|| value.is_pinned())
    }

    /// `false` if the group's kernel is not to be had, and nothing was done.
    fn launch(&mut self, group: &Group) -> Result<bool> {
        let op = &group.entry(0).op;
        if self.busy.is_some_and(|busy| !std::ptr::addr_eq(busy, op.device)) {
            self.submit()?;
        }
        self.busy = Some(op.device);
        // Taken, so that not even a panic leaves anything in it.
        let mut staging = self.staging.take().unwrap_or_default();
        let outcome = staging.launch(group);
        if let Ok(true) = outcome {
            self.commit(group, &mut staging);
        }
        staging.buffers.clear();
        staging.donors.clear();
        self.staging = Some(staging);
        outcome
    }

    /// Gives the results their buffers, and lets go of what is no longer needed.
    fn commit(&mut self, group: &Group, Staging { buffers, donors, .. }: &mut Staging) {
        let mut buffers = buffers.iter_mut().map(Option::take);
        for (member, Entry { op, targets }) in group.members.iter().zip(group.entries()) {
            for (target, buffer) in targets.iter().zip(&mut buffers) {
                buffer.iter().for_each(|buffer| buffer.packed.reset(!crate::is_eager()));
                target.value.set_buffer(buffer);
            }
            op.operands().for_each(|operand| operand.pending.add(-1));
            if !op.was_launched.get() {
                op.was_launched.set(true);
                self.recipes.record(op, targets, member.is_recipe);
            }
        }
        donors.iter().for_each(|donor| donor.set_buffer(None));
        for Entry { op, targets } in group.entries() {
            op.operands().for_each(|operand| self.recipes.release(operand, op));
            targets[1..].iter().for_each(|target| self.recipes.release_unread(&target.value));
            for Target { value, previous, .. } in targets {
                previous.iter().for_each(|previous| retire_if_replaced(previous));
                retire_if_replaced(value);
            }
        }
    }
}

fn retire_if_replaced(value: &Value) {
    if !value.is_current.get() {
        value.retire();
    }
}

/// The ops that give these values their buffers. In the order of their calls, they need no more memory than they did.
fn recipes_for(values: impl IntoIterator<Item = Rc<Value>>) -> Vec<Rc<Op>> {
    let recipe = |value: &Value| (!value.is_resident.get()).then(|| value.recipe().expect("it has one or the other"));
    let mut stack: Vec<_> = values.into_iter().filter_map(|value| recipe(&value)).collect();
    let mut ops = BTreeMap::new();
    while let Some(op) = stack.pop() {
        ops.entry(op.number.get()).or_insert_with(|| {
            stack.extend(op.operands().filter_map(|operand| recipe(operand)));
            op
        });
    }
    ops.into_values().collect()
}

/// Names the call that made an op. A lack of memory keeps its form, since the caller may cure it.
fn blame(op: &Op, error: Error) -> Error {
    match error {
        Error::OutOfMemory { .. } => error,
        _ => Error::Device(format!("{error}, in an earlier {}", op.settings.origin)),
    }
}
