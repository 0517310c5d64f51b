//! Batch normalisation of `batch x channels x ...`: `(x - mean) / sqrt(variance + eps) * weight + bias`.
//!
//! Each pass is one reduction and one pointwise step. Vectors over the channels have the input's type, or that of
//! its arithmetic, so a model in halves can keep them in floats.

mod cpu;

use crate::Cpu;
use crate::arrangement::Arranged;
use smallvec::SmallVec;
use th::exec::Views;
use th::formula::Formula;
use th::ops::{self, Recorder};
use th::{Result, Tensor, View, ViewMut, ensure};

// On a Cuda device the pointwise steps are formulas, so that they fuse with their neighbours.
th::formulas! {
    NORMALISE(x, mean, inverse, weight, bias): Floats, narrow =>
        (x - mean) * (inverse * weight) + bias, "fma(x - mean, inverse * weight, bias)";
    NORMALISE_GRADIENT(x, g, mean, intercept, slope, factor): Floats, narrow =>
        (g - intercept - (x - mean) * slope) * factor, "fma(mean - x, slope, g - intercept) * factor";
    NORMALISE_BY_VARIANCE(x, mean, variance, weight, bias; eps): Floats, narrow =>
        (x - mean) * (weight / (variance + eps).sqrt()) + bias, "fma(x - mean, weight * rsqrt(variance + eps), bias)";
    NORMALISE_BY_VARIANCE_GRADIENT(g, variance, weight; eps): Floats, narrow =>
        g * (weight / (variance + eps).sqrt()), "g * (weight * rsqrt(variance + eps))";
}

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

    fn under(self, op: &Arranged) -> Self {
        if op.is_nhwc() { Self { outer: self.count(), inner: 1, ..self } } else { self }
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
    /// Each channel's regression of the gradient on `x - mean`: its intercept and its slope. Then its factor.
    pub fit: Option<[ViewMut; 3]>,
}

/// Whole operands are contiguous, and one that is written overlaps no other. Vectors have one stride.
pub trait BatchNormKernels: Sync {
    fn batch_statistics(&self, extents: Extents, statistics: &Statistics, input: &View) -> Result<()>;

