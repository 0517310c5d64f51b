//! PReLU and RReLU, whose slope below zero is a tensor: learnt for each plane, or random for each element.

use crate::activation::{self, LEAKY_RELU, LEAKY_RELU_GRADIENT};
use th::device::Reduction;
use th::ops::formulas::{CADD, CMUL, LE};
use th::random::{Distribution, Generator};
use th::{Dims, Result, Tensor, ensure, ops};

th::formulas! {
    PRELU(x, v, slope): Floats => if x > 0.0 { v } else { v * slope }, "x > 0 ? v : v * slope";
    PRELU_WEIGHT_GRADIENT(x, g): Floats => if x <= 0.0 { x * g } else { 0.0 }, "x <= 0 ? x * g : 0";
    RRELU_SLOPE(x, slope): Floats => if x <= 0.0 { slope } else { 1.0 }, "x <= 0 ? slope : 1";
}

/// PReLU, with a slope for each of this many planes, or with 0 one for all.
#[derive(Clone, Copy)]
pub struct PRelu(pub usize);

impl PRelu {
    /// The dimension of the input that holds the planes, unless they share their slope.
    fn dim(self, input: &Tensor, slopes: &Tensor) -> Result<Option<usize>> {
        ensure!(slopes.len() == self.0.max(1), "expected {} slopes, got {}", self.0.max(1), slopes.shape());
        // Torch7 once took three dimensions for one picture, so they still are one if a batch does not fit.
        let picture = matches!(*input.sizes(), [planes, height, _] if planes == self.0 && height != self.0);
        let dim = usize::from(input.rank() > 1 && !picture);
        ensure!(
            self.0 == 0 || input.size(dim)? == self.0,
            "expected {} planes in dimension {}, got {}",
            self.0,
            dim + 1,
            input.shape()
        );
        Ok((self.0 > 0).then_some(dim))
    }

    /// Scales `values` where the input is not positive. They are the input itself, or the output's gradient.
    pub fn scale(self, out: &mut Tensor, input: &Tensor, values: &Tensor, slopes: &Tensor) -> Result<()> {
        let planes = self.dim(input, slopes)?;
        let strides: Dims = (0..input.rank()).map(|dim| usize::from(Some(dim) == planes)).collect();
        ops::map(&PRELU, out, &[input, values, &slopes.contiguous()?.restride(input.sizes(), &strides)?], &[])
    }

    pub fn accumulate(self, grad_slopes: &Tensor, input: &Tensor, grad_output: &Tensor, scale: f64) -> Result<()> {
        let planes = self.dim(input, grad_slopes)?;
        let terms =
            ops::mapped(&PRELU_WEIGHT_GRADIENT, &[input, grad_output], &[])?.transpose(0, planes.unwrap_or(0))?;
        let sums = input.sibling(&[grad_slopes.len()])?;
        ops::reduce_into(Reduction::Sum { divisor: 1.0 }, &sums, None, &terms, planes.is_some().into())?;
        ops::apply(&CADD, grad_slopes, &[grad_slopes, &sums], &[scale])
    }
}

/// RReLU: slopes are uniform samples while training, and otherwise their mean.
#[derive(Clone, Copy)]
pub struct RRelu {
    pub low: f64,
    pub high: f64,
    pub training: bool,
    pub in_place: bool,
}

impl RRelu {
    pub fn forward(self, out: &mut Tensor, slopes: &mut Tensor, input: &Tensor, rng: &mut Generator) -> Result<()> {
        let Self { low, high, training, in_place } = self;
        if !training {
            return activation::run(&LEAKY_RELU, out, &[input], &[(low + high) / 2.0], in_place);
        }
        slopes.resize_on(input.device()?, input.sizes())?;
        if input.kind().cuda {
            rng.fill(slopes, Distribution::Uniform { low, high })?;
        } else {
            // Torch7's stream has no sample for a positive element.
            let (mask, mut samples) = (ops::mapped(&LE, &[input], &[0.0])?, Tensor::empty(input.kind()));
            ops::masked_select(&mut samples, input, &mask)?;
            rng.fill(&samples, Distribution::Uniform { low, high })?;
            ops::masked_copy(slopes, &mask, &samples)?;
        }
        ops::apply(&RRELU_SLOPE, slopes, &[input, slopes], &[])?;
        activation::run(&CMUL, out, &[slopes, input], &[], in_place)
    }

    pub fn backward(self, out: &mut Tensor, slopes: &Tensor, input: &Tensor, grad_output: &Tensor) -> Result<()> {
        let mean = [(self.low + self.high) / 2.0];
        match self.training {
            true => activation::run(&CMUL, out, &[slopes, grad_output], &[], self.in_place),
            false => activation::run(&LEAKY_RELU_GRADIENT, out, &[input, grad_output], &mean, self.in_place),
        }
    }
}
