//! Launches `cuda/thc/index.cuh`.
#![allow(unsafe_code)]

use super::{scan, sort};
use crate::arguments::{Elements, Lines, Ptr};
use crate::fault::Fault;
use crate::kernel::{Module, THREADS, fit_32_bits};
use crate::{Gpu, arguments, module, template};
use th::device::{Scan, Store};
use th::{Backend, DType, Dims, Result, Tensor, View, ViewMut};

static MODULE: Module = module!("thc/index.cuh");
/// A scatter sorts its positions unless its lines are this short, or are enough to keep a card busy.
const SHORT: usize = 32;
const MANY: usize = 1 << 15;

arguments! {
    struct Gather {
        out: Elements<ViewMut>,
        source: Lines<View>,
        positions: Elements<View>,
        count: usize,
        size: usize,
        fault: Fault,
    }

    struct Scatter {
        out: Lines<ViewMut>,
        source: Lines<View>,
        positions: Lines<View>,
        lines: usize,
        len: usize,
        size: usize,
        fault: Fault,
        origins: Ptr,
        neighbours: usize,
    }

    struct Masked {
        out: Elements<ViewMut>,
        source: Elements<View>,
        totals: Ptr,
        count: usize,
        room: usize,
    }
}

/// Kernels that only move elements are shared by the types of one width.
fn carrier(dtype: DType) -> DType {
    DType::ALL.into_iter().find(|other| other.width() == dtype.width()).unwrap_or(dtype)
}

pub fn gather(gpu: &Gpu, out: &ViewMut, source: &View, dim: usize, positions: &View) -> Result<()> {
    let starts = out.sizes().iter().zip(source.strides()).enumerate();
    let starts = starts.map(|(along, (&size, &stride))| (size, if along == dim { 0 } else { stride }));
    let argument = Gather {
        out: Elements::of(out),
        source: Lines::new(source, starts, source.strides()[dim]),
        positions: Elements::of(positions),
        count: out.len(),
        size: source.sizes()[dim],
        fault: gpu.fault()?,
    };
    let ranks = [argument.out.rank(), argument.source.rank(), argument.positions.rank()];
    let index32 = fit_32_bits([out, source, positions]);
    let kernel = template!(MODULE, "Gather", carrier(out.dtype()), index32, ranks[0], ranks[1], ranks[2]);
    // SAFETY: the contract matched the sizes but for `dim`, along which the kernel checks each position.
    unsafe { gpu.launch(&kernel, [out.len().div_ceil(THREADS), 1], &argument) }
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
        Some([positions, origins]) => ("Scatter::by_run", source.len(), positions, Some(origins)),
        None => ("Scatter::serially", lines, positions, None),
    };
    let argument = Scatter {
        out: Lines::along(out, dim),
        source: Lines::along(source, dim),
        positions: Lines::along(positions, dim),
        lines,
        len,
        size: out.sizes()[dim],
        fault: gpu.fault()?,
        origins: Ptr::or_null(origins),
        neighbours: source.sizes()[dim + 1..].iter().product(),
    };
    let ranks = [argument.out.rank(), argument.source.rank(), argument.positions.rank()];
    let (add, index32) = (how == Store::Add, fit_32_bits([out, source, positions]));
    let dtype = if add { out.dtype() } else { carrier(out.dtype()) };
    let kernel = template!(MODULE, path, dtype, add, index32, ranks[0], ranks[1], ranks[2]);
    // SAFETY: as for `gather`; the origins are a permutation of each line.
    unsafe { gpu.launch(&kernel, [threads.div_ceil(THREADS), 1], &argument) }
}

/// Copies the elements of `source` that `mask` picks to the first of `out`.
pub fn masked_select(gpu: &Gpu, out: &ViewMut, source: &View, mask: &View) -> Result<()> {
    masked(gpu, "Masked::select", out, source, mask, out.len())
}

/// Copies the first elements of `source` to those of `out` that `mask` picks.
pub fn masked_scatter(gpu: &Gpu, out: &ViewMut, source: &View, mask: &View) -> Result<()> {
    masked(gpu, "Masked::scatter", out, source, mask, source.len())
}

/// One view has an element for each of the mask's, and the other has `room`.
fn masked(gpu: &Gpu, path: &'static str, out: &ViewMut, source: &View, mask: &View, room: usize) -> Result<()> {
    let count = mask.len();
    let totals = gpu.scratch(DType::Long, &[count])?;
    gpu.copy(&totals, mask)?;
    scan::launch(gpu, Scan::Sum, &totals, &totals)?;
    let argument =
        Masked { out: Elements::of(out), source: Elements::of(source), totals: Ptr::to(&totals), count, room };
    let kernel = template!(MODULE, path, carrier(out.dtype()), argument.out.rank(), argument.source.rank());
    // SAFETY: the contract matched the mask's length, and the kernel checks each total against the room.
    unsafe { gpu.launch(&kernel, [count.div_ceil(THREADS), 1], &argument) }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let scatters = |path| {
        [(DType::Half, true), (DType::Byte, true), (DType::Int, false)]
            .map(|(dtype, add)| template!(MODULE, path, dtype, add, add, 1, 2, 1))
    };
    let others = [
        template!(MODULE, "Gather", DType::Int, true, 1, 2, 2),
        template!(MODULE, "Masked::select", DType::Long, 2, 1),
        template!(MODULE, "Masked::scatter", DType::Byte, 1, 1),
    ];
    super::assert_compile(["Scatter::serially", "Scatter::by_run"].into_iter().flat_map(scatters).chain(others));
}
