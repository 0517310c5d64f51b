//! Sampling a picture at the positions that a field gives.

use crate::sampling::{Interpolation, catmull_rom, contiguous_as, produce, quantize, working_copy};
use std::f64::consts::PI;
use th::cpu::threads;
use th::{DType, Float, Result, Tensor, View, ViewMut, ensure, with_dtype};

const CUBIC: usize = 4;
const LOBES: usize = 3;

pub struct Flow<'a> {
    /// `2 x height x width`: for each pixel of the result, the y and the x to sample, counted from 0.
    pub field: &'a Tensor,
    /// Whether those are relative to the pixel's own.
    pub relative: bool,
    /// What lies outside the source; by default, its nearest edge.
    pub padding: Option<f64>,
}

/// The `N` samples that count along one axis, and the weight of the padding. Only a cubic reads that: the other
/// filters take the edge for what lies outside.
struct Taps<const N: usize> {
    indices: [usize; N],
    weights: [f64; N],
    padding: f64,
}

impl<const N: usize> Taps<N> {
    /// `filter` gives the weights for a position at a fraction of the way between the middle two samples.
    #[inline(always)]
    fn around(position: f32, len: usize, filter: impl Fn(f64) -> [f64; N]) -> Self {
        let last = len as isize - 1;
        let position = f64::from(position).max(0.0).min(last as f64);
        let left = if N == 1 { position + 0.5 } else { position } as isize;
        let (mut weights, mut padding) = (filter(position - left as f64), 0.0);
        let indices = std::array::from_fn(|step| {
            let index = left + step as isize - (N as isize - 1) / 2;
            if N == CUBIC && !(0..=last).contains(&index) {
                padding += std::mem::take(&mut weights[step]);
            }
            index.max(0).min(last) as usize
        });
        Self { indices, weights, padding }
    }

    #[inline(always)]
    fn mix(&self, sample: impl Fn(usize) -> f64, outside: f64) -> f64 {
        let inside: f64 = (0..N).map(|step| self.weights[step] * sample(self.indices[step])).sum();
        if N == CUBIC && self.padding != 0.0 { inside + self.padding * outside } else { inside }
    }
}

fn lanczos(t: f64) -> [f64; 2 * LOBES] {
    let sinc = |x: f64| if x == 0.0 { 1.0 } else { (PI * x).sin() / (PI * x) };
    let weights = std::array::from_fn(|step| {
        let distance = t + (LOBES - 1) as f64 - step as f64;
        sinc(distance) * sinc(distance / LOBES as f64)
    });
    let total: f64 = weights.iter().sum();
    weights.map(|weight| weight / total)
}

/// Gives `out` the channels of `source`, and the height and width of the field.
pub fn warp(out: &mut Tensor, source: &Tensor, flow: &Flow, how: Interpolation) -> Result<()> {
    let [channels, ..] = crate::extents(source)?;
    let field = flow.field;
    ensure!(matches!(field.sizes(), [2, _, _]), "expected a field of 2 x height x width, got {}", field.shape());
    let sizes = [channels, field.sizes()[1], field.sizes()[2]];
    let input = working_copy(source)?;
    let field = contiguous_as(field, DType::Float)?.apart_from(out)?.into_owned();
    out.resize_on(source.device()?, &sizes[3 - source.rank()..])?;
    produce(out, &input, |result| {
        let (output, field) = (result.write()?, field.read()?);
        let job = Job { input: input.read()?, output, field, flow, how, dtype: source.dtype() };
        with_dtype!(Floats, input.dtype(), T => {
            threads::split(sizes[1], 16 * channels * sizes[2], &|rows| rows.for_each(|y| job.row::<T>(y)));
            Ok(())
        })
    })
}

struct Job<'a> {
    input: View,
    output: ViewMut,
    field: View,
    flow: &'a Flow<'a>,
    how: Interpolation,
    dtype: DType,
}

impl Job<'_> {
    fn row<T: Float>(&self, y: usize) {
        match self.how {
            Interpolation::Nearest => self.filter_row::<T, 1>(y, |_| [1.0]),
            Interpolation::Linear => self.filter_row::<T, 2>(y, |t| [1.0 - t, t]),
            Interpolation::Cubic => self.filter_row::<T, CUBIC>(y, catmull_rom),
            Interpolation::Lanczos => self.filter_row::<T, { 2 * LOBES }>(y, lanczos),
        }
    }

    fn filter_row<T: Float, const N: usize>(&self, y: usize, filter: impl Fn(f64) -> [f64; N] + Copy) {
        let (input, output, field) = (self.input.cells::<T>(), self.output.cells::<T>(), self.field.cells::<f32>());
        let &[.., height, width] = self.input.sizes() else { unreachable!("a picture has two sides") };
        let (columns, area) = (self.field.sizes()[2], field.len() / 2);
        let (own, outside) = (f32::from(self.flow.relative), self.flow.padding.unwrap_or(0.0));
        let (bottom, right, padded) = ((height - 1) as f32, (width - 1) as f32, self.flow.padding.is_some());
        let places = field[y * columns..][..columns].iter().zip(&field[area + y * columns..]);
        let mut taps = Vec::with_capacity(columns);
        for (x, (v, u)) in (0i64..).zip(places) {
            let (v, u) = (own * y as f32 + v.get(), own * x as f32 + u.get());
            let counts = !padded || (0.0..=bottom).contains(&v) && (0.0..=right).contains(&u);
            taps.push(counts.then(|| (Taps::around(v, height, filter), Taps::around(u, width, filter))));
        }
        for (plane, result) in input.chunks(height * width).zip(output.chunks(area)) {
            for (cell, taps) in result[y * columns..].iter().zip(&taps) {
                let value = taps.as_ref().map_or(outside, |(down, across)| {
                    down.mix(|v| across.mix(|u| plane[v * width + u].get().to_f64(), outside), outside)
                });
                cell.set(quantize(T::from_f64(value), self.dtype));
            }
        }
    }
}
