//! Launches our own convolution on tensor cores: `cuda/thcunn/mma.cuh` and the files that it names, unless
//! [`wgmma`] can do better.
#![allow(unsafe_code)]

use super::gemms::{self, Gemm};
use super::halo_tiles::{HaloTiles, SHARED_BYTES, SLOTS};
use super::wgmma;
use crate::Layers;
use crate::bundle::in_bundles;
use th::device::{Precision, Reduction};
use th::{DType, Layout, Result, Tensor, View, ops};
use thc::kernel::{Arguments, INDEX32_LIMIT, Sharing, Source, THREADS, Template};
use thc::template;
use thnn::Kernels;
use thnn::convolution::{Epilogue, MemoryFormat, OperandFormat, Pass, Problem};

macro_rules! after_mma {
    ($($name:literal),+) => {
        concat!(include_str!("../../../../cuda/thcunn/mma.cuh") $(, include_str!(concat!("../../../../cuda/thcunn/", $name)))+)
    };
}

const PACKING: &str = after_mma!("packing.cuh");
const IMPLICIT_GEMM: &str = after_mma!("implicit_gemm.cuh");
const HALO: &str = after_mma!("halo.cuh");

/// As in the kernel: the values of k in a step, and the columns in a group.
const STEP: usize = 16;
const GROUP: usize = 16;
/// The elements of a `Pack`.
const PACK: usize = 4;
/// More leave room for only one block on a multiprocessor, and are no faster.
const MOST_GROUPS: usize = 4;
/// The floats that hold one part of a group's weights for one step.
const PART: usize = STEP * GROUP / 2;
/// The taps of all axes have a bit each in one word.
const MOST_TAPS: usize = 31;
/// Each phase of a data pass is a launch.
const MOST_PHASES: usize = 27;
/// How many steps a slice of a weight gradient's sums has. Its float total must stay exact to 1e-5.
const SLICE: std::ops::RangeInclusive<usize> = 16..=2048;

pub fn can_do(layers: &Layers, Problem { geometry, x, w, y }: &Problem) -> bool {
    let axes = geometry.axes.iter();
    layers.card.has_mma_sync()
        && w.dtype() != DType::Double
        && [x, w, y].iter().all(|operand| operand.len().max(operand.extent()) < INDEX32_LIMIT)
        && axes.clone().map(|axis| axis.taps).sum::<usize>() <= MOST_TAPS
        && axes.fold(1usize, |phases, axis| phases.saturating_mul(axis.stride)) <= MOST_PHASES
}

pub fn run(layers: &Layers, pass: Pass, problem: &Problem, epilogue: Epilogue) -> Result<()> {
    let exact = problem.w.dtype() == DType::Float && Precision::current() == Precision::Fp32;
    if exact {
        layers.first_convolution.call_once(|| load_commonest(layers));
    }
    let (gemms, complete) = gemms::of(pass, problem)?;
    if !complete {
        ops::fill(problem.result(pass), 0.0)?;
    }
    let joined = if complete { epilogue } else { Epilogue::NONE };
    for gemm in &gemms {
        if pass == Pass::Wgrad {
            return weight_gradient(layers, gemm, exact);
        }
        if !exact && let Some(launch) = wgmma::Launch::new(layers, gemm)? {
            launch.run(joined)?;
            continue;
        }
        let launch = Launch::new(layers, gemm, exact)?;
        let packed = gemm.weight.derived(("Packing", launch.parts), || launch.pack(launch.steps))?;
        launch.multiply(&gemm.out, &packed, launch.steps, 0, joined)?;
    }
    if complete { Ok(()) } else { epilogue.apply(problem.result(pass)) }
}

/// Packing copies a whole factor, so a large batch is summed a few samples at a time. Halves would lose digits by that.
fn weight_gradient(layers: &Layers, whole: &Gemm, exact: bool) -> Result<()> {
    let Gemm { source, weight, out, .. } = whole;
    let (samples, bytes) = (source.sizes()[0], weight.len() * if exact { 4 } else { 2 });
    let pieces = if out.dtype() == DType::Float { bytes.div_ceil(layers.scratch_limit()) } else { 1 };
    let most = samples.div_ceil(pieces);
    (0..samples).step_by(most).try_for_each(|first| {
        let part = |x: &Tensor| x.narrow(0, first, most.min(samples - first));
        let sums = if first == 0 { out.clone() } else { out.sibling(out.sizes())? };
        let piece = Gemm { source: part(source)?, weight: part(weight)?, out: sums, ..*whole };
        Launch::new(layers, &piece, exact)?.split_k()?;
        if first == 0 { Ok(()) } else { ops::apply(&ops::formulas::CADD, out, &[out, &piece.out], &[1.0]) }
    })
}

