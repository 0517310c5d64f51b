//! Windows on the CPU. Each axis becomes a list of links, so the loops know nothing of rules.

use super::{Axis, Direction, Geometry, Numbering, Rule, WindowKernels};
use crate::Cpu;
use std::cell::Cell;
use std::hint::select_unpredictable;
use std::iter::repeat_n;
use std::ops::Range;
use th::cpu::{narrowing, threads, widened};
use th::simd::vectorised;
use th::{Float, ReadCell, Result, View, ViewMut, with_dtype};

/// An input that an output looks at.
#[derive(Clone, Copy)]
struct Tap {
    at: usize,
    /// Its place in the window.
    number: usize,
    weight: f64,
}

/// Calls `each` with the taps of an output, and returns what their sum is to be divided by.
fn window(rule: Rule, axis: &Axis, position: usize, mut each: impl FnMut(Tap)) -> usize {
    let (corner, last) = ((position * axis.stride) as i64 - axis.pad, axis.input as i64 - 1);
    let mut tap = |at: i64, number, weight| each(Tap { at: at as usize, number, weight });
    match rule {
        Rule::Sum | Rule::Mean | Rule::MeanInside => {
            let reaching = |edge: i64| ((edge - corner).max(0) as usize).div_ceil(axis.dilation).min(axis.taps);
            let inside = reaching(0)..reaching(last + 1);
            inside.clone().for_each(|number| tap(corner + (number * axis.dilation) as i64, number, 1.0));
            match rule {
                Rule::Mean => return reaching(last + 1 + axis.pad).max(1),
                Rule::MeanInside => return inside.len().max(1),
                _ => {}
            }
        }
        Rule::Adaptive => {
            let share = position * axis.input / axis.output..((position + 1) * axis.input).div_ceil(axis.output);
            share.clone().enumerate().for_each(|(number, at)| tap(at as i64, number, 1.0));
            return share.len();
        }
        Rule::Linear => {
            let (rise, run) = (position * (axis.input - 1), (axis.output - 1).max(1));
            let (below, fraction) = ((rise / run) as i64, (rise % run) as f64 / run as f64);
            tap(below, 0, 1.0 - fraction);
            if fraction > 0.0 {
                tap(below + 1, 1, fraction);
            }
        }
        Rule::Replicate => tap(corner.clamp(0, last), 0, 1.0),
        Rule::Reflect => tap(last - (last - corner.abs()).abs(), 0, 1.0),
    }
    1
}

/// A position that a pass writes and one that it reads for it, along one axis.
#[derive(Clone, Copy)]
struct Link<V> {
    written: usize,
    read: usize,
    /// The number of its tap.
    number: usize,
    value: V,
}

/// A pass works a row at a time: `width x inner` elements. This tells which rows each one reads.
struct Rows<V> {
    /// For each written depth, and then each written height, the links to what it reads.
    lists: [Vec<Vec<Link<V>>>; 2],
    /// The depth and the height of what is read.
    read: [usize; 2],
    count: usize,
}

/// A written row: its number, and then its plane, depth and height.
type Row = (usize, [usize; 3]);

impl<V: Copy + Sync> Rows<V> {
    fn new(outer: usize, written: [usize; 3], read: [usize; 3], links: [Vec<Link<V>>; 2]) -> Self {
        let mut lists = [0, 1].map(|dim| vec![Vec::new(); written[dim]]);
        for (lists, links) in lists.iter_mut().zip(links) {
            links.into_iter().for_each(|link| lists[link.written].push(link));
        }
        Self { lists, read: [read[0], read[1]], count: outer * written[0] * written[1] }
    }

