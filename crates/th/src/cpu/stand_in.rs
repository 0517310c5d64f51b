//! CPU devices that pose as GPUs, so that ops refuse the mixes that a GPU would. Like a GPU, they do
//! arithmetic on halves in float.

use super::{Cpu, HOST};
use crate::device::{Reduction, Scan, Store};
use crate::formula::{Formula, IDENTITY};
use crate::program::{Input, Program};
use crate::{Backend, DType, Device, Error, Memory, Place, Result, View, ViewMut, live_bytes};

struct StandIn {
    cpu: Cpu,
    memory: usize,
}

/// All Cuda storages together may take `memory` bytes.
pub fn stand_ins(count: usize, memory: usize) -> Vec<Device> {
    (0..count).map(|index| Box::leak(Box::new(StandIn { cpu: Cpu(Place::Cuda(index)), memory })) as Device).collect()
}

/// The view itself, or a copy in floats if it has 16 bits.
pub fn widened(view: &View) -> Result<View> {
    if !view.dtype().is_narrow() {
        return Ok(view.clone());
    }
    as_floats(view).map(View::from)
}

fn as_floats(view: &View) -> Result<ViewMut> {
    let wide = ViewMut::scratch(HOST, DType::Float, view.sizes())?;
    HOST.copy(&wide, view).map(|()| wide)
}

/// Has `work` write to `out`, by way of floats if it has 16 bits.
pub fn narrowing(out: &ViewMut, work: impl FnOnce(&ViewMut) -> Result<()>) -> Result<()> {
    if !out.dtype().is_narrow() {
        return work(out);
    }
    let wide = as_floats(out)?;
    work(&wide).and_then(|()| HOST.copy(out, &wide))
}

fn map(formula: &'static Formula, out: &ViewMut, inputs: &[View], scalars: &[f64]) -> Result<()> {
    if std::ptr::eq(formula, &IDENTITY) {
        return HOST.copy(out, &inputs[0]);
    }
    let inputs = inputs.iter().map(widened).collect::<Result<Vec<_>>>()?;
    narrowing(out, |out| HOST.map(formula, out, &inputs, scalars))
}

/// The reference for fused kernels. `sums` are those of the kernel whose epilogue the program is.
pub fn evaluate_program(program: &Program, sums: Option<&View>) -> Result<()> {
    let mut results: Vec<View> = Vec::new();
    for (step, scalars) in program.steps() {
        let input = |input: &Input| match *input {
            Input::Sums => sums.expect("it is an epilogue").clone(),
            Input::Load(load) => program.loads[usize::from(load)].clone(),
            Input::Step(step) => results[usize::from(step)].clone(),
        };
        let result = ViewMut::scratch(HOST, step.dtype, &[program.len])?;
        map(step.formula, &result, &step.inputs().iter().map(input).collect::<Vec<_>>(), scalars)?;
        results.push(result.into());
    }
    program.stores.iter().try_for_each(|(step, out)| HOST.copy(out, &results[usize::from(*step)]))
}

/// Methods that do no arithmetic on elements are the CPU's own.
macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $result:ty;)+) => {$(
        fn $method(&self, $($name: $type),*) -> $result {
            self.cpu.$method($($name),*)
        }
    )+};
}

// SAFETY: it allocates as the host does.
#[allow(unsafe_code)]
unsafe impl Backend for StandIn {
    forward! {
        place() -> Place;
        is_addressable() -> bool;
        synchronize() -> Result<()>;
        transfer(out: &ViewMut, source: &View) -> Result<()>;
        copy(out: &ViewMut, source: &View) -> Result<()>;
        masked_select(out: &ViewMut, source: &View, mask: &View) -> Result<()>;
        masked_scatter(out: &ViewMut, source: &View, mask: &View) -> Result<()>;
        gather(out: &ViewMut, source: &View, dim: usize, positions: &View) -> Result<()>;
        arange(out: &ViewMut, first: f64, step: f64) -> Result<()>;
        uniform(out: &ViewMut, seed: u64, counter: u64) -> Result<()>;
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        let free = self.memory.saturating_sub(live_bytes(true));
        if bytes > free {
            return Err(Error::OutOfMemory { place: self.place(), wanted: bytes, free: Some(free) });
        }
        self.cpu.allocate(bytes)
    }

    fn map(&self, formula: &'static Formula, out: &ViewMut, inputs: &[View], scalars: &[f64]) -> Result<()> {
        map(formula, out, inputs, scalars)
    }

    fn launch_fused(&self, program: &Program) -> Result<bool> {
        evaluate_program(program, None).map(|()| true)
    }

    fn gemm_fused(&self, alpha: f64, a: &View, b: &View, epilogue: &Program) -> Result<bool> {
        if a.dtype() != DType::Float {
            return Ok(false);
        }
        let sums = ViewMut::scratch(HOST, DType::Float, &[a.sizes()[0], a.sizes()[1], b.sizes()[2]])?;
        HOST.gemm(&sums, 0.0, alpha, a, b).and_then(|()| evaluate_program(epilogue, Some(&sums))).map(|()| true)
    }

    /// So that small tests exercise it.
    fn least_recomputed_bytes(&self) -> usize {
        256
    }

    fn reduce(
        &self,
        how: Reduction,
        out: &ViewMut,
        positions: Option<&ViewMut>,
        source: &View,
        kept: usize,
    ) -> Result<()> {
        narrowing(out, |out| self.cpu.reduce(how, out, positions, &widened(source)?, kept))
    }

    fn gemm(&self, out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
        narrowing(out, |out| self.cpu.gemm(out, beta, alpha, &widened(a)?, &widened(b)?))
    }

    fn scan(&self, how: Scan, out: &ViewMut, source: &View) -> Result<()> {
        narrowing(out, |out| self.cpu.scan(how, out, &widened(source)?))
    }

    fn sort(&self, values: &ViewMut, positions: &ViewMut, source: &View, skip: usize, descending: bool) -> Result<()> {
        narrowing(values, |values| self.cpu.sort(values, positions, &widened(source)?, skip, descending))
    }

    fn scatter(&self, out: &ViewMut, dim: usize, positions: &View, source: &View, how: Store) -> Result<()> {
        narrowing(out, |out| self.cpu.scatter(out, dim, positions, &widened(source)?, how))
    }
}
