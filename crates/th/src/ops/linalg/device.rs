//! The factorisations that cutorch had, for a device with a [`Solver`] of its own. Sizes have been checked.

use super::results::store;
use crate::device::Solver;
use crate::ops::{self, Product, copy, diagonal, triangle};
use crate::{Result, Tensor};
use thlinalg::Error::{self, Indefinite, NoConvergence, Singular};
use thlinalg::Triangle;

/// Turns LAPACK's `info` into the error that it stands for.
fn check_info(info: Result<usize>, failure: impl FnOnce(usize) -> Error) -> Result<()> {
    match info? {
        0 => Ok(()),
        position => Err(failure(position).into()),
    }
}

/// A contiguous, column-major matrix like `x`.
fn new_column_major(x: &Tensor, rows: usize, columns: usize) -> Result<Tensor> {
    x.sibling(&[columns, rows])?.transpose(0, 1)
}

/// A contiguous, column-major copy, which a solver may overwrite. A vector becomes one column.
fn column_major_copy(x: &Tensor) -> Result<Tensor> {
    let matrix = new_column_major(x, x.sizes()[0], x.size(1).unwrap_or(1))?;
    copy(&matrix, x).map(|()| matrix)
}

fn identity(like: &Tensor) -> Result<Tensor> {
    let matrix = new_column_major(like, like.sizes()[0], like.sizes()[0])?;
    ops::fill(&matrix, 0.0)?;
    ops::fill(&diagonal(&matrix, 0)?, 1.0).map(|()| matrix)
}

/// cuSOLVER's iterations may never end on a NaN.
fn finite(a: &Tensor) -> Result<Tensor> {
    if ops::norm(a, f64::INFINITY)?.is_finite() { column_major_copy(a) } else { Err(Error::NotFinite.into()) }
}

fn product(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let mut out = Tensor::empty(a.kind());
    Product::MatrixMatrix.run(&mut out, None, 1.0, a, b).map(|()| out)
}

