//! LAPACK's functions, on floats. On the host [`thlinalg`] does the work; a GPU's own solver does those that
//! cutorch had.
//!
//! Matrices come back column-major, as they did from LAPACK. A vector on the right of an equation counts as one column.

mod device;
mod results;

use super::copy;
use crate::{Element, Error, Family, Layout, Result, Tensor, cpu, ensure, invalid, with_dtype};
use device::OnDevice;
use results::{fit, store};
use thlinalg::{Matrix, Real, Reflections};
pub use thlinalg::{Triangle, Triangular};

/// The most that a factorisation holds at once, in copies of its largest matrix.
const WORKSPACE: usize = 8;
/// Matrices go to and from faer through copies of so many columns, which stay in the cache and cost no fresh pages.
const STRIP: usize = 32;
/// Matrices with fewer elements are factored on one thread.
const PARALLEL_FROM: usize = 1 << 16;

impl From<thlinalg::Error> for Error {
    fn from(error: thlinalg::Error) -> Self {
        invalid!("{error}")
    }
}

/// faer aborts when it cannot allocate, so the memory is asked for, untouched, beforehand.
fn reserve(rows: usize, columns: usize) -> Result<()> {
    crate::reserved::<f64>(rows.saturating_mul(columns).saturating_mul(WORKSPACE)).map(drop)
}

/// Checks a matrix, and the right side `b` of `a x = b`. Gives their device's own solver, if it has one.
fn check(a: &Tensor, b: Option<&Tensor>) -> Result<Option<OnDevice>> {
    Family::Floats.check(a.dtype())?;
    ensure!(a.rank() == 2, "expected a matrix, got {}", a.shape());
    if let Some(b) = b {
        ensure!(matches!(b.rank(), 1 | 2), "expected a matrix, got {}", b.shape());
        let (rows, wanted) = (b.sizes()[0], a.sizes()[0]);
        ensure!(rows == wanted, "size mismatch, expected equal numbers of rows, got {} and {}", b.shape(), a.shape());
    }
    OnDevice::of(a, b.as_slice())
}

fn check_square(a: &Tensor, b: Option<&Tensor>) -> Result<Option<OnDevice>> {
    ensure!(a.rank() == 2 && a.sizes()[0] == a.sizes()[1], "expected a square matrix, got {}", a.shape());
    check(a, b)
}

fn matrix<T: Real + Element>(x: &Tensor) -> Result<Matrix<T>> {
    check(x, None)?;
    let (rows, columns) = (x.sizes()[0], x.sizes()[1]);
    reserve(rows, columns)?;
    thlinalg::use_threads(if x.len() < PARALLEL_FROM { 1 } else { cpu::threads::count() });
    let mut matrix = Matrix::zeros(rows, columns);
    for first in (0..columns).step_by(STRIP) {
        let strip = x.narrow(1, first, STRIP.min(columns - first))?.transpose(0, 1)?;
        for (j, cells) in (first..).zip(strip.converted(T::DTYPE, cpu::HOST)?.read()?.cells::<T>().chunks(rows)) {
            matrix.col_as_slice_mut(j).iter_mut().zip(cells).for_each(|(value, cell)| *value = cell.get());
        }
    }
    Ok(matrix)
}

fn square<T: Real + Element>(x: &Tensor) -> Result<Matrix<T>> {
    check_square(x, None).and_then(|_| matrix(x))
}

/// The right side of `a x = b`.
fn right_side<T: Real + Element>(b: &Tensor, a: &Tensor) -> Result<Matrix<T>> {
    check(a, Some(b))?;
    if b.rank() == 1 { matrix(&b.unsqueeze(1)?) } else { matrix(b) }
}

fn reflections<T: Real + Element>(packed: &Tensor, scales: &Tensor) -> Result<Reflections<T>> {
    ensure!(
        scales.rank() == 1 && packed.sizes().iter().all(|&size| scales.len() <= size),
        "size mismatch, a {} matrix cannot hold reflections for {} scales",
        packed.shape(),
        scales.shape()
    );
    Ok(Reflections { packed: matrix(packed)?, scales: scales.to_vec()? })
}

fn store_vector<T: Element>(out: &mut Tensor, values: &[T]) -> Result<()> {
    store(out, &Tensor::from_values(&[values.len()], values.iter().copied())?)
}

fn fit_columns(out: &mut Tensor, (rows, columns): (usize, usize)) -> Result<()> {
    fit(out, out.device()?, Layout::strided(&[rows, columns], &[1, rows])?)
}

