//! The types that a parameter of [`define!`](crate::define) can have, and what its body gets for each.

pub use crate::handle::Operand;
use crate::{Call, Elements, Globals, Instance, Object, Outputs, Role, Type, Value};
use smallvec::SmallVec;
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::sync::{Arc, MutexGuard};
use th::random::Generator;
use th::{DType, Dims, Kind, Layout, MAX_RANK, Result, Tensor, ensure, invalid};

/// The matcher has checked that a parameter's arguments are of its [`Arg::TYPE`].
const MATCHED: &str = "the argument was matched";

pub trait Arg {
    const TYPE: Type;
    const OPTIONAL: bool = false;
    /// What is kept during the call.
    type Held<'a>;
    /// What the body gets.
    type Lent<'b, 'a: 'b>;

    fn take<'a>(call: &Call<'a>, param: usize) -> Result<Self::Held<'a>>;
    fn lend<'b, 'a: 'b>(held: &'b mut Self::Held<'a>) -> Self::Lent<'b, 'a>;
    /// Runs after a body that succeeded.
    #[inline]
    fn finish(_held: Self::Held<'_>, _call: &Call, _param: usize, _outputs: &mut Outputs) -> Result<()> {
        Ok(())
    }
}

/// Implements [`Arg`] for types that the body gets by value.
macro_rules! plain {
    ($($type:ty: $ty:expr, $held:ty, |$call:pat_param, $args:pat_param| $take:expr;)+) => {$(
        impl Arg for $type {
            const TYPE: Type = $ty;
            type Held<'a> = $held;
            type Lent<'b, 'a: 'b> = $held;

            #[inline]
            fn take<'a>(call: &Call<'a>, param: usize) -> Result<$held> {
                let ($call, $args) = (call, call.taken(param));
                Ok($take)
            }
            #[inline]
            fn lend<'b, 'a: 'b>(held: &'b mut $held) -> $held {
                *held
            }
        }
    )+};
}

/// A position or a dimension, counted from 1 in Lua and from 0 in the body. One below 1 wraps round, out of any range.
pub struct Position;
/// The bytes of a string.
pub struct Bytes;
/// A string as a file's name.
pub struct Path;
/// The array part of a table.
pub struct List;
/// Anything; nil if it is left out. A table is read only if another signature of the function takes a [`List`].
pub struct Any;
/// A storage of the call's kind.
pub struct Storage;
pub struct AnyStorage;

#[inline]
fn number(args: &[Value]) -> f64 {
    args[0].number().expect(MATCHED)
}

#[inline]
fn bytes<'a>(args: &[Value<'a>]) -> &'a [u8] {
    if let Value::Text(text) = args[0] { text } else { unreachable!("{MATCHED}") }
}

// Fractions are cut off, as in Torch7.
plain! {
    f64: Type::Number, f64, |_, args| number(args);
    i64: Type::Number, i64, |_, args| number(args) as i64;
    usize: Type::Number, usize, |_, args| {
        ensure!(number(args) > -1.0, "out of range: expected a count, got {}", number(args));
        number(args) as usize
    };
    Position: Type::Number, usize, |_, args| (number(args) as i64).wrapping_sub(1) as usize;
    bool: Type::Bool, bool, |_, args| args[0].number().map_or(matches!(args[0], Value::Bool(true)), |n| n != 0.0);
    Bytes: Type::Text, &'a [u8], |_, args| bytes(args);
    &str: Type::Text, &'a str, |_, args| std::str::from_utf8(bytes(args)).map_err(|error| invalid!("{error}"))?;
    Path: Type::Text, &'a std::path::Path, |_, args| std::ffi::OsStr::from_bytes(bytes(args)).as_ref();
    List: Type::List, &'a [Value<'a>], |_, args| if let Value::List(items) = &args[0] { items } else { unreachable!("{MATCHED}") };
    Any: Type::Any, &'a Value<'a>, |_, args| args.first().unwrap_or(&Value::Nil);
    Storage: Type::Storage(Elements::Same), &'a Arc<th::Storage>, |_, args| args[0].storage().expect(MATCHED);
    AnyStorage: Type::Storage(Elements::Any), &'a Arc<th::Storage>, |_, args| args[0].storage().expect(MATCHED);
    Kind: Type::Implied, Kind, |call, _| call.kind;
    Globals: Type::Implied, &'a Globals, |call, _| call.globals;
}

