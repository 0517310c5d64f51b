//! The kinds of TIFF that the `image` crate refuses: with a palette, and grey with alpha.

use super::{Colours, Decoded, Decoder, Header, because};
use image::metadata::Orientation;
use std::borrow::Cow;
use std::io::Cursor;
use th::{Result, invalid};
use tiff::{ColorType, tags::Tag};

type Reader<'a> = tiff::decoder::Decoder<Cursor<Cow<'a, [u8]>>>;

/// The directory entry that declares a palette, in each byte order, and where its value is.
const PALETTE_ENTRIES: [([u8; 10], usize); 2] =
    [([6, 1, 3, 0, 1, 0, 0, 0, 3, 0], 8), ([1, 6, 0, 3, 0, 0, 0, 1, 0, 3], 9)];
const BLACK_IS_ZERO: u8 = 1;

struct Tiff<'a> {
    reader: Reader<'a>,
    header: Header,
    /// The bits of an index, and all the reds, then the greens, then the blues.
    palette: Option<(usize, Vec<u16>)>,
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
        return Some(Box::new(Tiff { reader: original, header, palette: None }));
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
    Some(Box::new(Tiff { reader, header, palette: Some((bits.into(), colours)) }))
}

impl Decoder for Tiff<'_> {
    fn header(&self) -> Header {
        self.header
    }

    fn decode(self: Box<Self>) -> Result<Decoded> {
        let Self { mut reader, header, palette } = *self;
        let pixels = header.pixels(|bytes| {
            let Some((bits, colours)) = palette else {
                return match reader.find_tag_unsigned(Tag::PlanarConfiguration) {
                    Ok(Some(2u16)) => Err(invalid!("a TIFF whose grey and alpha lie apart cannot be read")),
                    _ => reader.read_image_bytes(bytes).map_err(because),
                };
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
