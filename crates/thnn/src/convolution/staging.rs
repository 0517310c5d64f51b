//! Brings a convolution's operands into the type and the order that an algorithm needs.

use super::{Pass, Problem};
use th::{DType, Result, Tensor, ops};

/// How the elements of `[batch, channels, positions]` must lie.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryFormat {
    Any,
    Nchw,
    Nhwc,
}

/// What an algorithm needs of its operands.
#[derive(Clone, Copy)]
pub struct OperandFormat {
    pub dtype: DType,
    pub order: MemoryFormat,
    /// Of the first element, in bytes.
    pub alignment: usize,
}

impl OperandFormat {
    fn is_that_of(self, x: &Tensor) -> Result<bool> {
        let ordered = match self.order {
            MemoryFormat::Any => true,
            MemoryFormat::Nchw => x.is_contiguous(),
            MemoryFormat::Nhwc => x.transpose(1, 2)?.is_contiguous(),
        };
        Ok(ordered && x.dtype() == self.dtype && x.read()?.address().is_multiple_of(self.alignment))
    }

    /// A new tensor in this form, with the sizes and the device of `like`.
    pub fn blank(self, like: &Tensor) -> Result<Tensor> {
        let channels_last = match self.order {
            MemoryFormat::Any => like.strides()[1] == 1,
            order => order == MemoryFormat::Nhwc,
        };
        let turn = |x: &Tensor| if channels_last { x.transpose(1, 2) } else { Ok(x.clone()) };
        turn(&Tensor::new(self.dtype, like.device()?, turn(like)?.sizes())?)
    }

    fn copy_of(self, x: &Tensor) -> Result<Tensor> {
        let copy = self.blank(x)?;
        ops::copy(&copy, x).map(|()| copy)
    }

    /// A weight or a bias in this form. A copy is kept until the original changes.
    pub fn parameter(self, x: &Tensor) -> Result<Tensor> {
        if self.is_that_of(x)? {
            return Ok(x.clone());
        }
        x.packed(("format", self.dtype as usize * 4 + self.order as usize), || self.copy_of(x))
    }

    /// Has `algorithm` do a pass on operands in this form.
    pub fn stage(self, pass: Pass, problem: &Problem, algorithm: impl FnOnce(&Problem) -> Result<()>) -> Result<()> {
        let staged = |x: &Tensor, written_by: Pass| match written_by {
            Pass::Wgrad if pass != Pass::Wgrad => self.parameter(x),
            _ if self.is_that_of(x)? => Ok(x.clone()),
            _ if pass == written_by => self.blank(x),
            _ => self.copy_of(x),
        };
        let (x, w) = (&staged(problem.x, Pass::Dgrad)?, &staged(problem.w, Pass::Wgrad)?);
        let staged = Problem { geometry: problem.geometry, x, w, y: &staged(problem.y, Pass::Fprop)? };
        algorithm(&staged)?;
        ops::copy(problem.result(pass), staged.result(pass))
    }
}