/// In a call on a GPU, a tensor of another kind is copied to the device of the first argument.
fn convert<'a>(operand: Operand<'a>, dtype: DType, call: &Call) -> Result<Operand<'a>> {
    match call.args[0].handle() {
        Some(first) if first.kind().cuda && operand.get().kind() != first.kind().with(dtype) => {
            let device = first.header().device()?;
            operand.get().converted(dtype, device).map(|copy| Operand::Copy(copy.into()))
        }
        _ => Ok(operand),
    }
}

/// Declares tensor parameters that the body gets as `&Tensor`.
macro_rules! inputs {
    ($($(#[$doc:meta])* $name:ident: $role:ident, $elements:expr;)+) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Arg for $name {
            const TYPE: Type = Type::Tensor(Role::$role, $elements);
            type Held<'a> = Operand<'a>;
            type Lent<'b, 'a: 'b> = &'b Tensor;

            #[inline(always)]
            fn take<'a>(call: &Call<'a>, param: usize) -> Result<Operand<'a>> {
                let operand = Operand::of(call.taken(param).first().unwrap_or(&call.args[0]).handle().expect(MATCHED));
                if let Elements::Converted(dtype) = $elements { convert(operand, dtype, call) } else { Ok(operand) }
            }
            #[inline]
            fn lend<'b, 'a: 'b>(held: &'b mut Operand<'a>) -> &'b Tensor {
                held.get()
            }
        }
    )+};
}

inputs! {
    In: Input, Elements::Same;
    /// An input that a method may leave out, to work in place on its receiver.
    This: This, Elements::Same;
    Mask: Input, Elements::Converted(DType::Byte);
    Indices: Input, Elements::Converted(DType::Long);
    AnyTensor: Input, Elements::Any;
}

/// Declares tensor parameters that the body gets as `&mut Tensor`, and that the call returns.
macro_rules! results {
    ($($(#[$doc:meta])* $name:ident: $role:ident, $elements:expr;)+) => {$(
        $(#[$doc])*
        pub struct $name;

        impl Arg for $name {
            const TYPE: Type = Type::Tensor(Role::$role, $elements);
            type Held<'a> = Tensor;
            type Lent<'b, 'a: 'b> = &'b mut Tensor;

            #[inline]
            fn take<'a>(call: &Call<'a>, param: usize) -> Result<Tensor> {
                Ok(take_result(call, param, $elements))
            }
            #[inline]
            fn lend<'b, 'a: 'b>(held: &'b mut Tensor) -> &'b mut Tensor {
                held
            }
            #[inline]
            fn finish(held: Tensor, call: &Call, param: usize, outputs: &mut Outputs) -> Result<()> {
                finish_result(held, call, param, outputs)
            }
        }
    )+};
}

#[inline(always)]
fn take_result(call: &Call, param: usize, elements: Elements) -> Tensor {
    let kind = if let Elements::Fixed(dtype) = elements { call.kind.with(dtype) } else { call.kind };
    match call.taken(param).first().and_then(Value::handle) {
        Some(handle) => Operand::of(handle).get().clone(),
        None => Tensor::empty(kind),
    }
}

#[inline(always)]
fn finish_result(held: Tensor, call: &Call, param: usize, outputs: &mut Outputs) -> Result<()> {
    match call.taken(param).first().and_then(Value::handle) {
        Some(handle) => {
            handle.store(held)?;
            outputs.push(call.echo(param));
        }
        None => outputs.push(held.into()),
    }
    Ok(())
}

results! {
    /// A result, which is a new tensor if the caller gives none.
    Out: Out, Elements::Same;
    OutMask: Out, Elements::Fixed(DType::Byte);
    OutIndices: Out, Elements::Fixed(DType::Long);
    OutInts: Out, Elements::Fixed(DType::Int);
    /// A tensor that the caller must give, to be changed.
    Mut: Input, Elements::Same;
    AnyMut: Input, Elements::Any;
}

