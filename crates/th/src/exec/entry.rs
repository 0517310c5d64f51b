//! An op that waits for its launch, with the values that it is to make.

use super::dataflow::{History, INLINE_OPERANDS, Op, Operand, Output, Value, Writes, emplace};
use super::kernel::Kind;
use crate::Device;
use crate::context::Settings;
use smallvec::SmallVec;
use std::rc::Rc;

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

/// An op that is being given its inputs. Those come first, since naming its outputs changes what their storages hold.
pub(crate) struct Draft(Rc<Op>);

impl Draft {
    #[inline(always)]
    pub fn new(device: Device, kind: Kind, inputs: usize, is_implicit: bool) -> Self {
        let settings = Settings::current();
        Self(emplace(|| Op {
            number: 0.into(),
            device,
            kind,
            settings,
            len: 0,
            operands: if inputs <= INLINE_OPERANDS { SmallVec::new() } else { SmallVec::with_capacity(inputs) },
            read_count: 0,
            outputs: SmallVec::new(),
            writes: SmallVec::new(),
            is_implicit,
            was_launched: false.into(),
            was_repeated: false.into(),
            is_recipe: false.into(),
        }))
    }

    #[inline(always)]
    pub fn read(&mut self, input: Operand) {
        input.value.pending.add(1);
        self.op().operands.push(input);
    }

    #[inline(always)]
    fn op(&mut self) -> &mut Op {
        Rc::get_mut(&mut self.0).expect("a draft is not shared")
    }

    #[inline(always)]
    pub fn finish(mut self, targets: SmallVec<[Target; 1]>, writes: Writes) -> Entry {
        let op = self.op();
        (op.read_count, op.len, op.writes) = (op.operands.len(), writes[0].1.len(), writes);
        op.operands().for_each(|read| read.reads.add(1));
        for Target { value, previous, is_partial } in &targets {
            let base = previous.as_ref().filter(|_| *is_partial).map(|base| {
                base.pending.add(1);
                op.operands.push(Operand::whole(base.clone()));
                op.operands.len() - 1
            });
            let Value { device, format, len, .. } = **value;
            op.outputs.push(Output { value: Rc::downgrade(value), device, format, len, base });
            previous.iter().for_each(|previous| previous.prefetch_buffer());
        }
        targets.iter().for_each(|target| target.value.set_recipe(Some(self.0.clone())));
        Entry { op: self.0, targets }
    }
}

impl Entry {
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
