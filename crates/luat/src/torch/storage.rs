//! The storage classes. A storage is worked on as the vector that covers it.

use super::tensor::device_number;
use signature::{Library, Output, Value, args::*, define};
use std::sync::Arc;
use th::{DType, Family, Kind, Layout, Result, Tensor, device, ensure, invalid, ops};

pub fn define_constructor(library: &mut Library) {
    define! { library, Family::All;
        "new"(kind: Kind, len: usize = 0) => th::Storage::new(kind.dtype, device::for_kind(kind)?, len);
        "new"(kind: Kind, items: List) => {
            let mut values = Vec::new();
            numbers_into(items, &mut values)?;
            holding(kind, &Tensor::from_values(&[values.len()], values)?)
        };
    }
}

pub fn define_methods(library: &mut Library) {
    define! { library, Family::All;
        "size"(storage: Storage) => Ok(storage.len());
        "__len"(storage: Storage, _again: Any) => Ok(storage.len());
        "elementSize"(storage: Storage) => Ok(storage.kind().dtype.width());
        "resize"(storage: Chain<Storage>, len: usize) => storage.resize(len);
        "fill"(storage: Chain<Storage>, value: f64) => ops::fill(&Tensor::whole(storage)?, value);
        "copy"(storage: Chain<Storage>, source: AnyStorage) => ops::copy(&Tensor::whole(storage)?, &Tensor::whole(source)?);
        "totable"(storage: Storage) => Tensor::whole(storage)?.to_vec::<f64>();
        "__index"(storage: Storage, index: Position) => element(storage, index)?.item();
        "__newindex"(storage: Storage, index: Position, value: f64) => element(storage, index)?.set_item(value);
        "__address"(storage: Storage) => Tensor::whole(storage)?.expose();
        "__device"(storage: Storage) => Ok(device_number(storage));
    }
    define! { library, Family::Characters;
        "string"(storage: Storage) => Ok(Output::Text(Tensor::whole(storage)?.to_vec()?));
        "string"(storage: Chain<Storage>, text: Bytes) => {
            let bytes = Tensor::from_values(&[text.len()], text.iter().copied())?;
            storage.resize(text.len())?;
            ops::copy(&Tensor::whole(storage)?, &bytes)
        };
    }
}

fn element(storage: &Arc<th::Storage>, index: usize) -> Result<Tensor> {
    let len = storage.len();
    ensure!(index < len, "index {} out of bounds of a storage of {len}", index.wrapping_add(1) as isize);
    Ok(Tensor::over(storage.clone(), index, Layout::contiguous(&[1])?))
}

/// A new storage with a copy of a tensor's elements.
fn holding(kind: Kind, values: &Tensor) -> Result<Arc<th::Storage>> {
    let storage = th::Storage::new(kind.dtype, device::for_kind(kind)?, values.len())?;
    ops::copy(&Tensor::whole(&storage)?, values).map(|()| storage)
}

/// Sizes or strides as a `torch.LongStorage`.
pub fn longs(values: &[usize]) -> Result<Arc<th::Storage>> {
    let tensor = Tensor::from_values(&[values.len()], values.iter().map(|&value| value as i64))?;
    tensor.storage().cloned().map_or_else(|| th::Storage::new(DType::Long, th::cpu::HOST, 0), Ok)
}

pub fn numbers_into(items: &[Value], values: &mut Vec<f64>) -> Result<()> {
    for item in items {
        values
            .push(item.number().ok_or_else(|| invalid!("expected a number in the table, got a {}", item.type_name()))?);
    }
    Ok(())
}
