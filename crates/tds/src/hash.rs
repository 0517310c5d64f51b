//! A hash table that keeps the order of insertion: entries in a list, and an index of their positions.
//!
//! Removal leaves a gap, so that a loop over the entries may remove any of them. An insertion closes the gaps once
//! they outnumber the entries.

use crate::{Item, Key, out_of_memory, reserve};
use hashbrown::{DefaultHashBuilder, HashTable};
use std::hash::BuildHasher;
use std::mem::{replace, take};
use th::{Result, ensure};

/// A key and its value. In a gap, both are nil.
type Entry = [Item; 2];

#[derive(Default)]
pub struct Hash {
    entries: Vec<Entry>,
    index: HashTable<u32>,
    hasher: DefaultHashBuilder,
}

impl Hash {
    pub fn count(&self) -> usize {
        self.index.len()
    }

    #[inline]
    pub fn bytes(&self) -> usize {
        self.entries.capacity() * size_of::<Entry>() + self.index.capacity() * size_of::<u32>()
    }

    #[inline(never)]
    pub fn get(&self, key: Key) -> Option<&Item> {
        let found = self.index.find(self.hasher.hash_one(key), |&at| self.entries[at as usize][0].as_key() == key);
        found.map(|&at| &self.entries[at as usize][1])
    }

    /// Gives back the items that are not kept.
    pub fn set(&mut self, key: Item, value: Item) -> Result<[Item; 3]> {
        let wanted = key.as_key();
        ensure!(wanted.is_valid(), "hash index is {wanted}");
        let hash = self.hasher.hash_one(wanted);
        let found = self.index.find_entry(hash, |&at| self.entries[at as usize][0].as_key() == wanted).ok();
        Ok(match (found, value) {
            (None, Item::Nil) => [key, Item::Nil, Item::Nil],
            (Some(slot), Item::Nil) => {
                let [old_key, old_value] = take(&mut self.entries[slot.remove().0 as usize]);
                [key, old_key, old_value]
            }
            (Some(slot), value) => [key, replace(&mut self.entries[*slot.get() as usize][1], value), Item::Nil],
            (None, value) => self.push(hash, [key, value]).map(|()| Default::default())?,
        })
    }

    #[inline(never)]
    pub fn next(&self, cursor: usize) -> Option<(usize, &Item, &Item)> {
        let mut rest = (cursor + 1..).zip(self.entries.get(cursor..)?);
        rest.find(|(_, entry)| !is_gap(entry)).map(|(following, [key, value])| (following, key, value))
    }

    pub fn into_items(self) -> impl Iterator<Item = Item> {
        self.entries.into_iter().flatten()
    }

    #[inline]
    fn push(&mut self, hash: u64, entry: Entry) -> Result<()> {
        if self.index.len() == self.index.capacity() || self.entries.len() > 2 * self.count() + 8 {
            self.rebuild()?;
        }
        ensure!(self.entries.len() < u32::MAX as usize, "a hash holds at most {} entries", u32::MAX);
        reserve(&mut self.entries, 1)?;
        self.index.insert_unique(hash, self.entries.len() as u32, no_rehash);
        self.entries.push(entry);
        Ok(())
    }

    /// Closes the gaps, and makes room in the index. It reads the entries in order, where the index's own growth
    /// would miss the cache for each.
    #[cold]
    fn rebuild(&mut self) -> Result<()> {
        let (mut index, room) = (HashTable::new(), self.count() + self.count() / 2 + 1);
        index.try_reserve(room, no_rehash).map_err(|_| out_of_memory::<u32>(room))?;
        self.entries.retain(|entry| !is_gap(entry));
        self.entries.shrink_to(2 * room);
        for (at, [key, _]) in (0..).zip(&self.entries) {
            index.insert_unique(self.hasher.hash_one(key.as_key()), at, no_rehash);
        }
        self.index = index;
        Ok(())
    }
}

fn is_gap([key, _]: &Entry) -> bool {
    matches!(key, Item::Nil)
}

fn no_rehash(_: &u32) -> u64 {
    unreachable!("the index has room")
}
