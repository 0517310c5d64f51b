//! A card as a [`Backend`]. Each module launches one file of `cuda/thc`, or calls one library.

pub mod batch;
mod blas;
mod generate;
mod index;
pub mod map;
mod product;
mod reduce;
mod scan;
mod solver;
mod sort;
mod transpose;

use crate::{Gpu, stream};
use th::device::{Reduction, Scan, Solver, Store};
use th::formula::{Formula, Run};
use th::random::Philox;
use th::{Backend, DType, Kind, Memory, Place, Result, Tensor, View, ViewMut};

impl Backend for Gpu {
    fn place(&self) -> Place {
        Place::Cuda(self.index)
    }

    fn is_addressable(&self) -> bool {
        false
    }

    fn card(&self) -> Option<usize> {
        Some(self.index)
    }

    fn allocate(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        self.forever()?.block(bytes, Some(stream::current()))
    }

    fn synchronize(&self) -> Result<()> {
        if self.is_open() { self.drain().and_then(|()| self.report_fault()) } else { Ok(()) }
    }

    fn fence(&self) -> Result<()> {
        self.join_streams()
    }

    fn transfer(&self, out: &ViewMut, source: &View) -> Result<()> {
        if self.stage(out, source)? {
            return Ok(());
        }
        self.queue_copy(out, source)?;
        if [out.place(), source.place()].contains(&Place::Host) { self.enter()?.synchronize() } else { Ok(()) }
    }

    fn start_transfer(&self, out: &ViewMut, source: &View) -> Result<()> {
        if self.stage(out, source)? { Ok(()) } else { self.queue_copy(out, source) }
    }

    fn copy(&self, out: &ViewMut, source: &View) -> Result<()> {
        transpose::launch(self, out, source)
            .unwrap_or_else(|| map::launch(self, &map::IDENTITY, out, std::slice::from_ref(source), &[]))
    }

    fn map(&self, formula: &'static Formula, out: &ViewMut, inputs: &[View], scalars: &[f64]) -> Result<()> {
        map::launch(self, formula, out, inputs, scalars)
    }

    #[allow(unsafe_code)]
    unsafe fn map_run(&self, formula: &'static Formula, dtype: DType, run: &Run, private: bool) -> Option<()> {
        // SAFETY: passed on from the caller.
        formula
            .family
            .admits(Kind { dtype, cuda: true })
            .then(|| unsafe { map::launch_run(self, formula, dtype, run, private) })?
            .ok()
    }

    fn reduce(
        &self,
        how: Reduction,
        out: &ViewMut,
        positions: Option<&ViewMut>,
        source: &View,
        kept: usize,
    ) -> Result<()> {
        reduce::launch(self, how, out, positions, source, kept)
    }

    fn gemm(&self, out: &ViewMut, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
        product::launch(self, out, beta, alpha, a, b).unwrap_or_else(|| blas::gemm(self, out, beta, alpha, a, b))
    }

    fn masked_select(&self, out: &ViewMut, source: &View, mask: &View) -> Result<()> {
        index::compact(self, source, out, mask, false)
    }

    fn masked_scatter(&self, out: &ViewMut, source: &View, mask: &View) -> Result<()> {
        index::compact(self, out, source, mask, true)
    }

    fn scan(&self, how: Scan, out: &ViewMut, source: &View) -> Result<()> {
        scan::launch(self, how, out, source)
    }

    fn sort(&self, values: &ViewMut, positions: &ViewMut, source: &View, skip: usize, descending: bool) -> Result<()> {
        sort::launch(self, values, positions, source, skip, descending)
    }

    fn gather(&self, out: &ViewMut, source: &View, dim: usize, positions: &View) -> Result<()> {
        index::gather(self, out, source, dim, positions)
    }

    fn scatter(&self, out: &ViewMut, dim: usize, positions: &View, source: &View, how: Store) -> Result<()> {
        index::scatter(self, out, dim, positions, source, how)
    }

    fn arange(&self, out: &ViewMut, first: f64, step: f64) -> Result<()> {
        generate::arange(self, out, first, step)
    }

    fn uniform(&self, out: &ViewMut, from: Philox) -> Result<()> {
        generate::uniform(self, out, from)
    }

    fn solver(&self) -> Option<&dyn Solver> {
        Some(self)
    }
}

impl Gpu {
    /// Contiguous memory for a primitive's own use.
    fn scratch(&self, dtype: DType, sizes: &[usize]) -> Result<ViewMut> {
        Tensor::new(dtype, self.forever()?, sizes)?.write()
    }
}

#[cfg(test)]
fn assert_compile(templates: impl IntoIterator<Item = crate::kernel::Template>) {
    crate::compiler::assert_compiles(templates.into_iter().map(|template| crate::kernel::Source::text(&template)));
}
