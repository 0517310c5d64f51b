//! Ops that depend on the order of elements along one dimension, which is the last if none is given.
//!
//! NaN ranks above every number, and equal elements keep their order.

use super::formulas::{CMUL, CNE, CSUB};
use super::{apply, counting, fill, gather, mapped, reduce_dim};
use crate::device::{Reduction, Scan};
use crate::{DType, Result, Tensor, ensure};
use std::ops::Range;

/// Running totals along `dim`.
pub fn scan(how: Scan, out: &mut Tensor, x: &Tensor, dim: usize) -> Result<()> {
    x.size(dim)?;
    let device = x.device()?;
    out.resize_on(device, x.sizes())?;
    out.write_contiguous(&[x], |out| device.scan(how, &out.with_last(dim)?.write()?, &x.with_last(dim)?.read()?))
}

/// The results of a sort or a top-k: values, and their indices from 1.
pub struct Ranked<'a> {
    pub values: &'a mut Tensor,
    pub positions: &'a mut Tensor,
}

/// The dimension that is meant, and its size.
fn dim_and_size(x: &Tensor, dim: Option<usize>) -> Result<(usize, usize)> {
    ensure!(!x.is_empty(), "the tensor is empty");
    let dim = dim.unwrap_or(x.rank() - 1);
    Ok((dim, x.size(dim)?))
}

fn check_count(k: usize, len: usize) -> Result<()> {
    ensure!((1..=len).contains(&k), "k out of range: expected 1 to {len}, got {k}");
    Ok(())
}

impl Ranked<'_> {
    /// The elements that sorting would put at `ranks`.
    fn sorted_range(self, x: &Tensor, dim: usize, ranks: Range<usize>, descending: bool) -> Result<()> {
        let (device, sizes) = (x.device()?, x.sizes_with(dim, ranks.len())?);
        self.values.resize_on(device, &sizes)?;
        self.positions.resize_on(device, &sizes)?;
        self.values.write_contiguous(&[x], |values| {
            self.positions.write_contiguous(&[x, values], |positions| {
                let (values, positions) = (values.with_last(dim)?.write()?, positions.with_last(dim)?.write()?);
                device.sort(&values, &positions, &x.with_last(dim)?.read()?, ranks.start, descending)
            })
        })
    }

    pub fn sort(self, x: &Tensor, dim: Option<usize>, descending: bool) -> Result<()> {
        let (dim, len) = dim_and_size(x, dim)?;
        self.sorted_range(x, dim, 0..len, descending)
    }

    /// The first `k` of a sort.
    pub fn top(self, x: &Tensor, k: usize, dim: Option<usize>, descending: bool) -> Result<()> {
        let (dim, len) = dim_and_size(x, dim)?;
        check_count(k, len).and_then(|()| self.sorted_range(x, dim, 0..k, descending))
    }

    /// The `k`-th smallest, from 1.
    pub fn kthvalue(self, x: &Tensor, k: usize, dim: Option<usize>) -> Result<()> {
        let (dim, len) = dim_and_size(x, dim)?;
        check_count(k, len).and_then(|()| self.sorted_range(x, dim, k - 1..k, false))
    }

    /// The lower of two middle elements.
    pub fn median(self, x: &Tensor, dim: Option<usize>) -> Result<()> {
        self.kthvalue(x, dim_and_size(x, dim)?.1.div_ceil(2), dim)
    }

    /// The smallest of the most frequent values, at its last position.
    pub fn mode(self, x: &Tensor, dim: Option<usize>) -> Result<()> {
        let (dim, len) = dim_and_size(x, dim)?;
        let longs = || Tensor::empty(x.kind().with(DType::Long));
        let (mut sorted, mut positions, mut ends) = (Tensor::empty(x.kind()), longs(), longs());
        Ranked { values: &mut sorted, positions: &mut positions }.sorted_range(x, dim, 0..len, false)?;

        // A run of equal values starts where a value differs from the one before it.
        let changes = Tensor::new(DType::Byte, x.device()?, x.sizes())?;
        fill(&changes, 0.0)?;
        if len > 1 {
            let (earlier, later) = (sorted.narrow(dim, 0, len - 1)?, sorted.narrow(dim, 1, len - 1)?);
            apply(&CNE, &changes.narrow(dim, 1, len - 1)?, &[&earlier, &later], &[])?;
        }
        let ranks = counting(x.device()?, 0, 1, len)?.along(dim, x.sizes())?;
        let mut starts = longs();
        scan(
            Scan::Max,
            &mut starts,
            &mapped(&CMUL, &[&changes.converted(DType::Long, x.device()?)?, &ranks], &[])?,
            dim,
        )?;
        reduce_dim(Reduction::Max, &mut longs(), Some(&mut ends), &mapped(&CSUB, &[&ranks, &starts], &[1.0])?, dim)?;

        gather(self.values, &sorted, dim, &ends)?;
        gather(self.positions, &positions, dim, &ends)
    }
}
