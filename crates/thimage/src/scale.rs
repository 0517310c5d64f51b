//! Resizing and mirroring, one axis at a time. Positions are worked out in single precision, as Torch7's were.

use crate::sampling::{Interpolation, catmull_rom, contiguous_as, produce, quantize, working_copy};
use std::cell::Cell;
use th::cpu::threads;
use th::{DType, Element, Float, ReadCell, Result, Tensor, ensure, invalid, with_dtype};

/// One sample of the result: a weighted sum of samples of the source, over a total.
struct Mix {
    terms: Vec<(usize, f64)>,
    total: f64,
}

impl Mix {
    fn of(terms: impl IntoIterator<Item = (usize, f64)>) -> Self {
        Self { terms: terms.into_iter().filter(|&(_, weight)| weight != 0.0).collect(), total: 1.0 }
    }

    /// Interpolates so that the first and the last samples stay where they are.
    fn between(index: usize, from: usize, to: usize, cubic: bool) -> Self {
        let position = index as f32 * ((from - 1) as f32 / (to - 1) as f32);
        let (left, t) = (position as usize, position.fract());
        if from == to {
            return Self::of([(index, 1.0)]);
        } else if index == to - 1 || left >= from - 1 {
            return Self::of([(from - 1, 1.0)]);
        } else if !cubic {
            return Self::of([(left, f64::from(1.0 - t)), (left + 1, f64::from(t))]);
        }
        // Past an end, the line through the last two samples goes on.
        let mut weights = catmull_rom(f64::from(t));
        for (outside, [ghost, near, far]) in [(left == 0, [0, 1, 2]), (left + 2 == from, [3, 2, 1])] {
            let weight = if outside { std::mem::take(&mut weights[ghost]) } else { 0.0 };
            weights[near] += 2.0 * weight;
            weights[far] -= weight;
        }
        Self::of((0..).zip(weights).map(|(step, weight)| ((left + step).saturating_sub(1), weight)))
    }

    /// Averages the stretch of the source that a sample covers.
    fn over(index: usize, from: usize, to: usize) -> Self {
        let [start, end] = [index, index + 1].map(|edge| edge as f32 * (from as f32 / to as f32));
        let covered = |at: usize| match at {
            _ if at == start as usize => 1.0 - start.fract(),
            _ if at == end as usize => end.fract(),
            _ => 1.0,
        };
        let stretch = (start as usize).min(from - 1)..from.min(end as usize + 1);
        let total = f64::from(stretch.clone().map(covered).sum::<f32>());
        Self { total, ..Self::of(stretch.map(|at| (at, f64::from(covered(at))))) }
    }
}

/// Fills the contiguous `out` from the contiguous `source`, whose sizes differ along `dim` only. `fill` gets each pair of
/// blocks that share their indices before `dim`, and the length of one slice of a block.
fn along<T: Element>(
    out: &Tensor,
    source: &Tensor,
    dim: usize,
    fill: impl Fn(&[Cell<T>], &[ReadCell<T>], usize) + Sync,
) -> Result<()> {
    let inner: usize = out.sizes()[dim + 1..].iter().product();
    let (to, from) = (out.sizes()[dim] * inner, source.sizes()[dim] * inner);
    let (input, output) = (source.read()?, out.write()?);
    threads::split(out.len() / to, 2 * to, &|blocks| {
        let (input, output) = (input.cells::<T>(), output.cells::<T>());
        blocks.for_each(|block| fill(&output[block * to..][..to], &input[block * from..][..from], inner));
    });
    Ok(())
}

/// Gives each slice of `out` along `dim` the slice of `source` that `origin` names.
fn nearest(out: &Tensor, source: &Tensor, dim: usize, origin: impl Fn(usize) -> usize) -> Result<()> {
    let origins: Vec<_> = (0..out.sizes()[dim]).map(origin).collect();
    with_dtype!(All, out.dtype(), T => along::<T>(out, source, dim, |block, input, inner| {
        if inner == 1 {
            return block.iter().zip(&origins).for_each(|(cell, &at)| cell.set(input[at].get()));
        }
        for (slice, at) in block.chunks(inner).zip(&origins) {
            slice.iter().zip(&input[at * inner..]).for_each(|(cell, value)| cell.set(value.get()));
        }
    }))
}

