//! Convolutions that fall into independent parts, each with weights of its own.
//!
//! The windows are unfolded as for a plain convolution, a bounded piece at a time. The parts are then the batch of
//! one matrix product, so the number of launches does not depend on how many there are.

use super::{ConvolutionLayer, Gradients};
use crate::convolution::im2col::in_pieces;
use crate::convolution::{Convolution, Geometry, Pass, check_grad_output};
use th::device::Reduction;
use th::ops::{self, formulas::CADD};
use th::{Dims, Result, Shape, Tensor, ensure};

const SUM: Reduction = Reduction::Sum { divisor: 1.0 };

#[derive(Clone, Copy)]
pub enum Parts {
    /// This many groups of planes. The weight is `[outputs, inputs / groups, taps..]`.
    Groups(usize),
    /// The positions of the output, for an input of this height and width. The weight is
    /// `[height, width, outputs, inputs, taps..]` or `[positions, outputs, inputs x taps]`; each output has a bias.
    Positions([usize; 2]),
}

pub struct Split<'a> {
    pub plain: &'a Convolution<'a>,
    pub parts: Parts,
}

impl Split<'_> {
    /// The geometry of the plain convolution that has the same input and output, and the sizes of that output.
    fn measure(&self, input: &Tensor, weight: &Tensor) -> Result<(Geometry, Dims)> {
        let as_plain = |planes, rest| self.plain.measure(input, &weight.restride(&[planes, rest], &[0, 0])?);
        match self.parts {
            Parts::Groups(groups) => {
                let planes = weight.size(0)?;
                let misfit = || th::invalid!("a {} weight does not split into {groups} groups", weight.shape());
                let even = groups > 0 && planes.is_multiple_of(groups);
                let measured = as_plain(planes, even.then(|| weight.len() / planes * groups).ok_or_else(misfit)?)?;
                measured.0.inputs.is_multiple_of(groups).then_some(measured).ok_or_else(misfit)
            }
            Parts::Positions(size) => {
                ensure!(matches!(weight.rank(), 3 | 6), "expected a 3D or 6D weight, got {}", weight.shape());
                let (positions, each) = weight.sizes().split_at(weight.rank() / 3);
                let (geometry, sizes) = as_plain(each[0], each[1..].iter().product())?;
                ensure!(
                    input.sizes().ends_with(&size) && geometry.positions() == positions.iter().product(),
                    "expected planes of {}, to suit a {} weight, got {}",
                    Shape(&size),
                    weight.shape(),
                    input.shape()
                );
                Ok((geometry, sizes))
            }
        }
    }

    fn measure_backward(&self, input: &Tensor, grad_output: &Tensor, weight: &Tensor) -> Result<Geometry> {
        let (geometry, sizes) = self.measure(input, weight)?;
        check_grad_output(grad_output, &sizes).map(|()| geometry)
    }

    /// An output of these sizes as `[batch, biases, elements that share one]`.
    fn by_bias(&self, geometry: &Geometry, output: &[usize], bias: &Tensor) -> Result<[usize; 3]> {
        let sample = &output[output.len() - self.plain.axes.len() - 1..];
        let len: usize = sample.iter().product();
        let biases = if let Parts::Groups(_) = self.parts { sample[0] } else { len };
        ensure!(bias.len() == biases, "expected a bias of {biases} elements, got {}", bias.shape());
        Ok([geometry.batch, biases, len / biases])
    }

    /// Runs one of the layer's passes. The tensor that it writes is contiguous.
    fn run(&self, pass: Pass, geometry: &Geometry, input: &Tensor, w: &Tensor, output: &Tensor) -> Result<()> {
        let (pass, x, y) = self.plain.roles(pass, input, output);
        let (kernels, batch, positions) = (self.plain.kernels, geometry.batch, geometry.positions());
        let x = x.contiguous()?.view(&[batch, geometry.inputs, geometry.input.iter().product()])?;
        let (w, y) = (w.contiguous()?, y.contiguous()?.view(&[batch, geometry.outputs, positions])?);
        if pass == Pass::Wgrad {
            ops::fill(&w, 0.0)?;
        }
        let repeated = if let Parts::Groups(_) = self.parts { w.len() } else { 0 };
        in_pieces(kernels, pass, geometry, [&x, &y], repeated, &|columns, y, piece| match self.parts {
            Parts::Groups(groups) => by_group(pass, groups, columns, &w, y),
            Parts::Positions(_) => {
                let w = w.view(&[positions, geometry.outputs, columns.sizes()[1]])?;
                let w = w.narrow(0, piece.positions.start, piece.positions.len())?;
                multiply(pass, &columns.transpose(0, 2)?, &w, &y.transpose(0, 2)?)
            }
        })
    }
}

