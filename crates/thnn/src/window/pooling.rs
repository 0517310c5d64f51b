//! Sliding and adaptive windows, their largest elements, and the way back from those.

use super::{Axis, Geometry, Numbering, Rule, WindowKernels, Windows, expect_sizes, first_spatial};
use th::device::Store;
use th::exec::Views;
use th::ops::formulas::{CADD, DIV, FMOD};
use th::ops::{self, Source};
use th::{Dims, Result, Shape, Tensor, ensure};

th::formulas! {
    UNPOOL_INDEX(position, index, corner; below, base, step): Integers =>
        position.plus(corner.plus(index.over(below).fmod(base)).times(step)),
        "position + (corner + index / below % base) * step";
}

/// Where a layer's windows slide.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Over {
    /// `[batch x] frames x features`.
    Frames,
    /// `[batch x] planes x` as many dimensions as there are axes.
    Planes,
}

impl Windows {
    /// Windows with the taps, strides, padding and dilations of `axes`. With `ceil`, the last may hang over the end.
    pub fn sliding(
        kernels: &'static dyn WindowKernels,
        rule: Rule,
        input: &Tensor,
        over: Over,
        axes: &[Axis],
        ceil: bool,
    ) -> Result<Self> {
        let first = first_spatial(input.sizes(), axes.len())? - usize::from(over == Over::Frames);
        Self::sliding_from(kernels, rule, input, first, axes, ceil)
    }

    pub(super) fn sliding_from(
        kernels: &'static dyn WindowKernels,
        rule: Rule,
        input: &Tensor,
        first: usize,
        axes: &[Axis],
        ceil: bool,
    ) -> Result<Self> {
        let (mut sized, padded) = ([Axis::UNIT; 3], axes.iter().any(|axis| axis.pad > 0));
        for (dim, &axis) in axes.iter().enumerate() {
            let Axis { taps, stride, dilation, pad, .. } = axis;
            ensure!(
                [taps, stride, dilation].iter().all(|number| (1..Axis::LIMIT).contains(number)),
                "kernel size, stride and dilation must be at least 1 and below {}, got {taps}, {stride} and {dilation}",
                Axis::LIMIT
            );
            ensure!(
                (0..=taps as i64 / 2).contains(&pad),
                "padding must be from 0 to half the kernel, {taps}, got {pad}"
            );
            let (size, step) = (input.sizes()[first + dim] as i64, stride as i64);
            let room = size + 2 * pad - ((taps - 1) * dilation + 1) as i64;
            let moves = (room + if ceil { step - 1 } else { 0 }).div_euclid(step);
            // As in Torch7, a window that starts past the input is dropped only by a layer that pads.
            let dropped = padded && moves * step >= size + pad;
            sized[dim] = Axis { output: (moves + 1 - i64::from(dropped)).max(0) as usize, ..axis };
        }
        Self::new(kernels, rule, input.sizes(), first, &sized[..axes.len()])
    }

    /// Windows that share each plane out among this height and width.
    pub fn adaptive(kernels: &'static dyn WindowKernels, input: &Tensor, output: [usize; 2]) -> Result<Self> {
        Self::resizing(kernels, Rule::Adaptive, input.sizes(), &output)
    }
}

/// The forms that `indices` has in Torch7's layers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Indexing {
    /// The position in the plane, from 1.
    Positions,
    /// The tap along each axis, from 0, in a byte each; the first axis has the lowest.
    Taps,
    /// Two tensors in one: the rows, and then the columns, within the windows, from 1.
    Pairs,
}

impl Indexing {
    fn numbering(self, geometry: &Geometry) -> Numbering {
        let sizes @ [_, height, width] = geometry.axes.map(|axis| axis.input);
        match self {
            Self::Positions => Numbering { by_tap: false, first: 1, steps: [height * width, width, 1], bases: sizes },
            Self::Pairs => {
                Numbering { by_tap: true, first: width + 2, steps: [1, width + 1, 1], bases: [1, height, width + 1] }
            }
            Self::Taps => {
                let base = |dim: usize| if dim + geometry.rank < 3 { 1 } else { geometry.axes[dim].taps.max(256) };
                let bases = [0, 1, 2].map(base);
                Numbering { by_tap: true, first: 0, steps: [1, bases[0], bases[0] * bases[1]], bases }
            }
        }
    }
}

impl Windows {
    fn index_sizes(&self, indexing: Indexing) -> Dims {
        (indexing == Indexing::Pairs).then_some(2).into_iter().chain(self.output.iter().copied()).collect()
    }

    pub fn max_pool(
        &self,
        output: &mut Tensor,
        indices: &mut Tensor,
        input: &Tensor,
        indexing: Indexing,
    ) -> Result<()> {
        let (device, by) = (input.device()?, indexing.numbering(&self.geometry));
        output.resize_on(device, &self.output)?;
        indices.resize_on(device, &self.index_sizes(indexing))?;
        let max_pool = |indices: &Tensor| {
            let ((mut op, geometry), kernels) = (self.arranged(&[input], output)?, self.kernels);
            let (x, out, indices) = (op.read(input)?, op.overwrite(output)?, op.overwrite(indices)?);
            op.run(move |views: &Views| kernels.max_pool(&views[out], &views[indices], &views[x], &geometry, &by))
        };
        if indexing != Indexing::Pairs {
            return max_pool(indices);
        }
        let (rows, columns) = (indices.select(0, 0)?, indices.select(0, 1)?);
        max_pool(&columns)?;
        ops::apply(&DIV, &rows, &[&columns], &[by.steps[1] as f64])?;
        ops::apply(&FMOD, &columns, &[&columns], &[by.steps[1] as f64])
    }

