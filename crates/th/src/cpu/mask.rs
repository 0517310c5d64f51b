//! Moving the elements that a mask picks to and from a list of them.

use super::width::with_width;
use crate::{Cursor, Layout, View, ViewMut};

/// Elements whose picks are listed before any is moved, so that nothing branches on the mask.
const BLOCK: usize = 512;

pub fn masked_select(out: &ViewMut, source: &View, mask: &View) {
    with_width!(out.dtype(), T => pair(out.iter::<T>(), source, source.cells(), mask, |to, from| to.set(from.get())));
}

pub fn masked_scatter(out: &ViewMut, source: &View, mask: &View) {
    with_width!(out.dtype(), T => pair(source.iter::<T>(), out, out.cells(), mask, |from, to| to.set(from.get())));
}

/// Gives `each` the items of `list`, with the picked `cells`, whose layout is `masked`.
fn pair<A, B>(mut list: impl Iterator<Item = A>, masked: &Layout, cells: &[B], mask: &View, each: impl Fn(A, &B)) {
    let bits = mask.cells::<u8>();
    let (mut cell, mut bit) = (Cursor::new(masked, 0), Cursor::new(mask, 0));
    let (mut left, mut picks) = (masked.len(), [0; BLOCK]);
    while left > 0 {
        let (len, mut count) = (cell.run().0.min(bit.run().0).min(BLOCK), 0);
        let (cell_step, bit_step, bits) = (cell.run().1, bit.run().1, &bits[bit.offset()..]);
        for i in 0..len {
            picks[count] = cell.offset() + i * cell_step;
            count += usize::from(bits[i * bit_step].get() != 0);
        }
        picks[..count].iter().zip(&mut list).for_each(|(&offset, listed)| each(listed, &cells[offset]));
        cell.advance(len);
        bit.advance(len);
        left -= len;
    }
}
