//! The medium of a `DiskFile` or a `PipeFile`: a descriptor, whose writes are buffered.
#![allow(unsafe_code)]

use super::{Access, Replacement, stream::Medium};
use crate::lock;
use std::ffi::OsStr;
use std::fs;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Once, Weak};

const WRITE_BEHIND: usize = 64 << 10;

type Descriptor = Mutex<BufWriter<fs::File>>;

/// The open files that are written. Scripts count on `os.exit` to flush them, as it does C's.
static WRITTEN: Mutex<Vec<Weak<Descriptor>>> = Mutex::new(Vec::new());

/// Writes out what every open file holds back.
pub extern "C" fn flush_all() {
    for descriptor in lock(&WRITTEN).iter().filter_map(Weak::upgrade) {
        // At exit nobody is left to hear of a failure, and another thread is not waited for.
        let _ = descriptor.try_lock().map(|mut writer| writer.flush());
    }
}

fn flush_at_exit(descriptor: &Arc<Descriptor>) {
    static HOOK: Once = Once::new();
    // SAFETY: `flush_all` takes nothing, and the C library runs it before it unloads this one.
    HOOK.call_once(|| _ = unsafe { libc::atexit(flush_all) });
    let mut written = lock(&WRITTEN);
    written.retain(|other| other.strong_count() > 0);
    written.push(Arc::downgrade(descriptor));
}

/// A command, which is waited for when dropped.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}

pub struct Disk {
    // First, so that a command sees its pipe close before it is waited for.
    descriptor: Arc<Descriptor>,
    replacement: Option<Replacement>,
    _command: Option<Running>,
}

impl Disk {
    fn new(file: fs::File, access: Access) -> Self {
        let capacity = if access.write { WRITE_BEHIND } else { 0 };
        let descriptor = Arc::new(Mutex::new(BufWriter::with_capacity(capacity, file)));
        if access.write {
            flush_at_exit(&descriptor);
        }
        Self { descriptor, replacement: None, _command: None }
    }

    pub fn open(path: &Path, access: Access) -> io::Result<Self> {
        let Access { read, write } = access;
        let file = fs::File::options().read(read).write(write).create(write).truncate(!read).open(path)?;
        if file.metadata()?.is_dir() {
            return Err(io::Error::from_raw_os_error(libc::EISDIR));
        }
        Ok(Self::new(file, access))
    }

    pub fn replace(path: &Path) -> io::Result<Self> {
        let (file, replacement) = Replacement::begin(path)?;
        Ok(Self { replacement: Some(replacement), ..Self::new(file, Access::WRITE) })
    }

    pub fn draft_path(&self) -> Option<PathBuf> {
        self.replacement.as_ref()?.draft_path()
    }

    pub fn pipe(command: &OsStr, access: Access) -> io::Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell.arg("-c").arg(command);
        let mut child = if access.read { shell.stdout(Stdio::piped()) } else { shell.stdin(Stdio::piped()) }.spawn()?;
        let end = child.stdout.take().map(OwnedFd::from).or(child.stdin.take().map(OwnedFd::from));
        Ok(Self { _command: Some(Running(child)), ..Self::new(end.expect("one end is piped").into(), access) })
    }

    fn flushed<T>(&mut self, action: impl FnOnce(&mut fs::File) -> io::Result<T>) -> io::Result<T> {
        let mut writer = lock(&self.descriptor);
        writer.flush()?;
        action(writer.get_mut())
    }
}

impl Read for Disk {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.flushed(|file| file.read(bytes))
    }
}

impl Write for Disk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.descriptor).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.flushed(|_| Ok(()))
    }
}

impl Seek for Disk {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.flushed(|file| file.seek(to))
    }
}

impl Medium for Disk {
    fn size(&mut self) -> io::Result<Option<u64>> {
        self.flushed(|file| file.metadata().map(|about| about.is_file().then_some(about.len())))
    }

    fn finish(&mut self) -> io::Result<()> {
        self.flush()?;
        self.replacement.take().map_or(Ok(()), Replacement::commit)
    }
}
