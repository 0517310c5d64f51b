//! Picture files. A format is told from the content.
//!
//! [`load`] gives what Torch7 gave: the samples as stored, in planes. [`load_raster`] gives what a viewer shows.

mod general;
mod jpeg;
mod png;
mod png_encoder;
mod raster;
mod tiff;
mod webp;

pub use raster::{Colours, Raster};

use crate::sampling::contiguous_as;
use image::ImageFormat;
use raster::{Decoded, Header};
use std::fmt::Display;
use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::path::Path;
use th::file::Replacement;
use th::{DType, Error, Result, Tensor, ensure, invalid};

/// How much of a file is read before its size is first looked at.
const OPENING_BYTES: u64 = 1 << 16;

#[derive(Clone, Copy)]
pub enum Format {
    Png,
    /// Chroma is 4:2:0 if it is `subsampled`, and otherwise 4:4:4.
    Jpeg {
        quality: u8,
        subsampled: bool,
    },
    /// Lossless unless it has a quality.
    WebP {
        quality: Option<u8>,
    },
    Pnm,
    Bmp,
    Tiff,
    Gif,
}

fn because(cause: impl Display) -> Error {
    invalid!("{cause}")
}

/// Puts a file's name in an error. A lack of memory stays what it is, so that the call can be made again.
fn naming<T>(path: &Path, action: impl FnOnce() -> Result<T>) -> Result<T> {
    action().map_err(|error| match error {
        Error::OutOfMemory { .. } => error,
        _ => invalid!("{}: {error}", path.display()),
    })
}

/// A picture whose header has been read.
trait Decoder {
    fn header(&self) -> Header;
    fn decode(self: Box<Self>) -> Result<Decoded>;
}

fn decoder(bytes: &[u8]) -> Result<Box<dyn Decoder + '_>> {
    use ImageFormat::{Bmp, Gif, Jpeg, Png, Pnm, Tiff, WebP};
    match image::guess_format(bytes) {
        Ok(Png) => png::open(bytes),
        Ok(Jpeg) => jpeg::open(bytes),
        Ok(Tiff) => general::open(bytes, Tiff).or_else(|refusal| tiff::open(bytes).ok_or(refusal)),
        Ok(format @ (WebP | Bmp | Gif | Pnm)) => general::open(bytes, format),
        Ok(other) => Err(invalid!("pictures of type {} cannot be read", other.to_mime_type())),
        Err(_) => Err(invalid!("not a PNG, JPEG, WebP, BMP, TIFF, GIF or PNM picture")),
    }
}

/// Refuses a picture of more than `limit` pixels. A few bytes can claim more than any memory holds.
fn admit(Header { height, width, .. }: Header, limit: f64) -> Result<()> {
    ensure!(height > 0 && width > 0, "the picture is {width}x{height}");
    ensure!(
        height as f64 * width as f64 <= limit,
        "the picture is {width}x{height}; the limit is {limit} pixels, which IMAGE_MAX_PIXELS or image.maxPixels raises"
    );
    Ok(())
}

/// A file, its first bytes, and its header if they hold it.
fn opening(path: &Path) -> Result<(File, Vec<u8>, Option<Header>)> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    (&mut file).take(OPENING_BYTES).read_to_end(&mut bytes)?;
    let header = decoder(&bytes).ok().map(|decoder| decoder.header());
    Ok((file, bytes, header))
}

fn decode_bytes(bytes: &[u8], limit: f64) -> Result<Decoded> {
    let decoder = decoder(bytes)?;
    admit(decoder.header(), limit)?;
    decoder.decode()
}

fn decode_file(path: &Path, limit: f64) -> Result<Decoded> {
    let (mut file, mut bytes, header) = opening(path)?;
    header.map_or(Ok(()), |header| admit(header, limit))?;
    file.read_to_end(&mut bytes)?;
    decode_bytes(&bytes, limit)
}

