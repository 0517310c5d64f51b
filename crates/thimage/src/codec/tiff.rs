//! The kinds of TIFF that the `image` crate refuses: with a palette, in YCbCr, and grey with alpha.

use super::{Colours, Decoded, Decoder, Header, because};
use image::metadata::Orientation;
use std::borrow::Cow;
use std::io::Cursor;
use th::{Result, ensure};
use tiff::{ColorType, decoder::ifd::Value, tags::Tag};

type Reader<'a> = tiff::decoder::Decoder<Cursor<Cow<'a, [u8]>>>;

/// The directory entry that declares a palette, in each byte order, and where its value is.
const PALETTE_ENTRIES: [([u8; 10], usize); 2] =
    [([6, 1, 3, 0, 1, 0, 0, 0, 3, 0], 8), ([1, 6, 0, 3, 0, 0, 0, 1, 0, 3], 9)];
const BLACK_IS_ZERO: u8 = 1;
const YCBCR_COEFFICIENTS: u16 = 529;
const REFERENCE_BLACK_WHITE: u16 = 532;

struct Tiff<'a> {
    reader: Reader<'a>,
    header: Header,
    samples: Samples,
}

enum Samples {
    GreyAndAlpha,
    YCbCr,
    /// The bits of an index, and all the reds, then the greens, then the blues.
    Palette(usize, Vec<u16>),
}

/// A tag's rationals, or else its default.
fn rationals<const N: usize>(reader: &mut Reader, tag: u16, default: [f32; N]) -> [f32; N] {
    let Ok(Value::List(values)) = reader.get_tag(Tag::from_u16_exhaustive(tag)) else { return default };
    std::array::from_fn(|nth| match values.get(nth) {
        Some(&Value::Rational(above, below)) => above as f32 / below as f32,
        _ => default[nth],
    })
}

/// As in TIFF 6.0, sections 20 and 21.
fn ycbcr_to_rgb(reader: &mut Reader, pixels: &mut [[u8; 3]]) {
    let [of_red, of_green, of_blue] = rationals(reader, YCBCR_COEFFICIENTS, [0.299, 0.587, 0.114]);
    let codes = rationals(reader, REFERENCE_BLACK_WHITE, [0.0, 255.0, 128.0, 255.0, 128.0, 255.0]);
    for pixel in pixels {
        let [y, cb, cr] = [(0, 255.0), (1, 127.0), (2, 127.0)].map(|(nth, range)| {
            (f32::from(pixel[nth]) - codes[2 * nth]) * range / (codes[2 * nth + 1] - codes[2 * nth])
        });
        let (red, blue) = (y + cr * (2.0 - 2.0 * of_red), y + cb * (2.0 - 2.0 * of_blue));
        *pixel = [red, (y - of_red * red - of_blue * blue) / of_green, blue].map(|value| value.round() as u8);
    }
}

fn reader(bytes: Cow<[u8]>) -> Option<Reader> {
    Reader::new(Cursor::new(bytes)).ok()
}

/// None for any other kind.
pub fn open(bytes: &[u8]) -> Option<Box<dyn Decoder + '_>> {
    let mut original = reader(bytes.into())?;
    let (width, height) = original.dimensions().ok()?;
    let header = Header { height: height as usize, width: width as usize, channels: 3, wide: false, keyed: false };
    if let Ok(ColorType::Multiband { bit_depth: bits @ (8 | 16), num_samples: 2 }) = original.colortype() {
        let header = Header { channels: 2, wide: bits == 16, ..header };
        return Some(Box::new(Tiff { reader: original, header, samples: Samples::GreyAndAlpha }));
    } else if let Ok(ColorType::YCbCr(8)) = original.colortype() {
        return Some(Box::new(Tiff { reader: original, header, samples: Samples::YCbCr }));
    }
    // The library gives the indices only if the file calls them grey.
    let start = original.ifd_pointer()?.0 as usize + 2;
    let value = bytes.get(start..)?.chunks_exact(12).enumerate().find_map(|(index, entry)| {
        PALETTE_ENTRIES.iter().find(|(known, _)| entry.starts_with(known)).map(|(_, at)| start + 12 * index + at)
    })?;
    let mut grey = bytes.to_vec();
    grey[value] = BLACK_IS_ZERO;
    let mut reader = reader(grey.into())?;
    let ColorType::Gray(bits @ (1 | 2 | 4 | 8)) = reader.colortype().ok()? else { return None };
    let colours = reader.get_tag_u16_vec(Tag::ColorMap).ok().filter(|colours| colours.len() == 3 << bits)?;
    Some(Box::new(Tiff { reader, header, samples: Samples::Palette(bits.into(), colours) }))
}

impl Decoder for Tiff<'_> {
    fn header(&self) -> Header {
        self.header
    }

    fn decode(self: Box<Self>) -> Result<Decoded> {
        let Self { mut reader, header, samples } = *self;
        let pixels = header.pixels(|bytes| {
            let Samples::Palette(bits, colours) = samples else {
                let is_planar = matches!(reader.find_tag_unsigned(Tag::PlanarConfiguration), Ok(Some(2u16)));
                ensure!(!is_planar, "a TIFF of YCbCr, or of grey and alpha, cannot be read in separate planes");
                reader.read_image_bytes(bytes).map_err(because)?;
                if let Samples::YCbCr = samples {
                    ycbcr_to_rgb(&mut reader, bytes.as_chunks_mut().0);
                }
                return Ok(());
            };
            let line = (header.width * bits).div_ceil(8);
            let mut indices = vec![0; header.height * line];
            reader.read_image_bytes(&mut indices).map_err(because)?;
            for (row, indices) in bytes.chunks_exact_mut(header.row_bytes()).zip(indices.chunks_exact(line)) {
                for (column, pixel) in row.as_chunks_mut().0.iter_mut().enumerate() {
                    let index = usize::from((indices[column * bits / 8] << (column * bits % 8)) >> (8 - bits));
                    *pixel = [0, 1, 2].map(|channel| (colours[(channel << bits) + index] >> 8) as u8);
                }
            }
            Ok(())
        })?;
        let icc_profile = reader.get_tag_u8_vec(Tag::IccProfile).unwrap_or_default();
        let orientation = reader.get_tag_unsigned(Tag::Orientation).ok().and_then(Orientation::from_exif);
        Ok(Decoded::new(header, pixels, Colours { icc_profile, ..Colours::default() }, orientation))
    }
}
