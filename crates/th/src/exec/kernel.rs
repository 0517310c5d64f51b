//! What an op does, apart from its operands.

use crate::formula::Formula;
use crate::program::Program;
use crate::{Result, View, ViewMut};
use smallvec::SmallVec;
use std::ops::Index;

/// Names a [`View`] among an op's [`Views`].
#[derive(Clone, Copy)]
pub struct ReadSlot(pub(crate) usize);

/// Names a [`ViewMut`] among an op's [`Views`].
#[derive(Clone, Copy)]
pub struct WriteSlot(pub(crate) usize);

/// An op's operands, where they are when it is launched.
#[derive(Default)]
pub struct Views {
    pub(crate) reads: Vec<View>,
    pub(crate) writes: Vec<ViewMut>,
}

impl Views {
    pub(super) fn clear(&mut self) {
        self.reads.clear();
        self.writes.clear();
    }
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

pub(crate) enum OpKind {
    /// A formula, over merged layouts that are read in the order of the output's memory.
    Map(&'static Formula, SmallVec<[f64; 2]>),
    /// With about how many multiply-adds it makes.
    Kernel(Box<dyn Kernel>, usize),
}
