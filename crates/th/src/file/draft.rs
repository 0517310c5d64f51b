//! The file that a save writes, before it has the target's name.
//!
//! It has no name at all where the file system allows that (`O_TMPFILE`), so a killed process leaves nothing. Elsewhere,
//! as on NFS, it has a hidden name and a lock, and the next process that saves in the folder removes it if it is orphaned.

use crate::lock;
use rustix::fs::{AtFlags, CWD, MemfdFlags, linkat, memfd_create};
use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;
use tempfile::{Builder, TempPath};

const PREFIX: &str = ".torch-draft-";

/// An orphan has also been idle this long, since some cluster file systems show a lock only to its own node.
const IDLE: Duration = Duration::from_secs(60);

/// The folders that this process has swept. Listing one for every save would take quadratic time.
static SWEPT: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub struct Draft {
    pub file: File,
    name: Option<TempPath>,
}

impl Draft {
    /// A draft that can be renamed within `folder`.
    pub fn inside(folder: &Path, mode: u32) -> io::Result<Self> {
        let opened = File::options().read(true).write(true).mode(mode).custom_flags(libc::O_TMPFILE).open(folder);
        let nameless = opened.ok().map(|file| Self { file, name: None }).filter(|draft| draft.link().exists());
        nameless.map_or_else(|| Self::hidden(folder, mode), Ok)
    }

    /// A draft that can only be copied: among the temporary files, or in memory if a container has no place for them.
    pub fn elsewhere() -> io::Result<Self> {
        let file = tempfile::tempfile().or_else(|_| memfd_create(PREFIX, MemfdFlags::CLOEXEC).map(File::from))?;
        Ok(Self { file, name: None })
    }

    fn hidden(folder: &Path, mode: u32) -> io::Result<Self> {
        if lock(&SWEPT).insert(folder.to_owned()) {
            sweep(folder);
        }
        let made = Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(mode)).tempfile_in(folder);
        let (file, name) = made.map_err(|error| io::Error::from(error.kind()))?.into_parts();
        // Where locks fail they fail for `sweep` too, which then removes nothing.
        let _ = file.try_lock();
        Ok(Self { file, name: Some(name) })
    }

    fn link(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    /// A path by which a child process can open the draft.
    pub fn path(&self) -> PathBuf {
        let link = || format!("/proc/{}/fd/{}", std::process::id(), self.file.as_raw_fd()).into();
        self.name.as_deref().map_or_else(link, Path::to_owned)
    }

    /// Gives the draft the name `target`, which is in `folder`. If that fails, it is left with no name.
    pub fn rename(&mut self, folder: &Path, target: &Path) -> io::Result<()> {
        let link = self.link();
        let link_as = |name: &Path| Ok(linkat(CWD, &link, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
        let name = match self.name.take() {
            Some(name) => name,
            // A link cannot replace a file, so the draft has a hidden name for the moment between two calls.
            None => Builder::new().prefix(PREFIX).make_in(folder, link_as)?.into_temp_path(),
        };
        Ok(name.persist(target)?)
    }
}

/// Removes the drafts of processes that were killed.
fn sweep(folder: &Path) {
    let is_orphan = |path: &Path| -> io::Result<bool> {
        let about = fs::symlink_metadata(path)?;
        let is_idle = about.modified()?.elapsed().is_ok_and(|age| age > IDLE);
        Ok(about.is_file() && is_idle && File::options().write(true).open(path)?.try_lock().is_ok())
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes())
            && is_orphan(&entry.path()).unwrap_or(false)
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::SystemTime;

    #[test]
    fn a_sweep_removes_only_drafts_that_are_idle_and_unlocked() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, long_ago) = (folder.path(), SystemTime::now() - 2 * IDLE);
        let mut live = Draft::hidden(folder, 0o666).unwrap();
        live.file.set_modified(long_ago).unwrap();
        let [orphan, recent, other] =
            [".torch-draft-1", ".torch-draft-2", ".torch-notes"].map(|name| folder.join(name));
        for (path, time) in [(&orphan, long_ago), (&recent, SystemTime::now()), (&other, long_ago)] {
            File::create(path).unwrap().set_modified(time).unwrap();
        }
        sweep(folder);
        assert_eq!([orphan, recent, other].map(|path| path.exists()), [false, true, true]);
        live.rename(folder, &folder.join("model.t7")).unwrap();
    }
}
