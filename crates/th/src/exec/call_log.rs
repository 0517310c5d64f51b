//! What the call in progress has done, while it is being recorded for [replay](crate::ops::replay).
//!
//! Two things can be replayed: creating a private storage, and queueing an op. Whatever else has an effect
//! [`abandon`]s the log. A storage is known here only by its address.

use super::operation::Operation;
use crate::{DType, Device};
use smallvec::{SmallVec, smallvec};
use std::cell::Cell;
use std::rc::Rc;

const MOST_STEPS: usize = 64;

/// The place of a storage among those of a call: first its arguments', and then those that it creates.
pub(crate) type Slot = usize;

pub(crate) enum Step {
    Create(DType, Device, usize),
    Queue { operation: Rc<Operation>, inputs: SmallVec<[Slot; 3]>, outputs: SmallVec<[Slot; 1]> },
    Drop(Slot),
}

impl Step {
    fn uses(&self, slot: Slot) -> bool {
        matches!(self, Self::Queue { inputs, outputs, .. } if inputs.contains(&slot) || outputs.contains(&slot))
    }
}

pub(crate) struct Log {
    /// That of each slot. The first are the arguments'.
    storages: Vec<usize>,
    given: usize,
    steps: Vec<Step>,
}

thread_local! {
    static LOG: Cell<Option<Box<Log>>> = const { Cell::new(None) };
}

impl Log {
    pub fn start(storages: Vec<usize>) {
        LOG.set(Some(Box::new(Self { given: storages.len(), storages, steps: Vec::new() })));
    }

    /// `None` if it was abandoned, or has no op.
    pub fn end() -> Option<Box<Self>> {
        LOG.take().filter(|log| log.steps.iter().any(|step| matches!(step, Step::Queue { .. })))
    }

    /// The latest, since a storage that has been dropped may have left its address to another.
    pub fn slot(&self, storage: usize) -> Option<Slot> {
        self.storages.iter().rposition(|&known| known == storage)
    }

    /// Its steps, which drop each new storage after its last use unless it `is_kept`, and so need no more memory than
    /// the call did.
    pub fn into_steps(self, is_kept: impl Fn(Slot) -> bool) -> Vec<Step> {
        let mut steps = self.steps;
        for slot in (self.given..self.storages.len()).filter(|&slot| !is_kept(slot)) {
            let end = steps.iter().rposition(|step| step.uses(slot)).map_or(steps.len(), |last| last + 1);
            steps.insert(end, Step::Drop(slot));
        }
        steps
    }
}

/// Adds a step to the log, if there is one. `None` abandons it.
#[inline]
fn note(step: impl FnOnce(&mut Log) -> Option<Step>) {
    if let Some(mut log) = LOG.take()
        && let Some(step) = step(&mut log).filter(|_| log.steps.len() < MOST_STEPS)
    {
        log.steps.push(step);
        LOG.set(Some(log));
    }
}

/// Says that the call in progress has an effect other than those noted, or depends on more than its arguments.
#[inline]
pub fn abandon() {
    LOG.take();
}

#[inline]
pub(crate) fn note_storage(storage: usize, dtype: DType, device: Device, len: usize) {
    note(|log| {
        log.storages.push(storage);
        Some(Step::Create(dtype, device, len))
    });
}

/// For an op that has just taken the present values of the storages that it reads. Each read and write has a storage.
#[inline]
pub(crate) fn note_op(
    operation: &Rc<Operation>,
    read: impl Iterator<Item = usize>,
    written: impl Iterator<Item = usize>,
) {
    note(|log| {
        let inputs = read.map(|storage| log.slot(storage)).collect::<Option<_>>()?;
        let mut outputs: SmallVec<_> = smallvec![0; operation.outputs.len()];
        for (storage, &(output, _)) in written.zip(&operation.writes) {
            outputs[output] = log.slot(storage)?;
        }
        Some(Step::Queue { operation: operation.clone(), inputs, outputs })
    });
}
