//! The medium of a `MemoryFile`: a storage of bytes, in which a zero follows the contents.

use super::{raw, stream::Medium};
use crate::{DType, Family, Result, Storage, Tensor, cpu, ensure};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

pub struct Buffer {
    storage: Arc<Storage>,
    len: usize,
    position: usize,
}

impl Buffer {
    pub fn new(storage: Arc<Storage>, len: usize) -> Result<Self> {
        let kind = storage.kind();
        ensure!(!kind.cuda && Family::Characters.contains(kind.dtype), "expected a CharStorage, got a {kind}Storage");
        Ok(Self { storage, len, position: 0 })
    }

    pub fn holding(bytes: &[u8]) -> Result<Self> {
        let mut buffer = Self::new(Storage::new(DType::Char, cpu::HOST, bytes.len() + 1)?, 0)?;
        buffer.put(bytes)?;
        Ok(Self { position: 0, ..buffer })
    }

    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        let end = self.position + bytes.len();
        let len = self.len.max(end);
        if self.storage.len() <= len {
            self.storage.resize((len + 1).max(2 * self.storage.len()).max(256))?;
        }
        let view = Tensor::whole(&self.storage)?.narrow(0, 0, len + 1)?.write()?;
        raw::store(&view.cells()[self.position..end], bytes);
        view.cells()[len].set(0u8);
        (self.position, self.len) = (end, len);
        Ok(())
    }
}

impl Read for Buffer {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let view = Tensor::whole(&self.storage).and_then(|whole| whole.read()).map_err(io::Error::other)?;
        // The script may have shrunk the storage.
        let rest = view.cells().get(self.position..self.len.min(view.len())).unwrap_or_default();
        let count = raw::load(bytes, rest);
        self.position += count;
        Ok(count)
    }
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.put(bytes).map(|()| bytes.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Buffer {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let target = match to {
            SeekFrom::Start(offset) => Some(offset),
            SeekFrom::End(step) => (self.len as u64).checked_add_signed(step),
            SeekFrom::Current(step) => (self.position as u64).checked_add_signed(step),
        };
        let target = target.filter(|&target| target <= self.len as u64);
        let target = target.ok_or_else(|| io::Error::other("unable to seek outside the file"))?;
        self.position = target as usize;
        Ok(target)
    }
}

impl Medium for Buffer {
    fn size(&mut self) -> io::Result<Option<u64>> {
        Ok(Some(self.len as u64))
    }

    fn storage(&mut self) -> Result<Arc<Storage>> {
        self.storage.resize(self.len + 1).map(|()| self.storage.clone())
    }
}