/// Into a tensor that has the sizes already.
fn write<T: Element>(out: &Tensor, values: &Matrix<T>) -> Result<()> {
    let (rows, columns) = values.shape();
    for first in (0..columns).step_by(STRIP) {
        let strip = Tensor::new(T::DTYPE, cpu::HOST, &[STRIP.min(columns - first), rows])?;
        for (j, cells) in (first..).zip(strip.write()?.cells().chunks(rows)) {
            cells.iter().zip(values.col_as_slice(j)).for_each(|(cell, &value)| cell.set(value));
        }
        copy(&out.narrow(1, first, strip.sizes()[0])?.transpose(0, 1)?, &strip)?;
    }
    Ok(())
}

fn store_columns<T: Element>(out: &mut Tensor, values: &Matrix<T>) -> Result<()> {
    fit_columns(out, values.shape()).and_then(|()| write(out, values))
}

fn store_rows<T: Element>(out: &mut Tensor, values: &Matrix<T>) -> Result<()> {
    fit(out, out.device()?, Layout::contiguous(&[values.nrows(), values.ncols()])?).and_then(|()| write(out, values))
}

/// The view of a square matrix in which `half` is the lower one. Doing it twice changes nothing.
fn as_lower(a: &Tensor, half: Triangle) -> Result<Tensor> {
    if half == Triangle::Upper { a.transpose(0, 1) } else { Ok(a.clone()) }
}

fn store_factor<T: Element>(out: &mut Tensor, lower: Matrix<T>, half: Triangle) -> Result<()> {
    fit_columns(out, lower.shape()).and_then(|()| write(&as_lower(out, half)?, &lower))
}

pub fn gesv(x: &mut Tensor, lu: &mut Tensor, b: &Tensor, a: &Tensor) -> Result<()> {
    if let Some(device) = check_square(a, Some(b))? {
        return device.gesv(x, lu, b, a);
    }
    with_dtype!(Floats, a.dtype(), T => {
        let [solution, factors] = T::solve(matrix(a)?, right_side(b, a)?)?;
        store_columns(x, &solution).and_then(|()| store_columns(lu, &factors))
    })
}

pub fn gels(x: &mut Tensor, qr: &mut Tensor, b: &Tensor, a: &Tensor) -> Result<()> {
    if let Some(device) = check(a, Some(b))? {
        return device.gels(x, qr, b, a);
    }
    with_dtype!(Floats, a.dtype(), T => {
        let (a, b) = (matrix(a)?, right_side(b, a)?);
        reserve(a.ncols(), b.ncols())?;
        let [solution, factors] = T::least_squares(a, b)?;
        store_columns(x, &solution).and_then(|()| store_columns(qr, &factors))
    })
}

pub fn trtrs(x: &mut Tensor, a_again: &mut Tensor, b: &Tensor, a: &Tensor, how: Triangular) -> Result<()> {
    with_dtype!(Floats, a.dtype(), T => {
        let (a, b) = (square(a)?, right_side(b, a)?);
        store_columns(x, &T::solve_triangular(&a, b, how)?).and_then(|()| store_columns(a_again, &a))
    })
}

pub fn inverse(out: &mut Tensor, a: &Tensor) -> Result<()> {
    if let Some(device) = check_square(a, None)? {
        return device.inverse(out, a);
    }
    with_dtype!(Floats, a.dtype(), T => store_columns(out, &T::inverse(matrix(a)?)?))
}

pub fn potrf(out: &mut Tensor, a: &Tensor, half: Triangle) -> Result<()> {
    if let Some(device) = check_square(a, None)? {
        return device.potrf(out, a, half);
    }
    with_dtype!(Floats, a.dtype(), T => store_factor(out, T::cholesky(matrix(&as_lower(a, half)?)?)?, half))
}

pub fn potrs(out: &mut Tensor, b: &Tensor, factor: &Tensor, half: Triangle) -> Result<()> {
    if let Some(device) = check_square(factor, Some(b))? {
        return device.potrs(out, Some(b), factor, half);
    }
    let with = |first: Triangle| Triangular { half, transposed: half == first, unit: false };
    with_dtype!(Floats, factor.dtype(), T => {
        let (b, factor) = (right_side(b, factor)?, matrix(factor)?);
        let halfway = T::solve_triangular(&factor, b, with(Triangle::Upper))?;
        store_columns(out, &T::solve_triangular(&factor, halfway, with(Triangle::Lower))?)
    })
}

pub fn potri(out: &mut Tensor, factor: &Tensor, half: Triangle) -> Result<()> {
    if let Some(device) = check_square(factor, None)? {
        return device.potrs(out, None, factor, half);
    }
    with_dtype!(Floats, factor.dtype(), T => {
        let inverse = T::cholesky_inverse(&matrix(&as_lower(factor, half)?)?)?;
        store_columns(out, &inverse)
    })
}

