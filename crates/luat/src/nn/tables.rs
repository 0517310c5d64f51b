//! The table layers, as one call each, so that a steady pass makes no Lua garbage.

use signature::{Library, Output, Value, args::*, define};
use th::ops::{self, formulas::CMUL};
use th::{Family, Result, Tensor, ensure, invalid};
use thnn::shape;

pub fn define_internal(library: &mut Library) {
    define! { library, Family::All;
        "SplitTable_updateOutput"(last: List, input: In, dim: Position) => match input.rank() {
            1 => input.to_vec().map(Output::Numbers),
            _ => {
                let mut slices = th::reserved(input.size(dim)?)?;
                (0..input.size(dim)?).try_for_each(|index| input.select(dim, index).map(|slice| slices.push(slice)))?;
                Ok(list_of(last, slices))
            },
        };
        "SplitTable_updateGradInput"(input: AnyTensor, grad_output: List, grad_input: Mut, dim: Position) =>
            grad_input.resize(input.sizes()).and_then(|()| stack(grad_input, dim, grad_output));

        "JoinTable_updateOutput"(parts: List, output: Mut, dim: Position, centred: bool = false) =>
            shape::join(output, &Value::tensors(parts)?, dim, centred);
        "splitAs"(last: List, whole: In, parts: List, dim: Position, centred: bool = false) =>
            shape::split(whole, &Value::tensors(parts)?, dim, centred).map(|views| list_of(last, views));
    }
    // The gradient by one of two entries.
    define! { library, CMUL.family;
        "CMulTable_updateGradInput"(entry: In, grad_output: In, grad_entry: Mut, other: In) =>
            ops::map(&CMUL, grad_entry, &[other, grad_output], &[]).and_then(|()| grad_entry.resize(entry.sizes()));
    }
}

/// A list of these views: `last`, the call's first argument, if it holds them already.
fn list_of(last: &[Value], views: Vec<Tensor>) -> Output {
    let is_kept = |(old, new): (&Value, &Tensor)| old.handle().is_some_and(|old| old.header().is_set_to(new));
    if last.len() == views.len() && last.iter().zip(&views).all(is_kept) { Output::Argument(0) } else { views.into() }
}

fn stack(whole: &Tensor, dim: usize, parts: &[Value]) -> Result<()> {
    let count = whole.size(dim)?;
    ensure!(parts.len() >= count, "expected a table of at least {count}, got a table of {}", parts.len());
    parts[..count].iter().enumerate().try_for_each(|(index, part)| {
        let slice = whole.narrow(dim, index, 1)?;
        if let Value::Number(number) = part {
            return ops::fill(&slice, *number);
        }
        let handle =
            part.handle().ok_or_else(|| invalid!("expected a tensor or a number, got {}", part.type_name()))?;
        let source = handle.header().clone();
        ops::copy(&slice, &source)
    })
}