#[derive(Clone, Copy)]
pub struct OnDevice(&'static dyn Solver);

impl OnDevice {
    /// For operands on one device that has a solver.
    pub fn of(a: &Tensor, others: &[&Tensor]) -> Result<Option<Self>> {
        Ok(a.device_with(others.iter().copied())?.solver().map(Self))
    }

    /// The solution, and the LU factors.
    fn solve(self, a: &Tensor, b: &Tensor) -> Result<(Tensor, Tensor)> {
        let (lu, x) = (column_major_copy(a)?, column_major_copy(b)?);
        check_info(self.0.gesv(&lu.write()?, &x.write()?), Singular).map(|()| (x, lu))
    }

    pub fn gesv(self, x: &mut Tensor, lu: &mut Tensor, b: &Tensor, a: &Tensor) -> Result<()> {
        let (solution, factors) = self.solve(a, b)?;
        store(x, &solution).and_then(|()| store(lu, &factors))
    }

    pub fn inverse(self, out: &mut Tensor, a: &Tensor) -> Result<()> {
        store(out, &self.solve(a, &identity(a)?)?.0)
    }

    /// Q, R, and the Householder reflectors that they came from.
    fn factor(self, a: &Tensor) -> Result<[Tensor; 3]> {
        let (reflectors, rank) = (column_major_copy(a)?, a.sizes()[0].min(a.sizes()[1]));
        let (scales, mut r) = (a.sibling(&[rank])?.write()?, Tensor::empty(a.kind()));
        self.0.geqrf(&reflectors.write()?, &scales)?;
        triangle(&mut r, &reflectors.narrow(0, 0, rank)?, 0, true)?;
        let q = column_major_copy(&reflectors.narrow(1, 0, rank)?)?;
        self.0.orgqr(&q.write()?, &scales).map(|_| [q, r, reflectors])
    }

    pub fn qr(self, q: &mut Tensor, r: &mut Tensor, a: &Tensor) -> Result<()> {
        let factors = self.factor(a)?;
        store(q, &factors[0]).and_then(|()| store(r, &factors[1]))
    }

    pub fn gels(self, x: &mut Tensor, qr: &mut Tensor, b: &Tensor, a: &Tensor) -> Result<()> {
        let (b, rows, columns) = (column_major_copy(b)?, a.sizes()[0], a.sizes()[1]);
        if rows < columns {
            let [q, r, reflectors] = self.factor(&a.transpose(0, 1)?)?;
            store(x, &column_major_copy(&product(&q, &self.solve(&r.transpose(0, 1)?, &b)?.0)?)?)?;
            return store(qr, &column_major_copy(&reflectors.transpose(0, 1)?)?);
        }
        let [q, r, reflectors] = self.factor(a)?;
        store(x, &self.solve(&r, &product(&q.transpose(0, 1)?, &b)?)?.0).and_then(|()| store(qr, &reflectors))
    }

    pub fn potrf(self, out: &mut Tensor, a: &Tensor, half: Triangle) -> Result<()> {
        let factor = column_major_copy(a)?;
        check_info(self.0.potrf(&factor.write()?, half), Indefinite)?;
        triangle(&mut factor.clone(), &factor, 0, half == Triangle::Upper)?;
        store(out, &factor)
    }

    /// With no `b`, the inverse.
    pub fn potrs(self, out: &mut Tensor, b: Option<&Tensor>, factor: &Tensor, half: Triangle) -> Result<()> {
        // The solver itself would divide by a zero. The diagonal leaves the device only to say where that is.
        let pivots = diagonal(factor, 0)?;
        if ops::norm(&pivots, f64::NEG_INFINITY)? == 0.0 {
            return Err(Singular(1 + pivots.to_vec::<f64>()?.iter().take_while(|&&x| x != 0.0).count()).into());
        }
        let x = b.map_or_else(|| identity(factor), column_major_copy)?;
        check_info(self.0.potrs(&column_major_copy(factor)?.read()?, &x.write()?, half), Singular)?;
        store(out, &x)
    }

    pub fn symeig(
        self,
        values: &mut Tensor,
        vectors: &mut Tensor,
        a: &Tensor,
        wanted: bool,
        half: Triangle,
    ) -> Result<()> {
        let (basis, spectrum) = (finite(a)?, a.sibling(&a.sizes()[..1])?);
        check_info(self.0.syev(&basis.write()?, &spectrum.write()?, half, wanted), |_| NoConvergence)?;
        store(vectors, &if wanted { basis } else { column_major_copy(a)? }).and_then(|()| store(values, &spectrum))
    }

    pub fn eig(self, values: &mut Tensor, vectors: &mut Tensor, a: &Tensor, wanted: bool) -> Result<()> {
        let side = a.sizes()[0];
        let (spectrum, basis) = (a.sibling(&[side, 2])?, wanted.then(|| new_column_major(a, side, side)).transpose()?);
        let view = basis.as_ref().map(Tensor::write).transpose()?;
        check_info(self.0.geev(&finite(a)?.write()?, &spectrum.write()?, view.as_ref()), |_| NoConvergence)?;
        store(values, &spectrum).and_then(|()| basis.map_or(Ok(()), |basis| store(vectors, &basis)))
    }

    pub fn svd(self, u: &mut Tensor, s: &mut Tensor, v: &mut Tensor, a: &Tensor, full: bool) -> Result<()> {
        let (rows, columns) = (a.sizes()[0], a.sizes()[1]);
        if rows < columns {
            return self.svd(v, s, u, &a.transpose(0, 1)?, full);
        }
        let (left, right) =
            (new_column_major(a, rows, if full { rows } else { columns })?, new_column_major(a, columns, columns)?);
        let values = a.sibling(&[columns])?;
        check_info(self.0.gesvd(&finite(a)?.write()?, &left.write()?, &values.write()?, &right.write()?), |_| {
            NoConvergence
        })?;
        store(u, &left)?;
        store(s, &values)?;
        store(v, &right.transpose(0, 1)?)
    }
}
