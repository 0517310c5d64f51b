//! The CPU backend: the host's own tensors, the reference for every kernel, and the stand-in for a GPU.

mod correlate;
pub(crate) mod fused;
pub mod gemm;
mod index;
mod map;
mod mask;
mod memory;
mod order;
pub mod philox;
mod reduce;
mod stand_in;
pub mod threads;
mod transpose;
mod width;

pub use map::evaluate;
pub(crate) use reduce::dot;
pub use stand_in::{evaluate_program, narrowing, stand_ins, widened};

use crate::device::{Reduction, Scan, Store};
use crate::formula::Formula;
use crate::{Backend, Device, Memory, Place, Result, View, ViewMut};

pub struct Cpu(Place);

pub const HOST: Device = &Cpu(Place::Host);

// SAFETY: `memory::Allocation` is host memory that has been initialised.
#[allow(unsafe_code)]
unsafe impl Backend for Cpu {
    fn place(&self) -> Place {
        self.0
    }

    fn is_addressable(&self) -> bool {
        true
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        let failure = || crate::Error::OutOfMemory { place: self.0, wanted: bytes, free: memory::available() };
        Ok(Box::new(memory::Allocation::new(bytes).ok_or_else(failure)?))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }

    fn transfer(&self, out: &ViewMut, source: &View) -> Result<()> {
        self.copy(out, source)
    }

    fn copy(&self, out: &ViewMut, source: &View) -> Result<()> {
        match transpose::Transpose::plan(out, source) {
            Some(plan) => plan.run(out, source),
            None => map::copy(out, source)?,
        }
        Ok(())
    }

    fn map(&self, formula: &'static Formula, out: &ViewMut, inputs: &[View], scalars: &[f64]) -> Result<()> {
        map::map(formula, out, inputs, scalars)
    }

    fn reduce(
        &self,
        how: Reduction,
        out: &ViewMut,
        positions: Option<&ViewMut>,
        source: &View,
        kept: usize,
    ) -> Result<()> {
        reduce::reduce(how, out, positions, source, kept)
    }

    fn gemm(&self, out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
        gemm::gemm(out, beta, alpha, a, b)
    }

    fn scan(&self, how: Scan, out: &ViewMut, source: &View) -> Result<()> {
        order::scan(how, out, source)
    }

    fn sort(&self, values: &ViewMut, positions: &ViewMut, source: &View, skip: usize, descending: bool) -> Result<()> {
        order::sort(values, positions, source, skip, descending)
    }

    fn gather(&self, out: &ViewMut, source: &View, dim: usize, positions: &View) -> Result<()> {
        index::gather(out, source, dim, positions)
    }

    fn scatter(&self, out: &ViewMut, dim: usize, positions: &View, source: &View, how: Store) -> Result<()> {
        index::scatter(out, dim, positions, source, how)
    }

    fn correlate(&self, out: &ViewMut, source: &View, kernels: &View) -> Result<()> {
        correlate::correlate(out, source, kernels)
    }

    fn arange(&self, out: &ViewMut, first: f64, step: f64) -> Result<()> {
        fused::tabulate(out, move |at| first + at * step)
    }

    fn uniform(&self, out: &ViewMut, seed: u64, counter: u64) -> Result<()> {
        philox::uniform(out, seed, counter);
        Ok(())
    }

    fn masked_select(&self, out: &ViewMut, source: &View, mask: &View) -> Result<()> {
        mask::masked_select(out, source, mask);
        Ok(())
    }

    fn masked_scatter(&self, out: &ViewMut, source: &View, mask: &View) -> Result<()> {
        mask::masked_scatter(out, source, mask);
        Ok(())
    }
}
