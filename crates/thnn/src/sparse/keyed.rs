//! `nn.IndexLinear`: the weight has a row for each key, and its gradient a row for each value of the batch.
//!
//! A weight that is wider than the bias normalises the values. Its first columns then hold, for each key, the largest
//! magnitude seen in training, the inverse of that, a factor of the key's updates, and a shift that is learnt.
//! A key that repeats gets what a loop over the values would give it, from a sort and a scan.

use super::{Entries, Sparse, by_sample, check_bias, from_bias, with_sum};
use crate::lookup::taken;
use th::device::{Scan, Store};
use th::ops::formulas::{ABS, ADD, CADD, CEQ, CMAX, CMUL, CSUB, MASKED_FILL, MUL};
use th::ops::{self, Ranked, Source, mapped};
use th::{DType, Result, Tensor, ensure};

const LARGEST: usize = 0;
const INVERSE: usize = 1;
const FACTOR: usize = 2;
const SHIFT: usize = 3;
const STATISTICS: usize = 4;

th::formulas! {
    /// `x` over the largest magnitude, within -1 and 1.
    MAX_NORMALISE(x, largest, inverse): Floats =>
        if x.abs() > largest { x.signum() } else { x * inverse }, "fabs(x) > largest ? (x > 0) - (x < 0) : x * inverse";
    INVERSE_IF_LARGER(seen, largest, inverse): Floats =>
        if seen > largest { seen.recip() } else { inverse }, "seen > largest ? 1 / seen : inverse";
    SGD_STEP(weight, slope; decay, rate): Floats => decay * weight + rate * slope, "decay * weight + rate * slope";
    /// What is left of a step after `later` decays.
    DECAYED_STEP(step, factor, later; decay): Floats =>
        step * (T::ONE - decay * factor).power(later), "step * pow(1 - decay * factor, later)";
}

/// A vector in order, and where each element was.
fn sorted(x: &Tensor) -> Result<(Tensor, Tensor)> {
    let (mut values, mut positions) = (Tensor::empty(x.kind()), Tensor::empty(x.kind().with(DType::Long)));
    Ranked { values: &mut values, positions: &mut positions }.sort(x, None, false)?;
    Ok((values, positions))
}

/// Undoes a sort.
fn unsorted(x: &Tensor, positions: &Tensor) -> Result<Tensor> {
    let restored = x.sibling(x.sizes())?;
    ops::put_slices(&restored, 0, positions, Source::Elements(x), Store::Replace).map(|()| restored)
}

fn scanned(how: Scan, x: &Tensor) -> Result<Tensor> {
    let mut totals = Tensor::empty(x.kind());
    ops::scan(how, &mut totals, x, 0).map(|()| totals)
}

/// For each element, the largest of `ranks` up to it among those with its key. Ranks are below the length.
fn running_max(keys: &Tensor, ranks: &Tensor) -> Result<Tensor> {
    let ((keys, positions), len) = (sorted(keys)?, keys.len() as f64);
    // With the key as the leading digit, one scan starts afresh at each key.
    let largest = scanned(Scan::Max, &mapped(&CADD, &[&taken(ranks, &positions)?, &keys], &[len])?)?;
    unsorted(&mapped(&CSUB, &[&largest, &keys], &[len])?, &positions)
}

/// For each element, how many later ones have its key.
fn repeats_ahead(keys: &Tensor) -> Result<Tensor> {
    let (device, len) = (keys.device()?, keys.len());
    let ((keys, positions), numbers) = (sorted(keys)?, ops::counting(device, 0, 1, len)?);
    let backwards = ops::counting(device, len as i64, -1, len)?;
    // Backwards through the sorted keys, a run's start is the first position that has its key.
    let (keys, starts) = (taken(&keys, &backwards)?, numbers.duplicate()?);
    if len > 1 {
        let (later, changes) =
            (starts.narrow(0, 1, len - 1)?, [keys.narrow(0, 0, len - 1)?, keys.narrow(0, 1, len - 1)?]);
        ops::apply(&MASKED_FILL, &later, &[&later, &mapped(&CEQ, &changes.each_ref(), &[])?], &[0.0])?;
    }
    unsorted(&mapped(&CSUB, &[&numbers, &scanned(Scan::Max, &starts)?], &[1.0])?, &taken(&positions, &backwards)?)
}

/// A vector, repeated along the rows of a matrix like this one.
fn per_row(x: &Tensor, like: &Tensor) -> Result<Tensor> {
    x.restride(like.sizes(), &[x.strides()[0], 0])
}

/// The values of a batch, and where each sample's end among them, as Longs.
pub struct Batch<'a> {
    pub values: &'a Tensor,
    pub ends: &'a Tensor,
}

