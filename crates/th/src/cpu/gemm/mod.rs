//! Batched matrix products, and the parts of them that convolutions share.
//!
//! A BLAS would not do for floats: the rounding error of its sums grows with their length, and here it is bounded.

mod block;
mod epilogue;
mod kernel;
mod matrix;
mod operands;
mod pack;
mod prefetch;
mod terms;
mod vector;

pub use block::{Block, Finish, MULTIPLIES_PER_OP, for_each_block, panel_room};
pub use matrix::{COLUMNS, scatter};
pub use pack::{Runs, pitch_for, transpose};
pub use prefetch::Footprint;
pub use terms::Terms;

use super::threads;
use crate::ops::batch_sizes;
use crate::{DType, Element, Number, Result, View, ViewMut, with_dtype};
use operands::{Matrix, Product};

/// The result and the two factors.
type Operands<'a> = (Matrix<&'a ViewMut>, [Matrix<&'a View>; 2]);

pub(super) fn gemm(out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
    let (Some([batch, m, n]), Some(&k)) = (batch_sizes(out), a.sizes().last()) else { unreachable!("not matrices") };
    assert!(batch_sizes(a) == Some([batch, m, k]) && batch_sizes(b) == Some([batch, k, n]));
    let multiply: fn(Operands, f64, f64) = match out.dtype() {
        DType::Float => |operands, beta, alpha| product::<f32>(operands, beta, alpha).run(),
        DType::Double => |operands, beta, alpha| product::<f64>(operands, beta, alpha).run(),
        dtype => with_dtype!(Integers, dtype, T => Ok(integers::<T> as fn(Operands, _, _)))?,
    };
    // Threads take whole matrices if there are enough, and otherwise share each.
    let cost = if batch < threads::count() { 0 } else { (m * n).saturating_mul(k).div_ceil(MULTIPLIES_PER_OP) };
    threads::split(batch, cost, &|indices| {
        for index in indices {
            multiply((Matrix::of(out, index), [a, b].map(|view| Matrix::of(view, index))), beta, alpha);
        }
    });
    Ok(())
}

fn product<T: Element>((c, [a, b]): Operands, beta: f64, alpha: f64) -> Product<T> {
    Product { c, beta: T::from_f64(beta), alpha: T::from_f64(alpha), a, b }
}

fn integers<T: Number>(operands: Operands, beta: f64, alpha: f64) {
    let Product { c, beta, alpha, a, b } = product::<T>(operands, beta, alpha);
    let ([m, n], k) = (c.sizes, a.sizes[1]);
    threads::split(m * n, k, &|elements| {
        for (row, column) in elements.map(|element| (element / n, element % n)) {
            let (left, right, cell) = (a.at::<T>(row, 0), b.at::<T>(0, column), &c.at::<T>(row, column)[0]);
            let terms = (0..k).map(|at| left[at * a.strides[1]].get().times(right[at * b.strides[0]].get()));
            cell.set(cell.get().times(beta).plus(terms.fold(T::ZERO, T::plus).times(alpha)));
        }
    });
}
