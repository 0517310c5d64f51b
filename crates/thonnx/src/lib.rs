//! Writes a graph and its weights as an ONNX file. The Lua package `onnx` makes the graph.

pub mod messages;

use messages::{Entry, Graph, Initializer, Model, OperatorSet};
use prost::Message;
use std::path::Path;
use th::file::File;
use th::{Result, Tensor, ensure, invalid};

/// The version of the format that came with opset 17.
const IR_VERSION: i64 = 8;

/// Protobuf's parsers refuse a message of 2 GiB.
pub const MESSAGE_LIMIT: usize = i32::MAX as usize;

/// Smaller tensors stay in the model's file, since shape inference reads its operands only from there.
const LEAST_EXTERNAL_BYTES: usize = 1024;

/// External tensors start on a page, so that a runtime can map them.
const PAGE: usize = 4096;

/// `TensorProto.DataLocation.EXTERNAL`.
const EXTERNAL: i32 = 1;

/// Writes `graph`, whose initializers get their data from `weights`, in order. If that would take more than `limit`
/// bytes, the weights go to a second file, whose name ends in `.data`. Returns whether they did.
///
/// No earlier file is replaced until both are written.
pub fn save(path: &Path, opset: i64, graph: Graph, weights: &[Tensor], limit: usize) -> Result<bool> {
    let mut model = Model {
        ir_version: IR_VERSION,
        producer_name: "torch7-rs".into(),
        producer_version: env!("CARGO_PKG_VERSION").into(),
        graph,
        opset_import: vec![OperatorSet { domain: String::new(), version: opset }],
    };
    // Data also adds a tag and a length to its initializer, and lengthens the lengths around it.
    let size = model.encoded_len() + weights.iter().map(|weight| byte_len(weight) + 16).sum::<usize>();
    let mut external = (size > limit.min(MESSAGE_LIMIT)).then(|| ExternalData::beside(path)).transpose()?;
    for (initializer, weight) in model.graph.initializer.iter_mut().zip(weights) {
        match &mut external {
            Some(external) if byte_len(weight) >= LEAST_EXTERNAL_BYTES => external.append(initializer, weight)?,
            _ => initializer.raw_data = Some(bytes_of(weight)?),
        }
    }
    ensure!(model.encoded_len() <= MESSAGE_LIMIT, "the graph takes more than 2 GiB even without its large weights");

    let mut file = File::replace(path)?;
    file.write_raw(&model.encode_to_vec())?;
    file.flush()?;
    external.as_mut().map_or(Ok(()), |external| external.file.close())?;
    file.close().map(|()| external.is_some())
}

struct ExternalData {
    file: File,
    /// The file's name, without its folder.
    location: String,
    len: usize,
}

impl ExternalData {
    fn beside(model: &Path) -> Result<Self> {
        let name = model.file_name().and_then(|name| name.to_str());
        let location = format!("{}.data", name.ok_or_else(|| invalid!("{model:?} has no name in UTF-8"))?);
        Ok(Self { file: File::replace(&model.with_file_name(&location))?, location, len: 0 })
    }

    fn append(&mut self, initializer: &mut Initializer, weight: &Tensor) -> Result<()> {
        let offset = self.len.next_multiple_of(PAGE);
        self.file.write_raw(&[0; PAGE][..offset - self.len])?;
        let length = self.file.write_raw(&bytes_of(weight)?)?;
        self.len = offset + length;
        let entries =
            [("location", self.location.clone()), ("offset", offset.to_string()), ("length", length.to_string())];
        initializer.external_data = entries.map(|(key, value)| Entry { key: key.into(), value }).into();
        initializer.data_location = Some(EXTERNAL);
        Ok(())
    }
}

fn byte_len(weight: &Tensor) -> usize {
    weight.len() * weight.dtype().width()
}

/// In this machine's byte order. ONNX's is little-endian, as is that of every machine that we build for.
fn bytes_of(weight: &Tensor) -> Result<Vec<u8>> {
    const { assert!(cfg!(target_endian = "little")) };
    th::with_dtype!(Numbers, weight.dtype(), T => Ok(bytemuck::cast_slice(&weight.to_vec::<T>()?).to_vec()))
}
