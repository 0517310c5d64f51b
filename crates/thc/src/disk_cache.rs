//! Compiled kernels on disk, so that only the first run pays for NVRTC.
//!
//! Keyed by a hash of the source, the architecture and the compiler's version. Not bounded: a
//! kernel is some kilobytes, and the folder may be deleted at any time. A file ends with a checksum,
//! and appears by renaming, so a damaged, shared or read-only cache costs only time.

use crate::setting;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use th::Result;

pub fn folder() -> Option<PathBuf> {
    let usual = || Some(crate::places::own("XDG_CACHE_HOME", ".cache")?.join("kernels"));
    setting("CUTORCH_CACHE").map(PathBuf::from).or_else(usual)
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

fn read(path: &Path) -> Option<Vec<u8>> {
    let bytes = std::fs::read(path).ok()?;
    let (image, checksum) = bytes.split_last_chunk()?;
    (digest(image) == u64::from_le_bytes(*checksum)).then(|| image.to_vec())
}

fn write(folder: &Path, path: &Path, image: &[u8]) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[image, &digest(image).to_le_bytes()].concat())?;
    file.persist(path)?;
    Ok(())
}

fn path(folder: &Path, key: impl Hash) -> PathBuf {
    folder.join(format!("{:016x}", digest((env!("CARGO_PKG_VERSION"), key))))
}

pub fn has(folder: Option<&Path>, key: impl Hash) -> bool {
    folder.is_some_and(|folder| path(folder, key).exists())
}

pub fn get_or_make(folder: Option<&Path>, key: impl Hash, make: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
    let Some(folder) = folder else { return make() };
    let path = path(folder, key);
    if let Some(image) = read(&path) {
        return Ok(image);
    }
    let image = make()?;
    if let Err(error) = write(folder, &path, &image) {
        crate::log!("cannot cache a kernel in {}: {error}", folder.display());
    }
    Ok(image)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get(folder: &Path, key: &str, fresh: &[u8]) -> Vec<u8> {
        get_or_make(Some(folder), key, || Ok(fresh.to_vec())).unwrap()
    }

    #[test]
    fn an_entry_is_made_once_and_again_if_damaged() {
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(get(folder.path(), "a", b"first"), b"first");
        assert_eq!(get(folder.path(), "a", b"second"), b"first");
        let entry = folder.path().read_dir().unwrap().next().unwrap().unwrap().path();
        std::fs::write(&entry, &std::fs::read(&entry).unwrap()[1..]).unwrap();
        assert_eq!(get(folder.path(), "a", b"third"), b"third");
        assert_eq!(get(folder.path(), "b", b"other"), b"other");
    }

    #[test]
    fn a_folder_that_cannot_be_written_costs_only_time() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(get(&file.path().join("below"), "a", b"image"), b"image");
    }
}
