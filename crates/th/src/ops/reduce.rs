//! Reductions of a whole tensor to a number, and of one dimension to size 1.

use super::formulas::{ABS, CHALF_SUB, CSUB, HALF_SUB};
use super::{Recorder, copy, mapped};
use crate::device::Reduction;
use crate::exec::Views;
use crate::{DType, Dims, Result, Tensor, ensure};

const SUM: Reduction = Reduction::Sum { divisor: 1.0 };

/// Reduces all but the first `kept` dimensions of `x` into `out`, which has its size already.
pub fn reduce_into(how: Reduction, out: &Tensor, positions: Option<&Tensor>, x: &Tensor, kept: usize) -> Result<()> {
    let device = x.device_with([out].into_iter().chain(positions))?;
    if x.format().nhwc.is_some() && positions.is_none() {
        // Neighbouring threads should take neighbouring groups.
        if let Some(order) = x.stored()?.1.memory_order(kept) {
            let (x, back): (_, Dims) =
                (x.permute(&order)?, (0..kept).flat_map(|dim| order.iter().position(|&at| at == dim)).collect());
            let results = out.sibling(&x.sizes()[..kept])?;
            reduce_into(how, &results, None, &x, kept)?;
            return copy(out, &results.permute(&back)?);
        }
    }
    out.write_contiguous(&[x], |out| {
        let run = |positions: Option<&Tensor>| {
            let mut op = Recorder::new(device);
            let (x, out) = (op.read_stored(x)?, op.overwrite(out)?);
            let positions = positions.map(|positions| op.overwrite(positions)).transpose()?;
            op.run(0, move |views: &Views| {
                device.reduce(how, &views[out], positions.map(|slot| &views[slot]), &views[x], kept)
            })
        };
        match positions {
            Some(positions) => positions.write_contiguous(&[x, out], |positions| run(Some(positions))),
            None => run(None),
        }
    })
}

/// Reduces a dimension to size 1. For Min and Max, `positions` gets where each value was.
pub fn reduce_dim(
    how: Reduction,
    out: &mut Tensor,
    mut positions: Option<&mut Tensor>,
    x: &Tensor,
    dim: usize,
) -> Result<()> {
    let source = x.with_last(dim)?;
    let sizes = x.sizes_with(dim, 1)?;
    for result in [Some(&mut *out), positions.as_deref_mut()].into_iter().flatten() {
        result.resize_on(x.device()?, &sizes)?;
    }
    reduce_into(how, out, positions.as_deref(), &source, x.rank() - 1)
}

/// Reduces every element; an empty tensor gives `empty`, or an error if there is none.
fn total(how: Reduction, x: &Tensor, empty: Option<f64>) -> Result<f64> {
    if let (true, Some(value)) = (x.is_empty(), empty) {
        return Ok(value);
    }
    ensure!(!x.is_empty(), "the tensor is empty");
    let out = Tensor::new(DType::Double, x.device()?, &[1])?;
    reduce_into(how, &out, None, x, 0)?;
    out.item()
}

pub fn sum(x: &Tensor) -> Result<f64> {
    total(SUM, x, Some(0.0))
}

pub fn sum_dim(out: &mut Tensor, x: &Tensor, dim: usize) -> Result<()> {
    reduce_dim(SUM, out, None, x, dim)
}

pub fn product(x: &Tensor) -> Result<f64> {
    total(Reduction::Product, x, Some(1.0))
}

/// The value that Min or Max picks.
pub fn extreme(how: Reduction, x: &Tensor) -> Result<f64> {
    total(how, x, None)
}

pub fn mean(x: &Tensor) -> Result<f64> {
    total(Reduction::Sum { divisor: x.len() as f64 }, x, None)
}

pub fn mean_dim(out: &mut Tensor, x: &Tensor, dim: usize) -> Result<()> {
    reduce_dim(Reduction::Sum { divisor: x.size(dim)? as f64 }, out, None, x, dim)
}

/// The reduction that gives the `p`-norm, and the tensor to apply it to.
pub(super) fn as_norm(x: &Tensor, p: f64) -> Result<(Reduction, Tensor)> {
    if p.is_infinite() {
        return Ok((if p > 0.0 { Reduction::Max } else { Reduction::Min }, mapped(&ABS, &[x], &[])?));
    }
    Ok((Reduction::Powers { p, divisor: 1.0, root: if p == 0.0 { 1.0 } else { p.recip() } }, x.clone()))
}

pub fn norm(x: &Tensor, p: f64) -> Result<f64> {
    let (how, x) = as_norm(x, p)?;
    total(how, &x, Some(0.0))
}

pub fn norm_dim(out: &mut Tensor, x: &Tensor, p: f64, dim: usize) -> Result<()> {
    let (how, x) = as_norm(x, p)?;
    reduce_dim(how, out, None, &x, dim)
}

pub fn dist(a: &Tensor, b: &Tensor, p: f64) -> Result<f64> {
    norm(&mapped(&CSUB, &[a, b], &[1.0])?, p)
}

/// A measure of spread, as the power of the variance that it is.
#[derive(Clone, Copy)]
pub struct Spread(f64);

impl Spread {
    pub const VARIANCE: Self = Self(1.0);
    pub const DEVIATION: Self = Self(0.5);

    /// For half of each distance from the mean: a whole one may be beyond the largest float.
    fn of_centred(self, count: usize, biased: bool) -> Reduction {
        Reduction::Powers { p: 2.0, divisor: (count - usize::from(!biased)) as f64 / 4.0, root: self.0 }
    }

    pub fn total(self, x: &Tensor, biased: bool) -> Result<f64> {
        let centred = mapped(&HALF_SUB, &[&x.widened()?], &[mean(x)?])?;
        let (count, variance) = (x.len() as f64, total(Self::VARIANCE.of_centred(x.len(), true), &centred, None)?);
        // A float could not hold the mean exactly, and the rest of it is no part of the spread.
        let rest = if x.dtype() == DType::Double { 0.0 } else { 2.0 * mean(&centred)? };
        Ok(((variance - rest * rest).abs() * count / (count - f64::from(!biased))).powf(self.0))
    }

    pub fn along(self, out: &mut Tensor, x: &Tensor, dim: usize, biased: bool) -> Result<()> {
        let x = &x.widened()?;
        let mut means = Tensor::empty(x.kind());
        mean_dim(&mut means, x, dim)?;
        let centred = mapped(&CHALF_SUB, &[x, &means.expand(x.sizes())?], &[])?;
        reduce_dim(self.of_centred(x.size(dim)?, biased), out, None, &centred, dim)
    }
}
