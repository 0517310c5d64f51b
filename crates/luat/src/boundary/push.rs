//! Puts results on Lua's stack. If Lua itself runs out of memory here, the results that remain leak.

use super::numbers::Numbers;
use super::read::Slot;
use super::state::{Class, State};
use mlua::ffi::{self, lua_State};
use signature::{Object, Output};
use std::ffi::c_int;

pub unsafe fn text(stack: *mut lua_State, bytes: &[u8]) {
    // SAFETY: Lua copies the bytes.
    unsafe { ffi::lua_pushlstring(stack, bytes.as_ptr().cast(), bytes.len()) };
}

pub unsafe fn object(stack: *mut lua_State, state: &State, object: Object) {
    let class = Class::of(&object);
    // SAFETY: the userdata has room for a slot, and the stack for it and its metatable.
    unsafe {
        let metatable = state.metatable(class).unwrap_or_else(|| load_class(stack, state, class));
        ffi::lua_newuserdata(stack, size_of::<Slot>()).cast::<Slot>().write(Slot::new(object));
        ffi::lua_rawgeti(stack, ffi::LUA_REGISTRYINDEX, metatable.into());
        ffi::lua_setmetatable(stack, -2);
    }
}

/// Requires the package of a class, since an object may come from another thread before that is loaded in this one.
#[cold]
unsafe fn load_class(stack: *mut lua_State, state: &State, class: Class) -> c_int {
    // SAFETY: there is room for the call. If it raises, the results leak, as they do when Lua runs out of memory.
    unsafe {
        ffi::lua_getglobal(stack, c"require".as_ptr());
        text(stack, class.package().as_bytes());
        ffi::lua_call(stack, 1, 0);
        state.metatable(class).unwrap_or_else(|| ffi::luaL_error(stack, c"the object's class is not loaded".as_ptr()))
    }
}

unsafe fn list<T>(stack: *mut lua_State, items: Vec<T>, push: impl Fn(T)) {
    // SAFETY: `push` leaves one value, for which there is room.
    unsafe {
        ffi::luaL_checkstack(stack, 3, std::ptr::null());
        ffi::lua_createtable(stack, items.len() as c_int, 0);
        for (position, item) in (1..).zip(items) {
            push(item);
            ffi::lua_rawseti(stack, -2, position);
        }
    }
}

pub unsafe fn output(stack: *mut lua_State, state: &State, numbers: Numbers, value: Output) {
    // SAFETY: each arm leaves one value, and a table makes room for its key, item and metatable.
    unsafe {
        match value {
            Output::Nil => ffi::lua_pushnil(stack),
            Output::Bool(value) => ffi::lua_pushboolean(stack, value.into()),
            Output::Number(value) => numbers.push(stack, value),
            Output::Count(count) => Numbers::Whole.push(stack, count as f64),
            Output::Text(bytes) => text(stack, &bytes),
            Output::Argument(position) => ffi::lua_pushvalue(stack, position as c_int + 1),
            Output::Object(value) => object(stack, state, value),
            Output::List(items) => list(stack, items, |item| output(stack, state, numbers, item)),
            Output::Numbers(values) => list(stack, values, |value| numbers.push(stack, value)),
            Output::Record(fields) => {
                ffi::luaL_checkstack(stack, 4, std::ptr::null());
                ffi::lua_createtable(stack, 0, fields.len() as c_int);
                for (name, item) in fields {
                    text(stack, name.as_bytes());
                    output(stack, state, numbers, item);
                    ffi::lua_rawset(stack, -3);
                }
            }
        }
    }
}
