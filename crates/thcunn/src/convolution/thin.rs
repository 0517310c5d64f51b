//! fprop and dgrad that end in a few channels, as a picture has, and would leave most of a GEMM's columns empty.
//!
//! The taps along the last axes become columns of a convolution that lacks those axes. `cuda/thcunn/fold.cuh` then adds
//! up each pixel's taps.
#![allow(unsafe_code)]

use super::gemms::Gemms;
use super::{implicit_gemm, windows};
use crate::Layers;
use th::program::Program;
use th::{DType, Result, Tensor, ops};
use thc::arguments::{FastDivmod, Ptr};
use thc::codegen::Fused;
use thc::kernel::{Module, THREADS};
use thc::{arguments, module, template};
use thnn::convolution::{Axis, Geometry, Pass};

static MODULE: Module = module!("thc/program.cuh", "thcunn/fold.cuh");

/// The result's channels, and how many times as many the source must have, for the sums to be worth their traffic.
const MOST_CHANNELS: usize = 7;
const LEAST_NARROWING: usize = 4;
const MOST_COLUMNS: usize = 64;
/// The columns are padded to whole vectors.
const LANES: usize = 4;

arguments! {
    struct FoldedAxis {
        pixels: FastDivmod,
        divisor: FastDivmod,
        taps: usize,
        period: usize,
        start: isize,
        step: usize,
        gap: isize,
        extent: usize,
    }

    struct Fold {
        sums: Ptr,
        rows: usize,
        pixels: usize,
        axes: [FoldedAxis; 2],
    }
}

#[derive(Clone, Copy)]
pub struct Thin {
    pass: Pass,
    whole: Geometry,
    /// What makes the sums, with a unit axis for each that is folded.
    inner: Geometry,
    first_folded: usize,
}

impl Thin {
    /// Folds two axes, or else one, if the pass gains by it.
    pub fn of(layers: &Layers, pass: Pass, whole: Geometry, dtype: DType) -> Option<Self> {
        let (from, to) = match pass {
            Pass::Fprop => (whole.inputs, whole.outputs),
            Pass::Dgrad => (whole.outputs, whole.inputs),
            Pass::Wgrad => return None,
        };
        (to <= MOST_CHANNELS && to * LEAST_NARROWING <= from).then_some(())?;
        let taps = |first: usize| whole.axes[first..].iter().map(|axis| axis.taps).product::<usize>();
        let first_folded = [1, 2].into_iter().find(|&first| taps(first) > 1 && taps(first) * to <= MOST_COLUMNS)?;
        let mut inner = whole;
        let (channels, pixels, source) = match pass {
            Pass::Fprop => (&mut inner.outputs, &mut inner.output, whole.input),
            _ => (&mut inner.inputs, &mut inner.input, whole.output),
        };
        *channels = (taps(first_folded) * to).next_multiple_of(LANES);
        pixels[first_folded..].copy_from_slice(&source[first_folded..]);
        inner.axes[first_folded..].fill(Axis::UNIT);
        windows::can_do(layers.card, &inner, dtype).then_some(Self { pass, whole, inner, first_folded })
    }

    /// Those of the inner convolution.
    fn weights(&self, w: &Tensor) -> Result<Tensor> {
        let (sizes, kept) = (self.inner.result_sizes(Pass::Wgrad), self.inner.taps());
        let by_column = |w: &Tensor| w.transpose(0, usize::from(self.pass == Pass::Dgrad));
        w.packed(("thin", self.whole.taps() / kept * 2 + self.pass as usize), || {
            let (w, inner) = (by_column(w)?, w.sibling(&sizes)?);
            let (&[to, from, taps], &[by_result, by_source, by_tap]) = (w.sizes(), w.strides()) else { unreachable!() };
            let folded = taps / kept;
            let by_taps = w.restride(&[folded, to, from, kept], &[by_tap, by_result, by_source, folded * by_tap])?;
            ops::fill(&inner, 0.0)?;
            ops::copy(&by_column(&inner)?.narrow(0, 0, folded * to)?, &by_taps).map(|()| inner)
        })
    }

    fn axis(&self, dim: usize) -> FoldedAxis {
        let Axis { taps, stride, pad, dilation } =
            if dim < self.first_folded { Axis::UNIT } else { self.whole.axes[dim] };
        let (pad, dilation) = (pad.cast_signed(), dilation.cast_signed());
        let (pixels, extent, start, step, gap, divisor) = match self.pass {
            Pass::Fprop => (self.whole.output, self.inner.output, -pad, stride, dilation, 1),
            _ => (self.whole.input, self.inner.input, pad, 1, -dilation, stride),
        };
        let period = (1..divisor).find(|apart| (apart * gap.unsigned_abs()).is_multiple_of(divisor)).unwrap_or(divisor);
        FoldedAxis {
            pixels: pixels[dim].into(),
            divisor: divisor.into(),
            taps,
            period,
            start,
            step,
            gap,
            extent: extent[dim],
        }
    }

    /// As [`implicit_gemm::run`].
    pub fn run(
        &self,
        layers: &Layers,
        [source, w]: [&Tensor; 2],
        arithmetic: (DType, usize),
        epilogue: &Program,
    ) -> Result<bool> {
        let (gpu, channels) = (layers.gpu, self.whole.result_sizes(self.pass)[1]);
        let axes = [1, 2].map(|dim| self.axis(dim));
        let [down, across] = axes.each_ref().map(|axis| axis.taps.div_ceil(axis.period));
        let (kernel, epilogue) = (template!(MODULE, "Fold", channels, down, across), Fused::new(epilogue, 1, channels));
        if !gpu.is_ready::<Fold>(&kernel, &epilogue)? {
            return Ok(false);
        }
        // Its time goes in reading the source.
        let gemms = Gemms { is_backwards: true, ..Gemms::new(self.pass, &self.inner, &self.weights(w)?, true)? };
        let rows = gemms.samples * gemms.pixels;
        let sums = Tensor::new(DType::Float, source.device()?, &[gemms.columns, rows])?.transpose(0, 1)?.write()?;
        implicit_gemm::run(layers, &gemms, source, arithmetic, &Program::storing(&sums))?;
        let pixels = epilogue.len() / channels;
        let argument = Fold { sums: Ptr::to(&sums), rows, pixels, axes };
        // SAFETY: the kernel reads only within the extents of the sums.
        unsafe { gpu.launch_with(&kernel, [pixels.div_ceil(THREADS), 1], &argument, &epilogue) }.map(|()| true)
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let epilogue = super::sample_epilogue(DType::Float);
    let kernel = template!(MODULE, "Fold", 3usize, 2usize, 2usize);
    thc::compiler::assert_compiles([kernel.text(Some(size_of::<Fold>()), Some(&Fused::new(&epilogue, 1, 32)))]);
}
