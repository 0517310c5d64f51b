//! What ties a Lua function to its builtin.

use super::state::State;
use mlua::ffi::{self, lua_State};
use signature::{Builtin, CallForm};

/// The upvalue of each of our closures.
#[derive(Clone, Copy)]
pub struct Binding {
    pub builtin: &'static Builtin,
    pub form: CallForm,
    pub state: &'static State,
}

/// # Safety
/// The running function is one of ours.
#[inline]
pub unsafe fn binding(stack: *mut lua_State) -> Binding {
    // SAFETY: passed on from the caller.
    unsafe { *ffi::lua_touserdata(stack, ffi::lua_upvalueindex(1)).cast() }
}
