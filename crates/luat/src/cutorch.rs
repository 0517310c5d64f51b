//! The native part of the `cutorch` package: choosing devices, and the Cuda classes.

use crate::boundary::{self, LENIENT};
use mlua::{Lua, Table};
use signature::{Library, Output, args::*, define, library};
use std::sync::LazyLock;
use th::device::{self, Precision};
use th::{Device, Error, Family, Result, invalid};
use thc::{Gpu, setting};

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
        "getDeviceProperties"(device: Position = device::current()) => properties(card(device)?);
        "getMemoryUsage"(device: Position = device::current()) => memory_usage(card(device)?);
        "getPrecision"() => Ok(Precision::current().name());
        "setPrecision"(mode: &str) => Precision::named(mode).map(Precision::make_current);
    }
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
        None | Some("gpu") => gpus()?,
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

fn gpus() -> Result<Vec<Device>> {
    let advice = "To run CUDA scripts on the CPU instead, set CUTORCH_DEVICE=cpu.";
    let gpus = thc::gpus().map_err(|error| Error::Device(format!("no usable GPU: {error}\n{advice}")))?;
    Ok(gpus.iter().map(|gpu| gpu as Device).collect())
}

/// The card behind a device, or `None` for the stand-in.
fn card(index: usize) -> Result<Option<&'static Gpu>> {
    Ok(if device::accelerator(index)?.is_addressable() { None } else { Some(&thc::gpus()?[index]) })
}

/// Free and total bytes.
fn memory_usage(card: Option<&Gpu>) -> Result<(usize, usize)> {
    card.map_or_else(|| Ok(crate::system::memory()), Gpu::memory_usage)
}

fn properties(card: Option<&Gpu>) -> Result<Output> {
    let (name, (major, minor), processors) = match card {
        Some(gpu) => (gpu.name()?, gpu.capability()?, gpu.multiprocessors()?),
        None => ("CPU stand-in".into(), (0, 0), th::cpu::threads::count()),
    };
    let (free, total) = memory_usage(card)?;
    Ok(Output::Record(vec![
        ("name", name.into()),
        ("major", major.into()),
        ("minor", minor.into()),
        ("multiProcessorCount", processors.into()),
        ("freeGlobalMem", free.into()),
        ("totalGlobalMem", total.into()),
    ]))
}
