//! The CUDA backend.
//!
//! Nothing links against CUDA: the libraries of the [`catalog`] are opened at first use, and kernels are
//! compiled for the card in hand and cached on disk. Work goes to the calling thread's current [`stream`].

pub mod arguments;
mod background;
mod capture;
mod card;
pub mod catalog;
pub mod codegen;
pub mod compiler;
mod disk_cache;
pub mod doctor;
mod driver;
pub mod fault;
mod function;
mod gpu;
mod graph;
mod imitation;
pub mod kernel;
mod launch;
pub mod library;
mod loader;
pub mod managed;
pub mod maths;
pub mod memory;
mod peers;
mod places;
mod search;
pub mod stream;
pub mod tensor_map;
pub mod trace;
mod transfer;

pub use card::Card;
pub use gpu::{Gpu, PROPERTIES, PerCard, card, current_card, flushed_card, gpus};
pub use imitation::memory_limit;

/// A setting from the environment; an empty one counts as absent.
pub fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Tells of a choice made at run time, on stderr, if `CUTORCH_LOG` is set.
#[macro_export]
macro_rules! log {
    ($($message:tt)+) => {
        if $crate::setting("CUTORCH_LOG").is_some() {
            eprintln!("cutorch: {}", format_args!($($message)+));
        }
    };
}
