//! One-pass loops over contiguous host tensors, for ops that other devices compose from several primitives.

use super::{threads, width::with_width};
use crate::{Element, Result, View, ViewMut, with_dtype};
use std::cell::Cell;
use std::ops::Range;

/// Copies the columns that `kept` gives for each row of a matrix, and zeroes the others.
pub fn keep_columns(out: &ViewMut, x: &View, kept: &(dyn Fn(usize) -> Range<usize> + Sync)) {
    let (rows, columns) = (x.sizes()[0], x.sizes()[1]);
    threads::split(rows, columns, &|rows| {
        with_width!(x.dtype(), T => for row in rows {
            let (start, kept) = (row * columns, kept(row));
            let (out, x) = (&out.cells::<T>()[start..][..columns], &x.cells()[start..][..columns]);
            out[..kept.start].iter().for_each(|cell| cell.set(0));
            out[kept.clone()].iter().zip(&x[kept.start..]).for_each(|(to, from)| to.set(from.get()));
            out[kept.end..].iter().for_each(|cell| cell.set(0));
        });
    });
}

/// Writes the coordinates, from 1, of each element whose byte in `mask` is not zero. `out` has a row for each.
pub fn coordinates(out: &ViewMut, mask: &View) {
    const BLOCK: usize = 64;
    let (sizes, mut rows) = (mask.sizes(), out.cells::<i64>().chunks(mask.rank()));
    let (mut corner, last) = (vec![1; sizes.len()], sizes.len() - 1);
    for line in mask.cells::<u8>().chunks(sizes[last]) {
        for (first, block) in (1..).step_by(BLOCK).zip(line.chunks(BLOCK)) {
            // The picks are listed first, so that nothing branches on the mask.
            let (mut picks, mut count) = ([0; BLOCK], 0);
            for (column, bit) in (first..).zip(block) {
                picks[count % BLOCK] = column;
                count += usize::from(bit.get() != 0);
            }
            for (&column, row) in picks[..count].iter().zip(&mut rows) {
                corner[last] = column;
                row.iter().zip(&corner).for_each(|(cell, &at)| cell.set(at));
            }
        }
        for dim in (0..last).rev() {
            corner[dim] = corner[dim] % sizes[dim] as i64 + 1;
            if corner[dim] > 1 {
                break;
            }
        }
    }
}

/// Stores a function of each element's position, which is computed in doubles.
pub fn tabulate(out: &ViewMut, value: impl Fn(f64) -> f64 + Sync + Copy) -> Result<()> {
    fn fill<T: Element>(cells: &[Cell<T>], first: usize, value: impl Fn(f64) -> f64) {
        // Counting in 32 bits vectorises.
        for (start, cells) in (first..).step_by(1 << 30).zip(cells.chunks(1 << 30)) {
            (0..cells.len() as i32)
                .zip(cells)
                .for_each(|(at, cell)| cell.set(T::from_f64(value(start as f64 + f64::from(at)))));
        }
    }
    with_dtype!(All, out.dtype(), T => {
        threads::split(out.len(), 1, &|range| fill(&out.cells::<T>()[range.clone()], range.start, value));
        Ok(())
    })
}
