//! Tensors made from a rule.

use super::formulas::{ADD, DIV, POW_OF};
use super::{apply, copy, diagonal, fill};
use crate::cpu::fused::tabulate;
use crate::{DType, Device, Family, Result, Tensor, ensure};

pub fn full(out: &mut Tensor, sizes: &[usize], value: f64) -> Result<()> {
    out.resize(sizes)?;
    fill(out, value)
}

pub fn eye(out: &mut Tensor, rows: usize, columns: usize) -> Result<()> {
    ensure!(rows > 0 && columns > 0, "expected sizes of at least 1, got {rows}x{columns}");
    full(out, &[rows, columns], 0.0)?;
    fill(&diagonal(out, 0)?, 1.0)
}

fn arange(dtype: DType, device: Device, first: f64, step: f64, len: usize) -> Result<Tensor> {
    let values = Tensor::new(dtype, device, &[len])?;
    if len > 0 {
        device.arange(&values.write()?, first, step)?;
    }
    Ok(values)
}

/// A vector of `len` Longs, `step` apart.
pub fn counting(device: Device, first: i64, step: i64, len: usize) -> Result<Tensor> {
    arange(DType::Long, device, first as f64, step as f64, len)
}

/// A tensor that has as many elements as `values` keeps its sizes.
fn assign(out: &mut Tensor, values: &Tensor) -> Result<()> {
    if out.len() != values.len() {
        out.resize(values.sizes())?;
    }
    copy(out, values)
}

pub fn range(out: &mut Tensor, first: f64, last: f64, step: f64) -> Result<()> {
    let whole = Family::Integers.contains(out.dtype());
    let [first, last, step] = [first, last, step].map(|bound| if whole { bound.trunc() } else { bound });
    let steps = (last - first) / step;
    ensure!(step != 0.0 && steps >= 0.0, "cannot go from {first} to {last} in steps of {step}");
    assign(out, &arange(out.dtype(), out.device()?, first, step, (steps + 1.0) as usize)?)
}

/// `len` evenly spaced points from `first` to `last`, or the powers of `base` that they are the exponents of.
pub fn spaced(out: &mut Tensor, first: f64, last: f64, len: usize, base: Option<f64>) -> Result<()> {
    ensure!(len > 1 || (len == 1 && first == last), "invalid number of points: {len} from {first} to {last}");
    let (span, gaps) = (last - first, (len - 1).max(1) as f64);
    if !out.kind().cuda && (base.is_none() || out.dtype() == DType::Float) {
        if out.len() != len {
            out.resize(&[len])?;
        }
        let point = move |at: f64| at * span / gaps + first;
        // In doubles, `exp` is exact enough for a float, and faster than `powf`.
        return out.write_contiguous(&[], |out| match base.map(f64::ln) {
            Some(rate) => tabulate(&out.write()?, move |at| (point(at) * rate).exp()),
            None => tabulate(&out.write()?, point),
        });
    }
    let points = arange(DType::Double, out.device()?, 0.0, span, len)?;
    apply(&DIV, &points, &[&points], &[gaps])?;
    apply(&ADD, &points, &[&points], &[first])?;
    base.map_or(Ok(()), |base| apply(&POW_OF, &points, &[&points], &[base]))?;
    assign(out, &points)
}
