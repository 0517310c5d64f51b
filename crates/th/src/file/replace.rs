//! Writing a file so that its name holds either all of the old contents or all of the new.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use tempfile::TempPath;

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

/// A temporary file and the name that it will take. Dropping it removes the file.
pub struct Replacement(Option<(TempPath, PathBuf)>);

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
        let mut builder = tempfile::Builder::new();
        let made = builder.prefix(".torch-").permissions(Permissions::from_mode(mode)).tempfile_in(folder);
        let (file, temporary) = made.map_err(|error| io::Error::from(error.kind()))?.into_parts();
        if let Some(former) = former {
            // Not every user may give a file away, and not every file system keeps permissions.
            let _ = fchown(&file, Some(former.uid()), Some(former.gid()));
            let _ = file.set_permissions(former.permissions());
        }
        Ok((file, Self(Some((temporary, target)))))
    }

    /// Call this once all is written and flushed.
    pub fn commit(self) -> io::Result<()> {
        self.0.map_or(Ok(()), |(temporary, target)| Ok(temporary.persist(target)?))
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
