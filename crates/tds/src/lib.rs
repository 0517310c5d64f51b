//! The containers of the `tds` package, which live off the Lua heap.
//!
//! A [`Container`] is an object behind a mutex, so any thread may hold it. No operation locks two containers at once,
//! which lets them nest in any way. They are freed by reference counts, so a cycle leaks.

mod hash;
mod item;
mod text;
mod usage;

pub use item::{Foreign, Item, Key, Pointer};
pub use usage::live_bytes;

use hash::Hash;
use signature::{Instance, Shared};
use th::{Error, Place, Result, ensure, invalid};
use usage::Usage;

enum Items {
    Hash(Hash),
    Vec(Vec<Item>),
}

/// A `tds.Hash` or a `tds.Vec`. A vector's keys are its positions, from 1.
pub struct Container {
    items: Items,
    usage: Usage,
}

impl Instance for Container {
    const CLASS: &'static str = "tds.Hash or tds.Vec";

    fn class(&self) -> &'static str {
        match self.items {
            Items::Hash(_) => Self::HASH,
            Items::Vec(_) => Self::VEC,
        }
    }
}

/// A `tds.AtomicCounter`.
#[derive(Default)]
pub struct Counter(pub i64);

impl Instance for Counter {
    const CLASS: &'static str = "tds.AtomicCounter";
}

impl Counter {
    /// Gives the value from before.
    pub fn increment(&mut self) -> i64 {
        let before = self.0;
        self.0 = before.wrapping_add(1);
        before
    }
}

impl Container {
    pub const HASH: &'static str = "tds.Hash";
    pub const VEC: &'static str = "tds.Vec";

    pub fn hash() -> Self {
        Self { items: Items::Hash(Hash::default()), usage: Usage::default() }
    }

    pub fn vec() -> Self {
        Self { items: Items::Vec(Vec::new()), usage: Usage::default() }
    }

    /// Entries of a hash; items of a vector, nils included.
    #[inline]
    pub fn count(&self) -> usize {
        match &self.items {
            Items::Hash(hash) => hash.count(),
            Items::Vec(items) => items.len(),
        }
    }

    #[inline]
    pub fn get(&self, key: Key) -> Result<&Item> {
        let found = match &self.items {
            Items::Hash(hash) => hash.get(key),
            Items::Vec(items) => items.get(index(key)?),
        };
        Ok(found.unwrap_or(&Item::Nil))
    }

    /// Nil removes a hash's entry. A vector grows to reach the position.
    #[inline]
    pub fn set(&mut self, key: Item, value: Item) -> Result<()> {
        let added = value.heap_bytes();
        let (added, removed) = match &mut self.items {
            Items::Hash(hash) => {
                let added = added + key.heap_bytes();
                (added, hash.set(key, value)?.iter().map(Item::heap_bytes).sum())
            }
            Items::Vec(items) => {
                let index = index(key.as_key())?;
                (added, store(items, index, value)?.heap_bytes())
            }
        };
        self.account(added, removed);
        Ok(())
    }

    /// [`Self::set`] for a number in a vector, when it needs no memory and frees none. Gives whether it stored it.
    #[inline]
    pub fn set_number(&mut self, position: f64, value: f64) -> bool {
        let Items::Vec(items) = &mut self.items else { return false };
        let index = (position as i64).wrapping_sub(1) as usize;
        let appends = index == items.len() && index < items.capacity();
        match items.get_mut(index) {
            Some(Item::Number(old)) => *old = value,
            None if appends => items.push(Item::Number(value)),
            _ => return false,
        }
        true
    }

    /// The entry at or after a cursor, which starts at 0, and the cursor that follows it. A vector gives no key.
    #[inline]
    pub fn next(&self, cursor: usize) -> Option<(usize, &Item, &Item)> {
        match &self.items {
            Items::Hash(hash) => hash.next(cursor),
            Items::Vec(items) => items.get(cursor).map(|item| (cursor + 1, &Item::Nil, item)),
        }
    }

