//! The negative log-likelihood of class labels: one for a vector, for each row, or for each pixel of a batch.

use crate::Cpu;
use crate::softmax::Scores;
use th::cpu::HOST;
use th::exec::{Kernel, Views};
use th::ops::{Recorder, formulas::FILL};
use th::{Element, Family, Result, Tensor, View, ViewMut, ensure, with_dtype};

/// A Long for each line of scores.
pub struct Labels {
    pub scores: Scores,
    pub labels: View,
    /// A factor for each class.
    pub weights: Option<View>,
    /// A label that counts for nothing.
    pub ignored: i64,
    /// Whether the loss is divided by the labels' total weight, where that is not 0.
    pub average: bool,
}

/// `loss` and `weight` have one element. `weight` may be of any float type, since a half cannot count pixels.
pub trait Likelihood: Sync {
    /// Whether a label that is out of range is the error of the next synchronisation, rather than of these methods.
    fn reports_bad_labels_later(&self) -> bool {
        false
    }

    fn likelihood(&self, loss: &ViewMut, weight: &ViewMut, input: &View, labels: &Labels) -> Result<()>;

    /// Writes all of `out`.
    fn likelihood_gradient(&self, out: &ViewMut, weight: &View, labels: &Labels) -> Result<()>;
}

pub struct Criterion<'a> {
    pub kernels: &'static dyn Likelihood,
    pub input: &'a Tensor,
    pub target: &'a Tensor,
    pub weights: Option<&'a Tensor>,
    /// Where the forward pass leaves the total weight for the backward pass.
    pub total: &'a Tensor,
    pub ignored: Option<i64>,
    pub average: bool,
    pub spatial: bool,
}

impl Criterion<'_> {
    /// Adds the labels to an op, and gives the way to them.
    fn labels(&self, op: &mut Recorder) -> Result<impl Fn(&Views) -> Labels + use<>> {
        let Self { input, target, weights, total, .. } = *self;
        let (got, given) = (input.shape(), target.shape());
        if self.spatial {
            let fits = matches!(input.sizes(), &[batch, _, height, width] if target.sizes() == [batch, height, width]);
            ensure!(fits, "size mismatch, expected a 4D input and a label for each pixel, got {got} and {given}");
        } else {
            ensure!(matches!(input.rank(), 1 | 2), "expected a vector or a matrix, got {got}");
            ensure!(target.rank() < 2, "multi-target not supported: expected a vector of labels, got {given}");
        }
        let scores = Scores::of(input)?;
        ensure!(
            target.len() == scores.lines(),
            "size mismatch, expected {} labels for {got}, got {given}",
            scores.lines()
        );
        if let Some(weights) = weights {
            ensure!(weights.len() == scores.classes, "expected {} weights, got {}", scores.classes, weights.shape());
        }
        ensure!(total.len() == 1 && Family::Floats.admits(total.kind()), "expected one float for the total weight");
        input.device_with([target, total].into_iter().chain(weights))?;
        let labels = op.read(&*target.contiguous()?)?;
        let weights = op.read_optional(weights.map(Tensor::contiguous).transpose()?.as_deref())?;
        let (ignored, average) = (self.ignored.unwrap_or(i64::MIN), self.average);
        Ok(move |views: &Views| {
            let (labels, weights) = (views[labels].clone(), weights.map(|slot| views[slot].clone()));
            Labels { scores, labels, weights, ignored, average }
        })
    }

    fn run(&self, op: &mut Recorder, kernel: impl Kernel) -> Result<()> {
        if self.kernels.reports_bad_labels_later() { op.run(0, kernel) } else { op.run_now(kernel) }
    }

    pub fn forward(&self, out: &mut Tensor) -> Result<()> {
        let (mut op, kernels) = (Recorder::new(self.input.device()?), self.kernels);
        out.resize_on(self.input.device()?, &[1])?;
        let (labels, input) = (self.labels(&mut op)?, op.read(&*self.input.contiguous()?)?);
        let (loss, total) = (op.update(out)?, op.update(self.total)?);
        self.run(&mut op, move |views: &Views| {
            kernels.likelihood(&views[loss], &views[total], &views[input], &labels(views))
        })
    }

    pub fn backward(&self, out: &mut Tensor) -> Result<()> {
        let (mut op, kernels) = (Recorder::new(self.input.device()?), self.kernels);
        let (labels, total) = (self.labels(&mut op)?, op.read(self.total)?);
        out.resize_on(self.input.device()?, self.input.sizes())?;
        out.write_contiguous(&[self.target, self.total, self.weights.unwrap_or(self.total)], |out| {
            let out = op.overwrite(out)?;
            self.run(&mut op, move |views: &Views| {
                kernels.likelihood_gradient(&views[out], &views[total], &labels(views))
            })
        })
    }
}

/// A position from 1 as an index from 0, if it is in range.
pub(crate) fn checked(position: i64, size: usize) -> Result<usize> {
    ensure!((1..=size as i64).contains(&position), "index {position} out of range, expected 1 to {size}");
    Ok(position as usize - 1)
}

impl Labels {
    /// Gives `each` the offset of every score that counts, and its weight.
    fn visit<T: Element>(&self, mut each: impl FnMut(usize, f64)) -> Result<()> {
        let weights = self.weights.as_ref().map(View::cells::<T>);
        for (line, label) in self.labels.cells::<i64>().iter().enumerate().filter(|label| label.1.get() != self.ignored)
        {
            let class = checked(label.get(), self.scores.classes)?;
            each(
                self.scores.start(line) + class * self.scores.inner,
                weights.map_or(1.0, |all| all[class].get().to_f64()),
            );
        }
        Ok(())
    }

    fn divisor(&self, total: f64) -> f64 {
        if self.average && total != 0.0 { total } else { 1.0 }
    }
}

impl Likelihood for Cpu {
    fn likelihood(&self, loss: &ViewMut, weight: &ViewMut, input: &View, labels: &Labels) -> Result<()> {
        let (mut sum, mut total) = (0.0, 0.0);
        with_dtype!(All, input.dtype(), T => labels.visit::<T>(|at, weight| {
            sum -= weight * input.cells::<T>()[at].get().to_f64();
            total += weight;
        }))?;
        HOST.arange(loss, sum / labels.divisor(total), 0.0)?;
        HOST.arange(weight, total, 0.0)
    }

    fn likelihood_gradient(&self, out: &ViewMut, weight: &View, labels: &Labels) -> Result<()> {
        let divisor = labels.divisor(with_dtype!(All, weight.dtype(), T => Ok(weight.cells::<T>()[0].get().to_f64()))?);
        HOST.map(&FILL, out, &[], &[0.0])?;
        with_dtype!(All, out.dtype(), T => {
            labels.visit::<T>(|at, weight| out.cells()[at].set(T::from_f64(-weight / divisor)))
        })
    }
}
