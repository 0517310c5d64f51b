//! The native part of the `cutorch` package: choosing devices, and the Cuda classes.

use crate::boundary::{self, LENIENT};
use mlua::{Lua, Table};
use signature::{Library, args::*, define, library};
use std::sync::LazyLock;
use th::device::{self, Precision};
use th::{Family, Result, invalid};

/// The most devices that the stand-in poses as.
const MAX_STAND_INS: usize = 64;

static FUNCTIONS: LazyLock<Library> = library!(define);

pub fn open(lua: &Lua) -> mlua::Result<Table> {
    let functions = boundary::functions(lua, &FUNCTIONS, LENIENT)?;
    lua.create_table_from([("functions", functions), ("classes", crate::torch::classes(lua, true)?)])
}

fn define(library: &mut Library) {
    define! { library, Family::All;
        "init"() => init();
        "isStandIn"() => Ok(device::accelerator(0)?.is_addressable());
        "getDeviceCount"() => Ok(device::accelerators().len());
        "getDevice"() => Ok(device::current() + 1);
        "setDevice"(device: Position) => device::set_current(device);
        "synchronize"() => device::accelerator(device::current())?.synchronize();
        "synchronizeAll"() => device::accelerators().iter().try_for_each(|device| device.synchronize());
        "getPrecision"() => Ok(Precision::current().name());
        "setPrecision"(mode: &str) => Precision::named(mode).map(Precision::make_current);
    }
}

fn setting(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Finds the devices, once in a process. Returns whether this call did.
fn init() -> Result<bool> {
    if !device::accelerators().is_empty() {
        return Ok(false);
    }
    if let Some(mode) = setting("CUTORCH_PRECISION") {
        Precision::named(&mode).map_err(|error| invalid!("CUTORCH_PRECISION: {error}"))?.make_current();
    }
    device::install(match setting("CUTORCH_DEVICE").as_deref() {
        None | Some("gpu") => Vec::new(),
        Some("cpu") => th::cpu::stand_ins(1),
        Some(other) => {
            let count = other.strip_prefix("cpu:").and_then(|count| count.parse().ok());
            th::cpu::stand_ins(count.filter(|count| (1..=MAX_STAND_INS).contains(count)).ok_or_else(|| {
                invalid!(
                    "CUTORCH_DEVICE is '{other}', expected 'gpu', 'cpu', or 'cpu:N' with N from 1 to {MAX_STAND_INS}"
                )
            })?)
        }
    });
    Ok(true)
}
