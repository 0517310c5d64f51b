//! Layers that give each plane another size: upsampling and padding.

use super::{Axis, Direction, Rule, WindowKernels, Windows, expect_sizes, first_spatial};
use th::{Dims, Result, Shape, Tensor, ensure};

impl Windows {
    /// Windows that give each plane these sizes.
    pub fn resizing(
        kernels: &'static dyn WindowKernels,
        rule: Rule,
        input: &[usize],
        output: &[usize],
    ) -> Result<Self> {
        let first = first_spatial(input, output.len())?;
        ensure!(
            output.iter().all(|size| (1..Axis::LIMIT).contains(size)),
            "output sizes must be at least 1 and below {}, got {}",
            Axis::LIMIT,
            Shape(output)
        );
        let axes: Vec<_> = output.iter().map(|&output| Axis { output, ..Axis::UNIT }).collect();
        Self::new(kernels, rule, input, first, &axes)
    }

    /// Windows that add a border before and after each dimension of a plane. A negative one crops.
    pub fn padding(
        kernels: &'static dyn WindowKernels,
        rule: Rule,
        input: &Tensor,
        borders: &[[i64; 2]],
    ) -> Result<Self> {
        let (first, mut axes) = (first_spatial(input.sizes(), borders.len())?, [Axis::UNIT; 3]);
        for (dim, &[before, after]) in borders.iter().enumerate() {
            let size = input.sizes()[first + dim] as i64;
            let bounded = before.unsigned_abs().max(after.unsigned_abs()) < Axis::LIMIT as u64;
            ensure!(bounded, "padding must be below {}, got {before} and {after}", Axis::LIMIT);
            ensure!(
                rule != Rule::Reflect || before.max(after) < size,
                "a reflected border must be narrower than the input, {}, got {before} and {after}",
                input.shape()
            );
            axes[dim] = Axis { output: (size + before + after).max(0) as usize, pad: before, ..Axis::UNIT };
        }
        Self::new(kernels, rule, input.sizes(), first, &axes[..borders.len()])
    }
}

/// Repeats each element `factor` times along each dimension of a plane: the transpose of summing such blocks.
pub struct Nearest(Windows);

impl Nearest {
    pub fn new(kernels: &'static dyn WindowKernels, input: &Tensor, rank: usize, factor: usize) -> Result<Self> {
        let first = first_spatial(input.sizes(), rank)?;
        ensure!((1..Axis::LIMIT).contains(&factor), "the scale must be at least 1 and below {}", Axis::LIMIT);
        let (mut enlarged, mut axes) = (Dims::from_slice(input.sizes()), [Axis::UNIT; 3]);
        for (size, axis) in enlarged[first..].iter_mut().zip(&mut axes) {
            *axis = Axis { output: *size, taps: factor, stride: factor, ..Axis::UNIT };
            *size = size.saturating_mul(factor);
        }
        Windows::new(kernels, Rule::Sum, &enlarged, first, &axes[..rank]).map(Self)
    }

    pub fn forward(&self, output: &mut Tensor, input: &Tensor) -> Result<()> {
        expect_sizes("the input", input, &self.0.output)?;
        self.0.interpolate(Direction::Backward, output, input)
    }

    pub fn backward(&self, grad_input: &mut Tensor, grad_output: &Tensor) -> Result<()> {
        self.0.interpolate(Direction::Forward, grad_input, grad_output)
    }
}
