//! The contracts of neural-network layers, and their CPU kernels.
//!
//! Whatever can be said with `th`'s ops is said with them, and so runs on every device. The rest
//! is behind [`Kernels`].

pub mod activation;
mod arrangement;
pub mod batch_norm;
pub mod convolution;
mod cpu;
pub mod gates;
pub mod likelihood;
pub mod linear;
pub mod lookup;
pub mod loss;
pub mod margin;
pub mod rectifier;
pub mod softmax;
pub mod sparse;
pub mod window;

pub use cpu::Cpu;

use convolution::{Epilogue, Geometry, Pass, Piece, Problem};
use th::deferral::Slope;
use th::{Result, View, ViewMut};

/// What layers need of a device, beyond its [`th::Backend`]. Views are contiguous, unless a method says otherwise.
pub trait Kernels:
    batch_norm::BatchNormKernels
    + likelihood::Likelihood
    + lookup::Lookup
    + softmax::Softmax
    + sparse::Sparse
    + window::WindowKernels
    + Sync
{
    /// The most bytes that a lowered convolution uses for its columns, unless one column is larger.
    fn scratch_limit(&self) -> usize;

    /// Lays out the input windows of a piece as `columns`: `[samples, channels x taps, positions]`.
    /// `images` has just the piece's samples.
    fn im2col(&self, columns: &ViewMut, images: &View, geometry: &Geometry, piece: &Piece) -> Result<()>;

    /// The transpose of [`Self::im2col`]. The piece that has the first position overwrites `images`; later ones add.
    fn col2im(&self, images: &ViewMut, columns: &View, geometry: &Geometry, piece: &Piece) -> Result<()>;

    /// Whether planes of this many floats are best [kept channels-last](th::Tensor::make_channels_last).
    fn prefers_channels_last(&self, len: usize) -> bool;

    /// Runs a pass on operands as they are stored, and then the epilogue on its result.
    fn convolve_and_finish(&self, pass: Pass, problem: &Problem, epilogue: Epilogue) -> Result<()>;

    /// Runs a linear layer on operands with any strides, and then an activation on its result.
    fn multiply_and_finish(&self, dense: &linear::Dense, slope: Slope) -> Result<()> {
        dense.by_product(slope)
    }
}