/// Most networks need most of these for a forward pass at fp32, and each takes half a second to compile.
fn load_commonest(layers: &Layers) {
    let (float, widths) = (DType::Float, [1, 2, MOST_GROUPS]);
    let patches = widths.map(|groups| patches(float, float, 2, groups));
    let tiles = [true, false].map(|wide| widths.map(|groups| tiles(float, float, 2, groups, false, wide)));
    let patches = patches.iter().map(|kernel| kernel as &(dyn Source + Sync));
    layers.gpu.load_ahead(&patches.chain(tiles.as_flattened().iter().map(|kernel| kernel as _)).collect::<Vec<_>>());
}

// A kernel's key is the address of its name, so each is named in one place, which is not inlined.
#[inline(never)]
fn patches(from: DType, to: DType, parts: usize, groups: usize) -> Sharing {
    Sharing(template!(HALO, "HaloGemm", from, to, parts, groups, SLOTS, SHARED_BYTES), SHARED_BYTES)
}

#[inline(never)]
fn tiles(from: DType, to: DType, parts: usize, groups: usize, rows_are_taps: bool, wide: bool) -> Template {
    template!(IMPLICIT_GEMM, "ImplicitGemm", from, to, parts, groups, rows_are_taps, wide)
}

/// The kernels read a bias as contiguous floats.
pub fn bias(epilogue: Epilogue) -> Result<Option<View>> {
    let floats = OperandFormat { dtype: DType::Float, order: MemoryFormat::Nchw, alignment: 4 };
    epilogue.bias.map(|bias| floats.parameter(bias)?.read()).transpose()
}

/// How one product is done.
struct Launch<'a> {
    layers: &'a Layers,
    gemm: &'a Gemm,
    source: View,
    /// The halves that stand for a factor.
    parts: usize,
    /// For patches; otherwise it is tiles.
    strips: Option<HaloTiles>,
    columns: usize,
    steps: usize,
    /// The groups of columns that a block takes, and the blocks for each slice of k.
    groups: usize,
    blocks: usize,
}

impl<'a> Launch<'a> {
    fn new(layers: &'a Layers, gemm: &'a Gemm, exact: bool) -> Result<Self> {
        let (source, columns, card) = (gemm.source.read()?, gemm.out.sizes()[4], &layers.card);
        let strips = in_bundles(&source, PACK).then(|| HaloTiles::of(gemm)).flatten();
        let down = strips.map_or(gemm.out.len() / columns, |strips| strips.rows).div_ceil(THREADS);
        let blocks = |groups: usize| down * columns.div_ceil(groups * GROUP);
        let mut groups = columns.div_ceil(GROUP).next_power_of_two().min(MOST_GROUPS);
        while groups > 1 && !gemm.rows_are_taps && blocks(groups) < card.multiprocessors / 2 {
            groups /= 2;
        }
        let (parts, steps) = (1 + usize::from(exact), (gemm.weight.len() / columns).div_ceil(STEP));
        Ok(Self { layers, gemm, source, parts, strips, columns, steps, groups, blocks: blocks(groups) })
    }

    /// The floats of packed weights, after which come the columns' scales.
    fn packed_len(&self) -> usize {
        self.columns.div_ceil(GROUP) * self.steps * self.parts * PART
    }

    /// Packs the weights, for slices of this many steps.
    fn pack(&self, slice: usize) -> Result<Tensor> {
        let (len, [groups, slices]) = (self.packed_len(), [self.columns.div_ceil(GROUP), self.steps.div_ceil(slice)]);
        let packed = Tensor::new(DType::Float, self.gemm.weight.device()?, &[len + groups * slices * GROUP])?;
        let (weight, target) = (self.gemm.weight.read()?, packed.write()?);
        // Two ranks, and not four, since each is a kernel to compile.
        let lines = Some(weight.split(4).0).filter(|merged| merged.rank() == 1 && self.gemm.rows_are_taps);
        let lines = lines.map_or_else(|| Layout::strided(&weight.sizes()[..4], weight.strides()), Ok)?;
        let mut arguments = Arguments::default();
        let rank = arguments.words([target.address(), target.address() + 4 * len, weight.address()]).layout(&lines);
        arguments.words([weight.strides()[4], lines.len(), self.columns, self.steps, slice]);
        let kernel = template!(PACKING, "Packing", weight.dtype(), self.parts, rank);
        // SAFETY: `packed` has room for every group and step, and a scale for each column of each slice.
        unsafe { self.layers.gpu.launch(&kernel, [groups, slices], &arguments) }.map(|()| packed)
    }

