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
mod implicit_gemm;
pub mod likelihood;
pub mod linear;
pub mod lookup;
pub mod loss;
pub mod margin;
pub mod rectifier;
pub mod shape;
pub mod softmax;
pub mod sparse;
pub mod window;

pub use cpu::Cpu;

use convolution::{Geometry, Pass, Piece, Problem};
use th::program::Program;
use th::{DType, Result, Tensor, View, ViewMut};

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
    /// The most bytes that im2col uses for its columns, unless one column is larger.
    fn scratch_limit(&self) -> usize;

    /// Lays out the input windows of a piece as `columns`: `[samples, channels x taps, positions]`.
    /// `images` has just the piece's samples.
    fn im2col(&self, columns: &ViewMut, images: &View, geometry: &Geometry, piece: &Piece) -> Result<()>;

    /// The transpose of [`Self::im2col`]. The piece that has the first position overwrites `images`; later ones add.
    fn col2im(&self, images: &ViewMut, columns: &View, geometry: &Geometry, piece: &Piece) -> Result<()>;

    /// Whether planes of this many floats are best [kept as NHWC](th::Tensor::make_nhwc).
    fn prefers_nhwc(&self, len: usize) -> bool;

    /// Whether a linear layer of these rows, inputs and outputs is faster as a convolution than as a GEMM.
    fn prefers_convolution(&self, _dtype: DType, _sizes: [usize; 3]) -> bool {
        false
    }

    /// Runs a pass on operands as they are stored.
    fn convolve(&self, pass: Pass, problem: &Problem) -> Result<()>;

    /// The same, with the `reads` of [`Problem::of`], and the sums going to an epilogue in
    /// [its order](Pass::in_epilogue_order). `false` means that nothing was done.
    fn convolve_fused(&self, pass: Pass, geometry: Geometry, reads: [&Tensor; 2], epilogue: &Program) -> Result<bool>;
}
