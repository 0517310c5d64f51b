//! Launches `cuda/thc/map.cuh`: every pointwise op and copy, alone or fused.
#![allow(unsafe_code)]

use crate::arguments::FastDivmod;
use crate::codegen::{Fused, period};
use crate::kernel::{Module, THREADS, Template};
use crate::{Gpu, arguments, module, template};
use th::cpu::HOST;
use th::formula::Formula;
use th::program::Program;
use th::{DType, Kind, Result, View, ViewMut};

static MODULE: Module = module!("thc/program.cuh", "thc/map.cuh");

arguments! {
    struct Map {
        len: usize,
        columns: FastDivmod,
    }
}

/// The kernel for a program, the positions that a thread takes, and the kernel's columns.
fn prepare(program: &Program) -> (Template, Fused<'_>, usize, Map) {
    let columns = program.loads.iter().find_map(period).unwrap_or(1);
    // 16 bytes of activations at a time.
    let is_narrow = program.stores.iter().all(|(_, out)| out.dtype().is_narrow());
    let lanes: usize = if is_narrow && (columns == 1 || columns.is_multiple_of(8)) { 8 } else { 4 };
    let argument = Map { len: program.len, columns: columns.into() };
    (template!(MODULE, "Map", lanes), Fused::new(program, lanes, columns), lanes, argument)
}

/// `false` if the kernel is a fused one that is not ready.
pub(crate) fn launch(gpu: &Gpu, program: &Program) -> Result<bool> {
    let (kernel, fused, lanes, argument) = prepare(program);
    if !gpu.is_ready::<Map>(&kernel, &fused)? {
        return Ok(false);
    }
    // SAFETY: the kernel takes each position below the length once, in aligned vectors and then singly.
    unsafe { gpu.launch_with(&kernel, [program.len.div_ceil(THREADS * lanes), 1], &argument, &fused) }.map(|()| true)
}

/// For tests: kernels of a formula for a sample of its element types, over a mix of layouts.
pub fn sample_sources(formula: &'static Formula) -> impl Iterator<Item = String> {
    let dtypes = [DType::Float, DType::Byte, DType::Long, DType::Half].into_iter();
    dtypes.filter(|&dtype| formula.family.admits(Kind { dtype, cuda: true })).map(move |dtype| {
        let types = formula.inputs.iter().map(|input| input.1.unwrap_or(dtype));
        sample_source(formula, formula.output.unwrap_or(dtype), types).expect("the host has room")
    })
}

fn sample_source(formula: &'static Formula, out: DType, inputs: impl Iterator<Item = DType>) -> Result<String> {
    let operand = |dtype, strides: [usize; 2]| ViewMut::scratch(HOST, dtype, &[64])?.restride(&[2, 8], &strides);
    let strides = [[16, 2], [1, 0], [0, 1], [8, 1]].into_iter().cycle();
    let inputs = inputs.zip(strides).map(|(dtype, strides)| operand(dtype, strides).map(View::from));
    let scalars = vec![0.0; formula.scalars.len()];
    let program = Program::of(formula, &operand(out, [8, 1])?, &inputs.collect::<Result<Vec<_>>>()?, &scalars);
    let (kernel, fused, ..) = prepare(&program);
    Ok(kernel.text(Some(size_of::<Map>()), Some(&fused)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiler::assert_compiles;

    #[test]
    #[ignore = "needs NVRTC"]
    fn every_formula_compiles() {
        assert_compiles(
            th::ops::formulas::ALL.iter().chain(th::random::cuda::ALL).flat_map(|formula| sample_sources(formula)),
        );
    }

    #[test]
    #[ignore = "needs NVRTC"]
    fn conversions_compile() {
        let pairs = DType::ALL
            .into_iter()
            .flat_map(|dtype| [[dtype, DType::Half], [DType::Half, dtype], [dtype, DType::BFloat16]]);
        assert_compiles(pairs.map(|[to, from]| sample_source(&th::formula::IDENTITY, to, [from].into_iter()).unwrap()));
    }
}
