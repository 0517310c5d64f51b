//! Creating groups and datasets, and appending to datasets along their first dimension.

use crate::read::{Member, member};
use crate::store::Store;
use crate::{File, Result, elements, ensure};
use rust_hdf5::{DatatypeMessage as Datatype, FilterPipeline, H5Dataset};
use std::borrow::Cow;
use th::file::raw;
use th::{DType, Shape, Tensor, invalid, with_dtype};

/// The size of a chunk that the script has not chosen.
const CHUNK_BYTES: u64 = 64 << 10;

pub enum Source<'a> {
    Tensor(&'a Tensor),
    Text(&'a [u8]),
    Texts(Vec<&'a [u8]>),
}

#[derive(Clone, Copy)]
pub struct Options<'a> {
    /// Empty if the script has not chosen any.
    pub chunk: &'a [usize],
    pub deflate: Option<u32>,
}

impl File {
    /// With any groups above it. One that exists is left alone.
    pub fn create_group(self, path: &str) -> th::Result<()> {
        self.writing(path, |store| create_groups(store, path))
    }

    pub fn write(self, path: &str, source: &Source, options: Options) -> th::Result<()> {
        self.writing(path, |store| {
            ensure!(member(store, path)?.is_none(), "it exists already");
            Target { store, path, options, growing: false }.create(source)
        })
    }

    /// The options serve if the dataset has to be created.
    pub fn append(self, path: &str, source: &Source, options: Options) -> th::Result<()> {
        self.writing(path, |store| match (member(store, path)?, source) {
            (None, _) => Target { store, path, options, growing: true }.create(source),
            (Some(Member::Group), _) => Err(invalid!("it is a group").into()),
            (_, Source::Tensor(tensor)) => append(&*store.dataset(path)?, tensor),
            (_, Source::Text(text)) => append_strings(&*store.dataset(path)?, &[text]),
            (_, Source::Texts(texts)) => append_strings(&*store.dataset(path)?, texts),
        })
    }
}

fn create_groups(store: &Store, path: &str) -> Result<()> {
    let ends = path.match_indices('/').map(|(at, _)| at).chain([path.len()]);
    for group in ends.filter(|&end| end > 1).map(|end| &path[..end]) {
        match member(store, group)? {
            None => drop(store.file()?.create_group(group)?),
            Some(member) => ensure!(member == Member::Group, "{group} is a dataset"),
        }
    }
    Ok(())
}

/// A dataset that does not exist yet.
struct Target<'a> {
    store: &'a Store,
    path: &'a str,
    options: Options<'a>,
    growing: bool,
}

impl Target<'_> {
    fn create(&self, source: &Source) -> Result<()> {
        match source {
            Source::Tensor(tensor) if tensor.is_empty() => {
                self.dataset(elements::datatype(tensor.dtype()), &[0]).map(drop)
            }
            Source::Tensor(tensor) => {
                let view = tensor.on_host()?.contiguous()?.read()?;
                let bytes = with_dtype!(All, view.dtype(), T => th::Result::Ok(raw::bytes(raw::elements::<T>(&view))))?;
                self.fill(elements::datatype(view.dtype()), &dims(tensor.sizes()), bytes)
            }
            Source::Text(text) => self.strings(&[text], if self.growing { &[1] } else { &[] }),
            Source::Texts(texts) => self.strings(texts, &[texts.len() as u64]),
        }
    }

    /// Text is stored as h5py stores its own. Other bytes are padded to one length, as NumPy's are.
    fn strings(&self, texts: &[&[u8]], shape: &[u64]) -> Result<()> {
        let Ok(strings) = as_text(texts) else {
            ensure!(!texts.iter().any(|text| text.ends_with(&[0])), "HDF5's strings cannot end in a zero byte");
            let size = texts.iter().map(|text| text.len()).max().unwrap_or_default();
            let mut bytes = th::reserved(size.saturating_mul(texts.len()))?;
            bytes.extend(texts.iter().flat_map(|text| text.iter().copied().chain(std::iter::repeat(0)).take(size)));
            return self.fill(Datatype::FixedString { size: size as u32, padding: 1, charset: 0 }, shape, &bytes);
        };
        let (chunk, file) = (self.prepare(shape, size_of::<u128>() as u64)?, self.store.file()?);
        let Some(chunk) = chunk else { return Ok(file.write_vlen_strings_nd(self.path, &strings, shape).map(drop)?) };
        let pipeline = self.options.deflate.map(FilterPipeline::deflate);
        append_strings(&file.create_appendable_vlen_dataset(self.path, chunk[0], pipeline)?, texts)
    }

    fn fill(&self, datatype: Datatype, shape: &[u64], bytes: &[u8]) -> Result<()> {
        Ok(self.dataset(datatype, shape)?.write_raw_bytes(bytes)?)
    }

    fn dataset(&self, datatype: Datatype, shape: &[u64]) -> Result<H5Dataset> {
        let chunk = self.prepare(shape, datatype.element_size().into())?;
        let mut builder = self.store.file()?.new_dataset::<u8>().datatype(datatype);
        builder = if shape.is_empty() { builder.scalar() } else { builder.shape(shape) };
        if let Some(chunk) = chunk {
            let limits: Vec<_> = shape.iter().enumerate().map(|(dim, &size)| (dim > 0).then_some(size)).collect();
            builder = builder.chunk(&chunk).max_shape(&limits);
            if let Some(level) = self.options.deflate {
                builder = builder.deflate(level);
            }
        }
        Ok(builder.create(self.path)?)
    }

    /// Checks the options, and then creates the groups above. Gives the size of a chunk, if there are to be chunks.
    fn prepare(&self, shape: &[u64], width: u64) -> Result<Option<Vec<u64>>> {
        let Options { chunk, deflate } = self.options;
        let chunk = if shape.is_empty() || chunk.is_empty() && deflate.is_none() && !self.growing {
            None
        } else if chunk.is_empty() || shape == [0] {
            Some(default_chunk(shape, width))
        } else {
            ensure!(
                chunk.len() == shape.len(),
                "the chunks have {} dimensions, and the data {}",
                chunk.len(),
                shape.len()
            );
            Some(dims(chunk).into_iter().zip(shape).map(|(wanted, &size)| wanted.min(size)).collect())
        };
        create_groups(self.store, self.path.rsplit_once('/').unwrap_or_default().0)?;
        Ok(chunk)
    }
}

