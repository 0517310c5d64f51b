//! Calls functions of any signatures with any arguments.
//!
//! Nothing may panic, each parameter gets arguments of its type, the arguments are taken in order, and a match that is
//! remembered from an earlier call is the one that a new search finds.
#![no_main]

use arbitrary::Arbitrary;
use signature::args::{self, Arg};
use signature::{Call, CallForm, Globals, Instance, Library, Object, Output, Outputs, Overload, Param, Shared, Value};
use std::sync::LazyLock;
use th::random::Generator;
use th::{Allocator, DType, Device, Family, Kind, Result, Tensor, cpu};

/// Backtracking is exponential in the optional parameters, of which no real signature has this many.
const MAX_PARAMS: usize = 10;

type Take = fn(&Call, usize, &mut Outputs) -> Result<()>;

/// What `define!` does for one parameter.
fn take<A: Arg>(call: &Call, param: usize, outputs: &mut Outputs) -> Result<()> {
    let mut held = A::take(call, param)?;
    A::lend(&mut held);
    A::finish(held, call, param, outputs);
    Ok(())
}

macro_rules! types {
    ($($type:ty),+) => {
        &[$((Param { name: stringify!($type), ty: <$type>::TYPE, optional: <$type>::OPTIONAL }, take::<$type>)),+]
    };
}

const TYPES: &[(Param, Take)] = {
    use args::*;
    types! {
        In, This, Mask, Indices, AnyTensor, Out, OutMask, OutIndices, OutInts, Mut, Quiet<Out>, Chain<In>, Storage,
        AnyStorage, f64, i64, usize, Position, bool, Bytes, &str, Path, List, Any, Kind, Longs<false>, Longs<true>,
        Numbers, Sizes, Rng, Obj<Generator>, Option<In>, Option<Mut>, Option<Indices>, Option<f64>, Option<Position>,
        Option<bool>, Option<&str>, Option<Sizes>, Option<Storage>, Option<List>
    }
};

static GPUS: LazyLock<Vec<Device>> = LazyLock::new(|| cpu::stand_ins(2, usize::MAX));

#[derive(Arbitrary, Clone, Copy, Debug)]
struct AnyKind(u8);

impl AnyKind {
    fn tensor(self, len: usize) -> Tensor {
        let device = *GPUS.get(usize::from(self.0 >> 3 & 3)).unwrap_or(&cpu::HOST);
        Tensor::new(DType::ALL[usize::from(self.0 & 7)], device, &[len]).unwrap()
    }
}

#[derive(Arbitrary, Debug)]
enum Argument {
    Nil,
    Bool(bool),
    Number(f64),
    Text(Vec<u8>),
    Tensor(AnyKind, u8),
    Storage(AnyKind, u8),
    Longs(Vec<i64>),
    Generator,
    Allocator,
    List,
    Function,
}

impl Argument {
    fn object(&self) -> Option<Object> {
        Some(match self {
            Self::Tensor(kind, len) => kind.tensor(usize::from(len % 4)).into(),
            Self::Storage(kind, len) => Object::Storage(kind.tensor(2 * usize::from(*len)).storage()?.clone()),
            Self::Longs(longs) => {
                Object::Storage(Tensor::from_values(&[longs.len()], longs.iter().copied()).ok()?.storage()?.clone())
            }
            Self::Generator => Object::Shared(Shared::new(Generator::new(1))),
            Self::Allocator => Object::Shared(Shared::new(Allocator(|bytes| cpu::HOST.allocate(bytes)))),
            _ => return None,
        })
    }

    fn value<'a>(&'a self, object: &'a Option<Object>) -> Value<'a> {
        match (self, object) {
            (_, Some(object)) => Value::Object(object),
            (Self::Bool(truth), _) => Value::Bool(*truth),
            (Self::Number(number), _) => Value::Number(*number),
            (Self::Text(text), _) => Value::Text(text),
            (Self::List, _) => Value::List(Vec::new()),
            (Self::Function, _) => Value::Other("function", 1),
            _ => Value::Nil,
        }
    }
}

#[derive(Arbitrary, Debug)]
struct Invocation {
    method: bool,
    lenient: bool,
    constructs: Option<AnyKind>,
    arguments: Vec<Argument>,
}

/// A signature of the chosen types, whose body reports which overload it is and which arguments it took.
fn overload(number: usize, choices: &[u8]) -> Overload {
    let mut rows: Vec<_> =
        choices.iter().take(MAX_PARAMS).map(|&each| TYPES[usize::from(each) % TYPES.len()]).collect();
    // An instance is locked for the call, so a signature has at most one.
    let mut instances = 0..;
    rows.retain(|(param, _)| param.ty != signature::Type::Instance(Generator::CLASS) || instances.next() == Some(0));
    Overload {
        family: if number % 2 == 0 { Family::All } else { Family::Floats },
        params: Box::leak(rows.iter().map(|row| row.0).collect()),
        body: Box::new(move |call, outputs| {
            let (mut report, mut next) = (format!("overload {number} for {}:", call.kind), std::ptr::null());
            for (param, (_, take)) in rows.iter().enumerate() {
                let taken = call.taken(param);
                assert!(taken.as_ptr() >= next, "parameter {param} goes back");
                next = taken.as_ptr_range().end;
                report += &format!(" {:?}", taken.as_ptr_range());
                take(call, param, &mut Outputs::new())?;
            }
            outputs.push(report.into());
            Ok(())
        }),
    }
}

fn outcome(
    library: &Library,
    form: CallForm,
    globals: &Globals,
    args: &[Value],
) -> std::result::Result<Vec<u8>, String> {
    let mut outputs = Outputs::new();
    library.builtins()[0].call(form, globals, args, &mut outputs).map_err(|error| error.to_string())?;
    let Some(Output::Text(report)) = outputs.pop() else { panic!("the body did not run") };
    Ok(report)
}

libfuzzer_sys::fuzz_target!(|input: ([Vec<u8>; 3], Vec<Invocation>)| {
    let (mut library, mut leaked) = (Library::default(), Vec::new());
    for (number, choices) in input.0.iter().enumerate() {
        let overload = overload(number, choices);
        leaked.push(std::ptr::from_ref(overload.params).cast_mut());
        library.add("f", overload);
    }
    let globals = Globals::default();
    for Invocation { method, lenient, constructs, arguments } in input.1.iter().take(4) {
        let kind = constructs.map(|kind| kind.tensor(0).kind());
        let form = CallForm { method: *method, lenient: *lenient, ffi: false, kind };
        let objects: Vec<_> = arguments.iter().map(Argument::object).collect();
        let args: Vec<_> = arguments.iter().zip(&objects).map(|(argument, object)| argument.value(object)).collect();
        assert_eq!(outcome(&library, form, &globals, &args), outcome(&library, form, &Globals::default(), &args));
    }
    drop(library);
    // SAFETY: each came from `Box::leak`, and only the library referred to it.
    leaked.into_iter().for_each(|params| drop(unsafe { Box::from_raw(params) }));
});
