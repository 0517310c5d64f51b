//! Launches `cuda/thc/split_k.cuh`.
#![allow(unsafe_code)]

use crate::arguments::{FastDivmod, Ptr};
use crate::codegen::Fused;
use crate::kernel::{Module, THREADS, Template};
use crate::{Gpu, arguments, module, template};
use th::program::Program;
use th::{DType, Result, View};

static MODULE: Module = module!("thc/program.cuh", "thc/split_k.cuh");

arguments! {
    struct SplitK {
        partials: Ptr,
        len: usize,
        slices: usize,
        columns: FastDivmod,
    }
}

/// Adds the slices of a GEMM whose rows have `columns`, and runs its epilogue.
pub struct Reduction<'a> {
    kernel: Template,
    epilogue: Fused<'a>,
    lanes: usize,
    columns: usize,
    slices: usize,
}

impl<'a> Reduction<'a> {
    pub fn new(epilogue: &'a Program, columns: usize, slices: usize) -> Self {
        // With many slices, a thread's time goes in waiting for them, so it takes fewer positions and more at once.
        let lanes = if columns.is_multiple_of(4) && slices <= 16 { 4 } else { 1 };
        Self {
            kernel: template!(MODULE, "SplitK", lanes),
            epilogue: Fused::new(epilogue, lanes, columns),
            lanes,
            columns,
            slices,
        }
    }

    /// Has `multiply` give its slices to a program, and adds them. `false` if the epilogue's kernel is not ready.
    pub fn of(&self, gpu: &Gpu, multiply: impl FnOnce(&Program) -> Result<()>) -> Result<bool> {
        if !gpu.is_ready::<SplitK>(&self.kernel, &self.epilogue)? {
            return Ok(false);
        }
        let partials = gpu.scratch(DType::Float, &[self.slices, self.epilogue.len()])?;
        multiply(&Program::storing(&partials))?;
        self.launch(gpu, &partials).map(|()| true)
    }

    /// `partials` is contiguous floats, with a row for each slice.
    pub fn launch(&self, gpu: &Gpu, partials: &View) -> Result<()> {
        let (slices, len) = (self.slices, self.epilogue.len());
        let argument = SplitK { partials: Ptr::to(partials), len, slices, columns: self.columns.into() };
        assert_eq!(partials.sizes(), [slices, len]);
        // SAFETY: the kernel takes each position of a slice once, in whole vectors.
        unsafe { gpu.launch_with(&self.kernel, [len.div_ceil(THREADS * self.lanes), 1], &argument, &self.epilogue) }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let epilogue = Program::storing(&th::ViewMut::scratch(th::cpu::HOST, DType::BFloat16, &[96]).unwrap());
    let reductions = [32, 3].map(|columns| Reduction::new(&epilogue, columns, 2));
    crate::compiler::assert_compiles(
        reductions.map(|each| each.kernel.text(Some(size_of::<SplitK>()), Some(&each.epilogue))),
    );
}
