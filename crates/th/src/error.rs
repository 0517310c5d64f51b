//! The one error type. Messages speak in Lua's terms: positions count from 1, types have class names.
//! The Lua boundary puts the name of the function in front.

use crate::Place;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The caller's arguments or data are at fault.
    #[error("{0}")]
    Invalid(String),
    /// Nothing was written, so the caller may free memory and try again. `wanted` is 0 if a library did not say.
    #[error("out of memory on {place}: {}", shortfall(*wanted, *free))]
    OutOfMemory { place: Place, wanted: usize, free: Option<usize> },
    /// A driver or one of its libraries failed or is missing.
    #[error("{0}")]
    Device(String),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

impl Error {
    /// Cold, so that the code of each check's message stays out of the way of the calls that pass it.
    #[cold]
    #[inline(never)]
    pub fn invalid(message: std::fmt::Arguments) -> Self {
        Self::Invalid(std::fmt::format(message))
    }
}

fn shortfall(wanted: usize, free: Option<usize>) -> String {
    let need = if wanted == 0 { "no room for a kernel or a library".into() } else { format!("{wanted} bytes wanted") };
    free.map_or(need.clone(), |free| format!("{need}, {free} free"))
}

/// Formats an [`Error::Invalid`].
#[macro_export]
macro_rules! invalid {
    ($($message:tt)+) => { $crate::Error::invalid(format_args!($($message)+)) };
}

/// Returns an [`Error::Invalid`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            return Err($crate::invalid!($($message)+));
        }
    }};
}
