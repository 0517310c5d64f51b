//! The part of Caffe's protobuf schema that holds weights. prost passes over every other field.

use prost::bytes::{Buf, BufMut, Bytes};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};

#[derive(Message)]
pub struct NetParameter {
    #[prost(message, repeated, tag = "2")]
    pub layers: Vec<V1LayerParameter>,
    #[prost(message, repeated, tag = "100")]
    pub layer: Vec<LayerParameter>,
}

#[derive(Message)]
pub struct LayerParameter {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    #[prost(message, repeated, tag = "7")]
    pub blobs: Vec<BlobProto>,
}

#[derive(Message)]
pub struct V1LayerParameter {
    #[prost(message, optional, tag = "1")]
    pub layer: Option<V0LayerParameter>,
    #[prost(bytes = "vec", tag = "4")]
    pub name: Vec<u8>,
    #[prost(message, repeated, tag = "6")]
    pub blobs: Vec<BlobProto>,
}

#[derive(Message)]
pub struct V0LayerParameter {
    #[prost(bytes = "vec", tag = "1")]
    pub name: Vec<u8>,
    #[prost(message, repeated, tag = "50")]
    pub blobs: Vec<BlobProto>,
}

impl From<V1LayerParameter> for LayerParameter {
    fn from(old: V1LayerParameter) -> Self {
        match old.layer {
            Some(V0LayerParameter { name, blobs }) => Self { name, blobs },
            None => Self { name: old.name, blobs: old.blobs },
        }
    }
}

#[derive(Message)]
pub struct BlobShape {
    #[prost(int64, repeated, tag = "1")]
    pub dim: Vec<i64>,
}

/// A repeated field of numbers that are `WIDTH` bytes wide, left in the file's memory.
#[derive(Debug, Default)]
pub struct Numbers<const WIDTH: usize> {
    runs: Vec<Bytes>,
}

impl<const WIDTH: usize> Numbers<WIDTH> {
    pub fn runs(&self) -> impl Iterator<Item = &[[u8; WIDTH]]> {
        self.runs.iter().map(|run| run.as_chunks().0)
    }

    pub fn count(&self) -> usize {
        self.runs().map(<[_]>::len).sum()
    }

    /// Takes a packed run or a single number, as a protobuf reader must.
    fn merge(&mut self, wire: WireType, buf: &mut impl Buf, context: DecodeContext) -> Result<(), DecodeError> {
        let mut run = Bytes::new();
        if wire == WireType::LengthDelimited {
            encoding::bytes::merge(wire, &mut run, buf, context)?;
        } else if WIDTH == 4 {
            let mut bits = 0;
            encoding::fixed32::merge(wire, &mut bits, buf, context)?;
            run = Bytes::copy_from_slice(&bits.to_le_bytes());
        } else {
            let mut bits = 0;
            encoding::fixed64::merge(wire, &mut bits, buf, context)?;
            run = Bytes::copy_from_slice(&bits.to_le_bytes());
        }
        self.runs.push(run);
        Ok(())
    }
}

/// Not derived, since that would decode the numbers one by one into a second copy of the model.
#[derive(Debug, Default)]
pub struct BlobProto {
    /// `num`, `channels`, `height` and `width`, which files had before `shape`.
    pub legacy_shape: Option<[i32; 4]>,
    pub shape: Option<BlobShape>,
    pub data: Numbers<4>,
    pub double_data: Numbers<8>,
}

impl Message for BlobProto {
    fn merge_field(
        &mut self,
        tag: u32,
        wire: WireType,
        buf: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        match tag {
            1..=4 => {
                let size = &mut self.legacy_shape.get_or_insert_default()[tag as usize - 1];
                encoding::int32::merge(wire, size, buf, context)
            }
            5 => self.data.merge(wire, buf, context),
            7 => encoding::message::merge(wire, self.shape.get_or_insert_default(), buf, context),
            8 => self.double_data.merge(wire, buf, context),
            _ => encoding::skip_field(wire, tag, buf, context),
        }
    }

    fn clear(&mut self) {
        *self = Self::default();
    }

    fn encode_raw(&self, _: &mut impl BufMut) {
        unreachable!("models are only read")
    }

    fn encoded_len(&self) -> usize {
        unreachable!("models are only read")
    }
}