/// The sizes that [`load`] would give.
pub fn measure(path: &Path) -> Result<[usize; 3]> {
    naming(path, || {
        let (mut file, mut bytes, header) = opening(path)?;
        if let Some(header) = header {
            return Ok(header.planes());
        }
        file.read_to_end(&mut bytes)?;
        Ok(decoder(&bytes)?.header().planes())
    })
}

fn planes_with_notice(decoded: &Decoded, dtype: DType, name: impl Display) -> Result<Tensor> {
    let planes = decoded.planes(dtype)?;
    if let Some(damage) = &decoded.damage {
        // A closed stderr is no reason to fail.
        let _ = writeln!(std::io::stderr(), "image: {name}: some pixels are missing ({damage})");
    }
    Ok(planes)
}

/// Floats run from 0 to 1, and integers from 0 to 255. A damaged JPEG loads with a notice.
pub fn load(path: &Path, dtype: DType, limit: f64) -> Result<Tensor> {
    naming(path, || planes_with_notice(&decode_file(path, limit)?, dtype, path.display()))
}

/// Like [`load`], from memory.
pub fn decode(bytes: &[u8], dtype: DType, limit: f64) -> Result<Tensor> {
    planes_with_notice(&decode_bytes(bytes, limit)?, dtype, "data in memory")
}

/// The picture upright, with its transparency, in grey or RGB. One that lacks pixels is refused.
pub fn load_raster(path: &Path, limit: f64) -> Result<Raster> {
    naming(path, || {
        let decoded = decode_file(path, limit)?;
        match &decoded.damage {
            Some(damage) => Err(invalid!("the picture is cut off or damaged ({damage})")),
            None => decoded.shown(),
        }
    })
}

/// A GIF's delays, in hundredths of a second, and how often it repeats: none if it plays once, 0 if for ever.
pub fn gif_timing(path: &Path) -> Result<(Vec<usize>, Option<usize>)> {
    naming(path, || general::gif_timing(File::open(path)?))
}

/// Planes of bytes, as a raster.
pub fn interleave(picture: &Tensor) -> Result<Raster> {
    let pixels = contiguous_as(picture, DType::Byte)?.view(&crate::extents(picture)?)?.permute(&[1, 2, 0])?;
    Raster::new(&pixels, Colours::default())
}

/// The file at `path` is replaced only once all is written.
pub fn save(path: &Path, raster: &Raster, format: Format) -> Result<()> {
    naming(path, || {
        let (file, replacement) = Replacement::begin(path)?;
        let mut out = BufWriter::new(file);
        encode(&mut out, raster, format)?;
        out.flush()?;
        Ok(replacement.commit()?)
    })
}

pub fn encode(out: &mut dyn Write, raster: &Raster, format: Format) -> Result<()> {
    let Header { height, width, channels, wide, .. } = raster.header();
    let holds_alpha = !matches!(format, Format::Jpeg { .. } | Format::Pnm);
    ensure!(
        matches!(channels, 1 | 3) || holds_alpha && channels <= 4,
        "expected 1 or 3 channels, or up to 4 where the format has alpha, got {channels}"
    );
    ensure!(!wide || matches!(format, Format::Png), "only a PNG is written with 16 bits");
    ensure!(height.max(width) <= i32::MAX as usize, "a picture of {width}x{height} is too large for a file");
    match format {
        Format::Png => png_encoder::encode(out, raster),
        Format::Jpeg { quality, subsampled } => jpeg::encode(out, raster, quality, subsampled),
        Format::WebP { quality } => webp::encode(out, &raster.in_colour()?, quality),
        Format::Bmp => general::encode(out, &raster.in_colour()?, ImageFormat::Bmp),
        Format::Gif => general::encode(out, &raster.in_colour()?, ImageFormat::Gif),
        Format::Tiff if channels == 2 => general::encode(out, &raster.in_colour()?, ImageFormat::Tiff),
        Format::Tiff => general::encode(out, raster, ImageFormat::Tiff),
        Format::Pnm => {
            write!(out, "P{}\n{width} {height}\n255\n", if channels == 1 { 5 } else { 6 })?;
            raster.with_bytes(|bytes| Ok(out.write_all(bytes)?))
        }
    }
}
