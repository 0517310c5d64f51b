//! Chooses one major version of CUDA for the process, and opens that version's libraries with what they need.
//!
//! The loader serves a request by name from what is open already. So the driver is opened first, and a library's
//! dependencies before it, each by its full path; a stub or another version on the library path is then never seen.
#![allow(unsafe_code)]

use crate::catalog::{CUBLAS, CUDNN, Entry, JETSONS, MAJORS, NVRTC, first_cuda_for};
use crate::library::{Found, Library, first_usable};
use crate::places::{self, Place};
use crate::{driver, setting};
use elf::abi::{DT_NEEDED, DT_SONAME};
use std::cmp::Reverse;
use std::ffi::c_int;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Libraries whose number is that of their CUDA, and which so tell the CUDA of a file that needs them.
const TELLTALES: [&str; 3] = ["libcublas.so.", "libcublasLt.so.", "libnvJitLink.so."];

/// The part of cuDNN 9, or of 8, that needs no other.
const CUDNN_CORES: [&str; 2] = ["libcudnn_graph.so", "libcudnn_ops_infer.so"];
/// cuDNN 9.11 and later serve no card before this one.
const CUDNN_CUT: (usize, (usize, usize)) = (91100, (7, 5));

crate::api! {
    struct Cudnn {
        fn cudnnGetVersion() -> usize;
        fn cudnnGetCudartVersion() -> usize;
    }
}

/// The version of CUDA that this process uses, and where to look for it.
struct Choice {
    major: c_int,
    places: Vec<Place>,
}

static CHOICE: LazyLock<Choice> = LazyLock::new(|| Choice::new(places::for_libraries(), &runnable()));

fn cards() -> impl Iterator<Item = (usize, usize)> {
    crate::gpus().unwrap_or_default().iter().filter_map(|gpu| gpu.real_capability().ok())
}

/// The first CUDA that knows every card.
fn needed() -> (c_int, c_int) {
    cards().map(first_cuda_for).max().unwrap_or_default()
}

pub fn is_jetson() -> bool {
    cards().any(|card| JETSONS.contains(&card))
}

/// The major versions that the driver can run and that serve every card, the newest first. There is at least one.
fn runnable() -> Vec<c_int> {
    let newest = driver::load().map_or(c_int::MAX, |driver| driver.cuda().0);
    let card = cards().min();
    let [.., (oldest, _)] = MAJORS;
    let fits = |major, lowest| major <= newest && card.is_none_or(|card| card >= lowest);
    MAJORS.into_iter().filter(|&(major, lowest)| fits(major, lowest) || major == oldest).map(|row| row.0).collect()
}

/// The version of CUDA whose wheels suit this machine, if it has a driver.
pub fn suitable() -> Option<String> {
    let ((major, minor), best) = (driver::load().ok()?.cuda(), runnable()[0]);
    Some(if best == major { format!("{major}.{minor}") } else { best.to_string() })
}

impl Choice {
    /// Takes the first place that has both NVRTC and cuBLAS of one version that knows the cards, and its newest;
    /// failing that, the nearest.
    fn new(mut places: Vec<Place>, majors: &[c_int]) -> Self {
        let essentials = |places: &[Place], major| {
            let sought = [&NVRTC, &CUBLAS].into_iter().filter(|entry| setting(entry.variable).is_none());
            sought.filter(|entry| !entry.files(places, major).is_empty()).count()
        };
        let needed = needed();
        let fitness = |place: &Place, major| {
            (essentials(std::slice::from_ref(place), major), needed.min((major, minor_version(place, major))))
        };
        let merit = |&major: &c_int| {
            let best = places.iter().zip(0..).map(|(place, rank)| (fitness(place, major), Reverse(rank))).max();
            (essentials(&places, major), best, major)
        };
        let major = majors.iter().copied().max_by_key(merit).expect("some version is runnable");
        // The place that won comes first, and those that hold only other versions last.
        places.sort_by_cached_key(|place| {
            let has = |major| essentials(std::slice::from_ref(place), major);
            (Reverse(fitness(place, major)), has(major) == 0 && MAJORS.iter().any(|other| has(other.0) > 0))
        });
        Self { major, places }
    }
}

/// The minor version of a place's CUDA, which is in the name of NVRTC's builtins, or else 0.
fn minor_version(place: &Place, major: c_int) -> c_int {
    let nvrtc = NVRTC.files(std::slice::from_ref(place), major).into_iter().next();
    let (parts, start) = (nvrtc.map(|file| NVRTC.parts_of(&file)), format!("{}.{major}.", NVRTC.parts[0]));
    parts.iter().flatten().filter_map(|part| places::name(part).strip_prefix(&start)?.parse().ok()).max().unwrap_or(0)
}

