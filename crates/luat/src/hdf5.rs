//! The native part of the `hdf5` package.

use signature::{Library, Output, Value, args::*, define, library};
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;
use th::{Family, Kind, Result, invalid};
use thhdf5::{Data, File, Member, Mode, Options, Source};

pub static FUNCTIONS: LazyLock<Library> = library!(define);

fn define(library: &mut Library) {
    define! { library, Family::All;
        "open"(path: Path, mode: &str) => {
            let file = File::open(path, Mode::named(mode)?)?;
            Ok((file.0, Output::Text(file.name()?.into_os_string().into_vec())))
        };
        "close"(file: usize) => File(file).close();
        // True for a group, false for a dataset, and nil for nothing.
        "read"(file: usize, path: &str) => Ok(File(file).member(path)?.map(|member| member == Member::Group));
        "names"(file: usize, path: &str) => File(file).names(path);
        "dataspaceSize"(file: usize, path: &str) =>
            Ok(Output::Numbers(File(file).shape(path)?.into_iter().map(|size| size as f64).collect()));
        "getTensorFactory"(file: usize, path: &str) => Ok(format!("{}Tensor", Kind::host(File(file).dtype(path)?)));
        "all"(file: usize, path: &str) => File(file).read(path, None).map(output);
        "partial"(file: usize, path: &str, bounds: Option<Numbers>) =>
            File(file).read(path, Some(bounds.unwrap_or_default())).map(output);
        "createChild"(file: usize, path: &str) => File(file).create_group(path);
    }
    type Store = fn(File, &str, &Source, Options) -> Result<()>;
    for (name, store) in [("write", File::write as Store), ("append", File::append)] {
        define! { library, Family::All;
            name(file: usize, path: &str, x: AnyTensor, level: usize, chunk: Sizes) =>
                store(File(file), path, &Source::Tensor(x), options(level, chunk));
            name(file: usize, path: &str, text: Bytes, level: usize, chunk: Sizes) =>
                store(File(file), path, &Source::Text(text), options(level, chunk));
            name(file: usize, path: &str, list: List, level: usize, chunk: Sizes) =>
                store(File(file), path, &Source::Texts(texts(list)?), options(level, chunk));
        }
    }
}

/// A level of 0 means no filter.
fn options(level: usize, chunk: &[usize]) -> Options<'_> {
    Options { chunk, deflate: (level > 0).then_some(level as u32) }
}

fn texts<'a>(list: &[Value<'a>]) -> Result<Vec<&'a [u8]>> {
    let text = |item: &Value<'a>| match item {
        Value::Text(text) => Ok(*text),
        other => Err(invalid!("expected a list of strings, and it has a {}", other.type_name())),
    };
    list.iter().map(text).collect()
}

/// A record's names are not known in advance, so it goes as `{names = ..., values = ...}`.
fn output(data: Data) -> Output {
    match data {
        Data::Tensor(tensor) => tensor.into(),
        Data::Text(text) => Output::Text(text),
        Data::List(items) => Output::List(items.into_iter().map(output).collect()),
        Data::Record(fields) => {
            let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().map(|(name, data)| (name, output(data))).unzip();
            Output::Record(vec![("names", names.into()), ("values", values.into())])
        }
    }
}
