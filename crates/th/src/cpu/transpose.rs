//! Copies between views whose contiguous dimensions differ.
//!
//! In row-major order one side would touch a new cache line with each element. Here a square tile
//! is read along the source's lines and written along the output's.

use super::{threads, with_width};
use crate::{Cursor, Element, Layout, View, ViewMut};
use std::cell::Cell;

const TILE: usize = 32;
/// A dimension shorter than this is not worth a tile.
const SHORTEST: usize = 8;

pub struct Transpose {
    /// Where each plane starts in the output, and in the source.
    planes: [Layout; 2],
    /// The dimension that is contiguous in the source: its size, and its stride in the output.
    rows: (usize, usize),
    /// The dimension that is contiguous in the output: its size, and its stride in the source.
    columns: (usize, usize),
}

impl Transpose {
    pub fn plan(out: &ViewMut, source: &View) -> Option<Self> {
        if out.dtype() != source.dtype() || out.len() < TILE * TILE {
            return None;
        }
        // A contiguous view pairs with the other under any sizes.
        let sizes = if out.is_contiguous() { source.sizes() } else { out.sizes() };
        let under_sizes = |view: &Layout| match view.sizes() == sizes {
            true => Some(view.clone()),
            false => Layout::contiguous(sizes).ok().filter(|_| view.is_contiguous()),
        };
        let (to, from) = (under_sizes(out)?, under_sizes(source)?);
        let packed = |layout: &Layout| layout.dims().position(|(size, stride)| stride == 1 && size >= SHORTEST);
        let (down, across) = (packed(&from)?, packed(&to)?);
        let others = |layout: &Layout| {
            Layout::merge(layout.dims().enumerate().filter(|(dim, _)| ![down, across].contains(dim)).map(|each| each.1))
        };
        (down != across && !to.may_repeat()).then(|| Self {
            planes: [others(&to), others(&from)],
            rows: (sizes[down], to.strides()[down]),
            columns: (sizes[across], from.strides()[across]),
        })
    }

    /// Threads take bands of rows.
    pub fn run(&self, out: &ViewMut, source: &View) {
        let bands = self.rows.0.div_ceil(TILE);
        threads::split(self.planes[0].len() * bands, TILE * self.columns.0, &|range| {
            for index in range {
                let [to, from] = self.planes.each_ref().map(|starts| Cursor::new(starts, index / bands).offset());
                let row = index % bands * TILE;
                let (to, from, height) = (to + row * self.rows.1, from + row, TILE.min(self.rows.0 - row));
                with_width!(out.dtype(), T => self.band::<T>(&out.cells()[to..], &source.cells()[from..], height));
            }
        });
    }

    fn band<T: Element>(&self, out: &[Cell<T>], source: &[Cell<T>], height: usize) {
        let mut tile = [[T::default(); TILE]; TILE];
        for start in (0..self.columns.0).step_by(TILE) {
            let tile = &mut tile[..TILE.min(self.columns.0 - start)];
            for (column, line) in (start..).zip(&mut *tile) {
                let cells = &source[column * self.columns.1..][..height];
                line.iter_mut().zip(cells).for_each(|(value, cell)| *value = cell.get());
            }
            for row in 0..height.min(TILE) {
                out[row * self.rows.1 + start..].iter().zip(&*tile).for_each(|(cell, line)| cell.set(line[row]));
            }
        }
    }
}
