//! An op without its values: what it does, and where in each operand. A loop's ops share theirs from turn to turn.

use super::format::{Format, Region};
use super::kernel::OpKind;
use crate::Device;
use crate::context::Settings;
use smallvec::SmallVec;
use std::cell::Cell;
use std::num::NonZeroUsize;

/// The regions that an op writes, each with the index of its output.
pub(crate) type Writes = SmallVec<[(usize, Region); 1]>;

/// A value that an op makes.
pub(crate) struct Output {
    pub device: Device,
    pub format: Format,
    pub len: usize,
    /// Whether the elements that the op does not write are those of the value before.
    pub is_partial: bool,
}

pub(crate) struct Operation {
    pub device: Device,
    pub kind: OpKind,
    pub settings: Settings,
    pub reads: SmallVec<[Region; 3]>,
    pub outputs: SmallVec<[Output; 1]>,
    pub writes: Writes,
    /// Whether the script did not ask for it, and so has not ordered its other streams around it.
    pub is_implicit: bool,
    /// The elements of its first write.
    pub len: usize,
    /// Set once a recorded call can queue it again. No other operation of the thread has the same.
    pub serial: Cell<Option<NonZeroUsize>>,
}

impl Operation {
    /// One that reads and writes nothing as yet.
    #[inline(always)]
    pub fn new(device: Device, kind: OpKind) -> Self {
        let (reads, outputs, writes, serial) = Default::default();
        Self { device, kind, settings: Settings::current(), reads, outputs, writes, is_implicit: false, len: 0, serial }
    }

    pub fn implicit(device: Device, kind: OpKind) -> Self {
        Self { is_implicit: true, ..Self::new(device, kind) }
    }

    #[inline(always)]
    pub fn write(&mut self, output: usize, region: Region) {
        if self.writes.is_empty() {
            self.len = region.len();
        }
        self.writes.push((output, region));
    }

    pub fn is_map(&self) -> bool {
        matches!(self.kind, OpKind::Map(..))
    }

    /// About how long it takes, as the bytes that a card could move in that time.
    #[inline]
    pub fn cost(&self) -> usize {
        const MULTIPLIES_PER_BYTE: usize = 32;
        let multiplies = if let OpKind::Kernel(_, multiplies) = self.kind { multiplies } else { 0 };
        (self.len * 4 * (1 + self.reads.len().min(2))).saturating_add(multiplies / MULTIPLIES_PER_BYTE)
    }
}