/// Whole rows, as far as they fit, since those are what loaders read and what is appended.
fn default_chunk(shape: &[u64], width: u64) -> Vec<u64> {
    let (mut chunk, mut room) = (shape.to_vec(), (CHUNK_BYTES / width).max(1));
    for size in chunk[1..].iter_mut().rev() {
        *size = room.min(*size);
        room /= *size;
    }
    chunk[0] = room;
    chunk
}

fn dims(sizes: &[usize]) -> Vec<u64> {
    sizes.iter().map(|&size| size as u64).collect()
}

fn as_text<'a>(texts: &[&'a [u8]]) -> Result<Vec<&'a str>> {
    let text = |bytes| str::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let strings = texts.iter().copied().map(text).collect::<Option<_>>();
    Ok(strings.ok_or_else(|| invalid!("only UTF-8 text with no zero byte can be appended"))?)
}

fn append(dataset: &H5Dataset, tensor: &Tensor) -> Result<()> {
    if tensor.is_empty() {
        return Ok(());
    }
    // The library converts from any type but half.
    let tensor = match tensor.dtype() {
        DType::Half => Cow::Owned(tensor.converted(DType::Float, th::cpu::HOST)?),
        _ => Cow::Borrowed(tensor),
    };
    let view = tensor.on_host()?.contiguous()?.read()?;
    grow(dataset, tensor.sizes(), |start, count| {
        Ok(
            with_dtype!(Numbers, view.dtype(), T => th::Result::Ok(dataset.write_slice(start, count, raw::elements::<T>(&view))))??,
        )
    })
}

fn append_strings(dataset: &H5Dataset, texts: &[&[u8]]) -> Result<()> {
    let strings = as_text(texts)?;
    grow(dataset, &[strings.len()], |start, _| Ok(dataset.write_vlen_strings_slice(start[0], &strings)?))
}

/// Makes room for `write`, which gets the start and the size of the new part. If that fails, the room is taken back.
fn grow(dataset: &H5Dataset, sizes: &[usize], write: impl FnOnce(&[u64], &[u64]) -> Result<()>) -> Result<()> {
    let (shape, count) = (dataset.shape()?, dims(sizes));
    let stored: Vec<_> = shape.iter().map(|&size| size as usize).collect();
    ensure!(shape.get(1..) == count.get(1..), "cannot append {} to {}", Shape(sizes), Shape(&stored));
    ensure!(dataset.is_chunked(), "it cannot grow: write it with options that have setChunked");
    let (mut start, mut grown) = (vec![0; shape.len()], shape.clone());
    (start[0], grown[0]) = (shape[0], shape[0].saturating_add(count[0]));
    dataset.set_extent(&grown)?;
    write(&start, &count).inspect_err(|_| _ = dataset.set_extent(&shape))
}
