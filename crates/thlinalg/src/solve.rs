//! Square systems of equations.

use crate::{Error, Matrix, Result, Triangle};
use faer::MatRef;
use faer::linalg::solvers::Solve;

pub(crate) fn check_diagonal(factor: MatRef<f64>) -> Result<()> {
    let zero = factor.diagonal().column_vector().iter().position(|&x| x == 0.0);
    zero.map_or(Ok(()), |at| Err(Error::Singular(at + 1)))
}

/// The solution of `a x = b`, and both LU factors of `a` in one matrix.
pub fn solve(a: &Matrix, b: &Matrix) -> Result<(Matrix, Matrix)> {
    let lu = a.partial_piv_lu();
    check_diagonal(lu.U())?;
    let factors = Matrix::from_fn(a.nrows(), a.ncols(), |i, j| if i > j { lu.L()[(i, j)] } else { lu.U()[(i, j)] });
    Ok((lu.solve(b), factors))
}

pub fn inverse(a: &Matrix) -> Result<Matrix> {
    Ok(solve(a, &Matrix::identity(a.nrows(), a.ncols()))?.0)
}

/// Solves with one half of `a`, or with its transpose. A `unit` diagonal is not read.
pub fn solve_triangular(a: &Matrix, b: &Matrix, half: Triangle, transposed: bool, unit: bool) -> Result<Matrix> {
    let (lower, mut x) = (half.as_lower(a), b.clone());
    if !unit {
        check_diagonal(lower)?;
    }
    match ((half == Triangle::Lower) != transposed, unit) {
        (true, false) => lower.solve_lower_triangular_in_place(&mut x),
        (true, true) => lower.solve_unit_lower_triangular_in_place(&mut x),
        (false, false) => lower.transpose().solve_upper_triangular_in_place(&mut x),
        (false, true) => lower.transpose().solve_unit_upper_triangular_in_place(&mut x),
    }
    Ok(x)
}
