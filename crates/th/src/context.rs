//! What the work of a thread runs under: its device, its stream, the numerics, and who asked for it.

use crate::{DType, Result, invalid, lock};
use rustc_hash::FxHashMap;
use std::cell::Cell;
use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};

/// The rule for floats in convolutions and matrix products. Sums are kept in float under each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Precision {
    Fp32,
    /// Factors may be rounded to 10 bits of mantissa, for tensor cores.
    Tf32,
    /// As `Tf32`, and activations may be held as halves.
    Fp16,
    /// As `Tf32`, and activations and their gradients may be held as bfloat16.
    Bf16,
}

static PRECISION: AtomicUsize = AtomicUsize::new(Precision::Fp32 as usize);
static DETERMINISTIC: AtomicBool = AtomicBool::new(false);

impl Precision {
    const ALL: [Self; 4] = [Self::Fp32, Self::Tf32, Self::Fp16, Self::Bf16];

    pub fn current() -> Self {
        Settings::current().precision
    }

    /// Sets it for the whole process.
    pub fn make_current(self) {
        PRECISION.store(self as usize, Relaxed);
    }

    pub fn name(self) -> &'static str {
        ["fp32", "tf32", "fp16", "bf16"][self as usize]
    }

    pub fn named(name: &str) -> Result<Self> {
        let found = Self::ALL.into_iter().find(|mode| mode.name() == name);
        found.ok_or_else(|| invalid!("unknown precision '{name}', expected 'fp32', 'tf32', 'fp16' or 'bf16'"))
    }

    /// The type that activations may be held in.
    pub fn activations(self) -> DType {
        match self {
            Self::Fp32 | Self::Tf32 => DType::Float,
            Self::Fp16 => DType::Half,
            Self::Bf16 => DType::BFloat16,
        }
    }

    /// The same for their gradients, which would underflow in halves.
    pub fn gradients(self) -> DType {
        if self == Self::Bf16 { DType::BFloat16 } else { DType::Float }
    }
}

/// Whether no choice that changes a result may depend on a timing.
pub fn is_deterministic() -> bool {
    Settings::current().deterministic
}

/// Sets it for the whole process.
pub fn set_deterministic(on: bool) {
    DETERMINISTIC.store(on, Relaxed);
}

/// What an op keeps from the call that made it, and is launched under.
#[derive(Clone, Copy)]
pub struct Settings {
    pub precision: Precision,
    pub deterministic: bool,
    pub origin: Origin,
    /// The profiler's number for the layer that called it, or 0.
    pub label: u32,
}

/// One struct, since each thread-local variable of a shared library costs a call to find.
struct Context {
    device: Cell<usize>,
    stream: Cell<usize>,
    function: Cell<&'static str>,
    layer: Cell<u32>,
    label: Cell<u32>,
    /// The settings of the op that the queue is launching.
    launching: Cell<Option<Settings>>,
}

thread_local! {
    static CONTEXT: Context = const {
        Context {
            device: Cell::new(0),
            stream: Cell::new(0),
            function: Cell::new("call"),
            layer: Cell::new(0),
            label: Cell::new(0),
            launching: Cell::new(None),
        }
    };
}

impl Settings {
    #[inline]
    pub fn current() -> Self {
        CONTEXT.with(|context| {
            context.launching.get().unwrap_or_else(|| Self {
                precision: Precision::ALL[PRECISION.load(Relaxed)],
                deterministic: DETERMINISTIC.load(Relaxed),
                origin: Origin { function: context.function.get(), layer: context.layer.get() },
                label: context.label.get(),
            })
        })
    }

    /// Runs `launch` under these settings. The ops that it is composed of run at once.
    pub(crate) fn launch<R>(self, launch: impl FnOnce() -> R) -> R {
        struct Restore(Option<Settings>);
        impl Drop for Restore {
            fn drop(&mut self) {
                CONTEXT.with(|context| context.launching.set(self.0));
            }
        }
        let _restore = Restore(CONTEXT.with(|context| context.launching.replace(Some(self))));
        launch()
    }
}

/// Whether the queue is launching an op, and so will [submit](crate::Backend::submit) the device's work.
#[inline]
pub fn is_launching() -> bool {
    CONTEXT.with(|context| context.launching.get()).is_some()
}

/// The index of the accelerator that new Cuda storages go to.
#[inline]
pub fn device() -> usize {
    CONTEXT.with(|context| context.device.get())
}

pub(crate) fn set_device(index: usize) {
    CONTEXT.with(|context| context.device.set(index));
}

/// The number of the stream that work goes to, on every device. 0 is the default stream.
#[inline]
pub fn stream() -> usize {
    CONTEXT.with(|context| context.stream.get())
}

pub(crate) fn set_stream(number: usize) {
    CONTEXT.with(|context| context.stream.set(number));
}

#[inline]
pub fn set_function(name: &'static str) {
    CONTEXT.with(|context| context.function.set(name));
}

/// Gives the label that it replaces.
pub fn set_label(label: u32) -> u32 {
    CONTEXT.with(|context| context.label.replace(label))
}

/// The descriptions of the layers that have been at work, each with its number, from 1. There is one for each place in a
/// model that has a layer which checks indices.
static LAYERS: LazyLock<Mutex<FxHashMap<String, u32>>> = LazyLock::new(Mutex::default);
/// Later ones go unnamed.
const MOST_LAYERS: u32 = 1 << 14;

/// Names the layer at work for an [`Origin`]. An empty text means none.
pub fn set_layer(description: &str) {
    let number = || {
        let mut layers = lock(&LAYERS);
        let next = layers.len() as u32 + 1;
        match layers.get(description) {
            Some(&known) => known,
            None if next > MOST_LAYERS => 0,
            None => *layers.entry(description.into()).or_insert(next),
        }
    };
    CONTEXT.with(|context| context.layer.set(if description.is_empty() { 0 } else { number() }));
}

/// Who asked for some work. It shows as `gather`, or as `index by nn.LookupTable`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Origin {
    /// The Lua function that was called.
    pub function: &'static str,
    pub(crate) layer: u32,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.function.trim_matches('_'))?;
        let layers = lock(&LAYERS);
        layers.iter().find(|entry| *entry.1 == self.layer).map_or(Ok(()), |(layer, _)| write!(f, " by {layer}"))
    }
}
