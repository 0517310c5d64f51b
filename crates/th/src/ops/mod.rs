//! The contracts of tensor maths, written once for every device.
//!
//! An op checks its operands, resizes its result, and only then writes, so it can be run again
//! after an allocation fails. Operands pair by element count and nothing broadcasts. A result may
//! overlap an operand in any way: the operand is read as it was before the op.

mod convolve;
mod copy;
mod create;
mod format;
pub mod formulas;
mod histogram;
mod host;
mod index;
pub mod linalg;
mod mask;
mod matrix;
mod order;
mod pointwise;
mod product;
mod recorder;
mod reduce;
pub mod replay;
mod short;

pub use convolve::*;
pub use copy::*;
pub use create::*;
pub use histogram::*;
pub use index::*;
pub use mask::*;
pub use matrix::*;
pub use order::*;
pub use pointwise::*;
pub use product::*;
pub use recorder::Recorder;
pub use reduce::*;
