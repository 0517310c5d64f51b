//! Layers that only rearrange their input: views, slices, joins and borders of zeros.

use th::ops::{self, formulas::DIV};
use th::{Dims, Result, Shape, Tensor, ensure, invalid};

/// `x` with other sizes. It is a copy only if `x` is not contiguous.
pub fn reshaped(x: &Tensor, sizes: &[usize]) -> Result<Tensor> {
    if x.is_contiguous() { x.view(sizes) } else { x.duplicate()?.view(sizes) }
}

/// The product of the sizes other than -1.
fn known(sizes: &[i64]) -> usize {
    sizes.iter().filter(|&&size| size != -1).fold(1, |all, &size| all.saturating_mul(size.max(0) as usize))
}

/// `x` as samples of these sizes, of which one may be -1 for the rest.
fn as_samples(x: &Tensor, batch: Option<usize>, sizes: &[i64]) -> Option<Dims> {
    let rest = x.len().checked_div(known(sizes).checked_mul(batch.unwrap_or(1))?)?;
    let dims: Dims = batch.into_iter().chain(sizes.iter().map(|&size| usize::try_from(size).unwrap_or(rest))).collect();
    (rest > 0 && dims.iter().try_fold(1usize, |all, &size| all.checked_mul(size))? == x.len()).then_some(dims)
}

fn listed(sizes: &[i64]) -> String {
    sizes.iter().map(i64::to_string).collect::<Vec<_>>().join("x")
}

/// `nn.View`. The input is a batch if it has more than `sample_rank` dimensions, or holds several samples.
pub fn view(x: &Tensor, sizes: &[i64], sample_rank: Option<usize>) -> Result<Tensor> {
    let leading = &x.sizes()[..sample_rank.map_or(0, |rank| x.rank().saturating_sub(rank))];
    let stated: usize = leading.iter().product();
    let batch = if sizes.contains(&-1) { stated } else { x.len() / known(sizes).max(1) };
    let dims = as_samples(x, (batch > 1 || !leading.is_empty()).then_some(batch), sizes);
    let dims = dims.filter(|_| batch.is_multiple_of(stated));
    reshaped(x, &dims.ok_or_else(|| invalid!("cannot view an input of size {} as {}", x.shape(), listed(sizes)))?)
}

/// `nn.Reshape`. Unless `is_batch` says, the input is a batch if it is not the size of a sample, or its first size is 1.
pub fn reshape(x: &Tensor, sizes: &[i64], is_batch: Option<bool>) -> Result<Tensor> {
    let first = x.sizes().first().copied().unwrap_or(0);
    let is_batch = is_batch.unwrap_or(sizes.contains(&-1) || x.len() != known(sizes) || first == 1);
    let dims = as_samples(x, is_batch.then_some(first), sizes);
    reshaped(x, &dims.ok_or_else(|| invalid!("cannot reshape an input of size {} to {}", x.shape(), listed(sizes)))?)
}

/// Copies `source` into `part`, a view of `whole`, and makes the rest zero.
pub fn embed(whole: &Tensor, part: &Tensor, source: &Tensor) -> Result<()> {
    part.pairs_with(source)?;
    if part.len() < whole.len() {
        ops::fill(whole, 0.0)?;
    }
    ops::copy(part, source)
}

/// Adds borders of zeros before and after the height and the width. A negative border crops.
pub fn zero_pad(out: &mut Tensor, x: &Tensor, borders: [[i64; 2]; 2]) -> Result<()> {
    ensure!(matches!(x.rank(), 3 | 4), "expected a 3D or 4D input, got {}", x.shape());
    let first = x.rank() - 2;
    let (mut sizes, mut kept) = (Dims::from_slice(x.sizes()), x.clone());
    for (dim, sides) in (first..).zip(borders) {
        let [before, after] = sides.map(|side| side.min(0).unsigned_abs() as usize);
        let len = sizes[dim].saturating_sub(before.saturating_add(after));
        ensure!(len > 0, "an input of {} is too small to crop", Shape(&x.sizes()[first..]));
        kept = kept.narrow(dim, before, len)?;
        sizes[dim] = sides.iter().fold(len, |all, &side| all.saturating_add(side.max(0) as usize));
    }
    out.resize_on(x.device()?, &sizes)?;
    let inside = (first..)
        .zip(borders)
        .try_fold(out.clone(), |part, (dim, [before, _])| part.narrow(dim, before.max(0) as usize, kept.size(dim)?))?;
    embed(out, &inside, &kept)
}

/// The view of `whole` that each of `parts` takes up when they lie end to end along `dim`. If `centred`, each lies in
/// the middle of the other dimensions.
pub fn split(whole: &Tensor, parts: &[Tensor], dim: usize, centred: bool) -> Result<Vec<Tensor>> {
    let mut start = 0;
    let view = |part: &Tensor| {
        let mut view = whole.narrow(dim, start, part.size(dim)?)?;
        start += part.size(dim)?;
        for (other, &size) in part.sizes().iter().enumerate().filter(|_| centred) {
            view = view.narrow(other, view.size(other)?.saturating_sub(size) / 2, size)?;
        }
        Ok(view)
    };
    parts.iter().map(view).collect()
}

/// Lays `parts` end to end along `dim`, with the type of `out` and the shape of the first. If `centred`, they may differ
/// in the other dimensions too, and zeros surround the smaller ones.
pub fn join(out: &mut Tensor, parts: &[Tensor], dim: usize, centred: bool) -> Result<()> {
    let first = parts.first().ok_or_else(|| invalid!("there is nothing to join"))?;
    let mut sizes = first.sizes_with(dim, 0)?;
    let mut is_ragged = false;
    for part in parts {
        let fits = part.size(dim).is_ok_and(|len| match centred {
            true => part.rank() == first.rank(),
            false => part.len() / len == first.len() / first.sizes()[dim],
        });
        ensure!(fits, "cannot join {} and {} along dimension {}", first.shape(), part.shape(), dim + 1);
        for other in (0..sizes.len()).filter(|&other| centred && other != dim) {
            is_ragged |= sizes[other] != part.sizes()[other];
            sizes[other] = sizes[other].max(part.sizes()[other]);
        }
        sizes[dim] = sizes[dim].saturating_add(part.sizes()[dim]);
    }
    if is_ragged {
        out.resize(&sizes).and_then(|()| ops::fill(out, 0.0))?;
        return split(out, parts, dim, true)?.iter().zip(parts).try_for_each(|(view, part)| ops::copy(view, part));
    }
    let device = out.device()?;
    let conformed = |part: &Tensor| {
        let sizes = first.sizes_with(dim, part.sizes()[dim])?;
        let is_at_home = part.kind() == out.kind() && part.device()?.place() == device.place();
        let part = if is_at_home { part.clone() } else { part.converted(out.dtype(), device)? };
        if part.sizes() == &sizes[..] { Ok(part) } else { reshaped(&part, &sizes) }
    };
    let parts = parts.iter().map(conformed).collect::<Result<Vec<_>>>()?;
    ops::cat(out, &parts, Some(dim))
}

/// The gradient of the sum or the mean of `input` along `dim`.
pub fn sum_backward(
    grad_input: &mut Tensor,
    grad_output: &Tensor,
    input: &Tensor,
    dim: usize,
    mean: bool,
) -> Result<()> {
    let spread = reshaped(grad_output, &input.sizes_with(dim, 1)?)?.expand(input.sizes())?;
    ops::map(&DIV, grad_input, &[&spread], &[if mean { input.size(dim)? as f64 } else { 1.0 }])
}
