//! The native part of the `image` package.

use signature::{Library, Output, args::*, define, library};
use std::sync::LazyLock;
use th::{DType, Family, Kind, Result, Tensor, ensure, invalid};
use thimage::codec::{self, Colours, Format, Raster};
use thimage::{Conversion, Flow, Interpolation, Polar};

pub static FUNCTIONS: LazyLock<Library> = library!(define);

fn define(library: &mut Library) {
    define! { library, Family::All;
        "load"(path: Path, class: &str, limit: f64) => codec::load(path, element_of(class)?, limit);
        "decompress"(bytes: Mask, class: &str, limit: f64) =>
            codec::decode(&bytes.to_vec()?, element_of(class)?, limit);
        "getSize"(path: Path) => Tensor::from_values(&[3], codec::measure(path)?.map(|size| size as i64));
        "save"(path: Path, picture: Mask, format: &str) =>
            codec::save(path, &codec::interleave(picture)?, format_named(format, None, true)?);
        "compress"(picture: Mask, format: &str, quality: Option<i64>) => {
            let mut bytes = Vec::new();
            codec::encode(&mut bytes, &codec::interleave(picture)?, format_named(format, quality, true)?)?;
            Tensor::from_values(&[bytes.len()], bytes)
        };

        "loadRaster"(path: Path, limit: f64) => codec::load_raster(path, limit).map(|raster| Output::Record(vec![
            ("pixels", raster.pixels().clone().into()),
            ("profile", Output::Text(raster.colours.icc_profile)),
            ("pngChunks", Output::Text(raster.colours.png_chunks)),
        ]));
        "saveRaster"(
            path: Path, pixels: AnyTensor, profile: Bytes, png_chunks: Bytes,
            format: &str, subsampled: bool, quality: Option<i64>,
        ) => {
            let colours = Colours { icc_profile: profile.into(), png_chunks: png_chunks.into() };
            codec::save(path, &Raster::new(pixels, colours)?, format_named(format, quality, subsampled)?)
        };
        "gifTiming"(path: Path) => codec::gif_timing(path);

        "scale"(out: Mut, source: In, mode: &str = "bilinear") =>
            thimage::scale(out, source, Interpolation::named(mode)?);
        "flip"(out: Out, source: In, dim: Position) => thimage::flip(out, source, dim);
        "warp"(
            out: Out, source: In, field: AnyTensor,
            mode: &str = "bilinear", relative: bool = true, border: &str = "clamp", padding: Option<f64>,
        ) => {
            let flow = Flow { field, relative, padding: padding_for(border, padding)? };
            thimage::warp(out, source, &flow, Interpolation::named(mode)?)
        };
        "rotate"(out: Out, source: In, radians: f64, mode: &str = "simple") =>
            thimage::rotate(out, source, radians, Interpolation::named(mode)?);
        "polar"(out: Mut, source: In, logarithmic: bool, full: bool, mode: &str = "simple") =>
            Polar { logarithmic, full }.unwind(out, source, Interpolation::named(mode)?);
        "convert"(out: Out, source: In, name: &str) => Conversion::named(name)?.apply(out, source);
    }
}

fn element_of(class: &str) -> Result<DType> {
    Kind::of_tensor_class(class).map(|kind| kind.dtype).ok_or_else(|| invalid!("'{class}' is not a tensor class"))
}

fn format_named(name: &str, quality: Option<i64>, subsampled: bool) -> Result<Format> {
    if let Some(quality) = quality {
        ensure!((0..=100).contains(&quality), "expected a quality from 0 to 100, got {quality}");
    }
    let quality = quality.map(|quality| quality as u8);
    match name {
        "png" => Ok(Format::Png),
        "jpeg" => Ok(Format::Jpeg { quality: quality.unwrap_or(75), subsampled }),
        "webp" => Ok(Format::WebP { quality }),
        "pnm" => Ok(Format::Pnm),
        "bmp" => Ok(Format::Bmp),
        "tiff" => Ok(Format::Tiff),
        "gif" => Ok(Format::Gif),
        _ => Err(invalid!("unknown format '{name}'")),
    }
}

fn padding_for(border: &str, padding: Option<f64>) -> Result<Option<f64>> {
    ensure!(matches!(border, "clamp" | "pad"), "unknown border '{border}', expected 'clamp' or 'pad'");
    ensure!(border == "pad" || padding.is_none(), "a padding value needs the border 'pad'");
    Ok((border == "pad").then(|| padding.unwrap_or(0.0)))
}
