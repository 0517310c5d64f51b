//! Launches `cuda/thcunn/split_k.cuh`.
#![allow(unsafe_code)]

use th::program::Program;
use th::{Result, View};
use thc::arguments::{FastDivmod, Ptr};
use thc::codegen::Fused;
use thc::kernel::{Module, THREADS, Template};
use thc::{Gpu, arguments, module, template};

static MODULE: Module = module!("thc/program.cuh", "thcunn/split_k.cuh");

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
}

impl<'a> Reduction<'a> {
    pub fn new(epilogue: &'a Program, columns: usize) -> Self {
        let lanes = if columns.is_multiple_of(4) { 4 } else { 1 };
        Self {
            kernel: template!(MODULE, "SplitK", lanes),
            epilogue: Fused::new(epilogue, lanes, columns),
            lanes,
            columns,
        }
    }

    pub fn is_ready(&self, gpu: &Gpu) -> Result<bool> {
        gpu.is_ready::<SplitK>(&self.kernel, &self.epilogue)
    }

    /// `partials` is contiguous floats, with a row for each slice.
    pub fn launch(&self, gpu: &Gpu, partials: &View) -> Result<()> {
        let (slices, len) = (partials.sizes()[0], partials.sizes()[1]);
        let argument = SplitK { partials: Ptr::to(partials), len, slices, columns: self.columns.into() };
        assert_eq!(len, self.epilogue.len());
        // SAFETY: the kernel takes each position of a slice once, in whole vectors.
        unsafe { gpu.launch_with(&self.kernel, [len.div_ceil(THREADS * self.lanes), 1], &argument, &self.epilogue) }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let epilogue = super::sample_epilogue(th::DType::BFloat16);
    let reductions = [32, 3].map(|columns| Reduction::new(&epilogue, columns));
    thc::compiler::assert_compiles(
        reductions.map(|each| each.kernel.text(Some(size_of::<SplitK>()), Some(&each.epilogue))),
    );
}
