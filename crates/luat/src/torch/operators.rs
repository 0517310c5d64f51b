//! Arithmetic operators on tensors. Each makes a new tensor, or a number.

use signature::{Library, args::*, define};
use th::ops::{self, Product, formulas::*, mapped};
use th::{Family, Tensor, invalid};

pub fn define(library: &mut Library) {
    define! { library, Family::Numbers;
        "__add"(x: In, y: In) => mapped(&CADD, &[x, y], &[1.0]);
        "__add"(x: In, value: f64) => mapped(&ADD, &[x], &[value]);
        "__add"(value: f64, x: In) => mapped(&ADD, &[x], &[value]);
        "__sub"(x: In, y: In) => mapped(&CSUB, &[x, y], &[1.0]);
        "__sub"(x: In, value: f64) => mapped(&SUB, &[x], &[value]);
        "__sub"(value: f64, x: In) => mapped(&SUB_FROM, &[x], &[value]);
        "__unm"(x: In, _again: Any) => mapped(&NEG, &[x], &[]);
        "__mul"(x: In, value: f64) => mapped(&MUL, &[x], &[value]);
        "__mul"(value: f64, x: In) => mapped(&MUL, &[x], &[value]);
        "__mul"(a: In, b: In) => {
            let mut out = Tensor::empty(a.kind());
            let mut run = |product: Product| product.run(&mut out, None, 1.0, a, b).map(|()| out.clone().into());
            match (a.rank(), b.rank()) {
                (1, 1) => ops::dot(a, b).map(signature::Output::from),
                (2, 1) => run(Product::MatrixVector),
                (2, 2) => run(Product::MatrixMatrix),
                _ => Err(invalid!("cannot multiply {} by {}", a.shape(), b.shape())),
            }
        };
        "__div"(x: In, value: f64) => mapped(&DIV, &[x], &[value]);
        "__mod"(x: In, value: f64) => mapped(&REMAINDER, &[x], &[value]);
    }
}
