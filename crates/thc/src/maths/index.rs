//! Launches `cuda/thc/index.cuh`.
#![allow(unsafe_code)]

use super::{scan, sort};
use crate::kernel::{Arguments, Module, THREADS, fit_32_bits};
use crate::{Gpu, module, template};
use th::device::{Scan, Store};
use th::{Backend, DType, Dims, Result, Tensor, View, ViewMut};

static MODULE: Module = module!("thc/index.cuh");
/// A scatter sorts its positions unless its lines are this short, or are enough to keep a card busy.
const SHORT: usize = 32;
const MANY: usize = 1 << 15;

/// Kernels that only move elements are shared by the types of one width.
fn carrier(dtype: DType) -> DType {
    DType::ALL.into_iter().find(|other| other.width() == dtype.width()).unwrap_or(dtype)
}

pub fn gather(gpu: &Gpu, out: &ViewMut, source: &View, dim: usize, positions: &View) -> Result<()> {
    let mut arguments = Arguments::default();
    let starts = out.sizes().iter().zip(source.strides()).enumerate();
    let starts = starts.map(|(along, (&size, &stride))| (size, if along == dim { 0 } else { stride }));
    let ranks = [
        arguments.elements(out),
        arguments.lines_at(source.address(), starts, source.strides()[dim]),
        arguments.elements(positions),
    ];
    arguments.words([out.len(), source.sizes()[dim]]).words(gpu.fault()?);
    let index32 = fit_32_bits([out, source, positions]);
    let kernel = template!(MODULE, "Gather", carrier(out.dtype()), index32, ranks[0], ranks[1], ranks[2]);
    // SAFETY: the contract matched the sizes but for `dim`, along which the kernel checks each position.
    unsafe { gpu.launch(&kernel, [out.len().div_ceil(THREADS), 1], &arguments) }
}

/// The positions sorted along `dim`, and where each was. A line that repeats, as a list of slices does, is sorted once.
fn sorted(gpu: &Gpu, positions: &View, dim: usize) -> Result<[View; 2]> {
    let distinct =
        positions.dims().enumerate().map(|(along, (size, stride))| if stride == 0 && along != dim { 1 } else { size });
    let distinct: Dims = distinct.collect();
    let new = || Tensor::new(DType::Long, gpu.forever()?, &distinct);
    let (values, origins) = (new()?, new()?);
    let lines = values.with_last(dim)?.write()?;
    let mut strides = Dims::from_slice(positions.strides());
    let step = strides.remove(dim);
    strides.push(step);
    sort::launch(
        gpu,
        &lines,
        &origins.with_last(dim)?.write()?,
        &positions.restride(lines.sizes(), &strides)?,
        0,
        false,
    )?;
    Ok([values.expand(positions.sizes())?.read()?, origins.read()?])
}

pub fn scatter(gpu: &Gpu, out: &ViewMut, dim: usize, positions: &View, source: &View, how: Store) -> Result<()> {
    let len = source.sizes()[dim];
    let lines = source.len() / len;
    let sorted = (len > SHORT && lines < MANY).then(|| sorted(gpu, positions, dim)).transpose()?;
    let (path, threads, positions, origins) = match &sorted {
        Some([positions, origins]) => ("Scatter::by_run", source.len(), positions, origins.address()),
        None => ("Scatter::serially", lines, positions, 0),
    };
    let mut arguments = Arguments::default();
    let ranks = [out, source, positions].map(|view| arguments.lines(view, dim));
    let neighbours = source.sizes()[dim + 1..].iter().product();
    arguments.words([lines, len, out.sizes()[dim]]).words(gpu.fault()?).words([origins, neighbours]);
    let (add, index32) = (how == Store::Add, fit_32_bits([out, source, positions]));
    let dtype = if add { out.dtype() } else { carrier(out.dtype()) };
    let kernel = template!(MODULE, path, dtype, add, index32, ranks[0], ranks[1], ranks[2]);
    // SAFETY: as for `gather`; the origins are a permutation of each line.
    unsafe { gpu.launch(&kernel, [threads.div_ceil(THREADS), 1], &arguments) }
}

/// Moves the elements of `full` that `mask` picks to `packed`, or from it if `spreading`.
pub fn compact(gpu: &Gpu, full: &View, packed: &View, mask: &View, spreading: bool) -> Result<()> {
    let totals = gpu.scratch(DType::Long, &[full.len()])?;
    gpu.copy(&totals, mask)?;
    scan::launch(gpu, Scan::Sum, &totals, &totals)?;
    let mut arguments = Arguments::default();
    let ranks = [full, packed].map(|view| arguments.elements(view));
    arguments.words([totals.address(), full.len(), packed.len(), spreading.into()]);
    let kernel = template!(MODULE, "Compact", carrier(full.dtype()), ranks[0], ranks[1]);
    // SAFETY: there is a total for each element of `full`, and the kernel checks each against the room in `packed`.
    unsafe { gpu.launch(&kernel, [full.len().div_ceil(THREADS), 1], &arguments) }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let scatters = |path| {
        [(DType::Half, true), (DType::Byte, true), (DType::Int, false)]
            .map(|(dtype, add)| template!(MODULE, path, dtype, add, add, 1, 2, 1))
    };
    let others =
        [template!(MODULE, "Gather", DType::Int, true, 1, 2, 2), template!(MODULE, "Compact", DType::Long, 2, 1)];
    super::assert_compile(["Scatter::serially", "Scatter::by_run"].into_iter().flat_map(scatters).chain(others));
}