    /// Gives each thread's `work` its share of the rows. One line of one row costs about `cost`.
    fn split(&self, cost: usize, work: impl Fn(&mut dyn Iterator<Item = Row>) + Sync) {
        let [depth, height] = self.lists.each_ref().map(Vec::len);
        let lines = self.lists.iter().map(|lists| lists[lists.len() / 2].len().max(1)).product::<usize>();
        threads::split(self.count, lines * cost, &|rows| {
            let first = [rows.start / height / depth, rows.start / height % depth, rows.start % height];
            let next = |&[plane, z, y]: &[usize; 3]| match (z + 1 < depth, y + 1 < height) {
                (_, true) => Some([plane, z, y + 1]),
                (true, _) => Some([plane, z + 1, 0]),
                _ => Some([plane + 1, 0, 0]),
            };
            work(&mut rows.zip(std::iter::successors(Some(first), next)));
        });
    }

    fn count_lines(&self, [_, z, y]: [usize; 3]) -> usize {
        self.lists[0][z].len() * self.lists[1][y].len()
    }

    /// Whether a row reads just what the one above it does, as when a window is spread back over its input.
    fn repeats(&self, [_, _, y]: [usize; 3]) -> bool
    where
        V: PartialEq,
    {
        let links = |y: usize| self.lists[1][y].iter().map(|link| (link.read, link.value));
        y > 0 && links(y).eq(links(y - 1))
    }

    /// Calls `each` with the number of every row that a written one reads, and the values of its two links.
    #[inline(always)]
    fn each_line(&self, [plane, z, y]: [usize; 3], mut each: impl FnMut(usize, V, V)) {
        for deep in &self.lists[0][z] {
            for down in &self.lists[1][y] {
                each((plane * self.read[0] + deep.read) * self.read[1] + down.read, deep.value, down.value);
            }
        }
    }
}

/// `total += weight * line`.
#[inline(always)]
fn add<T: Float>(total: &[Cell<T>], weight: T, line: &[ReadCell<T>]) {
    total.iter().zip(line).for_each(|(sum, x)| sum.set(sum.get() + weight * x.get()));
}

fn fill<T: Copy>(cells: &[Cell<T>], value: T) {
    cells.iter().for_each(|cell| cell.set(value));
}

/// The weights along one axis, and a divisor for each written position. Dividing last keeps the mean of ones exact.
fn weights<T: Float>(direction: Direction, rule: Rule, axis: &Axis) -> (Vec<Link<T>>, Vec<T>) {
    let (mut links, mut divisors) = (Vec::new(), Vec::new());
    for written in 0..axis.output {
        let divisor = window(rule, axis, written, |Tap { at, number, weight }| {
            links.push(Link { written, read: at, number, value: T::from_f64(weight) });
        });
        divisors.push(T::from_f64(divisor as f64));
    }
    if direction == Direction::Forward {
        return (links, divisors);
    }
    for link in &mut links {
        *link = Link { written: link.read, read: link.written, value: link.value / divisors[link.written], ..*link };
    }
    (links, vec![T::ONE; axis.input])
}

/// The links across a row, in elements, each with a length. They go tap by tap, so that no sum waits for its last
/// addition, and those of neighbouring windows join into runs that vectorise.
fn runs<T: Float>(mut links: Vec<Link<T>>, inner: usize) -> Vec<(Link<T>, usize)> {
    links.sort_by_key(|link| link.number);
    let joins = |a: &Link<T>, b: &Link<T>| (a.written + 1, a.read + 1) == (b.written, b.read) && a.value == b.value;
    let run = |run: &[Link<T>]| {
        (Link { written: run[0].written * inner, read: run[0].read * inner, ..run[0] }, run.len() * inner)
    };
    links.chunk_by(joins).map(run).collect()
}

