//! Launches `cuda/thc/generate.cuh`.
#![allow(unsafe_code)]

use crate::arguments::PtrMut;
use crate::kernel::{Module, THREADS};
use crate::{Gpu, arguments, module, template};
use th::cpu::philox;
use th::{DType, Result, ViewMut};

static MODULE: Module = module!("thc/generate.cuh");

arguments! {
    struct Arange {
        out: PtrMut,
        count: usize,
        first: f64,
        step: f64,
    }

    struct Uniform {
        out: PtrMut,
        count: usize,
        seed: usize,
        counter: usize,
    }

    struct Sleep {
        cycles: usize,
    }
}

pub fn arange(gpu: &Gpu, out: &ViewMut, first: f64, step: f64) -> Result<()> {
    let argument = Arange { out: PtrMut::to(out), count: out.len(), first, step };
    // SAFETY: the view is contiguous.
    unsafe { gpu.launch(&template!(MODULE, "Arange", out.dtype()), [out.len().div_ceil(THREADS), 1], &argument) }
}

pub fn uniform(gpu: &Gpu, out: &ViewMut, seed: u64, counter: u64) -> Result<()> {
    let argument = Uniform { out: PtrMut::to(out), count: out.len(), seed: seed as usize, counter: counter as usize };
    let blocks = philox::blocks(out.len(), out.dtype()).div_ceil(THREADS);
    // SAFETY: the view is contiguous.
    unsafe { gpu.launch(&template!(MODULE, "Uniform", out.dtype()), [blocks, 1], &argument) }
}

impl Gpu {
    /// Keeps the current stream busy for some cycles of the card's clock.
    pub fn sleep(&self, cycles: usize) -> Result<()> {
        // SAFETY: the kernel touches no memory.
        unsafe { self.launch(&template!(MODULE, "Sleep", DType::Long), [1, 1], &Sleep { cycles }) }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let all = [("Arange", DType::Long), ("Uniform", DType::Float), ("Uniform", DType::Double), ("Sleep", DType::Long)];
    super::assert_compile(all.map(|(name, dtype)| template!(MODULE, name, dtype)));
}
