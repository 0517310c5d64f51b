//! Matches dynamically typed arguments to declared signatures. Nothing here calls Lua.
//!
//! One row of [`define!`] gives a function's name, its parameters and its body:
//!
//! ```
//! use signature::{Library, args::*, define};
//! use th::{Family, ops::{self, formulas::CMUL}};
//!
//! let mut library = Library::default();
//! define! { library, Family::Numbers;
//!     "cmul"(out: Out, x: This, y: In) => ops::map(&CMUL, out, &[x, y], &[]);
//! }
//! ```
//!
//! That row serves `torch.cmul(x, y)`, `torch.cmul(out, x, y)`, `x:cmul(y)` and `out:cmul(x, y)`, for
//! every element type of the family on every device, and words the error when nothing fits.

pub mod args;
mod call;
mod handle;
mod library;
mod matcher;
mod memo;
mod replay;
mod value;

pub use call::{Call, Globals, Output, Outputs, Results};
pub use handle::{Handle, Mirror};
pub use library::{Builtin, CallForm, Library, Overload};
pub use matcher::{Elements, Param, Role, Type};
pub use value::{Instance, Object, Shared, Value, WeakObject};
