//! Runs code on the widest vectors that the processor has: AVX-512, AVX2 with FMA, or those of the build's target.
//!
//! A loop that the compiler can vectorise goes through [`vectorised`]. One that must keep particular values in registers
//! is a [`Kernel`], written once for any [`Vector`]. Either is compiled for each instruction set, so all that it calls
//! must be `#[inline(always)]`.
#![allow(unsafe_code)]

use crate::Float;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::ops::Range;

/// In any [`Vector`].
pub const MOST_LANES: usize = 16;

/// The mask that names these lanes.
#[inline(always)]
pub fn mask_of(lanes: Range<usize>) -> u32 {
    ((1u64 << lanes.end) - (1u64 << lanes.start)) as u32
}

/// At least four floats or doubles. Only [`Lane::dispatch`] names these types, so their instructions exist.
pub trait Vector: Copy {
    type Item: Float;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Item>();

    fn splat(value: Self::Item) -> Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// `self * factor + term`, fused where the processor can.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// The even and the odd lanes of `self` followed by `other`.
    fn unzip(self, other: Self) -> [Self; 2];

    /// Loads the lanes whose bit is set in `mask`, and zeroes the others.
    ///
    /// # Safety
    /// Those lanes are readable. The others need not exist.
    unsafe fn load_masked(from: *const Self::Item, mask: u32) -> Self;

    /// # Safety
    /// The lanes whose bit is set in `mask` are writable. The others need not exist.
    unsafe fn store_masked(self, to: *mut Self::Item, mask: u32);

    /// # Safety
    /// All lanes are readable.
    #[inline(always)]
    unsafe fn load(from: *const Self::Item) -> Self {
        // SAFETY: passed on from the caller.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    /// # Safety
    /// All lanes are writable.
    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Item) {
        // SAFETY: passed on from the caller.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }
}

/// Work on vectors of `T`.
pub trait Kernel<T> {
    type Output;

    fn run<V: Vector<Item = T>>(self) -> Self::Output;
}

/// An element type that has vectors.
pub trait Lane: Float {
    fn dispatch<K: Kernel<Self>>(kernel: K) -> K::Output;
}

macro_rules! lanes {
    ($($item:ty: $avx512:ty, $avx2:ty, $portable:ty;)+) => {$(
        impl Lane for $item {
            #[inline(always)]
            fn dispatch<K: Kernel<Self>>(kernel: K) -> K::Output {
                #[cfg(target_arch = "x86_64")]
                {
                    #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
                    fn avx512<K: Kernel<$item>>(kernel: K) -> K::Output {
                        kernel.run::<$avx512>()
                    }
                    #[target_feature(enable = "avx2,fma")]
                    fn avx2<K: Kernel<$item>>(kernel: K) -> K::Output {
                        kernel.run::<$avx2>()
                    }
                    if has!("avx512f", "avx512bw", "avx512dq", "avx512vl") {
                        // SAFETY: the processor has the features.
                        return unsafe { avx512(kernel) };
                    }
                    if has!("avx2", "fma") {
                        // SAFETY: likewise.
                        return unsafe { avx2(kernel) };
                    }
                }
                kernel.run::<$portable>()
            }
        }
    )+};
}

#[cfg(target_arch = "x86_64")]
macro_rules! has {
    ($($feature:tt),+) => { $(is_x86_feature_detected!($feature))&&+ };
}

lanes! {
    f32: F32x16, F32x8, Portable<f32, 4>;
    f64: F64x8, F64x4, Portable<f64, 4>;
}

/// Runs `work`, an `#[inline(always)]` closure, compiled for the widest vectors.
#[inline(always)]
pub fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    struct Closure<F>(F);

    impl<F: FnOnce() -> R, R> Kernel<f32> for Closure<F> {
        type Output = R;

        #[inline(always)]
        fn run<V>(self) -> R {
            self.0()
        }
    }
    f32::dispatch(Closure(work))
}

/// Only AMD's processors have SSE4a.
#[inline(always)]
pub fn is_amd() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_x86_feature_detected!("sse4a");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The bytes in a cache line.
pub const LINE: usize = 64;

/// Asks for the cache line at an address, which need not exist.
#[inline(always)]
pub fn prefetch<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch is a hint, which accepts any address.
    unsafe {
        _mm_prefetch(_address.cast(), _MM_HINT_T0)
    };
}

/// Like [`prefetch`], into the second-level cache.
#[inline(always)]
pub fn prefetch_far<T>(_address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: as in `prefetch`.
    unsafe {
        _mm_prefetch(_address.cast(), _MM_HINT_T1)
    };
}

/// An array, which the compiler turns into the target's own vectors.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Portable<T, const N: usize>([T; N]);

impl<T: Float, const N: usize> Vector for Portable<T, N> {
    type Item = T;

