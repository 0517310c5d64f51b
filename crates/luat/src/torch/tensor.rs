//! Making tensors, asking about their layout, and viewing them.

use super::storage::{device_number, longs, numbers_into};
use signature::{Instance, Library, Output, Shared, Value, args::*, define};
use std::sync::Arc;
use th::{Dims, Family, Kind, Layout, Result, Tensor, ensure, invalid, ops};

/// The longest array that LuaJIT's tables hold.
const MAX_TABLE_LEN: usize = 1 << 27;

/// Keeps a tensor's memory alive while Lua has a pointer to it, whatever becomes of the storage.
pub struct Pin {
    _view: th::ViewMut,
}

impl Instance for Pin {
    const CLASS: &'static str = "torch.Pin";
}

pub fn define_constructor(library: &mut Library) {
    define! { library, Family::All;
        "new"(kind: Kind) => Ok(Tensor::empty(kind));
        "new"(alias: In) => Ok(alias.clone());
        "new"(kind: Kind, values: List) => from_table(kind, values);
        "new"(storage: Storage, offset: Position = 0, sizes: Option<Longs<false>>, strides: Option<Longs<false>>) =>
            over(storage, offset, sizes, strides);
        "new"(storage: Storage, offset: Position, sizes_and_strides: Longs<true>) =>
            over_pairs(storage, offset, sizes_and_strides);
        "new"(kind: Kind, sizes: Longs<true>, strides: Option<Longs<false>>) => {
            let mut tensor = Tensor::empty(kind);
            tensor.relay(as_layout(sizes, strides)?).map(|()| tensor)
        };
    }
}

pub fn define_methods(library: &mut Library) {
    for name in ["dim", "nDimension"] {
        define! { library, Family::All; name(x: In) => Ok(x.rank()); }
    }
    define! { library, Family::All;
        "nElement"(x: In) => Ok(x.len());
        "size"(x: In, dim: Position) => x.size(dim);
        "size"(x: In) => longs(x.sizes());
        "__len"(x: In, _again: Any) => longs(x.sizes());
        "stride"(x: In, dim: Position) => x.size(dim).map(|_| x.strides()[dim]);
        "stride"(x: In) => longs(x.strides());
        "storage"(x: In) => Ok(x.storage().cloned());
        "storageOffset"(x: In) => Ok(x.offset() + 1);
        "isContiguous"(x: In) => Ok(x.is_contiguous());
        "isSameSizeAs"(x: In, other: AnyTensor) => Ok(x.sizes() == other.sizes());
        "isSize"(x: In, sizes: Sizes) => Ok(x.sizes() == sizes);
        "isSetTo"(x: In, other: In) => Ok(x.is_set_to(other));
        "__address"(x: In) => x.expose();
        "__pin"(x: In) => x.write().map(|view| (view.address(), Shared::new(Pin { _view: view })));
        "__device"(x: In) => Ok(x.storage().map_or(0, |storage| device_number(storage)));

        "set"(x: Mut, alias: In) => replace(x, Ok(alias.clone()));
        "set"(x: Mut, storage: Storage, offset: Position = 0, sizes: Option<Longs<false>>, strides: Option<Longs<false>>) =>
            replace(x, over(storage, offset, sizes, strides));
        "set"(x: Mut, storage: Storage, offset: Position, sizes_and_strides: Longs<true>) =>
            replace(x, over_pairs(storage, offset, sizes_and_strides));
        "set"(x: Mut, nothing: Any) => {
            ensure!(matches!(nothing, Value::Nil), "expected a {0}Tensor or a {0}Storage, got a {1}", x.kind(), nothing.type_name());
            replace(x, Ok(Tensor::empty(x.kind())))
        };
        "resize"(x: Mut, sizes: Longs<false>, strides: Longs<false>) => x.relay(as_layout(sizes, Some(strides))?);
        "resize"(x: Mut, sizes: Sizes) => x.resize(sizes);
        "resizeAs"(x: Mut, other: In) => x.resize(other.sizes());
        "copy"(x: Chain<In>, source: AnyTensor) => ops::copy(x, source);
        "copyAsync"(x: Chain<In>, source: AnyTensor) => ops::start_copy(x, source);
        "clone"(x: In) => x.converted(x.dtype(), x.kind().device()?);
        "contiguous"(x: In) => Ok(if x.is_contiguous() { Output::Argument(0) } else { x.duplicate()?.into() });

        "narrow"(x: In, dim: Position, first: Position, len: usize) => x.narrow(dim, first, len);
        // Of a vector, Torch7 gave the element whichever dimension was named.
        "select"(x: In, dim: Position, index: Position) =>
            Ok(if x.rank() == 1 { Output::from(x.select(0, index)?.item()?) } else { x.select(dim, index)?.into() });
        "transpose"(x: In, a: Position, b: Position) => x.transpose(a, b);
        "t"(x: In) => {
            ensure!(x.rank() == 2, "expected a 2D tensor, got {}", x.shape());
            x.transpose(0, 1)
        };
        "unfold"(x: In, dim: Position, len: usize, step: usize) => x.unfold(dim, len, step);
    }
}