impl Batch<'_> {
    /// The sample of each value, from 1.
    fn sample_indices(&self) -> Result<Tensor> {
        let len = self.values.len();
        let starts = Tensor::new(DType::Long, self.values.device()?, &[len + 1])?;
        ops::fill(&starts, 0.0)?;
        ops::fill(&starts.narrow(0, 0, 1)?, 1.0)?;
        ops::put_slices(&starts, 0, &mapped(&ADD, &[self.ends], &[1.0])?, Source::Value(1.0), Store::Add)?;
        scanned(Scan::Sum, &starts.narrow(0, 0, len)?)
    }
}

/// A layer's parameters, and the keys in hand.
pub struct Layer<'a> {
    kernels: &'a dyn Sparse,
    /// Rows of the weight, from 1.
    keys: Tensor,
    statistics: Option<Tensor>,
    weight: Tensor,
    bias: &'a Tensor,
}

impl<'a> Layer<'a> {
    /// `offset` makes a key a row of the weight, from 0.
    pub fn new(kernels: &'a dyn Sparse, keys: &Tensor, offset: i64, weight: &Tensor, bias: &'a Tensor) -> Result<Self> {
        let (width, outputs) = (weight.size(1)?, bias.size(0)?);
        ensure!(
            (weight.rank(), bias.rank()) == (2, 1) && [outputs, outputs + STATISTICS].contains(&width),
            "a {} weight does not suit a bias of {}",
            weight.shape(),
            bias.shape()
        );
        ensure!(keys.rank() <= 1, "expected a vector of keys, got {}", keys.shape());
        weight.device_with([keys, bias])?;
        let statistics = (width > outputs).then(|| weight.narrow(1, 0, STATISTICS)).transpose()?;
        let (keys, weight) =
            (mapped(&ADD, &[keys], &[offset as f64 + 1.0])?, weight.narrow(1, width - outputs, outputs)?);
        Ok(Self { kernels, keys, statistics, weight, bias })
    }

    fn entries(&self, batch: &Batch, values: &Tensor) -> Result<Entries> {
        Entries::new(&batch.sample_indices()?, &self.keys, values, &self.weight)
    }

    /// In training, each value first raises its key's largest magnitude.
    fn normalize(&self, out: &mut Tensor, statistics: &Tensor, values: &Tensor, training: bool) -> Result<()> {
        let own = taken(statistics, &self.keys)?;
        let [largest, inverse, factor, shift] = [LARGEST, INVERSE, FACTOR, SHIFT].map(|column| own.select(1, column));
        let (largest, inverse) = (largest?, inverse?);
        if training {
            let (magnitudes, positions) = sorted(&mapped(&ABS, &[values], &[])?)?;
            let ranks = unsorted(&ops::counting(values.device()?, 0, 1, values.len())?, &positions)?;
            let seen = taken(&magnitudes, &mapped(&ADD, &[&running_max(&self.keys, &ranks)?], &[1.0])?)?;
            ops::apply(&INVERSE_IF_LARGER, &inverse, &[&seen, &largest, &inverse], &[])?;
            ops::apply(&CMAX, &largest, &[&seen, &largest], &[])?;
            ops::fill(&factor?, 1.0)?;
        }
        ops::map(&CADD, out, &[&mapped(&MAX_NORMALISE, &[values, &largest, &inverse], &[])?, &shift?], &[1.0])?;
        // A key's last row wins.
        if training {
            ops::put_slices(statistics, 0, &self.keys, Source::Elements(&own), Store::Replace)
        } else {
            Ok(())
        }
    }

    pub fn forward(&self, output: &mut Tensor, batch: &Batch, normalized: &mut Tensor, training: bool) -> Result<()> {
        self.keys.pairs_with(batch.values)?;
        from_bias(output, [batch.ends.size(0)?, self.bias.len()], &self.weight, Some(self.bias), |output| {
            let values = match &self.statistics {
                _ if self.keys.is_empty() => return normalized.resize(&[]),
                Some(statistics) => {
                    self.normalize(normalized, statistics, batch.values, training).map(|()| &*normalized)?
                }
                None => batch.values,
            };
            self.entries(batch, values)?.add_product(self.kernels, output, 1.0, &self.weight)
        })
    }

    /// A row for each value: `scale` times its sample's gradient times the value. A layer that normalises has that
    /// without the value first.
    fn row_gradients(&self, out: &mut Tensor, batch: &Batch, grad_output: &Tensor, scale: f64) -> Result<()> {
        self.keys.pairs_with(batch.values)?;
        if self.keys.is_empty() {
            return out.resize(&[]);
        }
        let (outputs, copies) = (self.bias.len(), 1 + usize::from(self.statistics.is_some()));
        let rows = taken(&mapped(&MUL, &[grad_output], &[scale])?, &batch.sample_indices()?)?;
        out.resize_on(rows.device()?, &[self.keys.len(), copies * outputs])?;
        if copies == 2 {
            ops::copy(&out.narrow(1, 0, outputs)?, &rows)?;
        }
        ops::apply(
            &CMUL,
            &out.narrow(1, (copies - 1) * outputs, outputs)?,
            &[&rows, &per_row(batch.values, &rows)?],
            &[],
        )
    }

