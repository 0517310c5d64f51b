//! Cholesky factors of symmetric matrices: `L`, with `a = L Lᵀ`. Only lower halves are read.

use crate::solve::check_diagonal;
use crate::{Error, Matrix, Real, Result};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::{factor, inverse};
use faer::linalg::solvers::LltError;
use faer::{get_global_parallelism, perm};

pub fn cholesky<T: Real>(mut a: Matrix<T>) -> Result<Matrix<T>> {
    let (n, par) = (a.nrows(), get_global_parallelism());
    let mut scratch = MemBuffer::new(factor::cholesky_in_place_scratch::<T>(n, par, <_>::default()));
    factor::cholesky_in_place(a.as_mut(), <_>::default(), par, MemStack::new(&mut scratch), <_>::default())
        .map_err(|LltError::NonPositivePivot { index }| Error::Indefinite(index + 1))?;
    (0..n).for_each(|j| a.col_as_slice_mut(j)[..j].fill(T::nearest(0.0)));
    Ok(a)
}

/// The inverse of `a`, given its factor. It is exactly symmetric.
pub fn cholesky_inverse<T: Real>(lower: &Matrix<T>) -> Result<Matrix<T>> {
    check_diagonal(lower.as_ref())?;
    let (n, par) = (lower.nrows(), get_global_parallelism());
    let (mut out, mut scratch) = (Matrix::zeros(n, n), MemBuffer::new(inverse::inverse_scratch::<T>(n, par)));
    inverse::inverse(out.as_mut(), lower.as_ref(), par, MemStack::new(&mut scratch));
    (0..n).for_each(|j| (0..j).for_each(|i| out[(i, j)] = out[(j, i)]));
    Ok(out)
}

/// The factor of `a` with its rows and columns in the returned order, which takes the largest pivot first.
///
/// A pivot must exceed `least`, or by default the rounding error.
pub fn cholesky_pivoted<T: Real>(a: &Matrix<T>, least: Option<f64>) -> Result<(Matrix<T>, Vec<usize>)> {
    let (n, epsilon) = (a.nrows(), T::epsilon_impl().into() / 2.0);
    let mut pivots: Vec<f64> = (0..n).map(|i| a[(i, i)].into()).collect();
    let least = least.unwrap_or(n as f64 * epsilon * pivots.iter().copied().fold(0.0, f64::max));
    let (mut lower, mut order) = (Matrix::<T>::zeros(n, n), Vec::from_iter(0..n));
    for j in 0..n {
        let best = (j..n).fold(j, |best, i| if pivots[i] > pivots[best] { i } else { best });
        if pivots[best] <= least || pivots[best].is_nan() {
            return Err(Error::RankDeficient(j));
        }
        pivots.swap(j, best);
        order.swap(j, best);
        perm::swap_rows_idx(lower.get_mut(.., ..j), j, best);
        let root = T::nearest(pivots[j].sqrt());
        let explained = lower.get(j.., ..j) * lower.get(j, ..j).transpose();
        lower[(j, j)] = root;
        for i in j + 1..n {
            lower[(i, j)] = (a[(order[i].max(order[j]), order[i].min(order[j]))] - explained[i - j]) / root;
            pivots[i] -= lower[(i, j)].into().powi(2);
        }
    }
    Ok((lower, order))
}
