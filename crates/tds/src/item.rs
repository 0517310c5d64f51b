//! What a container holds, in 16 bytes, and how it compares as a key.

use crate::text::Text;
use crate::{Container, Counter};
use signature::{Handle, Instance, Object, Output, Shared, Value};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use th::{Result, Storage, invalid};

const SHORT_TEXT: usize = 14;

#[derive(Default)]
pub enum Item {
    #[default]
    Nil,
    Bool(bool),
    Number(f64),
    /// A length, and that many bytes.
    ShortText(u8, [u8; SHORT_TEXT]),
    Text(Text),
    Tensor(Arc<Handle>),
    Storage(Arc<Storage>),
    /// A container or a counter.
    Nested(Box<Shared>),
    Pointer(Arc<Pointer>),
}

const _: () = assert!(size_of::<Item>() == 16);

/// A C object of a type that a script has added, and the function that gives up our reference to it.
pub struct Pointer {
    pub address: usize,
    pub free: extern "C" fn(usize),
}

impl Drop for Pointer {
    fn drop(&mut self) {
        (self.free)(self.address);
    }
}

/// How a [`Pointer`] passes through Lua.
pub struct Foreign(pub Arc<Pointer>);

impl Instance for Foreign {
    const CLASS: &'static str = "tds.Pointer";
}

impl Item {
    /// Any thread may reach what is stored, so storages are published.
    pub fn stored(value: &Value) -> Result<Self> {
        value.object().map_or(Ok(()), Object::publish)?;
        Self::of(value)
    }

    pub fn of(value: &Value) -> Result<Self> {
        let unsupported = || invalid!("unsupported key/value type <{}>", value.type_name());
        Ok(match value {
            Value::Nil => Self::Nil,
            Value::Bool(truth) => Self::Bool(*truth),
            Value::Number(number) => Self::Number(*number),
            Value::Text(text) => Self::text(text).ok_or_else(|| invalid!("a string of 4 GiB or more is too long"))?,
            Value::Object(Object::Tensor(handle)) => Self::Tensor(handle.clone()),
            Value::Object(Object::Storage(storage)) => Self::Storage(storage.clone()),
            Value::Object(Object::Shared(shared)) => match shared.class {
                Container::HASH | Container::VEC | Counter::CLASS => Self::Nested(shared.clone().into()),
                _ => Self::Pointer(shared.lock::<Foreign>().ok_or_else(unsupported)?.0.clone()),
            },
            Value::List(_) | Value::Other(..) => return Err(unsupported()),
        })
    }

    /// Nothing for an object, which its address does not give back.
    #[inline]
    pub fn plain(key: Key) -> Option<Self> {
        Some(match key {
            Key::Nil => Self::Nil,
            Key::Bool(truth) => Self::Bool(truth),
            Key::Number(number) => Self::Number(number),
            Key::Text(text) => Self::text(text)?,
            Key::Address(_) => return None,
        })
    }

    #[inline]
    fn text(bytes: &[u8]) -> Option<Self> {
        let mut short = [0; SHORT_TEXT];
        let Some(start) = short.get_mut(..bytes.len()) else { return Text::new(bytes).map(Self::Text) };
        start.copy_from_slice(bytes);
        Some(Self::ShortText(bytes.len() as u8, short))
    }

    #[inline]
    pub fn as_key(&self) -> Key<'_> {
        match self {
            Self::Nil => Key::Nil,
            Self::Bool(truth) => Key::Bool(*truth),
            Self::Number(number) => Key::Number(*number),
            Self::ShortText(len, bytes) => Key::Text(&bytes[..usize::from(*len)]),
            Self::Text(text) => Key::Text(text.bytes()),
            Self::Tensor(handle) => Key::Address(Arc::as_ptr(handle).addr()),
            Self::Storage(storage) => Key::Address(Arc::as_ptr(storage).addr()),
            Self::Nested(shared) => Key::Address(shared.identity()),
            Self::Pointer(pointer) => Key::Address(pointer.address),
        }
    }

    /// Roughly what the item keeps alive, apart from the elements of storages and the contents of containers.
    #[inline]
    pub(crate) fn heap_bytes(&self) -> usize {
        match self {
            Self::Nil | Self::Bool(_) | Self::Number(_) | Self::ShortText(..) => 0,
            Self::Text(text) => text.bytes().len(),
            _ => size_of::<Handle>(),
        }
    }

    pub(crate) fn into_nested(self) -> Option<Shared> {
        if let Self::Nested(shared) = self { Some(*shared) } else { None }
    }
}

impl From<&Item> for Output {
    fn from(item: &Item) -> Self {
        match item {
            Item::Nil => Self::Nil,
            Item::Bool(truth) => Self::Bool(*truth),
            Item::Number(number) => Self::Number(*number),
            Item::ShortText(len, bytes) => Self::Text(bytes[..usize::from(*len)].into()),
            Item::Text(text) => Self::Text(text.bytes().into()),
            Item::Tensor(handle) => Self::Object(Object::Tensor(handle.clone())),
            Item::Storage(storage) => storage.clone().into(),
            Item::Nested(shared) => Shared::clone(shared).into(),
            Item::Pointer(pointer) => Shared::new(Foreign(pointer.clone())).into(),
        }
    }
}

/// An item, borrowed. Keys are equal as in a Lua table: 0 is -0, NaN is nothing, and an object is only itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Key<'a> {
    Nil,
    Bool(bool),
    Number(f64),
    Text(&'a [u8]),
    Address(usize),
}

impl Key<'_> {
    #[inline]
    pub(crate) fn is_valid(self) -> bool {
        !matches!(self, Self::Nil) && !matches!(self, Self::Number(number) if number.is_nan())
    }
}

impl Hash for Key<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        match *self {
            Self::Nil => {}
            Self::Bool(truth) => truth.hash(hasher),
            // Adding 0 turns -0 into 0.
            Self::Number(number) => (number + 0.0).to_bits().hash(hasher),
            Self::Text(text) => hasher.write(text),
            Self::Address(address) => address.hash(hasher),
        }
    }
}

impl fmt::Display for Key<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Nil => out.write_str("nil"),
            Self::Bool(truth) => truth.fmt(out),
            Self::Number(number) => number.fmt(out),
            Self::Text(_) => out.write_str("a string"),
            Self::Address(_) => out.write_str("an object"),
        }
    }
}
