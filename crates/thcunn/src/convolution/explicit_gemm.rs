//! The passes of a layer that has [far more weights than pixels](thnn::convolution::Geometry::is_weight_bound).
//!
//! Packing such weights would cost more than using them, so a GEMM reads them, and writes their gradient, in place.
//! Its other factor is im2col's matrix, which is then small.

use super::Job;
use super::nhwc::nhwc;
use crate::im2col::{self, Direction};
use th::program::Program;
use th::{DType, Result, Tensor, View, ViewMut};
use thc::maths::mma_gemm;
use thnn::convolution::{Pass, Piece};

/// `[batch, channels, positions]` as a matrix with a row for each pixel.
fn by_pixel(x: &Tensor) -> Result<View> {
    let (&[batch, channels, positions], &[apart, across, down]) = (x.sizes(), x.strides()) else { unreachable!() };
    let (x, strides) = match batch == 1 || apart == positions * down {
        true => (x.read()?, [down, across]),
        false => (nhwc(x, x.dtype())?, [channels, 1]),
    };
    Tensor::from(&x).restride(&[batch * positions, channels], &strides)?.read()
}

fn transposed(matrix: &View) -> Result<View> {
    Tensor::from(matrix).transpose(0, 1)?.read()
}

impl Job<'_> {
    /// Room for im2col's matrix, `[batch, channels x taps, positions]`, in the order in which it is written: along
    /// the pixels by im2col, and along each window by the GEMM of dgrad.
    fn windows(&self) -> Result<Tensor> {
        let geometry = &self.geometry;
        let room = |sizes: &[usize]| Tensor::new(DType::Float, self.reads[0].device()?, sizes);
        let (batch, len, positions) = (geometry.batch, geometry.inputs * geometry.taps(), geometry.positions());
        match self.pass {
            Pass::Dgrad => room(&[batch, positions, len])?.transpose(1, 2),
            _ => room(&[len, batch, positions])?.transpose(0, 1),
        }
    }

    fn rearrange(&self, direction: Direction, out: &ViewMut, source: &View) -> Result<()> {
        let all = Piece { samples: 0..self.geometry.batch, positions: 0..self.geometry.positions() };
        im2col::launch(self.layers.gpu, direction, out, source, &self.geometry, &all)
    }

    /// The window of each pixel of `y`.
    fn unfolded(&self, x: &Tensor) -> Result<View> {
        if self.geometry.is_pointwise() {
            return by_pixel(x);
        }
        let windows = self.windows()?;
        self.rearrange(Direction::Im2col, &windows.write()?, &x.read()?).and_then(|()| by_pixel(&windows))
    }

    /// Gives the GEMM's sums to an epilogue. Those of dgrad are the gradients of the windows.
    fn multiply(&self, epilogue: &Program) -> Result<bool> {
        let (Self { geometry, reads: [first, second], .. }, parts) = (self, self.arithmetic().1);
        let weights = || second.contiguous()?.view(&[geometry.outputs, geometry.inputs * geometry.taps()])?.read();
        let (a, b) = match self.pass {
            Pass::Fprop => (self.unfolded(first)?, transposed(&weights()?)?),
            Pass::Dgrad => (by_pixel(first)?, weights()?),
            Pass::Wgrad => (transposed(&by_pixel(second)?)?, self.unfolded(first)?),
        };
        mma_gemm::launch(self.layers.gpu, parts, 1.0, &a, &b, epilogue)
    }

    fn needs_col2im(&self) -> bool {
        self.pass == Pass::Dgrad && !self.geometry.is_pointwise()
    }

    /// `false` if nothing was done.
    pub(super) fn explicit_gemm_fused(&self, epilogue: &Program) -> Result<bool> {
        Ok(!self.needs_col2im() && self.multiply(epilogue)?)
    }

    pub(super) fn explicit_gemm(&self, result: &Tensor) -> Result<()> {
        let sums = if self.needs_col2im() { &self.windows()? } else { result };
        self.multiply(&Program::storing(&self.pass.in_epilogue_order(sums)?.write()?))?;
        if self.needs_col2im() { self.rearrange(Direction::Col2im, &result.write()?, &sums.read()?) } else { Ok(()) }
    }
}
