//! Launches `cuda/thc/small_gemm.cuh`.
#![allow(unsafe_code)]

use crate::arguments::Ptr;
use crate::codegen::Fused;
use crate::kernel::Module;
use crate::{Gpu, arguments, module, template};
use th::program::Program;
use th::{DType, Result, View};

static MODULE: Module = module!("thc/program.cuh", "thc/small_gemm.cuh");
/// As in the kernel.
const SIDE: usize = 16;
const DEPTH: usize = 128;
/// The most steps of that depth for one multiprocessor. Each takes about two microseconds, and a call of cuBLAS twelve.
const MOST_STEPS: usize = 4;

arguments! {
    struct Factors {
        first: Ptr,
        strides: [usize; 3],
    }

    struct SmallGemm {
        a: Factors,
        b: Factors,
        rows: usize,
        columns: usize,
        depth: usize,
        alpha: f64,
    }
}

/// The batch, the rows, the columns and the depth of a product.
pub fn sizes(a: &View, b: &View) -> [usize; 4] {
    [a.sizes()[0], a.sizes()[1], b.sizes()[2], a.sizes()[2]]
}

fn tiles(rows: usize, columns: usize) -> usize {
    rows.div_ceil(SIDE) * columns.div_ceil(SIDE)
}

pub fn suits(gpu: &Gpu, [batch, rows, columns, depth]: [usize; 4]) -> bool {
    let rounds = (batch * tiles(rows, columns)).div_ceil(gpu.card.multiprocessors);
    rounds.saturating_mul(depth.div_ceil(DEPTH)) <= MOST_STEPS
}

/// `false` if the epilogue is a fused one whose kernel is not ready.
pub fn launch(gpu: &Gpu, alpha: f64, a: &View, b: &View, epilogue: &Program) -> Result<bool> {
    let [batch, rows, columns, depth] = sizes(a, b);
    let (kernel, fused) = (template!(MODULE, "SmallGemm", DType::Float), Fused::new(epilogue, 1, columns));
    if !gpu.is_ready::<SmallGemm>(&kernel, &fused)? {
        return Ok(false);
    }
    let factors =
        |view: &View, dims: [usize; 3]| Factors { first: Ptr::to(view), strides: dims.map(|dim| view.strides()[dim]) };
    let argument = SmallGemm { a: factors(a, [0, 1, 2]), b: factors(b, [0, 2, 1]), rows, columns, depth, alpha };
    assert_eq!(epilogue.len, batch * rows * columns);
    // SAFETY: the contract matched the sizes, and the kernel stays within them.
    unsafe { gpu.launch_with(&kernel, [tiles(rows, columns), batch], &argument, &fused) }.map(|()| true)
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let epilogue = Program::storing(&th::ViewMut::scratch(th::cpu::HOST, DType::Float, &[4]).unwrap());
    let text = template!(MODULE, "SmallGemm", DType::Float)
        .text(Some(size_of::<SmallGemm>()), Some(&Fused::new(&epilogue, 1, 2)));
    crate::compiler::assert_compiles([text]);
}
