//! Launches `cuda/thc/sort.cuh`.
#![allow(unsafe_code)]

use super::scan;
use crate::arguments::{Lines, Ptr, PtrMut};
use crate::kernel::{Module, THREADS, Template};
use crate::{Gpu, arguments, module, template};
use th::device::Scan;
use th::{DType, Result, View, ViewMut};

static MODULE: Module = module!("thc/sort.cuh");
/// As in the kernel.
const SLOTS: usize = 2048;
const DIGITS: usize = 256;

arguments! {
    struct Sort {
        values: Lines<ViewMut>,
        positions: Lines<ViewMut>,
        source: Lines<View>,
        lines: usize,
        len: usize,
        skip: usize,
        kept: usize,
        descending: usize,
        parts: usize,
        radix: RadixPass,
    }

    #[derive(Default)]
    struct RadixPass {
        shift: usize,
        counts: PtrMut,
        keys_in: Ptr,
        positions_in: Ptr,
        keys_out: PtrMut,
        positions_out: PtrMut,
    }
}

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
    let job = |parts, radix| Sort {
        values: Lines::along(values, last),
        positions: Lines::along(positions, last),
        source: Lines::along(source, last),
        lines,
        len,
        skip,
        kept,
        descending: descending.into(),
        parts,
        radix,
    };
    let run = |path, blocks, job: &Sort| {
        let kernel = kernel(path, dtype, index32, [job.values.rank(), job.positions.rank(), job.source.rank()]);
        // SAFETY: the views have these lines, and the scratch space is sized below for every key and tile.
        unsafe { gpu.launch(&kernel, [blocks, 1], job) }
    };
    if len <= SLOTS {
        let width = len.next_power_of_two();
        return run("Sort::network", lines.div_ceil(SLOTS / width), &job(width, RadixPass::default()));
    }

    let tiles = len.div_ceil(THREADS * items(dtype, index32));
    let counts = gpu.scratch(DType::Long, &[lines, DIGITS * tiles])?;
    let passes = if dtype == DType::Half { DType::Float.width() } else { dtype.width() };
    let unsigned = |narrow| gpu.scratch(if narrow { DType::Int } else { DType::Long }, &[source.len()]);
    // Keys and positions go back and forth between two pairs of buffers.
    let buffers =
        (1..passes.min(3)).map(|_| Ok([unsigned(passes <= 4)?, unsigned(index32)?])).collect::<Result<Vec<_>>>()?;
    let after = |done: usize| (1..passes).contains(&done).then(|| &buffers[(done - 1) % 2]);
    (0..passes).try_for_each(|pass| {
        let [keys_in, positions_in] =
            after(pass).map_or_else(Default::default, |from| [Ptr::to(&from[0]), Ptr::to(&from[1])]);
        let [keys_out, positions_out] =
            after(pass + 1).map_or_else(Default::default, |to| to.each_ref().map(PtrMut::to));
        let job = job(
            tiles,
            RadixPass { shift: 8 * pass, counts: PtrMut::to(&counts), keys_in, positions_in, keys_out, positions_out },
        );
        run("Sort::count", lines * tiles, &job)?;
        scan::launch(gpu, Scan::Sum, &counts, &counts)?;
        run("Sort::distribute", lines * tiles, &job)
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