    /// Slice `i` of the sums goes `i * apart` elements after `out`, whose storage must have room for that.
    fn multiply(&self, out: &Tensor, packed: &Tensor, slice: usize, apart: usize, epilogue: Epilogue) -> Result<()> {
        let Self { source, gemm, parts, columns, steps, groups, .. } = self;
        let bias = bias(epilogue)?;
        let (packed, out, sizes, strides) = (packed.read()?, out.write()?, source.sizes(), source.strides());
        let mut arguments = Arguments::default();
        arguments.words([source.address(), sizes[0], strides[0], sizes[4], strides[4]]);
        for (dim, walk) in (1..).zip(gemm.walks) {
            let (start, gap) = (walk.start.cast_unsigned(), walk.gap.cast_unsigned());
            arguments.words([walk.pixels, walk.taps, start, walk.step, gap, sizes[dim], strides[dim]]);
        }
        let powers = packed.address() + 4 * self.packed_len();
        arguments.words([packed.address(), powers, bias.as_ref().map_or(0, View::address), out.address()]);
        arguments
            .words([*columns, *steps, out.strides()[4], apart, in_bundles(&out, PACK).into()])
            .doubles([epilogue.slope.0]);

        let (from, to, grid) = (source.dtype(), out.dtype(), [self.blocks, steps.div_ceil(slice)]);
        if let Some(strips) = self.strips {
            arguments.words([0, 2, 3].map(|dim| out.strides()[dim])).words([strips.count, strips.width]);
            // SAFETY: as below, and the strips' patches fit.
            return unsafe { self.layers.gpu.launch(&patches(from, to, *parts, *groups), grid, &arguments) };
        }
        arguments.layout(&Layout::strided(&out.sizes()[..4], out.strides())?);
        arguments.words([out.len() / columns, slice]);
        let kernel = tiles(from, to, *parts, *groups, gemm.rows_are_taps, in_bundles(source, PACK));
        // SAFETY: the walks and the sizes come from the views, the kernel reads only within the source's extents, and
        // `pack` made `packed` for this product and slice.
        unsafe { self.layers.gpu.launch(&kernel, grid, &arguments) }
    }

    /// A weight gradient has few rows and long sums, so the blocks share each sum.
    fn split_k(&self) -> Result<()> {
        let (steps, blocks, room) = (self.steps, self.blocks, 2 * self.layers.card.multiprocessors);
        let waves = if room % blocks <= room / 5 { 1 } else { 2 };
        let slice = steps.div_ceil((waves * room / blocks).max(1)).clamp(*SLICE.start(), *SLICE.end());
        let packed = self.pack(slice)?;
        if slice >= steps {
            return self.multiply(&self.gemm.out, &packed, slice, 0, Epilogue::NONE);
        }
        let gradient = self.gemm.out.permute(&[4, 0, 1, 2, 3])?;
        let sizes = [&[steps.div_ceil(slice)], gradient.sizes()].concat();
        let partials = Tensor::new(DType::Float, gradient.device()?, &sizes)?;
        self.multiply(&partials.select(0, 0)?.with_last(0)?, &packed, slice, gradient.len(), Epilogue::NONE)?;
        let sums =
            if gradient.dtype() == DType::Float { gradient.clone() } else { partials.sibling(gradient.sizes())? };
        ops::reduce_into(Reduction::Sum { divisor: 1.0 }, &sums, None, &partials.with_last(0)?, 5)?;
        ops::copy(&gradient, &sums)
    }
}

#[test]
fn kernels_compile() {
    use DType::*;
    let kernels = [
        template!(PACKING, "Packing", Float, 2, 4),
        template!(PACKING, "Packing", Half, 1, 1),
        template!(HALO, "HaloGemm", Float, Float, 2, 4, SLOTS, SHARED_BYTES),
        template!(HALO, "HaloGemm", Half, Float, 1, 4, SLOTS, SHARED_BYTES),
        template!(IMPLICIT_GEMM, "ImplicitGemm", Half, Half, 1, 1, true, false),
    ];
    thc::compiler::assert_compiles(kernels.iter().map(Source::text));
}
