//! Convolution over one, two or three dimensions, plain or transposed.
//!
//! A device sees only a plain 3-D convolution `y = x * w` and one of its three [`Pass`]es. A layer
//! with fewer dimensions has sizes of 1 in the leading ones, and a transposed layer swaps the roles
//! of `x` and `y`.

mod im2col;
mod kernel;
mod staging;
pub mod variants;

pub use im2col::{Piece, im2col_gemm, is_thin};
pub(crate) use kernel::PassKernel;
pub use staging::{MemoryFormat, OperandFormat};

use crate::activation::BIAS;
use crate::{Cpu, Kernels, implicit_gemm};
use th::context::Precision;
use th::device::Reduction;
use th::exec::{Format, Planes, ReadSlot};
use th::ops::{self, Recorder, formulas::CADD};
use th::{DType, Dims, Family, Result, Shape, Tensor, ensure};

/// How a kernel moves along one dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Axis {
    pub taps: usize,
    pub stride: usize,
    pub pad: usize,
    pub dilation: usize,
}

impl Axis {
    pub const UNIT: Self = Self { taps: 1, stride: 1, pad: 0, dilation: 1 };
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

    /// Those of what a pass writes, with positions or taps merged.
    pub fn result_sizes(&self, pass: Pass) -> [usize; 3] {
        match pass {
            Pass::Fprop => [self.batch, self.outputs, self.positions()],
            Pass::Dgrad => [self.batch, self.inputs, self.input.iter().product()],
            Pass::Wgrad => [self.outputs, self.inputs, self.taps()],
        }
    }

    /// Those of what fprop or dgrad convolves.
    fn source_sizes(&self, pass: Pass) -> [usize; 3] {
        self.result_sizes(if pass == Pass::Fprop { Pass::Dgrad } else { Pass::Fprop })
    }

    pub fn multiplies(&self) -> usize {
        self.result_sizes(Pass::Fprop).into_iter().fold(self.inputs * self.taps(), usize::saturating_mul)
    }

    /// Whether reading its weights takes longer than multiplying by them, as deep in a network at a small batch.
    pub fn is_weight_bound(&self) -> bool {
        const MOST_PIXELS: usize = 64;
        const LEAST_WEIGHTS: usize = 1 << 18;
        self.batch * self.positions() <= MOST_PIXELS.min(self.outputs)
            && self.outputs * self.inputs * self.taps() >= LEAST_WEIGHTS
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

impl Pass {
    /// Turns its result into the order in which an epilogue gets the sums, or back. That of `x` or `y` is NHWC.
    pub fn in_epilogue_order(self, result: &Tensor) -> Result<Tensor> {
        if self == Self::Wgrad { Ok(result.clone()) } else { result.transpose(1, 2) }
    }
}

/// Tensors on one device, with their positions or taps merged into a third dimension. The one that a pass writes
/// overlaps no other. As they are stored, they have any strides, and `x` and `y` may have 16 bits though `w` has not.
pub struct Problem<'a> {
    pub geometry: Geometry,
    pub x: &'a Tensor,
    pub w: &'a Tensor,
    pub y: &'a Tensor,
}

impl<'a> Problem<'a> {
    /// From what a pass reads, which is its source and `w`, or else `x` and `y`.
    pub fn of(pass: Pass, geometry: Geometry, [first, second]: [&'a Tensor; 2], result: &'a Tensor) -> Self {
        let [x, w, y] = match pass {
            Pass::Fprop => [first, second, result],
            Pass::Dgrad => [result, second, first],
            Pass::Wgrad => [first, result, second],
        };
        Self { geometry, x, w, y }
    }

    pub fn reads(&self, pass: Pass) -> [&'a Tensor; 2] {
        match pass {
            Pass::Fprop => [self.x, self.w],
            Pass::Dgrad => [self.y, self.w],
            Pass::Wgrad => [self.x, self.y],
        }
    }

    pub fn result(&self, pass: Pass) -> &'a Tensor {
        match pass {
            Pass::Fprop => self.y,
            Pass::Dgrad => self.x,
            Pass::Wgrad => self.w,
        }
    }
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

    /// Adds an input, or the gradient of an output, as it is stored once it lies as the device likes.
    fn read(&self, op: &mut Recorder, x: &Tensor) -> Result<ReadSlot> {
        let (x, dim) = (x.contiguous()?, self.plane_dim(x.sizes()));
        if self.kernels.prefers_nhwc(x.len()) {
            x.make_nhwc(dim);
        }
        // What another precision left in 16 bits would have the pass done in them.
        x.widen_storage(Precision::current().activations());
        op.read_stored(&x.view(&Planes::around(x.sizes(), dim).sizes())?)
    }

