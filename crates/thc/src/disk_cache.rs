//! Compiled kernels on disk, so that only the first run pays for NVRTC.
//!
//! Keyed by a hash of the source, the architecture and the compiler's version. A process prunes the folder to
//! [`MOST_BYTES`] before it first adds to it. A file ends with a checksum, and appears by renaming, so a damaged, shared
//! or read-only cache costs only time.

use crate::setting;
use std::cmp::Reverse;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Once;
use th::Result;

/// Some ten thousand kernels.
const MOST_BYTES: u64 = 256 << 20;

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

/// Removes the entries that were used longest ago. The folder may be the user's, so other files are left alone.
fn prune(folder: &Path, most_bytes: u64) {
    let describe = |file: std::fs::DirEntry| {
        let (name, about) = (file.file_name().into_string().ok()?, file.metadata().ok()?);
        let is_entry = name.len() == 16 && name.bytes().all(|digit| digit.is_ascii_hexdigit());
        is_entry.then_some((Reverse(about.accessed().ok()?), about.len(), file.path()))
    };
    let mut entries: Vec<_> = folder.read_dir().into_iter().flatten().flatten().filter_map(describe).collect();
    entries.sort_unstable();
    let mut total = 0;
    for (_, bytes, path) in entries {
        total += bytes;
        // Another process may have been first, and a file that is not ours has no checksum.
        if total > most_bytes && read(&path).is_some() {
            let _ = std::fs::remove_file(path);
        }
    }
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
    static PRUNED: Once = Once::new();
    PRUNED.call_once(|| prune(folder, MOST_BYTES));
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
    fn pruning_keeps_the_entries_used_last_and_all_other_files() {
        let folder = tempfile::tempdir().unwrap();
        let (folder, used_at) = (folder.path(), |path: &Path, second| {
            let time = std::time::UNIX_EPOCH + std::time::Duration::from_secs(second);
            std::fs::File::open(path).unwrap().set_times(std::fs::FileTimes::new().set_accessed(time)).unwrap();
        });
        for (key, second) in [("a", 3), ("b", 1), ("c", 2)] {
            get(folder, key, &[0; 92]);
            used_at(&path(folder, key), second);
        }
        let others = ["notes.txt", "0123456789abcdef"].map(|name| folder.join(name));
        for other in &others {
            std::fs::write(other, [0; 500]).unwrap();
            used_at(other, 0);
        }
        prune(folder, 200);
        assert_eq!(["a", "b", "c"].map(|key| has(Some(folder), key)), [true, false, true]);
        assert!(others.iter().all(|other| other.exists()));
    }

    #[test]
    fn a_folder_that_cannot_be_written_costs_only_time() {
        let file = tempfile::NamedTempFile::new().unwrap();
        assert_eq!(get(&file.path().join("below"), "a", b"image"), b"image");
    }
}
