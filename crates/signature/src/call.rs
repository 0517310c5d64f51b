//! One call in progress: its matched arguments, and what it gives back.

use crate::matcher::Slots;
use crate::memo::Memo;
use crate::{Instance, Object, Shared, Value};
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::sync::Arc;
use th::file::{File, Origin};
use th::random::Generator;
use th::{Allocator, DType, Kind, Storage, Tensor};

/// What each Lua state has for itself.
pub struct Globals {
    pub default_kind: Cell<Kind>,
    pub generator: Shared,
    /// Whether the bytes behind tensors drive Lua's collector.
    pub tracks_heap: Cell<bool>,
    pub(crate) memo: RefCell<Memo>,
}

impl Instance for Generator {
    const CLASS: &'static str = "torch.Generator";
}

impl Instance for Allocator {
    const CLASS: &'static str = "torch.Allocator";
}

impl Instance for File {
    const CLASS: &'static str = "torch.File";

    fn class(&self) -> &'static str {
        match self.origin() {
            Origin::Disk => "torch.DiskFile",
            Origin::Memory => "torch.MemoryFile",
            Origin::Pipe => "torch.PipeFile",
        }
    }
}

impl Default for Globals {
    fn default() -> Self {
        Self {
            default_kind: Cell::new(Kind::host(DType::Double)),
            generator: Shared::new(Generator::from_entropy()),
            tracks_heap: Cell::new(true),
            memo: RefCell::default(),
        }
    }
}

pub struct Call<'a> {
    pub globals: &'a Globals,
    /// The kind of the call's tensors: that of the arguments, or else the default one.
    pub kind: Kind,
    pub(crate) args: &'a [Value<'a>],
    pub(crate) slots: &'a Slots,
}

impl<'a> Call<'a> {
    /// The arguments that a parameter took: none if it was left out.
    #[inline]
    pub fn taken(&self, param: usize) -> &'a [Value<'a>] {
        let (start, end) = self.slots[param];
        &self.args[start as usize..end as usize]
    }

    /// The very argument that a parameter took, as a result.
    #[inline]
    pub fn echo(&self, param: usize) -> Output {
        Output::Argument(self.slots[param].0 as usize)
    }
}

#[repr(u8)]
pub enum Output {
    Nil,
    Bool(bool),
    Number(f64),
    /// A size or a position, which is an integer in a Lua that has them.
    Count(usize),
    Text(Vec<u8>),
    /// The argument at this position.
    Argument(usize),
    Object(Object),
    List(Vec<Output>),
    /// A list of numbers, in a fraction of the memory.
    Numbers(Vec<f64>),
    Record(Vec<(&'static str, Output)>),
}

pub type Outputs = SmallVec<[Output; 2]>;

macro_rules! outputs {
    ($($type:ty: |$value:ident| $output:expr;)+) => {$(
        impl From<$type> for Output {
            #[inline]
            fn from($value: $type) -> Self {
                $output
            }
        }
    )+};
}

outputs! {
    bool: |value| Self::Bool(value);
    f64: |value| Self::Number(value);
    usize: |value| Self::Count(value);
    String: |value| Self::Text(value.into_bytes());
    &str: |value| Self::Text(value.into());
    Tensor: |value| Self::Object(value.into());
    Arc<Storage>: |value| Self::Object(Object::Storage(value));
    Shared: |value| Self::Object(Object::Shared(value));
}

impl<T: Into<Output>> From<Option<T>> for Output {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::Nil, Into::into)
    }
}

impl<T: Into<Output>> From<Vec<T>> for Output {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}

/// What a body may return: nothing, one value or a tuple. These follow the call's result tensors.
pub trait Results {
    fn append_to(self, outputs: &mut Outputs);
}

impl<T: Into<Output>> Results for T {
    #[inline]
    fn append_to(self, outputs: &mut Outputs) {
        outputs.push(self.into());
    }
}

macro_rules! tuples {
    ($(($($item:ident),*))+) => {$(
        impl<$($item: Into<Output>),*> Results for ($($item,)*) {
            #[inline]
            #[allow(non_snake_case, unused_variables)]
            fn append_to(self, outputs: &mut Outputs) {
                let ($($item,)*) = self;
                $(outputs.push($item.into());)*
            }
        }
    )+};
}

tuples!(()(A, B)(A, B, C));
