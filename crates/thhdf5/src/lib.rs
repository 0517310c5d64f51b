//! HDF5 files as tensors and strings. The format is the `rust-hdf5` crate's: it is safe on damaged files, lets threads
//! read at once, and needs no CMake, none of which is true of the HDF Group's library.
//!
//! A [`File`] is a number that any thread may use until it is closed. Objects in it are named by absolute paths.

mod buffers;
mod elements;
mod handles;
mod read;
mod region;
mod store;
mod write;

pub use handles::{File, Mode, close_all};
pub use read::{Data, Member};
pub use write::{Options, Source};

/// A failure of ours or of the library's, before the names of the file and the object are put in front.
#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Ours(#[from] th::Error),
    #[error(transparent)]
    Library(#[from] rust_hdf5::Hdf5Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn at(self, place: impl std::fmt::Display) -> th::Error {
        match self {
            // The caller may collect garbage and try again.
            Self::Ours(short @ th::Error::OutOfMemory { .. }) => short,
            other => th::invalid!("{place}: {other}"),
        }
    }
}

/// Returns an error of ours unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err(th::invalid!($($message)+).into());
        }
    };
}
use ensure;