    #[inline(always)]
    fn splat(value: T) -> Self {
        Self([value; N])
    }

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane] + other.0[lane]))
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane] * other.0[lane]))
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self(std::array::from_fn(|lane| self.0[lane] * factor.0[lane] + term.0[lane]))
    }

    #[inline(always)]
    fn unzip(self, other: Self) -> [Self; 2] {
        let both = [self.0, other.0];
        [0, 1].map(|first| Self(std::array::from_fn(|lane| both.as_flattened()[first + 2 * lane])))
    }

    #[inline(always)]
    unsafe fn load_masked(from: *const T, mask: u32) -> Self {
        // SAFETY: only the lanes that the caller vouches for are read.
        let read = |lane| unsafe { *from.wrapping_add(lane) };
        Self(std::array::from_fn(|lane| if mask >> lane & 1 == 1 { read(lane) } else { T::ZERO }))
    }

    #[inline(always)]
    unsafe fn store_masked(self, to: *mut T, mask: u32) {
        for lane in (0..N).filter(|lane| mask >> lane & 1 == 1) {
            // SAFETY: the caller vouches for this lane.
            unsafe { *to.add(lane) = self.0[lane] };
        }
    }
}

macro_rules! registers {
    ($($name:ident($register:ty) of $item:ty: $splat:ident $add:ident $mul:ident $fma:ident,
       |$a:ident, $b:ident| $unzip:expr,
       |$mask:ident| $native_mask:expr, |$at:ident, $value:ident| $load:expr, $store:expr;)+) => {$(
        #[cfg(target_arch = "x86_64")]
        #[derive(Clone, Copy)]
        #[repr(transparent)]
        struct $name($register);

        #[cfg(target_arch = "x86_64")]
        impl Vector for $name {
            type Item = $item;

            #[inline(always)]
            fn splat(value: $item) -> Self {
                // SAFETY: `dispatch` has found the instructions.
                Self(unsafe { $splat(value) })
            }

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                // SAFETY: likewise.
                Self(unsafe { $add(self.0, other.0) })
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                // SAFETY: likewise.
                Self(unsafe { $mul(self.0, other.0) })
            }

            #[inline(always)]
            fn mul_add(self, factor: Self, term: Self) -> Self {
                // SAFETY: likewise.
                Self(unsafe { $fma(self.0, factor.0, term.0) })
            }

            #[inline(always)]
            fn unzip(self, other: Self) -> [Self; 2] {
                let ($a, $b) = (self.0, other.0);
                // SAFETY: likewise.
                let [even, odd] = unsafe { $unzip };
                [Self(even), Self(odd)]
            }

            #[inline(always)]
            unsafe fn load_masked($at: *const $item, $mask: u32) -> Self {
                // SAFETY: likewise, and the caller vouches for the lanes that are read.
                Self(unsafe {
                    let $mask = $native_mask;
                    $load
                })
            }

            #[inline(always)]
            unsafe fn store_masked(self, $at: *mut $item, $mask: u32) {
                // SAFETY: likewise, for those that are written.
                unsafe {
                    let ($mask, $value) = ($native_mask, self.0);
                    $store
                }
            }
        }
    )+};
}

registers! {
    F32x16(__m512) of f32: _mm512_set1_ps _mm512_add_ps _mm512_mul_ps _mm512_fmadd_ps,
        |a, b| {
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            [_mm512_permutex2var_ps(a, even, b), _mm512_permutex2var_ps(a, odd, b)]
        },
        |mask| mask as u16,
        |at, value| _mm512_maskz_loadu_ps(mask, at), _mm512_mask_storeu_ps(at, mask, value);
    F64x8(__m512d) of f64: _mm512_set1_pd _mm512_add_pd _mm512_mul_pd _mm512_fmadd_pd,
        |a, b| {
            let even = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
            let odd = _mm512_add_epi64(even, _mm512_set1_epi64(1));
            [_mm512_permutex2var_pd(a, even, b), _mm512_permutex2var_pd(a, odd, b)]
        },
        |mask| mask as u8,
        |at, value| _mm512_maskz_loadu_pd(mask, at), _mm512_mask_storeu_pd(at, mask, value);
    // AVX2 shuffles within halves, and takes each lane's mask from its sign bit.
    F32x8(__m256) of f32: _mm256_set1_ps _mm256_add_ps _mm256_mul_ps _mm256_fmadd_ps,
        |a, b| {
            let (low, high) = (_mm256_permute2f128_ps::<0x20>(a, b), _mm256_permute2f128_ps::<0x31>(a, b));
            [_mm256_shuffle_ps::<0x88>(low, high), _mm256_shuffle_ps::<0xdd>(low, high)]
        },
        |mask| _mm256_sllv_epi32(_mm256_set1_epi32(mask as i32), _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24)),
        |at, value| _mm256_maskload_ps(at, mask), _mm256_maskstore_ps(at, mask, value);
    F64x4(__m256d) of f64: _mm256_set1_pd _mm256_add_pd _mm256_mul_pd _mm256_fmadd_pd,
        |a, b| {
            let (low, high) = (_mm256_permute2f128_pd::<0x20>(a, b), _mm256_permute2f128_pd::<0x31>(a, b));
            [_mm256_unpacklo_pd(low, high), _mm256_unpackhi_pd(low, high)]
        },
        |mask| _mm256_sllv_epi64(_mm256_set1_epi64x(mask.into()), _mm256_setr_epi64x(63, 62, 61, 60)),
        |at, value| _mm256_maskload_pd(at, mask), _mm256_maskstore_pd(at, mask, value);
}
