//! The native part of the `loadcaffe` package.

use signature::{Library, Output, args::*, define, library};
use std::sync::LazyLock;
use th::{DType, Family};
use thcaffe::Layer;

pub static FUNCTIONS: LazyLock<Library> = library!(define);

fn define(library: &mut Library) {
    define! { library, Family::All;
        "read"(path: Path, as_doubles: bool) => {
            let layers = thcaffe::read(path, if as_doubles { DType::Double } else { DType::Float })?;
            Ok(layers.into_iter().map(record).collect::<Vec<_>>())
        };
        "discardRandom"(rng: Rng, count: usize) => { rng.discard(count); Ok(()) };
    }
}

fn record(Layer { name, blobs }: Layer) -> Output {
    Output::Record(vec![("name", Output::Text(name)), ("blobs", blobs.into())])
}
