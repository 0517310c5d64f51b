//! The colour spaces that are not linear: HSV, HSL and CIE Lab. Hues run from 0 to 1, like every channel but Lab's.

use crate::sampling::{produce, quantize, working_copy};
use th::cpu::threads;
use th::{DType, Float, Result, Tensor, View, ViewMut, ensure, invalid, with_dtype};

type Pixel = [f64; 3];

#[derive(Clone, Copy)]
pub struct Conversion {
    formula: fn(Pixel) -> Pixel,
    fits_bytes: bool,
}

impl Conversion {
    pub fn named(name: &str) -> Result<Self> {
        let formula = match name {
            "rgb2hsv" => rgb_to_hsv,
            "hsv2rgb" => hsv_to_rgb,
            "rgb2hsl" => rgb_to_hsl,
            "hsl2rgb" => hsl_to_rgb,
            "rgb2lab" => rgb_to_lab,
            "lab2rgb" => lab_to_rgb,
            _ => return Err(invalid!("unknown conversion '{name}'")),
        };
        Ok(Self { formula, fits_bytes: !name.contains("lab") })
    }

    /// Converts a picture of three channels. `out` may be `source`.
    pub fn apply(self, out: &mut Tensor, source: &Tensor) -> Result<()> {
        let (dtype, sizes) = (source.dtype(), source.sizes());
        ensure!(matches!(sizes, [3, _, _]), "expected a tensor of 3 x height x width, got {}", source.shape());
        ensure!(self.fits_bytes || dtype != DType::Byte, "Lab's values do not fit in bytes: use floats");
        let input = working_copy(source)?;
        out.resize_on(source.device()?, sizes)?;
        produce(out, &input, |result| {
            with_dtype!(Floats, input.dtype(), T => {
                self.each_pixel::<T>(&result.write()?, &input.read()?, dtype);
                Ok(())
            })
        })
    }

    fn each_pixel<T: Float>(self, output: &ViewMut, input: &View, dtype: DType) {
        let (area, white) = (input.len() / 3, T::from_i64(if dtype == DType::Byte { 255 } else { 1 }));
        threads::split(area, 32, &|pixels| {
            let (input, output) = (input.cells::<T>(), output.cells::<T>());
            for pixel in pixels {
                let cells = [pixel, area + pixel, 2 * area + pixel];
                let converted = (self.formula)(cells.map(|at| (input[at].get() / white).to_f64()));
                for (at, value) in cells.into_iter().zip(converted) {
                    output[at].set(quantize(T::from_f64(value) * white, dtype));
                }
            }
        });
    }
}

/// The hue, the brightest channel, and its distance from the darkest.
fn hue_top_chroma([red, green, blue]: Pixel) -> Pixel {
    let top = red.max(green).max(blue);
    let chroma = top - red.min(green).min(blue);
    let sixths = match top {
        _ if chroma == 0.0 => 0.0,
        _ if top == red => (green - blue) / chroma + if green < blue { 6.0 } else { 0.0 },
        _ if top == green => (blue - red) / chroma + 2.0,
        _ => (red - green) / chroma + 4.0,
    };
    [sixths / 6.0, top, chroma]
}

/// The inverse of [`hue_top_chroma`]: a channel fades as the hue turns away from its own.
fn from_hue(hue: f64, top: f64, chroma: f64) -> Pixel {
    let sixths = 6.0 * (hue - hue.floor());
    [0.0, 2.0, 4.0].map(|own: f64| {
        let turn = (sixths - own).abs();
        top - chroma * (turn.min(6.0 - turn) - 1.0).clamp(0.0, 1.0)
    })
}

fn share(part: f64, whole: f64) -> f64 {
    if part == 0.0 || whole == 0.0 { 0.0 } else { part / whole }
}

fn rgb_to_hsv(rgb: Pixel) -> Pixel {
    let [hue, top, chroma] = hue_top_chroma(rgb);
    [hue, share(chroma, top), top]
}

fn hsv_to_rgb([hue, saturation, value]: Pixel) -> Pixel {
    from_hue(hue, value, saturation * value)
}

/// The most chroma that a lightness leaves room for.
fn room(lightness: f64) -> f64 {
    2.0 * lightness.min(1.0 - lightness)
}

fn rgb_to_hsl(rgb: Pixel) -> Pixel {
    let [hue, top, chroma] = hue_top_chroma(rgb);
    let lightness = top - chroma / 2.0;
    [hue, share(chroma, room(lightness)), lightness]
}

fn hsl_to_rgb([hue, saturation, lightness]: Pixel) -> Pixel {
    let chroma = saturation * room(lightness);
    from_hue(hue, lightness + chroma / 2.0, chroma)
}

// Between linear sRGB and XYZ. The two are inverses to about 1e-4 only, and are the ones that Torch7 used.
const TO_XYZ: [Pixel; 3] =
    [[0.412453, 0.35758, 0.180423], [0.212671, 0.71516, 0.072169], [0.019334, 0.119193, 0.950227]];
const TO_RGB: [Pixel; 3] =
    [[3.2404542, -1.5371385, -0.4985314], [-0.969266, 1.8760108, 0.041556], [0.0556434, -0.2040259, 1.0572252]];
const D65: Pixel = [0.950456, 1.0, 1.088754];

/// Lab's response is a cube root, which below this value goes on as its tangent.
const KNEE: f64 = 6.0 / 29.0;
const SLOPE: f64 = 1.0 / (3.0 * KNEE * KNEE);
const BLACK: f64 = 16.0 / 116.0;

fn times(matrix: [Pixel; 3], [a, b, c]: Pixel) -> Pixel {
    matrix.map(|row| row[0] * a + row[1] * b + row[2] * c)
}

fn rgb_to_lab(rgb: Pixel) -> Pixel {
    let xyz = times(TO_XYZ, rgb.map(|v| if v <= 0.04045 { v / 12.92 } else { ((v + 0.055) / 1.055).powf(2.4) }));
    let response = |t: f64| if t > KNEE.powi(3) { t.cbrt() } else { SLOPE * t + BLACK };
    let [x, y, z] = std::array::from_fn(|axis| response(xyz[axis] / D65[axis]));
    [116.0 * (y - BLACK), 500.0 * (x - y), 200.0 * (y - z)]
}

fn lab_to_rgb([lightness, a, b]: Pixel) -> Pixel {
    let y = lightness / 116.0 + BLACK;
    let stimuli = [y + a / 500.0, y, y - b / 200.0].map(|f| if f > KNEE { f.powi(3) } else { (f - BLACK) / SLOPE });
    let linear = times(TO_RGB, std::array::from_fn(|axis| stimuli[axis] * D65[axis]));
    linear.map(|v| if v <= 0.0031308 { 12.92 * v } else { 1.055 * v.powf(1.0 / 2.4) - 0.055 })
}
