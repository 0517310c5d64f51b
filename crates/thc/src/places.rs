//! The folders in which NVIDIA's libraries may be. Nothing is opened here.

use crate::setting;
use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// Where drivers and toolkits land without the loader being told.
const SYSTEM_FOLDERS: [&str; 6] = [
    "/usr/local/nvidia/lib64",
    "/usr/lib/x86_64-linux-gnu",
    "/usr/lib/aarch64-linux-gnu",
    "/usr/lib64",
    "/usr/lib/wsl/lib",
    "/run/opengl-driver/lib",
];

/// Folders that were installed together, and so probably hold libraries that fit each other.
pub struct Place {
    /// What an error calls it.
    pub title: String,
    pub folders: Vec<PathBuf>,
}

impl Place {
    fn new(title: impl Into<String>, folders: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut seen = HashSet::new();
        let existing = folders.into_iter().filter_map(|folder| folder.canonicalize().ok());
        Self { title: title.into(), folders: existing.filter(|folder| seen.insert(folder.clone())).collect() }
    }

    fn under(prefix: PathBuf) -> Self {
        Self::new(prefix.display().to_string(), library_folders(&prefix))
    }
}

/// What a folder holds, by name.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub fn name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

fn starting(folder: &Path, start: &str) -> impl DoubleEndedIterator<Item = PathBuf> {
    entries(folder).into_iter().filter(move |path| name(path).starts_with(start))
}

/// The library folders of the wheels in a Python package folder called `nvidia`.
pub fn wheels(nvidia: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(nvidia).into_iter().map(|wheel| wheel.join("lib"))
}

/// The library folders of a toolkit, of a Python or conda environment, or of a target of pip.
fn library_folders(prefix: &Path) -> Vec<PathBuf> {
    let lib = prefix.join("lib");
    let packages = starting(&lib, "python").flat_map(|at| ["site-packages", "dist-packages"].map(|name| at.join(name)));
    let wheels = packages.chain([prefix.into()]).flat_map(|packages| wheels(&packages.join("nvidia")));
    let target = prefix.join(format!("targets/{}-linux/lib", std::env::consts::ARCH));
    [prefix.into(), prefix.join("lib64"), lib.clone(), target].into_iter().chain(wheels).collect()
}

fn listed(variable: &str) -> Vec<PathBuf> {
    let list = setting(variable).unwrap_or_default();
    std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
}

/// The folders in the loader's cache that hold something of NVIDIA's, then the usual ones.
fn system_folders() -> Vec<PathBuf> {
    // Every format of the cache ends with its paths, each terminated.
    let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
    let files = cache.split(|&byte| byte == 0).map(|bytes| Path::new(OsStr::from_bytes(bytes)));
    let ours = files.filter(|file| file.is_absolute() && is_nvidias(name(file)));
    ours.filter_map(Path::parent).chain(SYSTEM_FOLDERS.map(Path::new)).map(Into::into).collect()
}

/// Whether a file's name begins as those of CUDA's libraries do.
pub fn is_nvidias(name: &str) -> bool {
    ["libcu", "libnv", "libnccl"].iter().any(|start| name.starts_with(start))
}

/// This project's folder under an XDG base, which is `variable`, or else `usual` in the home folder.
pub fn own(variable: &str, usual: &str) -> Option<PathBuf> {
    let base = setting(variable).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(usual)));
    Some(base?.join("torch7-rs"))
}

/// Where `th --fetch-cuda` puts the libraries.
pub fn fetched() -> Option<PathBuf> {
    Some(own("XDG_DATA_HOME", ".local/share")?.join("cuda"))
}

pub fn for_driver() -> Vec<PathBuf> {
    Place::new("", [listed("LD_LIBRARY_PATH"), system_folders()].concat()).folders
}

/// The most deliberate choice comes first. What was fetched is for us alone, and is what our errors advise.
pub fn for_libraries() -> Vec<Place> {
    let only = listed("CUTORCH_CUDA");
    if !only.is_empty() {
        return only.into_iter().map(Place::under).collect();
    }
    let active = ["CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().filter_map(setting);
    let mut places: Vec<_> = fetched().into_iter().chain(active.map(PathBuf::from)).map(Place::under).collect();
    places.push(Place::new("LD_LIBRARY_PATH", listed("LD_LIBRARY_PATH")));
    places.extend(["/usr/local/cuda", "/opt/cuda"].map(|toolkit| Place::under(toolkit.into())));
    places.push(Place::new("the system's folders", system_folders()));
    places.extend(starting("/usr/local".as_ref(), "cuda-").rev().map(Place::under));
    // Where pip installs when no environment is active.
    places.extend(std::env::home_dir().map(|home| home.join(".local")).map(Place::under));
    places.push(Place::under("/usr/local".into()));
    places
}
