//! Cholesky factors of symmetric matrices. A factor is `L` with `a = L Lᵀ`, or its transpose if the half is the
//! upper one.

use crate::{Error, Matrix, Result, Triangle, solve_triangular};
use faer::linalg::solvers::LltError;
use faer::{Side, perm};

pub fn cholesky(a: &Matrix, half: Triangle) -> Result<Matrix> {
    let llt = half.as_lower(a).llt(Side::Lower);
    let llt = llt.map_err(|LltError::NonPositivePivot { index }| Error::Indefinite(index + 1))?;
    Ok(half.as_lower(&llt.L().to_owned()).to_owned())
}

/// The solution of `a x = b`, given the factor of `a`.
pub fn cholesky_solve(factor: &Matrix, b: &Matrix, half: Triangle) -> Result<Matrix> {
    let halfway = solve_triangular(factor, b, half, half == Triangle::Upper, false)?;
    solve_triangular(factor, &halfway, half, half == Triangle::Lower, false)
}

/// The inverse of `a`, given its factor. It is exactly symmetric.
pub fn cholesky_inverse(factor: &Matrix, half: Triangle) -> Result<Matrix> {
    Ok(half.mirror(&cholesky_solve(factor, &Matrix::identity(factor.nrows(), factor.ncols()), half)?))
}

/// The factor of `a` with its rows and columns in the returned order, which takes the largest pivot first.
///
/// A pivot must exceed `least`, or by default the rounding error of a type with this `epsilon`.
pub fn cholesky_pivoted(a: &Matrix, half: Triangle, least: Option<f64>, epsilon: f64) -> Result<(Matrix, Vec<usize>)> {
    let (a, n) = (half.mirror(a), a.nrows());
    let mut pivots: Vec<f64> = (0..n).map(|i| a[(i, i)]).collect();
    let least = least.unwrap_or(n as f64 * epsilon * pivots.iter().copied().fold(0.0, f64::max));
    let (mut lower, mut order) = (Matrix::zeros(n, n), Vec::from_iter(0..n));
    for j in 0..n {
        let best = (j..n).fold(j, |best, i| if pivots[i] > pivots[best] { i } else { best });
        if pivots[best] <= least || pivots[best].is_nan() {
            return Err(Error::RankDeficient(j));
        }
        pivots.swap(j, best);
        order.swap(j, best);
        perm::swap_rows_idx(lower.as_mut(), j, best);
        let root = pivots[j].sqrt();
        let explained = lower.get(j.., ..j) * lower.get(j, ..j).transpose();
        lower[(j, j)] = root;
        for i in j + 1..n {
            lower[(i, j)] = (a[(order[i], order[j])] - explained[i - j]) / root;
            pivots[i] -= lower[(i, j)].powi(2);
        }
    }
    Ok((half.as_lower(&lower).to_owned(), order))
}
