//! Reading groups and datasets.

use crate::elements::{self, Number};
use crate::region::Region;
use crate::store::Store;
use crate::{File, Result};
use rust_hdf5::swmr::SwmrFileReader;
use rust_hdf5::{DatatypeMessage as Datatype, FileLocking, H5Dataset, H5Type, Hdf5Error};
use std::sync::Mutex;
use th::cpu::threads;
use th::{DType, Kind, Tensor, invalid, lock};

/// The least that is worth waking a thread to read.
const BYTES_PER_THREAD: usize = 256 << 10;

pub enum Data {
    Tensor(Tensor),
    Text(Vec<u8>),
    List(Vec<Data>),
    /// The fields of a compound type, each for all the elements.
    Record(Vec<(String, Data)>),
}

impl Data {
    /// Lists within lists, a level for each size.
    pub(crate) fn nest(sizes: &[usize], mut items: impl Iterator<Item = Self>) -> Self {
        fn level(sizes: &[usize], items: &mut dyn Iterator<Item = Data>) -> Option<Data> {
            let Some((&size, inner)) = sizes.split_first() else { return items.next() };
            Some(Data::List((0..size).map_while(|_| level(inner, items)).collect()))
        }
        level(sizes, &mut items).unwrap_or(Self::List(Vec::new()))
    }

    fn empty(datatype: &Datatype) -> Self {
        elements::dtype(datatype).map_or(Self::List(Vec::new()), |dtype| Self::Tensor(Tensor::empty(Kind::host(dtype))))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Member {
    Group,
    Dataset,
}

impl File {
    /// What is at a path, if anything.
    pub fn member(self, path: &str) -> th::Result<Option<Member>> {
        self.reading(path, |store| member(store, path))
    }

    /// The names of a group's links, less those of named datatypes.
    pub fn names(self, path: &str) -> th::Result<Vec<String>> {
        self.reading(path, |store| {
            let group = store.file()?.root_group().group(path)?;
            let (mut names, datatypes) = (group.link_names()?, group.named_datatype_names()?);
            names.retain(|name| !datatypes.contains(name));
            Ok(names)
        })
    }

    pub fn shape(self, path: &str) -> th::Result<Vec<u64>> {
        self.reading(path, |store| Ok(store.dataset(path)?.shape()?))
    }

    pub fn dtype(self, path: &str) -> th::Result<DType> {
        self.reading(path, |store| {
            let datatype = store.dataset(path)?.datatype()?;
            Ok(elements::dtype(&datatype).ok_or_else(|| invalid!("no tensor holds the type {datatype}"))?)
        })
    }

    /// A whole dataset, or the part [within](Region::within) some bounds.
    pub fn read(self, path: &str, bounds: Option<&[f64]>) -> th::Result<Data> {
        self.reading(path, |store| {
            let dataset = store.dataset(path)?;
            let region = match bounds {
                Some(bounds) => Region::within(dataset.shape()?, bounds)?,
                None => Region::whole(dataset.shape()?),
            };
            Selection { store, path, dataset: &dataset, region }.read()
        })
    }
}

pub(crate) fn member(store: &Store, path: &str) -> Result<Option<Member>> {
    use crate::Error::Library;
    let Err(error) = store.dataset(path) else { return Ok(Some(Member::Dataset)) };
    match (store.file()?.root_group().group(path), error) {
        (Ok(_), _) => Ok(Some(Member::Group)),
        (_, Library(Hdf5Error::NotFound(_) | Hdf5Error::DanglingLink { .. })) => Ok(None),
        (_, error) => Err(error),
    }
}

struct Selection<'a> {
    store: &'a Store,
    path: &'a str,
    dataset: &'a H5Dataset,
    region: Region,
}

impl Selection<'_> {
    fn read(&self) -> Result<Data> {
        let (datatype, sizes) = (self.dataset.datatype()?, self.region.sizes());
        if self.region.is_empty() || self.dataset.is_null() {
            return Ok(Data::empty(&datatype));
        }
        if let Some(number) = Number::of(&datatype) {
            let fill = |bytes: &mut [u8]| match number.dtype.width() {
                1 => self.fill::<u8>(bytes),
                2 => self.fill::<u16>(bytes),
                4 => self.fill::<u32>(bytes),
                _ => self.fill::<u64>(bytes),
            };
            return number.tensor(&sizes, fill).map(Data::Tensor);
        }
        let items: Vec<_> = match &datatype {
            Datatype::VarLenString { .. } => self.strings()?.into_iter().map(Data::Text).collect(),
            Datatype::VarLenSequence { base } => {
                let decode = |bytes: Vec<u8>| match bytes.len().checked_div(base.element_size() as usize) {
                    None | Some(0) => Ok(Data::empty(base)),
                    Some(len) => elements::decode(base, bytes, &[len]),
                };
                self.sequences()?.into_iter().map(decode).collect::<Result<_>>()?
            }
            Datatype::Reference { .. } => {
                let references = self.region.crop(self.dataset.read_references()?, 1)?;
                references.iter().map(|reference| Data::Text(reference.path().unwrap_or_default().into())).collect()
            }
            _ => return elements::decode(&datatype, self.bytes()?, &sizes),
        };
        Ok(Data::nest(&sizes, items.into_iter()))
    }

