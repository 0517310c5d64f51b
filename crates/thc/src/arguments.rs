//! A kernel's argument: one `#[repr(C)]` struct of 8-byte words, so that no padding has to be guessed. The kernel's
//! source asserts its size.
#![allow(unsafe_code)]

use th::{View, ViewMut};

/// # Safety
/// [`Self::as_words`] gives all of the value. By default that takes a type made of words, with no padding.
pub unsafe trait Argument: Sized {
    fn as_words(&self) -> &[usize] {
        const { assert!(align_of::<Self>() == align_of::<usize>()) };
        // SAFETY: the implementer vouches that the value is so many words.
        unsafe { std::slice::from_raw_parts(std::ptr::from_ref(self).cast(), size_of::<Self>() / size_of::<usize>()) }
    }
}

// SAFETY: it is one word, as are the next two.
unsafe impl Argument for usize {}
// SAFETY: as above.
unsafe impl Argument for isize {}
// SAFETY: as above.
unsafe impl Argument for f64 {}
// SAFETY: an array has no padding of its own.
unsafe impl<T: Argument + Copy, const N: usize> Argument for [T; N] {}

/// Declares structs that mirror those of a kernel, field for field.
#[macro_export]
macro_rules! arguments {
    ($($(#[$doc:meta])* $visibility:vis struct $name:ident { $($(#[$note:meta])* $field:ident: $type:ty,)+ })+) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        #[repr(C)]
        $visibility struct $name {
            $($(#[$note])* pub $field: $type,)+
        }

        // SAFETY: each field is an `Argument`, and so is whole words.
        #[allow(unsafe_code)]
        unsafe impl $crate::arguments::Argument for $name where $($type: $crate::arguments::Argument + Copy),+ {}
    )+};
}

/// A `const T*`.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct Ptr(usize);

/// A `T*`, which only a view for writing gives.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub struct PtrMut(usize);

// SAFETY: it is one word.
unsafe impl Argument for Ptr {}
// SAFETY: it is one word.
unsafe impl Argument for PtrMut {}

impl Ptr {
    pub fn to(view: &View) -> Self {
        Self(view.address())
    }
}

impl PtrMut {
    pub fn to(view: &ViewMut) -> Self {
        Self(view.address())
    }
}

arguments! {
    /// The prelude's `FastDivmod`: `n / size` is `(n * reciprocal / 2^32 + n) >> shift` for all `n` below 2^31.
    pub struct FastDivmod {
        size: usize,
        reciprocal: usize,
        shift: usize,
    }
}

impl From<usize> for FastDivmod {
    fn from(size: usize) -> Self {
        let power = size.next_power_of_two();
        // A larger size is only divided by in 64 bits, which needs no reciprocal.
        let reciprocal = ((power - size) << 32) / size.max(1) + 1;
        Self { size, reciprocal, shift: power.ilog2() as usize }
    }
}

#[test]
fn reciprocals_divide_exactly() {
    for size in (1..200).chain([4095, 65_537, (1 << 30) - 1]) {
        let FastDivmod { reciprocal, shift, .. } = size.into();
        for n in [0, size - 1, size, ((1 << 31) - 1) / size * size - 1, (1 << 31) - 1] {
            assert_eq!((((n * reciprocal) >> 32) + n) >> shift, n / size, "{n} / {size}");
        }
    }
}
