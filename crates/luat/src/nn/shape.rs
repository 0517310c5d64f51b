//! The layers that reshape, slice and pad, as one call each, so that a steady pass makes no Lua garbage.

use signature::{Library, args::*, define};
use th::{Family, ops};
use thnn::shape;

pub fn define_internal(library: &mut Library) {
    define! { library, Family::All;
        "copyAs"(out: Mut, source: AnyTensor, like: Option<AnyTensor>) =>
            out.resize(like.unwrap_or(source).sizes()).and_then(|()| ops::copy(out, source));
        "zerosAs"(out: Mut, like: AnyTensor) => out.resize(like.sizes()).and_then(|()| ops::fill(out, 0.0));
        "reshapeAs"(out: Mut, source: In, like: AnyTensor) => shape::reshaped(source, like.sizes()).map(|view| *out = view);

        "View_updateOutput"(input: In, output: Mut, sizes: Longs<false>, sample_rank: Option<usize>) =>
            shape::view(input, sizes, sample_rank).map(|view| *output = view);
        "Reshape_updateOutput"(input: In, output: Mut, sizes: Longs<false>, is_batch: Option<bool>) =>
            shape::reshape(input, sizes, is_batch).map(|view| *output = view);

        "Narrow_updateOutput"(input: In, output: Mut, dim: Position, first: Position, len: usize, squeeze: bool) => {
            let part = input.narrow(dim, first, len).and_then(|part| if squeeze { part.squeeze(dim) } else { Ok(part) })?;
            output.resize(part.sizes()).and_then(|()| ops::copy(output, &part))
        };
        "Narrow_updateGradInput"(input: AnyTensor, grad_output: AnyTensor, grad_input: Mut, dim: Position,
                first: Position, len: usize) =>
            grad_input.resize(input.sizes()).and_then(|()| shape::embed(grad_input, &grad_input.narrow(dim, first, len)?, grad_output));

        "SpatialZeroPadding_updateOutput"(input: In, output: Mut, left: i64, right: i64, top: i64, bottom: i64) =>
            shape::zero_pad(output, input, [[top, bottom], [left, right]]);
    }
    define! { library, Family::Numbers;
        "Sum_updateGradInput"(input: AnyTensor, grad_output: In, grad_input: Mut, dim: Position, average: bool) =>
            shape::sum_backward(grad_input, grad_output, input, dim, average);
    }
}
