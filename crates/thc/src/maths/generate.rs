//! Launches `cuda/thc/generate.cuh`.
#![allow(unsafe_code)]

use crate::kernel::{Arguments, Module, THREADS};
use crate::{Gpu, module, template};
use th::cpu::philox;
use th::{DType, Result, ViewMut};

static MODULE: Module = module!("thc/generate.cuh");

pub fn arange(gpu: &Gpu, out: &ViewMut, first: f64, step: f64) -> Result<()> {
    let mut arguments = Arguments::default();
    arguments.words([out.address(), out.len()]).doubles([first, step]);
    // SAFETY: the view is contiguous.
    unsafe { gpu.launch(&template!(MODULE, "Arange", out.dtype()), [out.len().div_ceil(THREADS), 1], &arguments) }
}

pub fn uniform(gpu: &Gpu, out: &ViewMut, seed: u64, counter: u64) -> Result<()> {
    let mut arguments = Arguments::default();
    arguments.words([out.address(), out.len(), seed as usize, counter as usize]);
    // SAFETY: the view is contiguous.
    unsafe {
        gpu.launch(
            &template!(MODULE, "Uniform", out.dtype()),
            [philox::blocks(out.len(), out.dtype()).div_ceil(THREADS), 1],
            &arguments,
        )
    }
}

impl Gpu {
    /// Keeps the current stream busy for some cycles of the card's clock.
    pub fn sleep(&self, cycles: usize) -> Result<()> {
        // SAFETY: the kernel touches no memory.
        unsafe { self.launch(&template!(MODULE, "Sleep", DType::Long), [1, 1], &cycles) }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let all = [("Arange", DType::Long), ("Uniform", DType::Float), ("Uniform", DType::Double), ("Sleep", DType::Long)];
    super::assert_compile(all.map(|(name, dtype)| template!(MODULE, name, dtype)));
}
