//! Any filter on halves, by way of copies in floats.

use super::{ConvolutionLayer, Gradients};
use th::{DType, Result, Tensor, ops};

pub struct Widened<'a>(pub &'a dyn ConvolutionLayer);

fn wide(x: &Tensor) -> Result<Tensor> {
    x.converted(DType::Float, x.device()?)
}

fn narrowing(out: &mut Tensor, pass: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<()> {
    let mut result = Tensor::empty(out.kind().with(DType::Float));
    pass(&mut result)?;
    ops::reshape(out, &result, result.sizes())
}

impl ConvolutionLayer for Widened<'_> {
    fn forward(&self, output: &mut Tensor, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<()> {
        let bias = bias.map(wide).transpose()?;
        narrowing(output, |out| self.0.forward(out, &wide(input)?, &wide(weight)?, bias.as_ref()))
    }

    fn backward(&self, grad_input: &mut Tensor, input: &Tensor, grad_output: &Tensor, weight: &Tensor) -> Result<()> {
        narrowing(grad_input, |out| self.0.backward(out, &wide(input)?, &wide(grad_output)?, &wide(weight)?))
    }

    fn accumulate(&self, into: Gradients, input: &Tensor, grad_output: &Tensor, scale: f64) -> Result<()> {
        let (weight, bias) = (wide(into.weight)?, into.bias.map(wide).transpose()?);
        let totals = Gradients { weight: &weight, bias: bias.as_ref() };
        self.0.accumulate(totals, &wide(input)?, &wide(grad_output)?, scale)?;
        into.bias.zip(totals.bias).map_or(Ok(()), |(narrow, total)| ops::copy(narrow, total))?;
        ops::copy(into.weight, &weight)
    }
}
