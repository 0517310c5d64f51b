//! Queues the usual pointwise op on Cuda tensors, which needs no format chosen, no order worked out and no operand
//! copied. For a short op, the general way through a [`Recorder`](super::Recorder) takes longer than the card does.

use super::format::Output;
use crate::exec::{self, Draft, Format, Kind, Operand, Region};
use crate::formula::Formula;
use crate::storage::Contents;
use crate::view::MAX_REPEATS;
use crate::{Device, Result, Tensor};
use smallvec::SmallVec;
use std::cell::RefMut;

#[inline(always)]
fn contents(x: &Tensor) -> Option<RefMut<'_, Contents>> {
    x.storage()?.contents()
}

/// The device of a tensor that runs along its rows, if it is all in one value of the plain format.
#[inline(always)]
fn device_if_plain(x: &Tensor) -> Option<Device> {
    let end = x.offset().saturating_add(x.extent());
    let contents = contents(x).filter(|contents| (1..=contents.len()).contains(&end))?;
    let top = contents.top();
    (end <= top.len && top.format.is_plain(x.dtype()) && x.runs_along_rows()).then_some(top.device)
}

/// `out = formula(inputs; scalars)`, for operands that pair and are not empty. `false` means that nothing was done:
/// the general way says what is wrong, if anything is.
pub(super) fn queue_plain(
    formula: &'static Formula,
    output: Output,
    inputs: &[&Tensor],
    scalars: &[f64],
) -> Result<bool> {
    let (Output::Whole(out) | Output::Piece(out)) = output;
    let Some(device) = device_if_plain(out).filter(|_| out.len() < MAX_REPEATS && out.ascends()) else {
        return Ok(false);
    };
    let mut is_in_place = false;
    for input in inputs {
        let shares = input.shares_storage(out);
        let clashes = shares && !input.is_set_to(out) && input.may_overlap(out);
        if clashes || !device_if_plain(input).is_some_and(|own| std::ptr::addr_eq(own, device)) {
            return Ok(false);
        }
        is_in_place |= shares;
    }
    device.check_compiler()?;

    let scalars = match *scalars {
        // Spares a call of `memcpy`.
        [] => SmallVec::new(),
        [only] => SmallVec::from_buf_and_len([only, 0.0], 1),
        _ => SmallVec::from_slice(scalars),
    };
    let read = |x: &&Tensor| {
        let value = contents(x).expect("it is private").top().clone();
        Operand { value, region: Region::merged(x.offset(), x) }
    };
    let draft = Draft::new(device, Kind::Map(formula, scalars), false, inputs.iter().map(read));
    let (mut contents, plain) = (contents(out).expect("it is private"), Format::plain(out.dtype()));
    let is_whole = matches!(output, Output::Whole(_)) && out.starts_its_storage();
    let target = match is_whole && contents.can_overwrite(out.len(), plain, is_in_place) {
        true => contents.overwrite(out.len(), plain, is_in_place),
        false => contents.update(),
    };
    drop(contents);
    exec::push(draft.finish([target].into(), [(0, Region::merged(out.offset(), out))].into()));
    Ok(true)
}
