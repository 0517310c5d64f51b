//! What HDF5's datatypes become: tensors for numbers, and strings, lists and records for the rest.

use crate::{Data, Result, buffers, ensure};
use rust_hdf5::DatatypeMessage as Datatype;
use rust_hdf5::format::messages::datatype::IeeeFormat;
use rust_hdf5::format::nbit_scaleoffset::apply_datatype_conversion;
use rust_hdf5::{ByteOrder, FloatNormalization};
use th::file::raw;
use th::{DType, Element, Tensor, invalid, with_dtype};

/// The type that stores a tensor's elements. Bfloat16 is only a memory format of floats.
pub fn datatype(dtype: DType) -> Datatype {
    match dtype {
        DType::Byte => Datatype::u8_type(),
        DType::Char => Datatype::i8_type(),
        DType::Short => Datatype::i16_type(),
        DType::Int => Datatype::i32_type(),
        DType::Long => Datatype::i64_type(),
        DType::Half => Datatype::f16_type(),
        DType::Float | DType::BFloat16 => Datatype::f32_type(),
        DType::Double => Datatype::f64_type(),
    }
}

/// A datatype whose bits are those of a tensor's elements.
#[derive(Clone, Copy)]
pub struct Number {
    pub dtype: DType,
    unsigned: bool,
}

impl Number {
    pub fn of(datatype: &Datatype) -> Option<Self> {
        let integer = |size: u32, unsigned| {
            let dtypes = [if unsigned { DType::Byte } else { DType::Char }, DType::Short, DType::Int, DType::Long];
            Some(Self { dtype: dtypes.into_iter().find(|dtype| dtype.width() == size as usize)?, unsigned })
        };
        match datatype {
            Datatype::FixedPoint { size, signed, .. } => integer(*size, !signed),
            Datatype::BitField { size, .. } => integer(*size, true),
            // NumPy's booleans, which as bytes can be masks.
            Datatype::Enum { base, members } if members.iter().map(|each| &each.name).eq(["FALSE", "TRUE"]) => {
                integer(base.element_size(), true)
            }
            Datatype::Enum { base, .. } => Self::of(base),
            other => Some(Self {
                dtype: match other.ieee_format()? {
                    IeeeFormat::Binary16 => DType::Half,
                    IeeeFormat::Binary32 => DType::Float,
                    IeeeFormat::Binary64 => DType::Double,
                },
                unsigned: false,
            }),
        }
    }

