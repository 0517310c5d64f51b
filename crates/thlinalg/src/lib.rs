//! Dense factorisations and solvers, on faer, with results laid out as LAPACK lays them out.
//!
//! Nothing that is public here is generic or knows of tensors, so faer's algorithms are compiled once, and not again when
//! `th` changes. Spectra are computed in doubles, and the rest in either [`Real`] type. Callers have checked that sizes
//! agree and are at least 1.

mod cholesky;
mod householder;
mod solve;
mod spectrum;

pub use householder::Reflections;
pub use spectrum::*;

use std::ops::{Div, DivAssign, Mul, Neg, Sub};

pub type Matrix<T = f64> = faer::Mat<T>;
pub type Result<T> = std::result::Result<T, Error>;

/// Declares [`Real`], whose functions are those of the same names in the given modules.
macro_rules! routines {
    ($($module:ident::$name:ident($($parameter:ident: $type:ty),+) -> $result:ty;)+) => {
        pub trait Real: faer::traits::RealField + Copy + Into<f64> + DivAssign
            + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self> + Neg<Output = Self>
        {
            fn nearest(value: f64) -> Self;
            $(fn $name($($parameter: $type),+) -> $result;)+
        }
        routines!(@ f32; $($module::$name($($parameter: $type),+) -> $result;)+);
        routines!(@ f64; $($module::$name($($parameter: $type),+) -> $result;)+);
    };
    (@ $real:ty; $($module:ident::$name:ident($($parameter:ident: $type:ty),+) -> $result:ty;)+) => {
        impl Real for $real {
            fn nearest(value: f64) -> Self { value as _ }
            $(fn $name($($parameter: $type),+) -> $result { $module::$name($($parameter),+) })+
        }
    };
}

routines! {
    cholesky::cholesky(a: Matrix<Self>) -> Result<Matrix<Self>>;
    cholesky::cholesky_inverse(lower: &Matrix<Self>) -> Result<Matrix<Self>>;
    cholesky::cholesky_pivoted(a: &Matrix<Self>, least: Option<f64>) -> Result<(Matrix<Self>, Vec<usize>)>;
    householder::geqrf(a: Matrix<Self>) -> Reflections<Self>;
    householder::ormqr(qr: &Reflections<Self>, b: Matrix<Self>, transposed: bool) -> Matrix<Self>;
    householder::orgqr(qr: &Reflections<Self>) -> Matrix<Self>;
    householder::least_squares(a: Matrix<Self>, b: Matrix<Self>) -> Result<[Matrix<Self>; 2]>;
    solve::solve(a: Matrix<Self>, b: Matrix<Self>) -> Result<[Matrix<Self>; 2]>;
    solve::inverse(a: Matrix<Self>) -> Result<Matrix<Self>>;
    solve::solve_triangular(a: &Matrix<Self>, b: Matrix<Self>, how: Triangular) -> Result<Matrix<Self>>;
}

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
    fn as_lower<T>(self, a: &Matrix<T>) -> faer::MatRef<'_, T> {
        if self == Self::Lower { a.as_ref() } else { a.transpose() }
    }

    /// The symmetric matrix that this half describes.
    fn mirror(self, a: &Matrix) -> Matrix {
        let lower = self.as_lower(a);
        Matrix::from_fn(a.nrows(), a.ncols(), |i, j| lower[(i.max(j), i.min(j))])
    }
}

/// Which part of a matrix is solved with. A `unit` diagonal is not read.
#[derive(Clone, Copy)]
pub struct Triangular {
    pub half: Triangle,
    pub transposed: bool,
    pub unit: bool,
}

/// Sets how many threads the calls that follow may use.
pub fn use_threads(count: usize) {
    faer::set_global_parallelism(if count > 1 { faer::Par::rayon(count) } else { faer::Par::Seq });
}
