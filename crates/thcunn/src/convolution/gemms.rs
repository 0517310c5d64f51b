//! fprop and dgrad as GEMMs over a matrix of windows, which exists only as arithmetic on positions.
//!
//! There is a row for each pixel of the result, and k runs over taps and channels. In dgrad, the pixels that are a
//! stride apart meet the same few taps, so each such phase is a GEMM of its own. Phases that have equal sizes can be
//! batched in one launch.

use smallvec::{SmallVec, smallvec};
use th::{Result, Tensor};
use thnn::convolution::{Geometry, Pass};

/// Along an axis, a pixel and a tap meet at `start + shift + pixel * step + tap * gap` in the source.
#[derive(Clone, Copy)]
pub struct Walk {
    pub pixels: usize,
    pub taps: usize,
    /// Of these batched phases, the nth has every `phases`th pixel from the nth on, and likewise the taps from
    /// `(n + pad) % phases` on. Its shift is `(n + pad) / phases`.
    pub phases: usize,
    pub pad: usize,
    pub start: isize,
    pub step: usize,
    pub gap: isize,
}

impl Walk {
    /// Those of fprop, which wgrad has too.
    pub fn forward(Geometry { output, axes, .. }: &Geometry) -> [Self; 3] {
        std::array::from_fn(|dim| {
            let (axis, pixels) = (axes[dim], output[dim]);
            Self {
                pixels,
                taps: axis.taps,
                phases: 1,
                pad: 0,
                start: -(axis.pad as isize),
                step: axis.stride,
                gap: axis.dilation as isize,
            }
        })
    }
}

#[derive(Clone)]
pub struct Phase {
    pub walks: [Walk; 3],
    /// `[tap.., channel, column]`. A phase that meets no tap has none, and its sums are 0.
    pub weight: Option<Tensor>,
    /// In the pixels of a sample of the result: where its first row is, and the step along each axis.
    pub first: usize,
    pub steps: [usize; 3],
}

impl Phase {
    pub fn taps(&self) -> usize {
        self.weight.as_ref().map_or(0, |_| self.walks.iter().map(|walk| walk.taps).product())
    }

    pub fn batched(&self) -> usize {
        self.walks.iter().map(|walk| walk.phases).product()
    }

    /// Those of one sample.
    pub fn pixels(&self) -> usize {
        self.walks.iter().map(|walk| walk.pixels).product()
    }
}

pub struct Gemms {
    pub samples: usize,
    /// The source's sizes along the axes, and its channels.
    pub extents: [usize; 3],
    pub channels: usize,
    /// The pixels in a sample of the result, and its channels.
    pub pixels: usize,
    pub columns: usize,
    /// The first has the most rows.
    pub phases: SmallVec<[Phase; 1]>,
    /// Whether the implicit GEMM starts from the last rows, which the layer before has left in the cache.
    pub is_backwards: bool,
}

impl Gemms {
    pub fn new(pass: Pass, geometry: &Geometry, w: &Tensor, may_batch: bool) -> Result<Self> {
        let Geometry { batch: samples, inputs, outputs, input, output, axes } = *geometry;
        let ([_, columns, pixels], [deep, down, across]) = (geometry.result_sizes(pass), axes.map(|axis| axis.taps));
        let (by_output, by_input, step) = (w.strides()[0], w.strides()[1], w.strides()[2]);
        let (extents, [_, height, width], channels, strides) = match pass {
            Pass::Fprop => (input, output, inputs, [by_input, by_output]),
            _ => (output, input, outputs, [by_output, by_input]),
        };
        let weight = w.restride(
            &[deep, down, across, channels, columns],
            &[down * across * step, across * step, step, strides[0], strides[1]],
        )?;
        let whole =
            Phase { walks: Walk::forward(geometry), weight: Some(weight), first: 0, steps: [height * width, width, 1] };
        let mut phases: SmallVec<[_; 1]> = smallvec![whole];
        for (dim, axis) in axes.into_iter().enumerate().filter(|_| pass == Pass::Dgrad) {
            let is_even = axis.taps.is_multiple_of(axis.stride) && input[dim].is_multiple_of(axis.stride);
            if may_batch && is_even && axis.dilation == 1 {
                let [pixels, taps] = [input[dim], axis.taps].map(|all| all / axis.stride);
                let walk = Walk { pixels, taps, phases: axis.stride, pad: axis.pad, start: 0, step: 1, gap: -1 };
                phases.iter_mut().for_each(|phase| phase.walks[dim] = walk);
                continue;
            }
            let (stride, mut finer) = (axis.stride as isize, SmallVec::new());
            for phase in 0..axis.stride.min(input[dim]) {
                // How far the window that has this tap on the phase's first pixel is from the start of `x`.
                let distance = |tap: usize| (phase + axis.pad) as isize - (tap * axis.dilation) as isize;
                let mut taps = (0..axis.taps).filter(|&tap| distance(tap) % stride == 0);
                let first = taps.next();
                let apart = first.zip(taps.next()).map_or(axis.taps, |(first, second)| second - first);
                for coarse in &phases {
                    let Phase { mut walks, mut steps, first: corner, .. } = *coarse;
                    let weight = first
                        .zip(coarse.weight.as_ref())
                        .map(|(first, all)| all.every(dim, first, apart))
                        .transpose()?;
                    walks[dim] = Walk {
                        pixels: (input[dim] - phase).div_ceil(axis.stride),
                        taps: weight.as_ref().map_or(1, |weight| weight.sizes()[dim]),
                        phases: 1,
                        pad: 0,
                        start: distance(first.unwrap_or(0)) / stride,
                        step: 1,
                        gap: -((apart * axis.dilation) as isize) / stride,
                    };
                    let first = corner + phase * steps[dim];
                    steps[dim] *= axis.stride;
                    finer.push(Phase { walks, weight, first, steps });
                }
            }
            phases = finer;
        }
        Ok(Self { samples, extents, channels, pixels, columns, phases, is_backwards: false })
    }

