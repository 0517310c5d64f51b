//! Launches `cuda/thc/transpose.cuh`, for the copies that it suits.
#![allow(unsafe_code)]

use crate::arguments::Lines;
use crate::kernel::Module;
use crate::{Gpu, arguments, module, template};
use smallvec::SmallVec;
use th::{Result, View, ViewMut};

static MODULE: Module = module!("thc/transpose.cuh");
/// As in the kernel.
const SIDE: usize = 64;
/// With a shorter side, most of a tile would be empty.
const LEAST_SIDE: usize = 16;

arguments! {
    struct Transpose {
        out: Lines<ViewMut>,
        source: Lines<View>,
        rows: usize,
        columns: usize,
    }
}

/// `None` if the views run along the same dimension, or are not of one shape.
pub fn launch(gpu: &Gpu, out: &ViewMut, source: &View) -> Option<Result<()>> {
    if out.sizes() != source.sizes() || out.strides().last() == source.strides().last() && source.is_contiguous() {
        return None;
    }
    // Sizes with the strides of both views, merged where both allow it.
    let mut dims = SmallVec::<[(usize, [usize; 2]); 5]>::new();
    for ((size, to), &from) in out.dims().zip(source.strides()).filter(|((size, _), _)| *size > 1) {
        match dims.last_mut() {
            Some(outer) if outer.1 == [to * size, from * size] => *outer = (outer.0 * size, [to, from]),
            _ => dims.push((size, [to, from])),
        }
    }
    let mut take_run = |view: usize| {
        let found = dims.iter().position(|(size, strides)| strides[view] == 1 && *size >= LEAST_SIDE);
        found.map(|dim| dims.remove(dim))
    };
    let ((columns, [_, column_step]), (rows, [row_step, _])) = (take_run(0)?, take_run(1)?);

    let batch = |view: usize| dims.iter().map(move |(size, strides)| (*size, strides[view]));
    let argument = Transpose {
        out: Lines::new(out, batch(0), row_step),
        source: Lines::new(source, batch(1), column_step),
        rows,
        columns,
    };
    let kernel =
        template!(MODULE, "Transpose", out.dtype(), source.dtype(), argument.out.rank(), argument.source.rank());
    let tiles = out.len() / (rows * columns) * rows.div_ceil(SIDE) * columns.div_ceil(SIDE);
    // SAFETY: the matrices of the batch are exactly the elements of the views.
    Some(unsafe { gpu.launch(&kernel, [tiles, 1], &argument) })
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    use th::DType::*;
    super::assert_compile(
        [(Float, Float), (Half, Double), (Long, Half)].map(|(to, from)| template!(MODULE, "Transpose", to, from, 1, 2)),
    );
}
