//! Batch normalisation on the CPU. Sums are kept in doubles.

use super::{BatchNormKernels, Extents, Scaling, Statistics, Totals};
use crate::Cpu;
use std::sync::Mutex;
use th::cpu::{narrowing, threads, widened};
use th::simd::{prefetch, vectorised};
use th::{Element, Float, ReadCell, Result, View, ViewMut, lock, with_dtype};

/// Sums that run side by side, so that none waits for its last addition.
const LANES: usize = 16;
/// How far ahead results are prefetched. Each layer has its own, so they have left the cache since the last pass.
const BYTES_AHEAD: usize = 2048;

fn elements<'a, C>(vector: &View, cells: &'a [C]) -> impl Iterator<Item = &'a C> {
    let step = if vector.rank() == 1 { vector.strides()[0] } else { 1 };
    (0..vector.len()).map(move |at| &cells[at * step])
}

/// A vector's values, or `missing` for each channel.
fn values(extents: Extents, vector: Option<&View>, missing: f64) -> Result<Vec<f64>> {
    let Some(vector) = vector else { return Ok(vec![missing; extents.channels]) };
    with_dtype!(All, vector.dtype(), T => {
        Ok(elements(vector, vector.cells::<T>()).map(|cell| cell.get().to_f64()).collect())
    })
}

/// Replaces each value of a vector by `change(channel, value)`.
fn update(vector: Option<&ViewMut>, change: impl Fn(usize, f64) -> f64) -> Result<()> {
    let Some(vector) = vector else { return Ok(()) };
    with_dtype!(All, vector.dtype(), T => {
        for (channel, cell) in elements(vector, vector.cells::<T>()).enumerate() {
            cell.set(T::from_f64(change(channel, cell.get().to_f64())));
        }
        Ok(())
    })
}

impl Scaling {
    fn inverse_deviations(&self, extents: Extents) -> Result<Vec<f64>> {
        let mut spreads = values(extents, Some(&self.spread), 1.0)?;
        if let Some(eps) = self.eps {
            spreads.iter_mut().for_each(|spread| *spread = (*spread + eps).sqrt().recip());
        }
        Ok(spreads)
    }

    /// For each channel: its mean, its factor, and its values in two more vectors.
    fn coefficients<T: Float>(&self, extents: Extents, [a, b]: [Option<&View>; 2]) -> Result<Vec<[T; 4]>> {
        let (means, weights) = (values(extents, self.mean.as_ref(), 0.0)?, values(extents, self.weight.as_ref(), 1.0)?);
        let (inverses, a, b) = (self.inverse_deviations(extents)?, values(extents, a, 0.0)?, values(extents, b, 0.0)?);
        Ok((0..extents.channels).map(|c| [means[c], inverses[c] * weights[c], a[c], b[c]].map(T::from_f64)).collect())
    }
}

/// For each channel, the sums of `terms(x - centre, y)`.
fn sums<T: Float>(
    extents: Extents,
    [x, y]: [&View; 2],
    centres: &[f64],
    terms: impl Fn(f64, f64) -> [f64; 2] + Sync,
) -> Vec<[f64; 2]> {
    let all = Mutex::new(vec![[0.0; 2]; extents.channels]);
    threads::split(extents.channels, extents.count(), &|channels| {
        let (mut totals, Extents { outer, inner, .. }) = (vec![[0.0; 2]; channels.len()], extents);
        let ([x, y], centres) =
            ([x, y].map(|view| &view.cells::<T>()[channels.start * inner..]), &centres[channels.clone()]);
        let sample = extents.channels * inner;
        vectorised(
            #[inline(always)]
            || {
                if inner == 1 {
                    for (x, y) in x.chunks(sample).zip(y.chunks(sample)) {
                        for ((total, centre), (x, y)) in totals.iter_mut().zip(centres).zip(x.iter().zip(y)) {
                            let [a, b] = terms(x.get().to_f64() - centre, y.get().to_f64());
                            *total = [total[0] + a, total[1] + b];
                        }
                    }
                    return;
                }
                for (channel, (total, &centre)) in totals.iter_mut().zip(centres).enumerate() {
                    let mut lanes = [[0.0; LANES]; 2];
                    for start in (channel * inner..).step_by(sample).take(outer) {
                        add_run(&mut lanes, total, &x[start..][..inner], &y[start..][..inner], |x, y| {
                            terms(x - centre, y)
                        });
                    }
                    *total = [0, 1].map(|which| total[which] + lanes[which].iter().sum::<f64>());
                }
            },
        );
        lock(&all)[channels].copy_from_slice(&totals);
    });
    std::mem::take(&mut lock(&all))
}

/// Whole blocks go to `lanes`, and the rest to `total`.
#[inline(always)]
fn add_run<T: Float>(
    lanes: &mut [[f64; LANES]; 2],
    total: &mut [f64; 2],
    x: &[ReadCell<T>],
    y: &[ReadCell<T>],
    terms: impl Fn(f64, f64) -> [f64; 2],
) {
    let ((x_blocks, x_rest), (y_blocks, y_rest)) = (x.as_chunks::<LANES>(), y.as_chunks::<LANES>());
    for (x, y) in x_blocks.iter().zip(y_blocks) {
        for lane in 0..LANES {
            let [a, b] = terms(x[lane].get().to_f64(), y[lane].get().to_f64());
            lanes[0][lane] += a;
            lanes[1][lane] += b;
        }
    }
    for (x, y) in x_rest.iter().zip(y_rest) {
        let [a, b] = terms(x.get().to_f64(), y.get().to_f64());
        *total = [total[0] + a, total[1] + b];
    }
}

