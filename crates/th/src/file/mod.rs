//! Torch7's files: numbers and bytes on a disk, in memory or through a pipe, in binary or as text.
//!
//! A failed read or write sets the file's error flag. It is then an error that gives the file's
//! name and offset, unless the file is quiet, in which case the count that is returned falls short.

mod access;
mod ascii;
mod disk;
mod draft;
mod memory;
pub mod raw;
mod replace;
mod stream;

pub use access::Access;
pub use disk::flush_all;
pub use replace::Replacement;

use crate::{DType, Element, Error, Result, Storage, Tensor, cpu, ensure, invalid, ops, with_dtype};
use disk::Disk;
use memory::Buffer;
use std::fmt::Display;
use std::io::{self, BufRead, Read, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use stream::{Medium, Stream};

/// Elements that are converted at a time on their way out.
const BATCH: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Disk,
    Memory,
    Pipe,
}

/// How numbers are laid out.
#[derive(Clone, Copy)]
pub struct Encoding {
    pub binary: bool,
    /// Text: whether spaces part the numbers of one call, and a newline follows them.
    pub spaced: bool,
    /// Binary: whether bytes are in the order opposite to this machine's.
    pub swapped: bool,
    /// Binary: whether a long has 4 bytes rather than 8.
    pub short_longs: bool,
}

pub struct File {
    pub encoding: Encoding,
    pub quiet: bool,
    pub failed: bool,
    /// See [`Replacement::draft_path`].
    pub draft_path: Option<PathBuf>,
    name: String,
    origin: Origin,
    access: Access,
    /// Whether the file ended where the last read, of text, expected a newline.
    unterminated: bool,
    stream: Option<Stream>,
}

impl File {
    fn new(name: impl Display, origin: Origin, access: Access, medium: impl Medium + 'static) -> Self {
        Self {
            encoding: Encoding { binary: false, spaced: true, swapped: false, short_longs: false },
            quiet: false,
            failed: false,
            draft_path: None,
            name: name.to_string(),
            origin,
            access,
            unterminated: false,
            stream: Some(Stream::new(Box::new(medium))),
        }
    }

    pub fn open(path: &Path, access: Access) -> Result<Self> {
        let disk = Disk::open(path, access).map_err(|error| cannot_open(path.display(), access, error))?;
        Ok(Self::new(path.display(), Origin::Disk, access, disk))
    }

    /// A file that takes the place of `path` when it is closed, and vanishes if it is dropped instead.
    pub fn replace(path: &Path) -> Result<Self> {
        let disk = Disk::replace(path).map_err(|error| cannot_open(path.display(), Access::WRITE, error))?;
        Ok(Self { draft_path: disk.draft_path(), ..Self::new(path.display(), Origin::Disk, Access::WRITE, disk) })
    }

    /// The output or the input of a shell command.
    pub fn pipe(command: &std::ffi::OsStr, access: Access) -> Result<Self> {
        ensure!(access.read != access.write, "a pipe is either read or written, not both");
        let disk = Disk::pipe(command, access).map_err(|error| cannot_open(command.display(), access, error))?;
        Ok(Self::new(command.display(), Origin::Pipe, access, disk))
    }

    /// A file in the first `len` elements of a storage of bytes on the host.
    pub fn in_memory(storage: Arc<Storage>, len: usize, access: Access) -> Result<Self> {
        Ok(Self::new("data in memory", Origin::Memory, access, Buffer::new(storage, len)?))
    }

    /// A file in memory that starts with a copy of `bytes`.
    pub fn holding(bytes: &[u8], access: Access) -> Result<Self> {
        Ok(Self::new("data in memory", Origin::Memory, access, Buffer::holding(bytes)?))
    }

    pub fn origin(&self) -> Origin {
        self.origin
    }

    pub fn access(&self) -> Access {
        self.access
    }

    /// The name and the offset, as errors give them.
    pub fn location(&self) -> String {
        let offset = self.stream.as_ref().map(|stream| format!(", offset {}", stream.position()));
        format!("{}{}", self.name, offset.unwrap_or_default())
    }

    pub fn error(&self, cause: impl Display) -> Error {
        invalid!("{}: {cause}", self.location())
    }

    /// Flags a failure, and reports it unless the file is quiet.
    pub(crate) fn fail(&mut self, cause: impl Display) -> Result<()> {
        self.failed = true;
        if self.quiet { Ok(()) } else { Err(self.error(cause)) }
    }

