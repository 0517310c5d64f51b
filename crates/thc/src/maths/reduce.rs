//! Launches `cuda/thc/reduce.cuh`.
#![allow(unsafe_code)]

use crate::arguments::{Ptr, PtrMut};
use crate::kernel::{Module, THREADS, WARP, fit_32_bits};
use crate::{Gpu, arguments, module, template};
use th::device::Reduction;
use th::{DType, Layout, Result, View, ViewMut};

static MODULE: Module = module!("thc/reduce.cuh");

/// As in the prelude.
const LANES: usize = 4;
/// A thread is worth having if it gets this many elements, or one batch of its loads where most of a card is idle.
const ELEMENTS_PER_THREAD: usize = 16;
const BATCH: usize = 4;
const FEW_ELEMENTS: usize = 1 << 17;
/// Blocks that keep any card busy; fewer side by side, where a thread needs more registers.
/// They are constants, so that sums do not depend on the card.
const ENOUGH_BLOCKS: [usize; 2] = [1024, 768];

arguments! {
    #[derive(Clone, Copy)]
    struct Settings {
        p: f64,
        divisor: f64,
        root: f64,
    }

    struct Reduce {
        groups: usize,
        len: usize,
        team: usize,
        side_by_side: usize,
        is_plain: usize,
        settings: Settings,
        out: PtrMut,
        positions: PtrMut,
        partials: PtrMut,
        source: Ptr,
        starts: Layout,
        within: Layout,
    }
}

const PLAIN: Settings = Settings { p: 1.0, divisor: 1.0, root: 1.0 };

/// How groups of `len` elements are dealt to threads. Groups that share their vectors count as one.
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
            if side_by_side { (1, THREADS / groups.next_power_of_two().min(WARP)) } else { (len.min(16), THREADS) };
        let share = if groups.saturating_mul(len) <= FEW_ELEMENTS { BATCH } else { ELEMENTS_PER_THREAD };
        let team = (len / share).max(least).next_power_of_two().min(most);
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

/// Whether `runs` is one of whole vectors, and stays aligned wherever `others` moves it.
fn in_vectors(runs: &Layout, others: &Layout) -> bool {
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
        Reduction::Sum { divisor } => ("Sum", Settings { divisor, ..PLAIN }),
        Reduction::Powers { p, divisor, root } => {
            (if p == 2.0 { "Squares" } else { "Powers" }, Settings { p, divisor, root })
        }
        Reduction::Product => ("Product", PLAIN),
        Reduction::Min => ("Min", PLAIN),
        Reduction::Max => ("Max", PLAIN),
    };
    let (starts, within) = source.split(kept);
    assert!([out].into_iter().chain(positions).all(|result| result.len() == starts.len()));
    let side_by_side = starts.len() > 1 && starts.strides().last() == Some(&1);
    let aligned = source.address().is_multiple_of(LANES * source.dtype().width());
    let (vectors, width) = match (aligned && in_vectors(&within, &starts), aligned && in_vectors(&starts, &within)) {
        (true, _) => ("Along", 1),
        (_, true) => ("Across", LANES),
        _ => ("Loose", 1),
    };
    let (index32, ranks) = (fit_32_bits([source]), [starts.rank(), within.rank()]);
    let kernel = |vectors: &'static str| {
        template!(MODULE, "Reduce", op, source.dtype(), out.dtype(), index32, vectors, ranks[0], ranks[1])
    };

    let plan = Plan::new(starts.len() / width, within.len(), side_by_side);
    let slices = plan.slices();
    // A `Partial` is two words.
    let partials = (slices > 1).then(|| gpu.scratch(DType::Long, &[starts.len(), slices, 2])).transpose()?;
    let stage = |vectors, plan: Plan, slices: usize, source: Option<&View>| {
        let argument = Reduce {
            groups: starts.len(),
            len: plan.len,
            team: plan.team,
            side_by_side: plan.side_by_side.into(),
            is_plain: (settings.divisor == 1.0 && settings.root == 1.0).into(),
            settings,
            out: PtrMut::to(out),
            positions: PtrMut::or_null(positions),
            partials: PtrMut::or_null(partials.as_ref()),
            source: Ptr::or_null(source),
            starts: starts.clone(),
            within: within.clone(),
        };
        // SAFETY: the results have an element for each group, and `partials` one for each slice of each.
        unsafe { gpu.launch(&kernel(vectors), [plan.blocks(), slices], &argument) }
    };
    stage(vectors, plan, slices, Some(source))?;
    // The partial results are too few to be worth vectors of groups.
    let vectors = if width == 1 { vectors } else { "Loose" };
    if slices > 1 { stage(vectors, Plan::new(starts.len(), slices, false), 1, None) } else { Ok(()) }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    use th::DType::*;
    let types = [(Float, Float, "Across"), (Long, Double, "Loose"), (Half, Half, "Along")];
    let of = |op: &'static str, (source, out, vectors): (DType, DType, &'static str)| {
        template!(MODULE, "Reduce", op, source, out, source != Long, vectors, 2, 1)
    };
    let plain = ["Sum", "Product", "Min", "Max"].into_iter().flat_map(|op| types.map(|types| of(op, types)));
    super::assert_compile(plain.chain([of("Powers", types[0]), of("Squares", types[2])]));
}
