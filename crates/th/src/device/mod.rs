//! What a device supplies.

mod allocate;
mod registry;

pub use registry::*;

use crate::formula::Formula;
use crate::program::Program;
use crate::{DType, Error, Memory, Place, Result, View, ViewMut, invalid};
use std::any::Any;
use thlinalg::Triangle;

/// How a group of elements becomes one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reduction {
    /// `sum(x) / divisor`; integers ignore the divisor.
    Sum {
        divisor: f64,
    },
    /// `(sum(|x|^p) / divisor)^root`, where `0^0` counts as 0. Floats only.
    Powers {
        p: f64,
        divisor: f64,
        root: f64,
    },
    Product,
    /// The first smallest element, or the first NaN.
    Min,
    /// The first largest element, or the first NaN.
    Max,
}

/// How each element joins the running total of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scan {
    Sum,
    Product,
    Max,
}

/// What becomes of the element that a scatter stores into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Replace,
    Add,
}

/// The primitives that every op is composed of.
///
/// The contracts in [`crate::ops`] have checked what each method lists, and that every view is on
/// this device and not empty. An output overlaps an input only where the method allows it.
///
/// # Safety
/// If the device [is addressable](Self::is_addressable), what it allocates is initialised host memory.
#[allow(unsafe_code)]
pub unsafe trait Backend: Any + Send + Sync {
    fn place(&self) -> Place;

    /// Whether the host can read and write this device's addresses.
    fn is_addressable(&self) -> bool;

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>>;

    /// Waits for all that was asked of the device.
    fn synchronize(&self) -> Result<()>;

    /// Starts the work that the queue has launched, which the device may have been gathering.
    fn submit(&self) -> Result<()> {
        Ok(())
    }

    /// Runs `launch`, and gives what it asked of the device, if that was only kernels and scratch space.
    fn capture(&self, launch: &mut dyn FnMut()) -> Option<Box<dyn Capture>> {
        launch();
        None
    }

    /// Gives the error that any kernel would, for want of a compiler, while the call is at hand.
    fn check_compiler(&self) -> Result<()> {
        Ok(())
    }

    /// A smaller result is not worth dropping and computing again.
    fn least_recomputed_bytes(&self) -> usize {
        64 << 10
    }

    /// Makes all later work, on any stream, follow all that was asked so far.
    fn fence(&self) -> Result<()> {
        Ok(())
    }

    /// Copies contiguous elements of one type; either view may be on another device.
    /// Host memory is free for other use on return.
    fn transfer(&self, out: &ViewMut, source: &View) -> Result<()>;

    /// Like [`Self::transfer`], but pinned host memory may be in use until the device catches up.
    fn start_transfer(&self, out: &ViewMut, source: &View) -> Result<()> {
        self.transfer(out, source)
    }

    /// Copies and converts between views with equal element counts.
    fn copy(&self, out: &ViewMut, source: &View) -> Result<()>;

