//! Reading and writing at given positions, which count from 1. Each op is the device's gather or
//! its scatter; a list of whole slices is a tensor of positions that repeats along the other dimensions.

use super::formulas::{NE, UNRAVEL_INDEX};
use super::pointwise::constant;
use super::{apply, counting, mapped, masked_select};
use crate::device::Store;
use crate::{DType, Dims, Result, Tensor, ensure};

/// What [`scatter`] and [`put_slices`] store.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Elements(&'a Tensor),
    Value(f64),
}

/// Checks that `positions` has the sizes of `x`, except along `dim`.
fn check_positions(positions: &Tensor, x: &Tensor, dim: usize) -> Result<()> {
    ensure!(
        positions.sizes() == &x.sizes_with(dim, positions.size(dim)?)?[..],
        "inconsistent tensor size, expected {} and the {} indices to differ only in dimension {}",
        x.shape(),
        positions.shape(),
        dim + 1
    );
    Ok(())
}

/// `out[i][j] = x[positions[i][j]][j]` for the first dimension, and likewise for others.
pub fn gather(out: &mut Tensor, x: &Tensor, dim: usize, positions: &Tensor) -> Result<()> {
    check_positions(positions, x, dim)?;
    let device = x.device_with([positions])?;
    out.resize_on(device, positions.sizes())?;
    out.write_contiguous(&[x, positions], |out| {
        let (x, positions) = (x.read()?, positions.read()?);
        device.gather(&out.overwrite()?, &x, dim, &positions)
    })
}

/// `out[positions[i][j]][j] = source[i][j]` for the first dimension. The source may be longer along `dim`.
pub fn scatter(out: &Tensor, dim: usize, positions: &Tensor, source: Source, how: Store) -> Result<()> {
    check_positions(positions, out, dim)?;
    let source = match source {
        Source::Elements(source) => {
            check_positions(positions, source, dim)?;
            source.narrow(dim, 0, positions.sizes()[dim])?.apart_from(out)?.into_owned()
        }
        Source::Value(value) => constant(out, value, positions.sizes())?,
    };
    let device = out.device_with([positions, &source])?;
    let positions = positions.apart_from(out)?.read()?;
    device.scatter(&out.write()?, dim, &positions, &source.read()?, how)
}

/// A list of slices of `x`, as a position for each of their elements.
fn slices(x: &Tensor, dim: usize, list: &Tensor) -> Result<Tensor> {
    ensure!(list.rank() == 1, "expected a vector of indices, got {}", list.shape());
    list.along(dim, &x.sizes_with(dim, list.len())?)
}

pub fn take_slices(out: &mut Tensor, x: &Tensor, dim: usize, list: &Tensor) -> Result<()> {
    gather(out, x, dim, &slices(x, dim, list)?)
}

/// A source's slices pair with those of `out` by element count.
pub fn put_slices(out: &Tensor, dim: usize, list: &Tensor, source: Source, how: Store) -> Result<()> {
    let positions = slices(out, dim, list)?;
    match source {
        Source::Elements(source) if source.sizes() != positions.sizes() => {
            ensure!(
                source.size(dim)? == list.len() && source.len() == positions.len(),
                "inconsistent tensor size, expected a source of {}, got {}",
                positions.shape(),
                source.shape()
            );
            let (positions, last) = (positions.with_last(dim)?, out.rank() - 1);
            let source = source.with_last(dim)?.contiguous()?.view(positions.sizes())?;
            scatter(&out.with_last(dim)?, last, &positions, Source::Elements(&source), how)
        }
        _ => scatter(out, dim, &positions, source, how),
    }
}

/// A row of coordinates for each element that is not zero.
pub fn nonzero(out: &mut Tensor, x: &Tensor) -> Result<()> {
    let (device, mut found) = (x.device()?, Tensor::empty(x.kind().with(DType::Long)));
    let mask = mapped(&NE, &[x], &[0.0])?;
    if !x.kind().cuda && !x.is_empty() {
        out.resize(&[super::sum(&mask)? as usize, x.rank()])?;
        if out.is_empty() {
            return Ok(());
        }
        return out.write_contiguous(&[], |out| {
            crate::cpu::fused::coordinates(&out.write()?, &mask.read()?);
            Ok(())
        });
    }
    masked_select(&mut found, &counting(device, 0, 1, x.len())?, &mask)?;
    out.resize_on(device, &[found.len(), x.rank()])?;
    let mut below = x.len();
    let sizes = if found.is_empty() { Dims::new() } else { x.sizes().into() };
    for (dim, size) in sizes.into_iter().enumerate() {
        below /= size;
        apply(&UNRAVEL_INDEX, &out.select(1, dim)?, &[&found], &[below as f64, size as f64])?;
    }
    Ok(())
}
