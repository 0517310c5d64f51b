//! What a script can pass to a function.

use crate::Handle;
use std::any::Any;
use std::sync::atomic::{Ordering, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use th::{Storage, Tensor, lock};

/// A Rust type whose values are objects in Lua, other than tensors and storages.
pub trait Instance: Send + 'static {
    /// The class that errors ask for.
    const CLASS: &'static str;

    /// The class of this value, which may be derived from [`Self::CLASS`].
    fn class(&self) -> &'static str {
        Self::CLASS
    }
}

/// An [`Instance`] with its type erased.
#[derive(Clone)]
pub struct Shared {
    pub class: &'static str,
    pub(crate) base: &'static str,
    value: Arc<dyn Any + Send + Sync>,
}

impl Shared {
    pub fn new<T: Instance>(value: T) -> Self {
        Self { class: value.class(), base: T::CLASS, value: Arc::new(Mutex::new(value)) }
    }

    pub fn lock<T: Instance>(&self) -> Option<MutexGuard<'_, T>> {
        self.value.downcast_ref().map(lock)
    }

    /// The value with no lock, if this is the only reference to it.
    ///
    /// # Safety
    /// While the result lives, nothing else uses or clones this reference.
    #[inline]
    #[allow(unsafe_code, clippy::mut_from_ref)]
    pub unsafe fn unshared<T: Instance>(&self) -> Option<&mut T> {
        (Arc::strong_count(&self.value) == 1 && self.value.is::<Mutex<T>>()).then(|| {
            // Sees what a thread stored before it dropped its reference.
            fence(Ordering::Acquire);
            // SAFETY: the type has been checked, and the caller has the only way to the value. A weak reference
            // is handed on only while its object is retained, which takes a strong one.
            let mutex = unsafe { &mut *Arc::as_ptr(&self.value).cast::<Mutex<T>>().cast_mut() };
            mutex.get_mut().unwrap_or_else(PoisonError::into_inner)
        })
    }

    /// The value, if this was the last reference to it.
    pub fn into_inner<T: Instance>(self) -> Option<T> {
        let mutex: Mutex<T> = Arc::into_inner(self.value.downcast().ok()?)?;
        Some(mutex.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    pub fn identity(&self) -> usize {
        Arc::as_ptr(&self.value).addr()
    }
}

/// What a userdata of ours refers to.
#[derive(Clone)]
pub enum Object {
    Tensor(Arc<Handle>),
    Storage(Arc<Storage>),
    Shared(Shared),
}

/// A reference that does not keep its object alive.
pub enum WeakObject {
    Tensor(Weak<Handle>),
    Storage(Weak<Storage>),
    Shared { class: &'static str, base: &'static str, value: Weak<dyn Any + Send + Sync> },
}

impl WeakObject {
    pub fn upgrade(&self) -> Option<Object> {
        Some(match *self {
            Self::Tensor(ref handle) => Object::Tensor(handle.upgrade()?),
            Self::Storage(ref storage) => Object::Storage(storage.upgrade()?),
            Self::Shared { class, base, ref value } => Object::Shared(Shared { class, base, value: value.upgrade()? }),
        })
    }

    pub fn is_alive(&self) -> bool {
        0 < match self {
            Self::Tensor(handle) => handle.strong_count(),
            Self::Storage(storage) => storage.strong_count(),
            Self::Shared { value, .. } => value.strong_count(),
        }
    }
}

impl Object {
    pub fn downgrade(&self) -> WeakObject {
        match self {
            Self::Tensor(handle) => WeakObject::Tensor(Arc::downgrade(handle)),
            Self::Storage(storage) => WeakObject::Storage(Arc::downgrade(storage)),
            Self::Shared(Shared { class, base, value }) => {
                WeakObject::Shared { class, base, value: Arc::downgrade(value) }
            }
        }
    }

    pub fn is_cuda(&self) -> bool {
        match self {
            Self::Tensor(handle) => handle.kind().cuda,
            Self::Storage(storage) => storage.kind().cuda,
            Self::Shared(_) => false,
        }
    }

    #[inline]
    pub fn prefetch(&self) {
        if let Self::Tensor(handle) = self {
            th::prefetch(handle);
        }
    }

    /// Takes on what C has written to the object's struct, or says what is wrong with it.
    #[inline]
    pub fn sync(&self) -> th::Result<()> {
        match self {
            Self::Tensor(handle) => handle.sync(),
            Self::Storage(storage) => storage.check_mirror(),
            Self::Shared(_) => Ok(()),
        }
    }

    /// A number that is the same for all references to one object.
    pub fn identity(&self) -> usize {
        match self {
            Self::Tensor(handle) => Arc::as_ptr(handle).addr(),
            Self::Storage(storage) => storage.identity(),
            Self::Shared(shared) => shared.identity(),
        }
    }

    /// Readies the object for other threads.
    pub fn publish(&self) -> th::Result<()> {
        match self {
            Self::Tensor(handle) => handle.publish(),
            Self::Storage(storage) => storage.publish(),
            Self::Shared(_) => Ok(()),
        }
    }
}

impl From<Tensor> for Object {
    #[inline]
    fn from(tensor: Tensor) -> Self {
        Self::Tensor(Arc::new(Handle::new(tensor)))
    }
}

// A plain tag is quicker to test than one that hides in the vector.
#[repr(u8)]
pub enum Value<'a> {
    Nil,
    Bool(bool),
    Number(f64),
    Text(&'a [u8]),
    Object(&'a Object),
    /// The array part of a table.
    List(Vec<Value<'a>>),
    /// Anything else: the name of its type, and its address.
    Other(&'static str, usize),
}

impl Value<'_> {
    /// A number, or a string that spells one in decimals.
    #[inline]
    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Text(text) => std::str::from_utf8(text).ok()?.trim().parse().ok(),
            _ => None,
        }
    }

    pub fn tensors(items: &[Self]) -> th::Result<Vec<th::Tensor>> {
        let tensor = |(item, number): (&Self, usize)| match item.handle() {
            Some(handle) => Ok(handle.header().clone()),
            None => Err(th::invalid!("expected item {number} of the table to be a tensor, got a {}", item.type_name())),
        };
        items.iter().zip(1..).map(tensor).collect()
    }

    #[inline]
    pub fn object(&self) -> Option<&Object> {
        if let Self::Object(object) = self { Some(object) } else { None }
    }

    #[inline]
    pub fn handle(&self) -> Option<&Arc<Handle>> {
        if let Self::Object(Object::Tensor(handle)) = self { Some(handle) } else { None }
    }

    #[inline]
    pub fn storage(&self) -> Option<&Arc<Storage>> {
        if let Self::Object(Object::Storage(storage)) = self { Some(storage) } else { None }
    }

    /// The type or class, as `torch.type` gives it.
    pub fn type_name(&self) -> String {
        match self {
            Self::Nil => "nil".into(),
            Self::Bool(_) => "boolean".into(),
            Self::Number(_) => "number".into(),
            Self::Text(_) => "string".into(),
            Self::Object(Object::Tensor(handle)) => format!("{}Tensor", handle.kind()),
            Self::Object(Object::Storage(storage)) => format!("{}Storage", storage.kind()),
            Self::Object(Object::Shared(shared)) => shared.class.into(),
            Self::List(_) => "table".into(),
            Self::Other(name, _) => (*name).into(),
        }
    }
}
