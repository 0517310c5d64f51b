//! Gather and scatter. Every position is checked before anything is written.

use super::{threads, width::with_width};
use crate::device::Store;
use crate::simd::vectorised;
use crate::{Cursor, Layout, Number, Result, View, ViewMut, invalid, with_dtype};
use std::ops::Range;

pub fn gather(out: &ViewMut, source: &View, dim: usize, positions: &View) -> Result<()> {
    let pairs = Pairs::new(out, source, dim, positions)?;
    threads::split(pairs.rows[0].len(), pairs.len, &|rows| {
        with_width!(out.dtype(), T => {
            pairs.visit(rows, out.cells::<T>(), source.cells(), |to, from| to.set(from.get()));
        });
    });
    Ok(())
}

/// On one thread, so that repeated positions are stored in order.
pub fn scatter(out: &ViewMut, dim: usize, positions: &View, source: &View, how: Store) -> Result<()> {
    let pairs = Pairs::new(source, out, dim, positions)?;
    let rows = 0..pairs.rows[0].len();
    match how {
        Store::Replace => with_width!(out.dtype(), T => {
            pairs.visit(rows, source.cells::<T>(), out.cells(), |from, to| to.set(from.get()));
        }),
        Store::Add => with_dtype!(Numbers, out.dtype(), T => {
            pairs.visit(rows, source.cells::<T>(), out.cells::<T>(), |from, to| to.set(to.get().plus(from.get())));
            Ok(())
        })?,
    }
    Ok(())
}

/// Each element of a `listed` view, with the element of an `indexed` view that its position names.
struct Pairs<'a> {
    positions: &'a View,
    /// Where each row starts in the listed view, the indexed one, and the positions.
    rows: [Layout; 3],
    /// The length of a row, and the step along it in each view.
    len: usize,
    steps: [usize; 3],
    /// The indexed view's stride along the indexed dimension.
    stride: usize,
}

impl<'a> Pairs<'a> {
    fn new(listed: &View, indexed: &View, dim: usize, positions: &'a View) -> Result<Self> {
        let (size, cells) = (indexed.sizes()[dim], positions.cells::<i64>());
        let distinct = Layout::merge(positions.dims().filter(|&(_, stride)| stride > 0));
        let strays = |position: &i64| !(1..=size as i64).contains(position);
        // A pass that does not stop at the first stray is several times as fast.
        let fine = distinct.is_contiguous()
            && vectorised(
                #[inline(always)]
                || cells.iter().fold(true, |fine, position| fine & !strays(&position.get())),
            );
        if !fine && let Some(stray) = distinct.offsets().map(|at| cells[at].get()).find(strays) {
            return Err(invalid!("index {stray} out of range, expected 1 to {size}"));
        }
        let views = [listed, indexed, positions];
        let stride =
            |view: usize, along: usize| if (view, along) == (1, dim) { 0 } else { views[view].strides()[along] };
        // A row is as many of the last dimensions as lie at equal steps in all three views.
        let (mut outer, mut len, mut steps) = (listed.rank(), 1, [0; 3]);
        for (along, &size) in listed.sizes().iter().enumerate().rev() {
            let strides = [0, 1, 2].map(|view| stride(view, along));
            if len == 1 {
                steps = strides;
            } else if size > 1 && strides != steps.map(|step| step * len) {
                break;
            }
            (outer, len) = (along, len * size);
        }
        let rows = [0, 1, 2].map(|view| Layout::merge((0..outer).map(|d| (listed.sizes()[d], stride(view, d)))));
        Ok(Self { positions, rows, len, steps, stride: indexed.strides()[dim] })
    }

    fn visit<A, B>(&self, rows: Range<usize>, listed: &[A], indexed: &[B], each: impl Fn(&A, &B)) {
        let positions = self.positions.cells::<i64>();
        let named = |at: usize| (positions[at].get() - 1) as usize * self.stride;
        let [a, b, c] = self.rows.each_ref().map(|starts| Cursor::new(starts, rows.start));
        for ((a, b), c) in a.zip(b).zip(c).take(rows.len()) {
            match self.steps {
                [1, 1, 0] => listed[a..][..self.len].iter().zip(&indexed[b + named(c)..]).for_each(|(x, y)| each(x, y)),
                [i, j, k] => {
                    (0..self.len).for_each(|n| each(&listed[a + n * i], &indexed[b + n * j + named(c + n * k)]))
                }
            }
        }
    }
}
