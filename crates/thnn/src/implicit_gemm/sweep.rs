//! fprop and dgrad as one kind of sum, an axis at a time.

use crate::convolution::{Axis, Geometry};

/// Along one axis, result `first + j * write_step` of a phase sums the sources at `start + j * read_step` of its taps.
///
/// fprop has one phase, and reads at the stride. dgrad writes at the stride, and has a phase for each
/// remainder, so it never multiplies by the zeros between the strides.
pub struct Sweep {
    pub source: usize,
    pub result: usize,
    pub read_step: usize,
    pub write_step: usize,
    /// In the order of their first results, from 0.
    pub phases: Vec<Vec<Tap>>,
    /// Of the whole kernel.
    pub taps: usize,
}

#[derive(Clone, Copy)]
pub struct Tap {
    /// Its place in the kernel.
    pub number: usize,
    pub start: isize,
}

impl Sweep {
    /// For depth, height and width.
    pub fn all(geometry: &Geometry, along: fn(Axis, usize, usize) -> Self) -> [Self; 3] {
        let Geometry { mut input, mut output, axes, .. } = *geometry;
        if geometry.is_pointwise() {
            // Rows mean nothing, and long ones are copied faster.
            [input, output] = [[1, 1, geometry.positions()]; 2];
        }
        [0, 1, 2].map(|dim| along(axes[dim], input[dim], output[dim]))
    }

    pub fn forward(Axis { taps, stride, pad, dilation }: Axis, input: usize, output: usize) -> Self {
        let phase = (0..taps).map(|number| Tap { number, start: (number * dilation) as isize - pad as isize });
        Self { source: input, result: output, read_step: stride, write_step: 1, phases: vec![phase.collect()], taps }
    }

    pub fn backward(Axis { taps, stride, pad, dilation }: Axis, input: usize, output: usize) -> Self {
        let mut phases = vec![Vec::new(); stride.min(input)];
        for number in 0..taps {
            let reached = (number * dilation) as isize - pad as isize;
            if let Some(phase) = phases.get_mut(reached.rem_euclid(stride as isize) as usize) {
                phase.push(Tap { number, start: -reached.div_euclid(stride as isize) });
            }
        }
        Self { source: output, result: input, read_step: 1, write_step: stride, phases, taps }
    }

    /// The results of a phase.
    pub fn len(&self, phase: usize) -> usize {
        (self.result - phase).div_ceil(self.write_step)
    }
}
