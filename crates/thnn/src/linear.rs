//! `weight * input + bias`, for a vector or for each row of a matrix.

use crate::Kernels;
use crate::activation::BIAS;
use crate::convolution::{Axis, Geometry, Pass, PassKernel};
use th::ops::{self, Product, Recorder};
use th::{Result, Tensor, ensure};

/// On a Cuda device the bias is an op of its own, which the product takes as an epilogue with whatever follows.
pub fn forward(
    kernels: &'static dyn Kernels,
    output: &mut Tensor,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
) -> Result<()> {
    let (count, inputs, outputs) = match (input.sizes(), weight.sizes()) {
        (&[count, given], &[outputs, inputs])
            if input.kind().cuda && given == inputs && bias.is_none_or(|bias| bias.sizes() == [outputs]) =>
        {
            (count, inputs, outputs)
        }
        // This also says what is wrong, if anything is.
        _ => return times(output, input, &weight.transpose(0, 1)?, bias),
    };
    let device = input.device_with([weight].into_iter().chain(bias))?;
    output.resize_on(device, &[count, outputs])?;
    output.write_contiguous(&[input, weight, bias.unwrap_or(weight)], |out| {
        if input.is_contiguous() && kernels.prefers_convolution(input.dtype(), [count, inputs, outputs]) {
            // The 1x1 convolution of a picture that has a pixel for each row.
            let (size, mut op) = ([1, 1, count], Recorder::new(device));
            let geometry = Geometry { batch: 1, inputs, outputs, input: size, output: size, axes: [Axis::UNIT; 3] };
            let reads = [op.read(&input.transpose(0, 1)?.unsqueeze(0)?)?, op.read(&weight.unsqueeze(2)?)?];
            let out = op.overwrite(&out.unsqueeze(0)?)?;
            PassKernel { kernels, pass: Pass::Fprop, geometry, reads, out }.run(&mut op)?;
        } else {
            times(&mut out.clone(), input, &weight.transpose(0, 1)?, None)?;
        }
        bias.map_or(Ok(()), |bias| ops::apply(&BIAS, out, &[out, &bias.along(1, out.sizes())?], &[]))
    })
}

/// A vector as a matrix of one row.
pub(crate) fn rows(x: &Tensor) -> Result<Tensor> {
    if x.rank() == 1 { x.unsqueeze(0) } else { Ok(x.clone()) }
}

/// A vector, or each row of a matrix, times `matrix`.
pub fn times(out: &mut Tensor, x: &Tensor, matrix: &Tensor, bias: Option<&Tensor>) -> Result<()> {
    if x.rank() == 1 {
        return Product::MatrixVector.run(out, bias.map(|bias| (1.0, bias)), 1.0, &matrix.transpose(0, 1)?, x);
    }
    let bias = bias.map(|bias| rows(bias)?.expand(&[x.size(0)?, bias.len()])).transpose()?;
    Product::MatrixMatrix.run(out, bias.as_ref().map(|bias| (1.0, bias)), 1.0, x, matrix)
}

/// Gives `ones` a one for each row of `x`. If it has that length, it is taken to hold them already.
pub fn fit_ones(ones: &mut Tensor, x: &Tensor) -> Result<()> {
    let count = if x.rank() == 1 { 1 } else { x.size(0)? };
    if ones.sizes() == [count] {
        return Ok(());
    }
    ones.resize_on(x.device()?, &[count]).and_then(|()| ops::fill(ones, 1.0))
}

/// The bias's gradient is a product with `ones`, which a layer keeps between calls.
pub fn accumulate(
    grad_weight: Option<&Tensor>,
    grad_bias: Option<&Tensor>,
    ones: Option<&mut Tensor>,
    input: &Tensor,
    grad_output: &Tensor,
    scale: f64,
) -> Result<()> {
    let (columns, mut unkept) = (rows(grad_output)?.transpose(0, 1)?, Tensor::empty(input.kind()));
    let ones = ones.unwrap_or(&mut unkept);
    if let Some(grad_bias) = grad_bias {
        let outputs = columns.size(0)?;
        ensure!(grad_bias.sizes() == [outputs], "size mismatch, expected {outputs} biases, got {}", grad_bias.shape());
        fit_ones(ones, input)?;
    }
    let add = |product: Product, total: &Tensor, factor: &Tensor| {
        product.run(&mut total.clone(), Some((1.0, total)), scale, &columns, factor)
    };
    grad_weight.map_or(Ok(()), |total| add(Product::MatrixMatrix, total, &rows(input)?))?;
    grad_bias.map_or(Ok(()), |total| add(Product::MatrixVector, total, ones))
}
