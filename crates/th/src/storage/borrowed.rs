//! Storages over memory that was not allocated for them: a mapped file, or an address that a script vouches for.
#![allow(unsafe_code)]

use super::{Allocate, Source, Storage};
use crate::buffer::{Buffer, Memory, Span};
use crate::view::bytes_in;
use crate::{DType, Device, Result, cpu, ensure, invalid};
use memmap2::{MmapMut, MmapOptions};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// Linux maps nothing below this, so a smaller "address" is a size in the wrong place.
const LOWEST_ADDRESS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sharing {
    /// Writes stay in this process.
    Private,
    /// Writes reach the file, which is made or lengthened as needed.
    File,
    /// Like `File`, for a POSIX shared memory object. Its name goes when the storage does.
    Memory,
}

struct Mapping {
    map: MmapMut,
    transient: Option<PathBuf>,
}

// SAFETY: the map is of whole pages, and lives as long as this does.
unsafe impl Memory for Mapping {
    fn address(&self) -> usize {
        self.map.as_ptr() as usize
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // Another process that shares it may have been first.
        let _ = self.transient.as_ref().map(std::fs::remove_file);
    }
}

impl Mapping {
    /// Maps `bytes`, or else the whole file.
    fn new(name: &Path, sharing: Sharing, bytes: Option<usize>) -> io::Result<Self> {
        let (shared, transient) = (sharing != Sharing::Private, sharing == Sharing::Memory);
        let path =
            if transient { Path::new("/dev/shm").join(name.strip_prefix("/").unwrap_or(name)) } else { name.into() };
        let mut options = File::options();
        options.read(true).write(shared).create(shared && bytes.is_some()).mode(if transient { 0o600 } else { 0o666 });
        let file = options.custom_flags(libc::O_NONBLOCK).open(&path)?;
        let about = file.metadata()?;
        let (had, wanted) = (about.len() as usize, bytes.unwrap_or(about.len() as usize));
        if !about.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        } else if had < wanted && !shared {
            return Err(io::Error::other(format!("it has {had} bytes, not the {wanted} wanted")));
        } else if had < wanted {
            lengthen(&file, had, wanted)?;
        }
        let mut options = MmapOptions::new();
        options.len(wanted).no_reserve_swap();
        // SAFETY: the file is this long, and views treat memory as cells that others may change. Only a file
        // that is then shortened breaks this, as the manual warns.
        let map = unsafe { if shared { options.map_mut(&file) } else { options.map_copy(&file) } }?;
        Ok(Self { map, transient: transient.then_some(path) })
    }
}

/// Takes the space now: in a sparse file, a full disk would show as a signal at some later write.
fn lengthen(file: &File, from: usize, to: usize) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the call touches no memory.
    match unsafe { libc::posix_fallocate(file.as_raw_fd(), from as libc::off_t, (to - from) as libc::off_t) } {
        0 => Ok(()),
        code => file.set_len(from as u64).and(Err(io::Error::from_raw_os_error(code))),
    }
}

struct Foreign(usize);

// SAFETY: the caller of `Storage::foreign` vouched for the address.
unsafe impl Memory for Foreign {
    fn address(&self) -> usize {
        self.0
    }
}

/// The size of the elements, if they could be at this address.
fn bytes_at(address: usize, dtype: DType, len: usize) -> Result<usize> {
    let bytes = bytes_in(dtype, len)?;
    let fits = address.checked_add(bytes).is_some();
    let plausible = fits && address >= LOWEST_ADDRESS && address.is_multiple_of(dtype.width());
    ensure!(len == 0 || plausible, "{address} cannot be the address of {len} {dtype:?} elements");
    Ok(bytes)
}

impl Storage {
    /// The contents of a file: `len` elements, or as many as it holds.
    pub fn mapped(dtype: DType, name: &Path, sharing: Sharing, len: Option<usize>) -> Result<Arc<Self>> {
        let bytes = len.map(|len| bytes_in(dtype, len)).transpose()?;
        let mapping = Mapping::new(name, sharing, bytes);
        let mapping = mapping.map_err(|error| invalid!("cannot map <{}>: {error}", name.display()))?;
        Ok(Self::borrowing(dtype, cpu::HOST, mapping.map.len() / dtype.width(), mapping))
    }

    /// # Safety
    /// The device has `len` elements at `address`, for as long as the storage is used.
    pub unsafe fn foreign(dtype: DType, device: Device, address: usize, len: usize) -> Result<Arc<Self>> {
        bytes_at(address, dtype, len).map(|_| Self::borrowing(dtype, device, len, Foreign(address)))
    }

    /// A storage that owns this memory, and gets more from `allocate`.
    ///
    /// # Safety
    /// The memory has `len` elements, on the device.
    pub unsafe fn adopted(
        dtype: DType,
        device: Device,
        memory: Box<dyn Memory>,
        len: usize,
        allocate: Allocate,
    ) -> Result<Arc<Self>> {
        let bytes = bytes_at(memory.address(), dtype, len)?;
        let span = Span { buffer: Some(Buffer::new(device.place(), memory, bytes)), start: 0, len };
        Ok(Arc::new(Self::over(dtype, device, Source::Foreign(allocate), span)))
    }

    fn borrowing(dtype: DType, device: Device, len: usize, memory: impl Memory + 'static) -> Arc<Self> {
        let span = Span { buffer: Some(Buffer::new(device.place(), Box::new(memory), 0)), start: 0, len };
        Self::of_span(dtype, device, span)
    }
}
