//! Softmax and its logarithm, over the classes of a vector, of each row, or of each pixel.

mod cpu;

use th::exec::Views;
use th::ops::Recorder;
use th::{Result, Tensor, View, ViewMut, ensure};

/// Contiguous scores as `[outer, classes, inner]`. A line is the scores of all classes at one place.
#[derive(Clone, Copy)]
pub struct Scores {
    pub outer: usize,
    pub classes: usize,
    pub inner: usize,
}

impl Scores {
    pub(crate) fn of(x: &Tensor) -> Result<Self> {
        ensure!((1..=4).contains(&x.rank()), "expected a 1D, 2D, 3D or 4D tensor, got {}", x.shape());
        let (batch, sample) = x.sizes().split_at(1 - x.rank() % 2);
        Ok(Self { outer: batch.iter().product(), classes: sample[0], inner: sample[1..].iter().product() })
    }

    pub fn lines(self) -> usize {
        self.outer * self.inner
    }

    /// Where the first class of a line is.
    pub(crate) fn start(self, line: usize) -> usize {
        line / self.inner * self.classes * self.inner + line % self.inner
    }
}

pub trait Softmax: Sync {
    /// With no `gradient`, normalises `values`. With one, `values` is that result, and `out` the scores' gradient.
    fn softmax(&self, out: &ViewMut, values: &View, gradient: Option<&View>, scores: Scores, log: bool) -> Result<()>;
}

/// See [`Softmax::softmax`].
pub fn run(
    kernels: &'static dyn Softmax,
    out: &mut Tensor,
    values: &Tensor,
    gradient: Option<&Tensor>,
    log: bool,
) -> Result<()> {
    let scores = Scores::of(values)?;
    gradient.map_or(Ok(()), |gradient| values.pairs_with(gradient))?;
    out.resize_on(values.device_with(gradient)?, values.sizes())?;
    out.write_contiguous(&[values, gradient.unwrap_or(values)], |out| {
        let (values, gradient) = (values.contiguous()?, gradient.map(Tensor::contiguous).transpose()?);
        let mut op = Recorder::new(out.device()?);
        let (values, gradient, out) = (op.read(&values)?, op.read_optional(gradient.as_deref())?, op.overwrite(out)?);
        op.run(0, move |views: &Views| {
            kernels.softmax(&views[out], &views[values], gradient.map(|slot| &views[slot]), scores, log)
        })
    })
}
