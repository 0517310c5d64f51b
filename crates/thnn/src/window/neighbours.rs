//! Layers that combine neighbouring planes or features: each sums powers of its input over a sliding window.

use super::{Axis, Direction, Rule, WindowKernels, Windows, expect_sizes, first_spatial};
use th::ops::formulas::{ADD, ADDCMUL};
use th::{Result, Tensor, ensure, ops};

th::formulas! {
    SCALED_SQUARE(x; k): Floats => k * x * x, "k * x * x";
    /// Nothing times anything is nothing, so a window of zeros has no gradient.
    TIMES_POWER_OF(x, y; p): Floats => if x == 0.0 { x } else { x * y.powf(p) }, "x == 0 ? x : x * pow(y, p)";
    OVER_POWER_OF(x, y; p): Floats => if y == 0.0 { y } else { x / y.powf(p) }, "y == 0 ? y : x / pow(y, p)";
    PRODUCT_OVER(x, y, z): Floats => x * y / z, "x * y / z";
}

/// Local response normalisation: `x * scale^-beta`, where `scale` is `k` plus `alpha` times the mean of `x^2`
/// over `size` planes. Of an even number, more come after a plane than before it.
pub struct Response {
    windows: Windows,
    /// What each square counts for.
    share: f64,
    beta: f64,
}

impl Response {
    pub fn new(
        kernels: &'static dyn WindowKernels,
        input: &Tensor,
        size: usize,
        alpha: f64,
        beta: f64,
    ) -> Result<Self> {
        let dim = first_spatial(input.sizes(), 2)? - 1;
        ensure!((1..Axis::LIMIT).contains(&size), "the size must be at least 1 and below {}", Axis::LIMIT);
        let axis = Axis { output: input.sizes()[dim], taps: size, pad: (size as i64 - 1) / 2, ..Axis::UNIT };
        Ok(Self {
            windows: Windows::new(kernels, Rule::Sum, input.sizes(), dim, &[axis])?,
            share: alpha / size as f64,
            beta,
        })
    }

    pub fn forward(&self, output: &mut Tensor, scale: &mut Tensor, input: &Tensor, k: f64) -> Result<()> {
        self.windows.forward(scale, &ops::mapped(&SCALED_SQUARE, &[input], &[self.share])?)?;
        ops::apply(&ADD, scale, &[scale], &[k])?;
        ops::map(&TIMES_POWER_OF, output, &[input, scale], &[-self.beta])
    }

    pub fn backward(
        &self,
        grad_input: &mut Tensor,
        input: &Tensor,
        grad_output: &Tensor,
        scale: &Tensor,
        output: &Tensor,
    ) -> Result<()> {
        expect_sizes("gradOutput", grad_output, input.sizes())?;
        expect_sizes("the scale of the forward pass", scale, input.sizes())?;
        let ratios = ops::mapped(&PRODUCT_OVER, &[grad_output, output, scale], &[])?;
        let shared = self.windows.interpolated(Direction::Backward, &ratios)?;
        ops::apply(&TIMES_POWER_OF, &ratios, &[grad_output, scale], &[-self.beta])?;
        ops::map(&ADDCMUL, grad_input, &[&ratios, input, &shared], &[-2.0 * self.share * self.beta])
    }
}

/// The `power`-th root of the sum of that power of each window of features.
pub struct FeatureNorms {
    windows: Windows,
    power: f64,
}

impl FeatureNorms {
    /// The input is `[batch x] features`, and up to two dimensions more.
    pub fn new(
        kernels: &'static dyn WindowKernels,
        input: &Tensor,
        power: f64,
        axis: Axis,
        batched: bool,
    ) -> Result<Self> {
        let dim = usize::from(batched);
        let fits = (dim + 1..=dim + 3).contains(&input.rank());
        ensure!(fits, "expected a {}D to {}D input, got {}", dim + 1, dim + 3, input.shape());
        Ok(Self { windows: Windows::sliding_from(kernels, Rule::Sum, input, dim, &[axis], false)?, power })
    }

    pub fn forward(&self, output: &mut Tensor, input: &Tensor) -> Result<()> {
        let input = input.widened()?;
        let mut powers = Tensor::empty(input.kind());
        ops::pow(&mut powers, &input, self.power)?;
        let sums = self.windows.interpolated(Direction::Forward, &powers)?;
        ops::pow(&mut powers, &sums, self.power.recip())?;
        ops::reshape(output, &powers, sums.sizes())
    }

    pub fn backward(
        &self,
        grad_input: &mut Tensor,
        input: &Tensor,
        grad_output: &Tensor,
        output: &Tensor,
    ) -> Result<()> {
        expect_sizes("gradOutput", grad_output, &self.windows.output)?;
        expect_sizes("the output of the forward pass", output, &self.windows.output)?;
        let ratios = ops::mapped(&OVER_POWER_OF, &[&grad_output.widened()?, &output.widened()?], &[self.power - 1.0])?;
        let shared = self.windows.interpolated(Direction::Backward, &ratios)?;
        ops::apply(&TIMES_POWER_OF, &shared, &[&shared, &input.widened()?], &[self.power - 1.0])?;
        ops::reshape(grad_input, &shared, input.sizes())
    }
}
