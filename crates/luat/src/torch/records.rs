//! The records that `torch/objects.lua` builds objects from, and the files that it reads and writes them in.

use super::storage::longs;
use signature::{Library, Output, Shared, Value, args::*, define, library};
use std::sync::{Arc, LazyLock};
use th::file::{Access, File};
use th::t7::{self, Header, Record};
use th::{Family, Layout, Result, Tensor, ensure, invalid};

pub type Open = Obj<File>;

pub static FUNCTIONS: LazyLock<Library> = library!(define_sources, define_records);

fn define_sources(library: &mut Library) {
    define! { library, Family::All;
        "open"(path: Path) => File::open(path, Access::READ).map(Shared::new);
        "replace"(path: Path) => File::replace(path).map(Shared::new);
        "draftPath"(file: Open) =>
            Ok(file.draft_path.clone().map(|path| Output::Text(path.into_os_string().into_encoded_bytes())));
        "over"(bytes: Bytes) => File::holding(bytes, Access::READ).map(Shared::new);
        "over"(storage: AnyStorage) => File::in_memory(storage.clone(), storage.len(), Access::READ).map(Shared::new);
        "recognize"(file: Open) => t7::recognize(file);
        "abandon"(file: Open) => { file.abandon(); Ok(()) };
        "location"(file: Open) => Ok(file.location());
        "isAtEnd"(file: Open) => t7::is_at_end(file);
    }
}

fn define_records(library: &mut Library) {
    define! { library, Family::All;
        // A plain value; or an index, and the tag that says of what.
        "read"(file: Open) => Ok(match t7::read_record(file)? {
            Record::Nil => (Output::Nil, None),
            Record::Number(number) => (number.into(), None),
            Record::Text(text) => (Output::Text(text), None),
            Record::Bool(truth) => (truth.into(), None),
            Record::Reference { tag, index } => (f64::from(index).into(), Some(f64::from(tag))),
        });
        "write"(file: Open, value: Any) => t7::write_record(file, match value {
            Value::Nil => Record::Nil,
            Value::Number(number) => Record::Number(*number),
            Value::Text(text) => Record::Text(text),
            Value::Bool(truth) => Record::Bool(*truth),
            other => return Err(invalid!("a {} is not a plain value", other.type_name())),
        });
        "writeReference"(file: Open, tag: i64, index: i64) =>
            t7::write_record(file, Record::Reference { tag: tag as i32, index: index as i32 });
        "readText"(file: Open) => t7::read_text(file).map(Output::Text);
        "writeText"(file: Open, text: Bytes) => t7::write_text(file, text);
        "readEntries"(file: Open) => t7::read_entries(file);
        "readClass"(file: Open) => t7::read_class(file).map(|(name, version)| (Output::Text(name), version));
        "writeClass"(file: Open, name: Bytes, version: f64) => t7::write_class(file, name, version);

        // Two calls each way, since a call that runs short of memory is made again.
        "readLength"(file: Open, storage: Storage) => t7::read_length(file, storage.kind().dtype);
        "readElements"(file: Open, storage: Storage, len: usize) => t7::read_elements(file, storage, len);
        "writeElements"(file: Open, storage: Storage) => file.write_storage(storage);

        // Lua holds a header while it reads the storage, as the offset, the sizes and the strides in a row.
        "readHeader"(file: Open) => {
            let Header { layout, offset } = Header::read(file)?;
            longs(&[&[offset], layout.sizes(), layout.strides()].concat())
        };
        "attach"(file: Open, tensor: Mut, header: Sizes, storage: Any) =>
            attach(tensor, header, storage).map_err(|error| file.error(format_args!("damaged: {error}")));
        "writeHeader"(file: Open, tensor: In) => Header::write(file, tensor);
    }
}

fn attach(tensor: &mut Tensor, header: &[usize], value: &Value) -> Result<()> {
    let storage: Option<&Arc<th::Storage>> = value.storage();
    ensure!(storage.is_some() || matches!(value, Value::Nil), "a tensor cannot view a {}", value.type_name());
    let (&offset, dims) = header.split_first().ok_or_else(|| invalid!("expected a header"))?;
    let (sizes, strides) = dims.split_at(dims.len() / 2);
    Header { layout: Layout::strided(sizes, strides)?, offset }.attach(tensor, storage)
}
