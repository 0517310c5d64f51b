//! Distributions for the Cuda types: formulas of a device's uniform samples. Their parameters mean what
//! they did in cutorch, so `geometric` takes the chance of stopping, not of going on.

use super::Philox;
use super::distribution::{Distribution, check_classes, check_weight, uniform_limit};
use crate::device::{Reduction, Scan};
use crate::formula::Formula;
use crate::ops::formulas::{ADD, CLT, CMUL, EXP, GT, MIN};
use crate::ops::{self, Ranked, mapped};
use crate::{DType, Dims, Result, Tensor, ensure};

crate::formulas! {
    UNIFORM(u; low, width, most): Floats => if low + u * width > most { most } else { low + u * width },
        "low + u * width > most ? most : low + u * width";
    RANDINT(u; low, count): Floats => low + (u * count).floor(), "low + floor(u * count)";
    NORMAL(u, v; mean, deviation): Floats =>
        mean + deviation * (-2.0 * u.ln()).sqrt() * (T::from_f64(std::f64::consts::TAU) * v).cos(),
        "mean + deviation * sqrt(-2 * log(u)) * cospi(2 * v)";
    CAUCHY(u; median, scale): Floats => median + scale * (T::from_f64(std::f64::consts::PI) * (u - 0.5)).tan(),
        "median + scale * tan(T(3.141592653589793) * (u - T(0.5)))";
    EXPONENTIAL(u; rate): Floats => -u.ln() / rate, "-log(u) / rate";
    GEOMETRIC(u; p): Floats => (u.ln() / (-p).ln_1p()).ceil(), "ceil(log(u) / log1p(-p))";
    BERNOULLI(u; p): Floats => T::from(u8::from(u < p)), "u < p";
    /// The classes with the largest of these are a draw without replacement.
    GUMBEL(weight, u): Floats => weight.ln() - (-u.ln()).ln(), "log(weight) - log(-log(u))";
    WHERE(a, b, first: u8): Integers => if first == 0 { b } else { a }, "first ? a : b";
}

pub fn fill(out: &Tensor, distribution: Distribution) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let exact = out.dtype() == DType::Double || matches!(distribution, Distribution::Integers { .. });
    let uniform = || Philox::uniform(if exact { DType::Double } else { DType::Float }, out.device()?, out.sizes());
    let u = uniform()?;
    let result = if u.dtype() == out.dtype() { out } else { &u };
    let shape = |formula: &'static Formula, scalars: &[f64]| ops::apply(formula, result, &[&u], scalars);
    let normal = |mean, deviation| ops::apply(&NORMAL, result, &[&u, &uniform()?], &[mean, deviation]);
    match distribution {
        Distribution::Integers { low, high } => shape(&RANDINT, &[low as f64, high.abs_diff(low) as f64 + 1.0]),
        Distribution::Uniform { low, high } => {
            shape(&UNIFORM, &[low, high - low, uniform_limit(out.dtype(), low, high)])
        }
        Distribution::Normal { mean, deviation } => normal(mean, deviation),
        Distribution::LogNormal { mean, deviation } => {
            normal(mean, deviation).and_then(|()| ops::apply(&EXP, result, &[result], &[]))
        }
        Distribution::Cauchy { median, scale } => shape(&CAUCHY, &[median, scale]),
        Distribution::Exponential { rate } => shape(&EXPONENTIAL, &[rate]),
        Distribution::Geometric { p } => shape(&GEOMETRIC, &[p]),
        Distribution::Bernoulli { p } => shape(&BERNOULLI, &[p]),
    }?;
    ops::copy(out, result)
}

/// Whether a new sample falls below each of `chances`.
fn trials(chances: &Tensor) -> Result<Tensor> {
    mapped(&CLT, &[&Philox::uniform(chances.dtype(), chances.device()?, chances.sizes())?, chances], &[])
}

