//! Linear layers whose input is a sparse matrix, with a row for each sample.
//!
//! A layer's output and its weight's gradient are each a [`Sparse::add_product`], of that matrix or its transpose.

mod cpu;
pub mod keyed;
pub mod pairs;

use th::ops::{self, formulas::CADD};
use th::{DType, Result, Tensor, View, ViewMut, ensure};

/// A matrix as a list of its elements, in any order. Those at one place add up. Those whose value is zero are
/// padding, and their place is not looked at; the device reports any other that is out of range.
pub struct Entries {
    /// Contiguous Longs, from 1.
    pub rows: Tensor,
    pub columns: Tensor,
    /// Contiguous, and not empty; of the type that the layer's arithmetic is done in.
    pub values: Tensor,
}

/// What becomes of each row that has an entry.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    Zero,
    /// It gains this multiple of the same row of a matrix.
    Add(f64, &'a Tensor),
}

/// The matrices are of one type and have any strides. A target overlaps nothing, not even itself.
pub trait Sparse {
    /// Stacks matrices of one width, each given with a number, which fills the first column of contiguous `out`.
    /// Halves become floats.
    fn stack(&self, out: &ViewMut, parts: &[(usize, View)]) -> Result<()>;

    /// `target += scale * entries * source`. Rows that have no entry are not touched.
    fn add_product(&self, target: &Tensor, scale: f64, entries: &Entries, source: &Tensor) -> Result<()>;

    /// Changes each row of `target` that has an entry, once. The entries' columns play no part.
    fn change_rows(&self, target: &Tensor, entries: &Entries, change: Change) -> Result<()>;
}

impl Entries {
    /// From vectors of any types, for a layer that has this weight.
    fn new(rows: &Tensor, columns: &Tensor, values: &Tensor, weight: &Tensor) -> Result<Self> {
        let device = weight.device_with([rows, columns, values])?;
        let packed = |x: &Tensor, dtype: DType| match x.dtype() == dtype && x.is_contiguous() {
            true => x.view(&[x.len()]),
            false => x.converted(dtype, device)?.view(&[x.len()]),
        };
        rows.pairs_with(values).and(columns.pairs_with(values))?;
        let values = packed(values, weight.kind().arithmetic())?;
        Ok(Self { rows: packed(rows, DType::Long)?, columns: packed(columns, DType::Long)?, values })
    }

    fn transposed(self) -> Self {
        Self { rows: self.columns, columns: self.rows, ..self }
    }

    /// [`Sparse::add_product`], for matrices that are only known to be of one type.
    fn add_product(&self, kernels: &dyn Sparse, target: &Tensor, scale: f64, source: &Tensor) -> Result<()> {
        check_target(target)?;
        target.device_with([source])?;
        assert!(source.rank() == 2 && source.sizes()[1] == target.sizes()[1]);
        kernels.add_product(target, scale, self, &*source.apart_from(target)?)
    }
}

fn check_target(target: &Tensor) -> Result<()> {
    ensure!(
        target.rank() == 2 && !target.may_repeat(),
        "expected a matrix of distinct elements, got {}",
        target.shape()
    );
    Ok(())
}

/// `out` gets a row for each row of each of `parts`: the part's position in the list, from 1, and then that row.
/// A part is empty, or has rows of `width` elements; a vector has rows of one.
pub fn stack(kernels: &dyn Sparse, out: &mut Tensor, parts: &[Tensor], width: usize) -> Result<()> {
    let (device, mut views, mut len) = (out.device()?, Vec::with_capacity(parts.len()), 0usize);
    for (part, number) in parts.iter().zip(1..).filter(|(part, _)| !part.is_empty()) {
        let fits = if width == 1 { part.rank() == 1 } else { part.rank() == 2 && part.sizes()[1] == width };
        ensure!(fits, "expected sample {number} to have rows of {width}, got {}", part.shape());
        ensure!(
            part.kind().with(part.kind().arithmetic()) == out.kind()
                && views.first().is_none_or(|(_, first): &(_, View)| first.dtype() == part.dtype()),
            "expected samples of one type, got a {}Tensor as sample {number}",
            part.kind()
        );
        out.device_with([part])?;
        views.push((number, part.apart_from(out)?.read()?));
        len = len.saturating_add(part.sizes()[0]);
    }
    if len == 0 {
        return out.resize(&[]);
    }
    out.resize_on(device, &[len, width + 1])?;
    out.write_contiguous(&[], |out| kernels.stack(&out.write()?, &views))
}

/// Gives `output` a row for each sample, which starts as the bias, or as zeros; and has `add` complete it.
fn from_bias(
    output: &mut Tensor,
    sizes: [usize; 2],
    weight: &Tensor,
    bias: Option<&Tensor>,
    add: impl FnOnce(&Tensor) -> Result<()>,
) -> Result<()> {
    check_bias(bias, sizes[1])?;
    output.resize_on(weight.device_with(bias)?, &sizes)?;
    output.write_contiguous(&[weight, bias.unwrap_or(weight)], |output| {
        match bias {
            Some(bias) => ops::copy(output, &bias.restride(&sizes, &[0, bias.strides()[0]])?)?,
            None => ops::fill(output, 0.0)?,
        }
        add(output)
    })
}

fn check_bias(bias: Option<&Tensor>, outputs: usize) -> Result<()> {
    let Some(bias) = bias else { return Ok(()) };
    ensure!(bias.sizes() == [outputs], "expected a bias of {outputs} elements, got {}", bias.shape());
    Ok(())
}

/// A batch's gradient as a matrix. That of one sample may be a vector.
fn by_sample(grad_output: &Tensor, samples: Option<usize>, outputs: usize) -> Result<Tensor> {
    let matrix = if grad_output.rank() == 1 { grad_output.unsqueeze(0)? } else { grad_output.clone() };
    let samples = samples.unwrap_or(matrix.size(0)?);
    ensure!(
        matrix.sizes() == [samples, outputs],
        "expected a {samples}x{outputs} gradOutput, got {}",
        grad_output.shape()
    );
    Ok(matrix)
}

/// Runs `rest`, which allocates before it writes, and then adds `scale` times the sum of the rows to `total`.
fn with_sum(total: Option<&Tensor>, scale: f64, rows: &Tensor, rest: impl FnOnce() -> Result<()>) -> Result<()> {
    check_bias(total, rows.sizes()[1])?;
    let Some(total) = total else { return rest() };
    let mut sum = Tensor::empty(rows.kind());
    total.device_with([rows])?;
    ops::sum_dim(&mut sum, rows, 0)?;
    rest().and_then(|()| ops::apply(&CADD, total, &[total, &sum], &[scale]))
}
