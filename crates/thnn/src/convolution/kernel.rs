//! A pass of a convolution as an op of the queue.

use super::{Geometry, Pass, Problem};
use crate::Kernels;
use th::exec::{Kernel, ReadSlot, Views, WriteSlot};
use th::ops::Recorder;
use th::program::Program;
use th::{Result, Tensor};

pub struct PassKernel {
    pub kernels: &'static dyn Kernels,
    pub pass: Pass,
    pub geometry: Geometry,
    /// As [`Problem::of`] takes them.
    pub reads: [ReadSlot; 2],
    /// In [the order of an epilogue](Pass::in_epilogue_order).
    pub out: WriteSlot,
}

impl PassKernel {
    pub fn run(self, op: &mut Recorder) -> Result<()> {
        op.run(self.geometry.multiplies(), self)
    }
}

impl Kernel for PassKernel {
    fn launch(&self, views: &Views) -> Result<()> {
        let (reads, out) = (self.reads.map(|slot| Tensor::from(&views[slot])), Tensor::from(&*views[self.out]));
        let result = self.pass.in_epilogue_order(&out)?;
        self.kernels.convolve(self.pass, &Problem::of(self.pass, self.geometry, reads.each_ref(), &result))
    }

    fn takes_epilogue(&self) -> bool {
        self.pass != Pass::Wgrad || self.geometry.is_weight_bound()
    }

    fn launch_fused(&self, views: &Views, epilogue: &Program) -> Result<bool> {
        let reads = self.reads.map(|slot| Tensor::from(&views[slot]));
        self.kernels.convolve_fused(self.pass, self.geometry, reads.each_ref(), epilogue)
    }
}
