//! Launches `cuda/thc/generate.cuh`.
#![allow(unsafe_code)]

use crate::kernel::{Arguments, THREADS};
use crate::{Gpu, template};
use th::random::Philox;
use th::{DType, Result, ViewMut};

const FILE: &str = include_str!("../../../../cuda/thc/generate.cuh");

pub fn arange(gpu: &Gpu, out: &ViewMut, first: f64, step: f64) -> Result<()> {
    let mut arguments = Arguments::default();
    arguments.words([out.address(), out.len()]).doubles([first, step]);
    // SAFETY: the view is contiguous.
    unsafe { gpu.launch(&template!(FILE, "Arange", out.dtype()), [out.len().div_ceil(THREADS), 1], &arguments) }
}

pub fn uniform(gpu: &Gpu, out: &ViewMut, from: Philox) -> Result<()> {
    let mut arguments = Arguments::default();
    arguments.words([out.address(), out.len(), from.seed as usize, from.counter as usize]);
    // SAFETY: the view is contiguous.
    unsafe {
        gpu.launch(&template!(FILE, "Uniform", out.dtype()), [Philox::blocks(out).div_ceil(THREADS), 1], &arguments)
    }
}

impl Gpu {
    /// Keeps the current stream busy for some cycles of the card's clock.
    pub fn sleep(&self, cycles: usize) -> Result<()> {
        // SAFETY: the kernel touches no memory.
        unsafe { self.launch(&template!(FILE, "Sleep", DType::Long), [1, 1], Arguments::default().words([cycles])) }
    }
}

#[test]
fn kernels_compile() {
    let all = [("Arange", DType::Long), ("Uniform", DType::Float), ("Uniform", DType::Double), ("Sleep", DType::Long)];
    super::assert_compile(all.map(|(name, dtype)| template!(FILE, name, dtype)));
}
