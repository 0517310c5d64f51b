//! The one way from C into Rust: a row's name and its arguments. `c/src/bridge.h` is the other end.
//!
//! It never unwinds. An error goes back as text, and C raises it once these frames are gone.

use crate::registry;
use rustc_hash::FxHashMap;
use signature::{Builtin, CallForm, Globals, Library, Object, Output, Outputs, Value};
use smallvec::SmallVec;
use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use th::{DType, Error, Kind, Layout, Result, Storage, Tensor, ensure, invalid};

const NIL: c_int = 0;
const BOOLEAN: c_int = 1;
const NUMBER: c_int = 2;
const TEXT: c_int = 3;
const OBJECT: c_int = 4;
const OBJECTS: c_int = 5;
const SPAN: c_int = 6;
const MATRICES: c_int = 7;

const FAILED: c_int = 1;
const SHORT_OF_MEMORY: c_int = 2;

/// The bytes that C has for a message.
const MESSAGE_ROOM: usize = 1024;

/// `THValue`.
#[derive(Default)]
#[repr(C)]
pub struct Word {
    tag: c_int,
    /// That of a span's or a matrix's elements.
    kind: c_int,
    count: usize,
    /// An address, or the bits of a double.
    bits: usize,
}

/// `THMatrices`.
#[repr(C)]
struct Matrices {
    data: usize,
    sizes: [usize; 3],
    strides: [usize; 3],
}

static ROWS: OnceLock<FxHashMap<Vec<u8>, &'static Builtin>> = OnceLock::new();
static LIBRARIES: OnceLock<Libraries> = OnceLock::new();

/// Gives libraries, each with the word that C puts before the names of its rows. It is called when C first needs one.
pub type Libraries = fn() -> Vec<(&'static str, &'static Library)>;

pub(crate) fn offer(libraries: Libraries) {
    LIBRARIES.get_or_init(|| libraries);
}

fn row(name: &CStr) -> Result<&'static Builtin> {
    let rows = ROWS.get_or_init(|| {
        let named = |(prefix, library): (&'static str, &'static Library)| {
            library.builtins().iter().map(move |builtin| (format!("{prefix}.{}", builtin.name).into_bytes(), builtin))
        };
        LIBRARIES.get().into_iter().flat_map(|libraries| libraries()).flat_map(named).collect()
    });
    rows.get(name.to_bytes()).copied().ok_or_else(|| invalid!("{name:?} is missing: libTH is from another build"))
}

/// The low bits count through `DType::ALL`, and the next tells the side. A negative number is no kind.
fn kind_of(code: c_int) -> Option<Kind> {
    usize::try_from(code).ok().map(|code| Kind { dtype: DType::ALL[code % 8], cuda: code >= 8 })
}

