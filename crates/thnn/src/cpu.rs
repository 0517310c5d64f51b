//! The CPU's layer kernels, which are the reference for those of the GPU.

use crate::Kernels;
use crate::convolution::{Axis, Geometry, MemoryFormat, OperandFormat, Pass, Piece, Problem};
use crate::implicit_gemm::convolve;
use std::ops::Range;
use th::cpu::threads;
use th::program::Program;
use th::{DType, Result, Tensor, View, ViewMut, with_dtype};

pub struct Cpu;

impl Kernels for Cpu {
    /// Small enough for the last-level cache.
    fn scratch_limit(&self) -> usize {
        4 << 20
    }

    /// The stand-in gains nothing by it, but on small tensors it costs little, and the logic is tested with no GPU.
    fn prefers_nhwc(&self, len: usize) -> bool {
        len <= 1 << 16
    }

    fn im2col(&self, columns: &ViewMut, images: &View, geometry: &Geometry, piece: &Piece) -> Result<()> {
        with_dtype!(Floats, images.dtype(), T => {
            each_plane(geometry, piece, |image, block| {
                let (image, block) = (&images.cells::<T>()[image], &columns.cells::<T>()[block]);
                each_run(geometry, piece, |column, run| match run {
                    Run::Padding(len) => block[column..column + len].iter().for_each(|cell| cell.set(0.0)),
                    Run::Inside { start, len, step } => {
                        pair(&block[column..column + len], &image[start..], step, |to, from| to.set(from.get()));
                    }
                });
            });
            Ok(())
        })
    }

    fn col2im(&self, images: &ViewMut, columns: &View, geometry: &Geometry, piece: &Piece) -> Result<()> {
        with_dtype!(Floats, images.dtype(), T => {
            each_plane(geometry, piece, |image, block| {
                let (image, block) = (&images.cells::<T>()[image], &columns.cells::<T>()[block]);
                if piece.positions.start == 0 {
                    image.iter().for_each(|cell| cell.set(0.0));
                }
                each_run(geometry, piece, |column, run| {
                    if let Run::Inside { start, len, step } = run {
                        let contiguous = &block[column..column + len];
                        pair(contiguous, &image[start..], step, |from, to| to.set(to.get() + from.get()));
                    }
                });
            });
            Ok(())
        })
    }

    fn convolve(&self, pass: Pass, problem: &Problem) -> Result<()> {
        Self::convolve_with_bias(pass, problem, None)
    }

    /// For the stand-in, so that epilogues are tested with no GPU.
    fn convolve_fused(&self, pass: Pass, geometry: Geometry, reads: [&Tensor; 2], epilogue: &Program) -> Result<bool> {
        if reads[1].dtype() != DType::Float {
            return Ok(false);
        }
        let result = reads[1].sibling(&geometry.result_sizes(pass))?;
        self.convolve(pass, &Problem::of(pass, geometry, reads, &result))?;
        th::cpu::evaluate_program(epilogue, Some(&pass.in_epilogue_order(&result)?.contiguous()?.read()?))
            .map(|()| true)
    }
}

impl Cpu {
    /// `bias` has an element for each channel of the result.
    pub(crate) fn convolve_with_bias(pass: Pass, problem: &Problem, bias: Option<&Tensor>) -> Result<()> {
        let format = OperandFormat { dtype: problem.w.kind().arithmetic(), order: MemoryFormat::Nchw, alignment: 1 };
        format.stage(pass, problem, |problem| convolve(pass, problem, bias))
    }
}

/// Gives `work` the offsets of each channel of each sample, and those of its rows of the columns.
fn each_plane(geometry: &Geometry, piece: &Piece, work: impl Fn(Range<usize>, Range<usize>) + Sync) {
    let (plane, block) = (geometry.input.iter().product::<usize>(), geometry.taps() * piece.positions.len());
    threads::split(piece.samples.len() * geometry.inputs, block, &|planes| {
        for index in planes {
            work(index * plane..(index + 1) * plane, index * block..(index + 1) * block);
        }
    });
}

/// Pairs each cell of `contiguous` with every `step`-th cell of `spaced`.
#[inline(always)]
fn pair<A, B>(contiguous: &[A], spaced: &[B], step: usize, each: impl Fn(&A, &B)) {
    // The first loop vectorises.
    if step == 1 {
        contiguous.iter().zip(spaced).for_each(|(a, b)| each(a, b));
    } else {
        contiguous.iter().zip(spaced.iter().step_by(step)).for_each(|(a, b)| each(a, b));
    }
}

/// What neighbouring columns see through one tap.
enum Run {
    Padding(usize),
    Inside { start: usize, len: usize, step: usize },
}

/// The input position under a tap of the window at `position`, unless it is padding.
fn source(axis: &Axis, position: usize, tap: usize, size: usize) -> Option<usize> {
    (position * axis.stride + tap * axis.dilation).checked_sub(axis.pad).filter(|&at| at < size)
}

/// Covers one channel's rows of the columns with runs, each given with its offset in those rows.
#[inline(always)]
fn each_run(geometry: &Geometry, piece: &Piece, mut each: impl FnMut(usize, Run)) {
    let Geometry { axes: [deep, down, across], input: [depth, height, width], output: [_, rows, row_len], .. } =
        geometry;
    let mut column = 0;
    for tap in 0..geometry.taps() {
        let (tap_z, tap_y, tap_x) = (tap / across.taps / down.taps, tap / across.taps % down.taps, tap % across.taps);
        // The first position of a row whose tap is at or past `edge` in the padded input.
        let reaching = |edge: usize| edge.saturating_sub(tap_x * across.dilation).div_ceil(across.stride);
        let (enters, leaves) = (reaching(across.pad), reaching(across.pad + width));
        for row in piece.positions.start / row_len..piece.positions.end.div_ceil(*row_len) {
            let first = piece.positions.start.saturating_sub(row * row_len);
            let end = (piece.positions.end - row * row_len).min(*row_len);
            let line = source(deep, row / rows, tap_z, *depth).zip(source(down, row % rows, tap_y, *height));
            let (from, to) =
                if line.is_some() { (enters.clamp(first, end), leaves.clamp(first, end)) } else { (end, end) };
            each(column, Run::Padding(from - first));
            if let Some(((z, y), x)) = line.zip(source(across, from, tap_x, *width)) {
                each(
                    column + from - first,
                    Run::Inside { start: (z * height + y) * width + x, len: to - from, step: across.stride },
                );
            }
            each(column + to - first, Run::Padding(end - to));
            column += end - first;
        }
    }
}
