//! The register-blocked microkernel: elements of `a` are broadcast, and multiply vectors of neighbouring columns of `b`.
#![allow(unsafe_code)]
#![allow(clippy::needless_range_loop)] // These loops are unrolled, and their arrays become registers.

use super::epilogue::Epilogue;
use crate::Number;
use crate::simd::{Kernel, Lane, Vector, is_amd, prefetch_far};
use std::slice::Chunks;

/// The most terms that a register sums, and the most such chains that are added in their own type. A term thus meets at
/// most 128 + 32 roundings, which in floats is 9.6e-6 of its magnitude.
pub const CHAIN: usize = 128;
pub const MOST_CHAINS: usize = 32;
/// The terms in a turn of the unrolled loop. With nine, each load of a 3x3 convolution has a constant stride, which
/// Intel's prefetcher follows. AMD's cores gain more from a chain that is whole turns.
const UNROLL: usize = 9;
const UNROLL_ON_AMD: usize = 8;

/// Does something with each sum of a `ROWS` x `WIDE` tile. A closure would not be compiled for the widest vectors.
macro_rules! each_register {
    ($row:ident, $column:ident => $action:expr) => {
        for $row in 0..ROWS {
            for $column in 0..WIDE {
                $action;
            }
        }
    };
}
pub(super) use each_register;

/// One step of the sums: where its factors lie from the start of a row of `a`, and from the first column of `b`.
#[derive(Clone, Copy)]
pub struct Term {
    pub a: u32,
    pub b: u32,
}

/// The shape of the microkernel on this processor.
#[derive(Clone, Copy)]
pub struct Registers {
    /// In a full strip.
    pub rows: usize,
    /// The vectors across a full tile.
    wide: usize,
    pub lanes: usize,
}

impl Registers {
    pub fn of<T: Lane>() -> Self {
        struct Ask;

        impl<T> Kernel<T> for Ask {
            type Output = Registers;

            fn run<V: Vector>(self) -> Registers {
                let (rows, wide) = if has_32_registers::<V>() { (8, 3) } else { (6, 2) };
                Registers { rows, wide, lanes: V::LANES }
            }
        }
        T::dispatch(Ask)
    }

    /// About how many turns of its loop the microkernel takes for a band.
    pub fn turns(self, rows: usize, width: usize, terms: usize) -> usize {
        let in_tile = terms.div_ceil(if is_amd() { UNROLL_ON_AMD } else { UNROLL });
        rows.div_ceil(self.rows) * width.div_ceil(self.wide * self.lanes) * in_tile
    }
}

/// A full tile's sums take 8 x 3 of AVX-512's 32 registers, or 6 x 2 of AVX2's 16.
pub const fn has_32_registers<V>() -> bool {
    size_of::<V>() == 64
}

/// Computes some rows of `c`, which are whole vectors: full strips, or one that is short.
///
/// It goes a tile's width at a time, and a chain of terms at a time, so that what the first strip reads of `b` is still
/// in the first-level cache for the others.
pub struct Band<'a, T> {
    pub a: *const T,
    pub row_stride: usize,
    pub rows: usize,
    pub b: *const T,
    pub terms: &'a [Term],
    pub c: *mut T,
    /// The columns to compute, and the length of a row of `c`.
    pub width: usize,
    pub pitch: usize,
    /// Whether the sums are added to `c`, or else replace it.
    pub adds: bool,
    /// If there is one, the final sums go there and not to `c`.
    pub epilogue: Option<Epilogue<'a, T>>,
    /// Addresses to prefetch, a chunk in each turn.
    pub ahead: Chunks<'a, usize>,
}

impl<T: Lane> Band<'_, T> {
    /// # Safety
    /// There are terms, and each names an element of every row of `a`, and `width` elements of `b`.
    /// `c` has room for full strips. An epilogue has every row, and a column in each vector.
    pub unsafe fn multiply(&self) {
        if is_amd() { T::dispatch(Checked::<T, UNROLL_ON_AMD>(self)) } else { T::dispatch(Checked::<T, UNROLL>(self)) }
    }
}

struct Checked<'a, T, const TURN: usize>(&'a Band<'a, T>);

