//! How `cuda/thcunn/halo.cuh` cuts a product's output into strips, if the product suits it.

use super::gemms::{Gemm, Walk};
use thc::kernel::{INDEX32_LIMIT, THREADS};

/// The most pixels in a block's patch, and the shared memory that a block then needs: all that some cards have.
pub const SLOTS: usize = 448;
pub const SHARED_BYTES: usize = 98 << 10;
/// Widths whose patches are near enough to square.
const WIDTHS: std::ops::RangeInclusive<usize> = 6..=32;

#[derive(Clone, Copy)]
pub struct HaloTiles {
    pub count: usize,
    pub width: usize,
    /// Those of the product, and those by which the last strip is wider than the output.
    pub rows: usize,
}

fn reach(walk: Walk) -> usize {
    (walk.taps - 1) * walk.gap.unsigned_abs()
}

impl HaloTiles {
    /// The cheapest cut.
    pub fn of(gemm: &Gemm) -> Option<Self> {
        let ([_, down, across], sizes) = (gemm.walks, gemm.source.sizes());
        let overlapping = (down.step, across.step) == (1, 1) && down.taps * across.taps > 1;
        (gemm.is_flat() && overlapping && !gemm.rows_are_taps && sizes[4].is_multiple_of(16)).then_some(())?;
        let cut = |width: usize| {
            let count = across.pixels.div_ceil(width);
            let panels = sizes[0] * count;
            let (pitch, gaps) = (width + reach(across), THREADS - 1);
            let panels_touched = panels.min(gaps.div_ceil(width * down.pixels) + 1);
            let margins = (gaps.div_ceil(width) + 1) * reach(across) + panels_touched * reach(down) * pitch;
            let fits = THREADS + margins <= SLOTS && panels * (down.pixels + reach(down)) * pitch < INDEX32_LIMIT;
            fits.then_some(Self { count, width, rows: panels * down.pixels * width })
        };
        // Eight rows are read together, and where they straddle two lines they clash in the banks of shared memory.
        let cost = |strips: &Self| strips.rows * if strips.width.is_multiple_of(8) { 5 } else { 6 };
        WIDTHS.rev().filter_map(cut).min_by_key(cost)
    }
}
