//! Launches `cuda/thcunn/batch_norm.cuh`.
#![allow(unsafe_code)]

use crate::Layers;
use crate::vectors;
use std::borrow::Borrow;
use th::{DType, Result, View, ViewMut};
use thc::arguments::{Argument, FastDivmod, Pointer, Ptr, PtrMut};
use thc::kernel::{Module, THREADS, WARP, fit_32_bits};
use thc::{arguments, module, template};
use thnn::batch_norm::{self, BatchNormKernels, Extents, Statistics, Totals};

static MODULE: Module = module!("thcunn/batch_norm.cuh");

/// What a block that sums reads of each row, when channels are adjacent: one line of the cache. More would leave
/// more partial sums. It has at most `MOST_CHANNELS`.
const LINE_BYTES: usize = 128;
/// Blocks that keep any card busy. A constant, so sums do not depend on the card.
const ENOUGH_BLOCKS: usize = 512;
/// A thread is worth having if it gets this many items.
const ITEMS_PER_THREAD: usize = 8;

arguments! {
    struct PerChannel<V> {
        first: Pointer<V>,
        step: usize,
        is_narrow: usize,
    }

    struct Scaling {
        mean: PerChannel<View>,
        spread: PerChannel<View>,
        weight: PerChannel<View>,
        is_variance: usize,
        eps: f64,
    }

    struct Columns {
        channels: usize,
        count: usize,
        inner: usize,
        items: usize,
        log_columns: usize,
        run: FastDivmod,
        partials: PtrMut,
        slices: usize,
    }

    struct BatchStatistics {
        walk: Columns,
        x: Ptr,
        mean: PerChannel<ViewMut>,
        inverse_deviation: PerChannel<ViewMut>,
        running_mean: PerChannel<ViewMut>,
        running_variance: PerChannel<ViewMut>,
        momentum: f64,
        eps: f64,
    }

    struct BackwardReduce {
        walk: Columns,
        x: Ptr,
        gradient: Ptr,
        scaling: Scaling,
        grad_weight: PerChannel<ViewMut>,
        grad_bias: PerChannel<ViewMut>,
        intercept: PerChannel<ViewMut>,
        slope: PerChannel<ViewMut>,
        factor: PerChannel<ViewMut>,
        scale: f64,
    }
}

impl<V: Borrow<View>> PerChannel<V> {
    fn new(values: Option<&V>) -> Self {
        let view = values.map(V::borrow);
        Self {
            first: Pointer::or_null(values),
            step: view.filter(|view| view.rank() == 1).map_or(1, |view| view.strides()[0]),
            is_narrow: view.is_some_and(|view| view.dtype() == DType::Half).into(),
        }
    }
}

impl From<&batch_norm::Scaling> for Scaling {
    fn from(scaling: &batch_norm::Scaling) -> Self {
        Self {
            mean: PerChannel::new(scaling.mean.as_ref()),
            spread: PerChannel::new(Some(&scaling.spread)),
            weight: PerChannel::new(scaling.weight.as_ref()),
            is_variance: scaling.eps.is_some().into(),
            eps: scaling.eps.unwrap_or(0.0),
        }
    }
}

impl Layers {
    /// Launches a job that sums the columns of `operands`, and its `finish` if they were cut into slices.
    fn sum_columns<Job: Argument>(
        &self,
        [path, finish]: [&'static str; 2],
        extents: Extents,
        operands: &[&View],
        job: impl FnOnce(Columns) -> Job,
    ) -> Result<()> {
        let (Extents { outer, channels, inner }, dtype) = (extents, operands[0].dtype());
        assert!(operands.iter().all(|operand| operand.len() == outer * channels * inner));
        let across = inner == 1;
        let width = vectors::width(operands, if across { channels } else { inner });
        let (columns, run) = if across { (channels / width, 1) } else { (channels, inner / width) };
        let widest = WARP.min(LINE_BYTES / (width * dtype.width()));
        let per_block = if across { columns.next_power_of_two().min(widest) } else { 1 };
        let (blocks, items) = (columns.div_ceil(per_block), outer * run);
        let wanted = ENOUGH_BLOCKS / blocks;
        let slices = wanted.min(items.div_ceil(THREADS / per_block * ITEMS_PER_THREAD)).max(1);

        // A `Sums` is two words.
        let partials = (slices > 1).then(|| self.gpu.scratch(DType::Long, &[channels, slices, 2])).transpose()?;
        let argument = job(Columns {
            channels,
            count: extents.count(),
            inner,
            items,
            log_columns: per_block.ilog2() as usize,
            run: run.into(),
            partials: PtrMut::or_null(partials.as_ref()),
            slices,
        });
        let index32 = fit_32_bits(operands.iter().copied());
        // SAFETY: the operands have the fold's size, the contract checked the vectors, and `partials` has every slice.
        let launch = |path, grid| unsafe {
            self.gpu.launch(&template!(MODULE, path, dtype, index32, width, across), grid, &argument)
        };
        launch(path, [blocks, slices])?;
        if slices > 1 { launch(finish, [(channels * WARP).div_ceil(THREADS), 1]) } else { Ok(()) }
    }
}

impl BatchNormKernels for Layers {
    fn batch_statistics(&self, extents: Extents, statistics: &Statistics, input: &View) -> Result<()> {
        self.sum_columns(["BatchStatistics", "BatchStatistics::finish"], extents, &[input], |walk| BatchStatistics {
            walk,
            x: Ptr::to(input),
            mean: PerChannel::new(Some(&statistics.mean)),
            inverse_deviation: PerChannel::new(Some(&statistics.inverse_deviation)),
            running_mean: PerChannel::new(Some(&statistics.running_mean)),
            running_variance: PerChannel::new(Some(&statistics.running_variance)),
            momentum: statistics.momentum,
            eps: statistics.eps,
        })
    }

    fn backward_reduce(
        &self,
        extents: Extents,
        totals: &Totals,
        input: &View,
        gradient: &View,
        scaling: &batch_norm::Scaling,
    ) -> Result<()> {
        let [intercept, slope, factor] =
            std::array::from_fn(|which| PerChannel::new(totals.fit.as_ref().map(|fit| &fit[which])));
        self.sum_columns(["BackwardReduce", "BackwardReduce::finish"], extents, &[input, gradient], |walk| {
            BackwardReduce {
                walk,
                x: Ptr::to(input),
                gradient: Ptr::to(gradient),
                scaling: scaling.into(),
                grad_weight: PerChannel::new(totals.grad_weight.as_ref()),
                grad_bias: PerChannel::new(totals.grad_bias.as_ref()),
                intercept,
                slope,
                factor,
                scale: totals.scale,
            }
        })
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let variants = |path| {
        [(DType::Float, true, 4usize, false), (DType::Half, true, 8, true), (DType::Double, false, 1, true)].map(
            |(dtype, index32, width, across)| template!(MODULE, path, dtype, index32, width, across).text(None, None),
        )
    };
    let paths = ["BatchStatistics", "BatchStatistics::finish", "BackwardReduce", "BackwardReduce::finish"];
    thc::compiler::assert_compiles(paths.into_iter().flat_map(variants));
}