impl<T: Lane, const TURN: usize> Kernel<T> for Checked<'_, T, TURN> {
    type Output = ();

    #[inline(always)]
    fn run<V: Vector<Item = T>>(self) {
        match self.0.rows {
            1 => self.across::<V, 1, 3>(),
            2 | 3 => self.across::<V, 3, 3>(),
            4 if const { has_32_registers::<V>() } => self.across::<V, 4, 3>(),
            _ if const { has_32_registers::<V>() } => self.across::<V, 8, 3>(),
            4 => self.across::<V, 4, 2>(),
            _ => self.across::<V, 6, 2>(),
        }
    }
}

impl<T: Lane, const TURN: usize> Checked<'_, T, TURN> {
    #[inline(always)]
    fn across<V: Vector<Item = T>, const ROWS: usize, const WIDE: usize>(&self) {
        let (vectors, mut done, ahead) = (self.0.width / V::LANES, 0, &mut self.0.ahead.clone());
        while done < vectors {
            // A tile of one vector leaves the multipliers waiting for loads, so four are done as two and two.
            done += match vectors - done {
                1 => self.down::<V, ROWS, 1>(done, ahead),
                2 | 4 if WIDE > 2 => self.down::<V, ROWS, 2>(done, ahead),
                _ => self.down::<V, ROWS, WIDE>(done, ahead),
            };
        }
    }

    /// Does `WIDE` vectors from `first` on, and returns that number. A short strip repeats its last row.
    #[inline(always)]
    fn down<V: Vector<Item = T>, const ROWS: usize, const WIDE: usize>(
        &self,
        first: usize,
        ahead: &mut Chunks<usize>,
    ) -> usize {
        let Band { a, row_stride, rows, b, terms, c, pitch, adds, epilogue, .. } = *self.0;
        let mut offsets = [0; ROWS];
        for row in 0..ROWS {
            offsets[row] = row.min(rows - 1) * row_stride;
        }
        for (index, chain) in terms.chunks(CHAIN).enumerate() {
            let epilogue = epilogue.filter(|_| (index + 1) * CHAIN >= terms.len());
            for top in (0..rows).step_by(ROWS) {
                let mut starts = [a; ROWS];
                for row in 0..ROWS {
                    starts[row] = a.wrapping_add(top * row_stride + offsets[row]);
                }
                // SAFETY: the tile is part of the band, for which the caller of `multiply` vouches.
                unsafe {
                    let mut sums = tile::<V, ROWS, WIDE, TURN>(starts, b.add(first * V::LANES), chain, ahead);
                    let corner = c.add(top * pitch + first * V::LANES);
                    let place = |row: usize, column: usize| corner.add(row * pitch + column * V::LANES);
                    if adds || index > 0 {
                        each_register!(row, column => {
                            sums[row][column] = sums[row][column].plus(V::load(place(row, column)));
                        });
                    }
                    match epilogue {
                        Some(epilogue) => epilogue.store([top, first * V::LANES], sums),
                        None => each_register!(row, column => sums[row][column].store(place(row, column))),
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
unsafe fn tile<V: Vector, const ROWS: usize, const WIDE: usize, const TURN: usize>(
    a: [*const V::Item; ROWS],
    b: *const V::Item,
    terms: &[Term],
    ahead: &mut Chunks<usize>,
) -> [[V; WIDE]; ROWS] {
    let mut sums = [[V::splat(Number::ZERO); WIDE]; ROWS];
    let (turns, rest) = terms.as_chunks::<TURN>();
    for turn in turns {
        prefetch(ahead);
        // The compiler would not unroll a body this long.
        macro_rules! unrolled {
            ($($index:literal)+) => {$(
                if let Some(term) = turn.get($index) {
                    // SAFETY: passed on from the caller.
                    unsafe { add_term(&mut sums, a, b, term) };
                }
            )+};
        }
        const { assert!(TURN <= 9) };
        unrolled!(0 1 2 3 4 5 6 7 8);
    }
    prefetch(ahead);
    for term in rest {
        // SAFETY: passed on from the caller.
        unsafe { add_term(&mut sums, a, b, term) };
    }
    sums
}

#[inline(always)]
fn prefetch(ahead: &mut Chunks<usize>) {
    for &address in ahead.next().unwrap_or_default() {
        prefetch_far(std::ptr::without_provenance::<u8>(address));
    }
}

/// # Safety
/// As for [`tile`].
#[inline(always)]
unsafe fn add_term<V: Vector, const ROWS: usize, const WIDE: usize>(
    sums: &mut [[V; WIDE]; ROWS],
    a: [*const V::Item; ROWS],
    b: *const V::Item,
    term: &Term,
) {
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
