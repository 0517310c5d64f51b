//! Matrix products: faer's for most floats, a plain loop for integers. Threads take whole matrices, or strips of one.
#![allow(unsafe_code)]

use super::threads;
use crate::{DType, Float, Number, Result, View, ViewMut, with_dtype};
use faer::traits::ComplexField;
use faer::{Accum, MatMut, MatRef, Par};
use std::ops::Range;

/// Multiply-adds that take as long as one pointwise operation.
const MULTIPLIES_PER_OP: usize = 16;

pub fn gemm(out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
    let (&[batch, m, n], &[_, _, k]) = (out.sizes(), a.sizes()) else { unreachable!("the views are 3-D") };
    assert!(a.sizes() == [batch, m, k] && b.sizes() == [batch, k, n]);
    let job = Job { out, beta, alpha, a, b };
    let strip = match out.dtype() {
        DType::Float => Job::floats::<f32>,
        DType::Double => Job::floats::<f64>,
        dtype => with_dtype!(Integers, dtype, T => Ok(Job::integers::<T> as fn(&_, _, _, _)))?,
    };
    let cost = |lines: usize| lines.saturating_mul(k).div_ceil(MULTIPLIES_PER_OP);
    let matrices = |indices: Range<usize>| {
        for index in indices {
            if m >= n {
                threads::split(m, cost(n), &|rows| strip(&job, index, rows, 0..n));
            } else {
                threads::split(n, cost(m), &|columns| strip(&job, index, 0..m, columns));
            }
        }
    };
    threads::split(batch, if batch < threads::count() { 0 } else { cost(m * n) }, &matrices);
    Ok(())
}

struct Job<'a> {
    out: &'a View,
    beta: f64,
    alpha: f64,
    a: &'a View,
    b: &'a View,
}

fn offset(view: &View, index: usize, row: usize, column: usize) -> usize {
    let strides = view.strides();
    index * strides[0] + row * strides[1] + column * strides[2]
}

impl Job<'_> {
    fn floats<T: Float + ComplexField>(&self, index: usize, rows: Range<usize>, columns: Range<usize>) {
        let (m, n, k) = (rows.len(), columns.len(), self.a.sizes()[2]);
        let block = |view: &View, row, column| {
            let start = view.pointer::<T>().wrapping_add(offset(view, index, row, column));
            (start, view.strides()[1] as isize, view.strides()[2] as isize)
        };
        let (c, a, b) =
            (block(self.out, rows.start, columns.start), block(self.a, rows.start, 0), block(self.b, 0, columns.start));
        // SAFETY: the blocks lie within their views, whose sizes `gemm` compared. The contract keeps
        // the output from overlapping itself or a factor, and each thread has a strip of its own.
        let (mut c, a, b) = unsafe {
            (
                MatMut::from_raw_parts_mut(c.0, m, n, c.1, c.2),
                MatRef::from_raw_parts(a.0, m, k, a.1, a.2),
                MatRef::from_raw_parts(b.0, k, n, b.1, b.2),
            )
        };
        if self.beta != 0.0 && self.beta != 1.0 {
            c *= faer::Scale(<T as crate::Element>::from_f64(self.beta));
        }
        let accumulate = if self.beta == 0.0 { Accum::Replace } else { Accum::Add };
        faer::linalg::matmul::matmul(c, accumulate, a, b, <T as crate::Element>::from_f64(self.alpha), Par::Seq);
    }

    fn integers<T: Number>(&self, index: usize, rows: Range<usize>, columns: Range<usize>) {
        let (out, a, b) = (self.out.cells::<T>(), self.a.cells::<T>(), self.b.cells::<T>());
        for (row, column) in rows.flat_map(|row| columns.clone().map(move |column| (row, column))) {
            let term = |k| a[offset(self.a, index, row, k)].get().times(b[offset(self.b, index, k, column)].get());
            let sum = (0..self.a.sizes()[2]).map(term).fold(T::ZERO, T::plus);
            let cell = &out[offset(self.out, index, row, column)];
            cell.set(cell.get().times(T::from_f64(self.beta)).plus(sum.times(T::from_f64(self.alpha))));
        }
    }
}
