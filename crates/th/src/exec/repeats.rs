//! A bounded table of what a loop repeats. A key is worth an entry from its second sighting on.

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use std::hash::BuildHasher;

const MOST_WORDS: usize = 256;
const MOST_ENTRIES: usize = 1 << 13;
/// A loop with more keys than this is not seen to repeat.
const MOST_SIGHTED: usize = 4 * MOST_ENTRIES;
/// A full table is emptied once it has turned so many away. So it still serves part of a loop that is too long for it.
const MOST_REFUSALS: usize = 16 * MOST_ENTRIES;

/// The words that a key is written into.
pub(crate) struct Key {
    words: [usize; MOST_WORDS],
    len: usize,
}

impl Default for Key {
    fn default() -> Self {
        Self { words: [0; _], len: 0 }
    }
}

impl Key {
    #[inline]
    pub fn clear(&mut self) {
        self.len = 0;
    }

    /// `None` if the key would be too long.
    #[inline(always)]
    pub fn add<const N: usize>(&mut self, words: [usize; N]) -> Option<()> {
        *self.words.get_mut(self.len..)?.first_chunk_mut()? = words;
        self.len += N;
        Some(())
    }

    #[inline]
    pub fn words(&self) -> &[usize] {
        &self.words[..self.len]
    }
}

pub(crate) enum Sighting<'a, V> {
    Known(&'a V),
    /// It has come before, and there is room for it.
    Repeated,
    Other,
}

pub(crate) struct Repeats<V> {
    /// Both are by the hash of a key.
    entries: FxHashMap<u64, (Box<[usize]>, V)>,
    sighted: FxHashSet<u64>,
    refusals: usize,
}

impl<V> Default for Repeats<V> {
    fn default() -> Self {
        Self { entries: FxHashMap::default(), sighted: FxHashSet::default(), refusals: 0 }
    }
}

impl<V> Repeats<V> {
    #[inline]
    pub fn sight(&mut self, key: &[usize]) -> Sighting<'_, V> {
        if self.refusals > MOST_REFUSALS {
            *self = Self::default();
        }
        let hash = FxBuildHasher.hash_one(key);
        if let Some((_, value)) = self.entries.get(&hash).filter(|(known, _)| **known == *key) {
            return Sighting::Known(value);
        }
        if self.sighted.len() >= MOST_SIGHTED {
            self.sighted.clear();
        }
        if self.sighted.insert(hash) {
            return Sighting::Other;
        }
        self.refusals += usize::from(self.entries.len() >= MOST_ENTRIES);
        if self.entries.len() < MOST_ENTRIES { Sighting::Repeated } else { Sighting::Other }
    }

    /// For a key that has repeated, or that is known.
    pub fn insert(&mut self, key: &[usize], value: V) {
        let hash = FxBuildHasher.hash_one(key);
        self.sighted.remove(&hash);
        self.entries.insert(hash, (key.into(), value));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One turn of a loop. Gives how many of its keys were known.
    fn turn(table: &mut Repeats<usize>, keys: std::ops::Range<usize>) -> usize {
        let mut is_known = |&key: &usize| match table.sight(&[key]) {
            Sighting::Known(&value) => value == key,
            Sighting::Repeated => {
                table.insert(&[key], key);
                false
            }
            Sighting::Other => false,
        };
        keys.filter(&mut is_known).count()
    }

    #[test]
    fn a_loop_is_known_from_its_third_turn_whatever_else_passes() {
        let mut table = Repeats::default();
        assert_eq!([(); 3].map(|()| turn(&mut table, 0..100)), [0, 0, 100]);
        assert_eq!(turn(&mut table, 100..10 * MOST_ENTRIES), 0);
        assert_eq!((turn(&mut table, 0..100), table.entries.len()), (100, 100));
        assert!(table.sighted.len() <= MOST_SIGHTED);
    }

    #[test]
    fn a_full_table_serves_part_of_a_loop_and_gives_way_to_a_new_one() {
        let mut table = Repeats::default();
        assert_eq!([(); 3].map(|()| turn(&mut table, 0..2 * MOST_ENTRIES))[2], MOST_ENTRIES);
        let later = 2 * MOST_ENTRIES..3 * MOST_ENTRIES;
        assert!((0..20).any(|_| turn(&mut table, later.clone()) == MOST_ENTRIES));
        assert_eq!(table.entries.len(), MOST_ENTRIES);
    }
}