/// A pass of `y = w * columns`, for a batch of matrices. That of the weights adds to `w`.
fn multiply(pass: Pass, columns: &Tensor, w: &Tensor, y: &Tensor) -> Result<()> {
    match pass {
        Pass::Fprop => ops::gemm(y, 0.0, 1.0, w, columns),
        Pass::Dgrad => ops::gemm(columns, 0.0, 1.0, &w.transpose(1, 2)?, y),
        Pass::Wgrad => ops::gemm(w, 1.0, 1.0, y, &columns.transpose(1, 2)?),
    }
}

/// [`multiply`], with a matrix for each group of each sample. A batch has one stride, so the weights are repeated.
fn by_group(pass: Pass, groups: usize, columns: &Tensor, w: &Tensor, y: &Tensor) -> Result<()> {
    let (samples, len, row) = (y.sizes()[0], y.sizes()[2], y.strides()[1]);
    let (count, outputs, rows) = (samples * groups, y.sizes()[1] / groups, columns.sizes()[1] / groups);
    let (columns, y) =
        (columns.view(&[count, rows, len])?, y.restride(&[count, outputs, len], &[outputs * row, row, 1])?);
    let run = |w: &Tensor| multiply(pass, &columns, &w.view(&[count, outputs, rows])?, &y);
    if samples == 1 {
        return run(w);
    }
    let each = w.sibling(&[samples, w.len()])?;
    if pass != Pass::Wgrad {
        ops::copy(&each, &w.restride(each.sizes(), &[0, 1])?)?;
        return run(&each);
    }
    // The first sample's matrices start from the total so far.
    ops::fill(&each, 0.0)?;
    ops::copy(&each.select(0, 0)?, w)?;
    run(&each)?;
    ops::reduce_into(SUM, w, None, &each.transpose(0, 1)?, 1)
}

impl ConvolutionLayer for Split<'_> {
    fn forward(&self, output: &mut Tensor, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<()> {
        let (geometry, sizes) = self.measure(input, weight)?;
        let spread = |bias: &Tensor| {
            let sizes = self.by_bias(&geometry, &sizes, bias)?;
            bias.contiguous()?.restride(&sizes, &[0, 1, 0])
        };
        let spread = bias.map(spread).transpose()?;
        output.resize_on(input.device_with([weight].into_iter().chain(bias))?, &sizes)?;
        output.write_contiguous(&[input, weight, bias.unwrap_or(weight)], |output| {
            self.run(Pass::Fprop, &geometry, input, weight, output)?;
            spread.map_or(Ok(()), |bias| ops::apply(&CADD, output, &[output, &bias], &[1.0]))
        })
    }

    fn backward(&self, grad_input: &mut Tensor, input: &Tensor, grad_output: &Tensor, weight: &Tensor) -> Result<()> {
        let geometry = self.measure_backward(input, grad_output, weight)?;
        grad_input.resize_on(input.device_with([grad_output, weight])?, input.sizes())?;
        grad_input
            .write_contiguous(&[grad_output, weight], |out| self.run(Pass::Dgrad, &geometry, out, weight, grad_output))
    }

    fn accumulate(&self, into: Gradients, input: &Tensor, grad_output: &Tensor, scale: f64) -> Result<()> {
        let geometry = self.measure_backward(input, grad_output, into.weight)?;
        input.device_with([grad_output, into.weight].into_iter().chain(into.bias))?;
        let of_weight = into.weight.sibling(into.weight.sizes())?;
        self.run(Pass::Wgrad, &geometry, input, &of_weight, grad_output)?;
        if let Some(bias) = into.bias {
            let by_bias = grad_output.contiguous()?.view(&self.by_bias(&geometry, grad_output.sizes(), bias)?)?;
            let of_bias = bias.sibling(&[bias.len()])?;
            ops::reduce_into(SUM, &of_bias, None, &by_bias.transpose(0, 1)?, 1)?;
            ops::apply(&CADD, bias, &[bias, &of_bias], &[scale])?;
        }
        ops::apply(&CADD, into.weight, &[into.weight, &of_weight], &[scale])
    }
}