/// Like [`Out`], for a body that seldom changes the header, which is then neither copied nor stored back.
pub struct LazyOut;

impl Arg for LazyOut {
    const TYPE: Type = Out::TYPE;
    type Held<'a> = Operand<'a>;
    type Lent<'b, 'a: 'b> = &'b mut Operand<'a>;

    #[inline(always)]
    fn take<'a>(call: &Call<'a>, param: usize) -> Result<Operand<'a>> {
        let given = call.taken(param).first().and_then(Value::handle);
        Ok(given.map_or_else(|| Operand::Copy(Tensor::empty(call.kind).into()), Operand::of))
    }

    #[inline]
    fn lend<'b, 'a: 'b>(held: &'b mut Operand<'a>) -> &'b mut Operand<'a> {
        held
    }

    #[inline(always)]
    fn finish(held: Operand, call: &Call, param: usize, outputs: &mut Outputs) -> Result<()> {
        match held {
            Operand::Own(_) => outputs.push(call.echo(param)),
            Operand::Copy(header) => Out::finish(*header, call, param, outputs)?,
        }
        Ok(())
    }
}

/// Whole numbers, from a `torch.LongStorage` or, if `SPREAD`, from a run of arguments.
pub struct Longs<const SPREAD: bool>;

impl<const SPREAD: bool> Arg for Longs<SPREAD> {
    const TYPE: Type = Type::Longs { spread: SPREAD };
    type Held<'a> = SmallVec<[i64; 8]>;
    type Lent<'b, 'a: 'b> = &'b [i64];

    fn take<'a>(call: &Call<'a>, param: usize) -> Result<Self::Held<'a>> {
        let args = call.taken(param);
        Ok(match args[0].storage() {
            Some(storage) if storage.is_empty() => SmallVec::new(),
            Some(storage) => {
                let longs = Tensor::whole(storage)?.read()?;
                ensure!(longs.len() <= MAX_RANK, "expected at most {MAX_RANK} dimensions, got {}", longs.len());
                longs.cells().iter().map(th::ReadCell::get).collect()
            }
            None => args.iter().filter_map(Value::number).map(|number| number as i64).collect(),
        })
    }

    fn lend<'b, 'a: 'b>(held: &'b mut Self::Held<'a>) -> &'b [i64] {
        held
    }
}

/// A run of numbers.
pub struct Numbers;

impl Arg for Numbers {
    const TYPE: Type = Type::Numbers;
    type Held<'a> = SmallVec<[f64; 16]>;
    type Lent<'b, 'a: 'b> = &'b [f64];

    fn take<'a>(call: &Call<'a>, param: usize) -> Result<Self::Held<'a>> {
        Ok(call.taken(param).iter().filter_map(Value::number).collect())
    }

    fn lend<'b, 'a: 'b>(held: &'b mut Self::Held<'a>) -> &'b [f64] {
        held
    }
}

/// Sizes as Torch7 reads them: a negative one counts as 0.
pub fn as_sizes(longs: &[i64]) -> Dims {
    longs.iter().map(|&size| size.max(0) as usize).collect()
}

/// A negative stride asks for the contiguous one.
pub fn as_layout(sizes: &[i64], strides: Option<&[i64]>) -> Result<Layout> {
    let count = strides.map_or(sizes.len(), <[_]>::len);
    ensure!(count == sizes.len(), "expected as many strides as sizes, got {count} and {}", sizes.len());
    Layout::new(&as_sizes(sizes), |dim| usize::try_from(strides?[dim]).ok())
}

/// A `torch.LongStorage`, or a run of numbers, read by [`as_sizes`].
pub struct Sizes;

impl Arg for Sizes {
    const TYPE: Type = Longs::<true>::TYPE;
    type Held<'a> = Dims;
    type Lent<'b, 'a: 'b> = &'b [usize];

    fn take<'a>(call: &Call<'a>, param: usize) -> Result<Dims> {
        Ok(as_sizes(&Longs::<true>::take(call, param)?))
    }

    fn lend<'b, 'a: 'b>(held: &'b mut Dims) -> &'b [usize] {
        held
    }
}

/// An [`Instance`], locked for the call. A signature has at most one.
pub struct Obj<T>(PhantomData<T>);

