//! Sparse products on a card: `cuda/thcunn/sparse.cuh` prepares the matrix, and cuSPARSE multiplies.
//!
//! Nothing here waits for the card, so the host never knows how many entries are distinct: every size is a bound.
#![allow(unsafe_code)]

mod cusparse;

pub use cusparse::Products;

use crate::Layers;
use cusparse::{Matrix, Task};
use std::borrow::Borrow;
use th::device::Scan;
use th::ops::{self, MatrixOrder, Ranked};
use th::{Backend, DType, Result, Tensor, View, ViewMut, ensure, evenly};
use thc::arguments::{Argument, Pointer, Ptr, PtrMut, Words};
use thc::fault::Fault;
use thc::kernel::{Module, THREADS};
use thc::{Gpu, arguments, module, template};
use thnn::Kernels;
use thnn::sparse::{Change, Entries, Sparse};

static MODULE: Module = module!("thcunn/sparse.cuh");
/// Keeps every position that cuSPARSE sees within its 32 bits.
const MOST_ENTRIES: usize = 1 << 29;

arguments! {
    struct Strided<V> {
        first: Pointer<V>,
        down: usize,
        across: usize,
    }

    struct Part {
        start: usize,
        number: usize,
        rows: Strided<View>,
    }

    struct Stack {
        out: PtrMut,
        parts: Ptr,
        count: usize,
        len: usize,
        width: usize,
    }

    struct Coalesce {
        rows: Ptr,
        columns: Ptr,
        values: Ptr,
        len: usize,
        height: usize,
        width: usize,
        fault: Fault,
        keys: PtrMut,
        counts: PtrMut,
        origins: Ptr,
        used: PtrMut,
        /// Its rows, columns and values.
        merged: [PtrMut; 3],
        room: usize,
        spare: usize,
    }

    struct Renumber {
        columns: PtrMut,
        wanted: PtrMut,
        keys: PtrMut,
        room: usize,
        depth: usize,
    }

    struct GatherEntries {
        out: PtrMut,
        source: Strided<View>,
        wanted: Ptr,
        order: Ptr,
        room: usize,
        width: usize,
    }

    struct UpdateRows {
        target: Strided<ViewMut>,
        source: Strided<View>,
        compact: usize,
        used: Ptr,
        total: Ptr,
        most: usize,
        width: usize,
        scale: f64,
    }
}

impl<V: Borrow<View>> Strided<V> {
    /// A vector is one column.
    fn new(matrix: Option<&V>) -> Self {
        let stride = |dim| matrix.and_then(|matrix| matrix.borrow().strides().get(dim).copied()).unwrap_or(0);
        Self { first: Pointer::or_null(matrix), down: stride(0), across: stride(1) }
    }
}

/// The rows that have entries, in order; the last of `counts` says how many.
struct Used {
    rows: Tensor,
    counts: Tensor,
}

/// Sorts and merges the entries of a matrix of these sizes. Without `matrix`, it only finds the rows.
fn merge(
    gpu: &'static Gpu,
    entries: &Entries,
    [height, width]: [usize; 2],
    matrix: Option<(&Task, &Matrix)>,
) -> Result<Used> {
    let len = entries.values.len();
    ensure!(len <= MOST_ENTRIES, "a batch on a GPU has at most {MOST_ENTRIES} values, got {len}");
    // Narrow keys take half as many passes to sort.
    let key = if height.saturating_mul(width) <= i32::MAX as usize { DType::Int } else { DType::Long };
    let new = |dtype, len| Tensor::new(dtype, gpu, &[len]);
    let (keys, mut sorted, mut origins) = (new(key, len)?, new(key, len)?, new(DType::Long, len)?);
    let (marks, mut used) =
        (new(DType::Long, len)?, Used { rows: new(DType::Long, len.min(height))?, counts: new(DType::Long, len)? });

    let launch = |path, threads: usize, keys: &Tensor, counts: &Tensor, origins: &Tensor, rows: &Tensor| {
        let given = [entries.rows.read()?, entries.columns.read()?, entries.values.read()?];
        let (keys, counts, origins, rows) = (keys.write()?, counts.write()?, origins.read()?, rows.write()?);
        let merged = matrix.map(|(_, matrix)| matrix.write()).transpose()?;
        let argument = Coalesce {
            rows: Ptr::to(&given[0]),
            columns: Ptr::or_null(matrix.and(Some(&given[1]))),
            values: Ptr::to(&given[2]),
            len,
            height,
            width,
            fault: gpu.fault()?,
            keys: PtrMut::to(&keys),
            counts: PtrMut::to(&counts),
            origins: Ptr::to(&origins),
            used: PtrMut::to(&rows),
            merged: merged.as_ref().map_or_else(Default::default, |lists| lists.each_ref().map(PtrMut::to)),
            room: matrix.map_or(0, |(task, _)| task.room),
            spare: matrix.map_or(0, |(task, _)| task.rows),
        };
        let kernel = template!(MODULE, path, entries.values.dtype(), key);
        // SAFETY: each list has `len` elements or, for the matrix, its room; `key` checks the positions, and there
        // are no more distinct rows than entries or rows.
        unsafe { gpu.launch(&kernel, [threads.div_ceil(THREADS), 1], &argument) }
    };
    launch("Coalesce::key", len, &keys, &marks, &origins, &used.rows)?;
    Ranked { values: &mut sorted, positions: &mut origins }.sort(&keys, None, false)?;
    launch("Coalesce::mark", len, &sorted, &marks, &origins, &used.rows)?;
    ops::scan(Scan::Sum, &mut used.counts, &marks, 0)?;
    launch("Coalesce::emit", matrix.map_or(len, |(task, _)| task.room), &sorted, &used.counts, &origins, &used.rows)?;
    Ok(used)
}

