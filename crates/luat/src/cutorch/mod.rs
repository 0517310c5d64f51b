//! The native part of the `cutorch` package: the Cuda classes, and the devices behind them.
//!
//! Where a function has no card to ask, it does what is true of the CPU stand-in.

pub mod memory;
mod random;
mod streams;

use crate::boundary::{self, Class, Exports, FUNCTION, LENIENT};
use mlua::{Lua, Table};
use signature::{Instance, Library, Output, args::*, define, library};
use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};
use th::context::{self, Precision};
use th::device;
use th::exec::synchronize;
use th::{Device, Error, Family, Result, ensure, invalid, lock};
use thc::{Gpu, card, setting};

/// The most devices that the stand-in poses as.
const MAX_STAND_INS: usize = 64;

pub static FUNCTIONS: LazyLock<Library> = library!(define, memory::define, random::define, streams::define);
static EVENT_METHODS: LazyLock<Library> = library!(streams::define_event);

pub fn open(lua: &Lua) -> mlua::Result<Table> {
    let (functions, classes) = (boundary::functions(lua, &FUNCTIONS, LENIENT)?, crate::torch::classes(lua, true)?);
    let event = boundary::metatable(lua, &classes, Class::Named(streams::Event::CLASS))?;
    Exports::new(lua, &EVENT_METHODS, FUNCTION)?.store(&event, None)?;
    lua.create_table_from([("functions", functions), ("classes", classes)])
}

fn define(library: &mut Library) {
    define! { library, Family::All;
        "init"() => init();
        "isStandIn"() => Ok(card(0)?.is_none());
        "getDeviceCount"() => Ok(device::accelerators().len());
        "getDevice"() => Ok(device::current() + 1);
        "setDevice"(device: Position) => device::set_current(device);
        "getDeviceProperties"(device: Position = device::current()) => properties(thc::flushed_card(device)?);
        "getDriverVersion"() => Ok(card(0)?.map_or(0, Gpu::driver_version));
        "getRuntimeVersion"() => card(0)?.map_or(Ok(0), |_| thc::managed::runtime_version());
        "synchronize"() => synchronize(device::accelerator(device::current())?);
        "synchronizeAll"() => device::accelerators().iter().copied().try_for_each(synchronize);
        "getPrecision"() => Ok(Precision::current().name());
        "setPrecision"(mode: &str) => set_precision(device::accelerators(), mode);
        "getDeterministic"() => Ok(context::is_deterministic());
        "setDeterministic"(on: bool) => { context::set_deterministic(on); Ok(()) };

        "getPeerToPeerAccess"(device: Position, other: Position) => reaches(device, other);
        "setPeerToPeerAccess"(device: Position, other: Position, on: bool) => set_reach(device, other, on);
        "getKernelPeerToPeerAccess"() => Ok(device::allows_mixing());
        "setKernelPeerToPeerAccess"(on: bool) => {
            device::allow_mixing(on.then_some(|from, to| reaches(from, to).unwrap_or(false)));
            // A kernel could otherwise read another card's memory before that card has caught up.
            device::accelerators().iter().copied().try_for_each(synchronize)
        };
    }
}

/// Finds the devices, once in a process. Returns whether this call did.
fn init() -> Result<bool> {
    if !device::accelerators().is_empty() {
        return Ok(false);
    }
    let devices = match setting("CUTORCH_DEVICE").as_deref() {
        None | Some("gpu") => gpus()?,
        Some("cpu") => stand_ins(1)?,
        Some(other) => {
            let count = other.strip_prefix("cpu:").and_then(|count| count.parse().ok());
            let forms = format!("'gpu', 'cpu', or 'cpu:N' with N from 1 to {MAX_STAND_INS}");
            let count = count.filter(|count| (1..=MAX_STAND_INS).contains(count));
            stand_ins(count.ok_or_else(|| invalid!("CUTORCH_DEVICE is '{other}', expected {forms}"))?)?
        }
    };
    if let Some(mode) = setting("CUTORCH_PRECISION") {
        set_precision(&devices, &mode).map_err(|error| invalid!("CUTORCH_PRECISION: {error}"))?;
    }
    context::set_deterministic(th::switch("CUTORCH_DETERMINISTIC"));
    device::install(devices);
    Ok(true)
}

fn set_precision(devices: &[Device], mode: &str) -> Result<()> {
    let precision = Precision::named(mode)?;
    for gpu in devices.iter().copied().filter_map(Gpu::of).filter(|_| precision == Precision::Bf16) {
        let capability @ (major, minor) = gpu.capability()?;
        ensure!(
            capability >= (8, 0),
            "bf16 needs compute capability 8.0, and GPU {} has {major}.{minor}: use 'fp16'",
            gpu.index + 1
        );
    }
    precision.make_current();
    Ok(())
}

fn gpus() -> Result<Vec<Device>> {
    let advice = "To run CUDA scripts on the CPU instead, set CUTORCH_DEVICE=cpu.";
    let gpus = thc::gpus().map_err(|error| Error::Device(format!("no usable GPU: {error}\n{advice}")))?;
    Ok(gpus.iter().map(|gpu| gpu as Device).collect())
}

fn stand_ins(count: usize) -> Result<Vec<Device>> {
    Ok(th::cpu::stand_ins(count, thc::memory_limit()?))
}

fn properties(card: Option<&Gpu>) -> Result<Output> {
    let name = card.map_or(Ok("CPU stand-in".into()), Gpu::name)?;
    let (free, total) = memory::usage(card)?;
    let mut fields = vec![("name", name.into()), ("freeGlobalMem", free.into()), ("totalGlobalMem", total.into())];
    for (name, attribute) in thc::PROPERTIES {
        fields.push((name, card.map_or(Ok(0), |gpu| gpu.attribute(attribute))?.into()));
    }
    Ok(Output::Record(fields))
}

/// The pairs of stand-in devices whose access was turned off.
static PARTED: Mutex<BTreeSet<(usize, usize)>> = Mutex::new(BTreeSet::new());

fn reaches(from: usize, to: usize) -> Result<bool> {
    match card(from)?.zip(card(to)?) {
        Some((from, to)) => from.reaches(to),
        None => Ok(from == to || !lock(&PARTED).contains(&(from, to))),
    }
}

fn set_reach(from: usize, to: usize, on: bool) -> Result<()> {
    match card(from)?.zip(card(to)?) {
        Some((from, to)) => from.set_reach(to, on)?,
        None if on => _ = lock(&PARTED).remove(&(from, to)),
        None => _ = lock(&PARTED).insert((from, to)),
    }
    Ok(())
}
