//! Launches `cuda/thcunn/likelihood.cuh`.
#![allow(unsafe_code)]

use crate::Layers;
use th::{DType, Result, Tensor, View, ViewMut};
use thc::kernel::{Arguments, Module, THREADS, fit_32_bits};
use thc::{module, template};
use thnn::likelihood::{Labels, Likelihood};

static MODULE: Module = module!("thcunn/likelihood.cuh");
/// Labels that are worth a block of their own, and enough blocks to fill any card.
const SHARE: usize = 16 * THREADS;
const MOST_BLOCKS: usize = 1024;

impl Layers {
    /// `sums` is the address of the loss, that of the partial sums, and their count.
    fn score(&self, path: &'static str, blocks: usize, views: [&View; 2], sums: [usize; 3], of: &Labels) -> Result<()> {
        let ([scores, total], shape) = (views, of.scores);
        assert!(scores.len() == shape.lines() * shape.classes && of.labels.len() == shape.lines());
        let mut arguments = Arguments::default();
        arguments.words([scores.address(), sums[0], total.address(), sums[1], sums[2], of.labels.address()]);
        arguments.words([
            of.weights.as_ref().map_or(0, |view| view.address()),
            shape.lines(),
            shape.classes,
            shape.inner,
        ]);
        arguments.words([of.ignored as usize, of.average.into()]).words(self.gpu.fault()?);
        let kernel = template!(MODULE, path, scores.dtype(), total.dtype(), fit_32_bits([scores]));
        // SAFETY: there is a label for each line and a weight for each class, and the kernel checks each label.
        unsafe { self.gpu.launch(&kernel, [blocks, 1], &arguments) }
    }
}

impl Likelihood for Layers {
    fn likelihood(&self, loss: &ViewMut, weight: &ViewMut, input: &View, labels: &Labels) -> Result<()> {
        let blocks = labels.scores.lines().div_ceil(SHARE).min(MOST_BLOCKS);
        let partial = (blocks > 1).then(|| Tensor::new(DType::Double, self.gpu, &[blocks, 2])?.write()).transpose()?;
        let sums = [loss.address(), partial.as_ref().map_or(0, |view| view.address()), blocks];
        self.score("Likelihood::forward", blocks, [input, weight], sums, labels)?;
        if blocks > 1 { self.score("Likelihood::finish", 1, [input, weight], sums, labels) } else { Ok(()) }
    }

    fn likelihood_gradient(&self, out: &ViewMut, weight: &View, labels: &Labels) -> Result<()> {
        self.score("Likelihood::backward", out.len().div_ceil(THREADS), [out, weight], [0; 3], labels)
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let paths = ["Likelihood::forward", "Likelihood::finish", "Likelihood::backward"];
    thc::compiler::assert_compiles(
        paths.map(|path| template!(MODULE, path, DType::Half, DType::Float, true).text(None, None)),
    );
}
