//! What the rows of all layers share.

use signature::args::AnyTensor;
use th::{Result, Tensor};
use thnn::Kernels;

/// A buffer that Torch7's layers pass, and that we do not use.
pub type Scratch = Option<AnyTensor>;

pub fn kernels(input: &Tensor) -> Result<&'static dyn Kernels> {
    Ok(match thc::Gpu::of(input.device()?) {
        Some(gpu) => thcunn::on(gpu)?,
        None => &thnn::Cpu,
    })
}

/// A layer's function names: forward, backward and the gradients of its parameters.
pub fn names(layer: &str) -> [&'static str; 3] {
    ["updateOutput", "updateGradInput", "accGradParameters"].map(|step| &*format!("{layer}_{step}").leak())
}
