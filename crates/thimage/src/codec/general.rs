//! The formats that the `image` crate serves: WebP, BMP, TIFF, GIF and PNM. Of several frames or pages, the first.

use super::{Colours, Decoded, Decoder, Header, Raster, because};
use image::{ColorType, DynamicImage, ImageDecoder, ImageFormat, ImageReader};
use std::io::{Cursor, Read, Write};
use th::Result;

struct General<D>(D);

pub fn open(bytes: &[u8], format: ImageFormat) -> Result<Box<dyn Decoder + '_>> {
    let mut reader = ImageReader::with_format(Cursor::new(bytes), format);
    // The caller has a limit of its own.
    reader.no_limits();
    Ok(Box::new(General(reader.into_decoder().map_err(because)?)))
}

impl<D: ImageDecoder> Decoder for General<D> {
    fn header(&self) -> Header {
        let ((width, height), color) = (self.0.dimensions(), self.0.color_type());
        let (channels, wide) = (color.channel_count().into(), color.bytes_per_pixel() > color.channel_count());
        Header { height: height as usize, width: width as usize, channels, wide, keyed: false }
    }

    fn decode(self: Box<Self>) -> Result<Decoded> {
        let (header, Self(mut decoder)) = (self.header(), *self);
        // Faulty metadata is no reason to refuse the pixels.
        let icc_profile = decoder.icc_profile().ok().flatten().unwrap_or_default();
        let orientation = decoder.orientation().ok();
        let pixels = header.pixels(|bytes| {
            let to_shorts: fn(DynamicImage) -> Vec<u16> = match decoder.color_type() {
                ColorType::Rgb32F => |floats| floats.into_rgb16().into_raw(),
                ColorType::Rgba32F => |floats| floats.into_rgba16().into_raw(),
                _ => return decoder.read_image(bytes).map_err(because),
            };
            let shorts = to_shorts(DynamicImage::from_decoder(decoder).map_err(because)?);
            bytes.copy_from_slice(bytemuck::cast_slice(&shorts));
            Ok(())
        })?;
        Ok(Decoded::new(header, pixels, Colours { icc_profile, ..Colours::default() }, orientation))
    }
}

pub fn gif_timing(source: impl Read) -> Result<(Vec<usize>, Option<usize>)> {
    let mut options = gif::DecodeOptions::new();
    options.skip_frame_decoding(true);
    let (mut frames, mut delays) = (options.read_info(source).map_err(because)?, Vec::new());
    while let Some(frame) = frames.read_next_frame().map_err(because)? {
        delays.push(frame.delay.into());
    }
    let repeats = match frames.repeat() {
        gif::Repeat::Finite(0) => None,
        gif::Repeat::Finite(count) => Some(count.into()),
        gif::Repeat::Infinite => Some(0),
    };
    Ok((delays, repeats))
}

pub fn encode(out: &mut dyn Write, raster: &Raster, format: ImageFormat) -> Result<()> {
    let (Header { height, width, channels, .. }, mut file) = (raster.header(), Cursor::new(Vec::new()));
    let color = [ColorType::L8, ColorType::La8, ColorType::Rgb8, ColorType::Rgba8][channels - 1];
    raster.with_bytes(|bytes| {
        image::write_buffer_with_format(&mut file, bytes, width as u32, height as u32, color, format).map_err(because)
    })?;
    Ok(out.write_all(file.get_ref())?)
}
