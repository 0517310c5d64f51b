//! Eigenvalues and singular values, with their vectors.

use crate::{Error, Matrix, Result, Triangle};
use faer::diag::DiagRef;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::{Scale, Side, c64};

/// Iterations square the elements, so they get a copy whose largest is near 1; this is the power of two that undoes it.
fn normalised(a: &Matrix) -> Result<(Matrix, f64)> {
    if !a.is_all_finite() {
        return Err(Error::NotFinite);
    }
    let unit = a.norm_max().max(f64::MIN_POSITIVE).log2().floor().min(1022.0).exp2();
    Ok((a * Scale(unit.recip()), unit))
}

fn scaled(values: DiagRef<f64>, unit: f64) -> Vec<f64> {
    values.column_vector().iter().map(|value| value * unit).collect()
}

/// Eigenvalues in rising order, and their vectors if they are wanted.
pub fn symmetric_eigen(a: &Matrix, half: Triangle, vectors: bool) -> Result<(Vec<f64>, Option<Matrix>)> {
    let (a, unit) = normalised(&half.mirror(a))?;
    if !vectors {
        let values = a.self_adjoint_eigenvalues(Side::Lower).or(Err(Error::NoConvergence))?;
        return Ok((values.iter().map(|value| value * unit).collect(), None));
    }
    let eigen = a.self_adjoint_eigen(Side::Lower).or(Err(Error::NoConvergence))?;
    Ok((scaled(eigen.S(), unit), Some(eigen.U().to_owned())))
}

/// A row `[real, imaginary]` for each eigenvalue, and the right eigenvectors, of length 1, if they are wanted.
///
/// Of two conjugates the one above the real axis is first. Their columns hold the real and the
/// imaginary part of its vector, whose largest component is real.
pub fn eigen(a: &Matrix, vectors: bool) -> Result<(Matrix, Option<Matrix>)> {
    let (n, par) = (a.nrows(), faer::get_global_parallelism());
    let (a, unit) = normalised(a)?;
    let (mut values, mut vectors) = (Matrix::zeros(n, 2), vectors.then(|| Matrix::zeros(n, n)));
    let scratch = evd::evd_scratch::<f64>(n, ComputeEigenvectors::No, ComputeEigenvectors::Yes, par, <_>::default());
    let (real, imaginary) = values.two_cols_mut(0, 1);
    let (real, imaginary) = (real.as_diagonal_mut(), imaginary.as_diagonal_mut());
    let (right, mut scratch) = (vectors.as_mut().map(Matrix::as_mut), MemBuffer::new(scratch));
    evd::evd_real(a.as_ref(), real, imaginary, None, right, par, MemStack::new(&mut scratch), <_>::default())
        .or(Err(Error::NoConvergence))?;
    let mut j = 0;
    while j < n {
        let imaginary = values[(j, 1)];
        if let Some(vectors) = &mut vectors {
            standardise(vectors, j, imaginary);
        }
        if imaginary != 0.0 {
            (values[(j, 1)], values[(j + 1, 1)]) = (imaginary.abs(), -imaginary.abs());
            j += 1;
        }
        j += 1;
    }
    Ok((values * Scale(unit), vectors))
}

/// Scales the vector that starts at column `j`, whose eigenvalue has this imaginary part, as [`eigen`] promises.
fn standardise(vectors: &mut Matrix, j: usize, imaginary: f64) {
    if imaginary == 0.0 {
        let length = vectors.col(j).norm_l2();
        return vectors.col_mut(j).iter_mut().for_each(|x| *x /= length);
    }
    let component = |i| c64::new(vectors[(i, j)], vectors[(i, j + 1)] * imaginary.signum());
    let vector: Vec<_> = (0..vectors.nrows()).map(component).collect();
    let largest = vector.iter().fold(vector[0], |best, &z| if z.norm() > best.norm() { z } else { best });
    let factor = largest.conj() / largest.norm() / vectors.get(.., j..j + 2).norm_l2();
    for (i, z) in vector.into_iter().map(|z| z * factor).enumerate() {
        (vectors[(i, j)], vectors[(i, j + 1)]) = (z.re, z.im);
    }
}

/// `U`, the singular values in falling order, and `V`. The matrices are square if `full`.
pub fn singular(a: &Matrix, full: bool) -> Result<(Matrix, Vec<f64>, Matrix)> {
    let (a, unit) = normalised(a)?;
    let svd = if full { a.svd() } else { a.thin_svd() }.or(Err(Error::NoConvergence))?;
    Ok((svd.U().to_owned(), scaled(svd.S(), unit), svd.V().to_owned()))
}
