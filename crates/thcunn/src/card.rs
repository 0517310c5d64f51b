//! What a card is good at.

use cudarc::driver::sys::CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT;
use th::Result;
use thc::Gpu;

pub struct Card {
    capability: (usize, usize),
    pub multiprocessors: usize,
}

impl Card {
    pub fn of(gpu: &Gpu) -> Result<Self> {
        Ok(Self {
            capability: gpu.capability()?,
            multiprocessors: gpu.attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
        })
    }

    pub fn has_tensor_cores(&self) -> bool {
        self.capability >= (7, 0)
    }

    /// Whether it has the instructions of `cuda/thcunn/mma.cuh`.
    pub fn has_mma_sync(&self) -> bool {
        self.capability >= (8, 0)
    }

    /// Whether it has those of `cuda/thcunn/wgmma.cuh`, and the compiler knows them.
    pub fn has_wgmma(&self) -> bool {
        self.capability == (9, 0) && thc::compiler::get().is_ok_and(|compiler| compiler.knows_hopper())
    }

    /// Whether three products of halves cost much less than one of floats. On A100, H100 and B200 a half's costs
    /// at most a sixteenth; on cards for graphics, as much as half.
    pub fn has_fast_tensor_cores(&self) -> bool {
        matches!(self.capability, (8, 0) | (9 | 10, _))
    }
}
