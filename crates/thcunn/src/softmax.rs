//! Launches `cuda/thcunn/softmax.cuh`.
#![allow(unsafe_code)]

use crate::Layers;
use th::{Result, View, ViewMut};
use thc::arguments::{Ptr, PtrMut};
use thc::kernel::{Module, THREADS, WARP, fit_32_bits};
use thc::{arguments, module, template};
use thnn::softmax::{self, Scores};

static MODULE: Module = module!("thcunn/softmax.cuh");

arguments! {
    struct Softmax {
        out: PtrMut,
        values: Ptr,
        gradient: Ptr,
        lines: usize,
        classes: usize,
        inner: usize,
        team_bits: usize,
        gap_bits: usize,
    }
}

impl softmax::Softmax for Layers {
    fn softmax(&self, out: &ViewMut, values: &View, gradient: Option<&View>, scores: Scores, log: bool) -> Result<()> {
        let Scores { classes, inner, .. } = scores;
        assert!([&**out, values].into_iter().chain(gradient).all(|view| view.len() == scores.lines() * classes));
        // Neighbouring threads must read neighbouring values, which leaves less of a block for a team of pixels.
        let largest = THREADS / inner.next_power_of_two().min(WARP);
        let chunked = classes > 32 * largest;
        let items: usize = match classes {
            ..=WARP => 4,
            _ if classes <= 8 * largest => 8,
            _ if chunked => 16,
            _ => 32,
        };
        let team = classes.div_ceil(items).next_power_of_two().min(largest);
        let gap = if inner == 1 { 1 } else { THREADS / team };
        let [team_bits, gap_bits] = [team, gap].map(|count| count.ilog2() as usize);
        let path = if gradient.is_some() { "Softmax::backward" } else { "Softmax::forward" };
        let argument = Softmax {
            out: PtrMut::to(out),
            values: Ptr::to(values),
            gradient: Ptr::or_null(gradient),
            lines: scores.lines(),
            classes,
            inner,
            team_bits,
            gap_bits,
        };
        let blocks = scores.lines().div_ceil(THREADS / team);
        let kernel = template!(MODULE, path, out.dtype(), log, items, chunked, fit_32_bits([values]));
        // SAFETY: each view has every class of every line.
        unsafe { self.gpu.launch(&kernel, [blocks, 1], &argument) }
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    use th::DType;
    let variants = |path| {
        [(DType::Half, true), (DType::Double, false)]
            .map(|(dtype, log)| template!(MODULE, path, dtype, log, 4, log, log).text(None, None))
    };
    thc::compiler::assert_compiles(["Softmax::forward", "Softmax::backward"].into_iter().flat_map(variants));
}
