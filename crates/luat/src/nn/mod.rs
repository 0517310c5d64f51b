//! Layer functions, for every type and device.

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

/// Those of `tensor.THNN`, with Torch7's names and arguments.
pub static THNN: LazyLock<Library> = library!(
    activation::define,
    batch_norm::define,
    convolution::define,
    dense::define,
    loss::define,
    pooling::define,
    resampling::define,
    sparse::define,
    transfer::define
);

/// Those that Torch7 lacks, which only our own layers call.
pub static INTERNAL: LazyLock<Library> = library!(
    convolution::define_internal,
    dense::define_internal,
    loss::define_internal,
    shape::define_internal,
    sparse::define_internal,
    tables::define_internal
);
