//! A kernel's argument: a struct that mirrors the kernel's own, field for field. Both are made of 8-byte words, so no
//! padding has to be guessed, and the kernel's source asserts the size. Only a view for writing gives a `T*`.

use std::borrow::Borrow;
use std::marker::PhantomData;
use th::{Layout, View, ViewMut};

/// 32-bit arithmetic is enough below this many elements, with room for a thread that steps past the end.
pub const INDEX32_LIMIT: usize = 1 << 30;

pub fn fit_32_bits<'a>(views: impl IntoIterator<Item = &'a View>) -> bool {
    views.into_iter().all(|view| view.len().max(view.extent()) < INDEX32_LIMIT)
}

pub type Words = Vec<usize>;

/// Room for most arguments.
pub(crate) const USUAL_WORDS: usize = 128;

pub trait Argument {
    fn append_to(&self, words: &mut Words);
}

impl Argument for usize {
    #[inline]
    fn append_to(&self, words: &mut Words) {
        words.push(*self);
    }
}

impl Argument for isize {
    #[inline]
    fn append_to(&self, words: &mut Words) {
        words.push(self.cast_unsigned());
    }
}

impl Argument for f64 {
    #[inline]
    fn append_to(&self, words: &mut Words) {
        words.push(self.to_bits() as usize);
    }
}

impl<T: Argument, const N: usize> Argument for [T; N] {
    #[inline]
    fn append_to(&self, words: &mut Words) {
        self.iter().for_each(|item| item.append_to(words));
    }
}

/// The prelude's `Layout<RANK>`. Its size depends on the rank, which the kernel's template must be given.
impl Argument for Layout {
    fn append_to(&self, words: &mut Words) {
        words.extend_from_slice(self.sizes());
        words.extend_from_slice(self.strides());
    }
}

/// Declares structs that mirror those of a kernel. A type parameter is [`View`] or [`ViewMut`].
#[macro_export]
macro_rules! arguments {
    ($(
        $(#[$doc:meta])* $visibility:vis struct $name:ident $(<$($view:ident),+>)? {
            $($(#[$note:meta])* $field:ident: $type:ty,)+
        }
    )+) => {$(
        $(#[$doc])*
        $visibility struct $name $(<$($view),+>)? {
            $($(#[$note])* pub $field: $type,)+
        }

        impl $(<$($view),+>)? $crate::arguments::Argument for $name $(<$($view),+>)? {
            #[inline]
            fn append_to(&self, words: &mut $crate::arguments::Words) {
                $($crate::arguments::Argument::append_to(&self.$field, words);)+
            }
        }
    )+};
}

/// The address of the first element of a `V`. The default is null.
pub struct Pointer<V>(usize, PhantomData<V>);

/// A `const T*`.
pub type Ptr = Pointer<View>;
/// A `T*`.
pub type PtrMut = Pointer<ViewMut>;

impl<V> Clone for Pointer<V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<V> Copy for Pointer<V> {}

impl<V> Default for Pointer<V> {
    fn default() -> Self {
        Self(0, PhantomData)
    }
}

impl<V: Borrow<View>> Pointer<V> {
    pub fn to(operand: &V) -> Self {
        Self(operand.borrow().address(), PhantomData)
    }

    pub fn or_null(operand: Option<&V>) -> Self {
        operand.map(Self::to).unwrap_or_default()
    }
}

impl<V> Argument for Pointer<V> {
    #[inline]
    fn append_to(&self, words: &mut Words) {
        words.push(self.0);
    }
}

arguments! {
    /// The prelude's `Elements`.
    pub struct Elements<V> {
        base: Pointer<V>,
        layout: Layout,
    }

    /// The prelude's `Lines`.
    pub struct Lines<V> {
        firsts: Elements<V>,
        step: usize,
    }
}

impl<V: Borrow<View>> Elements<V> {
    pub fn of(operand: &V) -> Self {
        Self { base: Pointer::to(operand), layout: operand.borrow().merged() }
    }

    pub fn rank(&self) -> usize {
        self.layout.rank()
    }
}

impl<V: Borrow<View>> Lines<V> {
    /// The lines that start at these `(size, stride)` pairs from the operand's first element.
    pub fn new(operand: &V, starts: impl Iterator<Item = (usize, usize)>, step: usize) -> Self {
        Self { firsts: Elements { base: Pointer::to(operand), layout: Layout::merge(starts) }, step }
    }

    pub fn along(operand: &V, dim: usize) -> Self {
        let others = operand.borrow().dims().enumerate().filter(|&(other, _)| other != dim).map(|(_, pair)| pair);
        Self::new(operand, others, operand.borrow().strides()[dim])
    }

    pub fn rank(&self) -> usize {
        self.firsts.rank()
    }
}

arguments! {
    /// The prelude's `FastDivmod`: `n / size` is `(n * reciprocal / 2^32 + n) >> shift` for all `n` below 2^31.
    #[derive(Clone, Copy)]
    pub struct FastDivmod {
        size: usize,
        reciprocal: usize,
        shift: usize,
    }
}

impl From<usize> for FastDivmod {
    #[inline]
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