    /// The elements of the result.
    pub fn len(&self) -> usize {
        self.samples * self.pixels * self.columns
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use thnn::convolution::{Axis, Problem, im2col_gemm};

    /// What the kernel does, by its definition, to a source in the order of NHWC.
    fn evaluate(gemms: &Gemms, source: &[f64]) -> Result<Vec<f64>> {
        let all = |[a, b, c]: [usize; 3]| (0..a * b * c).map(move |at| [at / (b * c), at / c % b, at % c]);
        let mut out = vec![f64::NAN; gemms.len()];
        let unbatched = |batch: &Phase| {
            let one = |nth: [usize; 3]| {
                let mut phase = batch.clone();
                for (dim, Walk { phases, pad, start, .. }) in phase.walks.iter_mut().enumerate() {
                    phase.weight =
                        phase.weight.map(|all| all.every(dim, (nth[dim] + *pad) % *phases, *phases).unwrap());
                    *start += ((nth[dim] + *pad) / *phases) as isize;
                    phase.first += nth[dim] * phase.steps[dim];
                    phase.steps[dim] *= *phases;
                }
                phase
            };
            all(batch.walks.map(|walk| walk.phases)).map(one).collect::<Vec<_>>()
        };
        let phases: Vec<_> = gemms.phases.iter().flat_map(unbatched).collect();
        for (phase, sample) in phases.iter().flat_map(|phase| (0..gemms.samples).map(move |sample| (phase, sample))) {
            let weight = phase.weight.as_ref().map_or(Ok(Vec::new()), Tensor::to_vec::<f64>)?;
            for pixel in all(phase.walks.map(|walk| walk.pixels)) {
                let row = sample * gemms.pixels
                    + phase.first
                    + (0..3).map(|dim| pixel[dim] * phase.steps[dim]).sum::<usize>();
                let sums = &mut out[row * gemms.columns..][..gemms.columns];
                sums.fill(0.0);
                for (tap, weights) in
                    all(phase.walks.map(|walk| walk.taps)).zip(weight.chunks(gemms.channels * gemms.columns))
                {
                    let meet = |at: usize, dim: usize| {
                        let Walk { start, step, gap, .. } = phase.walks[dim];
                        let along = (start + (pixel[dim] * step) as isize + tap[dim] as isize * gap) as usize;
                        (along < gemms.extents[dim]).then(|| at * gemms.extents[dim] + along)
                    };
                    let Some(at) = (0..3).try_fold(sample, meet) else { continue };
                    for (x, weights) in source[at * gemms.channels..].iter().zip(weights.chunks(gemms.columns)) {
                        sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += x * weight);
                    }
                }
            }
        }
        Ok(out)
    }

    #[test]
    fn the_phases_give_what_im2col_gives() -> Result<()> {
        let axis = |[taps, stride, pad, dilation]: [usize; 4]| Axis { taps, stride, pad, dilation };
        let kinds = [[1, 1, 0, 1], [3, 1, 1, 1], [4, 2, 3, 1], [1, 2, 0, 1], [3, 2, 2, 2], [4, 3, 1, 2], [2, 9, 0, 1]];
        let mixed = (0..kinds.len()).map(|turn| [0, 1, 3].map(|dim| axis(kinds[(turn + dim) % kinds.len()])));
        for axes in mixed.chain([[axis(kinds[0]); 3], [axis(kinds[2]); 3]]) {
            let input = [6, 6, 7];
            let output = [0, 1, 2].map(|dim| {
                let Axis { taps, stride, pad, dilation } = axes[dim];
                (input[dim] + 2 * pad - (taps - 1) * dilation - 1) / stride + 1
            });
            let geometry = Geometry { batch: 2, inputs: 2, outputs: 3, input, output, axes };
            let filled =
                |pass| Tensor::from_values(&geometry.result_sizes(pass), (0..).map(|at| f64::from(at * 7 % 11 - 5)));
            for (pass, other, may_batch) in
                [(Pass::Fprop, Pass::Dgrad, true), (Pass::Dgrad, Pass::Fprop, true), (Pass::Dgrad, Pass::Fprop, false)]
            {
                let (source, w, result) = (filled(other)?, filled(Pass::Wgrad)?, filled(pass)?);
                im2col_gemm(&thnn::Cpu, pass, &Problem::of(pass, geometry, [&source, &w], &result))?;
                let got = evaluate(&Gemms::new(pass, &geometry, &w, may_batch)?, &source.transpose(1, 2)?.to_vec()?)?;
                assert_eq!(got, result.transpose(1, 2)?.to_vec::<f64>()?, "{pass:?} of {geometry:?}");
            }
        }
        Ok(())
    }
}
