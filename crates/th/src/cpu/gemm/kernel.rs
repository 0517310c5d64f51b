//! The register-blocked microkernel: elements of `a` are broadcast, and multiply vectors of neighbouring columns of `b`.
#![allow(unsafe_code)]
#![allow(clippy::needless_range_loop)] // These loops are unrolled, and their arrays become registers.

use crate::Number;
use crate::simd::{Kernel, Lane, Vector, prefetch_far};
use std::cell::Cell;

/// The most terms that a register sums, and the most such chains that are added in their own type. A term thus meets at most 128 + 32 roundings,
/// which in floats is 9.6e-6 of its magnitude.
pub const CHAIN: usize = 128;
pub const MOST_CHAINS: usize = 32;

/// One step of the sums: where its factors lie from the start of a row of `a`, and from the first column of `b`.
#[derive(Clone, Copy)]
pub struct Term {
    pub a: u32,
    pub b: u32,
    /// What to prefetch meanwhile.
    pub ahead: u32,
}

/// The shape of the microkernel on this processor.
#[derive(Clone, Copy)]
pub struct Registers {
    /// In a full strip.
    pub rows: usize,
    pub lanes: usize,
}

impl Registers {
    pub fn of<T: Lane>() -> Self {
        struct Ask;

        impl<T> Kernel<T> for Ask {
            type Output = Registers;

            fn run<V: Vector>(self) -> Registers {
                Registers { rows: if has_32_registers::<V>() { 8 } else { 6 }, lanes: V::LANES }
            }
        }
        T::dispatch(Ask)
    }
}

/// A full tile's sums take 8 x 3 of AVX-512's 32 registers, or 6 x 2 of AVX2's 16.
const fn has_32_registers<V>() -> bool {
    size_of::<V>() == 64
}

/// Where a block's results will go: the first, and the distance between rows. Each tile prefetches its part, so that the
/// stores need not wait for memory. Nothing is read or written, so it may be a guess.
#[derive(Clone, Copy)]
pub struct Target<T> {
    pub first: *const T,
    pub stride: usize,
}

impl<T> Target<T> {
    pub fn new(cells: &[Cell<T>], stride: usize) -> Self {
        Self { first: cells.as_ptr().cast(), stride }
    }

    pub(super) fn at(self, row: usize, column: usize) -> Self {
        Self { first: self.first.wrapping_add(row * self.stride + column), ..self }
    }
}

/// Computes some rows of `c`, which are whole vectors: full strips, or one that is short.
///
/// It goes a tile's width at a time, and a chain of terms at a time, so that what the first strip reads of `b` is still
/// in the first-level cache for the others.
pub struct Band<'a, T> {
    pub a: *const T,
    pub row_stride: usize,
    pub rows: usize,
    /// What [`Term::ahead`] counts from.
    pub ahead: *const T,
    pub b: *const T,
    pub terms: &'a [Term],
    pub c: *mut T,
    /// The columns to compute, and the length of a row of `c`.
    pub width: usize,
    pub pitch: usize,
    /// Whether the sums are added to `c`, or else replace it.
    pub adds: bool,
    pub target: Option<Target<T>>,
}

impl<T: Lane> Band<'_, T> {
    /// # Safety
    /// There are terms, and each names an element of every row of `a`, and `width` elements of `b`.
    /// `c` has room for full strips.
    pub unsafe fn multiply(&self) {
        T::dispatch(Checked(self));
    }
}

struct Checked<'a, T>(&'a Band<'a, T>);

impl<T: Lane> Kernel<T> for Checked<'_, T> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector<Item = T>>(self) {
        match self.0.rows {
            1 => self.across::<V, 1, 3, false>(),
            2 | 3 => self.across::<V, 3, 3, false>(),
            _ if const { has_32_registers::<V>() } => self.across::<V, 8, 3, true>(),
            4 => self.across::<V, 4, 2, false>(),
            _ => self.across::<V, 6, 2, true>(),
        }
    }
}

impl<T: Lane> Checked<'_, T> {
    /// `a` is new only to the first tiles, so only they prefetch.
    #[inline(always)]
    fn across<V: Vector<Item = T>, const ROWS: usize, const WIDE: usize, const PREFETCH: bool>(&self) {
        let (vectors, mut done) = (self.0.width / V::LANES, 0);
        while done < vectors {
            // A tile of one vector leaves the multipliers waiting for loads, so four are done as two and two.
            done += match (vectors - done, PREFETCH && done == 0) {
                (1, _) => self.down::<V, ROWS, 1, PREFETCH>(done),
                (2 | 4, true) if WIDE > 2 => self.down::<V, ROWS, 2, PREFETCH>(done),
                (2 | 4, false) if WIDE > 2 => self.down::<V, ROWS, 2, false>(done),
                (_, true) => self.down::<V, ROWS, WIDE, PREFETCH>(done),
                (_, false) => self.down::<V, ROWS, WIDE, false>(done),
            };
        }
    }

    /// Does `WIDE` vectors from `first` on, and returns that number. A short strip repeats its last row.
    #[inline(always)]
    fn down<V: Vector<Item = T>, const ROWS: usize, const WIDE: usize, const PREFETCH: bool>(
        &self,
        first: usize,
    ) -> usize {
        let Band { a, row_stride, rows, ahead, b, terms, c, pitch, adds, target, .. } = *self.0;
        for (index, chain) in terms.chunks(CHAIN).enumerate() {
            for top in (0..rows).step_by(ROWS) {
                let (mut starts, ahead) = ([a; ROWS], ahead.wrapping_add(top * row_stride));
                for row in 0..ROWS {
                    starts[row] = a.wrapping_add((top + row).min(rows - 1) * row_stride);
                }
                if let Some(target) = target.filter(|_| index == 0) {
                    for row in 0..ROWS {
                        for column in (0..WIDE).step_by(64 / size_of::<V>()) {
                            prefetch_far(target.at(top + row, (first + column) * V::LANES).first);
                        }
                    }
                }
                // SAFETY: the tile is part of the band, for which the caller of `multiply` vouches.
                unsafe {
                    let sums = tile::<V, ROWS, WIDE, PREFETCH>(starts, b.add(first * V::LANES), chain, ahead);
                    for row in 0..ROWS {
                        for column in 0..WIDE {
                            let (sum, place) =
                                (sums[row][column], c.add((top + row) * pitch + (first + column) * V::LANES));
                            if adds || index > 0 { sum.plus(V::load(place)) } else { sum }.store(place);
                        }
                    }
                }
            }
        }
        WIDE
    }
}

/// # Safety
/// Each term names an element of each row of `a`, and `WIDE` vectors of `b`.
#[inline(always)]
unsafe fn tile<V: Vector, const ROWS: usize, const WIDE: usize, const PREFETCH: bool>(
    a: [*const V::Item; ROWS],
    b: *const V::Item,
    terms: &[Term],
    ahead: *const V::Item,
) -> [[V; WIDE]; ROWS] {
    let mut sums = [[V::splat(Number::ZERO); WIDE]; ROWS];
    for term in terms {
        if PREFETCH {
            prefetch_far(ahead.wrapping_add(term.ahead as usize));
        }
        let mut factors = sums[0];
        for column in 0..WIDE {
            // SAFETY: passed on from the caller.
            factors[column] = unsafe { V::load(b.add(term.b as usize + column * V::LANES)) };
        }
        for row in 0..ROWS {
            // SAFETY: likewise.
            let weight = V::splat(unsafe { *a[row].add(term.a as usize) });
            for column in 0..WIDE {
                sums[row][column] = weight.mul_add(factors[column], sums[row][column]);
            }
        }
    }
    sums
}
