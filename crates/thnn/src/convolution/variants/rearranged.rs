//! Layers that are another [`ConvolutionLayer`], but for the order of their tensors' elements.

use super::{ConvolutionLayer, Gradients};
use th::device::Store;
use th::ops::{self, Source, formulas::CADD};
use th::{DType, Dims, Result, Tensor, ensure};

/// A 1-D filter over `[batch x] frames x features`, where the others have planes before positions.
pub struct FramesFirst<'a>(pub &'a dyn ConvolutionLayer);

fn swapped(x: &Tensor) -> Result<Tensor> {
    ensure!(matches!(x.rank(), 2 | 3), "expected a 2D or 3D tensor of frames, got {}", x.shape());
    x.transpose(x.rank() - 2, x.rank() - 1)
}

impl FramesFirst<'_> {
    /// Has `pass` write a result with planes first, and stores it with frames first.
    fn write(out: &mut Tensor, pass: impl FnOnce(&mut Tensor) -> Result<()>) -> Result<()> {
        let mut result = Tensor::empty(out.kind());
        pass(&mut result).map_err(Self::explain)?;
        let result = swapped(&result)?;
        ops::reshape(out, &result, result.sizes())
    }

    fn explain(error: th::Error) -> th::Error {
        match error {
            th::Error::Invalid(cause) => th::invalid!("{cause}, with features as planes before the frames"),
            other => other,
        }
    }
}

impl ConvolutionLayer for FramesFirst<'_> {
    fn forward(&self, output: &mut Tensor, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<()> {
        let input = swapped(input)?;
        Self::write(output, |out| self.0.forward(out, &input, weight, bias))
    }

    fn backward(&self, grad_input: &mut Tensor, input: &Tensor, grad_output: &Tensor, weight: &Tensor) -> Result<()> {
        let (input, grad_output) = (swapped(input)?, swapped(grad_output)?);
        Self::write(grad_input, |out| self.0.backward(out, &input, &grad_output, weight))
    }

    fn accumulate(&self, into: Gradients, input: &Tensor, grad_output: &Tensor, scale: f64) -> Result<()> {
        self.0.accumulate(into, &swapped(input)?, &swapped(grad_output)?, scale).map_err(Self::explain)
    }
}

/// How a layer keeps the weight that its filter wants as `[outputs, inputs, taps..]`.
pub enum Wiring<'a> {
    /// `[outputs, taps x inputs]`, for this many taps.
    TapsFirst(usize),
    /// `[multiplier, planes x taps]`, for a filter with a group for each of this many planes. The bias is alike.
    MultiplierFirst(usize),
    /// `[links, taps..]`. A row of `table` has a link's two planes, from 1; `planes` counts each side of the filter's
    /// weight, and `columns` says where the table has that side. Planes that no link joins get weights of zero.
    Links { table: &'a Tensor, planes: [usize; 2], columns: [usize; 2] },
}

