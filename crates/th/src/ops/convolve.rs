//! `conv2`, `xcorr2`, `conv3` and `xcorr3`: each is one 3-D correlation, after padding and flipping.

use super::{copy, counting, fill, take_slices};
use crate::{Dims, Result, Tensor, ensure, invalid};

#[derive(Clone, Copy)]
pub struct Convolution {
    /// Spatial dimensions: 2 or 3.
    pub rank: usize,
    /// Whether the kernel is reversed, as it is in a convolution and is not in a correlation.
    pub flipped: bool,
    /// Whether the result has every position where the kernel meets the input, or only those where it lies inside.
    pub full: bool,
}

impl Convolution {
    /// Takes one plane and one kernel, as many kernels as planes, or a matrix of kernels that mixes the planes.
    pub fn run(self, out: &mut Tensor, x: &Tensor, kernel: &Tensor) -> Result<()> {
        let mismatch = || invalid!("size mismatch, cannot slide a {} kernel over {}", kernel.shape(), x.shape());
        let leading = |x: &Tensor| x.rank().checked_sub(self.rank).ok_or_else(mismatch);
        let (planes, kernels) = (&x.sizes()[..leading(x)?], &kernel.sizes()[..leading(kernel)?]);
        let (outputs, inputs, mixes) = match (planes, kernels) {
            ([], []) => (1, 1, false),
            (&[planes], &[kernels]) if planes == kernels => (planes, 1, false),
            (&[planes], &[outputs, inputs]) if planes == inputs => (outputs, inputs, true),
            _ => return Err(mismatch()),
        };
        let volume =
            |x: &Tensor| std::array::from_fn(|i| if i + self.rank < 3 { 1 } else { x.sizes()[x.rank() + i - 3] });
        let ([d, h, w], window): ([usize; 3], [usize; 3]) = (volume(x), volume(kernel));
        let device = x.device_with([kernel])?;

        let source =
            self.padded(&x.contiguous()?.view(&[if mixes { 1 } else { outputs }, inputs, d, h, w])?, window)?;
        let source = source.expand(&source.sizes_with(0, outputs)?)?;
        let extent = &source.sizes()[2..];
        ensure!(extent.iter().zip(window).all(|(&extent, size)| size <= extent), "{}", mismatch());
        let result: Dims =
            [outputs].into_iter().chain(extent.iter().zip(window).map(|(extent, size)| extent - size + 1)).collect();
        let weights = self.flip_if_needed(&kernel.contiguous()?.view(&[outputs * inputs, window.iter().product()])?)?;
        let weights = weights.view(&[outputs, inputs, window[0], window[1], window[2]])?;

        out.resize_on(device, &[&result[..planes.len()], &result[4 - self.rank..]].concat())?;
        out.write_contiguous(&[x, kernel], |out| {
            device.correlate(&out.view(&result)?.write()?, &source.read()?, &weights.read()?)
        })
    }

    fn padded(self, x: &Tensor, window: [usize; 3]) -> Result<Tensor> {
        if !self.full {
            return Ok(x.clone());
        }
        let paddings = [0, 0].into_iter().chain(window.map(|size| size - 1));
        let sizes: Dims = x.sizes().iter().zip(paddings.clone()).map(|(size, padding)| size + 2 * padding).collect();
        let padded = x.sibling(&sizes)?;
        fill(&padded, 0.0)?;
        let middle =
            paddings.enumerate().try_fold(padded.clone(), |view, (dim, skip)| view.narrow(dim, skip, x.sizes()[dim]));
        copy(&middle?, x).map(|()| padded)
    }

    /// Reversing a flattened kernel reverses each of its dimensions.
    fn flip_if_needed(self, kernels: &Tensor) -> Result<Tensor> {
        if !self.flipped {
            return Ok(kernels.clone());
        }
        let (mut reversed, len) = (Tensor::empty(kernels.kind()), kernels.sizes()[1]);
        take_slices(&mut reversed, kernels, 1, &counting(kernels.device()?, len as i64, -1, len)?).map(|()| reversed)
    }
}
