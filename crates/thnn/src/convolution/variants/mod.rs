//! Convolutions that wire their planes, or lay out their tensors, otherwise than the plain one.

mod rearranged;
mod split;
mod widened;

pub use rearranged::{FramesFirst, Rewired, Wiring};
pub use split::{Parts, Split};
pub use widened::Widened;

use super::Convolution;
use th::{Result, Tensor};

/// The three passes, as [`Convolution`] has them.
pub trait ConvolutionLayer {
    fn forward(&self, output: &mut Tensor, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<()>;

    fn backward(&self, grad_input: &mut Tensor, input: &Tensor, grad_output: &Tensor, weight: &Tensor) -> Result<()>;

    fn accumulate(&self, into: Gradients, input: &Tensor, grad_output: &Tensor, scale: f64) -> Result<()>;
}

/// The gradients of a layer's parameters.
#[derive(Clone, Copy)]
pub struct Gradients<'a> {
    pub weight: &'a Tensor,
    pub bias: Option<&'a Tensor>,
}

impl ConvolutionLayer for Convolution<'_> {
    fn forward(&self, output: &mut Tensor, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<()> {
        Convolution::forward(self, output, input, weight, bias)
    }

    fn backward(&self, grad_input: &mut Tensor, input: &Tensor, grad_output: &Tensor, weight: &Tensor) -> Result<()> {
        Convolution::backward(self, grad_input, input, grad_output, weight)
    }

    fn accumulate(&self, into: Gradients, input: &Tensor, grad_output: &Tensor, scale: f64) -> Result<()> {
        Convolution::accumulate(self, into.weight, into.bias, input, grad_output, scale)
    }
}
