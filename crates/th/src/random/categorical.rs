//! Multinomial sampling of classes, counted from 1. A class of weight zero is never drawn.

use super::distribution::{check_classes, check_weight};
use super::sample::assign;
use super::{Generator, cuda};
use crate::{DType, Element, Result, Tensor, ViewMut, cpu, ensure, ops, with_dtype};
use std::cell::Cell;

/// A contiguous copy, in doubles, that may be changed.
fn doubles(tensor: &Tensor) -> Result<ViewMut> {
    tensor.converted(DType::Double, cpu::HOST)?.write()
}

/// Checks that `needed` different classes can be drawn, and returns the sum of the weights.
fn total_of(weights: &[Cell<f64>], needed: usize) -> Result<f64> {
    let weights = weights.iter().map(Cell::get);
    weights.clone().try_for_each(check_weight)?;
    let (total, possible) = (weights.clone().sum::<f64>(), weights.filter(|&weight| weight > 0.0).count());
    ensure!(total > 0.0 && total.is_finite(), "invalid multinomial distribution: the weights add up to {total}");
    check_classes(needed, possible).map(|()| total)
}

/// The cumulative distribution of the weights.
fn fill_cdf(cdf: &[Cell<f64>], weights: &[Cell<f64>]) {
    let mut sum = 0.0;
    for (entry, weight) in cdf.iter().zip(weights) {
        sum += weight.get();
        entry.set(sum);
    }
    cdf.iter().for_each(|entry| entry.set(entry.get() / sum));
}

impl Generator {
    /// Draws `count` classes for a vector of weights, or for each row of a matrix.
    pub fn multinomial(&mut self, out: &mut Tensor, weights: &Tensor, count: usize, replace: bool) -> Result<()> {
        ensure!(matches!(weights.rank(), 1 | 2), "expected weights of 1 or 2 dimensions, got {}", weights.shape());
        ensure!(count > 0, "expected at least one sample");
        if weights.kind().cuda {
            return cuda::multinomial(out, weights, count, replace);
        }
        let (&classes, leading) = weights.sizes().split_last().expect("there is a dimension");
        let weights = doubles(weights)?;
        let mut rows = weights.cells::<f64>().chunks(classes);
        rows.clone().try_for_each(|row| total_of(row, if replace { 1 } else { count }).map(drop))?;
        let cdf = Tensor::new(DType::Double, cpu::HOST, &[classes])?.write()?;
        out.resize(&[leading, &[count]].concat())?;

        let (cdf, mut row, mut drawn) = (cdf.cells::<f64>(), &[][..], 0);
        assign(out, || {
            if drawn % count == 0 {
                row = rows.next().unwrap_or_default();
            }
            if drawn % count == 0 || !replace {
                fill_cdf(cdf, row);
            }
            drawn += 1;
            let point = self.unit().max(f64::MIN_POSITIVE);
            let class = cdf.partition_point(|entry| entry.get() < point);
            if !replace {
                row[class].set(0.0);
            }
            (class + 1) as f64
        })
    }

    /// Fills `out` from an [`alias_table`], in constant time for each sample.
    pub fn draw_aliased(&mut self, out: &Tensor, aliases: &Tensor, keep: &Tensor) -> Result<()> {
        aliases.pairs_with(keep)?;
        ensure!(keep.rank() == 1 && aliases.rank() == 1, "expected the two vectors of an alias table");
        if out.kind().cuda {
            return cuda::draw_aliased(out, aliases, keep);
        }
        let (aliases, keep) = (aliases.read()?, keep.read()?);
        with_dtype!(Floats, keep.dtype(), T => assign(out, || {
            let slot = (self.unit() * keep.len() as f64) as usize;
            let kept = self.unit() < keep.cells::<T>()[slot * keep.strides()[0]].get().to_f64();
            if kept { (slot + 1) as f64 } else { aliases.cells::<i64>()[slot * aliases.strides()[0]].get() as f64 }
        }))
    }
}

/// Walker's alias method: a sample picks a slot uniformly, then its class with probability `keep`, or else its alias.
/// It is built on the host, since each step depends on the last.
pub fn alias_table(aliases: &mut Tensor, keep: &mut Tensor, weights: &Tensor) -> Result<()> {
    ensure!(weights.rank() == 1, "expected a vector of weights, got {}", weights.shape());
    let len = weights.len();
    let (probabilities, partners) =
        (weights.converted(DType::Double, cpu::HOST)?, Tensor::from_values(&[len], 1i64..)?);
    let (probability_view, partner_view) = (probabilities.write()?, partners.write()?);
    let (probability, partner) = (probability_view.cells::<f64>(), partner_view.cells::<i64>());
    let total = total_of(probability, 1)?;
    probability.iter().for_each(|cell| cell.set(cell.get() / total * len as f64));

    let (mut small, mut large): (Vec<_>, Vec<_>) = (0..len).partition(|&class| probability[class].get() < 1.0);
    while let (Some(&donor), Some(&slot)) = (large.last(), small.last()) {
        small.pop();
        partner[slot].set(donor as i64 + 1);
        probability[donor].update(|own| own - (1.0 - probability[slot].get()));
        small.extend(large.pop_if(|_| probability[donor].get() < 1.0));
    }
    // What is left differs from a full slot only by rounding.
    small.into_iter().chain(large).for_each(|class| probability[class].set(1.0));
    if weights.kind().cuda {
        partner.iter().for_each(|cell| cell.update(|class| class - 1));
    }
    let device = weights.device()?;
    [(aliases, &partners), (keep, &probabilities)]
        .into_iter()
        .try_for_each(|(out, values)| out.resize_on(device, &[len]).and_then(|()| ops::copy(out, values)))
}
