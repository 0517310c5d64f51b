//! Sparse products on a card: `cuda/thcunn/sparse.cuh` prepares the matrix, and cuSPARSE multiplies.
//!
//! Nothing here waits for the card, so the host never knows how many entries are distinct: every size is a bound.
#![allow(unsafe_code)]

mod cusparse;

pub use cusparse::Products;

use crate::Layers;
use cusparse::{Matrix, Task};
use th::device::Scan;
use th::ops::{self, MatrixOrder, Ranked};
use th::{Backend, DType, Result, Tensor, View, ViewMut, ensure};
use thc::kernel::{Arguments, Module, THREADS};
use thc::{Gpu, module, template};
use thnn::Kernels;
use thnn::sparse::{Change, Entries, Sparse};

static MODULE: Module = module!("thcunn/sparse.cuh");
/// Keeps every position that cuSPARSE sees within its 32 bits.
const MOST_ENTRIES: usize = 1 << 29;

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
        let made = [keys.write()?, counts.write()?, origins.write()?, rows.write()?];
        let merged = matrix.map(|(_, matrix)| matrix.write()).transpose()?;
        let mut arguments = Arguments::default();
        arguments.words([given[0].address(), matrix.map_or(0, |_| given[1].address()), given[2].address()]);
        arguments.words([len, height, width]).words(gpu.fault()?).words(made.each_ref().map(|view| view.address()));
        arguments.words(merged.as_ref().map_or([0; 3], |views| views.each_ref().map(|view| view.address())));
        arguments.words(matrix.map_or([0; 2], |(task, _)| [task.room, task.rows]));
        // SAFETY: each list has `len` elements or, for the matrix, its room; `key` checks the positions, and there
        // are no more distinct rows than entries or rows.
        unsafe {
            gpu.launch(
                &template!(MODULE, path, entries.values.dtype(), key),
                [threads.div_ceil(THREADS), 1],
                &arguments,
            )
        }
    };
    launch("Merge::key", len, &keys, &marks, &origins, &used.rows)?;
    Ranked { values: &mut sorted, positions: &mut origins }.sort(&keys, None, false)?;
    launch("Merge::mark", len, &sorted, &marks, &origins, &used.rows)?;
    ops::scan(Scan::Sum, &mut used.counts, &marks, 0)?;
    launch("Merge::emit", matrix.map_or(len, |(task, _)| task.room), &sorted, &used.counts, &origins, &used.rows)?;
    Ok(used)
}

impl Used {
    /// The source of a change that is `compact` has only the rows in use.
    fn change(&self, gpu: &Gpu, target: &Tensor, change: Change, compact: bool) -> Result<()> {
        let (scale, source) =
            if let Change::Add(scale, source) = change { (scale, Some(source.read()?)) } else { (0.0, None) };
        let (rows, total) = (self.rows.read()?, self.counts.select(0, self.counts.len() - 1)?.read()?);
        let target = target.write()?;
        let matrix = |view: &View| [view.address(), view.strides()[0], view.strides()[1]];
        let mut arguments = Arguments::default();
        arguments.words(matrix(&target)).words(source.as_ref().map_or([0; 3], matrix));
        arguments
            .words([compact.into(), rows.address(), total.address(), rows.len(), target.sizes()[1]])
            .doubles([scale]);
        let kernel = template!(MODULE, "Rows", target.dtype(), source.as_ref().unwrap_or(&target).dtype());
        // SAFETY: the rows in use are rows of the target, and the source has its width and those rows.
        unsafe { gpu.launch(&kernel, [(rows.len() * target.sizes()[1]).div_ceil(THREADS), 1], &arguments) }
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
        let mut arguments = Arguments::default();
        arguments.words([columns.address(), rows.address(), coarse.address(), room, depth]);
        // SAFETY: each list has `room` elements.
        unsafe { gpu.launch(&template!(MODULE, "Renumber", keys.dtype()), [room.div_ceil(THREADS), 1], &arguments) }?;
        Ranked { values: &mut new(DType::Short)?, positions: &mut wanted.order }.sort(&keys, None, false)?;
        Ok(wanted)
    }

    /// Copies each entry's row of `source` to contiguous `out`.
    fn gather(&self, gpu: &Gpu, out: &Tensor, source: &Tensor) -> Result<()> {
        let (out, source, rows, order) = (out.write()?, source.read()?, self.rows.read()?, self.order.read()?);
        let mut arguments = Arguments::default();
        arguments.words([out.address(), source.address(), source.strides()[0], source.strides()[1]]);
        arguments.words([rows.address(), order.address(), rows.len(), out.sizes()[1]]);
        let blocks = rows.len() / Self::TILE[0] * out.sizes()[1].div_ceil(Self::TILE[1]);
        // SAFETY: the order is a permutation, the rows are rows of the source, and the room is whole tiles.
        unsafe { gpu.launch(&template!(MODULE, "PickEntries", source.dtype()), [blocks, 1], &arguments) }
    }
}

