//! Random numbers: Torch7's own streams on the host. Cuda tensors are filled from their device's generator, by [`cuda`].

mod categorical;
pub mod cuda;
mod distribution;
mod philox;
mod sample;
mod twister;

pub use categorical::alias_table;
pub use distribution::Distribution;
pub use philox::Philox;
pub use twister::Generator;
