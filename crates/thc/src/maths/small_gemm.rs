//! Launches `cuda/thc/small_gemm.cuh`, for products that the card finishes sooner than the host gets through cuBLAS.
//! Unlike cuBLAS's, they take an epilogue and go into graphs, which is what an unrolled recurrent network needs.
#![allow(unsafe_code)]

use crate::arguments::Ptr;
use crate::codegen::Fused;
use crate::kernel::Module;
use crate::{Gpu, arguments, module, template};
use th::program::{Input, Program};
use th::{DType, Result, View, ViewMut};

static MODULE: Module = module!("thc/program.cuh", "thc/small_gemm.cuh");
/// As in the kernel.
const SIDE: usize = 16;
const DEPTH: usize = 128;
/// The most steps of that depth for one multiprocessor. Each takes about two microseconds, and a call of cuBLAS twelve.
const MOST_STEPS: usize = 4;

th::formulas! {
    ACCUMULATE(product, old; beta): Floats => product + beta * old, "fma(beta, old, product)";
}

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

pub fn suits(gpu: &Gpu, dtype: DType, [batch, rows, columns, depth]: [usize; 4]) -> bool {
    let rounds = (batch * tiles(rows, columns)).div_ceil(gpu.multiprocessors);
    dtype == DType::Float && rounds.saturating_mul(depth.div_ceil(DEPTH)) <= MOST_STEPS
}

/// `out = beta * out + alpha * a * b`.
pub fn accumulate(gpu: &Gpu, out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
    if beta == 0.0 {
        return launch(gpu, alpha, a, b, &Program::storing(out)).map(drop);
    }
    let mut epilogue = Program::of(&ACCUMULATE, out, std::slice::from_ref(out), &[beta]);
    epilogue.steps[0].inputs[..2].copy_from_slice(&[Input::Sums, Input::Load(0)]);
    launch(gpu, alpha, a, b, &epilogue).map(drop)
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
    let epilogue = Program::storing(&ViewMut::scratch(th::cpu::HOST, DType::Float, &[4]).unwrap());
    let text = template!(MODULE, "SmallGemm", DType::Float)
        .text(Some(size_of::<SmallGemm>()), Some(&Fused::new(&epilogue, 1, 2)));
    crate::compiler::assert_compiles(super::map::sample_sources(ALL[0]).chain([text]));
}