    fn stream(&mut self) -> Result<&mut Stream> {
        self.stream.as_mut().ok_or_else(|| invalid!("{}: attempt to use a closed file", self.name))
    }

    fn attempt<T: Default>(&mut self, action: impl FnOnce(&mut Stream) -> io::Result<T>) -> Result<T> {
        action(self.stream()?).or_else(|error| self.fail(error).map(|()| T::default()))
    }

    fn reading<T: Default>(&mut self, action: impl FnOnce(&mut Stream) -> io::Result<T>) -> Result<T> {
        ensure!(self.access.read, "{}: attempt to read in a write-only file", self.name);
        self.attempt(action)
    }

    fn writing<T: Default>(&mut self, action: impl FnOnce(&mut Stream) -> io::Result<T>) -> Result<T> {
        ensure!(self.access.write, "{}: attempt to write in a read-only file", self.name);
        self.attempt(action)
    }

    pub fn position(&mut self) -> Result<u64> {
        Ok(self.stream()?.position())
    }

    pub fn seek(&mut self, to: SeekFrom) -> Result<()> {
        self.attempt(|stream| stream.seek(to))
    }

    pub fn flush(&mut self) -> Result<()> {
        self.attempt(Stream::flush)
    }

    /// From now on, nothing is held back or read ahead.
    pub fn unbuffer(&mut self) -> Result<()> {
        self.attempt(Stream::unbuffer)
    }

    pub fn close(&mut self) -> Result<()> {
        let outcome = self.attempt(Stream::finish);
        self.abandon();
        outcome
    }

    /// Closes the file without completing it.
    pub fn abandon(&mut self) {
        self.stream = None;
    }

    /// The storage of a file in memory, cut to the contents and a final zero.
    pub fn storage(&mut self) -> Result<Arc<Storage>> {
        self.stream()?.storage()
    }

    /// Whether `bytes` more may remain.
    pub fn may_hold(&mut self, bytes: u64) -> Result<bool> {
        self.reading(|stream| stream.may_hold(bytes))
    }

    /// The fewest bytes that an element takes.
    pub fn least_width(&self, dtype: DType) -> usize {
        match dtype {
            _ if !self.encoding.binary => 1,
            DType::Long if self.encoding.short_longs => 4,
            _ => dtype.width(),
        }
    }

    pub(crate) fn is_unterminated(&self) -> bool {
        self.unterminated
    }

    /// Up to `len` of the next bytes, which stay unread.
    pub fn peek(&mut self, len: usize) -> Result<Vec<u8>> {
        self.reading(|stream| Ok(stream.peek(|ahead| ahead.len() >= len)?.iter().take(len).copied().collect()))
    }

    /// Passes over bytes that [`Self::peek`] gave.
    pub(crate) fn skip(&mut self, len: usize) -> Result<()> {
        self.stream().map(|stream| stream.consume(len))
    }

    /// Replaces what remains of the file, for reading, by a function of it.
    pub(crate) fn transform(&mut self, change: impl FnOnce(Vec<u8>) -> Vec<u8>) -> Result<()> {
        let buffer = Buffer::holding(&change(self.read_rest()?))?;
        self.stream = Some(Stream::new(Box::new(buffer)));
        Ok(())
    }

    /// The next line, without its newline.
    pub fn read_line(&mut self) -> Result<Vec<u8>> {
        let mut line = self.read_some(|stream, line| stream.read_until(b'\n', line))?;
        line.pop_if(|last| *last == b'\n');
        Ok(line)
    }

    pub fn read_rest(&mut self) -> Result<Vec<u8>> {
        self.read_some(Stream::read_to_end)
    }