impl Wiring<'_> {
    /// `[a, b x c]` as `[a, b, c]`.
    fn in_three(parameter: &Tensor, b: usize) -> Result<[usize; 3]> {
        let a = parameter.size(0)?;
        let rest = parameter.len() / a;
        ensure!(b > 0 && rest.is_multiple_of(b), "the rows of a {} parameter do not split by {b}", parameter.shape());
        Ok([a, b, rest / b])
    }

    /// For each link, the position of its kernel among all of the filter's. The lookups check the planes.
    fn slots(table: &Tensor, planes: [usize; 2], columns: [usize; 2], weight: &Tensor) -> Result<Tensor> {
        let (links, device) = (weight.size(0)?, weight.device()?);
        ensure!(table.sizes() == [links, 2], "expected a {links}x2 connection table, got {}", table.shape());
        ensure!(!planes.contains(&0), "expected at least one plane on each side");
        let table = table.converted(DType::Long, device)?;
        let look_up = |side: usize, first, step| {
            let (mut found, list) = (Tensor::empty(table.kind()), table.select(1, columns[side])?);
            ops::take_slices(&mut found, &ops::counting(device, first, step, planes[side])?, 0, &list).map(|()| found)
        };
        ops::mapped(&CADD, &[&look_up(0, 0, planes[1] as i64)?, &look_up(1, 1, 1)?], &[1.0])
    }

    /// A new tensor with the layer's weight, as the filter wants it.
    fn spread(&self, weight: &Tensor) -> Result<Tensor> {
        let split = |by| weight.contiguous()?.view(&Self::in_three(weight, by)?);
        match *self {
            Self::TapsFirst(taps) => split(taps)?.transpose(1, 2)?.duplicate(),
            Self::MultiplierFirst(planes) => {
                let moved = split(planes)?.transpose(0, 1)?.duplicate()?;
                moved.view(&[moved.len() / moved.sizes()[2], moved.sizes()[2]])
            }
            Self::Links { table, planes, columns } => {
                let slots = Self::slots(table, planes, columns, weight)?;
                let dense = weight.sibling(&weight.sizes_with(0, planes[0].saturating_mul(planes[1]))?)?;
                ops::fill(&dense, 0.0)?;
                ops::put_slices(&dense, 0, &slots, Source::Elements(weight), Store::Add)?;
                dense.view(&planes.iter().chain(&weight.sizes()[1..]).copied().collect::<Dims>())
            }
        }
    }

    /// The transpose of [`Self::spread`]: elements in the order of `weight`.
    fn collect(&self, spread: &Tensor, weight: &Tensor) -> Result<Tensor> {
        match *self {
            Self::TapsFirst(_) => spread.transpose(1, 2),
            Self::MultiplierFirst(planes) => {
                let [multiplier, _, taps] = Self::in_three(weight, planes)?;
                spread.view(&[planes, multiplier, taps])?.transpose(0, 1)
            }
            Self::Links { table, planes, columns } => {
                let dense = spread.view(&weight.sizes_with(0, planes[0] * planes[1])?)?;
                let mut picked = Tensor::empty(weight.kind());
                ops::take_slices(&mut picked, &dense, 0, &Self::slots(table, planes, columns, weight)?).map(|()| picked)
            }
        }
    }

    /// A view of the layer's bias whose elements are in the filter's order.
    fn bias(&self, bias: &Tensor) -> Result<Tensor> {
        match self {
            Self::MultiplierFirst(_) if bias.rank() == 2 => bias.transpose(0, 1),
            _ => Ok(bias.clone()),
        }
    }
}

pub struct Rewired<'a> {
    pub filter: &'a dyn ConvolutionLayer,
    pub wiring: Wiring<'a>,
}

impl ConvolutionLayer for Rewired<'_> {
    fn forward(&self, output: &mut Tensor, input: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<()> {
        let bias = bias.map(|bias| self.wiring.bias(bias)).transpose()?;
        self.filter.forward(output, input, &self.wiring.spread(weight)?, bias.as_ref())
    }

    fn backward(&self, grad_input: &mut Tensor, input: &Tensor, grad_output: &Tensor, weight: &Tensor) -> Result<()> {
        self.filter.backward(grad_input, input, grad_output, &self.wiring.spread(weight)?)
    }

    fn accumulate(&self, into: Gradients, input: &Tensor, grad_output: &Tensor, scale: f64) -> Result<()> {
        // Both gradients are complete before either is added, so a call that runs out of memory can be repeated.
        let bias = into.bias.map(|bias| self.wiring.bias(bias)).transpose()?;
        let (spread, of_bias) = (self.wiring.spread(into.weight)?, bias.as_ref().map(Tensor::duplicate).transpose()?);
        [&spread].into_iter().chain(&of_bias).try_for_each(|gradient| ops::fill(gradient, 0.0))?;
        self.filter.accumulate(Gradients { weight: &spread, bias: of_bias.as_ref() }, input, grad_output, scale)?;
        let of_weight = self.wiring.collect(&spread, into.weight)?;
        let mut sums = [(into.weight, &of_weight)].into_iter().chain(bias.iter().zip(&of_bias));
        sums.try_for_each(|(total, term)| ops::apply(&CADD, total, &[total, term], &[1.0]))
    }
}
