//! Diagonals, triangles, and other ops on the rows and columns of a tensor.

use super::formulas::{ADDCMUL, CMUL, CSUB, MUL, RENORM, TRIANGLE};
use super::{apply, copy, counting, full, map, reduce_into, reshape, sum};
use crate::cpu::fused;
use crate::device::Reduction;
use crate::{Result, Tensor, ensure, invalid};

fn rows_and_columns(x: &Tensor) -> Result<(usize, usize)> {
    if let &[rows, columns] = x.sizes() {
        Ok((rows, columns))
    } else {
        Err(invalid!("expected a matrix, got {}", x.shape()))
    }
}

/// A view of the diagonal that is `k` above the main one.
pub fn diagonal(x: &Tensor, k: i64) -> Result<Tensor> {
    let (dim, skipped) = (usize::from(k > 0), k.unsigned_abs() as usize);
    rows_and_columns(x)?;
    ensure!(skipped < x.sizes()[dim], "out of range: a {} matrix has no diagonal {k}", x.shape());
    let rest = x.narrow(dim, skipped, x.sizes()[dim] - skipped)?;
    rest.restride(&[rest.sizes()[0].min(rest.sizes()[1])], &[x.strides()[0].saturating_add(x.strides()[1])])
}

/// A matrix's diagonal, or the matrix that has a vector for its diagonal.
pub fn diag(out: &mut Tensor, x: &Tensor, k: i64) -> Result<()> {
    let &[len] = x.sizes() else {
        let diagonal = diagonal(x, k)?;
        return reshape(out, &diagonal, diagonal.sizes());
    };
    let (x, side) = (x.duplicate()?, len.saturating_add(k.unsigned_abs() as usize));
    out.resize_on(x.device()?, &[side, side])?;
    full(out, &[side, side], 0.0)?;
    copy(&diagonal(out, k)?, &x)
}

pub fn trace(x: &Tensor) -> Result<f64> {
    sum(&diagonal(x, 0)?)
}

/// Keeps diagonal `k` and all that is above it, or below it, and zeroes the rest.
pub fn triangle(out: &mut Tensor, x: &Tensor, k: i64, upper: bool) -> Result<()> {
    let (rows, columns) = rows_and_columns(x)?;
    let k = k.clamp(-(rows as i64), columns as i64);
    if !x.kind().cuda && x.is_contiguous() && out.kind() == x.kind() {
        let before = |row: usize| (row as i64 + k + i64::from(!upper)).clamp(0, columns as i64) as usize;
        let kept = |row| if upper { before(row)..columns } else { 0..before(row) };
        out.resize(x.sizes())?;
        return out.write_contiguous(&[x], |out| {
            fused::keep_columns(&out.write()?, &x.read()?, &kept);
            Ok(())
        });
    }
    let first_columns = counting(x.device()?, k, 1, rows)?.along(0, x.sizes())?;
    let columns = counting(x.device()?, 0, 1, columns)?.along(1, x.sizes())?;
    let (low, high) = if upper { (&first_columns, &columns) } else { (&columns, &first_columns) };
    map(&TRIANGLE, out, &[x, low, high], &[])
}

/// Cross products along `dim`, by default the first of size 3.
pub fn cross(out: &mut Tensor, a: &Tensor, b: &Tensor, dim: Option<usize>) -> Result<()> {
    ensure!(a.sizes() == b.sizes(), "inconsistent tensor sizes, got {} and {}", a.shape(), b.shape());
    let dim = dim.or(a.sizes().iter().position(|&size| size == 3)).unwrap_or(0);
    ensure!(a.size(dim)? == 3, "expected vectors of size 3 along dimension {} of {}", dim + 1, a.shape());
    out.resize_on(a.device_with([b])?, a.sizes())?;
    out.write_contiguous(&[a, b], |out| {
        for axis in 0..3 {
            let part = |x: &Tensor, ahead: usize| x.select(dim, (axis + ahead) % 3);
            let result = part(out, 0)?;
            apply(&CMUL, &result, &[&part(a, 1)?, &part(b, 2)?], &[])?;
            apply(&ADDCMUL, &result, &[&result, &part(a, 2)?, &part(b, 1)?], &[-1.0])?;
        }
        Ok(())
    })
}

/// Scales down each slice along `dim` whose `p`-norm is above `limit`.
pub fn renorm(out: &mut Tensor, x: &Tensor, p: f64, dim: usize, limit: f64) -> Result<()> {
    ensure!(x.rank() > 1, "expected at least 2 dimensions, got {}", x.shape());
    ensure!(p > 0.0, "expected a positive norm, got {p}");
    let norms = x.sibling(&[x.size(dim)?])?;
    let (how, slices) = super::reduce::as_norm(&x.transpose(0, dim)?, p)?;
    reduce_into(how, &norms, None, &slices, 1)?;
    map(&RENORM, out, &[x, &norms.along(dim, x.sizes())?], &[limit])
}

/// `gain` times the squared distance from each slice of `a` to each slice of `b`.
pub fn squared_distances(out: &mut Tensor, a: &Tensor, b: &Tensor, gain: f64) -> Result<()> {
    let flat = |x: &Tensor| x.size(0).and_then(|rows| x.duplicate()?.view(&[rows, x.len() / rows]));
    let (a, b) = (flat(a)?, flat(b)?);
    ensure!(a.sizes()[1] == b.sizes()[1], "size mismatch, got rows of {} and {} elements", a.sizes()[1], b.sizes()[1]);
    out.resize_on(a.device_with([&b])?, &[a.sizes()[0], b.sizes()[0]])?;
    let gaps = b.sibling(b.sizes())?;
    for row in 0..a.sizes()[0] {
        apply(&CSUB, &gaps, &[&a.select(0, row)?.along(1, b.sizes())?, &b], &[1.0])?;
        apply(&CMUL, &gaps, &[&gaps, &gaps], &[])?;
        reduce_into(Reduction::Sum { divisor: 1.0 }, &out.select(0, row)?, None, &gaps, 1)?;
    }
    apply(&MUL, out, &[out], &[gain])
}
