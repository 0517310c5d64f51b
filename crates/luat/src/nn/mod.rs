//! The `THNN` table: layer functions with Torch7's arguments, for every type and device.

mod activation;
mod batch_norm;
mod convolution;
mod dense;
mod loss;
mod pooling;
mod resampling;
mod shape;
mod sparse;
mod tables;
mod transfer;

use signature::{Library, args::AnyTensor, library};
use std::sync::LazyLock;
use th::{Result, Tensor};
use thnn::Kernels;

pub static FUNCTIONS: LazyLock<Library> = library!(
    activation::define,
    batch_norm::define,
    convolution::define,
    dense::define,
    loss::define,
    pooling::define,
    resampling::define,
    shape::define,
    sparse::define,
    tables::define,
    transfer::define
);

/// A buffer that Torch7's layers pass, and that we do not use.
type Scratch = Option<AnyTensor>;

fn kernels(input: &Tensor) -> Result<&'static dyn Kernels> {
    Ok(match input.device()?.card() {
        Some(index) => thcunn::on(index)?,
        None => &thnn::Cpu,
    })
}

/// A layer's function names: forward, backward and the gradients of its parameters.
fn names(layer: &str) -> [&'static str; 3] {
    ["updateOutput", "updateGradInput", "accGradParameters"].map(|step| &*format!("{layer}_{step}").leak())
}
