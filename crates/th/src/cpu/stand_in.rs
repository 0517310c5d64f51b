//! CPU devices that pose as GPUs, so that ops refuse the mixes that a GPU would. Like a GPU, they do
//! arithmetic on halves in float.

use super::{Cpu, HOST};
use crate::device::{Reduction, Scan, Store};
use crate::formula::Formula;
use crate::random::Philox;
use crate::{Backend, DType, Device, Memory, Place, Result, Tensor, View, ViewMut};

struct StandIn(Cpu);

pub fn stand_ins(count: usize) -> Vec<Device> {
    (0..count).map(|index| Box::leak(Box::new(StandIn(Cpu(Place::Cuda(index))))) as Device).collect()
}

/// The view itself, or a copy in floats if it is of halves.
pub fn widened(view: &View) -> Result<View> {
    if view.dtype() != DType::Half {
        return Ok(view.clone());
    }
    as_floats(view).map(View::from)
}

fn as_floats(view: &View) -> Result<ViewMut> {
    let wide = Tensor::new(DType::Float, HOST, view.sizes())?.write()?;
    HOST.copy(&wide, view).map(|()| wide)
}

/// Has `work` write to `out`, by way of floats if it is of halves.
pub fn narrowing(out: &ViewMut, work: impl FnOnce(&ViewMut) -> Result<()>) -> Result<()> {
    if out.dtype() != DType::Half {
        return work(out);
    }
    let wide = as_floats(out)?;
    work(&wide).and_then(|()| HOST.copy(out, &wide))
}

/// Methods that do no arithmetic on elements are the CPU's own.
macro_rules! forward {
    ($($method:ident($($name:ident: $type:ty),*) -> $result:ty;)+) => {$(
        fn $method(&self, $($name: $type),*) -> $result {
            self.0.$method($($name),*)
        }
    )+};
}

impl Backend for StandIn {
    forward! {
        place() -> Place;
        is_addressable() -> bool;
        allocate(bytes: usize) -> Result<Box<dyn Memory>>;
        synchronize() -> Result<()>;
        transfer(out: &ViewMut, source: &View) -> Result<()>;
        copy(out: &ViewMut, source: &View) -> Result<()>;
        masked_select(out: &ViewMut, source: &View, mask: &View) -> Result<()>;
        masked_scatter(out: &ViewMut, source: &View, mask: &View) -> Result<()>;
        gather(out: &ViewMut, source: &View, dim: usize, positions: &View) -> Result<()>;
        arange(out: &ViewMut, first: f64, step: f64) -> Result<()>;
        uniform(out: &ViewMut, from: Philox) -> Result<()>;
    }

    fn map(&self, formula: &'static Formula, out: &ViewMut, inputs: &[View], scalars: &[f64]) -> Result<()> {
        let inputs = inputs.iter().map(widened).collect::<Result<Vec<_>>>()?;
        narrowing(out, |out| self.0.map(formula, out, &inputs, scalars))
    }

    fn reduce(
        &self,
        how: Reduction,
        out: &ViewMut,
        positions: Option<&ViewMut>,
        source: &View,
        kept: usize,
    ) -> Result<()> {
        narrowing(out, |out| self.0.reduce(how, out, positions, &widened(source)?, kept))
    }

    fn gemm(&self, out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
        narrowing(out, |out| self.0.gemm(out, beta, alpha, &widened(a)?, &widened(b)?))
    }

    fn scan(&self, how: Scan, out: &ViewMut, source: &View) -> Result<()> {
        narrowing(out, |out| self.0.scan(how, out, &widened(source)?))
    }

    fn sort(&self, values: &ViewMut, positions: &ViewMut, source: &View, skip: usize, descending: bool) -> Result<()> {
        narrowing(values, |values| self.0.sort(values, positions, &widened(source)?, skip, descending))
    }

    fn scatter(&self, out: &ViewMut, dim: usize, positions: &View, source: &View, how: Store) -> Result<()> {
        narrowing(out, |out| self.0.scatter(out, dim, positions, &widened(source)?, how))
    }
}
