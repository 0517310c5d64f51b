//! Resizing and mirroring, one axis at a time. Positions are worked out in single precision, as Torch7's were.

use crate::sampling::{Interpolation, catmull_rom, packed, quantize, working_copy};
use th::cpu::{self, threads};
use th::{DType, Dims, Element, Float, Result, Tensor, ensure, invalid, ops, with_dtype};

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

/// A tensor like the packed `source` with `len` slices along `dim`. `sample` gets a slice's index, and a way to
/// read the source's slices at the place in question.
fn along<T: Element>(
    source: &Tensor,
    dim: usize,
    len: usize,
    sample: impl Fn(usize, Line<T>) -> T + Sync,
) -> Result<Tensor> {
    let mut sizes = Dims::from_slice(source.sizes());
    let from = std::mem::replace(&mut sizes[dim], len);
    let inner: usize = sizes[dim + 1..].iter().product();
    let result = Tensor::new(T::DTYPE, cpu::HOST, &sizes)?;
    let (input, output) = (source.read()?, result.write()?);
    threads::split(result.len() / (len * inner), 2 * len * inner, &|blocks| {
        let (input, output) = (input.cells::<T>(), output.cells::<T>());
        for block in blocks {
            let slices = output[block * len * inner..].chunks(inner).take(len);
            for (index, slice) in slices.enumerate() {
                for (offset, cell) in (block * from * inner..).zip(slice) {
                    cell.set(sample(index, Line { cells: &input[offset..], stride: inner }));
                }
            }
        }
    });
    Ok(result)
}

/// The elements of a tensor that differ in one index.
#[derive(Clone, Copy)]
struct Line<'a, T> {
    cells: &'a [std::cell::Cell<T>],
    stride: usize,
}

impl<T: Element> Line<'_, T> {
    #[inline]
    fn at(self, index: usize) -> T {
        self.cells[index * self.stride].get()
    }
}

fn pick(source: &Tensor, dim: usize, len: usize, origin: impl Fn(usize) -> usize + Sync) -> Result<Tensor> {
    let source = packed(source, source.dtype())?;
    with_dtype!(All, source.dtype(), T => along::<T>(&source, dim, len, |index, line| line.at(origin(index))))
}

fn blend<T: Float>(source: &Tensor, dim: usize, mixes: &[Mix], dtype: DType) -> Result<Tensor> {
    along::<T>(source, dim, mixes.len(), |index, line| {
        let Mix { terms, total } = &mixes[index];
        let sum = terms.iter().fold(T::ZERO, |sum, &(at, weight)| sum + T::from_f64(weight) * line.at(at));
        quantize(sum / T::from_f64(*total), dtype)
    })
}

/// The longest side that is scaled from or to, beyond which single precision cannot tell samples apart.
const MAX_SIDE: usize = 1 << 24;

/// Fills `out`, whatever its height and width, with the whole of `source`.
pub fn scale(out: &Tensor, source: &Tensor, how: Interpolation) -> Result<()> {
    let (wanted, had) = (crate::extents(out)?, crate::extents(source)?);
    let (from, to) = (source.shape(), out.shape());
    ensure!(out.rank() == source.rank() && wanted[0] == had[0], "the depths of {from} and {to} do not match");
    ensure!(wanted.iter().chain(&had).all(|&side| side <= MAX_SIDE), "cannot scale {from} to {to}: a side is too long");
    let mut picture = if how == Interpolation::Nearest { source.clone() } else { working_copy(source)? };
    for dim in [source.rank() - 1, source.rank() - 2] {
        let (from, to) = (source.sizes()[dim], out.sizes()[dim]);
        let mixes: Vec<_> = match how {
            Interpolation::Nearest => {
                let step = from as f32 / to as f32;
                picture = pick(&picture, dim, to, |index| ((index as f32 * step) as usize).min(from - 1))?;
                continue;
            }
            Interpolation::Lanczos => return Err(invalid!("the mode is one of 'simple', 'bilinear' and 'bicubic'")),
            Interpolation::Linear if to < from => (0..to).map(|index| Mix::over(index, from, to)).collect(),
            _ => (0..to).map(|index| Mix::between(index, from, to, how == Interpolation::Cubic)).collect(),
        };
        picture = with_dtype!(Floats, picture.dtype(), T => blend::<T>(&picture, dim, &mixes, source.dtype()))?;
    }
    ops::copy(out, &picture)
}

/// Reverses `source` along a dimension. `out` may be `source`.
pub fn flip(out: &mut Tensor, source: &Tensor, dim: usize) -> Result<()> {
    let len = source.size(dim)?;
    let flipped = pick(source, dim, len, |index| len - 1 - index)?;
    out.resize_on(source.device()?, source.sizes())?;
    ops::copy(out, &flipped)
}
