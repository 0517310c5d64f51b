//! Launches `cuda/thc/sort.cuh`.
#![allow(unsafe_code)]

use super::scan;
use crate::kernel::{Arguments, Module, THREADS, Template};
use crate::{Gpu, module, template};
use th::device::Scan;
use th::{DType, Result, View, ViewMut};

static MODULE: Module = module!("thc/sort.cuh");
/// As in the kernel.
const SLOTS: usize = 2048;
const DIGITS: usize = 256;

/// Keys for each thread of the radix sort: as many as shared memory holds.
fn items(dtype: DType, index32: bool) -> usize {
    if dtype.width() <= 4 && index32 { 16 } else { 8 }
}

fn kernel(path: &'static str, dtype: DType, index32: bool, ranks: [usize; 3]) -> Template {
    template!(MODULE, path, dtype, index32, items(dtype, index32), ranks[0], ranks[1], ranks[2])
}

pub fn launch(
    gpu: &Gpu,
    values: &ViewMut,
    positions: &ViewMut,
    source: &View,
    skip: usize,
    descending: bool,
) -> Result<()> {
    let (dtype, last) = (source.dtype(), source.rank() - 1);
    let (len, kept) = (source.sizes()[last], values.sizes()[last]);
    let (lines, index32) = (source.len() / len, u32::try_from(len).is_ok());
    assert!(values.sizes() == positions.sizes() && values.len() == lines * kept && skip + kept <= len);
    let mut shared = Arguments::default();
    let ranks = [values, positions, source].map(|view| shared.lines(view, last));
    shared.words([lines, len, skip, kept, descending.into()]);
    let run = |path, blocks, rest: [usize; 7]| {
        // SAFETY: the views have these lines, and the scratch space is sized below for every key and tile.
        unsafe { gpu.launch(&kernel(path, dtype, index32, ranks), [blocks, 1], &*shared.clone().words(rest)) }
    };
    if len <= SLOTS {
        let width = len.next_power_of_two();
        return run("Sort::network", lines.div_ceil(SLOTS / width), [width, 0, 0, 0, 0, 0, 0]);
    }

    let tiles = len.div_ceil(THREADS * items(dtype, index32));
    let counts = gpu.scratch(DType::Long, &[lines, DIGITS * tiles])?;
    let passes = if dtype == DType::Half { DType::Float.width() } else { dtype.width() };
    let unsigned = |narrow| gpu.scratch(if narrow { DType::Int } else { DType::Long }, &[source.len()]);
    // Keys and positions go back and forth between two pairs of buffers.
    let buffers =
        (1..passes.min(3)).map(|_| Ok([unsigned(passes <= 4)?, unsigned(index32)?])).collect::<Result<Vec<_>>>()?;
    let after = |passes_done: usize| match passes_done {
        done if done == 0 || done == passes => [0, 0],
        done => buffers[(done - 1) % 2].each_ref().map(|view| view.address()),
    };
    (0..passes).try_for_each(|pass| {
        let (from, to) = (after(pass), after(pass + 1));
        let rest = [tiles, 8 * pass, counts.address(), from[0], from[1], to[0], to[1]];
        run("Sort::count", lines * tiles, rest)?;
        scan::launch(gpu, Scan::Sum, &counts, &counts)?;
        run("Sort::distribute", lines * tiles, rest)
    })
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let methods = |(dtype, index32)| {
        ["Sort::network", "Sort::count", "Sort::distribute"].map(|path| kernel(path, dtype, index32, [1, 1, 2]))
    };
    super::assert_compile(
        [(DType::Float, true), (DType::Byte, true), (DType::Half, false), (DType::Long, false)]
            .into_iter()
            .flat_map(methods),
    );
}
