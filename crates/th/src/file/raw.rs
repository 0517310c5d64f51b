//! Elements as plain slices and as bytes, so that large storages go to and from the system without a copy.
//!
//! Views alias. These slices are sound to the extent that a file call is the only one at work on the
//! storage: the call uses one slice at a time, and a race with another thread gives only stale values.
#![allow(unsafe_code)]

use crate::{Element, ReadCell, View, ViewMut};
use std::cell::Cell;
use std::slice;

pub fn bytes<T: Element>(values: &[T]) -> &[u8] {
    // SAFETY: elements have no padding.
    unsafe { slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) }
}

pub fn bytes_mut<T: Element>(values: &mut [T]) -> &mut [u8] {
    // SAFETY: elements have no padding, and any bits are a valid element.
    unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) }
}

/// The elements of a contiguous view that the host can reach.
pub fn elements<T: Element>(view: &View) -> &[T] {
    let cells = view.cells::<T>();
    // SAFETY: a cell has the layout of its content; see above for aliasing.
    unsafe { slice::from_raw_parts(cells.as_ptr().cast(), cells.len()) }
}

pub fn elements_mut<T: Element>(view: &mut ViewMut) -> &mut [T] {
    let cells = view.cells::<T>();
    // SAFETY: as in `elements`, and cells may be written through a shared reference.
    unsafe { slice::from_raw_parts_mut(cells.as_ptr().cast_mut().cast(), cells.len()) }
}

// A script may read or write a file in memory with that file's own storage, so these two allow overlap.

pub fn load(to: &mut [u8], from: &[ReadCell<u8>]) -> usize {
    let len = to.len().min(from.len());
    // SAFETY: both hold `len` bytes.
    unsafe { std::ptr::copy(from.as_ptr().cast(), to.as_mut_ptr(), len) };
    len
}

pub fn store(to: &[Cell<u8>], from: &[u8]) {
    // SAFETY: both hold this many bytes, and cells may be written through a shared reference.
    unsafe { std::ptr::copy(from.as_ptr(), to.as_ptr().cast_mut().cast(), to.len().min(from.len())) };
}
