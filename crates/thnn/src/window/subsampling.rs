//! The sum of each window, times a weight and plus a bias that its plane or feature learns.

use super::pooling::Over;
use super::{Axis, Direction, Rule, WindowKernels, Windows, expect_sizes};
use th::device::Reduction;
use th::ops::formulas::{ADDCMUL, CADD, CMUL};
use th::{Result, Tensor, ensure, ops};

pub struct Subsampling {
    windows: Windows,
    /// The dimension that the parameters run along.
    dim: usize,
}

impl Subsampling {
    pub fn new(kernels: &'static dyn WindowKernels, input: &Tensor, over: Over, axes: &[Axis]) -> Result<Self> {
        let windows = Windows::sliding(kernels, Rule::Sum, input, over, axes, false)?;
        Ok(Self { windows, dim: input.rank() - 1 - if over == Over::Frames { 0 } else { axes.len() } })
    }

    fn check(&self, parameter: &Tensor) -> Result<()> {
        let planes = self.windows.input[self.dim];
        ensure!(parameter.sizes() == [planes], "expected an input with {} planes, got {planes}", parameter.shape());
        Ok(())
    }

    fn spread(&self, parameter: &Tensor) -> Result<Tensor> {
        self.check(parameter).and_then(|()| parameter.along(self.dim, &self.windows.output))
    }

    pub fn forward(&self, output: &mut Tensor, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<()> {
        let (weight, sums) = (self.spread(weight)?, self.windows.interpolated(Direction::Forward, input)?);
        match bias {
            Some(bias) => ops::map(&ADDCMUL, output, &[&self.spread(bias)?, &sums, &weight], &[1.0]),
            None => ops::map(&CMUL, output, &[&sums, &weight], &[]),
        }
    }

    pub fn backward(&self, grad_input: &mut Tensor, grad_output: &Tensor, weight: &Tensor) -> Result<()> {
        expect_sizes("gradOutput", grad_output, &self.windows.output)?;
        self.windows.backward(grad_input, &ops::mapped(&CMUL, &[grad_output, &self.spread(weight)?], &[])?)
    }

    /// Adds `scale` times the gradients of the parameters to `grad_weight` and `grad_bias`.
    pub fn accumulate(
        &self,
        grad_weight: &Tensor,
        grad_bias: Option<&Tensor>,
        input: &Tensor,
        grad_output: &Tensor,
        scale: f64,
    ) -> Result<()> {
        expect_sizes("gradOutput", grad_output, &self.windows.output)?;
        let total = |gradient: &Tensor, terms: &Tensor| {
            self.check(gradient)?;
            let total = gradient.sibling(gradient.sizes())?;
            ops::reduce_into(Reduction::Sum { divisor: 1.0 }, &total, None, &terms.transpose(0, self.dim)?, 1)?;
            Ok::<_, th::Error>((gradient.clone(), total))
        };
        let products = ops::mapped(&CMUL, &[grad_output, &self.windows.interpolated(Direction::Forward, input)?], &[])?;
        // Both are complete before either is added, so a call that runs out of memory can be repeated.
        let totals = [Some(total(grad_weight, &products)?), grad_bias.map(|to| total(to, grad_output)).transpose()?];
        totals.iter().flatten().try_for_each(|(to, total)| ops::apply(&CADD, to, &[to, total], &[scale]))
    }
}
