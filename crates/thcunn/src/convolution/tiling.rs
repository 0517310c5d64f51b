//! How `cuda/thcunn/implicit_gemm.cuh` shares a GEMM among its blocks. A model of one multiprocessor chooses, since
//! timing the candidates would mean compiling them all.

use super::windows::STEP_BYTES;
use crate::card::Card;
use thc::kernel::THREADS;

/// As in the kernel: the steps of k in a stage, and the rows of a block for each of a warp's tiles.
pub const STAGE_STEPS: usize = 2;
const TILE_ROWS: usize = 128;
/// A float total of more stages than this would not keep fp32's bound.
const MOST_STAGES: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The words that stand for a factor.
    pub parts: usize,
    pub tiles: usize,
    pub columns: usize,
    /// Of k.
    pub slices: usize,
}

impl Tiling {
    /// Each is a kernel. mma.sync reads its weights once for each warp, so it takes two tiles rather than more columns.
    pub fn shapes(card: &Card, parts: usize) -> impl Iterator<Item = Self> {
        let shapes = [(1, 128), (2, 64), (1, 64), (2, 32), (1, 32)].into_iter().skip(usize::from(!card.has_wgmma()));
        shapes.map(move |(tiles, columns)| Self { parts, tiles, columns, slices: 1 })
    }

    /// For a GEMM of these rows, columns and stages.
    pub fn choose(card: &Card, parts: usize, sizes @ [_, _, stages]: [usize; 3]) -> Self {
        let least = stages.div_ceil(MOST_STAGES).max(1);
        let slices = [1, 2, 3, 4, 6, 8, 12, 16, 32].map(|factor| factor * least);
        let slices = || slices.into_iter().filter(|&slices| slices == least || 4 * slices <= stages);
        let all = Self::shapes(card, parts).flat_map(|shape| slices().map(move |slices| Self { slices, ..shape }));
        all.min_by_key(|tiling| tiling.cycles(card, sizes)).expect("there are candidates")
    }

    /// Those of one slice.
    pub fn blocks(&self, rows: usize, columns: usize) -> usize {
        rows.div_ceil(TILE_ROWS * self.tiles) * columns.div_ceil(self.columns)
    }

    /// As the kernel's `resident_blocks`.
    fn resident(&self) -> usize {
        if self.parts * self.tiles * self.columns <= 128 { 2 } else { 1 }
    }

    /// An estimate, with the rates of an H100.
    fn cycles(&self, card: &Card, [rows, columns, stages]: [usize; 3]) -> usize {
        let Self { parts, tiles, slices, .. } = *self;
        let blocks = (self.blocks(rows, columns) * slices).div_ceil(card.multiprocessors);
        // For one stage of one block: the tensor cores' time, that of its other instructions, and its latency.
        let multiplying = 5 * parts * tiles * self.columns / 2;
        let issuing = 70 + tiles * (40 + 90 * (parts - 1));
        let waiting = 120 + (multiplying + issuing) / 2;
        let stage = (blocks * multiplying.max(issuing)).max(blocks.div_ceil(self.resident()) * waiting);
        let ends = blocks.div_ceil(self.resident()) * 2500 + blocks * tiles * self.columns * 12;
        let adding = if slices > 1 { 3500 + slices * rows * columns / 200 } else { 0 };
        stages.div_ceil(slices) * stage + ends + adding
    }

    /// The packed weights of one block for one stage.
    pub fn weight_bytes(&self) -> usize {
        STAGE_STEPS * self.parts * self.columns * STEP_BYTES
    }

    /// The stages that shared memory holds, and its bytes. The rest of it is L1, where windows overlap.
    pub fn slots(&self, card: &Card) -> (usize, usize) {
        let slot = self.weight_bytes() + 2 * self.tiles * THREADS * 16 + 16;
        let room = ((162 << 10) / self.resident()).min(card.shared_bytes);
        let slots = (room / slot).clamp(3, 5);
        (slots, slots * slot)
    }
}
