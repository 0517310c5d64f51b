//! Tensors made from a rule.

use super::{copy, diagonal, fill};
use crate::{DType, Device, Family, Place, Result, Tensor, ensure};

pub fn full(out: &mut Tensor, sizes: &[usize], value: f64) -> Result<()> {
    out.resize(sizes)?;
    fill(out, value)
}

pub fn eye(out: &mut Tensor, rows: usize, columns: usize) -> Result<()> {
    ensure!(rows > 0 && columns > 0, "expected sizes of at least 1, got {rows}x{columns}");
    full(out, &[rows, columns], 0.0)?;
    fill(&diagonal(out, 0)?, 1.0)
}

/// A vector of `len` Longs, `step` apart.
pub fn counting(device: Device, first: i64, step: i64, len: usize) -> Result<Tensor> {
    let counted = Tensor::from_values(&[len], (0..).map(|i| first + i * step))?;
    if device.place() == Place::Host { Ok(counted) } else { counted.converted(DType::Long, device) }
}

/// Element `i` becomes `term(i)`. A tensor that has `len` elements keeps its sizes.
fn sequence(out: &mut Tensor, len: usize, term: impl Fn(f64) -> f64) -> Result<()> {
    let values = Tensor::from_values(&[len], (0..len).map(|i| term(i as f64)))?;
    if out.len() != len {
        out.resize(&[len])?;
    }
    copy(out, &values)
}

pub fn range(out: &mut Tensor, first: f64, last: f64, step: f64) -> Result<()> {
    let whole = Family::Integers.contains(out.dtype());
    let [first, last, step] = [first, last, step].map(|bound| if whole { bound.trunc() } else { bound });
    let steps = (last - first) / step;
    ensure!(step != 0.0 && steps >= 0.0, "cannot go from {first} to {last} in steps of {step}");
    sequence(out, (steps + 1.0) as usize, |i| first + i * step)
}

/// `scale` of `len` evenly spaced points from `first` to `last`.
pub fn spaced(out: &mut Tensor, first: f64, last: f64, len: usize, scale: fn(f64) -> f64) -> Result<()> {
    ensure!(len > 1 || (len == 1 && first == last), "invalid number of points: {len} from {first} to {last}");
    sequence(out, len, |i| scale(first + i * (last - first) / (len - 1).max(1) as f64))
}