fn interpolate<T: Float>(out: &Tensor, source: &Tensor, dim: usize, mixes: &[Mix], dtype: DType) -> Result<()> {
    along::<T>(out, source, dim, |block, input, inner| {
        let finish = |sum: T, mix: &Mix| quantize(sum / T::from_f64(mix.total), dtype);
        if inner == 1 {
            let add = |sum: T, &(at, weight): &(usize, f64)| sum + T::from_f64(weight) * input[at].get();
            let pairs = block.iter().zip(mixes);
            return pairs.for_each(|(cell, mix)| cell.set(finish(mix.terms.iter().fold(T::ZERO, add), mix)));
        }
        // Whole slices at a time, which vectorises.
        for (slice, mix) in block.chunks(inner).zip(mixes) {
            slice.iter().for_each(|cell| cell.set(T::ZERO));
            for &(at, weight) in &mix.terms {
                let pairs = slice.iter().zip(&input[at * inner..]);
                pairs.for_each(|(cell, value)| cell.set(cell.get() + T::from_f64(weight) * value.get()));
            }
            slice.iter().for_each(|cell| cell.set(finish(cell.get(), mix)));
        }
    })
}

/// Scales along one dimension, as for a picture of `dtype`.
fn stretch(out: &Tensor, source: &Tensor, dim: usize, how: Interpolation, dtype: DType) -> Result<()> {
    let (from, to) = (source.sizes()[dim], out.sizes()[dim]);
    let mixes: Vec<_> = match how {
        Interpolation::Nearest => {
            let step = from as f32 / to as f32;
            return nearest(out, source, dim, |index| ((index as f32 * step) as usize).min(from - 1));
        }
        Interpolation::Lanczos => return Err(invalid!("the mode is one of 'simple', 'bilinear' and 'bicubic'")),
        Interpolation::Linear if to < from => (0..to).map(|index| Mix::over(index, from, to)).collect(),
        _ => (0..to).map(|index| Mix::between(index, from, to, how == Interpolation::Cubic)).collect(),
    };
    with_dtype!(Floats, out.dtype(), T => interpolate::<T>(out, source, dim, &mixes, dtype))
}

/// The longest side that is scaled from or to, beyond which single precision cannot tell samples apart.
const MAX_SIDE: usize = 1 << 24;

/// Fills `out`, whatever its height and width, with the whole of `source`.
pub fn scale(out: &Tensor, source: &Tensor, how: Interpolation) -> Result<()> {
    let [wanted, had] = crate::paired_extents(out, source)?;
    let (from, to) = (source.shape(), out.shape());
    ensure!(wanted.iter().chain(&had).all(|&side| side <= MAX_SIDE), "cannot scale {from} to {to}: a side is too long");
    let picture =
        if how == Interpolation::Nearest { contiguous_as(source, source.dtype()) } else { working_copy(source) }?;
    let across = source.rank() - 1;
    let half_done = picture.sibling(&picture.sizes_with(across, wanted[2])?)?;
    stretch(&half_done, &picture, across, how, source.dtype())?;
    produce(out, &half_done, |result| stretch(result, &half_done, across - 1, how, source.dtype()))
}

/// Reverses `source` along a dimension. `out` may be `source`.
pub fn flip(out: &mut Tensor, source: &Tensor, dim: usize) -> Result<()> {
    let (len, input) = (source.size(dim)?, contiguous_as(source, source.dtype())?);
    out.resize_on(source.device()?, source.sizes())?;
    produce(out, &input, |result| nearest(result, &input, dim, |index| len - 1 - index))
}
