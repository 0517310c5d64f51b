//! Convolution on the CPU as implicit GEMM, on the microkernel of matrix products, and with their accuracy.
//!
//! Everything stays NCHW, and weights are read where they lie: a script may write to them through a pointer, so a
//! packed copy could not be kept. Vectors run along the positions, or for the weight's gradient along a kernel.

mod patch;
mod subpixel;
mod sweep;

use crate::convolution::{Geometry, Pass, Problem};
use patch::{Span, Tiling};
use std::ops::Range;
use std::slice::Chunks;
use sweep::Sweep;
use th::cpu::gemm::{
    self, COLUMNS, Finish, Footprint, MULTIPLIES_PER_OP, Terms, for_each_block, panel_room, pitch_for, scatter,
};
use th::cpu::threads;
use th::ops::formulas::CADD;
use th::simd::{Lane, MOST_LANES, vectorised};
use th::{ReadCell, Result, Tensor, View, ViewMut, evenly, ops, with_dtype};

/// On contiguous floats or doubles. `bias` has a number for each channel of the result.
pub fn convolve(pass: Pass, problem: &Problem, bias: Option<&Tensor>) -> Result<()> {
    let Problem { geometry: geometry @ Geometry { batch, inputs, outputs, .. }, x, w, y } = problem;
    let (batch, taps) = (*batch, geometry.taps());
    with_dtype!(Floats, w.dtype(), T => {
        let (along, source, channels, weight_strides): (fn(_, _, _) -> _, _, _, _) = match pass {
            Pass::Fprop => (Sweep::forward, x, [*inputs, *outputs], [taps, inputs * taps]),
            Pass::Dgrad if subpixel::suits(geometry) => return subpixel::dgrad(problem, bias),
            Pass::Dgrad => (Sweep::backward, y, [*outputs, *inputs], [inputs * taps, taps]),
            Pass::Wgrad => return weight_gradient::<T>(problem, None),
        };
        let (sweeps, bias) = (Sweep::all(geometry, along), bias.map(Tensor::to_vec::<T>).transpose()?);
        let (source, weights, result) = (source.read()?, w.read()?, problem.result(pass).write()?);
        Correlation { sweeps, batch, channels, source, weights, weight_strides, bias, result }.run();
        Ok(())
    })
}

/// Adds `scale` times the gradient of the weight to `w`. If memory runs out, it has added nothing.
pub fn add_weight_gradient(problem: &Problem, scale: f64) -> Result<()> {
    with_dtype!(Floats, problem.w.dtype(), T => weight_gradient::<T>(problem, Some(scale)))
}

/// fprop or dgrad. Rows are the result's channels, and columns are a tile's positions.
struct Correlation<T> {
    sweeps: [Sweep; 3],
    batch: usize,
    /// Of the source and of the result, and how far apart the kernels of each lie.
    channels: [usize; 2],
    weight_strides: [usize; 2],
    source: View,
    weights: View,
    bias: Option<Vec<T>>,
    result: ViewMut,
}

impl<T: Lane> Correlation<T> {
    /// The tiles, and how many channels a panel takes. That decides the order of the sums, so threads have no say in it.
    fn plan(&self, taps: usize) -> (Tiling<'_>, usize) {
        let [inputs, outputs] = self.channels;
        let tiling = |positions| Tiling::new(&self.sweeps, self.batch, positions, outputs);
        let (mut positions, mut tiles) = (COLUMNS.end, tiling(COLUMNS.end));
        let fitting = |tiles: &Tiling| panel_room::<T>() / tiles.tile(0).pitch::<T>();
        while fitting(&tiles) < inputs && positions > COLUMNS.start {
            positions /= 2;
            tiles = tiling(positions);
        }
        // A panel that overflows the cache costs less than packing its parts again for each phase.
        let phases: usize = self.sweeps.iter().map(|sweep| sweep.phases.len()).product();
        let depth = if inputs <= phases.min(4) * fitting(&tiles) { inputs } else { evenly(inputs, fitting(&tiles)) };

        let all = self.result.len() / outputs;
        let threads = threads::worth(all * outputs, (inputs * taps).div_ceil(MULTIPLIES_PER_OP));
        let share = all.div_ceil(threads).max(self.least_share(taps));
        (if threads > 1 && share < positions { tiling(share) } else { tiles }, depth)
    }

