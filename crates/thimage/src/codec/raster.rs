//! Pictures as codecs hold them, with the samples of each pixel together.
#![allow(unsafe_code)]

use crate::sampling::contiguous_as;
use image::metadata::Orientation;
use th::{DType, Kind, Number, Result, Tensor, cpu, ensure, ops, with_dtype};

#[derive(Clone, Copy)]
pub struct Header {
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    /// Whether a sample has 16 bits.
    pub wide: bool,
    /// Whether the last channel is alpha that a PNG's `tRNS` chunk implies. Torch7 left that out.
    pub keyed: bool,
}

impl Header {
    pub fn planes(self) -> [usize; 3] {
        [self.channels - usize::from(self.keyed), self.height, self.width]
    }

    pub fn pixel_bytes(self) -> usize {
        self.channels << usize::from(self.wide)
    }

    pub fn row_bytes(self) -> usize {
        self.width * self.pixel_bytes()
    }

    /// A new tensor for a raster, whose bytes `fill` writes. Wide samples are in this machine's byte order.
    pub fn pixels(self, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Tensor> {
        let dtype = if self.wide { DType::Short } else { DType::Byte };
        let pixels = Tensor::new(dtype, cpu::HOST, &[self.height, self.width, self.channels])?;
        let view = pixels.write()?;
        // SAFETY: the tensor is new, so it is contiguous, on the host, and seen by nothing else.
        fill(unsafe { std::slice::from_raw_parts_mut(view.address() as *mut u8, self.height * self.row_bytes()) })?;
        Ok(pixels)
    }
}

/// What a file says of the meaning of its colours. Either part may be empty.
#[derive(Clone, Default)]
pub struct Colours {
    pub icc_profile: Vec<u8>,
    /// A PNG's own chunks for gamma, primaries and transfer curve, whole.
    pub png_chunks: Vec<u8>,
}

/// Grey or RGB, and then perhaps alpha.
pub struct Raster {
    /// Contiguous `height x width x channels`, on the host: bytes, or shorts whose bits are unsigned samples.
    pixels: Tensor,
    pub colours: Colours,
}

impl Raster {
    pub fn new(pixels: &Tensor, colours: Colours) -> Result<Self> {
        ensure!(
            pixels.rank() == 3 && [DType::Byte, DType::Short].map(Kind::host).contains(&pixels.kind()),
            "expected a ByteTensor or ShortTensor of height x width x channels"
        );
        Ok(Self { pixels: contiguous_as(pixels, pixels.dtype())?, colours })
    }

    pub fn pixels(&self) -> &Tensor {
        &self.pixels
    }

    pub(super) fn header(&self) -> Header {
        let (sizes, wide) = (self.pixels.sizes(), self.pixels.dtype() == DType::Short);
        Header { height: sizes[0], width: sizes[1], channels: sizes[2], wide, keyed: false }
    }

    pub(super) fn with_bytes<T>(&self, action: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        let (view, header) = (self.pixels.read()?, self.header());
        // SAFETY: `new` made the tensor contiguous on the host, and the view keeps its buffer alive.
        action(unsafe { std::slice::from_raw_parts(view.address() as *const u8, header.height * header.row_bytes()) })
    }

    /// The ICC profile, if it is one for these channels.
    pub(super) fn profile(&self) -> Option<&[u8]> {
        let (profile, space) = (&self.colours.icc_profile, if self.header().channels < 3 { b"GRAY" } else { b"RGB " });
        (profile.get(16..20) == Some(space)).then_some(profile)
    }

    /// The same picture with any grey spread over three channels.
    pub(super) fn in_colour(&self) -> Result<Self> {
        let Header { height, width, channels, .. } = self.header();
        if channels >= 3 {
            return Self::new(&self.pixels, self.colours.clone());
        }
        let pixels = self.pixels.sibling(&[height, width, channels + 2])?;
        for channel in 0..channels + 2 {
            ops::copy(&pixels.select(2, channel)?, &self.pixels.select(2, channel / 3)?)?;
        }
        Self::new(&pixels, self.colours.clone())
    }
}

/// A file's samples as they are stored, and what it says of them.
pub struct Decoded {
    pub header: Header,
    pub raster: Raster,
    pub orientation: Orientation,
    /// Whether the channels are CMYK, inverted as Adobe stores them.
    pub inks: bool,
    /// Why some pixels are only a guess.
    pub damage: Option<String>,
}

impl Decoded {
    pub fn new(header: Header, pixels: Tensor, colours: Colours, orientation: Option<Orientation>) -> Self {
        let orientation = orientation.unwrap_or(Orientation::NoTransforms);
        Self { header, raster: Raster { pixels, colours }, orientation, inks: false, damage: None }
    }

    pub fn planes(&self, dtype: DType) -> Result<Tensor> {
        let (planes, step) = (Tensor::new(dtype, cpu::HOST, &self.header.planes())?, self.header.channels);
        self.raster.with_bytes(|bytes| {
            with_dtype!(Numbers, dtype, T => match self.header.wide {
                true => spread::<T, u16>(&planes, bytemuck::cast_slice(bytes), step),
                false => spread::<T, u8>(&planes, bytes, step),
            })
        })?;
        Ok(planes)
    }

    pub fn shown(self) -> Result<Raster> {
        let mut pixels = if self.inks { self.printed()? } else { self.raster.pixels };
        let (transposed, mirrored_dims): (_, &[usize]) = match self.orientation {
            Orientation::NoTransforms => (false, &[]),
            Orientation::FlipHorizontal => (false, &[1]),
            Orientation::FlipVertical => (false, &[0]),
            Orientation::Rotate180 => (false, &[0, 1]),
            Orientation::Rotate90FlipH => (true, &[]),
            Orientation::Rotate90 => (true, &[1]),
            Orientation::Rotate270 => (true, &[0]),
            Orientation::Rotate270FlipH => (true, &[0, 1]),
        };
        if transposed {
            pixels = pixels.transpose(0, 1)?;
        }
        for &dim in mirrored_dims {
            let mut mirrored = Tensor::empty(pixels.kind());
            crate::flip(&mut mirrored, &pixels, dim)?;
            pixels = mirrored;
        }
        Raster::new(&pixels, self.raster.colours)
    }

    /// The RGB that ideal inks would give.
    fn printed(&self) -> Result<Tensor> {
        let dimmed = |light: u8, white: u8| ((u16::from(light) * u16::from(white) + 127) / 255) as u8;
        self.raster.with_bytes(|cmyk| {
            Header { channels: 3, ..self.header }.pixels(|rgb| {
                for (rgb, &[cyan, magenta, yellow, black]) in rgb.as_chunks_mut().0.iter_mut().zip(cmyk.as_chunks().0) {
                    *rgb = [cyan, magenta, yellow].map(|ink| dimmed(ink, black));
                }
                Ok(())
            })
        })
    }
}

/// Sorts the first samples of each pixel, which has `step` of them, into planes.
fn spread<T: Number, Sample: Copy + Into<i64>>(planes: &Tensor, samples: &[Sample], step: usize) -> Result<()> {
    let (view, bits) = (planes.write()?, 8 * size_of::<Sample>());
    let (shift, unit) = if T::IS_FLOAT { (0, 1.0 / f64::from((1 << bits) - 1)) } else { (bits - 8, 1.0) };
    for (channel, plane) in view.cells().chunks(samples.len() / step).enumerate() {
        for (cell, pixel) in plane.iter().zip(samples.chunks_exact(step)) {
            cell.set(T::from_i64(pixel[channel].into() >> shift).times(T::from_f64(unit)));
        }
    }
    Ok(())
}
