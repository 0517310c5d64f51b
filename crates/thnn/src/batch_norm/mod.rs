//! Batch normalisation of `batch x channels x ...`: `(x - mean) / sqrt(variance + eps) * weight + bias`.
//!
//! Each pass is one reduction and one pointwise step. Vectors over the channels have the input's type, or that of
//! its arithmetic, so a model in halves can keep them in floats.

mod cpu;

use crate::arrangement::Arrangement;
use th::{Result, Tensor, View, ViewMut, deferral, ensure};

/// Operands are `[outer, channels, inner]`.
#[derive(Clone, Copy, Debug)]
pub struct Extents {
    pub outer: usize,
    pub channels: usize,
    pub inner: usize,
}

impl Extents {
    fn of(input: &Tensor) -> Result<Self> {
        let &[outer, channels, ref rest @ ..] = input.sizes() else {
            return Err(th::invalid!("expected a batch of at least 2 dimensions, got {}", input.shape()));
        };
        Ok(Self { outer, channels, inner: rest.iter().product() })
    }

    fn under(self, arrangement: Arrangement) -> Self {
        if arrangement.is_channels_last() { Self { outer: self.count(), inner: 1, ..self } } else { self }
    }

    /// The values in one channel.
    pub fn count(&self) -> usize {
        self.outer * self.inner
    }
}

/// What a pass through the batch writes.
pub struct Statistics {
    pub mean: ViewMut,
    /// `1 / sqrt(variance + eps)`, or 0 where that would be infinite.
    pub inverse_deviation: ViewMut,
    /// These two move by `momentum` towards the batch's mean and unbiased variance.
    pub running_mean: ViewMut,
    pub running_variance: ViewMut,
    pub momentum: f64,
    pub eps: f64,
}

/// What standardises and then scales each channel. A missing vector changes nothing.
pub struct Scaling {
    pub mean: Option<View>,
    /// A variance if there is an `eps` to add to it, and otherwise an inverse deviation.
    pub spread: View,
    pub eps: Option<f64>,
    pub weight: Option<View>,
}

/// What a pass through the output's gradient writes.
pub struct Totals {
    /// These two gain `scale` times their gradients.
    pub grad_weight: Option<ViewMut>,
    pub grad_bias: Option<ViewMut>,
    pub scale: f64,
    /// Each channel's regression of the gradient on `x - mean`: its intercept and its slope.
    pub fit: Option<[ViewMut; 2]>,
}

/// Whole operands are contiguous, and one that is written overlaps no other. Vectors have one stride.
pub trait BatchNormKernels {
    fn batch_statistics(&self, extents: Extents, statistics: &Statistics, input: &View) -> Result<()>;

    /// Scales the input and adds `bias`. Then activates the result, as [`deferral::Slope`] says.
    fn normalise(
        &self,
        extents: Extents,
        out: &ViewMut,
        input: &View,
        scaling: &Scaling,
        bias: Option<&View>,
        slope: f64,
    ) -> Result<()>;

    fn backward_reduce(
        &self,
        extents: Extents,
        totals: &Totals,
        input: &View,
        gradient: &View,
        scaling: &Scaling,
    ) -> Result<()>;

    /// Writes what the fit leaves of the gradient, scaled: the gradient of an input that gave the statistics.
    fn backward_elementwise(
        &self,
        extents: Extents,
        out: &ViewMut,
        input: &View,
        gradient: &View,
        scaling: &Scaling,
        fit: &[ViewMut; 2],
    ) -> Result<()>;
}

/// A layer's state. The saved vectors carry a batch's mean and inverse deviation from forward to backward.
pub struct BatchNorm<'a> {
    pub kernels: &'static dyn BatchNormKernels,
    pub weight: Option<&'a Tensor>,
    pub running_mean: &'a Tensor,
    pub running_variance: &'a Tensor,
    pub saved_mean: &'a Tensor,
    pub saved_inverse_deviation: &'a Tensor,
    pub training: bool,
    pub eps: f64,
}

