//! Cuts a pass into tiles, and lays out the patch of the source that a tile sees.
//!
//! A channel's patch is `[copies, rows, images, columns]`, where an image is one depth of one sample. It is padded, and
//! split by stride, so that what one tap sees of the whole tile is one contiguous stretch. Neighbouring taps share a
//! copy, which has a halo for them. Taps that are too far apart get a copy each, as they would from im2col.

use super::sweep::{Sweep, Tap};
use std::ops::Range;
use th::cpu::gemm::{Runs, pitch_for};
use th::evenly;
use th::simd::{Lane, MOST_LANES};

/// The copies along one axis.
struct Copies {
    starts: Vec<isize>,
    halo: usize,
    /// For each tap of the kernel, its copy and how far into that it starts.
    places: Vec<(usize, usize)>,
}

impl Copies {
    fn new(sweep: &Sweep, most_halo: usize) -> Self {
        let mut taps: Vec<Tap> = sweep.phases.iter().flatten().copied().collect();
        taps.sort_by_key(|tap| tap.start);
        let mut copies = Self { starts: Vec::new(), halo: 0, places: vec![(0, 0); sweep.taps] };
        for Tap { number, start } in taps {
            let near = copies.starts.iter().map(|first| start.abs_diff(*first)).enumerate().rev();
            let mut near = near.take_while(|&(_, distance)| distance <= most_halo * sweep.read_step);
            let (copy, distance) = near.find(|(_, distance)| distance % sweep.read_step == 0).unwrap_or_else(|| {
                copies.starts.push(start);
                (copies.starts.len() - 1, 0)
            });
            copies.places[number] = (copy, distance / sweep.read_step);
            copies.halo = copies.halo.max(distance / sweep.read_step);
        }
        copies
    }
}

pub struct Tiling<'a> {
    sweeps: &'a [Sweep; 3],
    copies: [Copies; 3],
    /// The images, rows and columns of the first phase, and of a full tile.
    whole: [usize; 3],
    tile: [usize; 3],
}

impl<'a> Tiling<'a> {
    /// Tiles of up to about `positions`, each of which will be multiplied by `kernels` kernels.
    pub fn new(sweeps: &'a [Sweep; 3], batch: usize, positions: usize, kernels: usize) -> Self {
        /// Rows are cut to make a tile this tall, so that the halo is a small part of it, but not to less than this wide.
        const TALL_AND_WIDE: (usize, usize) = (6, 64);
        let [deep, down, across] = sweeps;
        let whole @ [images, height, width] = [batch * deep.len(0), down.len(0), across.len(0)];
        let tall = if down.taps > 1 { height.min(TALL_AND_WIDE.0) } else { 1 };
        let columns = evenly(width, (positions / tall).max(TALL_AND_WIDE.1));
        let columns = if height == 1 { columns.next_multiple_of(MOST_LANES).min(width) } else { columns };
        let rows = evenly(height, positions / columns);
        let images = if rows < height { 1 } else { evenly(images, positions / (rows * columns)) };
        // The halo's columns are multiplied too, in vain, which only a few kernels do for less than another copy costs.
        let most_halos = [0, rows, columns / (kernels / 4).clamp(1, 24)];
        let copies = [0, 1, 2].map(|dim| Copies::new(&sweeps[dim], most_halos[dim]));
        Self { sweeps, copies, whole, tile: [images, rows, columns] }
    }

    pub fn count(&self) -> usize {
        (0..3).map(|dim| self.whole[dim].div_ceil(self.tile[dim])).product()
    }

    pub fn tile(&self, mut index: usize) -> Tile<'_> {
        let [columns, rows, images] = [2, 1, 0].map(|dim| {
            let count = self.whole[dim].div_ceil(self.tile[dim]);
            let start = index % count * self.tile[dim];
            index /= count;
            start..self.whole[dim].min(start + self.tile[dim])
        });
        Tile { tiling: self, line: columns.len() + self.copies[2].halo, images, rows, columns }
    }
}

pub struct Tile<'a> {
    tiling: &'a Tiling<'a>,
    images: Range<usize>,
    rows: Range<usize>,
    columns: Range<usize>,
    /// The length of a row of one image in the patch.
    line: usize,
}

/// Neighbouring results of a tile: their place in the stretch, their offset in the result's first channel, and their count.
pub struct Span {
    pub column: usize,
    pub offset: usize,
    pub len: usize,
}

