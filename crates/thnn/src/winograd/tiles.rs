//! The arithmetic of Winograd's F(4x4, 3x3): 36 products give a tile of 16 results, where the definition takes 144.
//!
//! Each lane of a vector has a tile, or a kernel, of its own. The points are 0, ±5/8, ±3/2 and infinity, which lose
//! less to rounding than the usual whole ones.
#![allow(clippy::needless_range_loop)] // Closures would not be compiled for the wide vectors.

use std::cell::Cell;
use std::ops::Range;
use th::cpu::vectors::{Vector, Vectorised};
use th::formula::prefetch;

/// The side of a tile of the result, and of the patch of the input that it needs.
pub const TILE: usize = 4;
const PATCH: usize = 6;
pub const POINTS: usize = PATCH * PATCH;

/// How far ahead memory is asked for: in bytes, and for the images in planes.
const KERNELS_AHEAD: usize = 2048;
const PATCHES_AHEAD: usize = 1024;
const READ_AHEAD: usize = 2;
const WRITE_AHEAD: usize = 8;

const A: f32 = 0.625;
const B: f32 = 1.5;

/// `x * factor + term`.
#[inline(always)]
fn scaled<V: Vector>(x: V, factor: f32, term: V) -> V {
    x.fused(V::splat(factor), term)
}

/// A line of a kernel as a polynomial's values at the points, each over its Lagrange denominator.
#[inline(always)]
fn of_kernel<V: Vector>([g0, g1, g2]: [V; 3]) -> [V; PATCH] {
    let (at_a, at_b) = (0.5 / (A * A * (A * A - B * B)), 0.5 / (B * B * (B * B - A * A)));
    let (even_a, even_b) = (scaled(g2, A * A, g0), scaled(g2, B * B, g0));
    let [p, q, r, s] = [scaled(g1, A, even_a), scaled(g1, -A, even_a), scaled(g1, B, even_b), scaled(g1, -B, even_b)];
    [g0.times(1.0 / (A * A * B * B)), p.times(at_a), q.times(at_a), r.times(at_b), s.times(at_b), g2]
}

#[inline(always)]
fn of_patch<V: Vector>([d0, d1, d2, d3, d4, d5]: [V; PATCH]) -> [V; PATCH] {
    let (product, sum) = (A * A * B * B, A * A + B * B);
    let (first, last) = (scaled(d0, product, scaled(d2, -sum, d4)), scaled(d1, product, scaled(d3, -sum, d5)));
    let (even_a, odd_a) = (scaled(d2, -B * B, d4), scaled(d1, -B * B, d3));
    let (even_b, odd_b) = (scaled(d2, -A * A, d4), scaled(d1, -A * A, d3));
    let (plus_a, minus_a) = (scaled(odd_a, A, even_a), scaled(odd_a, -A, even_a));
    [first, plus_a, minus_a, scaled(odd_b, B, even_b), scaled(odd_b, -B, even_b), last]
}

#[inline(always)]
fn of_products<V: Vector>([m0, m1, m2, m3, m4, m5]: [V; PATCH]) -> [V; TILE] {
    let (even_a, odd_a, even_b, odd_b) = (m1.plus(m2), m1.minus(m2), m3.plus(m4), m3.minus(m4));
    let last = scaled(odd_a, A * A * A, scaled(odd_b, B * B * B, m5));
    [m0.plus(even_a).plus(even_b), scaled(odd_a, A, odd_b.times(B)), scaled(even_a, A * A, even_b.times(B * B)), last]
}

/// Applies `$line` along the rows of a square of side `$from`, and then down the columns; gives one of side `$to`.
macro_rules! both_ways {
    ($line:ident, $square:expr, $from:expr => $to:expr) => {{
        let (mut half, mut whole) = ([[V::splat(0.0); $from]; $to], [[V::splat(0.0); $to]; $to]);
        for row in 0..$from {
            let line = $line($square[row]);
            for column in 0..$to {
                half[column][row] = line[column];
            }
        }
        for column in 0..$to {
            let line = $line(half[column]);
            for row in 0..$to {
                whole[row][column] = line[row];
            }
        }
        whole
    }};
}

#[inline(always)]
fn sum_of_squares<V: Vector, const SIDE: usize>(square: &[[V; SIDE]; SIDE]) -> V {
    let mut total = V::splat(0.0);
    for row in square {
        let mut sum = V::splat(0.0);
        for &number in row {
            sum = number.fused(number, sum);
        }
        total = total.plus(sum);
    }
    total
}

/// How many outputs' kernels are packed together.
pub struct GroupSize;

impl Vectorised for GroupSize {
    type Output = usize;

    fn run<V: Vector, const ROWS: usize>(self) -> usize {
        ROWS
    }
}