    /// The fewest positions that tiles are cut to for the sake of threads. Those that share a tile each pack it, which is
    /// worth avoiding unless there are many kernels to use it.
    fn least_share(&self, taps: usize) -> usize {
        (self.channels[1] * taps / 2).max(COLUMNS.start / 2)
    }

    fn run(&self) {
        let ([inputs, outputs], [group_stride, row_stride]) = (self.channels, self.weight_strides);
        let taps: usize = self.sweeps.iter().map(|sweep| sweep.taps).product();
        let [deep, down, across] = self.sweeps.each_ref().map(|sweep| sweep.phases.len());
        let (tiling, depth) = self.plan(taps);
        let plane = self.source.len() / (self.batch * inputs);
        let peels = self.result.len() / outputs <= self.least_share(taps).min(COLUMNS.start);
        for_each_block(tiling.count(), outputs, tiling.tile(0).stretch() * inputs * taps, |block, index, rows| {
            let tile = tiling.tile(index);
            let (runs, pitch, mut packed) = (tile.runs::<T>(inputs), tile.pitch::<T>(), None);
            for number in 0..deep * down * across {
                let phase = [number / across / down, number / across % down, number % across];
                let (offsets, spans) = (&tile.taps(phase), tile.spans(phase, outputs));
                let mut store = |first: usize, sums: Chunks<T>| self.store(rows.start + first, &spans, sums);
                if offsets.is_empty() {
                    let zeros = vec![T::ZERO; tile.stretch()];
                    (0..rows.len()).for_each(|row| store(row, zeros.chunks(zeros.len())));
                    continue;
                }
                let target = self.target(&rows, &spans);
                for first in (0..inputs).step_by(depth) {
                    let groups = depth.min(inputs - first);
                    if packed.replace(first) != Some(first) {
                        let source = &self.source.cells()[first * plane..];
                        runs.copy(block.panel.reserve(groups * pitch), pitch, source, plane, groups);
                    }
                    let a = &self.weights.cells()[rows.start * row_stride + first * group_stride..];
                    let (source, rest) = (self.source.cells(), inputs - first - groups);
                    let next = match rest {
                        0 if block.goes_on && number + 1 == deep * down * across => {
                            Some(tiling.tile(index + 1).runs::<T>(inputs).footprint(source, plane, depth))
                        }
                        0 => None,
                        _ => Some(runs.footprint(&source[(first + groups) * plane..], plane, depth.min(rest))),
                    };
                    let group_strides = [group_stride, pitch];
                    let terms =
                        Terms { a, row_stride, groups, group_strides, offsets, peels, next, ..Terms::default() };
                    let finish = Finish { store: &mut store, epilogue: None, target: target.as_ref() };
                    block.multiply(rows.len(), tile.stretch(), &terms, (rest == 0).then_some(finish));
                }
            }
        });
    }

    /// The elements in one channel of the result.
    fn plane(&self) -> usize {
        self.result.len() / (self.batch * self.channels[1])
    }

    /// Where a tile goes in these channels, unless it would skip most of the cache lines there.
    fn target(&self, channels: &Range<usize>, spans: &[Span]) -> Option<Footprint> {
        let (plane, step) = (self.plane(), self.sweeps[2].write_step);
        let runs = spans.iter().map(|span| span.offset..span.offset + (span.len - 1) * step + 1);
        let cells = &self.result.cells::<T>()[channels.start * plane..];
        (step <= MOST_LANES).then(|| Footprint::new(cells, channels.len(), plane, runs))
    }