impl Word {
    /// # Safety
    /// The word has the address of as many items as it counts.
    unsafe fn items<T>(&self) -> Result<&[T]> {
        ensure!(self.count <= isize::MAX as usize, "expected a count, got {}", self.count as isize);
        ensure!(self.bits != 0 || self.count == 0, "expected an array or a string, got NULL");
        // SAFETY: passed on from the caller.
        Ok(if self.count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.bits as _, self.count) } })
    }

    /// Appends the objects that the word stands for.
    ///
    /// # Safety
    /// The word is what its tag says.
    unsafe fn objects(&self, objects: &mut SmallVec<[Object; 6]>) -> Result<()> {
        let known = |address| {
            ensure!(address != 0, "expected an object, got NULL");
            registry::find(address).and_then(|object| object.sync().map(|()| object))
        };
        // SAFETY: passed on from the caller. What is made over C's memory ends with the call.
        unsafe {
            let borrow = |address, len| {
                let kind = kind_of(self.kind).expect("raw memory has a kind");
                Storage::foreign(kind.dtype, kind.device()?, address, len)
            };
            match self.tag {
                OBJECT => objects.push(known(self.bits)?),
                OBJECTS => self.items()?.iter().try_for_each(|&each| known(each).map(|object| objects.push(object)))?,
                SPAN => objects.push(Object::Storage(borrow(self.bits, self.count)?)),
                MATRICES => {
                    let Matrices { data, sizes, strides } = &*(self.bits as *const Matrices);
                    let layout = Layout::strided(sizes, strides)?;
                    objects.push(Tensor::over(borrow(*data, layout.extent())?, 0, layout).into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// # Safety
    /// The word is what its tag says, and the next objects are its own.
    unsafe fn value<'a>(&'a self, objects: &mut std::slice::Iter<'a, Object>) -> Result<Value<'a>> {
        Ok(match self.tag {
            NIL => Value::Nil,
            BOOLEAN => Value::Bool(self.bits != 0),
            NUMBER => Value::Number(f64::from_bits(self.bits as u64)),
            // SAFETY: passed on from the caller.
            TEXT => Value::Text(unsafe { self.items() }?),
            OBJECTS => Value::List(objects.take(self.count).map(Value::Object).collect()),
            _ => objects.next().map_or(Value::Nil, Value::Object),
        })
    }

    /// A result, which C then owns: an object as a reference, and text as memory from `malloc`.
    fn of(output: Output, args: &[Value]) -> Result<Self> {
        let number = |value: f64| Self { tag: NUMBER, bits: value.to_bits() as usize, ..Self::default() };
        let reference = |object: &Object| {
            let bits = crate::expose(object)?;
            registry::count(bits, 1).map(|_| Self { tag: OBJECT, bits, ..Self::default() })
        };
        Ok(match output {
            Output::Bool(value) => number(value.into()),
            Output::Number(value) => number(value),
            Output::Count(count) => number(count as f64),
            Output::Object(object) => reference(&object)?,
            Output::Argument(position) => match args[position] {
                Value::Object(object) => reference(object)?,
                _ => Self::default(),
            },
            Output::Text(bytes) => {
                // SAFETY: the block is checked, and has room for the bytes and a zero.
                unsafe {
                    let copy = libc::calloc(bytes.len() + 1, 1).cast::<u8>();
                    ensure!(!copy.is_null(), "not enough memory for {} bytes of text", bytes.len());
                    copy.copy_from(bytes.as_ptr(), bytes.len());
                    Self { tag: TEXT, kind: 0, count: bytes.len(), bits: copy.expose_provenance() }
                }
            }
            _ => Self::default(),
        })
    }
}

/// Lends out this thread's. An allocator's callback may call us from within a call, and then gets new ones.
fn with_globals<R>(body: impl FnOnce(&Globals) -> R) -> R {
    thread_local! {
        static IDLE: Cell<Option<Box<Globals>>> = const { Cell::new(None) };
    }
    let globals = IDLE.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = body(&globals);
    let _ = IDLE.try_with(|idle| idle.set(Some(globals)));
    result
}

/// # Safety
/// Each word is what its tag says.
unsafe fn run(name: &CStr, kind: Option<Kind>, words: &[Word], result: Option<&mut Word>) -> Result<()> {
    let (builtin, mut objects, mut outputs) = (row(name)?, SmallVec::new(), Outputs::new());
    // SAFETY: passed on from the caller.
    words.iter().try_for_each(|word| unsafe { word.objects(&mut objects) })?;
    let (mut rest, mut args) = (objects.iter(), SmallVec::<[Value; 8]>::new());
    for word in words {
        // SAFETY: passed on from the caller.
        args.push(unsafe { word.value(&mut rest) }?);
    }
    th::context::set_function(builtin.name);
    with_globals(|globals| builtin.call(CallForm { kind, ..CallForm::default() }, globals, &args, &mut outputs))?;
    // A Cuda result may have a new storage, or not have been launched yet.
    for (word, arg) in words.iter().zip(&args) {
        match arg {
            Value::Object(object) if word.tag == OBJECT && object.is_cuda() => _ = crate::expose(object)?,
            _ => {}
        }
    }
    if let Some((result, output)) = result.zip(outputs.pop()) {
        *result = Word::of(output, &args)?;
    }
    Ok(())
}

/// Runs a row, whose last output goes to `result`. Unless it returns 0, `message` says what went wrong.
///
/// # Safety
/// As `THDispatch` is declared.
pub(crate) unsafe extern "C" fn dispatch(
    name: *const c_char,
    kind: c_int,
    words: *const Word,
    count: usize,
    result: Option<&mut Word>,
    message: *mut u8,
) -> c_int {
    // SAFETY: passed on from the caller.
    let body = || unsafe { run(CStr::from_ptr(name), kind_of(kind), std::slice::from_raw_parts(words, count), result) };
    let outcome = catch_unwind(AssertUnwindSafe(body));
    let Err(error) = outcome.unwrap_or_else(|_| Err(invalid!("internal error; please report it"))) else { return 0 };
    let mut text = error.to_string().into_bytes();
    text.truncate(MESSAGE_ROOM - 1);
    text.push(0);
    // SAFETY: the text has been cut to fit.
    unsafe { message.copy_from(text.as_ptr(), text.len()) };
    if matches!(error, Error::OutOfMemory { .. }) { SHORT_OF_MEMORY } else { FAILED }
}
