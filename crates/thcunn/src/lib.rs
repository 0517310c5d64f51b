//! Layer kernels for CUDA: our own, and cuDNN's where it is installed and faster.

mod batch_norm;
mod convolution;
mod cudnn;
mod im2col;
mod likelihood;
mod lookup;
mod softmax;
mod sparse;
mod vectors;
mod window;

pub use cudnn::recurrent;

use im2col::Direction;
use std::sync::{Once, OnceLock};
use th::context::Precision;
use th::program::Program;
use th::{DType, Result, Tensor, View, ViewMut};
use thc::{Card, Gpu, PerCard};
use thnn::Kernels;
use thnn::convolution::{Geometry, Pass, Piece, Problem};

/// One card's layer kernels.
pub struct Layers {
    gpu: &'static Gpu,
    card: &'static Card,
    algorithms: convolution::Algorithms,
    first_convolution: Once,
    products: sparse::Products,
}

/// The layer kernels of a card.
pub fn on(gpu: &'static Gpu) -> Result<&'static Layers> {
    static LAYERS: PerCard<OnceLock<Layers>> = PerCard::new();
    if let Some(layers) = LAYERS.of(gpu).get() {
        return Ok(layers);
    }
    let (card, algorithms, products) = (&gpu.card, Default::default(), Default::default());
    Ok(LAYERS.of(gpu).get_or_init(|| Layers { gpu, card, algorithms, first_convolution: Once::new(), products }))
}

impl Kernels for Layers {
    /// Enough for products that fill a large card, and little for a small one.
    fn scratch_limit(&self) -> usize {
        64 << 20
    }

    fn im2col(&self, columns: &ViewMut, images: &View, geometry: &Geometry, piece: &Piece) -> Result<()> {
        im2col::launch(self.gpu, Direction::Im2col, columns, images, geometry, piece)
    }

    fn col2im(&self, images: &ViewMut, columns: &View, geometry: &Geometry, piece: &Piece) -> Result<()> {
        im2col::launch(self.gpu, Direction::Col2im, images, columns, geometry, piece)
    }

    fn prefers_nhwc(&self, _len: usize) -> bool {
        self.card.has_fast_tensor_cores() || self.card.has_mma_sync() && Precision::current() != Precision::Fp32
    }

    /// Only at fp32 does our kernel multiply faster than cuBLAS.
    fn prefers_convolution(&self, dtype: DType, [rows, inputs, outputs]: [usize; 3]) -> bool {
        // From these sizes on it repays its packing, and fills a card.
        let is_large = rows >= 1024 && inputs >= 256 && rows * outputs >= 1 << 21;
        is_large
            && dtype == DType::Float
            && Precision::current() == Precision::Fp32
            && self.card.has_fast_tensor_cores()
    }

    fn convolve(&self, pass: Pass, problem: &Problem) -> Result<()> {
        convolution::run(self, pass, problem)
    }

    fn convolve_fused(&self, pass: Pass, geometry: Geometry, reads: [&Tensor; 2], epilogue: &Program) -> Result<bool> {
        convolution::run_fused(self, pass, geometry, reads, epilogue)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    #[ignore = "needs NVRTC"]
    fn every_layer_formula_compiles() {
        let formulas = thnn::activation::ALL.iter().chain(thnn::loss::ALL).chain(thnn::batch_norm::ALL);
        let formulas = formulas.chain(thnn::gates::ALL).chain(thnn::margin::ALL).chain(thnn::rectifier::ALL);
        let formulas = formulas.chain(thnn::sparse::keyed::ALL);
        thc::compiler::assert_compiles(formulas.flat_map(|formula| thc::maths::map::sample_sources(formula)));
    }
}