    /// Straight into a tensor's memory, as words that the library puts in the host's order. Threads share the rows,
    /// unless those lie in chunks, which two of them would then decode.
    fn fill<T: H5Type + bytemuck::Pod + Send>(&self, bytes: &mut [u8]) -> Result<()> {
        let parts = (bytes.len() / BYTES_PER_THREAD).min(threads::count());
        let (words, Region { start, count, .. }) = (bytemuck::cast_slice_mut::<u8, T>(bytes), &self.region);
        if parts < 2 || self.dataset.is_chunked() {
            return Ok(match self.region.is_whole() {
                true => self.dataset.read_raw_into(words),
                false => self.dataset.read_slice_into(words, start, count),
            }?);
        }
        let (row, rows) = (words.len() / count[0] as usize, (count[0] as usize).div_ceil(parts));
        let parts: Vec<_> = words.chunks_mut(rows * row).map(|words| Mutex::new((words, Ok(())))).collect();
        threads::split(parts.len(), BYTES_PER_THREAD, &|range| {
            for index in range {
                let ((words, outcome), mut start, mut count) =
                    (&mut *lock(&parts[index]), start.clone(), count.clone());
                (start[0], count[0]) = (start[0] + (index * rows) as u64, (words.len() / row) as u64);
                *outcome = self.dataset.read_slice_into(words, &start, &count);
            }
        });
        Ok(parts.iter().try_for_each(|part| std::mem::replace(&mut lock(part).1, Ok(())))?)
    }

    /// The library reads part of a dataset of strings only if they are valid text, and file names often are not.
    fn strings(&self) -> Result<Vec<Vec<u8>>> {
        let Region { start, count, .. } = &self.region;
        let part = (!self.region.is_whole()).then(|| self.dataset.read_strings_slice(start, count).ok()).flatten();
        part.map_or_else(|| self.sequences(), |strings| Ok(strings.into_iter().map(String::into_bytes).collect()))
    }

    fn sequences(&self) -> Result<Vec<Vec<u8>>> {
        self.region.crop(self.dataset.read_vlen_bytes()?, 1)
    }

    /// Only the library's reader for growing files gives the bytes of a part, whatever its type.
    fn bytes(&self) -> Result<Vec<u8>> {
        let Region { start, count, .. } = &self.region;
        match (!self.region.is_whole()).then(|| self.store.path_to_read()).flatten() {
            Some(file) => Ok(SwmrFileReader::open_with_locking(file, FileLocking::Disabled)?
                .read_slice_raw(self.path, start, count)?),
            None => self.region.crop(self.dataset.read_raw_bytes()?, self.dataset.element_size()),
        }
    }
}
