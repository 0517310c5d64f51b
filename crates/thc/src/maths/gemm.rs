//! Chooses who multiplies: cuBLAS, unless the card is done with a kernel of ours sooner than the host gets through a
//! call of cuBLAS. Ours also take an epilogue and go into graphs, which is what small and unrolled networks need.

use super::{blas, mma_gemm, small_gemm};
use crate::Gpu;
use crate::arguments::fit_32_bits;
use th::context::Precision;
use th::program::{Input, Program};
use th::{DType, Result, View, ViewMut};

/// The multiply-adds that a multiprocessor's tensor cores make during a call of cuBLAS.
const MOST_WORK: usize = 1 << 21;

th::formulas! {
    ACCUMULATE(product, old; beta): Floats => product + beta * old, "fma(beta, old, product)";
}

#[derive(PartialEq)]
enum Algorithm {
    Small,
    Mma,
    Blas,
}

impl Algorithm {
    /// For the batch, the rows, the columns and the depth of a product.
    fn for_sizes(gpu: &Gpu, dtype: DType, sizes @ [batch, rows, columns, depth]: [usize; 4]) -> Self {
        let may_round = || Precision::current() != Precision::Fp32 && gpu.card.has_mma_sync();
        if dtype != DType::Float {
            Self::Blas
        } else if small_gemm::suits(gpu, sizes) {
            Self::Small
        } else if batch == 1
            && may_round()
            && mma_gemm::work(rows, columns, depth) <= MOST_WORK * gpu.card.multiprocessors
        {
            Self::Mma
        } else {
            Self::Blas
        }
    }

    fn of(gpu: &Gpu, alpha: f64, a: &View, b: &View) -> Self {
        match Self::for_sizes(gpu, a.dtype(), small_gemm::sizes(a, b)) {
            // BLAS then reads neither factor.
            _ if alpha == 0.0 => Self::Blas,
            Self::Mma if !fit_32_bits([a, b]) => Self::Blas,
            algorithm => algorithm,
        }
    }

    fn launch(self, gpu: &Gpu, alpha: f64, a: &View, b: &View, epilogue: &Program) -> Result<bool> {
        match self {
            Self::Small => small_gemm::launch(gpu, alpha, a, b, epilogue),
            Self::Mma => mma_gemm::launch(gpu, 1, alpha, a, b, epilogue),
            Self::Blas => Ok(false),
        }
    }
}

/// Fails if such a product needs cuBLAS, and cannot have it.
pub fn check(gpu: &Gpu, dtype: DType, sizes: [usize; 4]) -> Result<()> {
    if Algorithm::for_sizes(gpu, dtype, sizes) == Algorithm::Blas { blas::open(gpu, dtype).map(drop) } else { Ok(()) }
}

/// `out = beta * out + alpha * a * b`.
pub fn accumulate(gpu: &Gpu, out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
    let algorithm = Algorithm::of(gpu, alpha, a, b);
    if algorithm == Algorithm::Blas {
        return blas::gemm(gpu, out, beta, alpha, a, b);
    }
    let mut epilogue = Program::storing(out);
    if beta != 0.0 {
        epilogue = Program::of(&ACCUMULATE, out, std::slice::from_ref(out), &[beta]);
        epilogue.steps[0].inputs[..2].copy_from_slice(&[Input::Sums, Input::Load(0)]);
    }
    algorithm.launch(gpu, alpha, a, b, &epilogue).map(drop)
}

/// `false` if nothing was done.
pub fn fused(gpu: &Gpu, alpha: f64, a: &View, b: &View, epilogue: &Program) -> Result<bool> {
    Algorithm::of(gpu, alpha, a, b).launch(gpu, alpha, a, b, epilogue)
}

#[test]
#[ignore = "needs NVRTC"]
fn formula_compiles() {
    crate::compiler::assert_compiles(super::map::sample_sources(ALL[0]));
}