/// `out = formula(x, y, the channel's coefficients)`.
fn each<T: Float>(
    extents: Extents,
    out: &ViewMut,
    [x, y]: [&View; 2],
    coefficients: &[[T; 4]],
    formula: impl Fn(T, T, [T; 4]) -> T + Sync + Copy,
) {
    let Extents { outer, channels, inner } = extents;
    // With one element in a plane, a run is a sample.
    let (count, len) = if inner == 1 { (outer, channels) } else { (outer * channels, inner) };
    threads::split(count, len, &|runs| {
        let (out, [x, y]) = (out.cells::<T>(), [x, y].map(View::cells::<T>));
        vectorised(
            #[inline(always)]
            move || {
                for (run, &own) in runs.clone().zip(coefficients.iter().cycle().skip(runs.start % channels)) {
                    let (out, x, y) = (&out[run * len..][..len], &x[run * len..][..len], &y[run * len..][..len]);
                    if inner == 1 || len < LANES {
                        for at in 0..len {
                            out[at].set(formula(
                                x[at].get(),
                                y[at].get(),
                                if inner == 1 { coefficients[at] } else { own },
                            ));
                        }
                        continue;
                    }
                    // The last block may overlap the one before, since `out` is no input.
                    for first in (0..len).step_by(LANES) {
                        let (first, mut block) = (first.min(len - LANES), [T::ZERO; LANES]);
                        let (out, x, y) = (&out[first..][..LANES], &x[first..][..LANES], &y[first..][..LANES]);
                        prefetch(out.as_ptr().wrapping_byte_add(BYTES_AHEAD));
                        for lane in 0..LANES {
                            block[lane] = formula(x[lane].get(), y[lane].get(), own);
                        }
                        for lane in 0..LANES {
                            out[lane].set(block[lane]);
                        }
                    }
                }
            },
        );
    });
}

impl BatchNormKernels for Cpu {
    fn batch_statistics(&self, extents: Extents, statistics: &Statistics, input: &View) -> Result<()> {
        let (input, count, momentum) = (&widened(input)?, extents.count() as f64, statistics.momentum);
        // Sums about a value of the channel do not cancel, however large its mean.
        let firsts = values(extents, Some(&input.restride(&[extents.channels], &[extents.inner])?), 0.0)?;
        let sums =
            with_dtype!(Floats, input.dtype(), T => Ok(sums::<T>(extents, [input; 2], &firsts, |x, _| [x, x * x])))?;
        let mean = |c: usize| firsts[c] + sums[c][0] / count;
        let scatter = |c: usize| (sums[c][1] - sums[c][0] * sums[c][0] / count).abs();
        let inverse = |variance: f64| if variance == 0.0 { 0.0 } else { variance.sqrt().recip() };
        let towards = |old: f64, new: f64| (1.0 - momentum) * old + momentum * new;
        update(Some(&statistics.mean), |c, _| mean(c))?;
        update(Some(&statistics.inverse_deviation), |c, _| inverse(scatter(c) / count + statistics.eps))?;
        update(Some(&statistics.running_mean), |c, old| towards(old, mean(c)))?;
        update(Some(&statistics.running_variance), |c, old| towards(old, scatter(c) / (count - 1.0)))
    }

    fn backward_reduce(
        &self,
        extents: Extents,
        totals: &Totals,
        input: &View,
        gradient: &View,
        scaling: &Scaling,
    ) -> Result<()> {
        let (operands, count) = ([&widened(input)?, &widened(gradient)?], extents.count() as f64);
        let (means, inverses) = (values(extents, scaling.mean.as_ref(), 0.0)?, scaling.inverse_deviations(extents)?);
        let sums =
            with_dtype!(Floats, operands[0].dtype(), T => Ok(sums::<T>(extents, operands, &means, |x, g| [g, x * g])))?;
        update(totals.grad_bias.as_ref(), |c, old| old + totals.scale * sums[c][0])?;
        update(totals.grad_weight.as_ref(), |c, old| old + totals.scale * sums[c][1] * inverses[c])?;
        let Some([intercept, slope, factor]) = &totals.fit else { return Ok(()) };
        let weights = values(extents, scaling.weight.as_ref(), 1.0)?;
        update(Some(factor), |c, _| inverses[c] * weights[c])?;
        update(Some(intercept), |c, _| sums[c][0] / count)?;
        update(Some(slope), |c, _| sums[c][1] * inverses[c] * inverses[c] / count)
    }
}

/// The host's pointwise steps.
impl Cpu {
    pub(super) fn normalise(
        &self,
        extents: Extents,
        out: &ViewMut,
        input: &View,
        scaling: &Scaling,
        bias: Option<&View>,
    ) -> Result<()> {
        let input = &widened(input)?;
        narrowing(out, |out| {
            with_dtype!(Floats, out.dtype(), T => {
                let coefficients = scaling.coefficients::<T>(extents, [bias, None])?;
                each(extents, out, [input, input], &coefficients, |x, _, [mean, factor, bias, _]| {
                    (x - mean) * factor + bias
                });
                Ok(())
            })
        })
    }

    pub(super) fn backward_elementwise(
        &self,
        extents: Extents,
        out: &ViewMut,
        input: &View,
        gradient: &View,
        scaling: &Scaling,
        fit: &[View; 2],
    ) -> Result<()> {
        let (input, gradient) = (&widened(input)?, &widened(gradient)?);
        narrowing(out, |out| {
            with_dtype!(Floats, out.dtype(), T => {
                let coefficients = scaling.coefficients::<T>(extents, fit.each_ref().map(Some))?;
                each(extents, out, [input, gradient], &coefficients, |x, g, [mean, factor, intercept, slope]| {
                    (g - intercept - (x - mean) * slope) * factor
                });
                Ok(())
            })
        })
    }
}