    pub fn max_pool_backward(
        &self,
        grad_input: &mut Tensor,
        grad_output: &Tensor,
        indices: &Tensor,
        indexing: Indexing,
    ) -> Result<()> {
        expect_sizes("gradOutput", grad_output, &self.output)?;
        expect_sizes("the indices of the forward pass", indices, &self.index_sizes(indexing))?;
        let by = indexing.numbering(&self.geometry);
        grad_input.resize_on(grad_output.device_with([indices])?, &self.input)?;
        let indices = match indexing {
            Indexing::Pairs => {
                ops::mapped(&CADD, &[&indices.select(0, 1)?, &indices.select(0, 0)?], &[by.steps[1] as f64])?
            }
            _ => indices.clone(),
        };
        let ((mut op, geometry), kernels) = (self.arranged(&[grad_output, &indices], grad_input)?, self.kernels);
        let (indices, gradient, out) = (op.read(&indices)?, op.read(grad_output)?, op.overwrite(grad_input)?);
        op.run(move |views: &Views| {
            kernels.max_pool_backward(&views[out], &views[indices], &views[gradient], &geometry, &by)
        })
    }
}

/// Where the elements of a pooled tensor came from.
pub struct Origins {
    /// `[planes, pooled elements]`, from 1 within each plane.
    positions: Tensor,
    pooled: Dims,
    whole: Dims,
}

impl Origins {
    /// From [`Indexing::Positions`] in planes of these sizes.
    pub fn new(pooled: &Tensor, indices: &Tensor, sizes: &[usize]) -> Result<Self> {
        let first = first_spatial(pooled.sizes(), sizes.len())?;
        expect_sizes("the indices of the pooling", indices, pooled.sizes())?;
        ensure!(!sizes.contains(&0), "expected a positive output size, got {}", Shape(sizes));
        let planes = pooled.sizes()[..first].iter().product::<usize>();
        let positions = indices.contiguous()?.view(&[planes, pooled.len() / planes])?;
        let whole = pooled.sizes()[..first].iter().chain(sizes).copied().collect();
        Ok(Self { positions, pooled: pooled.sizes().into(), whole })
    }

    /// From the [`Indexing::Taps`] of three axes whose windows abut. Each gives its input size, stride and padding.
    pub fn of_taps(pooled: &Tensor, indices: &Tensor, axes: [Axis; 3]) -> Result<Self> {
        let origins = Self::new(pooled, indices, &axes.map(|axis| axis.input))?;
        ensure!(axes.iter().all(|axis| (1..Axis::LIMIT).contains(&axis.stride)), "a stride is out of range");
        let axes = axes.map(|axis| Axis { taps: axis.stride, ..axis });
        let geometry = Geometry { rule: Rule::Sum, rank: 3, outer: 1, axes, inner: 1 };
        let (by, positions) = (Indexing::Taps.numbering(&geometry), indices.sibling(origins.positions.sizes())?);
        ops::fill(&positions, 1.0)?;
        let mut step = 1.0;
        for (axis, dim) in (0..3).rev().zip((0..pooled.rank()).rev()) {
            let corners =
                ops::counting(pooled.device()?, -axes[axis].pad, axes[axis].stride as i64, pooled.sizes()[dim])?;
            let inputs = [&positions, indices, &corners.along(dim, pooled.sizes())?];
            ops::apply(&UNPOOL_INDEX, &positions, &inputs, &[by.steps[axis] as f64, by.bases[axis] as f64, step])?;
            step *= axes[axis].input as f64;
        }
        Ok(Self { positions, ..origins })
    }

    /// Puts each pooled element back, among zeros.
    pub fn restore(&self, whole: &mut Tensor, pooled: &Tensor, how: Store) -> Result<()> {
        expect_sizes("gradOutput", pooled, &self.pooled)?;
        let source = pooled.contiguous()?.view(self.positions.sizes())?;
        whole.resize_on(pooled.device()?, &self.whole)?;
        whole.write_contiguous(&[pooled], |whole| {
            ops::fill(whole, 0.0)?;
            ops::scatter(&self.by_plane(whole)?, 1, &self.positions, Source::Elements(&source), how)
        })
    }

    /// The transpose of [`Self::restore`].
    pub fn collect(&self, pooled: &mut Tensor, whole: &Tensor) -> Result<()> {
        expect_sizes("gradOutput", whole, &self.whole)?;
        let source = self.by_plane(&*whole.contiguous()?)?;
        pooled.resize_on(whole.device()?, &self.pooled)?;
        pooled.write_contiguous(&[], |out| ops::gather(&mut self.by_plane(out)?, &source, 1, &self.positions))
    }

    fn by_plane(&self, tensor: &Tensor) -> Result<Tensor> {
        let planes = self.positions.sizes()[0];
        tensor.view(&[planes, tensor.len() / planes])
    }
}
