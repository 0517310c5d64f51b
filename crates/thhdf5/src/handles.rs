//! The open files of the process. Scripts copy a file's object to their threads, so it holds only a number.

use crate::Result;
use crate::store::{self, Identity, Store};
use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Once, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use th::{ensure, invalid, lock};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Read,
    Update,
    /// [`Self::Update`] if the file exists, or else [`Self::Create`].
    Append,
    Create,
    /// [`Self::Create`], unless the file exists.
    CreateNew,
}

impl Mode {
    pub fn named(name: &str) -> th::Result<Self> {
        Ok(match name {
            "r" => Self::Read,
            "r+" => Self::Update,
            "a" => Self::Append,
            "w" => Self::Create,
            "w-" => Self::CreateNew,
            _ => return Err(invalid!("unknown mode '{name}', expected 'r', 'r+', 'a', 'w' or 'w-'")),
        })
    }
}

struct Shared {
    identity: Identity,
    store: RwLock<Store>,
}

impl Shared {
    fn read(&self) -> RwLockReadGuard<'_, Store> {
        self.store.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Store> {
        self.store.write().unwrap_or_else(PoisonError::into_inner)
    }
}

struct Handle {
    name: PathBuf,
    writable: bool,
    shared: Arc<Shared>,
}

/// Held while files are opened and closed, and always taken before a store's lock.
static HANDLES: Mutex<BTreeMap<usize, Arc<Handle>>> = Mutex::new(BTreeMap::new());

/// A handle's number. It is random, so that one which was saved by another process names nothing here.
#[derive(Clone, Copy)]
pub struct File(pub usize);

impl File {
    pub fn open(path: &Path, mode: Mode) -> th::Result<Self> {
        close_at_exit();
        let (name, mut handles) = (std::path::absolute(path)?, lock(&HANDLES));
        let shared = join(&handles, &name, mode).map_err(|error| error.at(path.display()))?;
        // 52 bits, which a Lua number holds.
        let number = RandomState::new().hash_one(()) as usize >> 12;
        handles.insert(number, Arc::new(Handle { name, writable: mode != Mode::Read, shared }));
        Ok(Self(number))
    }

    /// Closing it again does nothing.
    pub fn close(self) -> th::Result<()> {
        let mut handles = lock(&HANDLES);
        let Some(handle) = handles.remove(&self.0) else { return Ok(()) };
        let outcome = match handles.values().any(|other| Arc::ptr_eq(&other.shared, &handle.shared)) {
            false => handle.shared.write().close(),
            true if handle.writable && handle.shared.read().is_writing() => {
                let mut store = handle.shared.write();
                store.close().and_then(|()| store.resume_reading())
            }
            true => Ok(()),
        };
        outcome.map_err(|error| error.at(handle.name.display()))
    }

    pub fn name(self) -> th::Result<PathBuf> {
        Ok(self.handle()?.name.clone())
    }

    fn handle(self) -> th::Result<Arc<Handle>> {
        lock(&HANDLES).get(&self.0).cloned().ok_or_else(|| invalid!("the file is closed"))
    }

    /// Runs `body`, which is about the object at `path`, beside any other readers.
    pub(crate) fn reading<T>(self, path: &str, body: impl FnOnce(&Store) -> Result<T>) -> th::Result<T> {
        let handle = self.handle()?;
        body(&handle.shared.read()).map_err(|error| error.at(format_args!("{path} in {}", handle.name.display())))
    }

    pub(crate) fn writing<T>(self, path: &str, body: impl FnOnce(&Store) -> Result<T>) -> th::Result<T> {
        let handle = self.handle()?;
        ensure!(handle.writable, "{} was opened only for reading", handle.name.display());
        let mut store = handle.shared.write();
        let outcome = store.file().map(drop).and_then(|()| store.start_writing()).and_then(|()| body(&store));
        outcome.map_err(|error| error.at(format_args!("{path} in {}", handle.name.display())))
    }
}

/// The store for a new handle: that of other handles on the same file, if there are any.
fn join(handles: &BTreeMap<usize, Arc<Handle>>, path: &Path, mode: Mode) -> Result<Arc<Shared>> {
    let creates = match mode {
        Mode::Read => false,
        Mode::Update => OpenOptions::new().write(true).open(path).map(|_| false)?,
        // An empty file is what `os.tmpname` leaves.
        Mode::Append => !fs::metadata(path).is_ok_and(|metadata| metadata.len() > 0),
        Mode::Create => true,
        Mode::CreateNew => fs::File::create_new(path).map(|_| true)?,
    };
    let open = |creates| if creates { Store::create(path) } else { Store::open(path) };

    if let Ok(metadata) = fs::metadata(path)
        && let Some(other) = handles.values().find(|other| other.shared.identity == store::identity(&metadata))
    {
        let is_current = other.shared.read().is_current(&metadata);
        if mode == Mode::Create || !is_current {
            let mut store = other.shared.write();
            store.close()?;
            open(creates).map(|new| *store = new).or_else(|error| store.resume_reading().and(Err(error)))?;
        }
        return Ok(other.shared.clone());
    }
    let store = open(creates)?;
    Ok(Arc::new(Shared { identity: store.identity(), store: RwLock::new(store) }))
}

/// Completes the files that a script has left open. It waits for any write in progress, and allows no further one.
pub extern "C" fn close_all() {
    let numbers: Vec<_> = lock(&HANDLES).keys().copied().collect();
    for error in numbers.into_iter().filter_map(|number| File(number).close().err()) {
        eprintln!("hdf5: {error}");
    }
}

#[allow(unsafe_code)]
fn close_at_exit() {
    static HOOK: Once = Once::new();
    // SAFETY: `close_all` takes nothing, and the library is never unloaded.
    HOOK.call_once(|| _ = unsafe { libc::atexit(close_all) });
}