    fn backward_reduce(
        &self,
        extents: Extents,
        totals: &Totals,
        input: &View,
        gradient: &View,
        scaling: &Scaling,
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

    /// Adds the vectors of a [`Scaling`] to an op, and gives the way to it.
    fn scaling(&self, extents: Extents, op: &mut Recorder) -> Result<impl Fn(&Views) -> Scaling + use<>> {
        let ((mean, spread), eps) = (self.standardisers(extents), (!self.uses_batch(extents)).then_some(self.eps));
        let (mean, spread, weight) = (op.read(mean)?, op.read(spread)?, op.read_optional(self.weight)?);
        Ok(move |views: &Views| Scaling {
            mean: Some(views[mean].clone()),
            spread: views[spread].clone(),
            eps,
            weight: weight.map(|slot| views[slot].clone()),
        })
    }

    pub fn forward(&self, output: &mut Tensor, input: &Tensor, bias: Option<&Tensor>, momentum: f64) -> Result<()> {
        let extents = self.check(input, [("bias", bias), ("", None)])?;
        output.resize_on(input.device()?, input.sizes())?;
        if self.uses_batch(extents) {
            self.batch_statistics(extents, input, output, momentum)?;
        }
        if !input.kind().cuda {
            let mut op = Arranged::new(None, &[input], &[])?;
            let (x, bias) = (op.read(input)?, op.op.read_optional(bias)?);
            let (scaling, out) = (self.scaling(extents, &mut op.op)?, op.overwrite(output)?);
            return op.run(move |views: &Views| {
                Cpu.normalise(extents, &views[out], &views[x], &scaling(views), bias.map(|slot| &views[slot]))
            });
        }
        let (mean, spread) = self.standardisers(extents);
        let vectors = [(Some(mean), 0.0), (Some(spread), 0.0), (self.weight, 1.0), (bias, 0.0)];
        match self.uses_batch(extents) {
            true => per_channel(&NORMALISE, output, &[input], &vectors, &[]),
            false => per_channel(&NORMALISE_BY_VARIANCE, output, &[input], &vectors, &[self.eps]),
        }
    }

    fn batch_statistics(&self, extents: Extents, input: &Tensor, output: &Tensor, momentum: f64) -> Result<()> {
        let (mut op, kernels, eps) = (Arranged::new(Some(1), &[input], &[output])?, self.kernels, self.eps);
        let (extents, x, vectors) = (extents.under(&op), op.read(input)?, &mut op.op);
        let saved = [vectors.overwrite(self.saved_mean)?, vectors.overwrite(self.saved_inverse_deviation)?];
        let running = [vectors.update(self.running_mean)?, vectors.update(self.running_variance)?];
        op.run(move |views: &Views| {
            let [mean, inverse_deviation] = saved.map(|slot| views[slot].clone());
            let [running_mean, running_variance] = running.map(|slot| views[slot].clone());
            let statistics = Statistics { mean, inverse_deviation, running_mean, running_variance, momentum, eps };
            kernels.batch_statistics(extents, &statistics, &views[x])
        })
    }

    /// Writes `grad_input`, and adds `scale` times their gradients to `grad_weight` and `grad_bias`: any of the three.
    pub fn backward(
        &self,
        mut grad_input: Option<&mut Tensor>,
        parameters @ [grad_weight, grad_bias]: [Option<&Tensor>; 2],
        input: &Tensor,
        grad_output: &Tensor,
        scale: f64,
    ) -> Result<()> {
        let extents = self.check(input, [("gradWeight", grad_weight), ("gradBias", grad_bias)])?;
        let fits = grad_output.sizes() == input.sizes();
        ensure!(fits, "expected gradOutput to be {}, got {}", input.shape(), grad_output.shape());
        let device = input.device_with([grad_output])?;
        grad_input.iter_mut().try_for_each(|grad_input| grad_input.resize_on(device, input.sizes()))?;
        let fitted = grad_input.is_some() && self.uses_batch(extents);
        let fit = fitted.then(|| Tensor::new(input.kind().arithmetic(), device, &[3, extents.channels])).transpose()?;
        if fitted || grad_weight.or(grad_bias).is_some() {
            self.backward_reduce(extents, parameters, fit.as_ref(), [input, grad_output], scale)?;
        }
        let Some(out) = grad_input else { return Ok(()) };
        if !input.kind().cuda {
            let mut op = Arranged::new(None, &[input], &[])?;
            let (x, g, fit) = (op.read(input)?, op.read(grad_output)?, op.op.read_optional(fit.as_ref())?);
            let (scaling, out) = (self.scaling(extents, &mut op.op)?, op.overwrite(out)?);
            return op.run(move |views: &Views| match fit {
                Some(fit) => {
                    let fit = Tensor::from(&views[fit]);
                    let fit = [fit.select(0, 0)?.read()?, fit.select(0, 1)?.read()?];
                    Cpu.backward_elementwise(extents, &views[out], &views[x], &views[g], &scaling(views), &fit)
                }
                None => Cpu.normalise(extents, &views[out], &views[g], &Scaling { mean: None, ..scaling(views) }, None),
            });
        }
        let Some(fit) = fit else {
            let vectors = [(Some(self.running_variance), 0.0), (self.weight, 1.0)];
            return per_channel(&NORMALISE_BY_VARIANCE_GRADIENT, out, &[grad_output], &vectors, &[self.eps]);
        };
        let rows = [fit.select(0, 0)?, fit.select(0, 1)?, fit.select(0, 2)?];
        let vectors = [self.saved_mean, &rows[0], &rows[1], &rows[2]].map(|vector| (Some(vector), 0.0));
        per_channel(&NORMALISE_GRADIENT, out, &[input, grad_output], &vectors, &[])
    }

    fn backward_reduce(
        &self,
        extents: Extents,
        parameters: [Option<&Tensor>; 2],
        fit: Option<&Tensor>,
        [input, grad_output]: [&Tensor; 2],
        scale: f64,
    ) -> Result<()> {
        let (mut op, kernels) = (Arranged::new(Some(1), &[input, grad_output], &[])?, self.kernels);
        let (x, g, scaling) = (op.read(input)?, op.read(grad_output)?, self.scaling(extents, &mut op.op)?);
        let [grad_weight, grad_bias] = parameters.map(|vector| vector.map(|vector| op.op.update(vector)).transpose());
        let (parameters, extents) = ([grad_weight?, grad_bias?], extents.under(&op));
        let fit = fit.map(|fit| op.op.overwrite(fit)).transpose()?;
        op.run(move |views: &Views| {
            let [grad_weight, grad_bias] = parameters.map(|slot| slot.map(|slot| views[slot].clone()));
            let rows = |fit: Tensor| {
                Ok::<_, th::Error>([fit.select(0, 0)?.write()?, fit.select(0, 1)?.write()?, fit.select(0, 2)?.write()?])
            };
            let fit = fit.map(|slot| rows(Tensor::from(&*views[slot]))).transpose()?;
            let totals = Totals { grad_weight, grad_bias, scale, fit };
            kernels.backward_reduce(extents, &totals, &views[x], &views[g], &scaling(views))
        })
    }
}

/// Applies a formula to whole operands, and then to vectors over the channels, each with its value if it is missing.
fn per_channel(
    formula: &'static Formula,
    out: &Tensor,
    whole: &[&Tensor],
    vectors: &[(Option<&Tensor>, f64)],
    scalars: &[f64],
) -> Result<()> {
    let repeated = |&(vector, missing): &(Option<&Tensor>, f64)| match vector {
        Some(vector) if vector.rank() == 1 => vector.along(1, out.sizes()),
        Some(vector) => vector.view(&[vector.len()])?.along(1, out.sizes()),
        None => ops::constant(out, missing, out.sizes()),
    };
    let mut spread = SmallVec::<[_; 4]>::new();
    for vector in vectors {
        spread.push(repeated(vector)?);
    }
    if out.format().nhwc.is_some() {
        whole[0].make_nhwc(1);
    }
    ops::apply_mixed(formula, out, &whole.iter().copied().chain(&spread).collect::<SmallVec<[_; 6]>>(), scalars)
}
