//! Softmax on the CPU, a vector's worth of scores at a time.

use super::{Scores, Softmax};
use crate::Cpu;
use std::array::from_fn;
use std::ops::Range;
use th::cpu::{narrowing, threads, widened};
use th::simd::vectorised;
use th::{Float, Result, View, ViewMut, with_dtype};

const LANES: usize = 16;
/// Rows shorter than this are put side by side.
const SHORT: usize = 64;
type Lanes<T> = [T; LANES];

/// Joins each lane of `a` with that of `b`, as one vector operation.
#[inline(always)]
fn paired<A: Copy, B: Copy>(mut a: Lanes<A>, b: Lanes<B>, join: impl Fn(A, B) -> A) -> Lanes<A> {
    for lane in 0..LANES {
        a[lane] = join(a[lane], b[lane]);
    }
    // Or else the compiler vectorises the loop around this one, with a gather for each lane.
    std::hint::black_box(());
    a
}

/// What the CPU works on at once: one long row in all lanes, or else a line in each lane.
#[derive(Clone, Copy)]
struct Tile {
    scores: Scores,
    one_row: bool,
}

impl Tile {
    fn lines(self) -> usize {
        if self.one_row { 1 } else { LANES }
    }

    /// Gives `each` the elements of a tile, with their places in `buffer`. Lanes past the last line are left out.
    #[inline(always)]
    fn pair<T, C>(self, tile: usize, buffer: &mut [Lanes<T>], memory: &[C], each: impl Fn(&mut T, &C)) {
        let Scores { classes, inner, .. } = self.scores;
        let zip = |ours: &mut [T], theirs: &[C]| ours.iter_mut().zip(theirs).for_each(|(a, b)| each(a, b));
        let first = tile * self.lines();
        if self.one_row {
            return zip(&mut buffer.as_flattened_mut()[..classes], &memory[first * classes..]);
        }
        if first % inner + LANES <= inner {
            let planes = memory[self.scores.start(first)..].chunks(inner);
            return buffer.iter_mut().zip(planes).for_each(|(lanes, plane)| zip(lanes, &plane[..LANES]));
        }
        for lane in 0..LANES.min(self.scores.lines() - first) {
            let line = &memory[if inner == 1 { (first + lane) * classes } else { self.scores.start(first + lane) }..];
            buffer.iter_mut().enumerate().for_each(|(class, lanes)| each(&mut lanes[lane], &line[class * inner]));
        }
    }

    #[inline(always)]
    fn load<T: Float>(self, tile: usize, buffer: &mut [Lanes<T>], from: &View, padding: T) {
        buffer[buffer.len() - 1] = [padding; LANES];
        self.pair(tile, buffer, from.cells(), |to, from| *to = from.get());
    }

    /// Gives each lane the result of its whole line.
    #[inline(always)]
    fn settle<V: Copy>(self, mut lanes: Lanes<V>, join: impl Fn(V, V) -> V) -> Lanes<V> {
        if !self.one_row {
            return lanes;
        }
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                lanes[lane] = join(lanes[lane], lanes[lane + half]);
            }
        }
        [lanes[0]; LANES]
    }

    #[inline(always)]
    fn sums<T: Float>(self, terms: &[Lanes<T>]) -> Lanes<T> {
        let mut sums = [0.0; LANES];
        for &terms in terms {
            sums = paired(sums, terms, |sum, term| sum + term.to_f64());
        }
        paired([T::ZERO; LANES], self.settle(sums, |a, b| a + b), |_, sum| T::from_f64(sum))
    }

    /// Leaves out a row's padding, where `out` stays 0: a result that underflows is slow.
    #[inline(always)]
    fn exponentials<T: Float>(self, out: &mut [Lanes<T>], x: &[Lanes<T>]) {
        for (out, x) in out.as_flattened_mut().iter_mut().zip(&x.as_flattened()[..self.lines() * self.scores.classes]) {
            *out = x.exp();
        }
    }

    /// Overwrites `x`, and uses `spare` as it likes. So does the next.
    #[inline(always)]
    fn normalise<T: Float>(self, x: &mut [Lanes<T>], spare: &mut [Lanes<T>], log: bool) {
        let (larger, mut tops) = (|a: T, b: T| if b > a { b } else { a }, x[0]);
        for &x in &*x {
            tops = paired(tops, x, larger);
        }
        let tops = self.settle(tops, larger);
        for x in &mut *x {
            *x = paired(*x, tops, T::sub);
        }
        self.exponentials(spare, x);
        let sums = self.sums(spare);
        if log {
            let logs = if self.one_row { [sums[0].ln(); LANES] } else { sums.map(T::ln) };
            for x in x {
                *x = paired(*x, logs, T::sub);
            }
        } else {
            let shares = paired([T::ONE; LANES], sums, T::div);
            for (x, &powers) in x.iter_mut().zip(&*spare) {
                *x = paired(powers, shares, T::mul);
            }
        }
    }

    #[inline(always)]
    fn differentiate<T: Float>(self, y: &mut [Lanes<T>], g: &[Lanes<T>], spare: &mut [Lanes<T>], log: bool) {
        if log {
            let sums = self.sums(g);
            self.exponentials(spare, y);
            for ((y, &g), &powers) in y.iter_mut().zip(g).zip(&*spare) {
                *y = paired(g, paired(powers, sums, T::mul), T::sub);
            }
        } else {
            for ((products, &g), &y) in spare.iter_mut().zip(g).zip(&*y) {
                *products = paired(g, y, T::mul);
            }
            let sums = self.sums(spare);
            for (y, &g) in y.iter_mut().zip(g) {
                *y = paired(*y, paired(g, sums, T::sub), T::mul);
            }
        }
    }

    fn run<T: Float>(self, out: &ViewMut, values: &View, gradient: Option<&View>, log: bool, tiles: Range<usize>) {
        let depth = if self.one_row { self.scores.classes.div_ceil(LANES) } else { self.scores.classes };
        let [mut x, mut g, mut spare] = from_fn(|_| vec![[T::ZERO; LANES]; depth]);
        vectorised(
            #[inline(always)]
            || {
                for tile in tiles {
                    if let Some(gradient) = gradient {
                        self.load(tile, &mut x, values, T::ZERO);
                        self.load(tile, &mut g, gradient, T::ZERO);
                        self.differentiate(&mut x, &g, &mut spare, log);
                    } else {
                        self.load(tile, &mut x, values, T::from_f64(f64::NEG_INFINITY));
                        self.normalise(&mut x, &mut spare, log);
                    }
                    self.pair(tile, &mut x, out.cells(), |from, to| to.set(*from));
                }
            },
        );
    }
}

impl Softmax for Cpu {
    fn softmax(&self, out: &ViewMut, values: &View, gradient: Option<&View>, scores: Scores, log: bool) -> Result<()> {
        /// An exponential, in additions.
        const COST: usize = 8;
        let (values, gradient) = (widened(values)?, gradient.map(widened).transpose()?);
        let tile = Tile { scores, one_row: scores.inner == 1 && (scores.classes >= SHORT || scores.outer < LANES) };
        narrowing(out, |out| {
            with_dtype!(Floats, out.dtype(), T => {
                threads::split(scores.lines().div_ceil(tile.lines()), COST * tile.lines() * scores.classes, &|tiles| {
                    tile.run::<T>(out, &values, gradient.as_ref(), log, tiles);
                });
                Ok(())
            })
        })
    }
}