    /// Replaces `grad_weight`, and adds to `grad_bias`.
    pub fn accumulate(
        &self,
        into: (&mut Tensor, &Tensor),
        batch: &Batch,
        grad_output: &Tensor,
        scale: f64,
    ) -> Result<()> {
        let grad_output = by_sample(grad_output, Some(batch.ends.size(0)?), self.bias.len())?;
        with_sum(Some(into.1), scale, &grad_output, || self.row_gradients(into.0, batch, &grad_output, scale))
    }

    /// Takes a step for each row of `row_gradients` in turn, after shrinking the key's weights by the share `decay`.
    fn sgd_step(&self, row_gradients: &Tensor, decay: f64, rate: f64) -> Result<()> {
        let (len, outputs, device) = (self.keys.len(), self.bias.len(), self.weight.device()?);
        if len == 0 {
            return Ok(());
        }
        let width = outputs * (1 + usize::from(self.statistics.is_some()));
        ensure!(
            row_gradients.sizes() == [len, width],
            "expected a {len}x{width} gradWeight, got {}",
            row_gradients.shape()
        );
        let factors = match &self.statistics {
            Some(statistics) => taken(&statistics.select(1, FACTOR)?, &self.keys)?,
            None => self.bias.sibling(&[len]).and_then(|ones| ops::fill(&ones, 1.0).map(|()| ones))?,
        };
        let entries = Entries::new(&self.keys, &ops::counting(device, 1, 1, len)?, &factors, &self.weight)?;
        if decay == 0.0 && self.statistics.is_none() {
            return entries.add_product(self.kernels, &self.weight, -rate, row_gradients);
        }

        // The shift is the column before the weights, so one product moves both.
        let (shifts, weights) = (usize::from(self.statistics.is_some()), taken(&self.weight, &self.keys)?);
        let steps = row_gradients.sibling(&[len, shifts + outputs])?;
        let of_weight = steps.narrow(1, shifts, outputs)?;
        ops::apply(
            &SGD_STEP,
            &of_weight,
            &[&weights, &row_gradients.narrow(1, width - outputs, outputs)?],
            &[decay, rate],
        )?;
        if decay != 0.0 {
            let later = repeats_ahead(&self.keys)?.converted(row_gradients.dtype(), device)?;
            let operands = [&of_weight, &per_row(&factors, &of_weight)?, &per_row(&later, &of_weight)?];
            ops::apply(&DECAYED_STEP, &of_weight, &operands, &[decay])?;
        }
        let Some(statistics) = &self.statistics else {
            return entries.add_product(self.kernels, &self.weight, -1.0, &steps);
        };
        let mut of_shift = steps.narrow(1, 0, 1)?;
        ops::sum_dim(&mut of_shift, &mapped(&CMUL, &[&weights, &row_gradients.narrow(1, 0, outputs)?], &[])?, 1)?;
        ops::apply(&MUL, &of_shift, &[&of_shift], &[rate])?;
        let target =
            statistics.narrow(1, SHIFT, 1)?.restride(&[statistics.sizes()[0], 1 + outputs], statistics.strides())?;
        entries.add_product(self.kernels, &target, -1.0, &steps)
    }

    pub fn update(&self, grad_weight: &Tensor, grad_bias: &Tensor, decay: f64, rate: f64) -> Result<()> {
        check_bias(Some(grad_bias), self.bias.len())?;
        self.bias.device_with([grad_weight, grad_bias])?;
        self.sgd_step(grad_weight, decay, rate)?;
        ops::apply(&CADD, self.bias, &[self.bias, grad_bias], &[-rate])
    }

    /// [`Self::accumulate`] and [`Self::update`] in one.
    pub fn update_now(&self, batch: &Batch, grad_output: &Tensor, decay: f64, rate: f64) -> Result<()> {
        let grad_output = by_sample(grad_output, Some(batch.ends.size(0)?), self.bias.len())?;
        with_sum(Some(self.bias), -rate, &grad_output, || {
            if decay == 0.0 && self.statistics.is_none() && !self.keys.is_empty() {
                let entries = self.entries(batch, batch.values)?.transposed();
                return entries.add_product(self.kernels, &self.weight, -rate, &grad_output);
            }
            let mut row_gradients = Tensor::empty(grad_output.kind());
            self.row_gradients(&mut row_gradients, batch, &grad_output, 1.0)?;
            self.sgd_step(&row_gradients, decay, rate)
        })
    }
}
