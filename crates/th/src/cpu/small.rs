//! Pointwise ops on a few host elements, where checking and building views would cost more than the op.
#![allow(unsafe_code)]

use crate::formula::{Formula, MAX_INPUTS, Run};
use crate::storage::Span;
use crate::{Kind, Tensor};
use std::sync::Arc;

/// Longer tensors gain nothing, and may be worth threads.
const LONGEST: usize = 1 << 12;

/// Evaluates a formula if all operands are short, contiguous, of one type, and each the output or
/// clear of it. Otherwise it gives `None`, having done nothing: the general path says what is wrong.
#[inline]
pub fn map_small(formula: &Formula, out: &Tensor, inputs: &[&Tensor], scalars: &[f64]) -> Option<()> {
    let (kind, len) = (Kind::host(out.dtype()), out.packed_len()?);
    let plain = formula.output.is_none() && formula.inputs.len() == inputs.len();
    (plain && out.kind() == kind && !out.is_empty() && len <= LONGEST).then_some(())?;
    let locate = |x: &Tensor, span: &Span| Some(span.address(kind.dtype, x.offset(), len)? as *mut u8);
    let target = out.storage()?.write().ok()?;
    let mut run = Run { out: locate(out, &target)?, inputs: [std::ptr::null(); MAX_INPUTS], len, scalars };
    let mut held = [const { None }; MAX_INPUTS];
    for (index, input) in inputs.iter().enumerate() {
        (input.kind() == kind && formula.inputs[index].1.is_none() && !input.is_empty() && input.packed_len()? == len)
            .then_some(())?;
        let span = match Arc::ptr_eq(input.storage()?, out.storage()?) {
            true => &target,
            false => held[index].insert(input.storage()?.read().ok()?),
        };
        run.inputs[index] = locate(input, span)?;
        let gap = run.inputs[index].addr().abs_diff(run.out.addr());
        (gap == 0 || gap >= len * kind.dtype.width()).then_some(())?;
    }
    // SAFETY: each operand has the loop's type and `len` contiguous elements, in a buffer that a span holds.
    unsafe { (formula.cpu)(kind.dtype).ok()?(&run) };
    Some(())
}
