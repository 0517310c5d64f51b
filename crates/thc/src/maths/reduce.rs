//! Launches `cuda/thc/reduce.cuh`.
#![allow(unsafe_code)]

use crate::kernel::{Arguments, Module, THREADS, fit_32_bits};
use crate::{Gpu, module, template};
use th::device::Reduction;
use th::{Backend, Layout, Result, View, ViewMut};

static MODULE: Module = module!("thc/reduce.cuh");

/// As in the prelude.
const LANES: usize = 4;
/// The size of reduce.cuh's `Partial`.
const PARTIAL_BYTES: usize = 16;
/// A thread is worth having if it gets this many elements.
const ELEMENTS_PER_THREAD: usize = 16;
/// Blocks that keep any card busy; fewer side by side, where a thread needs more registers.
/// They are constants, so that sums do not depend on the card.
const ENOUGH_BLOCKS: [usize; 2] = [1024, 768];

/// How groups of `len` elements are dealt to threads. Groups that share their packs count as one.
#[derive(Clone, Copy)]
struct Plan {
    groups: usize,
    len: usize,
    team: usize,
    side_by_side: bool,
}

impl Plan {
    fn new(groups: usize, len: usize, side_by_side: bool) -> Self {
        // Side by side, a warp is kept for neighbouring groups, whose elements are neighbours in memory.
        let (least, most) =
            if side_by_side { (1, THREADS / groups.next_power_of_two().min(32)) } else { (len.min(16), THREADS) };
        let team = (len / ELEMENTS_PER_THREAD).max(least).next_power_of_two().min(most);
        Self { groups, len, team, side_by_side }
    }

    fn blocks(self) -> usize {
        self.groups.div_ceil(THREADS / self.team)
    }

    fn slices(self) -> usize {
        (ENOUGH_BLOCKS[usize::from(self.side_by_side)] / self.blocks())
            .min(self.len / (self.team * ELEMENTS_PER_THREAD))
            .max(1)
    }
}

/// Whether `runs` is one of whole packs, and stays aligned wherever `others` moves it.
fn in_packs(runs: &Layout, others: &Layout) -> bool {
    let mut strides = others.dims().filter(|&(size, _)| size > 1).map(|(_, stride)| stride);
    runs.strides() == [1] && runs.len().is_multiple_of(LANES) && strides.all(|stride| stride.is_multiple_of(LANES))
}

pub fn launch(
    gpu: &Gpu,
    how: Reduction,
    out: &ViewMut,
    positions: Option<&ViewMut>,
    source: &View,
    kept: usize,
) -> Result<()> {
    let (op, settings) = match how {
        Reduction::Sum { divisor } => ("Sum", [1.0, divisor, 1.0]),
        Reduction::Powers { p, divisor, root } => (if p == 2.0 { "Squares" } else { "Powers" }, [p, divisor, root]),
        Reduction::Product => ("Product", [1.0; 3]),
        Reduction::Min => ("Min", [1.0; 3]),
        Reduction::Max => ("Max", [1.0; 3]),
    };
    let (starts, within) = source.split(kept);
    assert!([out].into_iter().chain(positions).all(|result| result.len() == starts.len()));
    let side_by_side = starts.len() > 1 && starts.strides().last() == Some(&1);
    let aligned = source.address().is_multiple_of(LANES * source.dtype().width());
    let (packing, width) = match (aligned && in_packs(&within, &starts), aligned && in_packs(&starts, &within)) {
        (true, _) => ("Along", 1),
        (_, true) => ("Across", LANES),
        _ => ("Loose", 1),
    };
    let (index32, ranks) = (fit_32_bits([source]), [starts.rank(), within.rank()]);
    let kernel = |packing: &'static str| {
        template!(MODULE, "Reduce", op, source.dtype(), out.dtype(), index32, packing, ranks[0], ranks[1])
    };

    let plan = Plan::new(starts.len() / width, within.len(), side_by_side);
    let slices = plan.slices();
    let partials = (slices > 1).then(|| gpu.allocate(starts.len() * slices * PARTIAL_BYTES)).transpose()?;
    let results = [
        out.address(),
        positions.map_or(0, |view| view.address()),
        partials.as_ref().map_or(0, |block| block.address()),
    ];
    let stage = |packing, plan: Plan, slices: usize, source: usize| {
        let mut arguments = Arguments::default();
        arguments.words([starts.len(), plan.len, plan.team, plan.side_by_side.into()]);
        arguments.words([(settings[1..] == [1.0; 2]).into()]).doubles(settings);
        arguments.words(results).words([source]).layout(&starts);
        arguments.layout(&within);
        // SAFETY: the results have an element for each group, and `partials` one for each slice of each.
        unsafe { gpu.launch(&kernel(packing), [plan.blocks(), slices], &arguments) }
    };
    stage(packing, plan, slices, source.address())?;
    // The partial results are too few to be worth packs of groups.
    let packing = if width == 1 { packing } else { "Loose" };
    if slices > 1 { stage(packing, Plan::new(starts.len(), slices, false), 1, 0) } else { Ok(()) }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    use th::DType::*;
    let types = [(Float, Float, "Across"), (Long, Double, "Loose"), (Half, Half, "Along")];
    let of = |op: &'static str, (source, out, packing): (th::DType, th::DType, &'static str)| {
        template!(MODULE, "Reduce", op, source, out, source != Long, packing, 2, 1)
    };
    let plain = ["Sum", "Product", "Min", "Max"].into_iter().flat_map(|op| types.map(|types| of(op, types)));
    super::assert_compile(plain.chain([of("Powers", types[0]), of("Squares", types[2])]));
}
