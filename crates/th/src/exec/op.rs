//! An op as data: what it does, and which regions of which values it reads and writes.

use super::format::{Format, Region};
use super::value::{Flag, History, Value};
use crate::context::Settings;
use crate::formula::Formula;
use crate::program::Program;
use crate::{Device, Result, View, ViewMut};
use smallvec::SmallVec;
use std::cell::Cell;
use std::ops::Index;
use std::sync::{Arc, Weak};

thread_local! {
    static COUNT: Cell<u64> = const { Cell::new(0) };
}

/// Names a [`View`] among an op's [`Views`].
#[derive(Clone, Copy)]
pub struct ReadSlot(pub(crate) usize);

/// Names a [`ViewMut`] among an op's [`Views`].
#[derive(Clone, Copy)]
pub struct WriteSlot(pub(crate) usize);

/// An op's operands, where they are when it is launched.
#[derive(Default)]
pub struct Views {
    pub(crate) reads: SmallVec<[View; 3]>,
    pub(crate) writes: SmallVec<[ViewMut; 1]>,
}

impl Index<ReadSlot> for Views {
    type Output = View;

    fn index(&self, slot: ReadSlot) -> &View {
        &self.reads[slot.0]
    }
}

impl Index<WriteSlot> for Views {
    type Output = ViewMut;

    fn index(&self, slot: WriteSlot) -> &ViewMut {
        &self.writes[slot.0]
    }
}

/// The work of an op that is not pointwise. It may run more than once, and gives the same bits each time, unless a
/// convolution has had to change its algorithm meanwhile.
pub trait Kernel: Send + Sync + 'static {
    fn launch(&self, views: &Views) -> Result<()>;

    /// Whether [`Self::launch_fused`] is worth asking.
    fn takes_epilogue(&self) -> bool {
        false
    }

    /// Gives the sums to `epilogue`, in the order of the op's one output, which `views` lacks. `false` means that
    /// nothing was done.
    fn launch_fused(&self, _views: &Views, _epilogue: &Program) -> Result<bool> {
        Ok(false)
    }
}

impl<F: Fn(&Views) -> Result<()> + Send + Sync + 'static> Kernel for F {
    fn launch(&self, views: &Views) -> Result<()> {
        self(views)
    }
}

pub(crate) enum Kind {
    /// A formula, over merged layouts that are read in the order of the output's memory.
    Map(&'static Formula, SmallVec<[f64; 2]>),
    /// With about how many multiply-adds it makes.
    Kernel(Box<dyn Kernel>, usize),
}

#[derive(Clone)]
pub(crate) struct Operand {
    pub value: Arc<Value>,
    pub region: Region,
}

/// A value that an op makes, as its recipe knows it.
pub(super) struct Output {
    value: Weak<Value>,
    device: Device,
    format: Format,
    len: usize,
    /// What it starts from, if the op does not overwrite it all.
    pub base: Option<Arc<Value>>,
}

pub(super) struct Op {
    /// Its place among its thread's ops.
    pub number: u64,
    pub device: Device,
    pub kind: Kind,
    pub settings: Settings,
    pub reads: SmallVec<[Operand; 3]>,
    pub outputs: SmallVec<[Output; 1]>,
    /// Each with the index of its output.
    pub writes: SmallVec<[(usize, Region); 1]>,
    /// Whether the script did not ask for it, and so has not ordered its other streams around it.
    pub is_implicit: bool,
    pub was_launched: Flag,
    pub was_repeated: Flag,
    /// Whether it counts among the `dependents` of its operands.
    pub is_recipe: Flag,
    /// The elements of its first write.
    pub len: usize,
}

impl Op {
    /// All that it needs.
    pub fn operands(&self) -> impl Iterator<Item = &Arc<Value>> {
        self.reads.iter().map(|read| &read.value).chain(self.outputs.iter().filter_map(|output| output.base.as_ref()))
    }

    /// How many of those are this value.
    pub fn uses(&self, value: &Arc<Value>) -> usize {
        self.operands().filter(|operand| Arc::ptr_eq(operand, value)).count()
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, Kind::Map(..))
    }

    /// About how long it takes, as the bytes that a card could move in that time.
    pub fn cost(&self) -> usize {
        const MULTIPLIES_PER_BYTE: usize = 32;
        let multiplies = if let Kind::Kernel(_, multiplies) = self.kind { multiplies } else { 0 };
        (self.len * 4 * (1 + self.reads.len().min(2))).saturating_add(multiplies / MULTIPLIES_PER_BYTE)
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

/// A value that an op is to make.
pub(crate) struct Target {
    pub value: Arc<Value>,
    /// What the storage held, whose buffer may serve again.
    pub previous: Option<Arc<Value>>,
    /// Whether the elements that the op does not write are those of `previous`.
    pub is_partial: bool,
}

/// An op that waits for its launch.
pub(crate) struct Entry {
    pub(super) op: Arc<Op>,
    pub(super) targets: SmallVec<[Target; 1]>,
}

impl Entry {
    pub fn new(
        device: Device,
        kind: Kind,
        reads: impl IntoIterator<Item = Operand>,
        targets: SmallVec<[Target; 1]>,
        writes: impl IntoIterator<Item = (usize, Region)>,
        is_implicit: bool,
    ) -> Self {
        // Filled where it lies, since it is too large to move cheaply.
        let mut op = Arc::new(Op {
            number: COUNT.replace(COUNT.get() + 1),
            device,
            kind,
            settings: Settings::current(),
            reads: SmallVec::new(),
            outputs: SmallVec::new(),
            writes: SmallVec::new(),
            is_implicit,
            was_launched: Flag::default(),
            was_repeated: Flag::default(),
            is_recipe: Flag::default(),
            len: 0,
        });
        let own = Arc::get_mut(&mut op).expect("it is new");
        let reads = reads.into_iter();
        own.reads.reserve_exact(reads.size_hint().0);
        for read in reads {
            read.value.reads.add(1);
            own.reads.push(read);
        }
        writes.into_iter().for_each(|write| own.writes.push(write));
        own.len = own.writes[0].1.layout.len();
        for Target { value, previous, is_partial } in &targets {
            let (Value { device, format, len, .. }, base) = (&**value, previous.as_ref().filter(|_| *is_partial));
            let value = Arc::downgrade(value);
            own.outputs.push(Output { value, device: *device, format: *format, len: *len, base: base.cloned() });
        }
        op.operands().for_each(|operand| operand.pending.add(1));
        targets.iter().for_each(|target| target.value.set_recipe(Some(op.clone())));
        Self { op, targets }
    }

    /// A recipe, to be run now. Its outputs that are gone or resident go to scratch values.
    pub(super) fn again(op: Arc<Op>) -> Self {
        let target = |output: &Output| {
            let wanted = output.value.upgrade().filter(|value| !value.is_resident.get());
            let value = wanted
                .unwrap_or_else(|| Arc::new(Value::new(output.device, output.format, output.len, &History::default())));
            value.was_missed.set(true);
            Target { value, previous: output.base.clone(), is_partial: output.base.is_some() }
        };
        if op.was_launched.get() {
            op.was_repeated.set(true);
            op.operands().for_each(|operand| operand.pending.add(1));
        }
        Self { targets: op.outputs.iter().map(target).collect(), op }
    }
}