impl Tile<'_> {
    /// The length of the stretch that a tap sees. It holds the tile's positions, and the halo between its rows.
    pub fn stretch(&self) -> usize {
        self.rows.len() * self.images.len() * self.line - self.tiling.copies[2].halo
    }

    fn copy_len(&self) -> usize {
        (self.rows.len() + self.tiling.copies[1].halo) * self.images.len() * self.line
    }

    /// The distance between the patches of two channels.
    pub fn pitch<T>(&self) -> usize {
        let copies: usize = self.tiling.copies.iter().map(|copies| copies.starts.len()).product();
        pitch_for::<T>(copies.max(1) * self.copy_len())
    }

    /// Each image's sample, and its number among the depths of a phase.
    fn images(&self) -> impl Iterator<Item = (usize, usize)> {
        let depths = self.tiling.sweeps[0].len(0);
        self.images.clone().map(move |image| (image / depths, image % depths))
    }

    /// What makes a channel's patch, from a source of this many channels.
    pub fn runs<T: Lane>(&self, channels: usize) -> Runs<T> {
        let Tiling { sweeps: [deep, down, across], copies: [zs, ys, xs], .. } = self.tiling;
        let source = |sweep: &Sweep, start: isize, at: usize| {
            (at * sweep.read_step).checked_add_signed(start).filter(|&at| at < sweep.source)
        };
        let mut runs = Runs::new(across.read_step);
        for (&z, &y, &x) in triples(&zs.starts, &ys.starts, &xs.starts) {
            let x = x + (self.columns.start * across.read_step) as isize;
            for row in self.rows.start..self.rows.end + ys.halo {
                for (sample, depth) in self.images() {
                    let inside = source(deep, z, depth).zip(source(down, y, row)).map_or(0..0, |(z, y)| {
                        let start = ((sample * channels * deep.source + z) * down.source + y) * across.source;
                        start..start + across.source
                    });
                    runs.push(inside.start as isize + x, self.line, inside);
                }
            }
        }
        runs
    }

    /// For each tap of a phase, its place in the kernel and the start of its stretch in the patch.
    pub fn taps(&self, phase: [usize; 3]) -> Vec<[usize; 2]> {
        let Tiling { sweeps: sweeps @ [_, down, across], copies: [zs, ys, xs], .. } = self.tiling;
        let [deeps, downs, acrosses] = [0, 1, 2].map(|dim| &sweeps[dim].phases[phase[dim]]);
        let place = |(z, y, x): (&Tap, &Tap, &Tap)| {
            let number = (z.number * down.taps + y.number) * across.taps + x.number;
            let ((z, _), (y, row), (x, column)) = (zs.places[z.number], ys.places[y.number], xs.places[x.number]);
            let copy = (z * ys.starts.len() + y) * xs.starts.len() + x;
            [number, copy * self.copy_len() + row * self.images.len() * self.line + column]
        };
        triples(deeps, downs, acrosses).map(place).collect()
    }

    /// Where a phase's stretch goes, in a result of this many channels.
    pub fn spans(&self, phase: [usize; 3], channels: usize) -> Vec<Span> {
        let [deep, down, across] = self.tiling.sweeps;
        let result = |dim: usize, at: usize| phase[dim] + at * self.tiling.sweeps[dim].write_step;
        let len = self.columns.end.min(across.len(phase[2])) - self.columns.start;
        let mut spans: Vec<Span> = Vec::new();
        for (image, (sample, depth)) in self.images().enumerate() {
            for (row, y) in self.rows.clone().enumerate() {
                let (z, y, x) = (result(0, depth), result(1, y), result(2, self.columns.start));
                let column = (row * self.images.len() + image) * self.line;
                let offset = ((sample * channels * deep.result + z) * down.result + y) * across.result + x;
                match spans.last_mut() {
                    _ if len == 0 || z >= deep.result || y >= down.result => {}
                    Some(last)
                        if (last.column + last.len, last.offset + last.len * across.write_step) == (column, offset) =>
                    {
                        last.len += len;
                    }
                    _ => spans.push(Span { column, offset, len }),
                }
            }
        }
        spans
    }
}

/// Every choice of one from each, with the last changing fastest.
pub fn triples<'a, T>(a: &'a [T], b: &'a [T], c: &'a [T]) -> impl Iterator<Item = (&'a T, &'a T, &'a T)> {
    a.iter().flat_map(move |a| b.iter().flat_map(move |b| c.iter().map(move |c| (a, b, c))))
}
