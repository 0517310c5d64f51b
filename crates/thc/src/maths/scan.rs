//! Launches `cuda/thc/scan.cuh`. A line of several chunks scans the totals of its chunks first.
#![allow(unsafe_code)]

use crate::arguments::{Lines, PtrMut};
use crate::kernel::{Module, THREADS};
use crate::{Gpu, arguments, module, template};
use th::{DType, Family, Result, View, ViewMut, device};

static MODULE: Module = module!("thc/scan.cuh");
/// As in the kernel.
const CHUNK: usize = THREADS * 8;
/// Lines this short get a thread each. So do this many, if they lie side by side.
const SHORT: usize = 64;
const MANY: usize = 4096;

arguments! {
    struct Scan {
        out: Lines<ViewMut>,
        source: Lines<View>,
        lines: usize,
        len: usize,
        chunks: usize,
        totals: PtrMut,
    }
}

pub fn launch(gpu: &Gpu, how: device::Scan, out: &ViewMut, source: &View) -> Result<()> {
    assert!(out.sizes() == source.sizes() && out.dtype() == source.dtype());
    let last = source.rank() - 1;
    let len = source.sizes()[last];
    let (lines, chunks) = (source.len() / len, len.div_ceil(CHUNK));
    let serial = len <= SHORT || (lines >= MANY && source.strides()[last] > 1);
    let wide = if Family::Integers.contains(source.dtype()) { DType::Long } else { DType::Double };
    let totals = (!serial && chunks > 1).then(|| gpu.scratch(wide, &[lines, chunks])).transpose()?;

    let argument = Scan {
        out: Lines::along(out, last),
        source: Lines::along(source, last),
        lines,
        len,
        chunks,
        totals: PtrMut::or_null(totals.as_ref()),
    };
    let ranks = [argument.out.rank(), argument.source.rank()];
    let join = match how {
        device::Scan::Sum => "Sum",
        device::Scan::Product => "Product",
        device::Scan::Max => "Max",
    };
    // SAFETY: both views have these lines, and `totals` is there when a line has several chunks.
    let run = |path, blocks| unsafe {
        gpu.launch(&template!(MODULE, path, join, source.dtype(), ranks[0], ranks[1]), [blocks, 1], &argument)
    };
    if serial {
        return run("Scan::serially", lines.div_ceil(THREADS));
    }
    if let Some(totals) = &totals {
        run("Scan::total_chunks", lines * chunks)?;
        launch(gpu, how, totals, totals)?;
    }
    run("Scan::finish_chunks", lines * chunks)
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let methods = |(join, dtype): (&'static str, DType)| {
        ["Scan::serially", "Scan::total_chunks", "Scan::finish_chunks"]
            .map(|path| template!(MODULE, path, join, dtype, 1, 2))
    };
    super::assert_compile(
        [("Sum", DType::Half), ("Product", DType::Double), ("Max", DType::Long)].into_iter().flat_map(methods),
    );
}
