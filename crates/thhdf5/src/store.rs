//! One file on disk, as all of this process's handles on it share it.
//!
//! It is open for reading, under a shared lock, until the first write. So the default mode, which allows writing,
//! neither changes a file that is only read nor keeps other processes from it.

use crate::{Error, Result, ensure};
use rust_hdf5::{H5Dataset, H5File, H5FileOptions, Hdf5Error, LibverBound};
use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use th::{invalid, lock};

/// Each open dataset may cache a megabyte of chunks.
const MOST_OPEN_DATASETS: usize = 64;

/// The device and the inode.
pub type Identity = (u64, u64);

pub fn identity(metadata: &Metadata) -> Identity {
    (metadata.dev(), metadata.ino())
}

/// What changes when a program that takes no lock, such as `cp`, overwrites the file.
fn version(metadata: &Metadata) -> (u64, i64, i64) {
    (metadata.len(), metadata.mtime(), metadata.mtime_nsec())
}

pub struct Store {
    path: PathBuf,
    seen: Metadata,
    /// Nothing once it is closed.
    file: Option<H5File>,
    /// By path. It is emptied when full.
    datasets: Mutex<HashMap<String, Arc<H5Dataset>>>,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let file = locking(|options| options.open(path)).map_err(|error| match error {
            Error::Library(Hdf5Error::Format(cause)) => invalid!("not an HDF5 file, or a damaged one: {cause}").into(),
            other => other,
        });
        Self::new(path, file?)
    }

    /// In the format of HDF5 1.8, so that the original Torch7 reads it too.
    pub fn create(path: &Path) -> Result<Self> {
        Self::new(path, locking(|options| options.libver(LibverBound::V18).create(path))?)
    }

    fn new(path: &Path, file: H5File) -> Result<Self> {
        Ok(Self { path: path.into(), seen: fs::metadata(path)?, file: Some(file), datasets: Mutex::default() })
    }

    pub fn identity(&self) -> Identity {
        identity(&self.seen)
    }

    pub fn is_writing(&self) -> bool {
        self.file.as_ref().is_some_and(H5File::is_writable)
    }

    /// Whether it can serve a new handle on the file that `metadata` describes.
    pub fn is_current(&self, metadata: &Metadata) -> bool {
        self.is_writing() || self.file.is_some() && version(metadata) == version(&self.seen)
    }

    pub fn file(&self) -> Result<&H5File> {
        Ok(self.file.as_ref().ok_or_else(|| invalid!("the file is closed"))?)
    }

    /// The path, if it leads to a complete file that is this one.
    pub fn path_to_read(&self) -> Option<&Path> {
        (!self.is_writing() && self.is_in_place()).then_some(&self.path)
    }

    fn is_in_place(&self) -> bool {
        fs::metadata(&self.path).is_ok_and(|now| identity(&now) == self.identity())
    }

    pub fn dataset(&self, path: &str) -> Result<Arc<H5Dataset>> {
        let mut datasets = lock(&self.datasets);
        if let Some(dataset) = datasets.get(path) {
            return Ok(dataset.clone());
        }
        let dataset = Arc::new(self.file()?.dataset(path)?);
        if datasets.len() == MOST_OPEN_DATASETS {
            datasets.clear();
        }
        datasets.insert(path.into(), dataset.clone());
        Ok(dataset)
    }

    pub fn start_writing(&mut self) -> Result<()> {
        if self.is_writing() {
            return Ok(());
        }
        ensure!(self.is_in_place(), "the file has been moved or removed since it was opened");
        self.close()?;
        let writer = locking(|options| options.open_rw(&self.path));
        writer.map(|file| self.file = Some(file)).or_else(|error| self.resume_reading().and(Err(error)))
    }

    /// Completes the file on disk, if it was written.
    pub fn close(&mut self) -> Result<()> {
        lock(&self.datasets).clear();
        Ok(self.file.take().map_or(Ok(()), H5File::close_no_sync)?)
    }

    /// After [`Self::close`], for the handles that remain.
    pub fn resume_reading(&mut self) -> Result<()> {
        if self.is_in_place() {
            *self = Self::open(&self.path)?;
        }
        Ok(())
    }
}

/// Like the HDF Group's library, goes without a lock on a file system that has none, as many clusters' have not.
fn locking(open: impl Fn(H5FileOptions) -> rust_hdf5::Result<H5File>) -> Result<H5File> {
    Ok(match open(H5File::options()) {
        Err(Hdf5Error::Io(error)) if error.kind() == ErrorKind::Unsupported => open(H5File::options().no_locking()),
        outcome => outcome,
    }?)
}
