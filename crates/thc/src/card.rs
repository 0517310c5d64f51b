//! What a card is good at.

use crate::compiler;

#[derive(Default)]
pub struct Card {
    pub(crate) capability: (usize, usize),
    pub multiprocessors: usize,
    /// The most shared memory that a block can have.
    pub shared_bytes: usize,
}

impl Card {
    pub fn has_tensor_cores(&self) -> bool {
        self.capability >= (7, 0)
    }

    /// Whether it has the instructions of `cuda/thc/ptx.cuh`.
    pub fn has_mma_sync(&self) -> bool {
        self.capability >= (8, 0)
    }

    /// Whether it has Hopper's own, and the compiler knows them.
    pub fn has_wgmma(&self) -> bool {
        self.capability == (9, 0) && compiler::get().is_ok_and(|compiler| compiler.knows_hopper())
    }

    /// Whether a product of split floats costs much less than a plain one. On A100, H100 and B200 it costs at most a
    /// quarter; on cards for graphics, as much or more.
    pub fn has_fast_tensor_cores(&self) -> bool {
        matches!(self.capability, (8, 0) | (9 | 10, _))
    }
}
