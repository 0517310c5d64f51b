//! Applies a formula to tensors.

use super::format::Output;
use super::formulas::*;
use super::short::map_short;
use super::{copy, extreme, format};
use crate::device::Reduction;
use crate::formula::{Formula, MAX_INPUTS};
use crate::{DType, Family, Result, Tensor, ensure};
use smallvec::SmallVec;

/// `out = formula(inputs; scalars)`, with the sizes of the first input.
///
/// A comparison may also write its 0s and 1s to a tensor of the inputs' type.
#[inline]
pub fn map(formula: &'static Formula, out: &mut Tensor, inputs: &[&Tensor], scalars: &[f64]) -> Result<()> {
    if is_sized_for(formula, out, inputs) {
        return apply(formula, out, inputs, scalars);
    }
    resize_and_map(formula, out, inputs, scalars)
}

/// Whether [`map`] would only [`apply`].
#[inline]
pub fn is_sized_for(formula: &Formula, out: &Tensor, inputs: &[&Tensor]) -> bool {
    out.has_sizes(inputs[0].sizes()) && formula.output.is_none() && !out.is_empty()
}

#[inline(never)]
fn resize_and_map(formula: &'static Formula, out: &mut Tensor, inputs: &[&Tensor], scalars: &[f64]) -> Result<()> {
    let first = inputs[0];
    inputs[1..].iter().try_for_each(|input| first.pairs_with(input))?;
    if first.is_empty() {
        return out.resize(&[]);
    }
    out.resize_on(first.device()?, first.sizes())?;
    match formula.output {
        Some(dtype) if dtype != out.dtype() => {
            let result = Tensor::new(dtype, out.device()?, out.sizes())?;
            apply(formula, &result, inputs, scalars)?;
            copy(out, &result)
        }
        _ => apply(formula, out, inputs, scalars),
    }
}

/// Like [`map`], into a new tensor.
pub fn mapped(formula: &'static Formula, inputs: &[&Tensor], scalars: &[f64]) -> Result<Tensor> {
    let mut out = Tensor::empty(inputs[0].kind().with(formula.output.unwrap_or(inputs[0].dtype())));
    map(formula, &mut out, inputs, scalars)?;
    Ok(out)
}

/// Like [`map`], into a tensor that keeps its sizes.
pub fn apply(formula: &'static Formula, out: &Tensor, inputs: &[&Tensor], scalars: &[f64]) -> Result<()> {
    assert!(inputs.len() == formula.inputs.len() && scalars.len() == formula.scalars.len());
    if !out.kind().cuda && map_short(formula, out, inputs, scalars).is_some() {
        return Ok(());
    }
    let dtype = inputs.first().unwrap_or(&out).dtype();
    formula.family.check(out.kind().with(dtype).arithmetic())?;
    let check = |operand: &Tensor, declared: Option<DType>| {
        let wanted = out.kind().with(declared.unwrap_or(dtype));
        ensure!(operand.kind() == wanted, "expected a {wanted}Tensor, got a {}Tensor", operand.kind());
        out.pairs_with(operand)
    };
    for (input, declared) in inputs.iter().zip(formula.inputs) {
        check(input, declared.1)?;
    }
    check(out, formula.output)?;
    if out.is_empty() {
        return Ok(());
    }
    apply_mixed(formula, out, inputs, scalars)
}

/// Like [`apply`], for operands that are known to pair and to suit the formula. On a Cuda device, any may be of halves
/// where others are of floats.
pub fn apply_mixed(formula: &'static Formula, out: &Tensor, inputs: &[&Tensor], scalars: &[f64]) -> Result<()> {
    let device = out.device_with(inputs.iter().copied())?;
    if let Some(nth) = inputs.iter().position(|input| input.clashes_with(out)) {
        let (copy, mut inputs) = (inputs[nth].duplicate()?, SmallVec::<[_; MAX_INPUTS]>::from(inputs));
        inputs[nth] = &copy;
        return apply_mixed(formula, out, &inputs, scalars);
    } else if out.kind().cuda {
        return format::pointwise(device, formula, Output::Whole(out), inputs, scalars);
    }
    let views = inputs.iter().map(|input| input.read()).collect::<Result<SmallVec<[_; 3]>>>()?;
    device.map(formula, &out.write()?, &views, scalars)
}

pub fn fill(out: &Tensor, value: f64) -> Result<()> {
    apply(&FILL, out, &[], &[value])
}

/// `x` to a power, with the common ones done by cheaper formulas.
pub fn pow(out: &mut Tensor, x: &Tensor, exponent: f64) -> Result<()> {
    match exponent {
        2.0 => map(&CMUL, out, &[x, x], &[]),
        3.0 => map(&CUBE, out, &[x], &[]),
        -1.0 => map(&CINV, out, &[x], &[]),
        -2.0 => map(&INVERSE_SQUARE, out, &[x], &[]),
        -0.5 => map(&RSQRT, out, &[x], &[]),
        0.5 => map(&SQRT, out, &[x], &[]),
        _ => map(&POW, out, &[x], &[exponent]),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shift {
    Left,
    Right,
}

impl Shift {
    /// Moves the bits of integers, and scales floats by a power of two.
    pub fn by_each(self, out: &mut Tensor, x: &Tensor, counts: &Tensor) -> Result<()> {
        let (formula, base) = if self == Self::Left { (&CLSHIFT, 2.0) } else { (&CRSHIFT, 0.5) };
        match Family::Floats.admits(x.kind()) {
            true => map(&TIMES_POWER, out, &[x, counts], &[base]),
            false => map(formula, out, &[x, counts], &[]),
        }
    }

    pub fn by(self, out: &mut Tensor, x: &Tensor, count: f64) -> Result<()> {
        if Family::Floats.admits(x.kind()) {
            return map(if self == Self::Left { &MUL } else { &DIV }, out, &[x], &[count.exp2()]);
        }
        self.by_each(out, x, &constant(x, count.clamp(-1.0, 64.0), x.sizes())?)
    }
}

/// One element of the type and device of `like`, repeated to these sizes.
pub fn constant(like: &Tensor, value: f64, sizes: &[usize]) -> Result<Tensor> {
    let one = like.sibling(&[1])?;
    fill(&one, value)?;
    one.along(0, sizes)
}

/// Whether two tensors have the same sizes and values.
pub fn equal(a: &Tensor, b: &Tensor) -> Result<bool> {
    if a.sizes() != b.sizes() || a.is_empty() {
        return Ok(a.sizes() == b.sizes());
    }
    Ok(extreme(Reduction::Max, &mapped(&CNE, &[a, b], &[])?)? == 0.0)
}
