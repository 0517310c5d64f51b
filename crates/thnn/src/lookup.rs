//! Tables whose rows are looked up by index, from 1: singly, or summed in bags.

use crate::Cpu;
use crate::likelihood::checked;
use th::cpu::{narrowing, widened};
use th::device::{Scan, Store};
use th::ops::formulas::{CDIV, MAX};
use th::ops::{self, Source};
use th::{Element, Result, Tensor, View, ViewMut, ensure, with_dtype};

/// How gradients are added to the rows that were looked up.
#[derive(Clone, Copy)]
pub struct Update {
    pub scale: f64,
    /// Whether a row gets the mean of its gradients, not their sum.
    pub by_frequency: bool,
    /// An index whose row is left alone.
    pub padding: i64,
}

pub trait Lookup {
    /// Adds each row of `rows` to the one of `table` that its Long names, in an order that the indices fix.
    fn add_rows(&self, table: &ViewMut, indices: &View, rows: &View, update: Update) -> Result<()>;
}

/// A row is a vector, or in the oldest files any tensor.
fn width(table: &Tensor) -> Result<usize> {
    ensure!(table.rank() >= 2, "expected the table to be a matrix, got {}", table.shape());
    Ok(table.len() / table.size(0)?)
}

fn flat(indices: &Tensor) -> Result<Tensor> {
    ensure!(matches!(indices.rank(), 1 | 2), "expected a vector or a matrix of indices, got {}", indices.shape());
    indices.contiguous()?.view(&[indices.len()])
}

pub(crate) fn taken(table: &Tensor, indices: &Tensor) -> Result<Tensor> {
    let mut rows = Tensor::empty(table.kind());
    ops::take_slices(&mut rows, table, 0, indices).map(|()| rows)
}

pub fn forward(out: &mut Tensor, table: &Tensor, indices: &Tensor) -> Result<()> {
    let (list, row) = (flat(indices)?, table.sizes().get(1..).unwrap_or_default());
    out.resize_on(table.device()?, &[indices.sizes(), row].concat())?;
    ops::take_slices(&mut out.view(&[list.sizes(), row].concat())?, table, 0, &list)
}

pub fn accumulate(kernels: &dyn Lookup, table: &Tensor, indices: &Tensor, rows: &Tensor, update: Update) -> Result<()> {
    let (indices, width) = (flat(indices)?, width(table)?);
    ensure!(
        rows.len() == indices.len() * width,
        "size mismatch, expected a gradient of {width} for each of {} indices, got {}",
        indices.len(),
        rows.shape()
    );
    table.device_with([&indices, rows])?;
    let (rows, packed) = (rows.copied_if(!rows.is_contiguous() || rows.may_overlap(table))?, table.contiguous()?);
    kernels.add_rows(&packed.view(&[table.size(0)?, width])?.write()?, &indices.read()?, &rows.read()?, update)?;
    ops::copy(table, &packed)
}

/// Scales down each of the named rows whose `p`-norm is above `limit`.
pub fn renorm(table: &Tensor, indices: &Tensor, limit: f64, p: f64) -> Result<()> {
    let (indices, mut rows) = (flat(indices)?, Tensor::empty(table.kind()));
    ops::renorm(&mut rows, &taken(table, &indices)?, p, 0, limit)?;
    ops::put_slices(table, 0, &indices, Source::Elements(&rows), Store::Replace)
}

/// Groups of neighbouring indices, whose rows are summed or averaged.
pub struct Bags<'a> {
    pub indices: &'a Tensor,
    pub average: bool,
}

impl Bags<'_> {
    /// How many of `positions` have each value from 1 to `len`.
    fn tally(positions: &Tensor, len: usize) -> Result<Tensor> {
        let counts = positions.sibling(&[len])?;
        ops::fill(&counts, 0.0)?;
        ops::put_slices(&counts, 0, positions, Source::Value(1.0), Store::Add).map(|()| counts)
    }

    /// Makes a row for each bag its sum or its mean.
    fn share(&self, rows: &Tensor, sizes: &Tensor) -> Result<Tensor> {
        if !self.average {
            return Ok(rows.clone());
        }
        let sizes = ops::mapped(&MAX, &[sizes], &[1.0])?.converted(rows.dtype(), rows.device()?)?;
        ops::mapped(&CDIV, &[rows, &sizes.unsqueeze(1)?.expand(rows.sizes())?], &[])
    }

    /// Each bag begins at one of `starts`, ascending from 1. `owners` gets each index's bag. Returns the bags' sizes.
    pub fn forward(&self, out: &mut Tensor, owners: &mut Tensor, table: &Tensor, starts: &Tensor) -> Result<Tensor> {
        let indices = flat(self.indices)?;
        // An empty last bag starts past the end.
        ops::scan(Scan::Sum, owners, &Self::tally(starts, indices.len() + 1)?.narrow(0, 0, indices.len())?, 0)?;
        let (sums, sizes) = (table.sibling(&[starts.len(), width(table)?])?, Self::tally(owners, starts.len())?);
        ops::fill(&sums, 0.0)?;
        ops::put_slices(&sums, 0, owners, Source::Elements(&taken(table, &indices)?), Store::Add)?;
        ops::reshape(out, &self.share(&sums, &sizes)?, sums.sizes()).map(|()| sizes)
    }

    /// The gradient of the row of each index.
    pub fn spread(&self, grad_output: &Tensor, owners: &Tensor) -> Result<Tensor> {
        taken(&self.share(grad_output, &Self::tally(owners, grad_output.size(0)?)?)?, owners)
    }
}

impl Lookup for Cpu {
    fn add_rows(&self, table: &ViewMut, indices: &View, rows: &View, update: Update) -> Result<()> {
        let (height, width) = (table.sizes()[0], table.sizes()[1]);
        let wanted = indices.cells::<i64>().iter().enumerate().filter(|index| index.1.get() != update.padding);
        let mut moves = wanted.map(|(from, to)| Ok((checked(to.get(), height)?, from))).collect::<Result<Vec<_>>>()?;
        if update.by_frequency {
            moves.sort_unstable();
        }
        let rows = widened(rows)?;
        narrowing(table, |table| {
            with_dtype!(Floats, table.dtype(), T => {
                for run in moves.chunk_by(|a, b| a.0 == b.0) {
                    let scale = T::from_f64(update.scale / if update.by_frequency { run.len() as f64 } else { 1.0 });
                    for &(to, from) in run {
                        let row = table.cells::<T>()[to * width..][..width].iter();
                        let gradient = &rows.cells::<T>()[from * width..];
                        row.zip(gradient).for_each(|(sum, term)| sum.set(sum.get() + scale * term.get()));
                    }
                }
                Ok(())
            })
        })
    }
}