    fn read_some(&mut self, read: impl FnOnce(&mut Stream, &mut Vec<u8>) -> io::Result<usize>) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.reading(|stream| if read(stream, &mut bytes)? == 0 { Err(stream::ended()) } else { Ok(()) })?;
        Ok(bytes)
    }

    /// Writes bytes as they are, in either encoding.
    pub fn write_raw(&mut self, bytes: &[u8]) -> Result<usize> {
        self.writing(|stream| stream.write(bytes).map(|()| bytes.len()))
    }

    /// Returns how many of `values` it filled.
    pub fn read<T: Element>(&mut self, values: &mut [T]) -> Result<usize> {
        let (encoding, mut done) = (self.encoding, 0);
        self.unterminated = self.reading(|stream| {
            decode(stream, encoding, values, &mut done)?;
            Ok(!encoding.binary && encoding.spaced && done > 0 && !ascii::end_line(stream)?)
        })?;
        Ok(done)
    }

    pub fn read_one<T: Element>(&mut self) -> Result<T> {
        let mut value = [T::default()];
        self.read(&mut value).map(|_| value[0])
    }

    /// Returns how many of `values` it wrote.
    pub fn write<T: Element>(&mut self, values: &[T]) -> Result<usize> {
        let encoding = self.encoding;
        self.writing(|stream| {
            encode(stream, encoding, values)?;
            if !encoding.binary && encoding.spaced && !values.is_empty() {
                stream.write(b"\n")?;
            }
            Ok(values.len())
        })
    }

    /// Like [`Self::read`], into a storage on any device.
    pub fn read_storage(&mut self, storage: &Arc<Storage>) -> Result<usize> {
        let whole = Tensor::whole(storage)?;
        let direct = storage.device().is_addressable();
        let target = if direct { whole.clone() } else { Tensor::new(whole.dtype(), cpu::HOST, whole.sizes())? };
        if target.is_empty() {
            return self.read::<u8>(&mut []);
        }
        let done = with_dtype!(All, target.dtype(), T => self.read(raw::elements_mut::<T>(&mut target.write()?)))?;
        ops::copy(&whole, &target).map(|()| done)
    }

    /// Like [`Self::write`], from a storage on any device.
    pub fn write_storage(&mut self, storage: &Arc<Storage>) -> Result<usize> {
        let whole = Tensor::whole(storage)?;
        if whole.is_empty() {
            return self.write::<u8>(&[]);
        }
        let source = if storage.device().is_addressable() { whole } else { whole.on_host()? };
        with_dtype!(All, source.dtype(), T => self.write(raw::elements::<T>(&source.read()?)))
    }
}

fn cannot_open(name: impl Display, access: Access, cause: io::Error) -> Error {
    invalid!("cannot open <{name}> for {}: {cause}", if access.write { "writing" } else { "reading" })
}

fn swap_bytes<T: Element>(values: &mut [T]) {
    raw::bytes_mut(values).chunks_exact_mut(size_of::<T>()).for_each(<[u8]>::reverse);
}

/// Counts in `done` the values that it has filled. Bytes are themselves in text too.
fn decode<T: Element>(stream: &mut Stream, encoding: Encoding, values: &mut [T], done: &mut usize) -> io::Result<()> {
    if !encoding.binary && size_of::<T>() > 1 {
        return ascii::read(stream, values, done);
    }
    if encoding.short_longs && T::DTYPE == DType::Long {
        return values.iter_mut().try_for_each(|value| {
            let mut short = [0i32];
            decode(stream, encoding, &mut short, &mut 0)?;
            *value = short[0].cast();
            *done += 1;
            Ok(())
        });
    }
    *done = stream.fill(raw::bytes_mut(values))? / size_of::<T>();
    if encoding.swapped {
        swap_bytes(&mut values[..*done]);
    }
    if *done < values.len() { Err(stream::ended()) } else { Ok(()) }
}

fn encode<T: Element>(stream: &mut Stream, encoding: Encoding, values: &[T]) -> io::Result<()> {
    let mut batches = values.chunks(BATCH);
    if !encoding.binary && size_of::<T>() > 1 {
        let (mut text, mut gap) = (String::new(), "");
        batches.try_for_each(|batch| {
            text.clear();
            for &value in batch {
                text.push_str(std::mem::replace(&mut gap, if encoding.spaced { " " } else { "" }));
                ascii::append(&mut text, value);
            }
            stream.write(text.as_bytes())
        })
    } else if encoding.short_longs && T::DTYPE == DType::Long {
        batches.try_for_each(|batch| {
            let shorts: std::result::Result<Vec<_>, _> =
                batch.iter().map(|long| i32::try_from(long.to_i64())).collect();
            encode(stream, encoding, &shorts.map_err(|_| io::Error::other("a long does not fit in 4 bytes"))?)
        })
    } else if encoding.swapped {
        batches.try_for_each(|batch| {
            let mut batch = batch.to_vec();
            swap_bytes(&mut batch);
            stream.write(raw::bytes(&batch))
        })
    } else {
        stream.write(raw::bytes(values))
    }
}