    /// Moves later items up. With no position, appends.
    #[inline]
    pub fn insert(&mut self, position: Option<Key>, value: Item) -> Result<()> {
        let (added, items) = (value.heap_bytes(), self.as_vec()?);
        let index = position.map_or(Ok(items.len()), index)?;
        ensure!(index <= items.len(), "out of range: expected a position from 1 to {}", items.len() + 1);
        reserve(items, 1)?;
        items.insert(index, value);
        self.account(added, 0);
        Ok(())
    }

    /// Moves later items down. With no position, takes the last. Past the end there is only nil to take.
    pub fn remove(&mut self, position: Option<Key>) -> Result<Item> {
        let items = self.as_vec()?;
        let index = position.map_or(Ok(items.len().saturating_sub(1)), index)?;
        let item = if index < items.len() { items.remove(index) } else { Item::Nil };
        self.account(0, item.heap_bytes());
        Ok(item)
    }

    pub fn resize(&mut self, len: usize) -> Result<()> {
        let items = self.as_vec()?;
        let removed = items.iter().skip(len).map(Item::heap_bytes).sum();
        resize(items, len)?;
        if len < items.capacity() / 4 {
            items.shrink_to(len);
        }
        self.account(0, removed);
        Ok(())
    }

    /// Puts another vector in the place of this one, which it gives back.
    pub fn replace(&mut self, other: Self) -> Result<Self> {
        self.as_vec()?;
        Ok(std::mem::replace(self, other))
    }

    #[inline]
    fn as_vec(&mut self) -> Result<&mut Vec<Item>> {
        match &mut self.items {
            Items::Vec(items) => Ok(items),
            Items::Hash(_) => Err(invalid!("expected a {}, got a {}", Self::VEC, Self::HASH)),
        }
    }

    #[inline]
    fn account(&mut self, added: usize, removed: usize) {
        let slots = match &self.items {
            Items::Hash(hash) => hash.bytes(),
            Items::Vec(items) => items.capacity() * size_of::<Item>(),
        };
        self.usage.update(slots, added, removed);
    }

    /// Empties the container, and adds the objects that were in it to a list.
    fn release_into(&mut self, nested: &mut Vec<Shared>) {
        match &mut self.items {
            Items::Hash(hash) => nested.extend(std::mem::take(hash).into_items().filter_map(Item::into_nested)),
            Items::Vec(items) => nested.extend(items.drain(..).filter_map(Item::into_nested)),
        }
    }
}

/// Without recursion, since a linked list of containers may be longer than the stack is deep.
impl Drop for Container {
    fn drop(&mut self) {
        let mut nested = Vec::new();
        self.release_into(&mut nested);
        while let Some(shared) = nested.pop() {
            if let Some(mut last) = shared.into_inner::<Self>() {
                last.release_into(&mut nested);
            }
        }
    }
}

/// Fractions are cut off, as for tensors.
#[inline]
fn index(key: Key) -> Result<usize> {
    match key {
        Key::Number(position) if position >= 1.0 => Ok(position as i64 as usize - 1),
        _ => Err(no_position(key)),
    }
}

#[cold]
fn no_position(key: Key) -> Error {
    invalid!("positive number expected as key, got {key}")
}

/// Gives back the item that was there.
#[inline]
fn store(items: &mut Vec<Item>, index: usize, value: Item) -> Result<Item> {
    if let Some(item) = items.get_mut(index) {
        return Ok(std::mem::replace(item, value));
    }
    if index > items.len() {
        resize(items, index)?;
    }
    reserve(items, 1)?;
    items.push(value);
    Ok(Item::Nil)
}

fn resize(items: &mut Vec<Item>, len: usize) -> Result<()> {
    reserve(items, len.saturating_sub(items.len())).map(|()| items.resize_with(len, Item::default))
}

#[inline]
fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<()> {
    items.try_reserve(more).map_err(|_| out_of_memory::<T>(items.len().saturating_add(more)))
}

fn out_of_memory<T>(count: usize) -> Error {
    Error::OutOfMemory { place: Place::Host, wanted: count.saturating_mul(size_of::<T>()), free: None }
}
