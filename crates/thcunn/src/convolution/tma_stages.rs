//! How `cuda/thcunn/tma_convolution.cuh` cuts a GEMM into stages, if the GEMM suits it.

use super::gemms::{Gemms, Phase, Walk};
use th::DType;
use thc::tensor_map::{ALIGNMENT, Cut};

/// As in the kernel.
pub const TILE: usize = 16;
pub const COLUMNS: usize = 64;
pub const RUN: usize = 32;
pub const MATRIX: usize = COLUMNS * RUN;
/// Half of a multiprocessor's shared memory.
pub const SHARED_BYTES: usize = 113 << 10;
/// The period of the widest swizzle. Slots are multiples of it, and one more holds their barriers.
const PERIOD: usize = 1024;
/// One slot is multiplied while the others are on their way.
const SLOTS: std::ops::RangeInclusive<usize> = 3..=8;

/// The taps along one axis: they all share a box, or each has its own.
#[derive(Clone, Copy)]
pub struct Side {
    pub walk: Walk,
    pub shifts: usize,
}

impl Side {
    pub fn boxes(self) -> usize {
        self.walk.taps / self.shifts
    }

    pub fn tiles(self) -> usize {
        self.walk.pixels.div_ceil(TILE)
    }

    /// The pixels of a box.
    pub fn len(self) -> usize {
        TILE + (self.shifts - 1) * self.walk.gap.unsigned_abs()
    }

    /// Where in a box its first tap is.
    pub fn first_shift(self) -> usize {
        if self.walk.gap < 0 { self.len() - TILE } else { 0 }
    }
}

#[derive(Clone, Copy)]
pub struct TmaStages {
    pub down: Side,
    pub across: Side,
    /// The runs of channels in a box, and the chunks of that many in the source.
    pub runs: usize,
    pub chunks: usize,
}

impl TmaStages {
    /// The cut in which most taps share a box, and then the deepest.
    pub fn of(gemms: &Gemms, phase: &Phase, dtype: DType) -> Option<Self> {
        let [Walk { pixels: 1, taps: 1, start: 0, .. }, down, across] = phase.walks else { return None };
        phase.weight.as_ref()?;

        let side =
            |walk: Walk, shared: bool| Side { walk, shifts: if shared && walk.step == 1 { walk.taps } else { 1 } };
        let depth = (gemms.channels * dtype.width()).div_ceil(RUN);
        let mut choices = [[true, true], [false, true], [false, false]].into_iter().flat_map(|shared| {
            // The taps of a box must be consecutive.
            let across = side(across, shared[1]);
            let down = side(down, shared[0] && across.boxes() == 1);
            let runs = [4, 2, 1].into_iter().filter(|&runs| depth.is_multiple_of(runs));
            runs.map(move |runs| Self { down, across, runs, chunks: depth / runs })
        });
        let fits =
            |boxes: &Self| SLOTS.contains(&boxes.slots()) && boxes.cuts(gemms, dtype).iter().all(Cut::is_possible);
        choices.find(fits).filter(|boxes| boxes.is_worthwhile(gemms.columns))
    }

    /// Tiles overhang the result's edges. If it fills less than a third of them, the implicit GEMM wastes less.
    fn is_worthwhile(&self, columns: usize) -> bool {
        let tiled = self.down.tiles() * self.across.tiles() * TILE * TILE * columns.next_multiple_of(COLUMNS);
        3 * self.down.walk.pixels * self.across.walk.pixels * columns >= tiled
    }

    /// The source's dimensions, for TMA.
    pub fn cuts(&self, gemms: &Gemms, dtype: DType) -> [Cut; 4] {
        let ([depth, height, width], channels) =
            (gemms.extents, gemms.channels.next_multiple_of(ALIGNMENT / dtype.width()));
        let side = |size, stride, side: Side| Cut { size, stride, len: side.len(), step: side.walk.step };
        [
            Cut { size: channels, stride: 1, len: self.runs * RUN / dtype.width(), step: 1 },
            side(width, channels, self.across),
            side(height, width * channels, self.down),
            Cut { size: gemms.samples, stride: depth * height * width * channels, len: 1, step: 1 },
        ]
    }

    pub fn stages(&self) -> usize {
        self.down.boxes() * self.across.boxes() * self.chunks
    }

    /// The matrices of weights in a stage.
    pub fn matrices(&self) -> usize {
        self.down.shifts * self.across.shifts * self.runs
    }

    pub fn box_bytes(&self) -> usize {
        self.down.len() * self.across.len() * self.runs * RUN
    }

    pub fn slot_bytes(&self) -> usize {
        self.matrices() * MATRIX + self.box_bytes().next_multiple_of(PERIOD)
    }

    pub fn slots(&self) -> usize {
        ((SHARED_BYTES - PERIOD) / self.slot_bytes()).min(*SLOTS.end())
    }
}
