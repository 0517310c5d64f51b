//! Remembers how calls were matched, since a loop makes the same call again and again.
//!
//! The key is the function, its form, and the type of each argument, which is all that matching
//! looks at. The cache is direct-mapped, with a fixed size.

use crate::matcher::Slots;
use crate::{Builtin, CallForm, Object, Value};
use th::Kind;

const ENTRIES: usize = 128;

/// A function's address, its form, and a code for each argument.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Key(usize, u8, u128);

const CODE_BITS: usize = 6;

fn number(kind: Kind) -> u8 {
    kind.dtype as u8 | u8::from(kind.cuda) << 3
}

impl CallForm {
    #[inline]
    pub(crate) fn code(self) -> u8 {
        let flags = u8::from(self.ffi) << 7 | u8::from(self.method) << 6 | u8::from(self.lenient) << 5;
        flags | self.kind.map_or(0, |kind| 0x10 | number(kind))
    }
}

impl Key {
    /// There is none for very many arguments, or for one whose type is not all that counts, such as a string.
    #[inline]
    pub fn of(builtin: &Builtin, form: CallForm, args: &[Value]) -> Option<Self> {
        (args.len() <= u128::BITS as usize / CODE_BITS).then_some(())?;
        let mut codes = 0;
        for arg in args {
            let code = match arg {
                Value::Object(Object::Tensor(handle)) => 0x10 | number(handle.kind()),
                Value::Object(Object::Storage(storage)) => 0x20 | number(storage.kind()),
                Value::Number(_) => 1,
                Value::Bool(_) => 2,
                Value::List(_) => 3,
                Value::Nil => 4,
                _ => return None,
            };
            codes = codes << CODE_BITS | u128::from(code);
        }
        Some(Self(std::ptr::from_ref(builtin).addr(), form.code(), codes))
    }
}

/// The signature that fits a call, and how.
#[derive(Clone, Default)]
pub(crate) struct Match {
    pub overload: usize,
    pub kind: Option<Kind>,
    pub slots: Slots,
}

pub(crate) struct Memo(Vec<(Key, Match)>);

impl Default for Memo {
    fn default() -> Self {
        Self(vec![Default::default(); ENTRIES])
    }
}

impl Memo {
    #[inline]
    pub fn recall<E>(&mut self, key: Option<Key>, find: impl FnOnce() -> Result<Match, E>) -> Result<&Match, E> {
        // Calls that have no key all use the default key's entry, and never hit.
        let Key(function, _, codes) = key.unwrap_or_default();
        let hash = (function as u64 ^ (codes as u64).rotate_left(7)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let entry = &mut self.0[(hash >> (u64::BITS - ENTRIES.ilog2())) as usize];
        if key != Some(entry.0) {
            *entry = (key.unwrap_or_default(), find()?);
        }
        Ok(&entry.1)
    }
}