pub fn define_views(library: &mut Library) {
    define! { library, Family::All;
        "view"(out: Out, x: In, sizes: Longs<true>) => replace(out, x.view(&infer(sizes, x.len())?));
        "viewAs"(out: Out, x: In, like: AnyTensor) => replace(out, x.view(like.sizes()));
        "expand"(out: Out, x: In, sizes: Sizes) => replace(out, x.expand(sizes));
        "expandAs"(out: Out, x: In, like: AnyTensor) => replace(out, x.expand(like.sizes()));
        "permute"(x: In, order: Sizes) => x.permute(&order.iter().map(|dim| dim.wrapping_sub(1)).collect::<Dims>());
        "squeeze"(x: In) => Ok(if x.len() == 1 { Output::from(x.item()?) } else { x.squeeze_all()?.into() });
        "squeeze"(x: In, dim: Position) => {
            let squeezed = x.squeeze(dim)?;
            Ok(if x.sizes() == [1] { Output::from(x.item()?) } else { squeezed.into() })
        };
        "squeeze"(out: Mut, x: In, dim: Option<Position>) =>
            replace(out, dim.map_or_else(|| x.squeeze_all(), |dim| x.squeeze(dim)));
        "reshape"(out: Out, x: In, sizes: Sizes) => ops::reshape(out, x, sizes);
        "repeatTensor"(out: Out, x: In, counts: Sizes) => ops::repeat(out, x, counts);
        "totable"(x: In) => totable(x);
        "totable"(storage: Storage) => totable(&Tensor::whole(storage)?);
        "numel"(x: In) => Ok(x.len());
    }
}

fn replace(x: &mut Tensor, with: Result<Tensor>) -> Result<()> {
    with.map(|tensor| *x = tensor)
}

/// A view of a storage, which grows if it is too small. Without sizes, it has all from `offset` on.
fn over(storage: &Arc<th::Storage>, offset: usize, sizes: Option<&[i64]>, strides: Option<&[i64]>) -> Result<Tensor> {
    ensure!(offset <= isize::MAX as usize, "the storage offset must be at least 1");
    let rest = [storage.len().saturating_sub(offset) as i64];
    let mut tensor = Tensor::over(storage.clone(), offset, Layout::default());
    tensor.relay(as_layout(sizes.unwrap_or(&rest), strides)?).map(|()| tensor)
}

/// Like [`over`], given a size and a stride for each dimension in turn; the last stride may be missing.
fn over_pairs(storage: &Arc<th::Storage>, offset: usize, pairs: &[i64]) -> Result<Tensor> {
    let (sizes, strides): (Vec<_>, Vec<_>) = pairs.chunks(2).map(|pair| (pair[0], *pair.get(1).unwrap_or(&-1))).unzip();
    over(storage, offset, Some(&sizes), Some(&strides))
}

/// Sizes in which one may be -1, for whatever makes `len` elements.
fn infer(sizes: &[i64], len: usize) -> Result<Dims> {
    let mut dims = as_sizes(sizes);
    if let Some(open) = sizes.iter().position(|&size| size == -1) {
        ensure!(!sizes[open + 1..].contains(&-1), "only one size can be -1");
        dims[open] = 1;
        dims[open] = (len / dims.iter().fold(1usize, |all, &size| all.saturating_mul(size)).max(1)).max(len.min(1));
    }
    Ok(dims)
}

fn from_table(kind: Kind, rows: &[Value]) -> Result<Tensor> {
    fn flatten(items: &[Value], sizes: &[usize], values: &mut Vec<f64>) -> Result<()> {
        ensure!(
            items.len() == sizes[0],
            "invalid tensor definition: a row has {} entries, not {}",
            items.len(),
            sizes[0]
        );
        if sizes.len() == 1 {
            return numbers_into(items, values);
        }
        items.iter().try_for_each(|item| match item {
            Value::List(row) => flatten(row, &sizes[1..], values),
            other => Err(invalid!("invalid tensor definition: expected a table, got a {}", other.type_name())),
        })
    }
    let levels =
        std::iter::successors(
            Some(rows),
            |level| if let Some(Value::List(next)) = level.first() { Some(next) } else { None },
        );
    let sizes: Dims = levels.map(<[_]>::len).collect();
    let mut values = Vec::new();
    flatten(rows, &sizes, &mut values)?;
    if values.is_empty() {
        return Ok(Tensor::empty(kind));
    }
    Tensor::from_values(&sizes, values)?.converted(kind.dtype, kind.device()?)
}

pub fn totable(x: &Tensor) -> Result<Output> {
    fn nest(values: &[f64], sizes: &[usize]) -> Result<Output> {
        if sizes.len() == 1 {
            let mut row = th::reserved(values.len())?;
            row.extend_from_slice(values);
            return Ok(Output::Numbers(row));
        }
        let mut items = th::reserved(sizes[0])?;
        for part in values.chunks(values.len() / sizes[0]) {
            items.push(nest(part, &sizes[1..])?);
        }
        Ok(Output::List(items))
    }
    ensure!(x.len() <= MAX_TABLE_LEN, "a {} tensor is too large for a table", x.shape());
    if x.is_empty() { Ok(Output::List(Vec::new())) } else { nest(&x.to_vec()?, x.sizes()) }
}
