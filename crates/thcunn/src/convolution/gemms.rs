//! Each pass of a convolution as products of a matrix of windows, which exists only as arithmetic on positions.
//!
//! The forward pass has a row for each pixel, and sums over taps; the weight gradient is the other way round.
//! In the data pass, the pixels that are a stride apart meet the same few taps, so each such phase is a product.

use th::{Result, Tensor};
use thnn::convolution::{Geometry, Pass, Problem};

/// As in `cuda/thcunn/mma.cuh`.
#[derive(Clone, Copy)]
pub struct Walk {
    pub pixels: usize,
    pub taps: usize,
    pub start: isize,
    pub step: usize,
    pub gap: isize,
}

/// Pixels are `[sample, position..]` and taps are `[position.., channel]`.
pub struct Gemm {
    /// `[sample, position.., channel]`.
    pub source: Tensor,
    pub walks: [Walk; 3],
    pub rows_are_taps: bool,
    /// The four dimensions that are summed over, and then the columns.
    pub weight: Tensor,
    /// The four dimensions of the rows, and then the columns.
    pub out: Tensor,
}

impl Gemm {
    /// Whether only the last two axes matter.
    pub fn is_flat(&self) -> bool {
        matches!(self.walks[0], Walk { pixels: 1, taps: 1, start: 0, .. })
    }
}

/// `[outer, channel, position]` as `[outer, position.., channel]`.
fn spread(x: &Tensor, [depth, height, width]: [usize; 3]) -> Result<Tensor> {
    let (sizes, strides) = (x.sizes(), x.strides());
    let step = strides[2];
    x.restride(
        &[sizes[0], depth, height, width, sizes[1]],
        &[strides[0], height * width * step, width * step, step, strides[1]],
    )
}

/// Every `step`th slice from `start` on.
fn every(x: &Tensor, dim: usize, start: usize, step: usize) -> Result<Tensor> {
    x.narrow(dim, start, x.sizes()[dim] - start)?.unfold(dim, 1, step)?.squeeze(x.rank())
}

/// The products of a pass, and whether they write all of its result. What they leave out is zero.
pub fn of(pass: Pass, Problem { geometry, x, w, y }: &Problem) -> Result<(Vec<Gemm>, bool)> {
    let Geometry { input, output, axes, .. } = *geometry;
    let (x, w, y) = (spread(x, input)?, spread(w, axes.map(|axis| axis.taps))?, spread(y, output)?);
    if pass != Pass::Dgrad {
        let walks = std::array::from_fn(|dim| {
            let axis = axes[dim];
            let (start, gap) = (-(axis.pad as isize), axis.dilation as isize);
            Walk { pixels: output[dim], taps: axis.taps, start, step: axis.stride, gap }
        });
        // A 1x1 kernel's gradient is a plain product, and the factor with fewer channels is the cheaper to pack.
        if pass == Pass::Wgrad && geometry.is_pointwise() && geometry.inputs < geometry.outputs {
            let out = w.permute(&[1, 2, 3, 0, 4])?;
            return Ok((vec![Gemm { source: y, walks, rows_are_taps: true, weight: x, out }], true));
        }
        let (w, rows_are_taps) = (w.with_last(0)?, pass == Pass::Wgrad);
        let (weight, out) = if rows_are_taps { (y, w) } else { (w, y) };
        return Ok((vec![Gemm { source: x, walks, rows_are_taps, weight, out }], true));
    }
    let walks = [Walk { pixels: 0, taps: 0, start: 0, step: 1, gap: 0 }; 3];
    let whole = Gemm { source: y, walks, rows_are_taps: false, weight: w.permute(&[1, 2, 3, 0, 4])?, out: x };
    let (mut gemms, mut complete) = (vec![whole], true);
    for (dim, axis) in axes.into_iter().enumerate() {
        let (stride, mut phases) = (axis.stride as isize, Vec::new());
        for phase in 0..axis.stride.min(input[dim]) {
            // How far the window that has this tap on the phase's first pixel is from the start of `x`.
            let distance = |tap: usize| (phase + axis.pad) as isize - (tap * axis.dilation) as isize;
            let mut taps = (0..axis.taps).filter(|&tap| distance(tap) % stride == 0);
            let Some(first) = taps.next() else {
                complete = false;
                continue;
            };
            let apart = taps.next().map_or(axis.taps, |second| second - first);
            for gemm in &gemms {
                let weight = every(&gemm.weight, dim, first, apart)?;
                let (out, mut walks) = (every(&gemm.out, dim + 1, phase, axis.stride)?, gemm.walks);
                let (start, gap) = (distance(first) / stride, -((apart * axis.dilation) as isize) / stride);
                walks[dim] = Walk { pixels: out.sizes()[dim + 1], taps: weight.sizes()[dim], start, step: 1, gap };
                phases.push(Gemm { source: gemm.source.clone(), walks, rows_are_taps: false, weight, out });
            }
        }
        gemms = phases;
    }
    Ok((gemms, complete))
}

