//! The matrices of a product.

use crate::{Element, View};
use std::cell::Cell;

/// One matrix of a batch.
#[derive(Clone, Copy)]
pub(super) struct Matrix<'a> {
    view: &'a View,
    start: usize,
    pub sizes: [usize; 2],
    pub strides: [usize; 2],
}

impl<'a> Matrix<'a> {
    pub fn of(view: &'a View, index: usize) -> Self {
        let sizes = [view.sizes()[1], view.sizes()[2]];
        let strides = [0, 1].map(|dim| if sizes[dim] == 1 { 1 } else { view.strides()[dim + 1] });
        Self { view, start: index * view.strides()[0], sizes, strides }
    }

    pub fn transposed(self) -> Self {
        Self { sizes: [self.sizes[1], self.sizes[0]], strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// The memory from an element on.
    #[inline(always)]
    pub fn at<T: Element>(&self, row: usize, column: usize) -> &'a [Cell<T>] {
        &self.view.cells()[self.start + row * self.strides[0] + column * self.strides[1]..]
    }
}

/// `c = beta c + alpha a b`. A `beta` of 0 ignores what `c` held.
#[derive(Clone, Copy)]
pub(super) struct Product<'a, T> {
    pub c: Matrix<'a>,
    pub beta: T,
    pub alpha: T,
    pub a: Matrix<'a>,
    pub b: Matrix<'a>,
}