    /// Records fprop or dgrad, into a contiguous tensor that may be held as `dtype`.
    fn record(
        &self,
        pass: Pass,
        geometry: Geometry,
        [source, weight]: [&Tensor; 2],
        out: &Tensor,
        dtype: DType,
    ) -> Result<()> {
        let (mut op, dim) = (Recorder::new(out.device()?), self.plane_dim(out.sizes()));
        let reads = [self.read(&mut op, source)?, op.read(&geometry.kernel(weight)?)?];
        let format = out.nhwc(dim, dtype).filter(|_| self.kernels.prefers_nhwc(out.len()));
        let by_pixel = pass.in_epilogue_order(&out.view(&geometry.result_sizes(pass))?)?;
        let out = op.overwrite_as(&by_pixel, format.unwrap_or(Format::plain(out.dtype())))?;
        PassKernel { kernels: self.kernels, pass, geometry, reads, out }.run(&mut op)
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
        let pass = self.roles(Pass::Fprop, (), ()).0;
        output.write_contiguous(&[input, weight, bias.unwrap_or(weight)], |out| {
            if !out.kind().cuda {
                let (source, out) =
                    (input.contiguous()?.view(&geometry.source_sizes(pass))?, out.view(&geometry.result_sizes(pass))?);
                return Cpu::convolve_with_bias(
                    pass,
                    &Problem::of(pass, geometry, [&source, &geometry.kernel(weight)?], &out),
                    bias,
                );
            }
            // The bias is an op of its own, which the kernel takes as an epilogue with whatever follows.
            self.record(pass, geometry, [input, weight], out, Precision::current().activations())?;
            bias.map_or(Ok(()), |bias| {
                ops::apply(&BIAS, out, &[out, &bias.along(self.plane_dim(&sizes), &sizes)?], &[])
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
        let (pass, dtype) = (self.roles(Pass::Dgrad, (), ()).0, Precision::current().gradients());
        grad_input.write_contiguous(&[grad_output, weight], |out| {
            self.record(pass, geometry, [grad_output, weight], out, dtype)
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
        let device = input.device_with([grad_output, grad_weight].into_iter().chain(grad_bias))?;
        // Both gradients are complete before either is added, so a call that runs out of memory can be repeated. The
        // weight's comes last, since its kernel may take the addition as an epilogue.
        let of_bias = grad_bias.map(|grad_bias| grad_bias.sibling(grad_bias.sizes())).transpose()?;
        if let Some(of_bias) = &of_bias {
            let by_plane = grad_output.transpose(0, self.plane_dim(grad_output.sizes()))?;
            ops::reduce_into(Reduction::Sum { divisor: 1.0 }, of_bias, None, &by_plane, 1)?;
        }
        let add = |(total, gradient): (&Tensor, &Tensor)| ops::apply(&CADD, total, &[total, gradient], &[scale]);
        let ((pass, x, y), bias) = (self.roles(Pass::Wgrad, input, grad_output), grad_bias.zip(of_bias.as_ref()));
        let is_alike_and_apart = |side: &Tensor| side.kind() == grad_weight.kind() && !side.may_overlap(grad_weight);
        if !input.kind().cuda && grad_weight.is_contiguous() && [x, y].into_iter().all(is_alike_and_apart) {
            let (x, y) = (&x.contiguous()?, &y.contiguous()?);
            implicit_gemm::add_weight_gradient(&Problem { geometry, x, w: grad_weight, y }, scale)?;
            return bias.map_or(Ok(()), add);
        }
        let mut op = Recorder::new(device);
        let reads = [self.read(&mut op, x)?, self.read(&mut op, y)?];
        let is_nhwc = !geometry.is_weight_bound() && [x, y].iter().any(|side| side.format().nhwc.is_some());
        let of_weight = match is_nhwc {
            true => grad_weight.sibling(&[geometry.outputs, geometry.taps(), geometry.inputs])?.transpose(1, 2)?,
            false => grad_weight.sibling(&geometry.result_sizes(pass))?,
        };
        let out = op.overwrite(&of_weight)?;
        PassKernel { kernels: self.kernels, pass, geometry, reads, out }.run(&mut op)?;
        [(grad_weight, &of_weight)].into_iter().chain(bias).try_for_each(add)
    }
}
