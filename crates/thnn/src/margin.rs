//! Multi-class hinge losses: the scores of a sample's true classes should exceed all others by a margin.

use crate::linear::rows;
use crate::loss::total;
use th::device::{Scan, Store};
use th::formula::Formula;
use th::ops::formulas::{ADDCMUL, CADD, CMUL, DIV, EQ, GT, NE, NEG, SUB};
use th::ops::{self, Ranked, Source, mapped};
use th::{DType, Result, Tensor, ensure};

th::formulas! {
    CLASS_HINGE(x, target; margin, p, k): Floats =>
        { let z = margin - target + x; if z <= 0.0 { 0.0 } else if p == 1.0 { k * z } else { k * z * z } },
        "margin - target + x <= 0 ? 0 : k * (margin - target + x) * (p == 1 ? 1 : margin - target + x)";
    CLASS_HINGE_GRADIENT(x, target; margin, p, k): Floats =>
        { let z = margin - target + x; if z <= 0.0 { 0.0 } else if p == 1.0 { k } else { 2.0 * k * z } },
        "margin - target + x <= 0 ? 0 : p == 1 ? k : 2 * k * (margin - target + x)";
    FIRST_IF_ZERO(label): Integers => if label == 0 { 1 } else { label }, "label == 0 ? 1 : label";
    MULTIPLY_NO_NAN(count, x): Floats => if count == 0.0 { 0.0 } else { count * x }, "count == 0 ? 0 : count * x";
}

/// The scores as rows, and what their loss is divided by.
fn scores(input: &Tensor, average: bool) -> Result<(Tensor, f64)> {
    ensure!(matches!(input.rank(), 1 | 2), "expected a vector or a matrix, got {}", input.shape());
    let scores = rows(input)?;
    let divisor = if average { scores.len() } else { scores.sizes()[1] };
    Ok((scores, divisor as f64))
}

/// Each sample has one true class.
pub struct MultiMargin<'a> {
    pub input: &'a Tensor,
    pub labels: &'a Tensor,
    pub average: bool,
    pub power: f64,
    /// A factor for each true class.
    pub weights: Option<&'a Tensor>,
    pub margin: f64,
}

impl MultiMargin<'_> {
    /// The formula of each score, times `k`, with 0 for the true classes; and the labels, as a column.
    fn terms(&self, formula: &'static Formula, scores: &Tensor, k: f64) -> Result<(Tensor, Tensor)> {
        let (samples, classes) = (scores.sizes()[0], scores.sizes()[1]);
        ensure!(self.power == 1.0 || self.power == 2.0, "expected a power of 1 or 2, got {}", self.power);
        ensure!(self.labels.sizes() == [samples], "expected {samples} labels, got {}", self.labels.shape());
        let labels = self.labels.unsqueeze(1)?;
        let of_true_class = |values: &Tensor| {
            let mut picked = Tensor::empty(values.kind());
            ops::gather(&mut picked, values, 1, &labels).and_then(|()| picked.expand(scores.sizes()))
        };
        let terms = mapped(formula, &[scores, &of_true_class(scores)?], &[self.margin, self.power, k])?;
        if let Some(weights) = self.weights {
            ensure!(weights.sizes() == [classes], "expected {classes} weights, got {}", weights.shape());
            ops::apply(&CMUL, &terms, &[&terms, &of_true_class(&rows(weights)?.expand(scores.sizes())?)?], &[])?;
        }
        ops::scatter(&terms, 1, &labels, Source::Value(0.0), Store::Replace)?;
        Ok((terms, labels))
    }

    pub fn forward(&self, out: &mut Tensor) -> Result<()> {
        let (scores, divisor) = scores(self.input, self.average)?;
        total(out, &self.terms(&CLASS_HINGE, &scores, 1.0)?.0, divisor)
    }

    pub fn backward(&self, out: &mut Tensor) -> Result<()> {
        let (scores, divisor) = scores(self.input, self.average)?;
        let (gradient, labels) = self.terms(&CLASS_HINGE_GRADIENT, &scores, divisor.recip())?;
        let mut sums = Tensor::empty(gradient.kind());
        ops::sum_dim(&mut sums, &gradient, 1)?;
        ops::scatter(&gradient, 1, &labels, Source::Elements(&mapped(&NEG, &[&sums], &[])?), Store::Replace)?;
        ops::reshape(out, &gradient, self.input.sizes())
    }
}