/// Sums the rows under a row of windows first, which vectorises, and then goes across.
fn interpolate<T: Float>(direction: Direction, out: &ViewMut, source: &View, geometry: &Geometry) {
    let Geometry { rule, outer, axes, inner, .. } = *geometry;
    let [(deep, in_depth), (down, in_height), (across, in_width)] = axes.map(|a| weights::<T>(direction, rule, &a));
    let (inputs, outputs) = (axes.map(|axis| axis.input), axes.map(|axis| axis.output));
    let (written, read) = if direction == Direction::Forward { (outputs, inputs) } else { (inputs, outputs) };
    let divides = [&in_depth, &in_height, &in_width].into_iter().flatten().any(|&divisor| divisor != T::ONE);
    let in_row: Vec<T> = in_width.iter().flat_map(|&own| repeat_n(own, if divides { inner } else { 0 })).collect();
    let (cost, runs, rows) = (across.len() * inner, runs(across, inner), Rows::new(outer, written, read, [deep, down]));
    let (singles, runs): (Vec<_>, Vec<_>) = runs.into_iter().partition(|&(_, len)| len == 1);
    let (row_len, line_len) = (written[2] * inner, read[2] * inner);
    rows.split(cost, |share| {
        let (out, source, mut merged) = (out.cells::<T>(), source.cells::<T>(), Vec::new());
        let go_across = |out: &[Cell<T>], weight: T, line: &[ReadCell<T>]| {
            for &(Link { written, read, value, .. }, _) in &singles {
                out[written].set(out[written].get() + weight * value * line[read].get());
            }
            for &(Link { written, read, value, .. }, len) in &runs {
                add(&out[written..][..len], weight * value, &line[read..]);
            }
        };
        for (done, (row, at)) in share.enumerate() {
            if done > 0 && rows.repeats(at) && in_height[at[2]] == in_height[at[2] - 1] {
                let (above, own) = out[(row - 1) * row_len..][..2 * row_len].split_at(row_len);
                own.iter().zip(above).for_each(|(to, from)| to.set(from.get()));
                continue;
            }
            let (out, line) = (&out[row * row_len..][..row_len], |line: usize| &source[line * line_len..][..line_len]);
            fill(out, T::ZERO);
            if rows.count_lines(at) < 2 {
                rows.each_line(at, |number, a, b| go_across(out, a * b, line(number)));
            } else {
                merged.clear();
                merged.resize(line_len, Cell::new(T::ZERO));
                rows.each_line(at, |number, a, b| add(&merged, a * b, line(number)));
                go_across(out, T::ONE, ReadCell::from_cells(&merged));
            }
            let divisor = in_depth[at[1]] * in_height[at[2]];
            out.iter().zip(&in_row).for_each(|(sum, &own)| sum.set(sum.get() / (divisor * own)));
        }
    });
}

/// Windows that max pooling does at once.
const LANES: usize = 8;

/// The largest in a window and in each of the next, which lie `STRIDE` apart, and the index of its tap in the first window.
#[inline(always)]
fn largest<T: Float, const STRIDE: usize>(
    lines: &[(&[ReadCell<T>], i64)],
    window: &[Link<i64>],
) -> ([T; LANES], [i64; LANES]) {
    let (mut best, mut chosen) = ([T::from_f64(f64::NEG_INFINITY); LANES], [0; LANES]);
    for &(line, base) in lines {
        for tap in window {
            let (line, index) = (&line[tap.read..][..(LANES - 1) * STRIDE + 1], base + tap.value);
            for lane in 0..LANES {
                let x = line[lane * STRIDE].get();
                chosen[lane] = select_unpredictable(x > best[lane], index, chosen[lane]);
                best[lane] = if x > best[lane] { x } else { best[lane] };
            }
        }
    }
    (best, chosen)
}

