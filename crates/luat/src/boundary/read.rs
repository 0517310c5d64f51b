//! Borrows values from Lua's stack. Nothing here allocates in Lua or raises.

use mlua::ffi::{self, lua_State};
use signature::{CallForm, Object, Value};
use smallvec::SmallVec;
use std::ffi::{CStr, c_int};
use th::{Result, ensure};

/// Tables nest no deeper than this, which also stops one that contains itself.
const MAX_DEPTH: usize = 64;

/// The most entries that nested tables may describe. A few tables that repeat each other can describe any number.
const MAX_ENTRIES: usize = 1 << 32;

/// LuaJIT's type for the values of its FFI.
const CDATA: c_int = 10;

/// What is left of both bounds on the way down.
#[derive(Clone, Copy)]
struct Room {
    depth: usize,
    entries: usize,
}

pub type Arguments<'a> = SmallVec<[Value<'a>; 16]>;

/// The memory of a userdata of ours. Its size and its mark tell it from those of other libraries.
#[repr(C)]
pub struct Slot {
    /// Some C takes the first word for the address of its struct, so libluaT writes that here.
    _address: usize,
    mark: u64,
    /// Empty once finalized: a finalizer of the script's own may still reach it.
    object: Option<Object>,
}

impl Slot {
    const MARK: u64 = u64::from_le_bytes(*b"torch7rs");

    pub fn new(object: Object) -> Self {
        Self { _address: 0, mark: Self::MARK, object: Some(object) }
    }

    /// The object, for a userdata that the FFI has passed without its size.
    #[inline]
    pub fn checked(&self) -> Option<&Object> {
        if self.mark == Self::MARK { self.object.as_ref() } else { None }
    }

    /// # Safety
    /// The object is valid until Lua code or the collector next runs.
    #[inline]
    pub unsafe fn object<'a>(stack: *mut lua_State, index: c_int) -> Option<&'a Object> {
        // SAFETY: `at` gives only slots of ours.
        unsafe { (*Self::at(stack, index)?).object.as_ref() }
    }

    #[inline]
    unsafe fn at(stack: *mut lua_State, index: c_int) -> Option<*mut Self> {
        // SAFETY: the mark is read only from a userdata that is large enough.
        unsafe {
            let slot = ffi::lua_touserdata(stack, index).cast::<Self>();
            let ours =
                !slot.is_null() && ffi::lua_rawlen(stack, index) == size_of::<Self>() && (*slot).mark == Self::MARK;
            ours.then_some(slot)
        }
    }
}

/// `__gc`.
pub unsafe extern "C-unwind" fn finalize(stack: *mut lua_State) -> c_int {
    // SAFETY: finalizers never run while a call borrows its arguments.
    unsafe {
        if let Some(slot) = Slot::at(stack, 1) {
            (*slot).object = None;
        }
    }
    0
}

/// # Safety
/// The values are valid until Lua code or the collector next runs.
#[inline]
pub unsafe fn arguments(stack: *mut lua_State, lists: bool, args: &mut Arguments) -> Result<()> {
    // SAFETY: each index is on the stack. There is room for each value, and it is counted once it is written.
    unsafe {
        let (known, count) = (args.len(), ffi::lua_gettop(stack));
        args.reserve(count as usize);
        for (at, index) in (known..).zip(1..count + 1) {
            let place = args.as_mut_ptr().add(at);
            // Most arguments are objects, which this way take one API call and one copy fewer.
            match Slot::object(stack, index) {
                Some(object) => {
                    object.prefetch();
                    place.write(Value::Object(object));
                }
                None => {
                    place.write(value(stack, index, lists.then_some(Room { depth: MAX_DEPTH, entries: MAX_ENTRIES }))?)
                }
            }
            args.set_len(at + 1);
        }
    }
    // Only now, so that the objects come from memory side by side.
    args.iter().filter_map(Value::object).try_for_each(Object::sync)
}

/// Turns booleans into numbers where Torch7 went through LuaJIT's FFI, which does that.
#[inline]
pub fn convert(form: CallForm, args: &mut [Value]) {
    for arg in args.iter_mut().take_while(|_| form.ffi) {
        if let Value::Bool(flag) = *arg {
            *arg = Value::Number(flag.into());
        }
    }
}

/// Tables are opened if `room` is given.
#[inline(always)]
unsafe fn value<'a>(stack: *mut lua_State, index: c_int, room: Option<Room>) -> Result<Value<'a>> {
    // SAFETY: each accessor is used on its own type. Strings and userdata do not move, and the
    // stack, or a table on it, keeps them alive.
    unsafe {
        let tag = ffi::lua_type(stack, index);
        Ok(match (tag, room) {
            (ffi::LUA_TNIL, _) => Value::Nil,
            (ffi::LUA_TBOOLEAN, _) => Value::Bool(ffi::lua_toboolean(stack, index) != 0),
            (ffi::LUA_TNUMBER, _) => Value::Number(ffi::lua_tonumber(stack, index)),
            (ffi::LUA_TSTRING, _) => {
                let mut len = 0;
                let start = ffi::lua_tolstring(stack, index, &mut len);
                Value::Text(std::slice::from_raw_parts(start.cast(), len))
            }
            (ffi::LUA_TTABLE, Some(room)) => list(stack, index, room)?,
            _ => return other(stack, index, tag),
        })
    }
}

unsafe fn other<'a>(stack: *mut lua_State, index: c_int, tag: c_int) -> Result<Value<'a>> {
    // SAFETY: `index` holds a value of that type.
    unsafe {
        if let Some(object) = if tag == CDATA { owner(stack, index) } else { Slot::object(stack, index) } {
            return object.sync().map(|()| Value::Object(object));
        }
        let name = CStr::from_ptr(ffi::lua_typename(stack, tag)).to_str().unwrap_or_default();
        Ok(Value::Other(name, ffi::lua_topointer(stack, index).addr()))
    }
}

/// The object whose `cdata` method gave this pointer. `torch.c` notes each in a table, which keeps the object alive.
unsafe fn owner<'a>(stack: *mut lua_State, index: c_int) -> Option<&'a Object> {
    // SAFETY: there is room for the table and the key, and the table's name exists as a string already.
    unsafe {
        (ffi::lua_checkstack(stack, 2) != 0).then_some(())?;
        let top = ffi::lua_gettop(stack);
        if ffi::lua_getfield(stack, ffi::LUA_REGISTRYINDEX, c"torch.c.owners".as_ptr()) == ffi::LUA_TTABLE {
            ffi::lua_pushvalue(stack, index);
            ffi::lua_rawget(stack, -2);
        }
        let object = Slot::object(stack, -1);
        ffi::lua_settop(stack, top);
        object
    }
}

unsafe fn list<'a>(stack: *mut lua_State, index: c_int, Room { depth, entries }: Room) -> Result<Value<'a>> {
    // SAFETY: `index` holds a table, and there is room for the one item that is pushed at a time.
    unsafe {
        ensure!(depth > 0 && ffi::lua_checkstack(stack, 1) != 0, "tables nest more than {MAX_DEPTH} deep");
        let (len, top) = (ffi::lua_rawlen(stack, index), ffi::lua_gettop(stack));
        ensure!(len <= entries, "the nested tables are too large: they have more than {MAX_ENTRIES} entries");
        let mut items = th::reserved(len)?;
        for position in 1..=len {
            ffi::lua_rawgeti(stack, index, position as ffi::lua_Integer);
            let item = value(stack, top + 1, Some(Room { depth: depth - 1, entries: entries / len }));
            ffi::lua_settop(stack, top);
            items.push(item?);
        }
        Ok(Value::List(items))
    }
}
