//! Copies between views whose contiguous dimensions differ.
//!
//! In row-major order one side would touch a new cache line with each element. Here a square tile
//! is read along the source's lines and written along the output's.

use super::{gemm, threads};
use crate::simd::{LINE, Lane, prefetch_far};
use crate::{Cursor, Element, Layout, ReadCell, View, ViewMut};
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
        let unit_dim = |layout: &Layout| layout.dims().position(|(size, stride)| stride == 1 && size >= SHORTEST);
        let (down, across) = (unit_dim(&from)?, unit_dim(&to)?);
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
                // Elements are only moved, so any type of their width will do.
                match out.dtype().width() {
                    1 => self.band::<u8>(&out.cells()[to..], &source.cells()[from..], height, by_elements),
                    2 => self.band::<i16>(&out.cells()[to..], &source.cells()[from..], height, by_elements),
                    4 => self.band::<f32>(&out.cells()[to..], &source.cells()[from..], height, by_vectors),
                    _ => self.band::<f64>(&out.cells()[to..], &source.cells()[from..], height, by_vectors),
                }
            }
        });
    }

    fn band<T: Element>(&self, out: &[Cell<T>], source: &[ReadCell<T>], height: usize, turn: Turn<T>) {
        let mut tile = [[T::default(); TILE]; TILE];
        let starts: [usize; TILE] = std::array::from_fn(|column| column * self.columns.1);
        for first in (0..self.columns.0).step_by(TILE) {
            let width = TILE.min(self.columns.0 - first);
            turn(&mut tile, &source[first * self.columns.1..], &starts[..width], height);
            for (row, line) in tile[..height].iter().enumerate() {
                let cells = &out[row * self.rows.1 + first..][..width];
                cells.iter().zip(line).for_each(|(cell, &value)| cell.set(value));
                // The next tile's lines are too many, and too far apart, for the processor's own prefetching.
                prefetch_line(cells.as_ptr().wrapping_add(TILE));
                prefetch_line(source.as_ptr().wrapping_add((first + TILE + row) * self.columns.1));
            }
        }
    }
}

/// Asks for one line of a tile.
fn prefetch_line<T>(start: *const T) {
    (0..TILE * size_of::<T>()).step_by(LINE).for_each(|bytes| prefetch_far(start.wrapping_byte_add(bytes)));
}

/// Makes so many elements at each start into a column of a tile.
type Turn<T> = fn(&mut [[T; TILE]; TILE], &[ReadCell<T>], &[usize], usize);

fn by_elements<T: Element>(tile: &mut [[T; TILE]; TILE], source: &[ReadCell<T>], starts: &[usize], height: usize) {
    for (column, &start) in (0..TILE).zip(starts) {
        tile.iter_mut().zip(&source[start..][..height]).for_each(|(line, cell)| line[column] = cell.get());
    }
}

fn by_vectors<T: Lane>(tile: &mut [[T; TILE]; TILE], source: &[ReadCell<T>], starts: &[usize], height: usize) {
    gemm::transpose(tile.as_flattened_mut(), TILE, source, starts, height);
}