/// A warning, if the chosen CUDA is older than a card.
pub fn outdated() -> Option<String> {
    let (Choice { major, places }, (first, point)) = (&*CHOICE, needed());
    let minor = minor_version(places.first()?, *major);
    (!NVRTC.files(&places[..1], *major).is_empty() && (*major, minor) < (first, point))
        .then(|| format!("CUDA {major}.{minor} is older than a card, which needs {first}.{point}.\n{}", how_to_fetch()))
}

fn how_to_fetch() -> &'static str {
    match setting("CUTORCH_CUDA") {
        _ if is_jetson() => "Install JetPack's libraries, with `sudo apt install nvidia-jetpack`.",
        Some(_) => "Run `th --fetch-cuda` to download NVIDIA's libraries, and unset CUTORCH_CUDA, which hides them.",
        None => "Run `th --fetch-cuda` to download NVIDIA's libraries.",
    }
}

/// The libraries that a file needs, and its own name, read without loading it. A bad file is left to the loader.
fn linkage(path: &Path) -> Option<(Vec<String>, Option<String>)> {
    let mut file = elf::ElfStream::<elf::endian::NativeEndian, _>::open_stream(std::fs::File::open(path).ok()?).ok()?;
    let tags: Vec<_> = file.dynamic().ok()??.iter().collect();
    let (_, strings) = file.dynamic_symbol_table().ok()??;
    let names = |kind| {
        let offsets = tags.iter().filter(move |tag| tag.d_tag == kind).map(|tag| tag.d_val() as usize);
        offsets.filter_map(|offset| strings.get(offset).ok()).map(String::from)
    };
    Some((names(DT_NEEDED).collect(), names(DT_SONAME).next()))
}

/// The numbers after `.so` in a library's name.
fn numbers(name: &str) -> Vec<&str> {
    name.split_once(".so.").map_or(Vec::new(), |(_, numbers)| numbers.split('.').collect())
}

/// Opens a file after the CUDA libraries that it needs, which are sought in `folders`, and adds them all to `opened`.
fn open_linked(path: &Path, folders: &[PathBuf], opened: &mut Vec<Library>) -> Found<()> {
    let (needed, _) = linkage(path).unwrap_or_default();
    for name in needed.iter().filter(|name| places::is_nvidias(name) && !Library::is_loaded(name)) {
        if let Some(file) = folders.iter().map(|folder| folder.join(name)).find(|file| file.exists()) {
            open_linked(&file, folders, opened)?;
        }
    }
    let library = Library::open(path).map_err(|problem| match path.display().to_string() {
        path if problem.starts_with(&path) => problem,
        path => format!("{path} needs {problem}"),
    });
    library.map(|library| opened.push(library))
}

impl Entry {
    /// Gives each file of the chosen CUDA to `accept`, until it takes one. The error says what was tried, and the cure.
    pub fn find<T>(&self, accept: impl Fn(&Library) -> Found<T>) -> Found<T> {
        let Choice { major, places } = &*CHOICE;
        let named = setting(self.variable).is_some();
        let attempt = |file: &Path| {
            if !named {
                check_links(file, *major)?;
            }
            self.uses.iter().for_each(|other| other.preload());
            if !named && std::ptr::eq(self, &CUDNN) {
                check_cudnn(file, *major)?;
            }
            self.open(file, places, |library| {
                accept(library).inspect(|_| crate::log!("{} is {}", self.title, library.path.display()))
            })
        };
        first_usable(self.title, self.variable, || self.files(places, *major), || self.cure(), attempt)
    }

    /// A library that is missing matters only to one that links to it, and then the loader says so.
    fn preload(&self) {
        self.find(|_| Ok(())).unwrap_or_default();
    }

    /// Opens one file with its parts and dependencies, which all stay open if `accept` takes it.
    pub(crate) fn open<T>(&self, file: &Path, places: &[Place], accept: impl Fn(&Library) -> Found<T>) -> Found<T> {
        let real = file.canonicalize().unwrap_or_else(|_| file.into());
        let beside = real.parent().unwrap_or(&real);
        let wheels = beside.ancestors().nth(2).filter(|folder| folder.ends_with("nvidia")).map(places::wheels);
        let elsewhere = places.iter().flat_map(|place| place.folders.iter().cloned());
        let folders: Vec<_> =
            [beside.into()].into_iter().chain(wheels.into_iter().flatten()).chain(elsewhere).collect();

        let mut opened = Vec::new();
        for path in self.parts_of(file).iter().map(PathBuf::as_path).chain([file]) {
            open_linked(path, &folders, &mut opened)?;
        }
        let found = accept(opened.last().expect("the file was opened"))?;
        opened.into_iter().for_each(Library::keep);
        Ok(found)
    }