/// Each sample lists its true classes, up to the first 0.
///
/// The loss is the sum of `max(0, negative - positive)` over all pairs: a negative is the score of a false class,
/// and a positive that of a true one less the margin of 1. Sorting both together counts the active pairs that each
/// is in, without forming them. The work is in doubles, since the sum cancels.
pub struct MultiLabelMargin {
    /// How often each class is listed.
    listed: Tensor,
    /// For each sample, every score as a negative and then every score as a positive.
    points: Tensor,
    /// The count of active pairs that each point is in, negated for a positive.
    pairs: Tensor,
    divisor: f64,
}

impl MultiLabelMargin {
    pub fn new(input: &Tensor, labels: &Tensor, average: bool) -> Result<Self> {
        let (scores, divisor) = scores(input, average)?;
        ensure!(labels.sizes() == input.sizes(), "size mismatch, got {} labels for {}", labels.shape(), input.shape());
        let device = input.device_with([labels])?;
        let doubles = |x: &Tensor| x.converted(DType::Double, device);
        let (scores, labels) = (doubles(&scores)?, rows(labels)?);
        let empty = || Tensor::empty(scores.kind());
        let running = |how, x: &Tensor| {
            let mut totals = empty();
            ops::scan(how, &mut totals, x, 1).map(|()| totals)
        };
        let joined = |negatives: &Tensor, positives: &Tensor| {
            let mut both = empty();
            ops::cat(&mut both, &[negatives.clone(), positives.clone()], Some(1)).map(|()| both)
        };

        let zeros = scores.sibling(scores.sizes())?;
        ops::fill(&zeros, 0.0)?;
        let (listed, counted) =
            (zeros.duplicate()?, running(Scan::Product, &doubles(&mapped(&NE, &[&labels], &[0.0])?)?)?);
        ops::scatter(&listed, 1, &mapped(&FIRST_IF_ZERO, &[&labels], &[])?, Source::Elements(&counted), Store::Add)?;

        // The sort is stable, so a negative that only equals a positive stays before it.
        let points = joined(&scores, &mapped(&SUB, &[&scores], &[1.0])?)?;
        let mut order = Tensor::empty(labels.kind());
        Ranked { values: &mut empty(), positions: &mut order }.sort(&points, Some(1), false)?;
        let (mut negatives, mut positives) = (empty(), empty());
        ops::gather(&mut negatives, &joined(&doubles(&mapped(&EQ, &[&listed], &[0.0])?)?, &zeros)?, 1, &order)?;
        ops::gather(&mut positives, &joined(&zeros, &listed)?, 1, &order)?;

        let passed = running(Scan::Sum, &negatives)?;
        let all = passed.narrow(1, points.sizes()[1] - 1, 1)?.expand(points.sizes())?;
        let of_positives = mapped(&CMUL, &[&positives, &mapped(&CADD, &[&passed, &all], &[-1.0])?], &[])?;
        let sorted = mapped(&ADDCMUL, &[&of_positives, &negatives, &running(Scan::Sum, &positives)?], &[1.0])?;
        let pairs = points.sibling(points.sizes())?;
        ops::scatter(&pairs, 1, &order, Source::Elements(&sorted), Store::Replace)?;
        Ok(Self { listed, points, pairs, divisor })
    }

    /// `is_true` gets a 1 for each true class, in these sizes.
    pub fn forward(&self, out: &mut Tensor, is_true: &mut Tensor, sizes: &[usize]) -> Result<()> {
        let mut loss = Tensor::empty(self.points.kind());
        total(&mut loss, &mapped(&MULTIPLY_NO_NAN, &[&self.pairs, &self.points], &[])?, self.divisor)?;
        ops::reshape(is_true, &mapped(&GT, &[&self.listed], &[0.0])?, sizes)?;
        ops::reshape(out, &loss, &[1])
    }

    pub fn backward(&self, out: &mut Tensor, sizes: &[usize]) -> Result<()> {
        let classes = self.listed.sizes()[1];
        let net =
            mapped(&CADD, &[&self.pairs.narrow(1, 0, classes)?, &self.pairs.narrow(1, classes, classes)?], &[1.0])?;
        ops::reshape(out, &mapped(&DIV, &[&net], &[self.divisor])?, sizes)
    }
}