impl BatchNorm<'_> {
    /// A single value has no spread, so it is treated as in evaluation.
    fn uses_batch(&self, extents: Extents) -> bool {
        self.training && extents.count() > 1
    }

    /// Folds the input, and checks the layer's vectors and `others` against it.
    fn check(&self, input: &Tensor, others: [(&str, Option<&Tensor>); 2]) -> Result<Extents> {
        let extents = Extents::of(input)?;
        let saved = |vector| self.uses_batch(extents).then_some(vector);
        let own = [
            ("running_mean", Some(self.running_mean)),
            ("running_var", Some(self.running_variance)),
            ("weight", self.weight),
            ("save_mean", saved(self.saved_mean)),
            ("save_std", saved(self.saved_inverse_deviation)),
        ];
        for (name, vector) in own.into_iter().chain(others) {
            let Some(vector) = vector else { continue };
            let (kind, wanted) = (vector.kind(), input.kind());
            let fits = kind == wanted || kind == wanted.with(wanted.arithmetic());
            ensure!(fits, "expected {name} to be a {wanted}Tensor like the input, got a {kind}Tensor");
            ensure!(
                vector.len() == extents.channels && (vector.rank() == 1 || vector.is_contiguous()),
                "a {} input has {} features, but {name} is {}",
                input.shape(),
                extents.channels,
                vector.shape()
            );
            input.device_with([vector])?;
        }
        Ok(extents)
    }

    fn standardisers(&self, extents: Extents) -> (&Tensor, &Tensor) {
        match self.uses_batch(extents) {
            true => (self.saved_mean, self.saved_inverse_deviation),
            false => (self.running_mean, self.running_variance),
        }
    }

    fn scaling(&self, extents: Extents) -> Result<Scaling> {
        let ((mean, spread), eps) = (self.standardisers(extents), (!self.uses_batch(extents)).then_some(self.eps));
        Ok(Scaling { mean: Some(mean.read()?), spread: spread.read()?, eps, weight: read(self.weight)? })
    }

    pub fn forward(&self, output: &mut Tensor, input: &Tensor, bias: Option<&Tensor>, momentum: f64) -> Result<()> {
        let extents = self.check(input, [("bias", bias), ("", None)])?;
        output.resize_on(input.device()?, input.sizes())?;
        let arrangement = Arrangement::of(Some(1), [input, output]);
        let (extents, x) = (extents.under(arrangement), arrangement.input(input)?.read()?);
        arrangement.write(output, &[input], |out| {
            if self.uses_batch(extents) {
                let statistics = Statistics {
                    mean: self.saved_mean.write()?,
                    inverse_deviation: self.saved_inverse_deviation.write()?,
                    running_mean: self.running_mean.write()?,
                    running_variance: self.running_variance.write()?,
                    momentum,
                    eps: self.eps,
                };
                self.kernels.batch_statistics(extents, &statistics, &x)?;
            }
            let (kernels, out, scaling, shift) = (self.kernels, out.write()?, self.scaling(extents)?, read(bias)?);
            let (mean, spread) = self.standardisers(extents);
            let operands = [input, mean, spread].into_iter().chain(self.weight).chain(bias);
            deferral::defer(output, operands, move |slope| {
                kernels.normalise(extents, &out, &x, &scaling, shift.as_ref(), slope.0)
            })
        })
    }

    /// Writes `grad_input`, and adds `scale` times their gradients to `grad_weight` and `grad_bias`: any of the three.
    pub fn backward(
        &self,
        grad_input: Option<&mut Tensor>,
        [grad_weight, grad_bias]: [Option<&Tensor>; 2],
        input: &Tensor,
        grad_output: &Tensor,
        scale: f64,
    ) -> Result<()> {
        let extents = self.check(input, [("gradWeight", grad_weight), ("gradBias", grad_bias)])?;
        let fits = grad_output.sizes() == input.sizes();
        ensure!(fits, "expected gradOutput to be {}, got {}", input.shape(), grad_output.shape());
        let (device, arrangement) = (input.device_with([grad_output])?, Arrangement::of(Some(1), [input, grad_output]));
        let (extents, x, g) =
            (extents.under(arrangement), arrangement.input(input)?.read()?, arrangement.input(grad_output)?.read()?);
        let fitted = grad_input.is_some() && self.uses_batch(extents);
        let fit = fitted.then(|| Tensor::new(input.kind().arithmetic(), device, &[2, extents.channels])).transpose()?;
        let pass = |out: Option<&Tensor>| {
            let scaling = self.scaling(extents)?;
            let halves = |fit: &Tensor| Ok::<_, th::Error>([fit.select(0, 0)?.write()?, fit.select(0, 1)?.write()?]);
            let totals = Totals {
                grad_weight: grad_weight.map(Tensor::write).transpose()?,
                grad_bias: grad_bias.map(Tensor::write).transpose()?,
                scale,
                fit: fit.as_ref().map(halves).transpose()?,
            };
            if fitted || grad_weight.or(grad_bias).is_some() {
                self.kernels.backward_reduce(extents, &totals, &x, &g, &scaling)?;
            }
            let Some(out) = out.map(Tensor::write).transpose()? else { return Ok(()) };
            match &totals.fit {
                Some(fit) => self.kernels.backward_elementwise(extents, &out, &x, &g, &scaling, fit),
                None => self.kernels.normalise(extents, &out, &g, &Scaling { mean: None, ..scaling }, None, 1.0),
            }
        };
        let Some(grad_input) = grad_input else { return pass(None) };
        grad_input.resize_on(device, input.sizes())?;
        arrangement.write(grad_input, &[input, grad_output], |out| pass(Some(out)))
    }
}

fn read(vector: Option<&Tensor>) -> Result<Option<View>> {
    vector.map(Tensor::read).transpose()
}
