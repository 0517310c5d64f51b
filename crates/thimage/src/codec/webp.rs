//! Writing WebP, by libwebp.
#![allow(unsafe_code)]

use super::{Header, Raster};
use libwebp_sys::*;
use std::io::Write;
use std::{mem, slice};
use th::{Result, ensure, invalid};

const LONGEST_SIDE: usize = WEBP_MAX_DIMENSION as usize;

/// From 0 to 9. The library's default of 6 takes several times as long, for a few percent.
const LOSSLESS_EFFORT: i32 = 1;

/// The raster has 3 or 4 channels.
pub fn encode(out: &mut dyn Write, raster: &Raster, quality: Option<u8>) -> Result<()> {
    let header @ Header { height, width, channels, .. } = raster.header();
    ensure!(height.max(width) <= LONGEST_SIDE, "a WebP's sides are at most {LONGEST_SIDE}, got {width}x{height}");
    let mut config = WebPConfig::new().expect("the library was built with its bindings");
    let mut picture = WebPPicture::new().expect("the library was built with its bindings");
    (picture.width, picture.height, picture.use_argb) = (width as i32, height as i32, quality.is_none().into());
    let import = if channels == 3 { WebPPictureImportRGB } else { WebPPictureImportRGBA };

    // SAFETY: `bytes` holds the picture's rows at this stride, and what the library allocates is freed once, after use.
    raster.with_bytes(|bytes| unsafe {
        match quality {
            Some(quality) => config.quality = quality.into(),
            None => {
                WebPConfigLosslessPreset(&mut config, LOSSLESS_EFFORT);
                // Or invisible pixels would lose their colours.
                config.exact = 1;
            }
        }
        let mut file = mem::zeroed();
        WebPMemoryWriterInit(&mut file);
        picture.writer = Some(WebPMemoryWrite);
        picture.custom_ptr = (&raw mut file).cast();
        let encoded = import(&mut picture, bytes.as_ptr(), header.row_bytes() as i32) != 0
            && WebPEncode(&config, &mut picture) != 0;
        WebPPictureFree(&mut picture);
        let outcome = match encoded {
            true => write(out, slice::from_raw_parts(file.mem, file.size), raster.profile()),
            false => Err(invalid!("libwebp failed with {:?}", picture.error_code)),
        };
        WebPMemoryWriterClear(&mut file);
        outcome
    })
}

fn write(out: &mut dyn Write, file: &[u8], profile: Option<&[u8]>) -> Result<()> {
    let Some(profile) = profile else { return Ok(out.write_all(file)?) };
    let data = |bytes: &[u8]| WebPData { bytes: bytes.as_ptr(), size: bytes.len() };
    let (mux, mut whole, ok) = (WebPMuxNew(), WebPData::default(), WebPMuxError::WEBP_MUX_OK);
    // SAFETY: the calls refuse a null mux, both slices outlive it, and `whole` is read only if it was assembled.
    unsafe {
        let assembled = WebPMuxSetImage(mux, &data(file), 0) == ok
            && WebPMuxSetChunk(mux, c"ICCP".as_ptr(), &data(profile), 0) == ok
            && WebPMuxAssemble(mux, &mut whole) == ok;
        let written = assembled.then(|| out.write_all(slice::from_raw_parts(whole.bytes, whole.size)));
        WebPMuxDelete(mux);
        WebPDataClear(&mut whole);
        Ok(written.ok_or_else(|| invalid!("libwebp could not add the colour profile"))??)
    }
}
