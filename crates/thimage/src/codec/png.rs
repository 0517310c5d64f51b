//! Reading PNG.

use super::{Colours, Decoded, Decoder, Header, because};
use image::metadata::Orientation;
use png::{BitDepth, Limits, Reader, Transformations};
use std::io::Cursor;
use th::Result;

pub const SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

struct Png<'a> {
    bytes: &'a [u8],
    reader: Reader<Cursor<&'a [u8]>>,
}

pub fn open(bytes: &[u8]) -> Result<Box<dyn Decoder + '_>> {
    // The limit is on what the decoder holds beside the pixels: a few rows, and an unpacked profile.
    let mut decoder = png::Decoder::new_with_limits(Cursor::new(bytes), Limits { bytes: 512 << 20 });
    decoder.set_transformations(Transformations::EXPAND);
    decoder.set_ignore_text_chunk(true);
    Ok(Box::new(Png { bytes, reader: decoder.read_info().map_err(because)? }))
}

/// Each chunk with its length, type and checksum.
fn chunks(file: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = &file[SIGNATURE.len()..];
    std::iter::from_fn(move || rest.split_off(..12 + u32::from_be_bytes(*rest.first_chunk()?) as usize))
}

impl Decoder for Png<'_> {
    fn header(&self) -> Header {
        let (info, (color, depth)) = (self.reader.info(), self.reader.output_color_type());
        let (height, width, channels) = (info.height as usize, info.width as usize, color.samples());
        let keyed = channels % 2 == 0 && info.color_type.samples() % 2 == 1;
        Header { height, width, channels, wide: depth == BitDepth::Sixteen, keyed }
    }

    fn decode(mut self: Box<Self>) -> Result<Decoded> {
        let header = self.header();
        let pixels = header.pixels(|bytes| {
            self.reader.next_frame(bytes).map_err(because)?;
            if header.wide {
                bytes
                    .as_chunks_mut()
                    .0
                    .iter_mut()
                    .for_each(|sample| *sample = u16::from_be_bytes(*sample).to_ne_bytes());
            }
            Ok(())
        })?;
        let is_about_colours = |chunk: &&[u8]| matches!(&chunk[4..8], b"gAMA" | b"cHRM" | b"sRGB" | b"cICP");
        let colours = Colours {
            icc_profile: self.reader.info().icc_profile.as_deref().unwrap_or_default().into(),
            png_chunks: chunks(self.bytes).filter(is_about_colours).flatten().copied().collect(),
        };
        let exif = chunks(self.bytes).find(|chunk| &chunk[4..8] == b"eXIf");
        Ok(Decoded::new(header, pixels, colours, exif.and_then(|chunk| Orientation::from_exif_chunk(&chunk[8..]))))
    }
}
