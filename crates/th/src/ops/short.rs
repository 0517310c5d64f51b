//! Short pointwise ops on the host's contiguous tensors, for which checking and building views would cost more than the op.
#![allow(unsafe_code)]

use crate::Tensor;
use crate::buffer::Span;
use crate::formula::{Formula, MAX_INPUTS, Run};
use std::sync::Arc;

/// A longer op gains nothing, and may be worth threads.
const LONGEST: usize = 1 << 12;

/// Evaluates a formula if all operands are contiguous, of one type, and each the output or clear of it.
/// Otherwise it gives `None`, having done nothing: the general path says what is wrong.
#[inline]
pub fn map_short(formula: &'static Formula, out: &Tensor, inputs: &[&Tensor], scalars: &[f64]) -> Option<()> {
    let kind = Some(out.kind()).filter(|kind| !kind.cuda && formula.output.is_none() && !out.is_empty())?;
    let len = out.contiguous_len().filter(|&len| len <= LONGEST && formula.inputs.len() == inputs.len())?;
    let locate = |x: &Tensor, span: &Span| Some(span.address(kind.dtype, x.offset(), len)? as *mut u8);
    let target = out.storage()?.write(0).ok()?;
    let mut run = Run { out: locate(out, &target)?, inputs: [std::ptr::null(); MAX_INPUTS], len, scalars };
    let mut held = [const { None }; MAX_INPUTS];
    for (index, input) in inputs.iter().enumerate() {
        (input.kind() == kind
            && formula.inputs[index].1.is_none()
            && !input.is_empty()
            && input.contiguous_len()? == len)
            .then_some(())?;
        let span = match Arc::ptr_eq(input.storage()?, out.storage()?) {
            true => &target,
            false => held[index].insert(input.storage()?.read(0).ok()?),
        };
        run.inputs[index] = locate(input, span)?;
        let gap = run.inputs[index].addr().abs_diff(run.out.addr());
        (gap == 0 || gap >= len * kind.dtype.width()).then_some(())?;
    }
    // SAFETY: each operand has this type and `len` contiguous elements, in a host buffer that a span holds.
    (formula.cpu)(kind.dtype).ok().map(|each| unsafe { each(&run) })
}
