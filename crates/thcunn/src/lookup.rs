//! Launches `cuda/thcunn/lookup.cuh`.
#![allow(unsafe_code)]

use crate::Layers;
use th::{Backend, DType, Kind, Result, Tensor, View, ViewMut};
use thc::arguments::{Ptr, PtrMut};
use thc::fault::Fault;
use thc::kernel::{Module, THREADS, fit_32_bits};
use thc::{arguments, module, template};
use thnn::lookup::{self, Update};

static MODULE: Module = module!("thcunn/lookup.cuh");
/// As in the kernel.
const PIECE: usize = 32;

arguments! {
    struct LookupBackward {
        table: PtrMut,
        rows: Ptr,
        indices: Ptr,
        keys: PtrMut,
        sorted: Ptr,
        origins: Ptr,
        partials: PtrMut,
        count: usize,
        height: usize,
        width: usize,
        padding: isize,
        by_frequency: usize,
        scale: f64,
        fault: Fault,
    }
}

impl lookup::Lookup for Layers {
    fn add_rows(&self, table: &ViewMut, indices: &View, rows: &View, update: Update) -> Result<()> {
        let (dtype, count, height, width) = (table.dtype(), indices.len(), table.sizes()[0], table.sizes()[1]);
        assert!(rows.len() == count * width);
        let holds = |key: &DType| height < 1 << (8 * key.width() - 1);
        let key = [DType::Short, DType::Int].into_iter().find(holds).unwrap_or(DType::Long);
        let scratch = |dtype, len| Tensor::new(dtype, self.gpu, &[len])?.write();
        let (keys, sorted, origins) = (scratch(key, count)?, scratch(key, count)?, scratch(DType::Long, count)?);
        let partials = scratch(Kind { dtype, cuda: true }.arithmetic(), count.div_ceil(PIECE) * width)?;

        let argument = LookupBackward {
            table: PtrMut::to(table),
            rows: Ptr::to(rows),
            indices: Ptr::to(indices),
            keys: PtrMut::to(&keys),
            sorted: Ptr::to(&sorted),
            origins: Ptr::to(&origins),
            partials: PtrMut::to(&partials),
            count,
            height,
            width,
            padding: update.padding as isize,
            by_frequency: update.by_frequency.into(),
            scale: update.scale,
            fault: self.gpu.fault()?,
        };
        let launch = |path, threads: usize| {
            let kernel = template!(MODULE, path, dtype, key, fit_32_bits([rows]));
            // SAFETY: the buffers are sized above, and every key is 0 or a row of the table.
            unsafe { self.gpu.launch(&kernel, [threads.div_ceil(THREADS), 1], &argument) }
        };
        launch("LookupBackward::make_keys", count)?;
        self.gpu.sort(&sorted, &origins, &keys, 0, false)?;
        if count > PIECE {
            launch("LookupBackward::partial_sums", partials.len())?;
        }
        launch("LookupBackward::accumulate", rows.len())
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    let paths = ["LookupBackward::make_keys", "LookupBackward::partial_sums", "LookupBackward::accumulate"];
    thc::compiler::assert_compiles(
        paths.map(|path| template!(MODULE, path, DType::Half, DType::Short, true).text(None, None)),
    );
}