#[cfg(test)]
mod tests {
    use super::*;
    use th::ops;
    use thnn::convolution::{Axis, im2col_gemm};

    /// What the kernel does, by its definition.
    fn evaluate(Gemm { source, walks, rows_are_taps, weight, out }: &Gemm) -> Result<()> {
        let indices = |x: &Tensor| {
            let sizes = x.sizes()[..4].to_vec();
            let digit = move |at: usize, dim: usize| at / sizes[dim + 1..].iter().product::<usize>() % sizes[dim];
            (0..x.len() / x.sizes()[4]).map(move |at| [0, 1, 2, 3].map(|dim| digit(at, dim)))
        };
        let pick = |x: &Tensor, at: [usize; 4]| at.iter().try_fold(x.clone(), |x, &index| x.select(0, index));
        for row in indices(out) {
            let sums = pick(out, row)?;
            ops::fill(&sums, 0.0)?;
            for k in indices(weight) {
                let (pixel, tap) = if *rows_are_taps { (k, row) } else { (row, k) };
                let [a, b, c] = [0, 1, 2].map(|dim| {
                    let Walk { start, step, gap, .. } = walks[dim];
                    (start + (pixel[dim + 1] * step) as isize + tap[dim] as isize * gap) as usize
                });
                if let Ok(channels) = pick(source, [pixel[0], a, b, c]) {
                    let factor = channels.narrow(0, tap[3], 1)?.item()?;
                    ops::apply(&ops::formulas::CADD, &sums, &[&sums, &pick(weight, k)?], &[factor])?;
                }
            }
        }
        Ok(())
    }

    #[test]
    fn products_give_what_the_lowered_route_gives() -> Result<()> {
        let axis = |[taps, stride, pad, dilation]: [usize; 4]| Axis { taps, stride, pad, dilation };
        let kinds = [[1, 1, 0, 1], [3, 1, 1, 1], [4, 2, 3, 1], [1, 2, 0, 1], [3, 2, 2, 2], [4, 3, 1, 2], [2, 9, 0, 1]];
        let mixed = (0..kinds.len()).map(|turn| [0, 1, 3].map(|dim| axis(kinds[(turn + dim) % kinds.len()])));
        for axes in mixed.chain([[axis(kinds[0]); 3]]) {
            let input = [5, 6, 7];
            let output = [0, 1, 2].map(|dim| {
                let Axis { taps, stride, pad, dilation } = axes[dim];
                (input[dim] + 2 * pad - (taps - 1) * dilation - 1) / stride + 1
            });
            let geometry = Geometry { batch: 2, inputs: 2, outputs: 3, input, output, axes };
            let filled = |sizes: [usize; 3]| Tensor::from_values(&sizes, (0..).map(|at| f64::from(at * 7 % 11 - 5)));
            for pass in [Pass::Fprop, Pass::Dgrad, Pass::Wgrad] {
                let (x, w) = (&filled([2, 2, 210])?, &filled([3, 2, geometry.taps()])?);
                let problem = Problem { geometry, x, w, y: &filled([2, 3, geometry.positions()])? };
                let (gemms, complete) = of(pass, &problem)?;
                ops::fill(problem.result(pass), if complete { f64::NAN } else { 0.0 })?;
                gemms.iter().try_for_each(evaluate)?;
                let got = problem.result(pass).duplicate()?;
                im2col_gemm(&thnn::Cpu, pass, &problem)?;
                assert!(ops::equal(&got, problem.result(pass))?, "{pass:?} of {geometry:?}");
            }
        }
        Ok(())
    }
}
