//! Entry points of `tds` for LuaJIT's FFI, whose calls it compiles into the script's loops.
//!
//! They take only nil, booleans, numbers and short strings. For anything else, errors included, they change nothing and
//! answer [`DECLINED`], and `lua/tds/shortcuts.lua` then calls the function of that name in [`crate::tds`].

use super::read::Slot;
use mlua::{Lua, Table};
use signature::{Object, Shared};
use std::ffi::{c_int, c_void};
use tds::{Container, Item, Key};
use th::{Result, ensure};

// A value's tag is one of these, or else the length of its string.
const NIL: c_int = -1;
const FALSE: c_int = -2;
const TRUE: c_int = -3;
const NUMBER: c_int = -4;
const DECLINED: c_int = -5;

/// Where a result goes. Lua's side declares the same struct.
#[repr(C)]
struct Plain {
    number: f64,
    tag: c_int,
    text: [u8; 1024],
}

impl Plain {
    #[inline(always)]
    fn fill(&mut self, item: &Item) -> Option<()> {
        self.tag = match item.as_key() {
            Key::Nil => NIL,
            Key::Bool(truth) => [FALSE, TRUE][usize::from(truth)],
            Key::Number(number) => {
                self.number = number;
                NUMBER
            }
            Key::Text(text) => {
                self.text.get_mut(..text.len())?.copy_from_slice(text);
                text.len() as c_int
            }
            Key::Address(_) => return None,
        };
        Some(())
    }
}

/// # Safety
/// If `tag` is a length, `text` points to so many bytes.
#[inline]
unsafe fn plain<'a>(tag: c_int, number: f64, text: *const u8) -> Option<Key<'a>> {
    Some(match tag {
        NIL => Key::Nil,
        FALSE | TRUE => Key::Bool(tag == TRUE),
        NUMBER => Key::Number(number),
        // SAFETY: passed on from the caller.
        _ => Key::Text(unsafe { std::slice::from_raw_parts(text, tag.try_into().ok()?) }),
    })
}

/// A lock would cost more than all the rest, so a container that nothing else refers to goes without.
#[inline(always)]
fn answer(slot: Option<&Slot>, body: impl FnOnce(&mut Container) -> Option<f64>) -> f64 {
    #[inline(never)]
    fn locked(shared: &Shared, body: impl FnOnce(&mut Container) -> Option<f64>) -> Option<f64> {
        body(&mut *shared.lock()?)
    }
    let Some(Object::Shared(shared)) = slot.and_then(Slot::checked) else { return DECLINED.into() };
    // SAFETY: the slot is this Lua state's, and no other code of that state runs until we return.
    let answer = match unsafe { shared.unshared() } {
        Some(container) => body(container),
        None => locked(shared, body),
    };
    answer.unwrap_or(DECLINED.into())
}

extern "C" fn count(slot: Option<&Slot>) -> f64 {
    answer(slot, |container| Some(container.count() as f64))
}

unsafe extern "C" fn get(slot: Option<&Slot>, tag: c_int, number: f64, text: *const u8, value: &mut Plain) -> f64 {
    // SAFETY: Lua passes a string with its length.
    let key = move || unsafe { plain(tag, number, text) };
    answer(
        slot,
        #[inline(always)]
        move |container| value.fill(container.get(key()?).ok()?).map(|()| 0.0),
    )
}

unsafe extern "C" fn set(
    slot: Option<&Slot>,
    key_tag: c_int,
    key_number: f64,
    key_text: *const u8,
    tag: c_int,
    number: f64,
    text: *const u8,
) -> f64 {
    // SAFETY: Lua passes each string with its length.
    let (key, value) = unsafe { (plain(key_tag, key_number, key_text), plain(tag, number, text)) };
    answer(slot, |container| container.set(Item::plain(key?)?, Item::plain(value?)?).ok().map(|()| 0.0))
}

/// The commonest store into a vector, for which [`set`] would spend most of its time on telling types apart.
extern "C" fn set_number(slot: Option<&Slot>, position: f64, value: f64) -> f64 {
    answer(slot, move |container| container.set_number(position, value).then_some(0.0))
}

unsafe extern "C" fn append(slot: Option<&Slot>, tag: c_int, number: f64, text: *const u8) -> f64 {
    // SAFETY: Lua passes a string with its length.
    let value = unsafe { plain(tag, number, text) };
    answer(slot, |container| container.insert(None, Item::plain(value?)?).ok().map(|()| 0.0))
}

/// Gives the next cursor. It also declines at the end.
extern "C" fn next(slot: Option<&Slot>, cursor: f64, [key, value]: &mut [Plain; 2]) -> f64 {
    answer(
        slot,
        #[inline(always)]
        move |container| {
            let entry = container.next(cursor as i64 as usize)?;
            key.fill(entry.1).and(value.fill(entry.2)).map(|()| entry.0 as f64)
        },
    )
}

pub fn addresses(lua: &Lua) -> mlua::Result<Table> {
    let functions = [
        ("count", count as *const c_void),
        ("get", get as _),
        ("set", set as _),
        ("setNumber", set_number as _),
        ("append", append as _),
        ("next", next as _),
    ];
    lua.create_table_from(functions.map(|(name, function)| (name, function.addr())))
}

/// The C function at an address that a script got from the FFI.
pub fn destructor(address: usize) -> Result<extern "C" fn(usize)> {
    ensure!(address != 0, "expected a function that frees the object, got NULL");
    // SAFETY: the script vouches for the address, as for any that it hands to the FFI.
    Ok(unsafe { std::mem::transmute::<usize, extern "C" fn(usize)>(address) })
}
