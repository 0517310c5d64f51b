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
use th::{Backend, DType, Kind, Memory, Place, Result, Tensor, View};

impl Backend for Gpu {
    fn place(&self) -> Place {
        Place::Cuda(self.index)
    }

    fn is_addressable(&self) -> bool {
        false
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

    fn transfer(&self, out: &View, source: &View) -> Result<()> {
        if self.stage(out, source)? {
            return Ok(());
        }
        self.queue_copy(out, source)?;
        if [out.place(), source.place()].contains(&Place::Host) { self.enter()?.synchronize() } else { Ok(()) }
    }

    fn start_transfer(&self, out: &View, source: &View) -> Result<()> {
        if self.stage(out, source)? { Ok(()) } else { self.queue_copy(out, source) }
    }

    fn copy(&self, out: &View, source: &View) -> Result<()> {
        transpose::launch(self, out, source)
            .unwrap_or_else(|| map::launch(self, &map::IDENTITY, out, std::slice::from_ref(source), &[]))
    }

    fn map(&self, formula: &'static Formula, out: &View, inputs: &[View], scalars: &[f64]) -> Result<()> {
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

    fn reduce(&self, how: Reduction, out: &View, positions: Option<&View>, source: &View, kept: usize) -> Result<()> {
        reduce::launch(self, how, out, positions, source, kept)
    }

    fn multiply(&self, out: &View, beta: f64, alpha: f64, a: &View, b: &View) -> Result<()> {
        product::launch(self, out, beta, alpha, a, b).unwrap_or_else(|| blas::multiply(self, out, beta, alpha, a, b))
    }

    fn compress(&self, out: &View, source: &View, mask: &View) -> Result<()> {
        index::pick(self, source, out, mask, false)
    }

    fn decompress(&self, out: &View, source: &View, mask: &View) -> Result<()> {
        index::pick(self, out, source, mask, true)
    }

    fn scan(&self, how: Scan, out: &View, source: &View) -> Result<()> {
        scan::launch(self, how, out, source)
    }

    fn sort(&self, values: &View, positions: &View, source: &View, skip: usize, descending: bool) -> Result<()> {
        sort::launch(self, values, positions, source, skip, descending)
    }

    fn gather(&self, out: &View, source: &View, dim: usize, positions: &View) -> Result<()> {
        index::gather(self, out, source, dim, positions)
    }

    fn scatter(&self, out: &View, dim: usize, positions: &View, source: &View, how: Store) -> Result<()> {
        index::scatter(self, out, dim, positions, source, how)
    }

    fn progression(&self, out: &View, first: f64, step: f64) -> Result<()> {
        generate::progression(self, out, first, step)
    }

    fn draw(&self, out: &View, from: Philox) -> Result<()> {
        generate::uniform(self, out, from)
    }

    fn solver(&self) -> Option<&dyn Solver> {
        Some(self)
    }
}

impl Gpu {
    /// Contiguous memory for a primitive's own use.
    fn scratch(&self, dtype: DType, sizes: &[usize]) -> Result<View> {
        Tensor::new(dtype, self.forever()?, sizes)?.write()
    }
}

#[cfg(test)]
fn assert_compile(templates: impl IntoIterator<Item = crate::kernel::Template>) {
    crate::compiler::assert_compiles(templates.into_iter().map(|template| crate::kernel::Source::text(&template)));
}
