//! Square systems of equations.

use crate::{Error, Matrix, Real, Result, Triangle, Triangular};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::lu::partial_pivoting::{factor, inverse};
use faer::perm::Perm;
use faer::{MatRef, get_global_parallelism};

pub fn check_diagonal<T: Real>(factor: MatRef<T>) -> Result<()> {
    let zero = factor.diagonal().column_vector().iter().position(|&x| x.into() == 0.0);
    zero.map_or(Ok(()), |at| Err(Error::Singular(at + 1)))
}

/// Replaces `a` by both LU factors of its rows in the returned order.
fn lu<T: Real>(a: &mut Matrix<T>) -> Result<Perm<usize>> {
    let (n, par) = (a.nrows(), get_global_parallelism());
    let (mut order, mut back) = (vec![0; n], vec![0; n]);
    let mut scratch = MemBuffer::new(factor::lu_in_place_scratch::<usize, T>(n, n, par, <_>::default()));
    factor::lu_in_place(a.as_mut(), &mut order, &mut back, par, MemStack::new(&mut scratch), <_>::default());
    check_diagonal(a.as_ref()).map(|()| Perm::new_checked(order.into(), back.into(), n))
}

/// The solution of `a x = b` in place of `b`, and both LU factors of `a` in one matrix.
pub fn solve<T: Real>(mut a: Matrix<T>, mut b: Matrix<T>) -> Result<[Matrix<T>; 2]> {
    // In place, since another matrix would cost a page fault for every few columns.
    let (order, mut before) = (lu(&mut a)?, Vec::new());
    for j in 0..b.ncols() {
        b.col_as_slice(j).clone_into(&mut before);
        b.col_as_slice_mut(j).iter_mut().zip(order.arrays().0).for_each(|(value, &row)| *value = before[row]);
    }
    a.solve_unit_lower_triangular_in_place(&mut b);
    a.solve_upper_triangular_in_place(&mut b);
    Ok([b, a])
}

pub fn inverse<T: Real>(mut a: Matrix<T>) -> Result<Matrix<T>> {
    let (order, n, par) = (lu(&mut a)?, a.nrows(), get_global_parallelism());
    let (mut out, mut scratch) = (Matrix::zeros(n, n), MemBuffer::new(inverse::inverse_scratch::<usize, T>(n, par)));
    inverse::inverse(out.as_mut(), a.as_ref(), a.as_ref(), order.as_ref(), par, MemStack::new(&mut scratch));
    Ok(out)
}

pub fn solve_triangular<T: Real>(a: &Matrix<T>, mut b: Matrix<T>, how: Triangular) -> Result<Matrix<T>> {
    let lower = how.half.as_lower(a);
    if !how.unit {
        check_diagonal(lower)?;
    }
    match ((how.half == Triangle::Lower) != how.transposed, how.unit) {
        (true, false) => lower.solve_lower_triangular_in_place(&mut b),
        (true, true) => lower.solve_unit_lower_triangular_in_place(&mut b),
        (false, false) => lower.transpose().solve_upper_triangular_in_place(&mut b),
        (false, true) => lower.transpose().solve_unit_upper_triangular_in_place(&mut b),
    }
    Ok(b)
}