impl Used {
    /// The source of a change that is `compact` has only the rows in use.
    fn change(&self, gpu: &Gpu, target: &Tensor, change: Change, compact: bool) -> Result<()> {
        let (scale, source) =
            if let Change::Add(scale, source) = change { (scale, Some(source.read()?)) } else { (0.0, None) };
        let (rows, total) = (self.rows.read()?, self.counts.select(0, self.counts.len() - 1)?.read()?);
        let target = target.write()?;
        let argument = UpdateRows {
            target: Strided::new(Some(&target)),
            source: Strided::new(source.as_ref()),
            compact: compact.into(),
            used: Ptr::to(&rows),
            total: Ptr::to(&total),
            most: rows.len(),
            width: target.sizes()[1],
            scale,
        };
        let kernel = template!(MODULE, "UpdateRows", target.dtype(), source.as_ref().unwrap_or(&target).dtype());
        // SAFETY: the rows in use are rows of the target, and the source has its width and those rows.
        unsafe { gpu.launch(&kernel, [(rows.len() * target.sizes()[1]).div_ceil(THREADS), 1], &argument) }
    }
}

/// The row of the source that each entry of a matrix needs, and an order of the entries that has those rows ascend.
struct Wanted {
    rows: Tensor,
    order: Tensor,
}

impl Wanted {
    /// As in the kernel.
    const TILE: [usize; 2] = [32, 64];

    /// Gives each entry a column of its own, which stands for the row that it wants of a source of this depth.
    fn new(gpu: &'static Gpu, matrix: &Matrix, room: usize, depth: usize) -> Result<Self> {
        let new = |dtype| Tensor::new(dtype, gpu, &[room]);
        let (keys, mut wanted) = (new(DType::Short)?, Self { rows: new(DType::Int)?, order: new(DType::Long)? });
        let ([_, columns, _], rows, coarse) = (matrix.write()?, wanted.rows.write()?, keys.write()?);
        let argument = Renumber {
            columns: PtrMut::to(&columns),
            wanted: PtrMut::to(&rows),
            keys: PtrMut::to(&coarse),
            room,
            depth,
        };
        // SAFETY: each list has `room` elements.
        unsafe { gpu.launch(&template!(MODULE, "Renumber", keys.dtype()), [room.div_ceil(THREADS), 1], &argument) }?;
        Ranked { values: &mut new(DType::Short)?, positions: &mut wanted.order }.sort(&keys, None, false)?;
        Ok(wanted)
    }

    /// Copies each entry's row of `source` to contiguous `out`.
    fn gather(&self, gpu: &Gpu, out: &Tensor, source: &Tensor) -> Result<()> {
        let (out, source, rows, order) = (out.write()?, source.read()?, self.rows.read()?, self.order.read()?);
        let argument = GatherEntries {
            out: PtrMut::to(&out),
            source: Strided::new(Some(&source)),
            wanted: Ptr::to(&rows),
            order: Ptr::to(&order),
            room: rows.len(),
            width: out.sizes()[1],
        };
        let blocks = rows.len() / Self::TILE[0] * out.sizes()[1].div_ceil(Self::TILE[1]);
        // SAFETY: the order is a permutation, the rows are rows of the source, and the room is whole tiles.
        unsafe { gpu.launch(&template!(MODULE, "GatherEntries", source.dtype()), [blocks, 1], &argument) }
    }
}

/// The next of sixteen steps between powers of two, so that batches of about one size are one [`Task`].
fn rounded_up(len: usize) -> usize {
    len.next_multiple_of((len.next_power_of_two() / 32).max(Wanted::TILE[0]))
}

