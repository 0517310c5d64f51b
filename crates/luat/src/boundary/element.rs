//! A short cut for `x[i]` and `x[i] = number`, which scripts run in their innermost loops.
//!
//! It takes only a valid position from 1. For anything else, errors included, it leaves the stack
//! as it was and gives `None`, and the call goes to its signatures.

use super::binding::binding;
use super::numbers::Numbers;
use super::push;
use super::read::Slot;
use mlua::ffi::{self, lua_State};
use signature::Object;
use th::{Storage, Tensor};

/// The object, and the position from 0. A tracer must see the call, so it gets no short cut.
#[inline(always)]
unsafe fn operands<'a>(stack: *mut lua_State) -> Option<(&'a Object, usize)> {
    // SAFETY: these calls accept any index. What is not a number reads as 0, which is no position.
    let (object, position) = unsafe {
        (!binding(stack).state.is_traced.get()).then_some(())?;
        (Slot::object(stack, 1)?, ffi::lua_tonumber(stack, 2))
    };
    object.sync().ok()?;
    Some((object, (position as i64 as usize).checked_sub(1)?))
}

#[inline]
fn in_vector(x: &Tensor, index: usize) -> Option<(&Storage, usize)> {
    let (&[len], &[stride]) = (x.sizes(), x.strides()) else { return None };
    (index < len).then_some(())?;
    Some((x.storage()?, x.offset().checked_add(index * stride)?))
}

/// # Safety
/// The running function is one of ours.
#[inline]
pub unsafe fn get(stack: *mut lua_State) -> Option<()> {
    // SAFETY: the object is used only before anything is pushed.
    let (object, index) = unsafe { operands(stack) }?;
    let value = match object {
        Object::Storage(storage) => storage.peek(index)?,
        Object::Tensor(handle) => {
            let x = handle.header();
            if x.rank() > 1 {
                let slice = x.select(0, index).ok()?.into();
                drop(x);
                // SAFETY: the lock is released, since pushing may run finalizers.
                unsafe { push::object(stack, binding(stack).state, slice) };
                return Some(());
            }
            in_vector(&x, index).and_then(|(storage, offset)| storage.peek(offset))?
        }
        Object::Shared(_) => return None,
    };
    // SAFETY: a C function has room for a result.
    unsafe { Numbers::of(object).push(stack, value) };
    Some(())
}

#[inline]
pub unsafe fn set(stack: *mut lua_State) -> Option<()> {
    // SAFETY: these calls accept any index, and no Lua code runs while the object is borrowed.
    let ((object, index), value) = unsafe {
        (ffi::lua_type(stack, 3) == ffi::LUA_TNUMBER).then_some(())?;
        (operands(stack)?, ffi::lua_tonumber(stack, 3))
    };
    match object {
        Object::Storage(storage) => storage.poke(index, value),
        Object::Tensor(x) => in_vector(&x.header(), index).and_then(|(storage, offset)| storage.poke(offset, value)),
        Object::Shared(_) => None,
    }
}