/// Transforms a group of kernels, `[3, 3, inputs, group]`, into `[POINTS, inputs, group]`.
pub struct Pack<'a> {
    pub packed: &'a [Cell<f32>],
    pub kernels: &'a [f32],
}

impl Vectorised for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector, const ROWS: usize>(self) {
        let len = self.packed.len() / POINTS;
        for start in (0..len).step_by(V::LANES) {
            let (count, mut taps) = (V::LANES.min(len - start), [[V::splat(0.0); 3]; 3]);
            for (tap, vector) in taps.as_flattened_mut().iter_mut().enumerate() {
                vector.floats()[..count].copy_from_slice(&self.kernels[tap * len + start..][..count]);
            }
            for (point, vector) in both_ways!(of_kernel, taps, 3 => PATCH).as_flattened_mut().iter_mut().enumerate() {
                let cells = &self.packed[point * len + start..][..count];
                cells.iter().zip(vector.floats()).for_each(|(cell, number)| cell.set(*number));
            }
        }
    }
}

/// Contiguous `[samples, planes, height, width]`.
#[derive(Clone, Copy)]
pub struct Images<'a> {
    pub cells: &'a [Cell<f32>],
    pub planes: usize,
    pub size: [usize; 2],
}

/// Where a square lies in the first plane of its sample. It may reach past any edge.
#[derive(Clone, Copy)]
struct Spot {
    sample: usize,
    corner: [isize; 2],
    /// The offset of the corner, if all of the square is inside.
    inside: Option<usize>,
}

impl Images<'_> {
    fn plane_bytes(&self) -> usize {
        self.size[0] * self.size[1] * size_of::<f32>()
    }

    fn spot(&self, sample: usize, corner: [isize; 2], side: usize) -> Spot {
        let mut spot = Spot { sample, corner, inside: None };
        spot.inside = self.offset(&spot, side - 1, side - 1).and(self.offset(&spot, 0, 0));
        spot
    }

    #[inline(always)]
    fn offset(&self, spot: &Spot, row: usize, column: usize) -> Option<usize> {
        let (y, x) = (row.wrapping_add_signed(spot.corner[0]), column.wrapping_add_signed(spot.corner[1]));
        let [height, width] = self.size;
        (y < height && x < width).then(|| (spot.sample * self.planes * height + y) * width + x)
    }

    /// The patches at some spots of a plane, with zeros past the edges. A row is read as two quads that overlap.
    #[inline(always)]
    fn read<V: Vector>(&self, spots: &[Spot], plane: usize, room: &mut [[[V; 4]; 2]; PATCH]) -> [[V; PATCH]; PATCH] {
        let cells = &self.cells[plane * self.size[0] * self.size[1]..];
        if spots.len() < V::LANES {
            room.as_flattened_mut().fill([V::splat(0.0); 4]);
        }
        for (lane, spot) in (0..V::LANES).zip(spots) {
            for row in 0..PATCH {
                let [left, right] = &mut room[row];
                let (left, right) = (&mut V::quads(left)[lane], &mut V::quads(right)[lane]);
                if let Some(corner) = spot.inside {
                    let line = &cells[corner + row * self.size[1]..][..PATCH];
                    prefetch(&line[0], READ_AHEAD * self.plane_bytes());
                    (*left, *right) = (quad(line), quad(&line[2..]));
                } else {
                    let at = |column| self.offset(spot, row, column).map_or(0.0, |at| cells[at].get());
                    (*left, *right) = ([at(0), at(1), at(2), at(3)], [0.0, 0.0, at(4), at(5)]);
                }
            }
        }
        let mut patches = [[V::splat(0.0); PATCH]; PATCH];
        for row in 0..PATCH {
            let ([a, b, c, d], [_, _, e, f]) = (V::transposed(room[row][0]), V::transposed(room[row][1]));
            patches[row] = [a, b, c, d, e, f];
        }
        patches
    }

    /// Stores tiles at some spots of a plane, and gives the sum of the squares of what was inside.
    #[inline(always)]
    fn write<V: Vector>(&self, spots: &[Spot], plane: usize, mut tiles: [[V; TILE]; TILE]) -> V {
        let cells = &self.cells[plane * self.size[0] * self.size[1]..];
        for row in &mut tiles {
            *row = V::transposed(*row);
        }
        for (lane, spot) in (0..V::LANES).zip(spots) {
            for row in 0..TILE {
                let numbers = &mut V::quads(&mut tiles[row])[lane];
                if let Some(corner) = spot.inside {
                    let line = &cells[corner + row * self.size[1]..][..TILE];
                    prefetch(&line[0], WRITE_AHEAD * self.plane_bytes());
                    line.iter().zip(*numbers).for_each(|(cell, number)| cell.set(number));
                    continue;
                }
                for (column, number) in numbers.iter_mut().enumerate() {
                    match self.offset(spot, row, column) {
                        Some(at) => cells[at].set(*number),
                        None => *number = 0.0,
                    }
                }
            }
        }
        sum_of_squares(&tiles)
    }
}

