//! Convolution over one, two or three dimensions, plain or transposed.
//!
//! A device sees only a plain 3-D convolution `y = x * w` and one of its three [`Pass`]es. A layer
//! with fewer dimensions has sizes of 1 in the leading ones, and a transposed layer swaps the roles
//! of `x` and `y`.

mod epilogue;
mod im2col;
mod staging;
pub mod variants;

pub use epilogue::{ALL as FORMULAS, Epilogue};
pub use im2col::{Piece, im2col_gemm, is_thin};
pub use staging::{MemoryFormat, OperandFormat};

use crate::Kernels;
use th::device::{Precision, Reduction};
use th::ops::{self, formulas::CADD};
use th::{DType, Dims, Family, Planes, Result, Shape, Tensor, deferral, ensure};

/// How a kernel moves along one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub taps: usize,
    pub stride: usize,
    pub pad: usize,
    pub dilation: usize,
}

impl Axis {
    pub(crate) const UNIT: Self = Self { taps: 1, stride: 1, pad: 0, dilation: 1 };
    /// Keeps all arithmetic on positions far from overflow.
    const LIMIT: usize = 1 << 24;

    /// The distance that the kernel covers.
    fn reach(&self) -> usize {
        (self.taps - 1) * self.dilation + 1
    }
}

/// The sizes of `x` (`[batch, inputs, input..]`), `w` (`[outputs, inputs, taps..]`) and `y` (`[batch, outputs,
/// output..]`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Geometry {
    pub batch: usize,
    pub inputs: usize,
    pub outputs: usize,
    pub input: [usize; 3],
    pub output: [usize; 3],
    pub axes: [Axis; 3],
}

impl Geometry {
    /// Elements in one window of one channel.
    pub fn taps(&self) -> usize {
        self.axes.iter().map(|axis| axis.taps).product()
    }

    /// Elements in one channel of `y`.
    pub fn positions(&self) -> usize {
        self.output.iter().product()
    }

    /// Whether `y` is just the product of `w` and `x`.
    pub fn is_pointwise(&self) -> bool {
        self.input == self.output && self.axes.iter().all(|axis| (axis.taps, axis.stride, axis.pad) == (1, 1, 0))
    }

    /// A layer's weight as `w`.
    fn kernel(&self, weight: &Tensor) -> Result<Tensor> {
        weight.contiguous()?.view(&[self.outputs, self.inputs, self.taps()])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pass {
    /// Writes `y` from `x` and `w`.
    Fprop,
    /// Writes the gradient of `x` from that of `y`, and `w`.
    Dgrad,
    /// Writes the gradient of `w` from `x` and the gradient of `y`.
    Wgrad,
}

/// Tensors on one device, with their positions or taps merged into a third dimension. The one that a pass writes
/// overlaps no other. As they are stored, they have any strides, and `x` and `y` may be halves though `w` is not.
pub struct Problem<'a> {
    pub geometry: Geometry,
    pub x: &'a Tensor,
    pub w: &'a Tensor,
    pub y: &'a Tensor,
}

impl Problem<'_> {
    pub fn result(&self, pass: Pass) -> &Tensor {
        match pass {
            Pass::Fprop => self.y,
            Pass::Dgrad => self.x,
            Pass::Wgrad => self.w,
        }
    }
}

/// Where the elements really are. Halves that fp16 left behind are widened, or the pass would be done in them.
fn located(x: &Tensor) -> Result<Tensor> {
    if Precision::current() == Precision::Fp16 { x.stored() } else { x.physical() }
}

fn check_grad_output(grad_output: &Tensor, sizes: &[usize]) -> Result<()> {
    ensure!(grad_output.sizes() == sizes, "expected a {} gradOutput, got {}", Shape(sizes), grad_output.shape());
    Ok(())
}

/// A layer's settings. Its input is `[planes, spatial..]`, with a batch dimension in front or without.
pub struct Convolution<'a> {
    pub kernels: &'static dyn Kernels,
    pub axes: &'a [Axis],
    /// For a transposed layer, what it adds to each size of its output.
    pub transposed: Option<&'a [usize]>,
}

