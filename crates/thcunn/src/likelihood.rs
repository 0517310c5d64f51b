//! Launches `cuda/thcunn/likelihood.cuh`.
#![allow(unsafe_code)]

use crate::Layers;
use th::{DType, Result, View, ViewMut};
use thc::arguments::{Ptr, PtrMut};
use thc::fault::Fault;
use thc::kernel::{Module, THREADS, fit_32_bits};
use thc::{Gpu, arguments, module, template};
use thnn::likelihood::{self, Likelihood};

static MODULE: Module = module!("thcunn/likelihood.cuh");
/// Labels that are worth a block of their own, and enough blocks to fill any card.
const SHARE: usize = 16 * THREADS;
const MOST_BLOCKS: usize = 1024;

arguments! {
    struct Labels {
        first: Ptr,
        weights: Ptr,
        lines: usize,
        classes: usize,
        inner: usize,
        ignored: isize,
        average: usize,
        fault: Fault,
    }

    struct NllLoss {
        labels: Labels,
        scores: Ptr,
        loss: PtrMut,
        total: PtrMut,
        partials: PtrMut,
        blocks: usize,
    }

    struct NllLossBackward {
        labels: Labels,
        out: PtrMut,
        total: Ptr,
    }
}

impl Labels {
    fn new(gpu: &Gpu, scores: &View, of: &likelihood::Labels) -> Result<Self> {
        let (lines, classes) = (of.scores.lines(), of.scores.classes);
        assert!(scores.len() == lines * classes && of.labels.len() == lines);
        Ok(Self {
            first: Ptr::to(&of.labels),
            weights: Ptr::or_null(of.weights.as_ref()),
            lines,
            classes,
            inner: of.scores.inner,
            ignored: of.ignored as isize,
            average: of.average.into(),
            fault: gpu.fault()?,
        })
    }
}

impl Likelihood for Layers {
    fn reports_bad_labels_later(&self) -> bool {
        true
    }

    fn likelihood(&self, loss: &ViewMut, weight: &ViewMut, input: &View, labels: &likelihood::Labels) -> Result<()> {
        let blocks = labels.scores.lines().div_ceil(SHARE).min(MOST_BLOCKS);
        let partials = (blocks > 1).then(|| self.gpu.scratch(DType::Double, &[blocks, 2])).transpose()?;
        let argument = NllLoss {
            labels: Labels::new(self.gpu, input, labels)?,
            scores: Ptr::to(input),
            loss: PtrMut::to(loss),
            total: PtrMut::to(weight),
            partials: PtrMut::or_null(partials.as_ref()),
            blocks,
        };
        let launch = |path, blocks| {
            let kernel = template!(MODULE, path, input.dtype(), weight.dtype(), fit_32_bits([input]));
            // SAFETY: there is a label for each line and a weight for each class, and the kernel checks each label.
            unsafe { self.gpu.launch(&kernel, [blocks, 1], &argument) }
        };
        launch("NllLoss", blocks)?;
        if blocks > 1 { launch("NllLoss::finish", 1) } else { Ok(()) }
    }

    fn likelihood_gradient(&self, out: &ViewMut, weight: &View, labels: &likelihood::Labels) -> Result<()> {
        let argument = NllLossBackward {
            labels: Labels::new(self.gpu, out, labels)?,
            out: PtrMut::to(out),
            total: Ptr::to(weight),
        };
        let kernel = template!(MODULE, "NllLossBackward", out.dtype(), weight.dtype(), fit_32_bits([&**out]));
        // SAFETY: as for the loss.
        unsafe { self.gpu.launch(&kernel, [out.len().div_ceil(THREADS), 1], &argument) }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let paths = ["NllLoss", "NllLoss::finish", "NllLossBackward"];
    thc::compiler::assert_compiles(
        paths.map(|path| template!(MODULE, path, DType::Half, DType::Float, true).text(None, None)),
    );
}
