//! Lets a Lua function intercept native calls, as the ONNX exporter does to record a forward pass.
//!
//! Replacing the functions in their tables would miss those that a script has copied into locals.

use super::binding::Binding;
use super::numbers::Numbers;
use super::state::State;
use super::{push, read};
use mlua::ffi::{self, lua_State};
use mlua::{Function, Lua};
use std::ffi::{CStr, c_int};

const TRACER: &CStr = c"torch7rs.tracer";

/// A Lua function that takes a tracer or nil, and returns the one before.
///
/// The next native call of this Lua state becomes `tracer(function, name, arguments by name, ...)`. That is one call
/// only, so the tracer can use native functions itself; it ends by setting itself again.
pub fn tracer_setter(lua: &Lua) -> mlua::Result<Function> {
    let (state, key) = (State::of(lua), TRACER.to_str().unwrap_or_default());
    lua.create_function(move |lua, tracer: Option<Function>| {
        let was_traced = state.is_traced.replace(tracer.is_some());
        let before: Option<Function> = lua.named_registry_value(key)?;
        lua.set_named_registry_value(key, tracer)?;
        Ok(before.filter(|_| was_traced))
    })
}

/// Hands the running call to the tracer, and gives the count of its results. A call that matches no signature is
/// left to fail as usual.
///
/// # Safety
/// The running function is one of ours, and the caller holds nothing that needs dropping.
#[cold]
pub(super) unsafe fn divert(stack: *mut lua_State, Binding { builtin, form, state }: Binding) -> Option<c_int> {
    // SAFETY: the arguments are dropped before anything is pushed, and a C function has room for four more values.
    // Level 0 of the call stack is the running function, and `lua_Debug` is plain data.
    unsafe {
        let count = ffi::lua_gettop(stack);
        let named = {
            let mut args = read::Arguments::new();
            read::arguments(stack, builtin.reads_lists(), &mut args).and_then(|()| {
                read::convert(form, &mut args);
                builtin.name_arguments(form, &args)
            })
        };
        let named = named.ok()?;
        ffi::lua_getfield(stack, ffi::LUA_REGISTRYINDEX, TRACER.as_ptr());
        let mut frame: ffi::lua_Debug = std::mem::zeroed();
        ffi::lua_getstack(stack, 0, &mut frame);
        ffi::lua_getinfo(stack, c"f".as_ptr(), &mut frame);
        push::text(stack, builtin.name.as_bytes());
        push::output(stack, state, Numbers::Whole, named);
        (0..4).for_each(|_| ffi::lua_insert(stack, 1));
        state.is_traced.set(false);
        ffi::lua_call(stack, count + 3, ffi::LUA_MULTRET);
        Some(ffi::lua_gettop(stack))
    }
}
