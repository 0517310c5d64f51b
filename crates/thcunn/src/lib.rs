//! Layer kernels for CUDA: our own, and cuDNN's where it is installed and faster.

mod batch_norm;
mod bundle;
mod card;
mod convolution;
mod cudnn;
mod im2col;
mod likelihood;
mod lookup;
mod softmax;
mod sparse;
mod window;

pub use cudnn::recurrent;

use im2col::Direction;
use std::sync::{Once, OnceLock};
use th::deferral::Slope;
use th::device::Precision;
use th::{Result, View, ViewMut};
use thc::Gpu;
use thnn::Kernels;
use thnn::convolution::{Epilogue, Geometry, Pass, Piece, Problem};
use thnn::linear::Dense;

/// One card's layer kernels.
pub struct Layers {
    gpu: &'static Gpu,
    card: card::Card,
    algorithms: convolution::Algorithms,
    first_convolution: Once,
    products: sparse::Products,
}

/// Tells the cards which of the layers' formulas recurrent networks run many times over on small tensors.
pub fn prepare() {
    use thnn::activation::*;
    thc::maths::batch::admit(&[&THRESHOLD, &THRESHOLD_GRADIENT, &SIGMOID_GRADIENT, &TANH_GRADIENT]);
}

/// The layer kernels of the card that has this index.
pub fn on(index: usize) -> Result<&'static Layers> {
    static LAYERS: OnceLock<Vec<Layers>> = OnceLock::new();
    if let Some(layers) = LAYERS.get() {
        return Ok(&layers[index]);
    }
    let layers = |gpu| {
        Ok(Layers {
            gpu,
            card: card::Card::of(gpu)?,
            first_convolution: Once::new(),
            algorithms: Default::default(),
            products: Default::default(),
        })
    };
    let all = thc::gpus()?.iter().map(layers).collect::<Result<_>>()?;
    Ok(&LAYERS.get_or_init(|| all)[index])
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
        im2col::launch(self.gpu, Direction::Col2im, columns, images, geometry, piece)
    }

    fn prefers_channels_last(&self, _len: usize) -> bool {
        self.card.has_fast_tensor_cores() || self.card.has_mma_sync() && Precision::current() != Precision::Fp32
    }

    fn convolve_and_finish(&self, pass: Pass, problem: &Problem, epilogue: Epilogue) -> Result<()> {
        convolution::run(self, pass, problem, epilogue)
    }

    fn multiply_and_finish(&self, dense: &Dense, slope: Slope) -> Result<()> {
        convolution::run_dense(self, dense, slope)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_batch_of_formulas_compiles() {
        super::prepare();
        thc::compiler::assert_compiles([thc::maths::batch::source()]);
    }

    #[test]
    fn every_layer_formula_compiles() {
        let formulas = thnn::activation::ALL.iter().chain(thnn::loss::ALL).chain(thnn::convolution::FORMULAS);
        let formulas = formulas.chain(thnn::gates::ALL).chain(thnn::margin::ALL).chain(thnn::rectifier::ALL);
        let formulas = formulas.chain(thnn::sparse::keyed::ALL);
        thc::compiler::assert_compiles(formulas.flat_map(|formula| thc::maths::map::sample_sources(formula)));
    }
}
