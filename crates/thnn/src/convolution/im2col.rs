//! Convolution as matrix products, on any device.
//!
//! The windows of `x` become the columns of a matrix, a piece at a time, so that scratch space stays
//! within [`Kernels::scratch_limit`] however large the picture or the batch.

use super::{Axis, Geometry, Pass, Problem};
use crate::Kernels;
use std::ops::Range;
use th::{Result, Tensor, evenly, ops};

/// How many input channels a layer has for each output channel, to be [`mirrored`].
const THIN: usize = 4;
/// Fewer channels than this leave most of a tensor core's columns empty.
const FEW: usize = 8;

/// Some positions of `y`, in row-major order, for some samples.
pub struct Piece {
    pub samples: Range<usize>,
    pub positions: Range<usize>,
}

fn chunks(len: usize, most: usize) -> impl Iterator<Item = Range<usize>> {
    // Equal chunks, so that the last is not a sliver.
    let size = evenly(len, most);
    (0..len).step_by(size).map(move |start| start..len.min(start + size))
}

/// Whether a pass ends in so few channels that it is best done as one product for all taps, and a fold.
pub fn is_thin(pass: Pass, Geometry { inputs, outputs, axes, .. }: &Geometry) -> bool {
    let narrows = |from: usize, to: usize| to * THIN <= from && to < FEW && axes.iter().any(|axis| axis.taps > 1);
    match pass {
        Pass::Fprop => can_mirror(axes) && narrows(*inputs, *outputs),
        Pass::Dgrad => narrows(*outputs, *inputs),
        Pass::Wgrad => false,
    }
}

fn can_mirror(axes: &[Axis]) -> bool {
    axes.iter().all(|axis| axis.stride == 1 && axis.pad < axis.reach())
}

/// With no stride, fprop is the dgrad of the mirrored kernel, whose columns have rows for
/// the output's channels rather than the input's. For a layer that ends in a picture, that is far fewer.
fn mirrored<K: Kernels + ?Sized>(kernels: &K, Problem { geometry, x, w, y }: &Problem) -> Result<()> {
    let Geometry { batch, inputs, outputs, input, output, axes } = *geometry;
    let reversed = w.packed(("mirrored", 0), || {
        let (taps, mut reversed) = (geometry.taps(), Tensor::empty(w.kind()));
        let backwards = ops::counting(w.device()?, taps as i64, -1, taps)?;
        ops::take_slices(&mut reversed, &w.transpose(0, 1)?, 2, &backwards).map(|()| reversed)
    })?;
    let axes = axes.map(|axis| Axis { pad: axis.reach() - 1 - axis.pad, ..axis });
    let geometry = Geometry { batch, inputs: outputs, outputs: inputs, input: output, output: input, axes };
    im2col_gemm(kernels, Pass::Dgrad, &Problem { geometry, x: y, w: &reversed, y: x })
}

pub fn im2col_gemm<K: Kernels + ?Sized>(kernels: &K, pass: Pass, problem: &Problem) -> Result<()> {
    let geometry = &problem.geometry;
    let thin = geometry.outputs * THIN <= geometry.inputs && geometry.taps() > 1;
    if pass == Pass::Fprop && thin && can_mirror(&geometry.axes) {
        return mirrored(kernels, problem);
    }
    let Problem { x, w, y, .. } = *problem;
    match pass {
        Pass::Fprop => as_products(kernels, pass, geometry, &*x.contiguous()?, &*w.contiguous()?, y),
        Pass::Dgrad => x.write_contiguous(&[], |x| as_products(kernels, pass, geometry, x, &*w.contiguous()?, y)),
        Pass::Wgrad => w.write_contiguous(&[], |w| as_products(kernels, pass, geometry, &*x.contiguous()?, w, y)),
    }
}

/// `x` and `w` are contiguous.
fn as_products<K: Kernels + ?Sized>(
    kernels: &K,
    pass: Pass,
    geometry: &Geometry,
    x: &Tensor,
    w: &Tensor,
    y: &Tensor,
) -> Result<()> {
    let (outputs, rows) = (geometry.outputs, geometry.inputs * geometry.taps());
    let w = w.view(&[1, outputs, rows])?;

    // `columns` are those of `x`, or of its gradient, for the samples and positions of `y`.
    let multiply = |columns: &Tensor, y: &Tensor, first: bool| {
        let samples = y.sizes()[0];
        let each = w.expand(&[samples, outputs, rows])?;
        match pass {
            Pass::Fprop => ops::gemm(y, 0.0, 1.0, &each, columns),
            Pass::Dgrad => ops::gemm(columns, 0.0, 1.0, &each.transpose(1, 2)?, y),
            Pass::Wgrad => (0..samples).try_for_each(|n| {
                let beta = f64::from(!first || n > 0);
                ops::gemm(&w, beta, 1.0, &y.narrow(0, n, 1)?, &columns.narrow(0, n, 1)?.transpose(1, 2)?)
            }),
        }
    };
    if geometry.is_pointwise() {
        return multiply(x, y, true);
    }
    in_pieces(kernels, pass, geometry, [x, y], 0, &|columns, y, piece| {
        multiply(columns, y, piece.samples.start == 0 && piece.positions.start == 0)
    })
}

/// Has `multiply` do a pass on each piece: on the columns of a contiguous `x`, and that part of `y`. It takes `extra`
/// elements of the scratch space for each sample.
pub(super) fn in_pieces<K: Kernels + ?Sized>(
    kernels: &K,
    pass: Pass,
    geometry: &Geometry,
    [x, y]: [&Tensor; 2],
    extra: usize,
    multiply: &dyn Fn(&Tensor, &Tensor, &Piece) -> Result<()>,
) -> Result<()> {
    let (batch, positions, rows) = (geometry.batch, geometry.positions(), geometry.inputs * geometry.taps());
    let room = kernels.scratch_limit() / x.dtype().width();
    let most_samples = (room / rows.saturating_mul(positions).saturating_add(extra)).clamp(1, batch);
    let most_positions = (room / rows).clamp(1, positions);
    let scratch = x.sibling(&[most_samples, rows, most_positions])?;
    for samples in chunks(batch, most_samples) {
        let (images, y) = (x.narrow(0, samples.start, samples.len())?, y.narrow(0, samples.start, samples.len())?);
        for positions in chunks(positions, most_positions) {
            let len = positions.len();
            let y = y.narrow(2, positions.start, len)?;
            let columns = scratch.restride(&[samples.len(), rows, len], &[rows * len, len, 1])?;
            let piece = Piece { samples: samples.clone(), positions };
            if pass == Pass::Dgrad {
                multiply(&columns, &y, &piece)?;
                kernels.col2im(&images.write()?, &columns.read()?, geometry, &piece)?;
            } else {
                kernels.im2col(&columns.write()?, &images.read()?, geometry, &piece)?;
                multiply(&columns, &y, &piece)?;
            }
        }
    }
    Ok(())
}