/// The next of sixteen steps between powers of two, so that batches of about one size are one [`Task`].
fn rounded_up(len: usize) -> usize {
    len.next_multiple_of((len.next_power_of_two() / 32).max(Wanted::TILE[0]))
}

impl Sparse for Layers {
    fn stack(&self, out: &ViewMut, parts: &[(usize, View)]) -> Result<()> {
        let mut start = 0;
        let rows = parts.iter().flat_map(|(number, part)| {
            let row = [start, *number, part.address(), part.strides()[0], part.strides().get(1).copied().unwrap_or(0)];
            start += part.sizes()[0];
            row.map(|word| word as i64)
        });
        let table = Tensor::from_values(&[parts.len(), 5], rows)?;
        let on_card = Tensor::new(DType::Long, self.gpu, table.sizes())?.write()?;
        // Memory that is not pinned has been copied by the time that this returns.
        self.gpu.start_transfer(&on_card, &table.read()?)?;
        let mut arguments = Arguments::default();
        arguments.words([out.address(), on_card.address(), parts.len(), out.sizes()[0], out.sizes()[1] - 1]);
        let kernel = template!(MODULE, "Stack", parts[0].1.dtype());
        // SAFETY: the table describes views that are alive, whose rows are those of `out`.
        unsafe { self.gpu.launch(&kernel, [out.sizes()[0].div_ceil(THREADS), 1], &arguments) }
    }

    fn add_product(&self, target: &Tensor, scale: f64, entries: &Entries, source: &Tensor) -> Result<()> {
        let (gpu, dtype, height, width) = (self.gpu, entries.values.dtype(), target.sizes()[0], target.sizes()[1]);
        let (depth, room) = (source.sizes()[0], rounded_up(entries.values.len()));
        ensure!(depth.max(height) <= i32::MAX as usize, "cuSPARSE takes sizes below 2^31, got {height}x{depth}");
        // cuSPARSE reads a tall source slowly unless it lies by rows, so the rows that are needed are picked out.
        let major = |matrix: &Tensor| MatrixOrder::of(&*matrix.unsqueeze(0).ok()?).filter(|_| matrix.dtype() == dtype);
        let picking = depth > room && !matches!(major(source), Some(MatrixOrder::Rows(_)));
        let source = if picking || major(source).is_some() { source.clone() } else { source.converted(dtype, gpu)? };

        // All goes through scratch space of bounded size, some columns at a time.
        let (rows, inner) = (room.min(height), if picking { room } else { depth });
        let all_rows = rows + room.div_ceil(depth);
        let most = (self.scratch_limit() / ((all_rows + if picking { room } else { 0 }) * dtype.width())).max(1);
        let columns = width.div_ceil(width.div_ceil(most));
        let dense = if picking { Tensor::new(dtype, gpu, &[room, columns])? } else { source.narrow(1, 0, columns)? };
        let lie = if picking { MatrixOrder::Rows(columns) } else { major(&source).expect("a copy is contiguous") };
        let task = Task { dtype, room, rows, all_rows, inner, columns, dense: lie };
        let product = task.new_product(gpu)?;
        self.products.with(gpu, task, &dense, &product, |plan| {
            let used = merge(gpu, entries, [height, depth], Some((&task, plan.matrix())))?;
            let wanted = picking.then(|| Wanted::new(gpu, plan.matrix(), room, depth)).transpose()?;
            (0..width).step_by(columns).try_for_each(|start| {
                // The last stretch reaches back, to be as wide as the others.
                let (first, len) = (start.min(width - columns), columns.min(width - start));
                let stretch = source.narrow(1, first, columns)?;
                wanted.as_ref().map_or(Ok(()), |wanted| wanted.gather(gpu, &dense, &stretch))?;
                plan.multiply(&product, if picking { &dense } else { &stretch })?;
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
        template!(MODULE, "PickEntries", Half),
        template!(MODULE, "PickEntries", Double),
        template!(MODULE, "Rows", Half, Float),
        template!(MODULE, "Rows", Double, Double),
    ];
    let kernels = ["Merge::key", "Merge::mark", "Merge::emit"].into_iter().flat_map(merges).chain(others);
    thc::compiler::assert_compiles(kernels.map(|kernel| kernel.text(None, None)));
}