pub fn bernoulli(out: &Tensor, chances: &Tensor) -> Result<()> {
    ops::copy(out, &trials(&chances.converted(DType::Double, out.device()?)?)?)
}

/// The numbers from 1 to `len`, shuffled: the order that sorts new samples.
pub fn permutation(out: &mut Tensor, len: usize) -> Result<()> {
    let keys = Philox::uniform(DType::Double, out.device()?, &[len])?;
    let mut order = Tensor::empty(out.kind().with(DType::Long));
    Ranked { values: &mut Tensor::empty(keys.kind()), positions: &mut order }.sort(&keys, None, false)?;
    ops::reshape(out, &order, &[len])
}

/// Checks, with a few numbers brought to the host, that each row allows `needed` different classes.
fn check_weights(weights: &Tensor, needed: usize) -> Result<()> {
    for how in [Reduction::Min, Reduction::Max] {
        check_weight(ops::extreme(how, weights)?)?;
    }
    let positive = mapped(&GT, &[weights], &[0.0])?.converted(DType::Long, weights.device()?)?;
    let mut counts = Tensor::empty(positive.kind());
    ops::sum_dim(&mut counts, &positive, weights.rank() - 1)?;
    let possible = ops::extreme(Reduction::Min, &counts)?;
    ensure!(possible > 0.0, "invalid multinomial distribution: the weights add up to 0");
    check_classes(needed, possible as usize)
}

pub fn multinomial(out: &mut Tensor, weights: &Tensor, count: usize, replace: bool) -> Result<()> {
    let (device, last) = (weights.device()?, weights.rank() - 1);
    let (weights, classes) = (weights.converted(DType::Double, device)?, weights.size(last)?);
    check_weights(&weights, if replace { 1 } else { count })?;
    let mut doubles = Tensor::empty(weights.kind());
    if !replace {
        let keys = mapped(&GUMBEL, &[&weights, &Philox::uniform(DType::Double, device, weights.sizes())?], &[])?;
        return Ranked { values: &mut doubles, positions: out }.top(&keys, count, None, true);
    }

    // A binary search of the running totals, for all samples at once: `passed` counts the classes that end
    // below each point.
    let sizes: Dims = weights.sizes_with(last, count)?;
    let mut totals = Tensor::empty(weights.kind());
    ops::scan(Scan::Sum, &mut totals, &weights, last)?;
    let whole = totals.narrow(last, classes - 1, 1)?.expand(&sizes)?;
    let points = mapped(&CMUL, &[&Philox::uniform(DType::Double, device, &sizes)?, &whole], &[])?;
    let passed = Tensor::new(DType::Long, device, &sizes)?;
    ops::fill(&passed, 0.0)?;
    for step in (0..=classes.ilog2()).rev().map(|bit| (1u64 << bit) as f64) {
        let probe = mapped(&MIN, &[&mapped(&ADD, &[&passed], &[step])?], &[classes as f64])?;
        ops::gather(&mut doubles, &totals, last, &probe)?;
        ops::apply(&WHERE, &passed, &[&probe, &passed, &mapped(&CLT, &[&doubles, &points], &[])?], &[])?;
    }
    ops::map(&ADD, out, &[&passed], &[1.0])
}

/// Fills `out` from an alias table, whose aliases count from 0 as cutorch's did.
pub fn draw_aliased(out: &Tensor, aliases: &Tensor, keep: &Tensor) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let slots = out.sibling(&[out.len()])?;
    fill(&slots, Distribution::Integers { low: 1, high: keep.len() as i64 })?;
    let (mut chances, mut others) = (Tensor::empty(keep.kind()), Tensor::empty(aliases.kind()));
    ops::gather(&mut chances, keep, 0, &slots)?;
    ops::gather(&mut others, &mapped(&ADD, &[aliases], &[1.0])?, 0, &slots)?;
    ops::apply(&WHERE, out, &[&slots, &others, &trials(&chances.converted(DType::Double, out.device()?)?)?], &[])
}