fn max_pool<T: Float>(out: &ViewMut, indices: &ViewMut, input: &View, geometry: &Geometry, by: &Numbering) {
    let Geometry { rule, outer, axes, inner, .. } = *geometry;
    // A link's value is its share of the index.
    let [deep, down, across] = [0, 1, 2].map(|dim| {
        let mut links = Vec::new();
        for written in 0..axes[dim].output {
            window(rule, &axes[dim], written, |Tap { at, number, .. }| {
                let value = (if by.by_tap { number } else { at } * by.steps[dim]) as i64;
                links.push(Link { written, read: at, number, value });
            });
        }
        links
    });
    let mut windows = vec![0..0; axes[2].output];
    for (at, link) in across.iter().enumerate() {
        windows[link.written] = at - windows[link.written].len()..at + 1;
    }
    let rows = Rows::new(outer, axes.map(|axis| axis.output), axes.map(|axis| axis.input), [deep, down]);
    let (row_len, line_len, lowest) = (axes[2].output * inner, axes[2].input * inner, T::from_f64(f64::NEG_INFINITY));
    let none = by.first as i64 - 1;
    // Selects, since which of two values is larger cannot be predicted.
    let larger = |(best, chosen): (T, i64), x: T, index: i64| {
        (if x > best { x } else { best }, select_unpredictable(x > best, index, chosen))
    };
    // Whole windows at a stride of 1 or 2 go a vector at a time.
    let Axis { taps, stride, .. } = axes[2];
    let is_whole = |window: &Range<usize>| rule != Rule::Adaptive && stride <= 2 && window.len() == taps;
    let whole = windows.iter().position(is_whole).zip(windows.iter().rposition(is_whole));
    let whole = whole.map(|(first, last)| first..last + 1).filter(|whole| whole.len() >= LANES).unwrap_or_default();
    let index_step = if by.by_tap { 0 } else { (stride * by.steps[2]) as i64 };
    rows.split(across.len() * inner, |share| {
        let (out, indices, input) = (out.cells::<T>(), indices.cells::<i64>(), input.cells::<T>());
        let mut lines = Vec::new();
        for (row, at) in share {
            let (out, indices) = (&out[row * row_len..][..row_len], &indices[row * row_len..][..row_len]);
            lines.clear();
            rows.each_line(at, |number, a, b| lines.push((&input[number * line_len..], by.first as i64 + a + b)));
            if inner == 1 {
                vectorised(
                    #[inline(always)]
                    || {
                        for first in whole.clone().step_by(LANES) {
                            let first = first.min(whole.end - LANES);
                            let window = &across[windows[first].clone()];
                            let (largest, chosen) = if stride == 1 {
                                largest::<T, 1>(&lines, window)
                            } else {
                                largest::<T, 2>(&lines, window)
                            };
                            let (out, indices) = (&out[first..][..LANES], &indices[first..][..LANES]);
                            for lane in 0..LANES {
                                out[lane].set(largest[lane]);
                            }
                            for lane in 0..LANES {
                                let index = chosen[lane] + lane as i64 * index_step;
                                indices[lane].set(if largest[lane] > lowest { index } else { none });
                            }
                        }
                    },
                );
                for position in (0..whole.start).chain(whole.end..windows.len()) {
                    let (window, mut best) = (&across[windows[position].clone()], (lowest, none));
                    for &(line, base) in &lines {
                        best =
                            window.iter().fold(best, |best, tap| larger(best, line[tap.read].get(), base + tap.value));
                    }
                    out[position].set(best.0);
                    indices[position].set(best.1);
                }
                continue;
            }
            fill(out, lowest);
            fill(indices, none);
            for (&(line, base), tap) in lines.iter().flat_map(|line| across.iter().map(move |tap| (line, tap))) {
                let lanes = out[tap.written * inner..][..inner].iter().zip(&indices[tap.written * inner..]);
                for ((out, index), x) in lanes.zip(&line[tap.read * inner..]) {
                    let best = larger((out.get(), index.get()), x.get(), base + tap.value);
                    out.set(best.0);
                    index.set(best.1);
                }
            }
        }
    });
}

