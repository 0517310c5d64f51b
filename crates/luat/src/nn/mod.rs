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
mod support;
mod tables;
mod transfer;

use signature::{Library, library};
use std::sync::LazyLock;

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
