//! Launches `cuda/thc/mma_gemm.cuh`.
#![allow(unsafe_code)]

use super::split_k::Reduction;
use crate::arguments::{FastDivmod, Ptr, fit_32_bits};
use crate::codegen::Fused;
use crate::kernel::Module;
use crate::{Gpu, arguments, module, template};
use th::program::Program;
use th::{DType, Result, View};

static MODULE: Module = module!("thc/program.cuh", "thc/ptx.cuh", "thc/mma.cuh", "thc/mma_gemm.cuh");

/// As in the kernel: a block's columns, the k of a stage, and how many of those a thread loads together.
const COLUMNS: usize = 128;
const DEPTH: usize = 32;
const RUN: usize = 4;
/// The k of a slice. Less would not repay its partial sums, and a float total of more would not keep fp32's bound.
const SLICE: std::ops::RangeInclusive<usize> = 128..=16384;

arguments! {
    struct Factor {
        first: Ptr,
        lines: usize,
        line_step: usize,
        step: usize,
    }

    struct MmaGemm {
        a: Factor,
        b: Factor,
        depth: usize,
        slice_depth: usize,
        row_blocks: FastDivmod,
        alpha: f64,
    }
}

impl Factor {
    /// The `lines` of a view, with `k` along them. Also tells if they are whole, aligned vectors.
    fn of(view: &View, lines: usize, k: usize) -> (Self, bool) {
        let [(lines, line_step), (depth, step)] = [lines, k].map(|dim| (view.sizes()[dim], view.strides()[dim]));
        let is_aligned = view.address().is_multiple_of(RUN * view.dtype().width()) && line_step.is_multiple_of(RUN);
        (Self { first: Ptr::to(view), lines, line_step, step }, step == 1 && depth.is_multiple_of(RUN) && is_aligned)
    }
}

fn block_rows(rows: usize) -> usize {
    if rows <= 32 { 32 } else { 64 }
}

/// The multiply-adds that the kernel makes, with those of the blocks' overhang.
pub fn work(rows: usize, columns: usize, depth: usize) -> usize {
    (rows.next_multiple_of(block_rows(rows)) * columns.next_multiple_of(COLUMNS)).saturating_mul(depth)
}

/// Gives `alpha * a * b` to an epilogue, with this many `parts` for each factor. The matrices are the last two
/// dimensions of views that [`fit_32_bits`]. `false` if the epilogue is a fused one whose kernel is not ready.
pub fn launch(gpu: &Gpu, parts: usize, alpha: f64, a: &View, b: &View, epilogue: &Program) -> Result<bool> {
    let (down, across) = (a.rank() - 2, a.rank() - 1);
    let ((left, a_vectors), (right, b_vectors)) = (Factor::of(a, down, across), Factor::of(b, across, down));
    let (rows, columns, depth) = (left.lines, right.lines, a.sizes()[across]);
    assert!(fit_32_bits([a, b]) && b.sizes()[down] == depth && epilogue.len == rows * columns);

    let block_rows = block_rows(rows);
    let blocks = rows.div_ceil(block_rows) * columns.div_ceil(COLUMNS);
    let room = gpu.card.multiprocessors * if block_rows * parts <= 64 { 2 } else { 1 };
    let slice_depth =
        depth.div_ceil((room / blocks).max(1)).next_multiple_of(DEPTH).clamp(*SLICE.start(), *SLICE.end());
    let (slices, row_blocks) = (depth.div_ceil(slice_depth), rows.div_ceil(block_rows).into());

    let argument = MmaGemm { a: left, b: right, depth, slice_depth, row_blocks, alpha };
    let kernel = template!(MODULE, "MmaGemm", a.dtype(), a_vectors, b.dtype(), b_vectors, parts, block_rows)
        .sharing(2 * parts * block_rows * DEPTH * DType::Float.width());
    let lanes = if columns.is_multiple_of(2) { 2 } else { 1 };
    // SAFETY: the kernel stays within the sizes of the factors, and gives each position of each slice once.
    let multiply = |program: &Fused| unsafe { gpu.launch_with(&kernel, [blocks, slices], &argument, program) };
    if slices == 1 {
        let epilogue = Fused::new(epilogue, lanes, columns);
        return if gpu.is_ready::<MmaGemm>(&kernel, &epilogue)? {
            multiply(&epilogue).map(|()| true)
        } else {
            Ok(false)
        };
    }
    Reduction::new(epilogue, columns, slices).of(gpu, |partials| multiply(&Fused::new(partials, lanes, columns)))
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let epilogue = Program::storing(&th::ViewMut::scratch(th::cpu::HOST, DType::Float, &[4]).unwrap());
    // One at a time, so that each meets both kinds of card.
    for (dtype, vectors, parts, rows, lanes) in
        [(DType::Float, true, 2usize, 32usize, 2), (DType::Half, false, 1, 64, 1)]
    {
        let kernel = template!(MODULE, "MmaGemm", dtype, vectors, DType::Float, !vectors, parts, rows);
        crate::compiler::assert_compiles([
            kernel.text(Some(size_of::<MmaGemm>()), Some(&Fused::new(&epilogue, lanes, 2)))
        ]);
    }
}