    /// Evaluates a formula over views with equal element counts. `out` may be one of the inputs. On a Cuda device, any
    /// of them may have 16 bits where the formula has floats, and the formula may be that of a copy.
    fn map(&self, formula: &'static Formula, out: &ViewMut, inputs: &[View], scalars: &[f64]) -> Result<()>;

    /// Runs fused pointwise ops. `false` means that nothing was done, as when the kernel has yet to be compiled.
    fn launch_fused(&self, _program: &Program) -> Result<bool> {
        Ok(false)
    }

    /// Reduces all but the first `kept` dimensions of `source`. `out` is contiguous, and of the
    /// source's type or Double. `positions`, contiguous Longs, gets where Min or Max was, from 1.
    fn reduce(
        &self,
        how: Reduction,
        out: &ViewMut,
        positions: Option<&ViewMut>,
        source: &View,
        kept: usize,
    ) -> Result<()>;

    /// `out = beta * out + alpha * a * b` for each of a batch: the views are 3-D, or on the host maybe 2-D,
    /// and each matrix is row-major or column-major. With `beta` 0, `out` is not read.
    fn gemm(&self, out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()>;

    /// Gives the error that [`Self::gemm`] would, for want of a library or an element type, while the call is at hand.
    fn check_gemm(&self, _dtype: DType, _sizes: [usize; 4]) -> Result<()> {
        Ok(())
    }

    /// Gives `alpha * a * b`, row by row, to an epilogue. `false` means that nothing was done.
    fn gemm_fused(&self, _alpha: f64, _a: &View, _b: &View, _epilogue: &Program) -> Result<bool> {
        Ok(false)
    }

    /// Packs into `out` the elements of `source` whose mask is 1. `out` has that many.
    fn masked_select(&self, out: &ViewMut, source: &View, mask: &View) -> Result<()>;

    /// Spreads the first elements of `source` over those of `out` whose mask is 1. There are enough.
    fn masked_scatter(&self, out: &ViewMut, source: &View, mask: &View) -> Result<()>;

    /// Running totals along the last dimension, between views with equal sizes.
    fn scan(&self, how: Scan, out: &ViewMut, source: &View) -> Result<()>;

    /// Sorts each line of the last dimension stably, with NaN as the largest. `values` gets as many
    /// as it has room for, after the first `skip`, and `positions`, Longs, where they were, from 1.
    fn sort(&self, values: &ViewMut, positions: &ViewMut, source: &View, skip: usize, descending: bool) -> Result<()>;

    /// Gives each element of `out` the one of `source` that has its coordinates, but for its position along `dim`.
    /// `positions`, Longs from 1, has the sizes of `out`. The device reports a position that is out of range.
    fn gather(&self, out: &ViewMut, source: &View, dim: usize, positions: &View) -> Result<()>;

    /// The reverse of [`Self::gather`]: `positions` has the sizes of `source`. Repeated positions store in order.
    fn scatter(&self, out: &ViewMut, dim: usize, positions: &View, source: &View, how: Store) -> Result<()>;

    /// `out[q]` is the sum over `p` of `kernels[q][p]` slid within `source[q][p]`, in three dimensions.
    /// The views are contiguous, except that `source` may repeat along `q`.
    fn correlate(&self, _out: &ViewMut, _source: &View, _kernels: &View) -> Result<()> {
        Err(self.lacks("direct convolution"))
    }

    /// Element `i` of contiguous `out` becomes `first + i * step`, worked out in doubles.
    fn arange(&self, out: &ViewMut, first: f64, step: f64) -> Result<()>;

    /// Fills contiguous Floats or Doubles with uniform samples: the blocks of Philox4x32-10 from `counter` on.
    fn uniform(&self, out: &ViewMut, seed: u64, counter: u64) -> Result<()>;

    /// The device's own factorisations. Without them, those of the host serve.
    fn solver(&self) -> Option<&dyn Solver> {
        None
    }

    /// The error for a primitive that this device does not have.
    fn lacks(&self, what: &str) -> Error {
        invalid!("{what} is not available on {}: copy the tensor to the host first", self.place())
    }
}

/// Launches that can be made again, with the same arguments.
#[allow(unsafe_code)]
pub trait Capture {
    /// `false` if their scratch space is in use, and nothing was done.
    ///
    /// # Safety
    /// All other memory that they touch is allocated as it was, and the stream is the same.
    unsafe fn replay(&self) -> Result<bool>;
}

/// LAPACK's routines of these names, in place on contiguous column-major matrices of floats. Each gives LAPACK's `info`.
pub trait Solver: Sync {
    fn gesv(&self, a: &ViewMut, b: &ViewMut) -> Result<usize>;
    fn potrf(&self, a: &ViewMut, half: Triangle) -> Result<usize>;
    fn potrs(&self, factor: &View, b: &ViewMut, half: Triangle) -> Result<usize>;
    fn syev(&self, a: &ViewMut, values: &ViewMut, half: Triangle, vectors: bool) -> Result<usize>;
    /// `values` has a row for the two parts of each eigenvalue.
    fn geev(&self, a: &ViewMut, values: &ViewMut, vectors: Option<&ViewMut>) -> Result<usize>;
    /// For a matrix that is not wide. `u` is square, or has its sizes.
    fn gesvd(&self, a: &ViewMut, u: &ViewMut, values: &ViewMut, vt: &ViewMut) -> Result<usize>;
    fn geqrf(&self, a: &ViewMut, scales: &ViewMut) -> Result<usize>;
    /// Takes one Householder reflector for each column.
    fn orgqr(&self, q: &ViewMut, scales: &View) -> Result<usize>;
}

pub type Device = &'static dyn Backend;
