//! What scaling and warping share: the filters, and the arithmetic that each element type gets.

use th::{DType, Float, Result, Tensor, cpu, invalid, ops};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interpolation {
    Nearest,
    Linear,
    Cubic,
    Lanczos,
}

impl Interpolation {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "simple" => Ok(Self::Nearest),
            "bilinear" => Ok(Self::Linear),
            "bicubic" => Ok(Self::Cubic),
            "lanczos" => Ok(Self::Lanczos),
            _ => {
                Err(invalid!("unknown mode '{name}', expected 'simple', 'bilinear', 'bicubic' or, to warp, 'lanczos'"))
            }
        }
    }
}

/// The weights of four samples in a row, for the Catmull-Rom curve at `t` between the middle two.
pub fn catmull_rom(t: f64) -> [f64; 4] {
    let u = 1.0 - t;
    [-0.5 * t * u * u, 1.0 + t * t * (1.5 * t - 2.5), 1.0 + u * u * (1.5 * u - 2.5), -0.5 * u * t * t]
}

/// A picture's elements, contiguous on the host, in the type that they are mixed in.
pub fn working_copy(picture: &Tensor) -> Result<Tensor> {
    let dtype =
        if matches!(picture.dtype(), DType::Int | DType::Long | DType::Double) { DType::Double } else { DType::Float };
    contiguous_as(picture, dtype)
}

/// The picture itself if it is contiguous, of this type and on the host; or else such a copy.
pub fn contiguous_as(picture: &Tensor, dtype: DType) -> Result<Tensor> {
    let ready = picture.is_contiguous() && picture.kind() == th::Kind::host(dtype);
    if ready { Ok(picture.clone()) } else { picture.converted(dtype, cpu::HOST) }
}

/// Has `fill` write a contiguous tensor of the kind of `input`, which ends up in `out`. That is `out` itself if it can be.
pub fn produce(out: &Tensor, input: &Tensor, fill: impl FnOnce(&Tensor) -> Result<()>) -> Result<()> {
    if out.is_contiguous() && out.kind() == input.kind() && !out.shares_storage(input) {
        return fill(out);
    }
    let result = input.sibling(out.sizes())?;
    fill(&result)?;
    ops::copy(out, &result)
}

/// A mixed value as a picture of `dtype` will hold it. Bytes round and saturate.
#[inline]
pub fn quantize<T: Float>(value: T, dtype: DType) -> T {
    match dtype {
        DType::Byte => T::from_i64(i64::from((value + T::from_f64(0.5)).to_f64() as u8)),
        DType::Half | DType::Float | DType::Double => value,
        _ => value.trunc(),
    }
}
