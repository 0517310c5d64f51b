//! Tensors with Torch7's rules, on any device.
//!
//! A [`Tensor`] is a strided view of a [`Storage`]; its element type and device are run-time values.
//! Each function in [`ops`] is a contract: it checks its operands, sizes its result, and then asks
//! the device's [`Backend`] for one or more primitives, by way of the [op queue](exec) if they are Cuda tensors.
//! [`cpu`] is the reference backend.

mod buffer;
pub mod context;
pub mod cpu;
pub mod device;
mod dtype;
mod element;
mod error;
pub mod exec;
mod exponential;
pub mod file;
pub mod formula;
mod layout;
pub mod ops;
mod place;
pub mod program;
pub mod random;
pub mod simd;
mod storage;
pub mod t7;
mod tensor;
mod view;

pub use buffer::{Memory, Packing, live_bytes, take_peak_bytes};
pub use device::{Backend, Device};
pub use dtype::{DType, Family, Kind};
pub use element::{Element, Float, Number};
pub use error::{Error, Result};
pub use half::{bf16, f16};
pub use layout::{Cursor, Dims, Layout, MAX_RANK, Shape};
pub use place::Place;
pub use storage::{Allocator, Mirror, Sharing, Storage};
pub use tensor::Tensor;
pub use view::{ReadCell, View, ViewMut};

/// Whether `CUTORCH_PLAIN` asks for each op to be launched as it comes, with nothing fused, dropped, cached or replayed.
#[inline]
pub fn is_eager() -> bool {
    static IS_EAGER: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| switch("CUTORCH_PLAIN"));
    *IS_EAGER
}

/// Whether a variable of the environment is set to anything but nothing or 0.
pub fn switch(name: &str) -> bool {
    std::env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0")
}

/// Asks for all the cache lines of a shared object at once. A large model's tensors do not stay in the cache from one
/// pass to the next, and each is a chain of such objects, whose lines would otherwise arrive one after another.
#[inline(always)]
pub fn prefetch<T>(object: &std::sync::Arc<T>) {
    use simd::LINE;
    const COUNTS: usize = 2 * size_of::<usize>();
    let (first, last) = (std::sync::Arc::as_ptr(object).wrapping_byte_sub(COUNTS), COUNTS + size_of::<T>() - 1);
    (0..=last.div_ceil(LINE)).for_each(|line| simd::prefetch(first.wrapping_byte_add(last.min(line * LINE))));
}

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// An empty vector with room for `len` items, or an error where `Vec` would abort.
pub fn reserved<T>(len: usize) -> Result<Vec<T>> {
    let (mut items, wanted) = (Vec::new(), len.saturating_mul(size_of::<T>()));
    items.try_reserve_exact(len).or(Err(Error::OutOfMemory { place: Place::Host, wanted, free: None }))?;
    Ok(items)
}

/// The size of equal parts of `len`, which are at most `most`.
#[inline]
pub fn evenly(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most.max(1)))
}