impl Sparse for Layers {
    fn stack(&self, out: &ViewMut, parts: &[(usize, View)]) -> Result<()> {
        let (mut start, mut words) = (0, Words::new());
        for (number, part) in parts {
            Part { start, number: *number, rows: Strided::new(Some(part)) }.append_to(&mut words);
            start += part.sizes()[0];
        }
        let table = Tensor::from_values(&[words.len()], words.iter().map(|&word| word as i64))?;
        let on_card = Tensor::new(DType::Long, self.gpu, table.sizes())?.write()?;
        // Memory that is not pinned has been copied by the time that this returns.
        self.gpu.start_transfer(&on_card, &table.read()?)?;
        let argument = Stack {
            out: PtrMut::to(out),
            parts: Ptr::to(&on_card),
            count: parts.len(),
            len: out.sizes()[0],
            width: out.sizes()[1] - 1,
        };
        let kernel = template!(MODULE, "Stack", parts[0].1.dtype());
        // SAFETY: the table describes views that are alive, whose rows are those of `out`.
        unsafe { self.gpu.launch(&kernel, [out.sizes()[0].div_ceil(THREADS), 1], &argument) }
    }

    fn add_product(&self, target: &Tensor, scale: f64, entries: &Entries, source: &Tensor) -> Result<()> {
        let (gpu, dtype, height, width) = (self.gpu, entries.values.dtype(), target.sizes()[0], target.sizes()[1]);
        let (depth, room) = (source.sizes()[0], rounded_up(entries.values.len()));
        ensure!(depth.max(height) <= i32::MAX as usize, "cuSPARSE takes sizes below 2^31, got {height}x{depth}");
        // cuSPARSE reads a tall source slowly unless it lies by rows, so the rows that are needed are picked out.
        let major = |matrix: &Tensor| MatrixOrder::of(matrix).filter(|_| matrix.dtype() == dtype);
        let gathers = depth > room && !matches!(major(source), Some(MatrixOrder::Rows(_)));
        let source = if gathers || major(source).is_some() { source.clone() } else { source.converted(dtype, gpu)? };

        // All goes through scratch space of bounded size, some columns at a time.
        let (rows, inner) = (room.min(height), if gathers { room } else { depth });
        let all_rows = rows + room.div_ceil(depth);
        let most = (self.scratch_limit() / ((all_rows + if gathers { room } else { 0 }) * dtype.width())).max(1);
        let columns = evenly(width, most);
        let dense = if gathers { Tensor::new(dtype, gpu, &[room, columns])? } else { source.narrow(1, 0, columns)? };
        let lie = if gathers { MatrixOrder::Rows(columns) } else { major(&source).expect("a copy is contiguous") };
        let task = Task { dtype, room, rows, all_rows, inner, columns, dense: lie };
        let product = task.new_product(gpu)?;
        self.products.with(gpu, task, &dense, &product, |plan| {
            let used = merge(gpu, entries, [height, depth], Some((&task, plan.matrix())))?;
            let wanted = gathers.then(|| Wanted::new(gpu, plan.matrix(), room, depth)).transpose()?;
            (0..width).step_by(columns).try_for_each(|start| {
                // The last stretch reaches back, to be as wide as the others.
                let (first, len) = (start.min(width - columns), columns.min(width - start));
                let stretch = source.narrow(1, first, columns)?;
                wanted.as_ref().map_or(Ok(()), |wanted| wanted.gather(gpu, &dense, &stretch))?;
                plan.multiply(&product, if gathers { &dense } else { &stretch })?;
                let change = Change::Add(scale, &product.narrow(1, start - first, len)?);
                used.change(gpu, &target.narrow(1, start, len)?, change, true)
            })
        })
    }

    fn change_rows(&self, target: &Tensor, entries: &Entries, change: Change) -> Result<()> {
        merge(self.gpu, entries, [target.sizes()[0], 1], None)?.change(self.gpu, target, change, false)
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    use DType::*;
    let merges = |path| [template!(MODULE, path, Float, Int), template!(MODULE, path, Double, Long)];
    let others = [
        template!(MODULE, "Stack", Half),
        template!(MODULE, "Stack", Long),
        template!(MODULE, "Renumber", Short),
        template!(MODULE, "GatherEntries", Half),
        template!(MODULE, "GatherEntries", Double),
        template!(MODULE, "UpdateRows", Half, Float),
        template!(MODULE, "UpdateRows", Double, Double),
    ];
    let kernels = ["Coalesce::key", "Coalesce::mark", "Coalesce::emit"].into_iter().flat_map(merges).chain(others);
    thc::compiler::assert_compiles(kernels.map(|kernel| kernel.text(None, None)));
}
