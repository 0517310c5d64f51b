//! Gathers small pointwise ops into launches of `cuda/thc/batch.cuh`, since a launch costs more than any of them.
//!
//! The ops wait in the default stream's [`Queue`], which is submitted before anything else is done with that stream.
//! So they keep their place in its order, and their memory needs no holding. Only ops on private storages wait, and
//! only while there is no other stream.
#![allow(unsafe_code)]

use super::map::{IDENTITY, LANES, starts_a_pack};
use crate::kernel::{INDEX32_LIMIT, Key, Source};
use crate::stream::{self, Stream};
use crate::{Gpu, template};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, OnceLock};
use th::formula::{Formula, MAX_INPUTS};
use th::ops::formulas::*;
use th::{DType, Result, View, ViewMut, lock};

/// The ops in one launch, and the elements in one op, which one multiprocessor must get through in about a launch's time.
const MOST_OPS: usize = 24;
const MOST_ELEMENTS: usize = 1 << 15;
/// A program with fewer small ops than this would spend more on compiling the kernel than it could save.
const WARM_UP: usize = 256;

static FORMULAS: OnceLock<Vec<&'static Formula>> = OnceLock::new();

/// Names the formulas of layers that may wait, beside torch's commonest. The first call in a process counts.
pub fn admit(of_layers: &[&'static Formula]) {
    let common = [
        &IDENTITY, &FILL, &ADD, &MUL, &DIV, &CLAMP, &CADD, &CSUB, &CMUL, &CDIV, &ADDCMUL, &ADDCDIV, &SQRT, &SIGMOID,
        &TANH,
    ];
    FORMULAS.get_or_init(|| [&common, of_layers].concat());
}

fn formulas() -> &'static [&'static Formula] {
    FORMULAS.get().map_or(&[], Vec::as_slice)
}

/// As in the kernel.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Op {
    operands: [usize; MAX_INPUTS + 1],
    strides: [u32; MAX_INPUTS + 1],
    packs: u32,
    columns: u32,
    code: u32,
    inputs: u32,
    scalars: [f32; 2],
}

#[derive(Default)]
#[repr(C)]
struct Batch {
    count: usize,
    ops: [Op; MOST_OPS],
}

#[derive(Default)]
pub struct Queue {
    /// The batch, and how many ops have asked to join one.
    state: Mutex<(Batch, usize)>,
    is_waiting: AtomicBool,
}

struct Kernel;

impl Source for Kernel {
    fn key(&self) -> Key {
        [std::ptr::from_ref(&FORMULAS).addr(), 0, 0, 0, 0, 0, 0, 0]
    }

    fn name(&self) -> &'static str {
        "Batch"
    }

    fn text(&self) -> String {
        let case = |(code, formula): (usize, &&Formula)| {
            let name = |nth: usize| format!("T {}", formula.inputs.get(nth).map_or("", |input| input.0));
            let scalars: String =
                formula.scalars.iter().zip(0..).map(|(name, nth)| format!("T {name} = scalar{nth}; ")).collect();
            let (inputs, result) = ([0, 1, 2].map(name).join(", "), formula.cuda);
            format!("case {code}: {{ {scalars}return each(values, [=]({inputs}) -> T {{ return {result}; }}); }}\n")
        };
        format!(
            "{}\nstruct Formulas {{
                using T = Float;
                __device__ static void apply(unsigned code, Values (&values)[3], T scalar0, T scalar1) {{ switch (code) {{ {} }} }}
            }};{}",
            include_str!("../../../../cuda/thc/batch.cuh"),
            formulas().iter().enumerate().map(case).collect::<String>(),
            template!("", "Batch", "Formulas", MOST_OPS).text()
        )
    }
}

impl Stream {
    /// Launches the ops that wait.
    #[inline]
    pub(crate) fn submit(&self) -> Result<()> {
        if self.queue.is_waiting.load(Ordering::Acquire) {
            self.launch_batch(&mut lock(&self.queue.state).0)
        } else {
            Ok(())
        }
    }

    fn launch_batch(&self, batch: &mut Batch) -> Result<()> {
        if batch.count > 0 {
            // SAFETY: the batch is laid out as the kernel's argument, and `enqueue`'s callers vouched for its ops.
            unsafe { self.launch(&Kernel, [1, 1], std::ptr::from_mut(batch).cast()) }?;
        }
        batch.count = 0;
        self.queue.is_waiting.store(false, Ordering::Release);
        Ok(())
    }
}

/// Queues an op if it can wait, and tells whether it did. Each operand is an address and the step between its rows.
///
/// # Safety
/// The operands, output first, are private floats on this card, with `len` elements in rows of `columns`.
#[inline]
pub unsafe fn enqueue(
    gpu: &Gpu,
    formula: &'static Formula,
    [len, columns]: [usize; 2],
    operands: impl Iterator<Item = (usize, usize)>,
    scalars: &[f64],
) -> Result<bool> {
    let suits = len <= MOST_ELEMENTS && columns.is_multiple_of(LANES) && stream::is_alone();
    let Some(code) = suits.then(|| formulas().iter().position(|&known| std::ptr::eq(known, formula))).flatten() else {
        return Ok(false);
    };
    let [packs, columns, code, inputs] = [len / LANES, columns / LANES, code, formula.inputs.len()].map(|n| n as u32);
    let mut op = Op { packs, columns, code, inputs, ..Op::default() };
    for (nth, (address, step)) in operands.enumerate() {
        if !starts_a_pack(address, DType::Float) || !step.is_multiple_of(LANES) {
            return Ok(false);
        }
        (op.operands[nth], op.strides[nth]) = (address, (step / LANES) as u32);
    }
    op.scalars.iter_mut().zip(scalars).for_each(|(narrow, &scalar)| *narrow = scalar as f32);

    let stream = gpu.stream_in_use()?;
    let (batch, asked) = &mut *lock(&stream.queue.state);
    *asked += 1;
    if *asked < WARM_UP {
        return Ok(false);
    } else if batch.count == MOST_OPS {
        stream.launch_batch(batch)?;
    }
    batch.ops[batch.count] = op;
    batch.count += 1;
    stream.queue.is_waiting.store(true, Ordering::Release);
    Ok(true)
}

/// [`enqueue`], for views with equal element counts.
pub fn enqueue_views(
    gpu: &Gpu,
    formula: &'static Formula,
    out: &ViewMut,
    inputs: &[View],
    scalars: &[f64],
) -> Result<bool> {
    let (len, views) = (out.len(), || [&**out].into_iter().chain(inputs));
    if len > MOST_ELEMENTS
        || !views().all(|view| view.is_private() && view.dtype() == DType::Float && view.extent() < INDEX32_LIMIT)
    {
        return Ok(false);
    }
    let (mut columns, mut steps) = (None, [None; MAX_INPUTS + 1]);
    for (view, step) in views().zip(&mut steps).filter(|(view, _)| !view.is_contiguous()) {
        let merged = view.merged();
        match (merged.sizes(), merged.strides()) {
            (&[_, own], &[down, 1]) if *columns.get_or_insert(own) == own => *step = Some(down),
            _ => return Ok(false),
        }
    }
    let columns = columns.unwrap_or(len);
    let operands = views().zip(steps).map(|(view, step)| (view.address(), step.unwrap_or(columns)));
    // SAFETY: all of it was checked above.
    unsafe { enqueue(gpu, formula, [len, columns], operands, scalars) }
}

/// For tests: the kernel, with the formulas admitted so far.
pub fn source() -> String {
    Kernel.text()
}