    /// A tensor of the bytes that `fill` stores, in the host's order.
    ///
    /// Torch7 gave unsigned numbers the signed type of their width, and scripts count on that. Only if one does not fit
    /// it, where Torch7 gave a negative number, is the type wider.
    pub fn tensor(self, sizes: &[usize], fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Tensor> {
        let tensor = buffers::tensor(self.dtype, if sizes.is_empty() { &[1] } else { sizes })?;
        let mut view = tensor.write()?;
        fill(with_dtype!(All, self.dtype, T => th::Result::Ok(raw::bytes_mut(raw::elements_mut::<T>(&mut view))))?)?;
        Ok(match self.dtype {
            DType::Short if self.unsigned => widened(tensor, |bits: i16| i32::from(bits as u16))?,
            DType::Int if self.unsigned => widened(tensor, |bits: i32| i64::from(bits as u32))?,
            DType::Long if self.unsigned => widened(tensor, |bits: i64| bits as u64 as f64)?,
            _ => tensor,
        })
    }
}

fn widened<T: Element, Wide: Element>(tensor: Tensor, widen: impl Fn(T) -> Wide) -> Result<Tensor> {
    let view = tensor.read()?;
    let values = raw::elements::<T>(&view);
    // With no early exit, so that it runs on vectors.
    if !values.iter().fold(false, |wrapped, &value| wrapped | (value < T::default())) {
        return Ok(tensor);
    }
    Ok(Tensor::from_values(tensor.sizes(), values.iter().copied().map(widen))?)
}

/// The type of the tensor that a dataset gives, if it gives one.
pub fn dtype(datatype: &Datatype) -> Option<DType> {
    match (datatype, Number::of(datatype)) {
        (_, Some(number)) => Some(number.dtype),
        (Datatype::FloatingPoint { .. }, _) => Some(DType::Double),
        (Datatype::Array { base, .. }, _) => dtype(base),
        _ => None,
    }
}

/// From the stored bytes of a box of elements that has these sizes, and is not empty.
pub fn decode(datatype: &Datatype, mut bytes: Vec<u8>, sizes: &[usize]) -> Result<Data> {
    let width = datatype.element_size() as usize;
    let expected = sizes.iter().try_fold(width, |total, &size| total.checked_mul(size));
    ensure!(expected == Some(bytes.len()) && !bytes.is_empty(), "damaged: the data does not match the type {datatype}");
    if datatype.scalar_byte_order() == Some(ByteOrder::BigEndian) {
        bytes.chunks_exact_mut(width).for_each(<[u8]>::reverse);
    }
    if let Some(number) = Number::of(datatype) {
        let fill = |out: &mut [u8]| {
            out.copy_from_slice(&bytes);
            Ok(())
        };
        return number.tensor(sizes, fill).map(Data::Tensor);
    }
    let elements = bytes.chunks_exact(width);
    Ok(match datatype {
        Datatype::FixedString { padding, .. } => {
            Data::nest(sizes, elements.map(|text| Data::Text(unpadded(text, *padding).into())))
        }
        Datatype::Opaque { .. } => Data::nest(sizes, elements.map(|bytes| Data::Text(bytes.into()))),
        Datatype::FloatingPoint { .. } => {
            let values = elements.map(|bits| other_float(datatype, bits)).collect::<Option<Vec<_>>>();
            let sizes = if sizes.is_empty() { &[1] } else { sizes };
            Data::Tensor(Tensor::from_values(sizes, values.ok_or_else(|| unreadable(datatype))?)?)
        }
        Datatype::Array { dims, base } => {
            let sizes: Vec<_> = sizes.iter().copied().chain(dims.iter().map(|&size| size as usize)).collect();
            decode(base, bytes, &sizes)?
        }
        Datatype::Compound { members, .. } => {
            let mut fields = Vec::new();
            for member in members {
                let (start, len) = (member.offset as usize, member.datatype.element_size() as usize);
                ensure!(start + len <= width, "damaged: the field {} lies outside its record", member.name);
                let mut column: Vec<_> = elements.clone().flat_map(|record| &record[start..][..len]).copied().collect();
                apply_datatype_conversion(&mut column, &member.datatype).map_err(rust_hdf5::Hdf5Error::from)?;
                fields.push((member.name.clone(), decode(&member.datatype, column, sizes)?));
            }
            Data::Record(fields)
        }
        _ => return Err(unreadable(datatype).into()),
    })
}

fn unreadable(datatype: &Datatype) -> th::Error {
    invalid!("cannot read elements of the type {datatype} here")
}

fn unpadded(text: &[u8], padding: u8) -> &[u8] {
    let without = |filler| text.iter().rposition(|&byte| byte != filler).map_or(0, |last| last + 1);
    &text[..match padding {
        0 => text.iter().position(|&byte| byte == 0).unwrap_or(text.len()),
        1 => without(0),
        _ => without(b' '),
    }]
}

/// A float in a layout that no tensor has, such as `long double` or bfloat16.
fn other_float(datatype: &Datatype, bytes: &[u8]) -> Option<f64> {
    let &Datatype::FloatingPoint {
        byte_order: ByteOrder::LittleEndian | ByteOrder::BigEndian,
        sign_location,
        exponent_location,
        exponent_size: exponent_size @ 1..=16,
        mantissa_location,
        mantissa_size: mantissa_size @ 1..=127,
        exponent_bias,
        normalization,
        ..
    } = datatype
    else {
        return None;
    };
    let mut bits = [0; 16];
    bits.get_mut(..bytes.len())?.copy_from_slice(bytes);
    let field = |at: u8, size: u8| Some(u128::from_le_bytes(bits).checked_shr(at.into())? & ((1 << size) - 1));
    let (exponent, mantissa) = (field(exponent_location, exponent_size)?, field(mantissa_location, mantissa_size)?);
    let implied = normalization == FloatNormalization::Implied;
    let point = mantissa_size - u8::from(!implied);
    let magnitude = if exponent == (1 << exponent_size) - 1 {
        if mantissa % (1 << point) == 0 { f64::INFINITY } else { f64::NAN }
    } else {
        let significand = (mantissa | u128::from(implied && exponent > 0) << point) as f64 / f64::from(point).exp2();
        significand * (exponent.max(1) as f64 - f64::from(exponent_bias)).exp2()
    };
    Some(if field(sign_location, 1)? == 1 { -magnitude } else { magnitude })
}
