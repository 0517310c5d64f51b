//! Launches `cuda/thcunn/batch_norm.cuh`.
#![allow(unsafe_code)]

use crate::Layers;
use crate::vectors;
use th::{Backend, DType, Result, View};
use thc::arguments::{Argument, FastDivmod};
use thc::kernel::{Arguments, Module, THREADS, fit_32_bits};
use thc::{module, template};
use thnn::batch_norm::{BatchNormKernels, Extents, Scaling, Statistics, Totals};

static MODULE: Module = module!("thcunn/batch_norm.cuh");

const WARP: usize = 32;
/// The size of `Sums`.
const SUMS_BYTES: usize = 16;
/// What a block that sums reads of each row, when channels are adjacent: one line of the cache. More would leave
/// more partial sums. It has at most `MOST_CHANNELS`.
const LINE_BYTES: usize = 128;
/// Blocks that keep any card busy, when they sum and when they map. Constants, so sums do not depend on the card.
const ENOUGH_BLOCKS: [usize; 2] = [512, 2048];
/// A thread is worth having if it gets this many items.
const ITEMS_PER_THREAD: usize = 8;

/// The fields of a `Vector`.
fn vector(view: Option<&View>) -> [usize; 3] {
    let step = |view: &View| if view.rank() == 1 { view.strides()[0] } else { 1 };
    view.map_or([0; 3], |view| [view.address(), step(view), (view.dtype() == DType::Half).into()])
}

/// The fields of a `Scaling`.
fn scaling_fields(scaling: &Scaling) -> impl Iterator<Item = usize> {
    let vectors = [scaling.mean.as_ref(), Some(&scaling.spread), scaling.weight.as_ref()].map(vector);
    vectors.into_iter().flatten().chain([scaling.eps.is_some().into(), scaling.eps.unwrap_or(0.0).to_bits() as usize])
}

impl Layers {
    /// Launches a job whose fields are its `Columns`, the addresses of `operands`, and what `rest` adds.
    /// One that sums has a `finish`, which runs if the columns were cut into slices.
    fn launch_columns(
        &self,
        (path, finish): (&'static str, Option<&'static str>),
        extents: Extents,
        operands: &[&View],
        rest: impl FnOnce(&mut Arguments) -> &mut Arguments,
    ) -> Result<()> {
        let (Extents { outer, channels, inner }, dtype) = (extents, operands[0].dtype());
        assert!(operands.iter().all(|operand| operand.len() == outer * channels * inner));
        let across = inner == 1;
        let width = vectors::width(operands, if across { channels } else { inner });
        let (columns, run) = if across { (channels / width, 1) } else { (channels, inner / width) };
        let widest = if finish.is_some() { WARP.min(LINE_BYTES / (width * dtype.width())) } else { WARP };
        let per_block = if across { columns.next_power_of_two().min(widest) } else { 1 };
        let (blocks, items) = (columns.div_ceil(per_block), outer * run);
        let wanted = ENOUGH_BLOCKS[usize::from(finish.is_none())] / blocks;
        let slices = wanted.min(items.div_ceil(THREADS / per_block * ITEMS_PER_THREAD)).max(1);

        let finish = finish.filter(|_| slices > 1);
        let partials = finish.map(|_| self.gpu.allocate(channels * slices * SUMS_BYTES)).transpose()?;
        let mut arguments = Arguments::default();
        arguments
            .words([channels, extents.count(), inner, items, per_block.ilog2() as usize])
            .words(FastDivmod::from(run).as_words().iter().copied());
        arguments.words([partials.as_ref().map_or(0, |block| block.address()), slices]);
        rest(arguments.words(operands.iter().map(|operand| operand.address())));
        let index32 = fit_32_bits(operands.iter().copied());
        // SAFETY: the operands have the fold's size, the contract checked the vectors, and `partials` has every slice.
        let launch = |path, grid| unsafe {
            self.gpu.launch(&template!(MODULE, path, dtype, index32, width, across), grid, &arguments)
        };
        launch(path, [blocks, slices])?;
        finish.map_or(Ok(()), |path| launch(path, [(channels * WARP).div_ceil(THREADS), 1]))
    }
}

impl BatchNormKernels for Layers {
    fn batch_statistics(&self, extents: Extents, statistics: &Statistics, input: &View) -> Result<()> {
        let Statistics { mean, inverse_deviation, running_mean, running_variance, momentum, eps } = statistics;
        let vectors = [mean, inverse_deviation, running_mean, running_variance].map(|view| vector(Some(view)));
        self.launch_columns(("BatchStatistics", Some("BatchStatistics::finish")), extents, &[input], |arguments| {
            arguments.words(vectors.into_iter().flatten()).doubles([*momentum, *eps])
        })
    }

    fn backward_reduce(
        &self,
        extents: Extents,
        totals: &Totals,
        input: &View,
        gradient: &View,
        scaling: &Scaling,
    ) -> Result<()> {
        let fit = |which: usize| totals.fit.as_ref().map(|fit| &fit[which]);
        let vectors = [totals.grad_weight.as_ref(), totals.grad_bias.as_ref(), fit(0), fit(1), fit(2)]
            .map(|view| vector(view.map(|view| &**view)));
        self.launch_columns(
            ("BackwardReduce", Some("BackwardReduce::finish")),
            extents,
            &[input, gradient],
            |arguments| {
                arguments.words(scaling_fields(scaling)).words(vectors.into_iter().flatten()).doubles([totals.scale])
            },
        )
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
