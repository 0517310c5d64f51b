//! Dense factorisations and solvers, on faer, with results laid out as LAPACK lays them out.
//!
//! Nothing here is generic or knows of tensors, so faer's algorithms are compiled once, for doubles,
//! and not again when `th` changes. Callers have checked that sizes agree and are at least 1.

mod cholesky;
mod householder;
mod solve;
mod spectrum;

pub use cholesky::*;
pub use householder::*;
pub use solve::*;
pub use spectrum::*;

pub type Matrix = faer::Mat<f64>;
pub type Result<T> = std::result::Result<T, Error>;

/// Positions count from 1.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the matrix is singular: diagonal element {0} of its triangular factor is zero")]
    Singular(usize),
    #[error("the leading minor of order {0} is not positive definite")]
    Indefinite(usize),
    #[error("the matrix is rank deficient or not positive semidefinite: its rank appears to be {0}")]
    RankDeficient(usize),
    #[error("the matrix holds a NaN or an infinity")]
    NotFinite,
    #[error("the iteration did not converge")]
    NoConvergence,
}

/// The half of a square matrix that is read or written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Triangle {
    Upper,
    Lower,
}

impl Triangle {
    /// The view in which this half is the lower one. Doing it twice changes nothing.
    fn as_lower(self, a: &Matrix) -> faer::MatRef<'_, f64> {
        if self == Self::Lower { a.as_ref() } else { a.transpose() }
    }

    /// The symmetric matrix that this half describes.
    fn mirror(self, a: &Matrix) -> Matrix {
        let lower = self.as_lower(a);
        Matrix::from_fn(a.nrows(), a.ncols(), |i, j| lower[(i.max(j), i.min(j))])
    }
}

/// Sets how many threads the calls that follow may use.
pub fn use_threads(count: usize) {
    faer::set_global_parallelism(if count > 1 { faer::Par::rayon(count) } else { faer::Par::Seq });
}