/// A negative `tolerance` asks for the default.
pub fn pstrf(out: &mut Tensor, order: &mut Tensor, a: &Tensor, half: Triangle, tolerance: f64) -> Result<()> {
    check_square(a, None)?;
    with_dtype!(Floats, a.dtype(), T => {
        let (lower, pivots) = T::cholesky_pivoted(&matrix(&as_lower(a, half)?)?, (tolerance >= 0.0).then_some(tolerance))?;
        store_factor(out, lower, half)?;
        store_vector(order, &Vec::from_iter(pivots.iter().map(|&pivot| pivot as i64 + 1)))
    })
}

/// Unless they are `wanted`, `vectors` gets a copy of `a`.
pub fn symeig(values: &mut Tensor, vectors: &mut Tensor, a: &Tensor, wanted: bool, half: Triangle) -> Result<()> {
    if let Some(device) = check_square(a, None)? {
        return device.symeig(values, vectors, a, wanted, half);
    }
    let a = square(a)?;
    let (spectrum, basis) = thlinalg::symmetric_eigen(&a, half, wanted)?;
    store_vector(values, &spectrum).and_then(|()| store_columns(vectors, &basis.unwrap_or(a)))
}

/// Unless they are `wanted`, `vectors` is left as it is.
pub fn eig(values: &mut Tensor, vectors: &mut Tensor, a: &Tensor, wanted: bool) -> Result<()> {
    if let Some(device) = check_square(a, None)? {
        return device.eig(values, vectors, a, wanted);
    }
    let (spectrum, basis) = thlinalg::eigen(&square(a)?, wanted)?;
    store_rows(values, &spectrum).and_then(|()| basis.map_or(Ok(()), |basis| store_columns(vectors, &basis)))
}

pub fn svd(u: &mut Tensor, s: &mut Tensor, v: &mut Tensor, a: &Tensor, full: bool) -> Result<()> {
    if let Some(device) = check(a, None)? {
        return device.svd(u, s, v, a, full);
    }
    let a = matrix(a)?;
    if full {
        let side = a.nrows().max(a.ncols());
        reserve(side, side)?;
    }
    let (left, values, right) = thlinalg::singular(&a, full)?;
    store_columns(u, &left)?;
    store_vector(s, &values)?;
    store_rows(v, &right)
}

pub fn qr(q: &mut Tensor, r: &mut Tensor, a: &Tensor) -> Result<()> {
    if let Some(device) = check(a, None)? {
        return device.qr(q, r, a);
    }
    with_dtype!(Floats, a.dtype(), T => {
        let mut factors = T::geqrf(matrix(a)?);
        store_columns(q, &T::orgqr(&factors))?;
        let (count, packed) = (factors.scales.len(), &mut factors.packed);
        packed.truncate(count, packed.ncols());
        (0..count).for_each(|j| packed.col_as_slice_mut(j)[j + 1..].fill(0.0));
        store_rows(r, packed)
    })
}

pub fn geqrf(packed: &mut Tensor, scales: &mut Tensor, a: &Tensor) -> Result<()> {
    with_dtype!(Floats, a.dtype(), T => {
        let factors = T::geqrf(matrix(a)?);
        store_columns(packed, &factors.packed).and_then(|()| store_vector(scales, &factors.scales))
    })
}

/// `packed`, with a column of `Q` in place of each reflection.
pub fn orgqr(out: &mut Tensor, packed: &Tensor, scales: &Tensor) -> Result<()> {
    with_dtype!(Floats, packed.dtype(), T => {
        let factors = reflections(packed, scales)?;
        store_columns(out, &factors.packed)?;
        write(&out.narrow(1, 0, scales.len())?, &T::orgqr(&factors))
    })
}

/// Multiplies `c` by `Q` or its transpose, which stands on the `left` or on the right.
pub fn ormqr(out: &mut Tensor, qr: [&Tensor; 2], c: &Tensor, left: bool, transposed: bool) -> Result<()> {
    with_dtype!(Floats, c.dtype(), T => {
        let factors = reflections(qr[0], qr[1])?;
        if left {
            return store_columns(out, &T::ormqr(&factors, right_side(c, qr[0])?, transposed));
        }
        let flipped = T::ormqr(&factors, right_side(&c.transpose(0, 1)?, qr[0])?, !transposed);
        fit_columns(out, (flipped.ncols(), flipped.nrows())).and_then(|()| write(&out.transpose(0, 1)?, &flipped))
    })
}
