//! The file classes.

use super::records::{self, Open};
use crate::boundary::{self, Class, Exports, LENIENT};
use mlua::{Lua, Table};
use signature::{Library, Output, Shared, args::*, define, library};
use std::io::SeekFrom;
use std::sync::LazyLock;
use th::file::{Access, File};
use th::{DType, Element, Family, Kind, Result, Tensor, cpu, ensure, invalid, with_dtype};

type Chained = Chain<Open>;
type Setter = fn(&mut File);
type Question = fn(&File) -> bool;

const BIG_ENDIAN: bool = cfg!(target_endian = "big");

pub static CLASSES: [(&str, LazyLock<Library>); 4] = [
    ("torch.File", library!(define_file, define_numbers)),
    ("torch.DiskFile", library!(define_disk_file, define_long_size)),
    ("torch.MemoryFile", library!(define_memory_file, define_long_size)),
    ("torch.PipeFile", library!(define_pipe_file)),
];

pub fn open(lua: &Lua) -> mlua::Result<Table> {
    let classes = lua.create_table()?;
    for (name, methods) in &CLASSES {
        Exports::new(lua, methods, LENIENT)?.store(&boundary::metatable(lua, &classes, Class::Named(name))?, None)?;
    }
    lua.create_table_from([("classes", classes), ("records", boundary::functions(lua, &records::FUNCTIONS, LENIENT)?)])
}

fn define_file(library: &mut Library) {
    let setters: [(_, Setter); 7] = [
        ("ascii", |file| file.encoding.binary = false),
        ("binary", |file| file.encoding.binary = true),
        ("autoSpacing", |file| file.encoding.spaced = true),
        ("noAutoSpacing", |file| file.encoding.spaced = false),
        ("quiet", |file| file.quiet = true),
        ("pedantic", |file| file.quiet = false),
        ("clearError", |file| file.failed = false),
    ];
    let questions: [(_, Question); 6] = [
        ("isBinary", |file| file.encoding.binary),
        ("isAutoSpacing", |file| file.encoding.spaced),
        ("isQuiet", |file| file.quiet),
        ("hasError", |file| file.failed),
        ("isReadable", |file| file.access().read),
        ("isWritable", |file| file.access().write),
    ];
    for (name, set) in setters {
        define! { library, Family::All; name(file: Chained) => { set(file); Ok(()) }; }
    }
    for (name, ask) in questions {
        define! { library, Family::All; name(file: Open) => Ok(ask(file)); }
    }
    define! { library, Family::All;
        "new"() => Err::<(), _>(invalid!("torch.File is abstract: make a DiskFile, a MemoryFile or a PipeFile"));
        "position"(file: Open) => Ok(file.position()? as f64 + 1.0);
        "seek"(file: Chained, position: i64) => {
            ensure!(position >= 1, "expected a position of at least 1, got {position}");
            file.seek(SeekFrom::Start(position as u64 - 1))
        };
        "seekEnd"(file: Chained) => file.seek(SeekFrom::End(0));
        "synchronize"(file: Chained) => file.flush();
        "close"(file: Chained) => file.close();
        "writeString"(file: Open, text: Bytes) => file.write_raw(text);
        "writeString"(file: Open, number: f64) => file.write_raw(number.to_string().as_bytes());
        "readString"(file: Open, format: &str) => Ok(Output::Text(match format.get(..2) {
            Some("*l") => file.read_line()?,
            Some("*a") => file.read_rest()?,
            _ => return Err(invalid!("expected the format '*l' or '*a', got '{format}'")),
        }));
    }
}

fn define_numbers(library: &mut Library) {
    for (dtype, read, write) in [
        (DType::Byte, "readByte", "writeByte"),
        (DType::Char, "readChar", "writeChar"),
        (DType::Short, "readShort", "writeShort"),
        (DType::Int, "readInt", "writeInt"),
        (DType::Long, "readLong", "writeLong"),
        (DType::Half, "readHalf", "writeHalf"),
        (DType::Float, "readFloat", "writeFloat"),
        (DType::Double, "readDouble", "writeDouble"),
    ] {
        let check = move |storage: &th::Storage| {
            let (wanted, got) = (Kind::host(dtype), storage.kind());
            ensure!(got.dtype == dtype, "expected a {wanted}Storage, got a {got}Storage");
            Ok(())
        };
        define! { library, Family::All;
            read(file: Open, into: AnyStorage) => check(into).and_then(|()| file.read_storage(into));
            read(file: Open, count: usize) => {
                let storage = th::Storage::new(dtype, cpu::HOST, count)?;
                storage.resize(file.read_storage(&storage)?).map(|()| storage)
            };
            read(file: Open) => with_dtype!(All, dtype, T => file.read_one().map(<T as Element>::to_f64));
            write(file: Open, values: AnyStorage) => check(values).and_then(|()| file.write_storage(values));
            write(file: Open, value: f64) =>
                with_dtype!(All, dtype, T => file.write(&[<T as Element>::from_f64(value)]));
        }
    }
}

/// A quiet constructor gives nil for a file that it cannot open.
fn opened(file: Result<File>, quiet: bool) -> Result<Option<Shared>> {
    match file {
        Ok(mut file) => {
            file.quiet = quiet;
            Ok(Some(Shared::new(file)))
        }
        Err(_) if quiet => Ok(None),
        Err(error) => Err(error),
    }
}

fn define_disk_file(library: &mut Library) {
    define! { library, Family::All;
        "new"(path: Path, mode: &str = "r", quiet: bool = false) =>
            opened(File::open(path, Access::named(mode)?), quiet);
        "isBigEndianCPU"() => Ok(BIG_ENDIAN);
        "isLittleEndianCPU"() => Ok(!BIG_ENDIAN);
        "noBuffer"(file: Chained) => file.unbuffer();
    }
    for (name, swapped) in
        [("nativeEndianEncoding", false), ("littleEndianEncoding", BIG_ENDIAN), ("bigEndianEncoding", !BIG_ENDIAN)]
    {
        define! { library, Family::All; name(file: Chained) => { file.encoding.swapped = swapped; Ok(()) }; }
    }
}

fn define_pipe_file(library: &mut Library) {
    define! { library, Family::All;
        "new"(command: Path, mode: &str = "r", quiet: bool = false) =>
            opened(File::pipe(command.as_os_str(), Access::named(mode)?), quiet);
    }
}

fn define_memory_file(library: &mut Library) {
    define! { library, Family::All;
        "new"(storage: AnyStorage, mode: &str = "rw") => {
            let len = storage.len().saturating_sub(1);
            let ends_in_zero = !storage.is_empty() && Tensor::whole(storage)?.narrow(0, len, 1)?.item()? == 0.0;
            ensure!(ends_in_zero, "the storage must be terminated by a zero");
            File::in_memory(storage.clone(), len, Access::named(mode)?).map(Shared::new)
        };
        "new"(mode: &str = "rw") => File::holding(&[], Access::named(mode)?).map(Shared::new);
        "storage"(file: Open) => file.storage();
    }
}

fn define_long_size(library: &mut Library) {
    define! { library, Family::All;
        "longSize"(file: Chained, bytes: usize = 0) => {
            ensure!(matches!(bytes, 0 | 4 | 8), "expected a size of 0, 4 or 8, got {bytes}");
            file.encoding.short_longs = bytes == 4;
            Ok(())
        };
    }
}
