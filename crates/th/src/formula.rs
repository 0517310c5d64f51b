//! Pointwise ops, each declared once: the CPU loop and the CUDA source come from one row.

use crate::simd::{is_amd, prefetch, vectorised};
use crate::{DType, Element, Family, Result};

/// The most inputs that a formula takes.
pub const MAX_INPUTS: usize = 6;

/// One stretch of contiguous elements, for a [`Loop`].
pub struct Run<'a> {
    pub out: *mut u8,
    pub inputs: [*const u8; MAX_INPUTS],
    pub len: usize,
    pub scalars: &'a [f64],
}

/// # Safety
/// Each pointer that the formula uses covers `len` elements of the type that it declares.
pub type Loop = unsafe fn(&Run);

/// A formula's operands have the op's element type, `T`, unless it declares another.
pub struct Formula {
    pub name: &'static str,
    pub family: Family,
    pub inputs: &'static [(&'static str, Option<DType>)],
    pub scalars: &'static [&'static str],
    pub output: Option<DType>,
    /// Whether its result may be held in 16 bits where its inputs are: it is a step that networks take on activations.
    pub suits_16_bits: bool,
    /// A C++ expression of the inputs and scalars, and of what `cuda/thc/prelude.cuh` defines.
    pub cuda: &'static str,
    /// The loop for an element type.
    pub cpu: fn(DType) -> Result<Loop>,
}

/// A copy on a Cuda device, which converts to the type of its output. The host copies with loops of its own.
pub static IDENTITY: Formula = Formula {
    name: "COPY",
    family: Family::All,
    inputs: &[("x", None)],
    scalars: &[],
    output: None,
    suits_16_bits: true,
    cuda: "x",
    cpu: |dtype| Err(Family::All.rejects(dtype)),
};

/// Declares formulas, and `ALL`, the list of them. A row reads
/// `NAME(inputs; scalars) -> output: Family, narrow => rust, "cuda";`. Types other than `T` are optional, and so is
/// `narrow`, for [`Formula::suits_16_bits`].
#[macro_export]
macro_rules! formulas {
    ($($(#[$doc:meta])* $name:ident($($input:ident $(: $type:ty)?),* $(; $($scalar:ident),+)?) $(-> $output:ty)?:
       $family:ident $(, $narrow:ident)? => $rust:expr, $cuda:literal;)+) => {
        $($(#[$doc])* #[allow(unsafe_code)]
        pub static $name: $crate::formula::Formula = $crate::formula::Formula {
            name: stringify!($name),
            family: $crate::Family::$family,
            inputs: &[$((stringify!($input), $crate::formulas!(@dtype $($type)?))),*],
            scalars: &[$($(stringify!($scalar)),+)?],
            output: $crate::formulas!(@dtype $($output)?),
            suits_16_bits: $crate::formulas!(@narrow $($narrow)?),
            cuda: $cuda,
            cpu: |dtype| $crate::with_dtype!($family, dtype, T => Ok::<$crate::formula::Loop, _>(|run| {
                #[allow(unused_imports)]
                use $crate::{Element, Float, Number};
                let [$($($scalar),+)?] = std::array::from_fn(|i| <T as Element>::from_f64(run.scalars[i]));
                let [$($input,)* ..] = run.inputs;
                let element = move |_at: usize| -> $crate::formulas!(@type T $(, $output)?) {
                    // A capture that is first read inside a branch keeps the loop from vectorising.
                    $($(#[allow(clippy::redundant_locals)] let $scalar = $scalar;)+)?
                    // SAFETY: the caller of a `Loop` vouches for `run`, and `generate` stays below its length.
                    $(let $input = unsafe { *$input.cast::<$crate::formulas!(@type T $(, $type)?)>().add(_at) };)*
                    $rust
                };
                // SAFETY: as above.
                unsafe { $crate::formula::generate::<T, _>(run.out.cast(), run.len, element) }
            })),
        };)+

        pub static ALL: &[&$crate::formula::Formula] = &[$(&$name),+];
    };
    (@narrow) => { false };
    (@narrow narrow) => { true };
    (@dtype) => { None };
    (@dtype $type:ty) => { Some(<$type as $crate::Element>::DTYPE) };
    (@type $default:ty) => { $default };
    (@type $default:ty, $type:ty) => { $type };
}

/// Stores `element(i)` for each `i` below `len`. Float loops use the widest vectors that the processor has.
///
/// # Safety
/// `out` covers `len` elements.
#[inline(always)]
#[allow(unsafe_code)]
pub unsafe fn generate<T: Element, Out: Element>(out: *mut Out, len: usize, element: impl Fn(usize) -> Out + Copy) {
    const LANES: usize = 16;
    const LONG: usize = 1 << 20;
    // Intel's cores draw more from memory along four streams, with the output's lines asked for ahead. AMD's draw less.
    let (long_shift, bytes_ahead) = if is_amd() { (0, 0) } else { (2, 2048) };
    let shift = if T::IS_FLOAT && len >= LONG { long_shift } else { 0 };
    let part = (len >> shift) / LANES * LANES;
    let whole = part << shift;
    // A block is read before it is written, so the loop vectorises even though `out` may be an input.
    vectorised_if(
        T::IS_FLOAT && whole > 0,
        #[inline(always)]
        move || {
            for turn in 0..whole / LANES {
                let start = (turn & ((1 << shift) - 1)) * part + (turn >> shift) * LANES;
                prefetch(out.wrapping_add(start).wrapping_byte_add(bytes_ahead));
                let mut block = [Out::default(); LANES];
                for (lane, value) in block.iter_mut().enumerate() {
                    *value = element(start + lane);
                }
                // SAFETY: the block ends at or before `len`.
                unsafe { out.add(start).cast::<[Out; LANES]>().write(block) };
                // Or else the compiler vectorises across blocks, with a gather for each lane.
                std::hint::black_box(());
            }
        },
    );
    for at in whole..len {
        // SAFETY: `at` is below `len`.
        unsafe { out.add(at).write(element(at)) };
    }
}

#[inline(always)]
fn vectorised_if(pays: bool, work: impl FnOnce()) {
    if pays { vectorised(work) } else { work() }
}
