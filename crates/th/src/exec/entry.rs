//! An op that waits for its launch, with the values that it is to make.

use super::dataflow::{History, Op, Operands, Value, emplace};
use super::format::Region;
use super::operation::{Operation, Output};
use smallvec::{SmallVec, smallvec};
use std::rc::{Rc, Weak};

/// A value that an op is to make.
pub(crate) struct Target {
    pub value: Rc<Value>,
    /// What the storage held, whose buffer may serve again.
    pub previous: Option<Rc<Value>>,
    /// Whether the elements that the op does not write are those of `previous`.
    pub is_partial: bool,
}

impl Target {
    pub fn output(&self) -> Output {
        let Value { device, format, len, .. } = *self.value;
        Output { device, format, len, is_partial: self.is_partial }
    }
}

pub(crate) struct Entry {
    pub(super) op: Rc<Op>,
    pub(super) targets: SmallVec<[Target; 1]>,
}

/// An op's inputs. They are taken first, since making its targets changes what their storages hold.
#[derive(Default)]
pub(crate) struct Inputs(Operands);

impl Inputs {
    #[inline(always)]
    pub fn add(&mut self, value: Rc<Value>) {
        value.pending.add(1);
        self.0.push(value);
    }
}

impl Entry {
    #[inline(always)]
    pub fn new(operation: Rc<Operation>, Inputs(mut operands): Inputs, targets: SmallVec<[Target; 1]>) -> Self {
        operands.iter().for_each(|input| input.reads.add(1));
        let mut results = SmallVec::new();
        for Target { value, previous, is_partial } in &targets {
            if let Some(previous) = previous {
                previous.prefetch_buffer();
                if *is_partial {
                    previous.pending.add(1);
                    operands.push(previous.clone());
                }
            }
            results.push(Rc::downgrade(value));
        }
        let (number, was_launched, was_repeated, is_recipe) = Default::default();
        let op = emplace(|| Op { operation, operands, results, number, was_launched, was_repeated, is_recipe });
        targets.iter().for_each(|target| target.value.set_recipe(Some(op.clone())));
        Self { op, targets }
    }

    /// Gives an operation its reads, and its one write.
    pub fn with_operands(
        mut operation: Operation,
        reads: impl IntoIterator<Item = (Rc<Value>, Region)>,
        target: Target,
        written: Region,
    ) -> Self {
        let mut inputs = Inputs::default();
        for (value, region) in reads {
            inputs.add(value);
            operation.reads.push(region);
        }
        operation.outputs.push(target.output());
        operation.write(0, written);
        Self::new(Rc::new(operation), inputs, smallvec![target])
    }

    /// A recipe, to be run now. Its outputs that are gone or resident go to scratch values.
    pub(super) fn again(op: Rc<Op>) -> Self {
        let mut bases = op.operands().skip(op.reads.len()).cloned();
        let target = |(&Output { device, format, len, is_partial }, result): (&Output, &Weak<Value>)| {
            let wanted = result.upgrade().filter(|value| !value.is_resident.get());
            let value = wanted.unwrap_or_else(|| Rc::new(Value::new(device, format, len, &History::default())));
            value.was_missed.set(true);
            Target { value, is_partial, previous: if is_partial { bases.next() } else { None } }
        };
        let targets = op.outputs.iter().zip(&op.results).map(target).collect();
        drop(bases);
        if op.was_launched.get() {
            op.was_repeated.set(true);
            op.operands().for_each(|operand| operand.pending.add(1));
        }
        Self { targets, op }
    }
}
