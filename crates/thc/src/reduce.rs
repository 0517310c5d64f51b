//! Launches `cuda/thc/reduce.cuh`.
#![allow(unsafe_code)]

use crate::Gpu;
use crate::kernel::{Arguments, Source, THREADS, Variant, fields, fit_32_bits};
use th::device::Reduction;
use th::{Backend, DType, Result, View};

/// The size of reduce.cuh's `Partial`.
const PARTIAL_BYTES: usize = 16;
/// A thread is worth having if it gets this many elements.
const ELEMENTS_PER_THREAD: usize = 16;
/// Blocks that keep any card busy. It is a constant, so that sums do not depend on the card.
const ENOUGH_BLOCKS: usize = 1024;

struct Reduce {
    op: &'static str,
    source: DType,
    out: DType,
    ranks: [usize; 2],
    small: bool,
}

impl Source for Reduce {
    fn key(&self) -> (&'static str, Variant) {
        (self.op, [self.source as usize, self.out as usize, self.small.into()].into_iter().chain(self.ranks).collect())
    }

    fn text(&self) -> String {
        let Self { op, source, out, ranks: [outer, inner], small } = self;
        format!(
            "{}\nextern \"C\" __global__ void kernel(Plan plan, Settings settings, {out:?}* out, Long* positions,
                    Partial<{source:?}>* partials, const {source:?}* source, const Layout<{outer}> starts, const Layout<{inner}> within) {{
                reduce<{op}<{source:?}>, {}>(plan, settings, out, positions, partials, source, starts, within);
            }}",
            include_str!("../../../cuda/thc/reduce.cuh"),
            if *small { "unsigned" } else { "unsigned long long" },
        )
    }
}

/// How groups of `len` elements are dealt to threads.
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
        (ENOUGH_BLOCKS / self.blocks()).min(self.len / (self.team * ELEMENTS_PER_THREAD)).max(1)
    }
}

pub fn launch(
    gpu: &Gpu,
    how: Reduction,
    out: &View,
    positions: Option<&View>,
    source: &View,
    kept: usize,
) -> Result<()> {
    let (op, settings, family) = match how {
        Reduction::Sum { divisor } => ("Sum", [1.0, divisor, 1.0], th::Family::Numbers),
        Reduction::Powers { p, divisor, root } => ("Powers", [p, divisor, root], th::Family::Floats),
        Reduction::Product => ("Product", [1.0; 3], th::Family::Numbers),
        Reduction::Min => ("Min", [1.0; 3], th::Family::Numbers),
        Reduction::Max => ("Max", [1.0; 3], th::Family::Numbers),
    };
    family.check(source.dtype())?;
    let (starts, within) = source.split(kept);
    assert!([out].into_iter().chain(positions).all(|result| result.len() == starts.len()));
    let ranks = [starts.rank(), within.rank()];
    let kernel = Reduce { op, source: source.dtype(), out: out.dtype(), ranks, small: fit_32_bits([source]) };
    let plan = Plan::new(starts.len(), within.len(), starts.len() > 1 && starts.strides().last() == Some(&1));
    let slices = plan.slices();
    let partials = (slices > 1).then(|| gpu.allocate(plan.groups * slices * PARTIAL_BYTES)).transpose()?;
    let stage = |plan: Plan, slices: usize, source: usize| {
        let mut arguments = Arguments::default();
        arguments.words([plan.groups, plan.len, plan.team, plan.side_by_side.into()]).doubles(settings);
        arguments.words([out.address()]).words([positions.map_or(0, View::address)]);
        arguments.words([partials.as_ref().map_or(0, |partials| partials.address())]).words([source]);
        arguments.words(fields(&starts)).words(fields(&within));
        // SAFETY: the results have an element for each group, and `partials` one for each slice of each.
        unsafe { gpu.launch(&kernel, [plan.blocks(), slices], &arguments) }
    };
    stage(plan, slices, source.address())?;
    if slices > 1 { stage(Plan::new(plan.groups, slices, false), 1, 0) } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_reduction_compiles() {
        let types = [(DType::Float, DType::Float), (DType::Byte, DType::Double), (DType::Long, DType::Long)];
        let pairs = ["Sum", "Product", "Min", "Max"].into_iter().flat_map(|op| types.map(|types| (op, types)));
        crate::compiler::assert_compiles(
            pairs.chain([("Powers", types[0])]).map(|(op, (source, out))| {
                Reduce { op, source, out, ranks: [2, 1], small: source != DType::Long }.text()
            }),
        );
    }
}
