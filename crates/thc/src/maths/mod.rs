//! A card as a [`Backend`]. Each module launches one file of `cuda/thc`, or calls one library.

mod blas;
mod gemm;
mod generate;
mod index;
pub mod map;
pub mod mma_gemm;
mod reduce;
mod scan;
mod small_gemm;
mod solver;
mod sort;
pub mod split_k;
mod transpose;

use crate::{Gpu, background, capture, compiler, stream};
use th::device::{Capture, Reduction, Scan, Solver, Store};
use th::formula::{Formula, IDENTITY};
use th::program::Program;
use th::{Backend, DType, Memory, Place, Result, View, ViewMut};

// SAFETY: it is not addressable.
#[allow(unsafe_code)]
unsafe impl Backend for Gpu {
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
        // What a script times after this should not share the cores with the compiler, nor lack its kernels.
        background::await_all();
        if self.is_open() { self.drain().and_then(|()| self.report_fault()) } else { Ok(()) }
    }

    fn submit(&self) -> Result<()> {
        self.stream(stream::current())?.ready()
    }

    fn capture(&self, launch: &mut dyn FnMut()) -> Option<Box<dyn Capture>> {
        Some(capture::of(self.forever().expect("it is one of the cards"), launch)?)
    }

    fn check_compiler(&self) -> Result<()> {
        compiler::get().map(drop)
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
        self.map(&IDENTITY, out, std::slice::from_ref(source), &[])
    }

    fn map(&self, formula: &'static Formula, out: &ViewMut, inputs: &[View], scalars: &[f64]) -> Result<()> {
        let transposed = std::ptr::eq(formula, &IDENTITY).then(|| transpose::launch(self, out, &inputs[0])).flatten();
        transposed.unwrap_or_else(|| map::launch(self, &Program::of(formula, out, inputs, scalars)).map(drop))
    }

    fn launch_fused(&self, program: &Program) -> Result<bool> {
        map::launch(self, program)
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
        gemm::accumulate(self, out, beta, alpha, a, b)
    }

    fn check_gemm(&self, dtype: DType, sizes: [usize; 4]) -> Result<()> {
        gemm::check(self, dtype, sizes)
    }

    fn gemm_fused(&self, alpha: f64, a: &View, b: &View, epilogue: &Program) -> Result<bool> {
        gemm::fused(self, alpha, a, b, epilogue)
    }

    fn masked_select(&self, out: &ViewMut, source: &View, mask: &View) -> Result<()> {
        index::masked_select(self, out, source, mask)
    }

    fn masked_scatter(&self, out: &ViewMut, source: &View, mask: &View) -> Result<()> {
        index::masked_scatter(self, out, source, mask)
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

    fn uniform(&self, out: &ViewMut, seed: u64, counter: u64) -> Result<()> {
        generate::uniform(self, out, seed, counter)
    }

    fn solver(&self) -> Option<&dyn Solver> {
        Some(self)
    }
}

impl Gpu {
    /// Contiguous memory for a primitive's own use.
    pub fn scratch(&self, dtype: DType, sizes: &[usize]) -> Result<ViewMut> {
        ViewMut::scratch(self.forever()?, dtype, sizes)
    }
}

#[cfg(test)]
fn assert_compile(templates: impl IntoIterator<Item = crate::kernel::Template>) {
    crate::compiler::assert_compiles(templates.into_iter().map(|template| template.text(None, None)));
}