    fn store(&self, first: usize, spans: &[Span], sums: Chunks<T>) {
        let (plane, step) = (self.plane(), self.sweeps[2].write_step);
        vectorised(
            #[inline(always)]
            || {
                for (channel, sums) in (first..).zip(sums) {
                    let cells = &self.result.cells::<T>()[channel * plane..];
                    let bias = self.bias.as_ref().map_or(T::ZERO, |bias| bias[channel]);
                    for &Span { column, offset, len } in spans {
                        scatter(&cells[offset..], step, &sums[column..][..len], move |_, sum| sum + bias);
                    }
                }
            },
        );
    }
}

/// Rows are the output's channels, columns are the weights of a kernel, and the terms are positions. A panel is a patch's
/// stretches, transposed. With a `scale` the gradient is added to `w`, and otherwise it replaces it.
fn weight_gradient<T: Lane>(Problem { geometry, x, w, y }: &Problem, scale: Option<f64>) -> Result<()> {
    /// Panels to go round the threads, and the fewest tiles that are worth a partial sum of their own.
    const PANELS_AND_TILES: (usize, usize) = (32, 4);
    let Geometry { batch, inputs, outputs, .. } = *geometry;
    let (taps, sweeps) = (geometry.taps(), Sweep::all(geometry, Sweep::forward));
    let tiling = Tiling::new(&sweeps, batch, COLUMNS.end / 2, usize::MAX);
    let (kernel, tiles) = (inputs * taps, tiling.count());
    let most = (panel_room::<T>() / 2 / tiling.tile(0).stretch()).clamp(COLUMNS.start / 2, COLUMNS.start);
    let width = evenly(kernel, most).next_multiple_of(3 * MOST_LANES);
    let panels = kernel.div_ceil(width);

    // Small weights give threads too little to share, so the positions are split as well (split-K), by the sizes alone.
    let parts = (PANELS_AND_TILES.0 / panels).min(tiles / PANELS_AND_TILES.1).max(1);
    let partial = if parts > 1 { w.sibling(&[parts, w.len()])? } else { (*w).clone() };
    let factor = scale.filter(|_| parts == 1).map(T::from_f64);
    let (source, gradient, result) = (x.read()?, y.read()?, partial.write()?);
    let (plane, row_stride) = (x.len() / (batch * inputs), geometry.positions());
    for_each_block(parts * panels, outputs, width.min(kernel) * batch * row_stride / parts, |block, index, rows| {
        let (part, first) = (index / panels, index % panels * width);
        let (columns, own) = (first..kernel.min(first + width), threads::part(tiles, parts, part));
        let (channels, pitch) = (first / taps..columns.end.div_ceil(taps), pitch_for::<T>(columns.len()));
        let cells = &result.cells::<T>()[(part * outputs + rows.start) * kernel + first..];
        let mut store = |row: usize, sums: Chunks<T>| {
            vectorised(
                #[inline(always)]
                || {
                    for (cells, sums) in cells[row * kernel..].chunks(kernel).zip(sums) {
                        match factor {
                            Some(factor) => scatter(cells, 1, &sums[..columns.len()], |old, sum| old + factor * sum),
                            None => scatter(cells, 1, &sums[..columns.len()], |_, sum| sum),
                        }
                    }
                },
            );
        };
        let target = Footprint::new(cells, rows.len(), kernel, Some(0..columns.len()));
        for index in own.clone() {
            let tile = tiling.tile(index);
            let (patch_pitch, stretches) = (tile.pitch::<T>(), tile.taps([0; 3]));
            let patches = block.spare.reserve(channels.len() * patch_pitch);
            let source = &source.cells()[channels.start * plane..];
            tile.runs(inputs).copy(patches, patch_pitch, source, plane, channels.len());
            let starts =
                (0..channels.len()).flat_map(|channel| stretches.iter().map(move |tap| channel * patch_pitch + tap[1]));
            let starts: Vec<_> = starts.skip(first % taps).take(columns.len()).collect();
            let patches = ReadCell::from_mut(patches);
            gemm::transpose(block.panel.reserve(tile.stretch() * pitch), pitch, patches, &starts, tile.stretch());

            let spans = tile.spans([0; 3], outputs);
            let (corner, mut offsets) = (spans[0].offset, Vec::with_capacity(tile.stretch()));
            for span in spans {
                offsets.extend((0..span.len).map(|at| [span.offset - corner + at, (span.column + at) * pitch]));
            }
            let a = &gradient.cells()[rows.start * row_stride + corner..];
            let terms = Terms { a, row_stride, groups: 1, offsets: &offsets, ..Terms::default() };
            let finish = Finish { store: &mut store, epilogue: None, target: Some(&target) };
            block.multiply(rows.len(), columns.len(), &terms, (index + 1 == own.end).then_some(finish));
        }
    });
    match scale {
        _ if parts == 1 => Ok(()),
        None => ops::sum_dim(&mut w.view(&[1, w.len()])?, &partial, 0),
        Some(scale) => {
            let mut total = w.sibling(&[1, w.len()])?;
            ops::sum_dim(&mut total, &partial, 0)?;
            ops::apply(&CADD, w, &[w, &total], &[scale])
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::convolution::{Axis, im2col_gemm};
    use std::cell::Cell;
    use th::DType;

    /// Small whole numbers have exact sums, so the two must agree to the bit.
    #[test]
    fn random_shapes_give_what_im2col_gives() -> Result<()> {
        let state = Cell::new(1u64);
        let below = |bound: usize| {
            state.set(state.get().wrapping_mul(6364136223846793005).wrapping_add(1));
            (state.get() >> 33) as usize % bound
        };
        let mut done = 0;
        while done < 400 {
            let (rank, mut axes, mut input, mut output) = (1 + below(3), [Axis::UNIT; 3], [1; 3], [1; 3]);
            for dim in 3 - rank..3 {
                let [stride, pad, dilation] = [4, 5, 5].map(|bound| below(2) * below(bound));
                let axis = Axis { taps: 1 + below(5), stride: 1 + stride, pad, dilation: 1 + dilation };
                (axes[dim], input[dim]) =
                    (if below(4) == 0 { Axis::UNIT } else { axis }, 1 + below([6, 30, 300, 1500][below(5 - rank)]));
                let Axis { taps, stride, pad, dilation } = axes[dim];
                output[dim] =
                    (input[dim] + 2 * pad).checked_sub((taps - 1) * dilation + 1).map_or(0, |room| room / stride + 1);
            }
            let [inputs, outputs] = [(); 2].map(|()| 1 + below([3, 20, 900][below(3)]));
            let geometry = Geometry { batch: 1 + below(5), inputs, outputs, input, output, axes };
            let (batch, plane, taps) = (geometry.batch, input.iter().product(), geometry.taps());
            if geometry.positions() == 0 || batch * inputs * outputs * taps * geometry.positions().max(plane) > 1 << 23
            {
                continue;
            }
            done += 1;
            threads::set_count(1 + below(4));
            let dtype = [DType::Float, DType::Double][done % 2];
            let filled = |sizes: [usize; 3]| {
                Tensor::from_values(&sizes, (0..).map(|_| below(7) as f64 - 3.0))?.converted(dtype, th::cpu::HOST)
            };
            for pass in [Pass::Fprop, Pass::Dgrad, Pass::Wgrad] {
                let (x, w) = (&filled([batch, inputs, plane])?, &filled([outputs, inputs, taps])?);
                let problem = Problem { geometry, x, w, y: &filled([batch, outputs, geometry.positions()])? };
                convolve(pass, &problem, None)?;
                let got = problem.result(pass).duplicate()?;
                im2col_gemm(&crate::Cpu, pass, &problem)?;
                assert!(ops::equal(&got, problem.result(pass))?, "{pass:?} of {geometry:?}");
                if pass == Pass::Wgrad {
                    add_weight_gradient(&problem, -3.0)?;
                    ops::apply(&CADD, &got, &[&got, &got], &[-3.0])?;
                    assert!(ops::equal(&got, w)?, "the sum of gradients of {geometry:?}");
                }
            }
        }
        Ok(())
    }
}