/// One thread owns a plane, so it can scatter. An index that names no input is skipped.
fn max_pool_backward<T: Float>(out: &ViewMut, indices: &View, gradient: &View, geometry: &Geometry, by: &Numbering) {
    let Geometry { rule, outer, axes, inner, .. } = *geometry;
    let (written, read) = (out.len() / outer, gradient.len() / outer);
    // Along each axis, where the tap numbered 0 of each window is, or would be.
    let [deep, down, across] = axes.map(|axis| -> Vec<i64> {
        let slid = |position: usize| (position * axis.stride) as i64 - axis.pad;
        let shared = |position: usize| (position * axis.input / axis.output) as i64;
        (0..axis.output).map(|at| if rule == Rule::Adaptive { shared(at) } else { slid(at) }).collect()
    });
    // Digits are mostly bytes, and division is slow.
    let in_bits = by.steps.iter().chain(&by.bases).all(|number| number.is_power_of_two());
    let digit = |digits: usize, dim: usize| match in_bits {
        true => (digits >> by.steps[dim].trailing_zeros()) & (by.bases[dim] - 1),
        false => digits / by.steps[dim] % by.bases[dim],
    };
    let locate = |digits: usize, corner: [i64; 3]| {
        (3 - geometry.rank..3).try_fold(0, |flat, dim| {
            let at = corner[dim] + (digit(digits, dim) * axes[dim].dilation) as i64;
            usize::try_from(at).ok().filter(|&at| at < axes[dim].input).map(|at| flat * axes[dim].input + at)
        })
    };
    let digits = |index: &ReadCell<i64>| usize::try_from(index.get()).ok()?.checked_sub(by.first);
    threads::split(outer, written, &|planes| {
        for plane in planes {
            let out = &out.cells::<T>()[plane * written..][..written];
            let indices = &indices.cells::<i64>()[plane * read..][..read];
            let mut picks = indices.iter().map(digits).zip(&gradient.cells::<T>()[plane * read..]);
            let send = |at: Option<usize>, lane: usize, gradient: &ReadCell<T>| {
                if let Some(cell) = at.and_then(|at| out.get(at.checked_mul(inner)?.checked_add(lane)?)) {
                    cell.set(cell.get() + gradient.get());
                }
            };
            fill(out, T::ZERO);
            if !by.by_tap && inner == 1 {
                for (index, gradient) in indices.iter().zip(&gradient.cells::<T>()[plane * read..]) {
                    if let Some(cell) = out.get((index.get() as usize).wrapping_sub(by.first)) {
                        cell.set(cell.get() + gradient.get());
                    }
                }
                continue;
            }
            for (z, y) in deep.iter().flat_map(|&z| down.iter().map(move |&y| (z, y))) {
                for &x in &across {
                    for (lane, (digits, gradient)) in (0..inner).zip(&mut picks) {
                        let at = if by.by_tap { digits.and_then(|digits| locate(digits, [z, y, x])) } else { digits };
                        send(at, lane, gradient);
                    }
                }
            }
        }
    });
}

/// Runs a generic function, whose first argument is the view that it writes, in the type of the arithmetic.
macro_rules! run {
    ($out:ident, $T:ident => $call:expr) => {
        narrowing($out, |$out| {
            with_dtype!(Floats, $out.dtype(), $T => {
                $call;
                Ok(())
            })
        })
    };
}

impl WindowKernels for Cpu {
    fn interpolate(&self, direction: Direction, out: &ViewMut, source: &View, geometry: &Geometry) -> Result<()> {
        run!(out, T => interpolate::<T>(direction, out, &widened(source)?, geometry))
    }

    fn max_pool(
        &self,
        out: &ViewMut,
        indices: &ViewMut,
        input: &View,
        geometry: &Geometry,
        by: &Numbering,
    ) -> Result<()> {
        run!(out, T => max_pool::<T>(out, indices, &widened(input)?, geometry, by))
    }

    fn max_pool_backward(
        &self,
        out: &ViewMut,
        indices: &View,
        gradient: &View,
        geometry: &Geometry,
        by: &Numbering,
    ) -> Result<()> {
        run!(out, T => max_pool_backward::<T>(out, indices, &widened(gradient)?, geometry, by))
    }
}
