//! Writing a file so that its name holds either all of the old contents or all of the new, even after a power cut.
//!
//! The new contents go to a [`Draft`], which is renamed. Where a file may be written but not replaced, the finished
//! draft is copied over it, and only a crash during that copy can damage it.

use super::draft::Draft;
use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Seek};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A save that is under way. Dropping it leaves the target as it was.
pub struct Replacement(Option<Pending>);

struct Pending {
    draft: Draft,
    target: PathBuf,
    /// The target's folder, if the draft is in it.
    folder: Option<PathBuf>,
}

impl Replacement {
    /// The file to write. Pipes, devices and open descriptors have no contents to protect, and are written directly.
    pub fn begin(path: &Path) -> io::Result<(File, Self)> {
        let former = fs::metadata(path).ok();
        let target = resolve(path).filter(|_| former.as_ref().is_none_or(fs::Metadata::is_file));
        let Some((folder, target)) = target else { return Ok((File::create(path)?, Self(None))) };
        if former.is_some() {
            // A rename would get round the file's own permissions.
            File::options().write(true).open(&target)?;
        }
        let mode = former.as_ref().map_or(0o666, |former| former.mode() & 0o777);
        let (draft, folder) = match (Draft::inside(&folder, mode), former) {
            (Ok(draft), Some(former)) => {
                // Not every user may give a file away, and not every file system keeps permissions.
                let _ = fchown(&draft.file, Some(former.uid()), Some(former.gid()));
                let _ = draft.file.set_permissions(former.permissions());
                (draft, Some(folder))
            }
            (Err(error), Some(_)) if is_refusal(&error) => (Draft::elsewhere()?, None),
            (draft, _) => (draft?, Some(folder)),
        };
        Ok((draft.file.try_clone()?, Self(Some(Pending { draft, target, folder }))))
    }

    /// Where another program can write in place of the caller. None if that is the target itself.
    pub fn draft_path(&self) -> Option<PathBuf> {
        self.0.as_ref().map(|pending| pending.draft.path())
    }

    /// Call this once all is written to the file.
    pub fn commit(self) -> io::Result<()> {
        let Some(Pending { mut draft, target, folder }) = self.0 else { return Ok(()) };
        if let Some(folder) = folder {
            sync_and_close(draft.file.try_clone()?)?;
            match draft.rename(&folder, &target) {
                Ok(()) => return sync_folder(&folder),
                Err(error) if is_refusal(&error) && target.exists() => {}
                Err(error) => return Err(error),
            }
        }
        overwrite(&target, &mut draft.file)
    }
}

/// Whether a folder refused to change: it is read-only or sticky, or the target is a mount point.
fn is_refusal(error: &io::Error) -> bool {
    use ErrorKind::{CrossesDevices, PermissionDenied, ReadOnlyFilesystem, ResourceBusy};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | ResourceBusy | CrossesDevices)
}

fn overwrite(target: &Path, draft: &mut File) -> io::Result<()> {
    let (mut file, len) = (File::options().write(true).open(target)?, draft.metadata()?.len());
    // So that a full disk is found before the old contents are touched.
    if let Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) = fallocate(&file, FallocateFlags::KEEP_SIZE, 0, len)
    {
        return Err(full.into());
    }
    draft.rewind()?;
    io::copy(draft, &mut file)?;
    file.set_len(len)?;
    sync_and_close(file)
}

/// Network file systems may report a failed write only on closing, which `File` does silently.
#[allow(unsafe_code)]
fn sync_and_close(file: File) -> io::Result<()> {
    match file.sync_all() {
        // The file system has no such call.
        Err(error) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => {}
        outcome => outcome?,
    }
    // SAFETY: `into_raw_fd` gave up the descriptor, so nothing else closes it.
    if unsafe { libc::close(file.into_raw_fd()) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

fn sync_folder(folder: &Path) -> io::Result<()> {
    match File::open(folder) {
        // One may be allowed to write in a folder and not to open it.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        opened => sync_and_close(opened?),
    }
}

/// The folder and the path that links lead to, which need not exist. None for a name that only the system can judge.
fn resolve(path: &Path) -> Option<(PathBuf, PathBuf)> {
    let mut path = Path::new(".").join(path);
    for _ in 0..MAX_LINKS {
        let folder = path.parent()?.canonicalize().ok().filter(|folder| !folder.starts_with("/proc"))?;
        let name =
            path.file_name().filter(|name| path.as_os_str().as_encoded_bytes().ends_with(name.as_encoded_bytes()));
        let target = folder.join(name?);
        match target.read_link() {
            Ok(link) => path = folder.join(link),
            Err(_) => return Some((folder, target)),
        }
    }
    None
}