impl Convolution<'_> {
    /// The geometry, and the sizes of the layer's output.
    fn measure(&self, input: &Tensor, weight: &Tensor) -> Result<(Geometry, Dims)> {
        Family::Floats.check(input.kind().arithmetic())?;
        let rank = self.axes.len();
        let show = |field: fn(&Axis) -> usize| Shape(&self.axes.iter().map(field).collect::<Dims>()).to_string();
        let sound = |a: &Axis| {
            a.pad < Axis::LIMIT && [a.taps, a.stride, a.dilation].iter().all(|n| (1..Axis::LIMIT).contains(n))
        };
        ensure!(
            self.axes.iter().all(sound),
            "kernel size, stride and dilation must be at least 1 and below {}, got {}, {} and {}",
            Axis::LIMIT,
            show(|axis| axis.taps),
            show(|axis| axis.stride),
            show(|axis| axis.dilation)
        );
        let mut axes = [Axis::UNIT; 3];
        axes[3 - rank..].copy_from_slice(self.axes);
        let taps = axes.iter().fold(1usize, |all, axis| all.saturating_mul(axis.taps));
        ensure!(
            weight.rank() >= 2 && (weight.len() / weight.sizes()[0]).is_multiple_of(taps),
            "a {} weight does not fit a {} kernel",
            weight.shape(),
            show(|axis| axis.taps)
        );
        let (outputs, inputs) = (weight.sizes()[0], weight.len() / weight.sizes()[0] / taps);
        let (planes_in, planes_out) = if self.transposed.is_some() { (outputs, inputs) } else { (inputs, outputs) };
        let batched = input.rank() == rank + 2;
        ensure!(
            (batched || input.rank() == rank + 1) && input.sizes()[usize::from(batched)] == planes_in,
            "expected a {}D or {}D input with {planes_in} planes, got {}",
            rank + 1,
            rank + 2,
            input.shape()
        );

        let (mut given, mut made) = ([1; 3], [1; 3]);
        given[3 - rank..].copy_from_slice(&input.sizes()[input.rank() - rank..]);
        for (dim, axis) in self.axes.iter().enumerate() {
            let size = given[3 - rank + dim];
            let result = match self.transposed.map(|extra| extra[dim]) {
                None => (size + 2 * axis.pad).checked_sub(axis.reach()).map(|room| room / axis.stride + 1),
                Some(extra) => {
                    ensure!(
                        extra < axis.stride.max(axis.dilation),
                        "the output adjustment, {extra}, must be below the stride, {}",
                        axis.stride
                    );
                    (size - 1)
                        .saturating_mul(axis.stride)
                        .saturating_add(axis.reach() + extra)
                        .checked_sub(2 * axis.pad)
                }
            };
            made[3 - rank + dim] = result.unwrap_or(0);
        }
        ensure!(
            !made.contains(&0),
            "a {} input is too small for a {} kernel with padding {}",
            input.shape(),
            show(Axis::reach),
            show(|axis| axis.pad)
        );

        let batch = if batched { input.sizes()[0] } else { 1 };
        let sizes = batched.then_some(batch).into_iter().chain([planes_out]).chain(made[3 - rank..].iter().copied());
        let (input, output) = if self.transposed.is_some() { (made, given) } else { (given, made) };
        Ok((Geometry { batch, inputs, outputs, input, output, axes }, sizes.collect()))
    }

    /// Like `measure`, and checks the gradient of the output.
    fn measure_backward(&self, input: &Tensor, grad_output: &Tensor, weight: &Tensor) -> Result<Geometry> {
        let (geometry, sizes) = self.measure(input, weight)?;
        check_grad_output(grad_output, &sizes).map(|()| geometry)
    }

    /// The plain convolution's pass and operands, for those of the layer.
    fn roles<T>(&self, pass: Pass, input: T, output: T) -> (Pass, T, T) {
        match (self.transposed, pass) {
            (None, _) => (pass, input, output),
            (_, Pass::Fprop) => (Pass::Dgrad, output, input),
            (_, Pass::Dgrad) => (Pass::Fprop, output, input),
            (_, Pass::Wgrad) => (pass, output, input),
        }
    }

    /// An input, or the gradient of an output, as it is stored once it lies as the device likes.
    fn operand(&self, x: &Tensor) -> Result<Tensor> {
        let (x, planes) = (x.contiguous()?, Planes::around(x.sizes(), self.plane_dim(x.sizes())));
        if self.kernels.prefers_channels_last(x.len()) {
            x.make_channels_last(planes)?;
        }
        located(&x.view(&planes.sizes())?)
    }

    /// The same for a contiguous tensor that is about to be overwritten, and may be stored as `dtype`.
    fn result(&self, x: &Tensor, dtype: DType) -> Result<Tensor> {
        let planes = Planes::around(x.sizes(), self.plane_dim(x.sizes()));
        if self.kernels.prefers_channels_last(x.len()) {
            x.overwrite_channels_last(planes, dtype)?;
        }
        located(&x.view(&planes.sizes())?)
    }

    /// The dimension of an input or output that counts planes.
    fn plane_dim(&self, of: &[usize]) -> usize {
        of.len() - self.axes.len() - 1
    }

    fn check_bias(&self, bias: Option<&Tensor>, output: &[usize]) -> Result<()> {
        let planes = output[self.plane_dim(output)];
        let Some(bias) = bias else { return Ok(()) };
        ensure!(bias.sizes() == [planes], "expected a bias of {planes} elements, got {}", bias.shape());
        Ok(())
    }

    pub fn forward(&self, output: &mut Tensor, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<()> {
        let (geometry, sizes) = self.measure(input, weight)?;
        self.check_bias(bias, &sizes)?;
        output.resize_on(input.device_with([weight].into_iter().chain(bias))?, &sizes)?;
        let operands = [input, weight, bias.unwrap_or(weight)];
        output.write_alone(&operands, |output| {
            let w = geometry.kernel(weight)?;
            let bias = bias.map(|bias| bias.unsqueeze(0)?.unsqueeze(2)).transpose()?;
            let stored_as = if Precision::current() == Precision::Fp16 { DType::Half } else { DType::Float };
            let (pass, x, y) = self.roles(Pass::Fprop, self.operand(input)?, self.result(output, stored_as)?);
            let kernels = self.kernels;
            deferral::defer(output, operands, move |slope| {
                let problem = Problem { geometry, x: &x, w: &w, y: &y };
                kernels.convolve_and_finish(pass, &problem, Epilogue { bias: bias.as_ref(), slope })
            })
        })
    }

    pub fn backward(
        &self,
        grad_input: &mut Tensor,
        input: &Tensor,
        grad_output: &Tensor,
        weight: &Tensor,
    ) -> Result<()> {
        let geometry = self.measure_backward(input, grad_output, weight)?;
        grad_input.resize_on(input.device_with([grad_output, weight])?, input.sizes())?;
        grad_input.write_alone(&[grad_output, weight], |grad_input| {
            let (w, grad_output) = (&geometry.kernel(weight)?, &self.operand(grad_output)?);
            let grad_input = &self.result(grad_input, DType::Float)?;
            let (pass, x, y) = self.roles(Pass::Dgrad, grad_input, grad_output);
            self.kernels.convolve_and_finish(pass, &Problem { geometry, x, w, y }, Epilogue::NONE)
        })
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
        let geometry = self.measure_backward(input, grad_output, grad_weight)?;
        self.check_bias(grad_bias, grad_output.sizes())?;
        input.device_with([grad_output, grad_weight].into_iter().chain(grad_bias))?;
        // Both gradients are complete before either is added, so a call that runs out of memory can be repeated.
        let (pass, x, y) = self.roles(Pass::Wgrad, self.operand(input)?, self.operand(grad_output)?);
        let of_weight = match x.is_contiguous() && y.is_contiguous() {
            true => grad_weight.sibling(&[geometry.outputs, geometry.inputs, geometry.taps()])?,
            false => grad_weight.sibling(&[geometry.outputs, geometry.taps(), geometry.inputs])?.transpose(1, 2)?,
        };
        self.kernels.convolve_and_finish(pass, &Problem { geometry, x: &x, w: &of_weight, y: &y }, Epilogue::NONE)?;
        let of_weight = of_weight.contiguous()?;
        if let Some(grad_bias) = grad_bias {
            let of_bias = grad_bias.sibling(grad_bias.sizes())?;
            let by_plane = grad_output.transpose(0, self.plane_dim(grad_output.sizes()))?;
            ops::reduce_into(Reduction::Sum { divisor: 1.0 }, &of_bias, None, &by_plane, 1)?;
            ops::apply(&CADD, grad_bias, &[grad_bias, &of_bias], &[scale])?;
        }
        ops::apply(&CADD, grad_weight, &[grad_weight, &of_weight], &[scale])
    }
}
