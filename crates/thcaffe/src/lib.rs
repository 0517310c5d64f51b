//! Reads the weights of a `.caffemodel`, in any of Caffe's three layouts.
//!
//! The file is mapped, and each number is copied once, into its tensor.

mod proto;

use memmap2::Mmap;
use prost::{Message, bytes::Bytes};
use proto::{BlobProto, LayerParameter, NetParameter, Numbers};
use std::{fs::File, path::Path};
use th::{DType, Element, Result, Tensor, cpu, ensure, invalid, with_dtype};

pub struct Layer {
    pub name: Vec<u8>,
    pub blobs: Vec<Tensor>,
}

/// The layers in order, with their weights as host tensors of a float type.
pub fn read(path: &Path, dtype: DType) -> Result<Vec<Layer>> {
    let shown = path.display();
    let bytes = map(path).map_err(|cause| invalid!("cannot read {shown}: {cause}"))?;
    let net = NetParameter::decode(bytes)
        .map_err(|cause| invalid!("{shown} is cut short, damaged, or not a caffemodel ({cause})"))?;
    let layers = net.layers.into_iter().map(LayerParameter::from).chain(net.layer);
    let convert = |LayerParameter { name, blobs }| {
        let tensors = blobs.iter().map(|blob| {
            let sizes = sizes(blob)
                .map_err(|cause| invalid!("{shown} is damaged: layer '{}' has {cause}", name.escape_ascii()))?;
            tensor(blob, &sizes, dtype)
        });
        Ok(Layer { blobs: tensors.collect::<Result<_>>()?, name })
    };
    layers.map(convert).collect()
}

#[allow(unsafe_code)]
fn map(path: &Path) -> std::io::Result<Bytes> {
    let file = File::open(path)?;
    if file.metadata()?.is_dir() {
        return Err(std::io::ErrorKind::IsADirectory.into());
    }
    // SAFETY: the mapping lives only while `read` runs, and as with any mapped file, nobody may change it meanwhile.
    Ok(Bytes::from_owner(unsafe { Mmap::map(&file) }?))
}

/// Checked against the numbers that are there, so a damaged shape allocates nothing. A scalar has the size 1.
fn sizes(blob: &BlobProto) -> Result<Vec<usize>> {
    let dims: Vec<i64> = match (&blob.legacy_shape, &blob.shape) {
        (Some(legacy), _) => legacy.map(i64::from).into(),
        (None, Some(shape)) if !shape.dim.is_empty() => shape.dim.clone(),
        _ => vec![1],
    };
    ensure!(dims.len() <= 32, "a blob of {} axes", dims.len());
    let count = blob.data.count() + blob.double_data.count();
    let product = dims.iter().try_fold(1usize, |product, &size| product.checked_mul(size.try_into().ok()?));
    ensure!(product == Some(count) && count > 0, "{count} numbers in a blob of shape {dims:?}");
    Ok(dims.into_iter().map(|size| size as usize).collect())
}

fn tensor(blob: &BlobProto, sizes: &[usize], dtype: DType) -> Result<Tensor> {
    fn fill<T: Element, const WIDTH: usize>(
        mut cells: &[std::cell::Cell<T>],
        numbers: &Numbers<WIDTH>,
        decode: impl Fn([u8; WIDTH]) -> f64,
    ) {
        for run in numbers.runs() {
            cells.iter().zip(run).for_each(|(cell, &bytes)| cell.set(T::from_f64(decode(bytes))));
            cells = &cells[run.len()..];
        }
    }
    let tensor = Tensor::new(dtype, cpu::HOST, sizes)?;
    let view = tensor.write()?;
    with_dtype!(Floats, dtype, T => {
        let (floats, doubles) = view.cells::<T>().split_at(blob.data.count());
        fill(floats, &blob.data, |bytes| f32::from_le_bytes(bytes).into());
        fill(doubles, &blob.double_data, f64::from_le_bytes);
        Ok(())
    })?;
    Ok(tensor)
}
