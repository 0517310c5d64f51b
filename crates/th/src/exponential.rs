//! `exp` and `tanh` of floats with no branch and no call, so that loops over them vectorise.
//!
//! They use only IEEE arithmetic, unfused, so every processor and every vector width gives the same bits.

/// Adding this rounds a float to a whole number, which then stands in the low bits.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;
/// `ln 2` in two parts; the first is short enough that its multiples are exact.
const LN_2: (f32, f32) = (355.0 / 512.0, (std::f64::consts::LN_2 - 355.0 / 512.0) as f32);

/// `n` and `e^r - 1`, where `x = n ln 2 + r` and `r` is as small as it can be.
#[inline(always)]
fn reduce(x: f32) -> (i32, f32) {
    let shifted = x * std::f32::consts::LOG2_E + ROUNDER;
    let n = shifted - ROUNDER;
    let r = (x - n * LN_2.0) - n * LN_2.1;
    // Taylor's series, in pairs of terms to shorten the chain of dependent operations.
    let square = r * r;
    let pair = |even: f32, odd: f32| even.recip() + r * odd.recip();
    let tail = pair(2.0, 6.0) + square * (pair(24.0, 120.0) + square * pair(720.0, 5040.0));
    (shifted.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32, r + square * tail)
}

#[inline(always)]
fn two_to(n: i32) -> f32 {
    f32::from_bits((n.wrapping_add(127) as u32) << 23)
}

/// Within 1 ulp, subnormal results included.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    let (n, rest) = reduce(x.clamp(-104.0, 89.0));
    // In two steps, since 2^n itself may be out of range.
    (1.0 + rest) * two_to(n >> 1) * two_to(n - (n >> 1))
}

/// Within 3 ulp.
#[inline(always)]
pub fn tanh(x: f32) -> f32 {
    // With m = e^(-2|x|) - 1, which keeps its precision near zero, tanh |x| = -m / (m + 2).
    let (n, rest) = reduce(-2.0 * x.abs().clamp(0.0, 10.0));
    let m = two_to(n) * rest + (two_to(n) - 1.0);
    (m / (m + 2.0)).copysign(x)
}

#[cfg(test)]
mod tests {
    /// The most floats that lie between `ours` and the rounded double result, over a sample of all floats.
    fn worst(ours: fn(f32) -> f32, exact: fn(f64) -> f64) -> u32 {
        let edges = [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, f32::MIN, 88.72, 88.73, -103.9];
        let distance = |x: f32| match (ours(x), exact(x.into()) as f32) {
            (got, want) if got.is_nan() && want.is_nan() => 0,
            (got, want) if !got.is_finite() || !want.is_finite() => u32::from(got != want) * u32::MAX,
            (got, want) => got.to_bits().abs_diff(want.to_bits()),
        };
        (0..=u32::MAX).step_by(251).map(f32::from_bits).chain(edges).map(distance).max().unwrap()
    }

    #[test]
    fn errors_are_as_stated() {
        assert!(worst(super::exp, f64::exp) <= 1);
        assert!(worst(super::tanh, f64::tanh) <= 3);
    }
}
