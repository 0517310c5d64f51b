//! `weight * input + bias`, for a vector or for each row of a matrix.

use crate::Kernels;
use crate::convolution::{Axis, Epilogue, Geometry, Problem};
use th::deferral::{self, Slope};
use th::ops::{self, Product};
use th::{Result, Tensor, ensure};

/// A forward pass on the rows of a matrix, whose sizes agree. `out` overlaps no other operand.
pub struct Dense {
    pub out: Tensor,
    pub x: Tensor,
    pub weight: Tensor,
    pub bias: Option<Tensor>,
}

impl Dense {
    /// Has `algorithm` do it as the 1x1 convolution of a picture that has a pixel for each row.
    pub fn as_convolution(&self, slope: Slope, algorithm: impl FnOnce(&Problem, Epilogue) -> Result<()>) -> Result<()> {
        let (size, axes) = ([1, 1, self.x.size(0)?], [Axis::UNIT; 3]);
        let (inputs, outputs) = (self.x.size(1)?, self.out.size(1)?);
        let geometry = Geometry { batch: 1, inputs, outputs, input: size, output: size, axes };
        let picture = |rows: &Tensor| rows.transpose(0, 1)?.unsqueeze(0);
        let (x, w, y) = (&picture(&self.x)?, &self.weight.unsqueeze(2)?, &picture(&self.out)?);
        let bias = self.bias.as_ref().map(|bias| bias.unsqueeze(0)?.unsqueeze(2)).transpose()?;
        algorithm(&Problem { geometry, x, w, y }, Epilogue { bias: bias.as_ref(), slope })
    }

    /// Does it as a matrix product, and one pass over the result before or after that.
    pub fn by_product(&self, slope: Slope) -> Result<()> {
        let product = |bias| times(&mut self.out.clone(), &self.x, &self.weight.transpose(0, 1)?, bias);
        if slope == Slope::ONE {
            return product(self.bias.as_ref());
        }
        product(None)?;
        let bias = self.bias.as_ref().map(rows).transpose()?;
        Epilogue { bias: bias.as_ref(), slope }.apply(&self.out)
    }
}

/// The result for a matrix may wait for an activation.
pub fn forward(
    kernels: &'static dyn Kernels,
    output: &mut Tensor,
    input: &Tensor,
    weight: &Tensor,
    bias: Option<&Tensor>,
) -> Result<()> {
    let sizes = match (input.sizes(), weight.sizes()) {
        (&[count, given], &[outputs, inputs])
            if input.is_private() && given == inputs && bias.is_none_or(|bias| bias.sizes() == [outputs]) =>
        {
            [count, outputs]
        }
        // This also says what is wrong, if anything is.
        _ => return times(output, input, &weight.transpose(0, 1)?, bias),
    };
    output.resize_on(input.device_with([weight].into_iter().chain(bias))?, &sizes)?;
    let operands = [input, weight, bias.unwrap_or(weight)];
    // A view that has outlived its elements is this call's error, and not the next one's.
    operands.iter().try_for_each(|operand| operand.read().map(drop))?;
    output.write_alone(&operands, |out| {
        let dense = Dense { out: out.clone(), x: input.clone(), weight: weight.clone(), bias: bias.cloned() };
        deferral::defer(out, operands, move |slope| kernels.multiply_and_finish(&dense, slope))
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
