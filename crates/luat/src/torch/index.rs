//! Picking elements. Positions count from 1; in the `[]` operator and `sub`, negative ones count back from the end.

use signature::{Library, Output, Value, args::*, define};
use th::device::Store::{Add, Replace};
use th::ops::Source::{self, Elements};
use th::{Family, Result, Tensor, ensure, invalid, ops};

pub fn define(library: &mut Library) {
    define! { library, Family::All;
        "__index"(x: In, index: i64) => Selection::all(x).at(index)?.get();
        "__index"(x: In, ranges: List) => Selection::by_table(x, ranges)?.get();
        "__index"(x: In, indices: Longs<false>) => Selection::by_indices(x, indices)?.get();
        "__index"(x: In, mask: Mask) => {
            let mut out = Tensor::empty(x.kind());
            ops::masked_select(&mut out, x, mask).map(|()| out)
        };
        "__newindex"(x: In, index: i64, value: Any) => Selection::all(x).at(index)?.set(value);
        "__newindex"(x: In, ranges: List, value: Any) => Selection::by_table(x, ranges)?.set(value);
        "__newindex"(x: In, indices: Longs<false>, value: Any) => Selection::by_indices(x, indices)?.set(value);
        "__newindex"(x: In, mask: Mask, value: f64) => ops::masked_fill(x, mask, value);
        "__newindex"(x: In, mask: Mask, source: In) => ops::masked_copy(x, mask, source);
        "sub"(x: In, bounds: Longs<true>) => {
            ensure!(bounds.len() % 2 == 0, "expected a first and a last position for each dimension");
            bounds.chunks(2).try_fold(Selection::all(x), |picked, pair| picked.between(pair[0], pair[1])).map(|picked| picked.view)
        };
    }
}

pub fn define_maths(library: &mut Library) {
    define! { library, Family::Numbers;
        "gather"(out: Out, x: In, dim: Position, positions: Indices) => ops::gather(out, x, dim, positions);
        "scatter"(x: Chain<In>, dim: Position, positions: Indices, source: In) =>
            ops::scatter(x, dim, positions, Elements(source), Replace);
        "scatter"(x: Chain<In>, dim: Position, positions: Indices, value: f64) =>
            ops::scatter(x, dim, positions, Source::Value(value), Replace);
        "nonzero"(out: OutIndices, x: In) => ops::nonzero(out, x);
        "maskedCopy"(x: Chain<In>, mask: Mask, source: In) => ops::masked_copy(x, mask, source);
    }
    // Given a tensor to write to, Torch7's versions of these return their last argument, not that tensor.
    define! { library, Family::Numbers;
        "index"(out: Quiet<Mut>, x: In, dim: Position, list: Chain<Indices>) => ops::take_slices(out, x, dim, list);
        "index"(out: Out, x: In, dim: Position, list: Indices) => ops::take_slices(out, x, dim, list);
        "indexCopy"(x: In, dim: Position, list: Indices, source: Chain<In>) =>
            ops::put_slices(x, dim, list, Elements(source), Replace);
        "indexAdd"(x: In, dim: Position, list: Indices, source: Chain<In>) =>
            ops::put_slices(x, dim, list, Elements(source), Add);
        "indexFill"(x: In, dim: Position, list: Indices, value: Chain<f64>) =>
            ops::put_slices(x, dim, list, Source::Value(value), Replace);
        "maskedSelect"(out: Quiet<Mut>, x: In, mask: Chain<Mask>) => ops::masked_select(out, x, mask);
        "maskedSelect"(out: Out, x: In, mask: Mask) => ops::masked_select(out, x, mask);
        "maskedFill"(x: In, mask: Mask, value: Chain<f64>) => ops::masked_fill(x, mask, value);
    }
}

/// What the keys so far have picked.
struct Selection {
    view: Tensor,
    /// The dimension of `view` that the next key is for.
    dim: usize,
    /// Whether every dimension was given a number, so that `view` stands for its one element.
    element: bool,
}

impl Selection {
    fn all(x: &Tensor) -> Self {
        Self { view: x.clone(), dim: 0, element: false }
    }

    fn by_indices(x: &Tensor, indices: &[i64]) -> Result<Self> {
        ensure!(indices.len() == x.rank(), "expected {} indices, got {}", x.rank(), indices.len());
        indices.iter().try_fold(Self::all(x), |picked, &index| picked.at(index))
    }

    fn by_table(x: &Tensor, keys: &[Value]) -> Result<Self> {
        ensure!(keys.len() <= x.rank(), "too many indices: {} for a {}D tensor", keys.len(), x.rank());
        let number = |key: &Value| {
            key.number()
                .map(|n| n as i64)
                .ok_or_else(|| invalid!("expected a number or a range, got a {}", key.type_name()))
        };
        // As in Torch7, the keys end at a nil, and a nil in a range is a bound that was left out.
        keys.iter().take_while(|key| !matches!(key, Value::Nil)).try_fold(Self::all(x), |picked, key| match key {
            Value::List(range) => match &range[..] {
                [] => picked.between(1, -1),
                [Value::Nil, last, ..] => picked.between(1, number(last)?),
                [only] => picked.between(number(only)?, number(only)?),
                [first, last, ..] => picked.between(number(first)?, number(last)?),
            },
            _ => picked.at(number(key)?),
        })
    }

    fn resolve(&self, position: i64) -> Result<usize> {
        ensure!(!self.view.is_empty(), "the tensor is empty");
        let size = self.view.size(self.dim)? as i64;
        let index = if position < 0 { position.saturating_add(size) } else { position - 1 };
        ensure!((0..size).contains(&index), "index {position} out of range, expected 1 to {size}");
        Ok(index as usize)
    }

    fn at(self, position: i64) -> Result<Self> {
        let view = self.view.select(self.dim, self.resolve(position)?)?;
        Ok(Self { view, dim: self.dim, element: self.view.rank() == 1 })
    }

    fn between(self, first: i64, last: i64) -> Result<Self> {
        let (start, end) = (self.resolve(first)?, self.resolve(last)?);
        ensure!(start <= end, "the range from {first} to {last} is empty");
        Ok(Self { view: self.view.narrow(self.dim, start, end - start + 1)?, dim: self.dim + 1, element: false })
    }

    fn get(self) -> Result<Output> {
        Ok(if self.element { self.view.item()?.into() } else { self.view.into() })
    }

    fn set(self, value: &Value) -> Result<()> {
        match (value.number(), value.handle().map(|handle| handle.header().clone())) {
            (Some(number), _) if self.element => self.view.set_item(number),
            (Some(number), _) => ops::fill(&self.view, number),
            (_, Some(source)) => ops::copy(&self.view, &source),
            _ => Err(invalid!("expected a number or a tensor to store, got a {}", value.type_name())),
        }
    }
}
