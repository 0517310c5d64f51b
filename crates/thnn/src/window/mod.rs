//! Layers whose every output looks at a window of one plane: pooling, resampling and padding.
//!
//! A window is the product of one list of taps for each dimension, and a [`Rule`] makes the lists. A device
//! has two jobs: the weighted sum of each window, with its transpose, and the largest of each, with its gradient.

mod cpu;
pub mod fractional;
pub mod neighbours;
pub mod pooling;
pub mod resampling;
pub mod sampler;
pub mod subsampling;

use crate::arrangement::Arranged;
use th::exec::Views;
use th::{Dims, Layout, Result, Shape, Tensor, View, ViewMut, ensure};

/// Which inputs an output looks at, along one [`Axis`], and their weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// A sliding window. Taps outside the input are skipped.
    Sum,
    /// The same, divided by the count of its taps on the input and the padding.
    Mean,
    /// The same, divided by the count of its taps on the input.
    MeanInside,
    /// The mean of all that an equal share of the input touches.
    Adaptive,
    /// Interpolates between two neighbours. The ends of the input and the output coincide.
    Linear,
    /// One input, `pad` places back, or else the nearest.
    Replicate,
    /// One input, `pad` places back, or else its mirror image in the nearer end.
    Reflect,
}

#[derive(Clone, Copy, Debug)]
pub struct Axis {
    pub input: usize,
    pub output: usize,
    pub taps: usize,
    pub stride: usize,
    pub dilation: usize,
    pub pad: i64,
}

impl Axis {
    /// Changes nothing, under any rule.
    pub const UNIT: Self = Self { input: 1, output: 1, taps: 1, stride: 1, dilation: 1, pad: 0 };
    /// Keeps all arithmetic on positions far from overflow.
    const LIMIT: usize = 1 << 30;
}

/// Operands are `[outer, depth, height, width, inner]`. Only the last `rank` axes differ from [`Axis::UNIT`].
#[derive(Clone, Copy, Debug)]
pub struct Geometry {
    pub rule: Rule,
    pub rank: usize,
    pub outer: usize,
    pub axes: [Axis; 3],
    pub inner: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the axes' inputs to their outputs.
    Forward,
    /// The transpose.
    Backward,
}

/// How an index names the largest element of a window: it is `first` plus a digit for each axis times its step.
/// A window with nothing above minus infinity has the index `first - 1`.
#[derive(Clone, Copy, Debug)]
pub struct Numbering {
    /// Whether a digit counts the window's taps, or else the input's positions.
    pub by_tap: bool,
    pub first: usize,
    pub steps: [usize; 3],
    /// What each digit stays below.
    pub bases: [usize; 3],
}

/// All views are contiguous, and those that are written overlap no other. Indices are Longs, shaped like the output.
pub trait WindowKernels: Sync {
    /// Writes the weighted sum of each window.
    fn interpolate(&self, direction: Direction, out: &ViewMut, source: &View, geometry: &Geometry) -> Result<()>;

    /// Writes the first largest element of each window. NaN is passed over.
    fn max_pool(
        &self,
        out: &ViewMut,
        indices: &ViewMut,
        input: &View,
        geometry: &Geometry,
        by: &Numbering,
    ) -> Result<()>;

    /// Gives each input the sum of the gradients of the windows that picked it.
    fn max_pool_backward(
        &self,
        out: &ViewMut,
        indices: &View,
        gradient: &View,
        geometry: &Geometry,
        by: &Numbering,
    ) -> Result<()>;
}

/// A layer's windows over an input of known sizes.
pub struct Windows {
    kernels: &'static dyn WindowKernels,
    geometry: Geometry,
    input: Dims,
    output: Dims,
}

impl Windows {
    /// `axes` run along the input's dimensions from `first` on, and get their input sizes here.
    fn new(
        kernels: &'static dyn WindowKernels,
        rule: Rule,
        input: &[usize],
        first: usize,
        axes: &[Axis],
    ) -> Result<Self> {
        let (rank, mut all, mut output) = (axes.len(), [Axis::UNIT; 3], Dims::from_slice(input));
        for (dim, axis) in axes.iter().enumerate() {
            all[3 - rank + dim] = Axis { input: input[first + dim], ..*axis };
            output[first + dim] = axis.output;
        }
        ensure!(
            !input.contains(&0) && !output.contains(&0),
            "the input, {}, is too small: the output would be {}",
            Shape(input),
            Shape(&output)
        );
        Layout::contiguous(input).and(Layout::contiguous(&output))?;
        let (outer, inner) = (input[..first].iter().product(), input[first + rank..].iter().product());
        Ok(Self { kernels, geometry: Geometry { rule, rank, outer, axes: all, inner }, input: input.into(), output })
    }

    /// The op for a pass that has these operands, and the geometry in its order.
    fn arranged(&self, inputs: &[&Tensor], out: &Tensor) -> Result<(Arranged, Geometry)> {
        let Geometry { outer, inner, rank, .. } = self.geometry;
        let planes = (self.input.len() - rank).checked_sub(1).filter(|_| inner == 1 && rank > 1);
        let op = Arranged::new(planes, inputs, &[out])?;
        let moved = planes.filter(|_| op.is_nhwc()).map_or(1, |dim| self.input[dim]);
        Ok((op, Geometry { outer: outer / moved, inner: inner * moved, ..self.geometry }))
    }

    /// The sizes of what a pass reads, and of what it writes.
    fn sides(&self, direction: Direction) -> (&[usize], &[usize]) {
        if direction == Direction::Forward { (&self.input, &self.output) } else { (&self.output, &self.input) }
    }

    fn interpolate(&self, direction: Direction, out: &mut Tensor, source: &Tensor) -> Result<()> {
        let (read, written) = self.sides(direction);
        expect_sizes("gradOutput", source, read)?;
        out.resize_on(source.device()?, written)?;
        let ((mut op, geometry), kernels) = (self.arranged(&[source], out)?, self.kernels);
        let (source, out) = (op.read(source)?, op.overwrite(out)?);
        op.run(move |views: &Views| kernels.interpolate(direction, &views[out], &views[source], &geometry))
    }

    /// Like `interpolate`, into a new tensor.
    fn interpolated(&self, direction: Direction, source: &Tensor) -> Result<Tensor> {
        let mut out = Tensor::empty(source.kind());
        self.interpolate(direction, &mut out, source).map(|()| out)
    }

    pub fn forward(&self, output: &mut Tensor, input: &Tensor) -> Result<()> {
        self.interpolate(Direction::Forward, output, input)
    }

    pub fn backward(&self, grad_input: &mut Tensor, grad_output: &Tensor) -> Result<()> {
        self.interpolate(Direction::Backward, grad_input, grad_output)
    }
}

/// The first of the last `rank` dimensions of `[batch x] planes x ...`.
fn first_spatial(input: &[usize], rank: usize) -> Result<usize> {
    let fits = [rank + 1, rank + 2].contains(&input.len());
    ensure!(fits, "expected a {}D or {}D input, got {}", rank + 1, rank + 2, Shape(input));
    Ok(input.len() - rank)
}

fn expect_sizes(name: &str, tensor: &Tensor, sizes: &[usize]) -> Result<()> {
    ensure!(tensor.sizes() == sizes, "expected {name} to be {}, got {}", Shape(sizes), tensor.shape());
    Ok(())
}
