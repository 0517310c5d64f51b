//! What follows a layer's sums, and can share their launch.

use super::{MemoryFormat, OperandFormat};
use th::deferral::Slope;
use th::{Result, Tensor, ops};

th::formulas! {
    ACTIVATE(x; slope): Floats =>
        if x <= 0.0 { if slope == 0.0 { 0.0 } else { x * slope } } else { x }, "activated(x, slope)";
    BIAS_AND_ACTIVATE(x, bias; slope): Floats =>
        if x + bias <= 0.0 { if slope == 0.0 { 0.0 } else { (x + bias) * slope } } else { x + bias },
        "activated(x + bias, slope)";
}

/// A bias, which has size 1 but along the channels, and then an activation.
#[derive(Clone, Copy)]
pub struct Epilogue<'a> {
    pub bias: Option<&'a Tensor>,
    pub slope: Slope,
}

impl Epilogue<'_> {
    pub const NONE: Self = Self { bias: None, slope: Slope::ONE };

    /// Does it in a pass of its own over a result of the bias's rank.
    pub fn apply(self, x: &Tensor) -> Result<()> {
        match self.bias {
            None if self.slope == Slope::ONE => Ok(()),
            None => ops::apply(&ACTIVATE, x, &[x], &[self.slope.0]),
            Some(bias) => {
                let bias =
                    OperandFormat { dtype: x.dtype(), order: MemoryFormat::Any, alignment: 1 }.parameter(bias)?;
                ops::apply(&BIAS_AND_ACTIVATE, x, &[x, &bias.expand(x.sizes())?], &[self.slope.0])
            }
        }
    }
}
