//! The matrices of a product.

use crate::{Element, ReadCell, View, ViewMut};
use std::borrow::Borrow;
use std::cell::Cell;

/// One matrix of a batch, which is a `&View` or a `&ViewMut`.
#[derive(Clone, Copy)]
pub(super) struct Matrix<V> {
    view: V,
    start: usize,
    pub sizes: [usize; 2],
    pub strides: [usize; 2],
}

impl<'a, V: Borrow<View>> Matrix<&'a V> {
    pub fn of(view: &'a V, index: usize) -> Self {
        let batch: &View = view.borrow();
        let [sizes, strides] = [batch.sizes(), batch.strides()].map(|all| *all.last_chunk().expect("a matrix"));
        let strides = [0, 1].map(|dim| if sizes[dim] == 1 { 1 } else { strides[dim] });
        Self { view, start: index * batch.strides()[0], sizes, strides }
    }

    pub fn transposed(self) -> Self {
        Self { sizes: [self.sizes[1], self.sizes[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }

    #[inline(always)]
    fn offset(&self, row: usize, column: usize) -> usize {
        self.start + row * self.strides[0] + column * self.strides[1]
    }
}

impl<'a> Matrix<&'a View> {
    /// The memory from an element on.
    #[inline(always)]
    pub fn at<T: Element>(&self, row: usize, column: usize) -> &'a [ReadCell<T>] {
        &self.view.cells()[self.offset(row, column)..]
    }
}

impl<'a> Matrix<&'a ViewMut> {
    #[inline(always)]
    pub fn at<T: Element>(&self, row: usize, column: usize) -> &'a [Cell<T>] {
        &self.view.cells()[self.offset(row, column)..]
    }
}

/// `c = beta c + alpha a b`. A `beta` of 0 ignores what `c` held.
#[derive(Clone, Copy)]
pub(super) struct Product<'a, T> {
    pub c: Matrix<&'a ViewMut>,
    pub beta: T,
    pub alpha: T,
    pub a: Matrix<&'a View>,
    pub b: Matrix<&'a View>,
}