#[inline(always)]
fn quad(cells: &[Cell<f32>]) -> [f32; 4] {
    [cells[0].get(), cells[1].get(), cells[2].get(), cells[3].get()]
}

/// Computes some tiles, counted in row-major order through the batch.
pub struct Job<'a> {
    pub x: Images<'a>,
    pub y: Images<'a>,
    pub pad: [usize; 2],
    /// What [`Pack`] made of each group.
    pub packed: &'a [Cell<f32>],
    /// For each input plane, the sum of the squares of its weights.
    pub strengths: &'a [f32],
    pub tiles: Range<usize>,
}

/// Sums of squares: of the results, and roughly of the products that the definition adds up for them.
#[derive(Clone, Copy, Default)]
pub struct Energies {
    pub results: f64,
    pub terms: f64,
}

impl Vectorised for Job<'_> {
    type Output = Energies;

    /// Two vectors of tiles at a time: their patches stay in the second-level cache while all kernels go by.
    #[inline(always)]
    fn run<V: Vector, const ROWS: usize>(self) -> Energies {
        let (zero, inputs, [down, across]) =
            (V::splat(0.0), self.x.planes, self.y.size.map(|size| size.div_ceil(TILE)));
        // One pair more than is used keeps the points from competing for the same sets of the cache.
        let mut patches = vec![[zero; 2]; POINTS * (inputs + 1)];
        let (mut products, mut room) = ([[[[zero; PATCH]; PATCH]; 2]; ROWS], [[[zero; 4]; 2]; PATCH]);
        let (mut sources, mut targets, mut energies) = (Vec::new(), Vec::new(), Energies::default());
        for first in self.tiles.clone().step_by(2 * V::LANES) {
            sources.clear();
            targets.clear();
            for tile in first..self.tiles.end.min(first + 2 * V::LANES) {
                let (sample, corner) = (tile / across / down, [tile / across % down, tile % across]);
                let corner = corner.map(|place| (place * TILE) as isize);
                sources.push(self.x.spot(sample, [0, 1].map(|dim| corner[dim] - self.pad[dim] as isize), PATCH));
                targets.push(self.y.spot(sample, corner, TILE));
            }
            let (mut terms, mut results) = (zero, zero);

            for (input, &strength) in self.strengths.iter().enumerate() {
                for (side, spots) in (0..2).zip(sources.chunks(V::LANES)) {
                    let square = self.x.read(spots, input, &mut room);
                    terms = scaled(sum_of_squares(&square), strength, terms);
                    for (point, &vector) in
                        both_ways!(of_patch, square, PATCH => PATCH).as_flattened().iter().enumerate()
                    {
                        patches[point * (inputs + 1) + input][side] = vector;
                    }
                }
            }

            for (group, kernels) in self.packed.chunks_exact(POINTS * inputs * ROWS).enumerate() {
                let factors = kernels.chunks_exact(inputs * ROWS).zip(patches.chunks_exact(inputs + 1));
                for (point, (kernels, patches)) in (0..POINTS).zip(factors) {
                    let sums = multiply::<V, ROWS>(kernels, patches);
                    for output in 0..ROWS {
                        for side in 0..2 {
                            products[output][side].as_flattened_mut()[point] = sums[output][side];
                        }
                    }
                }
                for (output, products) in (group * ROWS..self.y.planes).zip(&products) {
                    for (square, spots) in products.iter().zip(targets.chunks(V::LANES)) {
                        results =
                            results.plus(self.y.write(spots, output, both_ways!(of_products, square, PATCH => TILE)));
                    }
                }
            }
            energies.terms += terms.sum() * (TILE * TILE) as f64 / POINTS as f64;
            energies.results += results.sum();
        }
        energies
    }
}

/// The sum over the input planes, at one point, for each output and tile.
#[inline(always)]
fn multiply<V: Vector, const ROWS: usize>(kernels: &[Cell<f32>], patches: &[[V; 2]]) -> [[V; 2]; ROWS] {
    let mut sums = [[V::splat(0.0); 2]; ROWS];
    for (kernels, [left, right]) in kernels.as_chunks::<ROWS>().0.iter().zip(patches) {
        prefetch(kernels, KERNELS_AHEAD);
        prefetch(left, PATCHES_AHEAD);
        prefetch(right, PATCHES_AHEAD);
        let (left, right) = (*left, *right);
        for output in 0..ROWS {
            let kernel = V::splat(kernels[output].get());
            sums[output] = [left.fused(kernel, sums[output][0]), right.fused(kernel, sums[output][1])];
        }
    }
    sums
}
