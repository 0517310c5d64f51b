//! How `cuda/thcunn/implicit_gemm.cuh` shares a GEMM among its blocks. A model of one multiprocessor chooses, since
//! timing the candidates would mean compiling them all.

use super::MOST_SHAPES;
use crate::vectors::WIDEST as UNIT_BYTES;
use rustc_hash::FxHashMap;
use std::sync::Mutex;
use th::lock;
use thc::Card;

/// As in the kernel: the rows of a block for each of a warp's tiles.
const TILE_ROWS: usize = 128;
/// A float total of more units of k than this would not keep fp32's bound.
const MOST_UNITS: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    /// The words that stand for a factor.
    pub parts: usize,
    pub tiles: usize,
    pub columns: usize,
    /// Of k: the units in a stage, and the slices of split-K.
    pub units: usize,
    pub slices: usize,
}

/// How many GEMMs a launch has, and their rows, columns, and units of k.
pub type Sizes = [usize; 4];

/// The model's choices so far. When there are more than [`MOST_SHAPES`], all are forgotten.
#[derive(Default)]
pub struct Tilings(Mutex<FxHashMap<(usize, Sizes), Tiling>>);

impl Tilings {
    pub fn get(&self, card: &Card, parts: usize, sizes: Sizes) -> Tiling {
        let mut known = lock(&self.0);
        if known.len() > MOST_SHAPES {
            known.clear();
        }
        *known.entry((parts, sizes)).or_insert_with(|| Tiling::choose(card, parts, sizes))
    }
}

impl Tiling {
    /// Each is a kernel. mma.sync reads its weights once for each warp, so it takes two tiles rather than more columns.
    pub fn shapes(card: &Card, parts: usize) -> impl Iterator<Item = Self> {
        let (shapes, units): (&[_], _) = match card.has_wgmma() {
            true => (&[(1, 128), (1, 64), (1, 32)], 8),
            false => (&[(2, 64), (1, 64), (2, 32), (1, 32)], 4),
        };
        shapes.iter().map(move |&(tiles, columns)| Self { parts, tiles, columns, units, slices: 1 })
    }

    fn choose(card: &Card, parts: usize, sizes @ [.., depth]: Sizes) -> Self {
        let least = depth.div_ceil(MOST_UNITS).max(1);
        let slices = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32].map(|factor| factor * least);
        let slices = || slices.into_iter().filter(|&slices| slices == least || 16 * slices <= depth);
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

    /// An estimate, fitted to an H200.
    fn cycles(&self, card: &Card, [gemms, rows, columns, depth]: Sizes) -> usize {
        let Self { parts, tiles, units, slices, .. } = *self;
        let blocks = (gemms * self.blocks(rows, columns) * slices).div_ceil(card.multiprocessors);
        let waves = blocks.div_ceil(self.resident());
        // For one stage of one block: what its work keeps busy, and how long it takes with no other block to wait for.
        let (multiplying, splitting) = (units * parts * tiles * self.columns / 2, 12 * units * tiles * (2 * parts - 1));
        let busy = 120 + 20 * units * tiles + splitting + multiplying * 4 / 5;
        let alone = 480 + splitting + multiplying / 2;
        let stage = (blocks * busy).max(waves * alone);
        let ends = waves * 2500 + blocks * tiles * self.columns * 12;
        let adding = if slices > 1 { 2800 + slices * gemms * rows * columns / 400 } else { 0 };
        depth.div_ceil(units).div_ceil(slices) * stage + ends + adding
    }

    /// The packed weights of one block for one stage.
    pub fn weight_bytes(&self) -> usize {
        self.units * self.parts * self.columns * UNIT_BYTES
    }

    /// The stages that shared memory holds, and its bytes. The rest of it is L1, where windows overlap.
    pub fn slots(&self, card: &Card) -> (usize, usize) {
        let slot = self.weight_bytes() + self.tiles * TILE_ROWS * self.units * UNIT_BYTES + 16;
        let room = if card.has_wgmma() { 194 << 10 } else { 162 << 10 };
        let slots = ((room / self.resident()).min(card.shared_bytes) / slot).clamp(3, 5);
        (slots, slots * slot)
    }
}
