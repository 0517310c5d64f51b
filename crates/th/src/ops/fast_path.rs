//! Queues the usual pointwise ops on Cuda tensors, whose formats and order are evident and whose operands need no copy.
//! For a short op, the general way through a [`Recorder`](super::Recorder) takes longer than the card does.

use super::format::{Output, allows_narrow_result};
use crate::context::Precision;
use crate::exec::{self, Draft, Format, Kind, Operand, Region, Value};
use crate::formula::Formula;
use crate::storage::Contents;
use crate::view::MAX_REPEATS;
use crate::{DType, Device, Layout, Result, Tensor};
use smallvec::SmallVec;
use std::cell::RefMut;

/// `out = formula(inputs; scalars)`, for operands that pair and are not empty.
#[derive(Clone, Copy)]
struct Map<'a> {
    formula: &'static Formula,
    out: &'a Tensor,
    inputs: &'a [&'a Tensor],
    scalars: &'a [f64],
}

/// `false` means that nothing was done: the general way says what is wrong, if anything is.
pub(super) fn try_queue(
    formula: &'static Formula,
    output: Output,
    inputs: &[&Tensor],
    scalars: &[f64],
) -> Result<bool> {
    let (Output::Whole(out) | Output::Piece(out)) = output;
    let (map, is_whole) = (Map { formula, out, inputs, scalars }, matches!(output, Output::Whole(_)));
    let Some(device) =
        out.storage().filter(|_| out.is_private() && out.len() < MAX_REPEATS).map(|storage| storage.device())
    else {
        return Ok(false);
    };
    let is_plain = |x: &Tensor, value: &Value| value.format.is_plain(x.dtype()) && x.runs_along_rows();
    if out.ascends() && with_value(out, |value| is_plain(out, value)) && map.all_inputs(device, is_plain) {
        let region = |x: &Tensor| Region::merged(x.offset(), x);
        return map.queue(device, Format::plain(out.dtype()), is_whole && out.starts_its_storage(), region);
    }
    if is_whole { map.try_nhwc(device) } else { Ok(false) }
}

#[inline(always)]
fn contents(x: &Tensor) -> Option<RefMut<'_, Contents>> {
    x.storage()?.contents()
}

/// Whether one value has all of a tensor, and passes a test.
#[inline(always)]
fn with_value(x: &Tensor, test: impl FnOnce(&Value) -> bool) -> bool {
    let end = x.offset().saturating_add(x.extent());
    contents(x).is_some_and(|contents| {
        (1..=contents.len()).contains(&end) && end <= contents.top().len && test(contents.top())
    })
}

impl Map<'_> {
    /// Whether each input is on the device, is `out` or clear of it, and passes a test with its value.
    #[inline(always)]
    fn all_inputs(self, device: Device, mut test: impl FnMut(&Tensor, &Value) -> bool) -> bool {
        for &x in self.inputs {
            if x.clashes_with(self.out)
                || !with_value(x, |value| std::ptr::addr_eq(value.device, device) && test(x, value))
            {
                return false;
            }
        }
        true
    }

    /// For a first input that is all of an NHWC value, and others that are like it or have an element for each channel.
    #[inline(never)]
    fn try_nhwc(self, device: Device) -> Result<bool> {
        let Self { formula, out, inputs, .. } = self;
        let first = inputs.first().map_or(Format::plain(out.dtype()), |first| first.format());
        let Some(dim) = out.channel_dim(first).filter(|_| out.dtype() == DType::Float) else { return Ok(false) };
        let (narrow, mut is_narrow) = (Precision::current().activations(), formula.suits_16_bits);
        let suits = self.all_inputs(device, |x, value| {
            let is_per_channel =
                || x.dims().enumerate().all(|(at, (size, stride))| size == 1 || (stride > 0) == (at == dim));
            is_narrow &= allows_narrow_result(narrow, value.format.dtype, value.depth, !x.is_contiguous());
            x.has_sizes(out.sizes())
                && match x.is_contiguous() {
                    true => x.offset() == 0 && value.format.nhwc == first.nhwc,
                    false => value.format.nhwc.is_none() && is_per_channel(),
                }
        });
        let is_in_bounds = contents(out).is_some_and(|contents| out.len() <= contents.len());
        let format = out.nhwc(dim, if is_narrow { narrow } else { DType::Float });
        let Some(format) = format.filter(|_| suits && is_in_bounds) else { return Ok(false) };

        let (pixels, channels) = (out.len() / out.sizes()[dim], out.sizes()[dim]);
        self.queue(device, format, true, |x| match x.is_contiguous() {
            true => Region::vector(0, x.len()),
            false => Region::new(x.offset(), &Layout::from_fn(2, |at| [(pixels, 0), (channels, x.strides()[dim])][at])),
        })
    }

    /// With `region` to say where each operand is in its value. If `may_overwrite`, `out` can have a value of its own.
    #[inline(always)]
    fn queue(
        self,
        device: Device,
        format: Format,
        may_overwrite: bool,
        region: impl Fn(&Tensor) -> Region,
    ) -> Result<bool> {
        let Self { formula, out, inputs, scalars } = self;
        device.check_compiler()?;
        let scalars = match *scalars {
            // Spares a call of `memcpy`.
            [] => SmallVec::new(),
            [only] => SmallVec::from_buf_and_len([only, 0.0], 1),
            _ => SmallVec::from_slice(scalars),
        };
        let (mut draft, mut is_in_place) =
            (Draft::new(device, Kind::Map(formula, scalars), inputs.len(), false), false);
        for x in inputs {
            draft.read(Operand { value: contents(x).expect("it is private").top().clone(), region: region(x) });
            is_in_place |= x.shares_storage(out);
        }
        let mut contents = contents(out).expect("it is private");
        let target = match may_overwrite && contents.can_overwrite(out.len(), format, is_in_place) {
            true => contents.overwrite(out.len(), format, is_in_place),
            false => contents.update(),
        };
        drop(contents);
        exec::push(draft.finish([target].into(), [(0, region(out))].into()));
        Ok(true)
    }
}
