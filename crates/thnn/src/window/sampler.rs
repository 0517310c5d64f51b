//! Bilinear sampling of `batch x planes x height x width` at the points of a grid, `batch x rows x columns x 2`.
//!
//! A point is an x and a y, each from -1 at the first pixel to 1 at the last. Pixels outside the input are zero.

use super::expect_sizes;
use th::device::Store;
use th::ops::formulas::{ADDCMUL, CADD, CMUL};
use th::ops::{self, Source};
use th::{Result, Tensor, ensure};

// Along one axis, whose pixels go up to `last`, a coordinate has a pixel at or below it (`side` 0) and one above (1).
th::formulas! {
    UNNORMALIZE(u; last): Floats => (u + 1.0) / 2.0 * last, "(u + 1) / 2 * last";
    BILINEAR_INDEX(at; last, side, first) -> i64: Floats =>
        ((at.floor() + side).max(0.0).min(last) + first) as i64, "fmin(fmax(floor(at) + side, T(0)), last) + first";
    BILINEAR_WEIGHT(at; last, side): Floats =>
        if (0.0..=last).contains(&(at.floor() + side)) { 1.0 - (at.floor() + side - at).abs() } else { 0.0 },
        "floor(at) + side >= 0 && floor(at) + side <= last ? 1 - fabs(floor(at) + side - at) : 0";
    BILINEAR_WEIGHT_GRADIENT(at; last, side): Floats =>
        if (0.0..=last).contains(&(at.floor() + side)) { (side - 0.5) * last } else { 0.0 },
        "floor(at) + side >= 0 && floor(at) + side <= last ? (side - T(0.5)) * last : 0";
}

struct Sampler {
    /// `[batch, planes, pixels]`, in the type of the arithmetic.
    pixels: Tensor,
    /// For x and for y: the points in pixels, `[batch, 1, points]`, and the last pixel.
    axes: [(Tensor, f64); 2],
    output: [usize; 4],
}

/// One of the four pixels around each point.
struct Corner {
    /// `[batch, planes, points]`.
    positions: Tensor,
    /// By axis: the pixel's weight, and the derivative of that by the grid.
    weights: [Tensor; 2],
    weight_gradients: [Tensor; 2],
}

impl Sampler {
    fn new(input: &Tensor, grid: &Tensor) -> Result<Self> {
        let (&[batch, planes, height, width], &[grids, rows, columns, 2]) = (input.sizes(), grid.sizes()) else {
            return Err(th::invalid!(
                "expected a 4D input and a 4D grid of pairs, got {} and {}",
                input.shape(),
                grid.shape()
            ));
        };
        ensure!(batch == grids, "expected a grid for each of {batch} samples, got {grids}");
        let grid = grid.widened()?;
        let axis = |which: usize, size: usize| {
            let coordinates = ops::mapped(&UNNORMALIZE, &[&grid.select(3, which)?], &[size as f64 - 1.0])?;
            coordinates.view(&[batch, 1, rows * columns]).map(|coordinates| (coordinates, size as f64 - 1.0))
        };
        let pixels = input.widened()?.contiguous()?.view(&[batch, planes, height * width])?;
        Ok(Self { pixels, axes: [axis(0, width)?, axis(1, height)?], output: [batch, planes, rows, columns] })
    }

    /// The sizes of the output, with its planes flat.
    fn samples(&self) -> [usize; 3] {
        let [batch, planes, rows, columns] = self.output;
        [batch, planes, rows * columns]
    }

    fn zeros(&self, sizes: &[usize]) -> Result<Tensor> {
        let zeros = self.pixels.sibling(sizes)?;
        ops::fill(&zeros, 0.0).map(|()| zeros)
    }

    fn corners(&self) -> impl Iterator<Item = Result<Corner>> {
        [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]].into_iter().map(|[right, below]| {
            let [(x, last_x), (y, last_y)] = &self.axes;
            let both = |formula| -> Result<_> {
                Ok([ops::mapped(formula, &[x], &[*last_x, right])?, ops::mapped(formula, &[y], &[*last_y, below])?])
            };
            let column = ops::mapped(&BILINEAR_INDEX, &[x], &[*last_x, right, 1.0])?;
            let row = ops::mapped(&BILINEAR_INDEX, &[y], &[*last_y, below, 0.0])?;
            let positions = ops::mapped(&CADD, &[&column, &row], &[last_x + 1.0])?.expand(&self.samples())?;
            Ok(Corner {
                positions,
                weights: both(&BILINEAR_WEIGHT)?,
                weight_gradients: both(&BILINEAR_WEIGHT_GRADIENT)?,
            })
        })
    }

    /// The corner's weight, for every plane.
    fn weight(&self, corner: &Corner) -> Result<Tensor> {
        ops::mapped(&CMUL, &[&corner.weights[0], &corner.weights[1]], &[])?.expand(&self.samples())
    }
}

pub fn forward(output: &mut Tensor, input: &Tensor, grid: &Tensor) -> Result<()> {
    let sampler = Sampler::new(input, grid)?;
    let (total, mut values) = (sampler.zeros(&sampler.samples())?, Tensor::empty(sampler.pixels.kind()));
    for corner in sampler.corners() {
        let corner = corner?;
        ops::gather(&mut values, &sampler.pixels, 2, &corner.positions)?;
        ops::apply(&ADDCMUL, &total, &[&total, &values, &sampler.weight(&corner)?], &[1.0])?;
    }
    ops::reshape(output, &total, &sampler.output)
}

pub fn backward(
    grad_input: &mut Tensor,
    grad_grid: &mut Tensor,
    input: &Tensor,
    grid: &Tensor,
    grad_output: &Tensor,
) -> Result<()> {
    let sampler = Sampler::new(input, grid)?;
    expect_sizes("gradOutput", grad_output, &sampler.output)?;
    let gradient = grad_output.widened()?.contiguous()?.view(&sampler.samples())?;
    let (by_pixel, by_point) = (sampler.zeros(sampler.pixels.sizes())?, sampler.zeros(grid.sizes())?);
    let [mut terms, mut pull] = [(); 2].map(|()| Tensor::empty(gradient.kind()));
    for corner in sampler.corners() {
        let corner = corner?;
        ops::map(&CMUL, &mut terms, &[&gradient, &sampler.weight(&corner)?], &[])?;
        ops::scatter(&by_pixel, 2, &corner.positions, Source::Elements(&terms), Store::Add)?;
        ops::gather(&mut terms, &sampler.pixels, 2, &corner.positions)?;
        ops::apply(&CMUL, &terms, &[&terms, &gradient], &[])?;
        ops::sum_dim(&mut pull, &terms, 1)?;
        for axis in 0..2 {
            let rate = ops::mapped(&CMUL, &[&corner.weight_gradients[axis], &corner.weights[1 - axis]], &[])?;
            let total = by_point.select(3, axis)?;
            ops::apply(&ADDCMUL, &total, &[&total, &pull, &rate], &[1.0])?;
        }
    }
    ops::reshape(grad_input, &by_pixel, input.sizes())?;
    ops::reshape(grad_grid, &by_point, grid.sizes())
}