impl<T: Instance> Arg for Obj<T> {
    const TYPE: Type = Type::Instance(T::CLASS);
    type Held<'a> = MutexGuard<'a, T>;
    type Lent<'b, 'a: 'b> = &'b mut T;

    fn take<'a>(call: &Call<'a>, param: usize) -> Result<MutexGuard<'a, T>> {
        let Value::Object(Object::Shared(shared)) = call.taken(param)[0] else { unreachable!("{MATCHED}") };
        Ok(shared.lock().expect(MATCHED))
    }

    fn lend<'b, 'a: 'b>(held: &'b mut MutexGuard<'a, T>) -> &'b mut T {
        held
    }
}

/// The generator that the caller gives, or else that of the Lua state.
pub struct Rng;

impl Arg for Rng {
    const TYPE: Type = Obj::<Generator>::TYPE;
    const OPTIONAL: bool = true;
    type Held<'a> = MutexGuard<'a, Generator>;
    type Lent<'b, 'a: 'b> = &'b mut Generator;

    fn take<'a>(call: &Call<'a>, param: usize) -> Result<Self::Held<'a>> {
        th::exec::call_log::abandon();
        match call.taken(param) {
            [] => Ok(call.globals.generator.lock().expect("the globals have a generator")),
            _ => Obj::<Generator>::take(call, param),
        }
    }

    fn lend<'b, 'a: 'b>(held: &'b mut Self::Held<'a>) -> &'b mut Generator {
        held
    }
}

/// A parameter that may be nil or left out.
impl<A: Arg> Arg for Option<A> {
    const TYPE: Type = A::TYPE;
    const OPTIONAL: bool = true;
    type Held<'a> = Option<A::Held<'a>>;
    type Lent<'b, 'a: 'b> = Option<A::Lent<'b, 'a>>;

    #[inline]
    fn take<'a>(call: &Call<'a>, param: usize) -> Result<Self::Held<'a>> {
        (!call.taken(param).is_empty()).then(|| A::take(call, param)).transpose()
    }

    #[inline]
    fn lend<'b, 'a: 'b>(held: &'b mut Self::Held<'a>) -> Self::Lent<'b, 'a> {
        held.as_mut().map(A::lend)
    }

    #[inline]
    fn finish(held: Self::Held<'_>, call: &Call, param: usize, outputs: &mut Outputs) -> Result<()> {
        held.map_or(Ok(()), |held| A::finish(held, call, param, outputs))
    }
}

/// An argument that the call returns, so that methods can be chained.
pub struct Chain<A>(PhantomData<A>);

impl<A: Arg> Arg for Chain<A> {
    const TYPE: Type = A::TYPE;
    type Held<'a> = A::Held<'a>;
    type Lent<'b, 'a: 'b> = A::Lent<'b, 'a>;

    #[inline]
    fn take<'a>(call: &Call<'a>, param: usize) -> Result<Self::Held<'a>> {
        A::take(call, param)
    }

    #[inline]
    fn lend<'b, 'a: 'b>(held: &'b mut Self::Held<'a>) -> Self::Lent<'b, 'a> {
        A::lend(held)
    }

    #[inline]
    fn finish(_: Self::Held<'_>, call: &Call, param: usize, outputs: &mut Outputs) -> Result<()> {
        outputs.push(call.echo(param));
        Ok(())
    }
}

/// A result that is stored in its argument, but not returned.
pub struct Quiet<A>(PhantomData<A>);

impl<A: Arg> Arg for Quiet<A> {
    const TYPE: Type = A::TYPE;
    type Held<'a> = A::Held<'a>;
    type Lent<'b, 'a: 'b> = A::Lent<'b, 'a>;

    fn take<'a>(call: &Call<'a>, param: usize) -> Result<Self::Held<'a>> {
        A::take(call, param)
    }

    fn lend<'b, 'a: 'b>(held: &'b mut Self::Held<'a>) -> Self::Lent<'b, 'a> {
        A::lend(held)
    }

    fn finish(held: Self::Held<'_>, call: &Call, param: usize, _: &mut Outputs) -> Result<()> {
        A::finish(held, call, param, &mut Outputs::new())
    }
}
