//! The storage classes. A storage is worked on as the vector that covers it.

use signature::{Library, Output, Shared, Value, args::*, define};
use std::sync::Arc;
use th::{Allocator, DType, Family, Kind, Layout, Place, Result, Sharing, Tensor, ensure, invalid, ops};

pub fn define_allocator(library: &mut Library) {
    define! { library, Family::All; "new"() => Ok(Shared::new(Allocator(|bytes| th::cpu::HOST.allocate(bytes)))); }
}

pub fn define_constructor(library: &mut Library) {
    define! { library, Family::All;
        "new"(kind: Kind, file: Path, shared: bool = false, len: usize = 0, in_shared_memory: bool = false) => {
            ensure!(!kind.cuda, "only a storage on the host can map a file");
            let sharing = if in_shared_memory { Sharing::Memory } else { Sharing::File };
            let sharing = if shared { sharing } else { Sharing::Private };
            th::Storage::mapped(kind.dtype, file, sharing, (len > 0).then_some(len))
        };
        "new"(kind: Kind, allocator: Option<Obj<Allocator>>, len: usize = 0) => allocate(kind, allocator, len);
        "new"(kind: Kind, allocator: Option<Obj<Allocator>>, items: List) => {
            let mut values = Vec::new();
            numbers_into(items, &mut values)?;
            let storage = allocate(kind, allocator, values.len())?;
            ops::copy(&Tensor::whole(&storage)?, &Tensor::from_values(&[values.len()], values)?).map(|()| storage)
        };
        "new"(base: Storage, offset: Position = 0, len: Option<usize>) => base.window(offset, len);
        "new"(kind: Kind, _allocator: Option<Obj<Allocator>>, len: usize, address: usize) =>
            over_pointer(kind, address, len);
    }
}

fn allocate(kind: Kind, allocator: Option<&mut Allocator>, len: usize) -> Result<Arc<th::Storage>> {
    let Some(allocator) = allocator else { return th::Storage::new(kind.dtype, kind.device()?, len) };
    ensure!(!kind.cuda, "only a storage on the host can have an allocator");
    th::Storage::with_allocator(kind.dtype, *allocator, len)
}

#[allow(unsafe_code)]
fn over_pointer(kind: Kind, address: usize, len: usize) -> Result<Arc<th::Storage>> {
    // SAFETY: a script that gives a raw pointer vouches for it, as it does with the FFI.
    unsafe { th::Storage::foreign(kind.dtype, kind.device()?, address, len) }
}

pub fn define_methods(library: &mut Library) {
    define! { library, Family::All;
        "size"(storage: Storage) => Ok(storage.len());
        "__len"(storage: Storage, _again: Any) => Ok(storage.len());
        "resize"(storage: Chain<Storage>, len: usize) => storage.resize(len);
        "fill"(storage: Chain<Storage>, value: f64) => ops::fill(&Tensor::whole(storage)?, value);
        "copy"(storage: Chain<Storage>, source: AnyStorage) =>
            ops::copy(&Tensor::whole(storage)?, &Tensor::whole(source)?);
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

/// A GPU's number in Lua, or 0 for the host.
pub fn device_number(storage: &th::Storage) -> usize {
    if let Place::Cuda(index) = storage.device().place() { index + 1 } else { 0 }
}
