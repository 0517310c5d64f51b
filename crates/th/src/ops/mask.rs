//! Reading and writing the elements that a Byte tensor of 0s and 1s selects.

use super::formulas::{MASKED_FILL, NE};
use super::{apply, extreme, mapped, sum};
use crate::device::Reduction;
use crate::{Result, Tensor, ensure};

fn check(mask: &Tensor, of: &Tensor) -> Result<()> {
    of.pairs_with(mask)?;
    // On a GPU, looking would cost a synchronisation, so there any value but 0 selects.
    if !mask.is_empty() && !mask.kind().cuda {
        let largest = extreme(Reduction::Max, mask)?;
        ensure!(largest <= 1.0, "a mask may hold only 0 and 1, got {largest}");
    }
    Ok(())
}

/// The mask as 0s and 1s, and how many elements it selects.
fn counted(mask: &Tensor, of: &Tensor) -> Result<(Tensor, usize)> {
    check(mask, of)?;
    let mask = if mask.kind().cuda { mapped(&NE, &[mask], &[0.0])? } else { mask.clone() };
    sum(&mask).map(|count| (mask, count as usize))
}

pub fn masked_fill(out: &Tensor, mask: &Tensor, value: f64) -> Result<()> {
    check(mask, out)?;
    apply(&MASKED_FILL, out, &[out, mask], &[value])
}

pub fn masked_select(out: &mut Tensor, source: &Tensor, mask: &Tensor) -> Result<()> {
    let (mask, selected) = &counted(mask, source)?;
    let device = source.device_with([mask])?;
    out.resize_on(device, &[*selected])?;
    if out.is_empty() {
        return Ok(());
    }
    out.write_contiguous(&[source, mask], |out| device.masked_select(&out.write()?, &source.read()?, &mask.read()?))
}

pub fn masked_copy(out: &Tensor, mask: &Tensor, source: &Tensor) -> Result<()> {
    let (mask, selected) = counted(mask, out)?;
    ensure!(selected <= source.len(), "the mask selects {selected} elements, but the source has {}", source.len());
    if selected == 0 {
        return Ok(());
    }
    let (source, mask) = (source.apart_from(out)?, mask.apart_from(out)?);
    out.device_with([&*source, &*mask])?.masked_scatter(&out.write()?, &source.read()?, &mask.read()?)
}
