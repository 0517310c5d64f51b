//! The distributions, and the parameters that they admit.

use crate::{DType, Result, ensure};
use half::f16;

#[derive(Clone, Copy)]
pub enum Distribution {
    /// From `low` to `high`, both included.
    Integers {
        low: i64,
        high: i64,
    },
    Uniform {
        low: f64,
        high: f64,
    },
    Normal {
        mean: f64,
        deviation: f64,
    },
    /// The exponential of a normal sample that has these parameters.
    LogNormal {
        mean: f64,
        deviation: f64,
    },
    Cauchy {
        median: f64,
        scale: f64,
    },
    Exponential {
        rate: f64,
    },
    /// The number of trials up to the first that fails, when each succeeds with probability `p`.
    Geometric {
        p: f64,
    },
    Bernoulli {
        p: f64,
    },
}

impl Distribution {
    pub(super) fn check(self) -> Result<()> {
        match self {
            Self::Integers { low, high } => ensure!(low <= high, "no integer lies from {low} to {high}"),
            Self::Normal { deviation, .. } | Self::LogNormal { deviation, .. } => {
                ensure!(deviation > 0.0, "the standard deviation must be positive, got {deviation}")
            }
            Self::Geometric { p } => ensure!(0.0 < p && p < 1.0, "expected a probability between 0 and 1, got {p}"),
            Self::Bernoulli { p } => ensure!((0.0..=1.0).contains(&p), "a probability lies from 0 to 1, got {p}"),
            Self::Uniform { .. } | Self::Cauchy { .. } | Self::Exponential { .. } => {}
        }
        Ok(())
    }
}

/// The largest value of `dtype` in `[low, high)`, at which uniform samples are capped, or rounding could make them `high`.
pub(super) fn uniform_limit(dtype: DType, low: f64, high: f64) -> f64 {
    let below = match dtype {
        DType::Half => {
            let nearest = f16::from_f64(high);
            let bits =
                if nearest > f16::ZERO { nearest.to_bits() - 1 } else { (nearest.to_bits() | 0x8000).wrapping_add(1) };
            if nearest.to_f64() < high { nearest } else { f16::from_bits(bits) }.to_f64()
        }
        DType::Float => (high as f32).next_down().into(),
        _ => high.next_down(),
    };
    if low <= below { below } else { f64::INFINITY }
}

pub(super) fn check_weight(weight: f64) -> Result<()> {
    ensure!(weight.is_finite() && weight >= 0.0, "invalid multinomial distribution: a weight is {weight}");
    Ok(())
}

pub(super) fn check_classes(needed: usize, possible: usize) -> Result<()> {
    ensure!(needed <= possible, "cannot draw {needed} samples without replacement from {possible} possible classes");
    Ok(())
}
