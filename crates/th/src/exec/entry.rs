//! An op that waits for its launch, with the values that it is to make.

use super::dataflow::{History, Op, Operand, Operands, Output, Value, Writes};
use super::kernel::Kind;
use crate::Device;
use crate::context::Settings;
use smallvec::SmallVec;
use std::cell::Cell;
use std::rc::Rc;

thread_local! {
    static COUNT: Cell<u64> = const { Cell::new(0) };
}

/// A value that an op is to make.
pub(crate) struct Target {
    pub value: Rc<Value>,
    /// What the storage held, whose buffer may serve again.
    pub previous: Option<Rc<Value>>,
    /// Whether the elements that the op does not write are those of `previous`.
    pub is_partial: bool,
}

pub(crate) struct Entry {
    pub(super) op: Rc<Op>,
    pub(super) targets: SmallVec<[Target; 1]>,
}

impl Entry {
    #[inline(always)]
    pub fn new(
        device: Device,
        kind: Kind,
        mut operands: Operands,
        targets: SmallVec<[Target; 1]>,
        writes: Writes,
        is_implicit: bool,
    ) -> Self {
        let (read_count, mut outputs) = (operands.len(), SmallVec::new());
        operands.iter().for_each(|read| read.value.reads.add(1));
        for Target { value, previous, is_partial } in &targets {
            let base = previous.as_ref().filter(|_| *is_partial).map(|base| {
                operands.push(Operand::whole(base.clone()));
                operands.len() - 1
            });
            let Value { device, format, len, .. } = **value;
            outputs.push(Output { value: Rc::downgrade(value), device, format, len, base });
        }
        let op = Rc::new(Op {
            number: COUNT.replace(COUNT.get() + 1),
            device,
            kind,
            settings: Settings::current(),
            len: writes[0].1.len(),
            operands,
            read_count,
            outputs,
            writes,
            is_implicit,
            was_launched: false.into(),
            was_repeated: false.into(),
            is_recipe: false.into(),
        });
        op.operands().for_each(|operand| operand.pending.add(1));
        targets.iter().for_each(|target| target.value.set_recipe(Some(op.clone())));
        Self { op, targets }
    }

    /// A recipe, to be run now. Its outputs that are gone or resident go to scratch values.
    pub(super) fn again(op: Rc<Op>) -> Self {
        let target = |output: &Output| {
            let wanted = output.value.upgrade().filter(|value| !value.is_resident.get());
            let value = wanted
                .unwrap_or_else(|| Rc::new(Value::new(output.device, output.format, output.len, &History::default())));
            value.was_missed.set(true);
            let previous = output.base.map(|base| op.operands[base].value.clone());
            Target { value, is_partial: previous.is_some(), previous }
        };
        if op.was_launched.get() {
            op.was_repeated.set(true);
            op.operands().for_each(|operand| operand.pending.add(1));
        }
        Self { targets: op.outputs.iter().map(target).collect(), op }
    }
}