    /// The parts beside `file` that have its major version, under the short names by which it opens them.
    fn parts_of(&self, file: &Path) -> Vec<PathBuf> {
        let (Ok(real), Some((_, Some(own_name)))) = (file.canonicalize(), linkage(file)) else { return Vec::new() };
        let mut files = places::entries(real.parent().unwrap_or(&real));
        files.retain(|path| {
            let (name, version) = (places::name(path), numbers(places::name(path)));
            let is_part = self.parts.iter().any(|part| name.starts_with(part));
            is_part && version.len() <= 2 && version.first() == numbers(&own_name).first()
        });
        files
    }

    fn names_in(&self, major: c_int) -> impl Iterator<Item = &'static str> {
        self.names.iter().filter(move |row| row.0 == major).map(|row| row.1)
    }

    fn within(&self, folder: &Path, major: c_int) -> Vec<PathBuf> {
        self.names_in(major).map(|name| folder.join(name)).filter(|file| file.exists()).collect()
    }

    /// NCCL does not tell its CUDA, so in each place the folders that have this version's NVRTC come first.
    fn files(&self, places: &[Place], major: c_int) -> Vec<PathBuf> {
        let in_place = |place: &Place| {
            let mut folders: Vec<_> = place.folders.iter().collect();
            folders.sort_by_cached_key(|folder| NVRTC.within(folder, major).is_empty());
            folders.into_iter().flat_map(|folder| self.within(folder, major)).collect::<Vec<_>>()
        };
        places.iter().flat_map(in_place).collect()
    }

    /// The end of an error: where it was sought, which files were passed over, and how to get one.
    fn cure(&self) -> String {
        let Choice { major, places } = &*CHOICE;
        let names = self.names_in(*major).collect::<Vec<_>>().join(" or ");
        let titles = places.iter().map(|place| place.title.as_str()).collect::<Vec<_>>().join(", ");
        let mut text = format!("\n   no usable {names} of CUDA {major} is in {titles}");
        let (tried, runnable) = (self.files(places, *major), runnable());
        for (other, _) in MAJORS {
            if let Some(file) = self.files(places, other).into_iter().find(|file| !tried.contains(file)) {
                let why =
                    if runnable.contains(&other) { "is not mixed in" } else { "the driver or the card cannot run" };
                text += &format!("\n   {} is of CUDA {other}, which {why}", file.display());
            }
        }
        let version = suitable().unwrap_or_else(|| major.to_string());
        let advice = format!("{text}\n{} Or name the file in {}.", how_to_fetch(), self.variable);
        if is_jetson() {
            return advice;
        }
        format!(
            "{advice} If this machine is offline, run `th --fetch-cuda={version} FOLDER` on another, copy the folder, \
             and name it in CUTORCH_CUDA."
        )
    }
}

fn same_major(file: &Path, of_file: c_int, chosen: c_int) -> Found<()> {
    if of_file == chosen { Ok(()) } else { Err(format!("{} is of CUDA {of_file}, not {chosen}", file.display())) }
}

/// cuSOLVER and cuSPARSE each keep one name across two versions of CUDA.
fn check_links(file: &Path, major: c_int) -> Found<()> {
    let (needed, _) = linkage(file).unwrap_or_default();
    let number = |name: &String| TELLTALES.iter().find_map(|telltale| name.strip_prefix(telltale)?.parse().ok());
    same_major(file, needed.iter().find_map(number).unwrap_or(major), major)
}

/// cuDNN has one name for every CUDA and links to none, so it has to be asked. Only its core is opened for that: the
/// loader never closes some other parts, and would then serve them to the next cuDNN. Without parts it would abort.
fn check_cudnn(file: &Path, major: c_int) -> Found<()> {
    let (name, parts) = (file.display(), CUDNN.parts_of(file));
    let core = parts.iter().find(|part| CUDNN_CORES.iter().any(|core| places::name(part).starts_with(core)));
    let core = Library::open(core.ok_or_else(|| format!("{name} has none of its parts beside it"))?)?;
    let api = Cudnn::resolve(&core)?;
    // SAFETY: the calls take nothing, and the library is open until they have been waited for.
    let ask = move || unsafe { ((api.cudnnGetVersion)(), (api.cudnnGetCudartVersion)() as c_int) };
    // A call leaves thread-local data, which keeps the core loaded for as long as that thread lives.
    let (version, cuda) = std::thread::spawn(ask).join().expect("C does not panic");
    same_major(file, cuda / 1000, major)?;
    let is_served =
        |card| (version < CUDNN_CUT.0 || card >= CUDNN_CUT.1) && (major, cuda % 1000 / 10) >= first_cuda_for(card);
    cards().find(|&card| !is_served(card)).map_or(Ok(()), |(major, minor)| {
        Err(format!("{name}, of version {version}, does not serve compute capability {major}.{minor}"))
    })
}
