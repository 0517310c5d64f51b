//! What `torch.c` and libluaT need of the C interface, and the rows that C may call.

use crate::{cutorch, torch};
use capi::{linking, registry};
use signature::{Library, Object, Output, Value, args::*, define, library};
use std::os::unix::ffi::OsStringExt;
use std::sync::LazyLock;
use th::{Family, Result, ensure};

pub static FUNCTIONS: LazyLock<Library> = library!(define);
static ROWS: LazyLock<Library> = library!(capi::rows::define, define_rows);

fn libraries() -> Vec<(&'static str, &'static Library)> {
    let files = torch::file::CLASSES.iter().map(|(class, methods)| (class.trim_start_matches("torch."), &**methods));
    [("c", &*ROWS), ("cutorch", &*cutorch::FUNCTIONS)].into_iter().chain(torch::libraries()).chain(files).collect()
}

fn define_rows(library: &mut Library) {
    define! { library, Family::All;
        "freeBytes"() => cutorch::memory::usage(thc::current_card()?).map(|(free, _)| free);
    }
}

fn define(library: &mut Library) {
    define! { library, Family::All;
        "ownPath"() => Ok(Output::Text(linking::own_path()?.into_os_string().into_vec()));
        "defaultGenerator"(globals: signature::Globals) => Ok(globals.generator.clone());
        "connect"(folder: Path) => linking::connect(folder, libraries);
        "isForTheOriginal"(file: Path) => Ok(linking::is_for_the_original(file));
        "address"(value: Any) => Ok(value.object().map(capi::address));
        "expose"(value: Any) => value.object().map(capi::expose).transpose();
        "exposeAt"(address: usize) => capi::expose(&registry::find(address)?);
        "cdata"(value: Any) => cdata(torch::sharing::object_of(value)?);
        "adopt"(address: usize, class: &str) => adopt(address, class);
    }
}

/// Most such pointers go only to THNN, so a Cuda storage stays private until there is C that could read its twin.
fn cdata(object: &Object) -> Result<usize> {
    if object.is_cuda() && linking::has_cuda_extension() { capi::expose(object) } else { Ok(capi::address(object)) }
}

/// Takes over a reference from C, which may retain the object only afterwards.
fn adopt(address: usize, class: &str) -> Result<Output> {
    let found = Value::Object(&registry::find(address)?).type_name();
    ensure!(found == class, "expected a {class} at {address:#x}, got a {found}");
    registry::count(address, -1).map(Output::Object)
}
