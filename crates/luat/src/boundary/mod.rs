//! Turns a [`Builtin`] into a Lua function.
//!
//! This uses Lua's C API directly, because scripts edit the metatables of tensors and search error
//! strings, and because a call through mlua costs several times as much. A call has three phases:
//!
//! 1. [`read`] borrows the arguments, with API calls that neither allocate nor raise.
//! 2. The body runs under `catch_unwind`, with no API call at all.
//! 3. [`push`] hands over the results. An error is raised as a string once nothing is left to drop.
//!
//! A Lua error that crosses `catch_unwind` aborts under LuaJIT and skips destructors under Lua 5.1,
//! and any Lua allocation can run finalizers; the phases keep both away from Rust's frames.
#![allow(unsafe_code)]

mod binding;
mod element;
mod numbers;
mod pacing;
mod push;
mod read;
pub mod shortcuts;
mod state;
mod tracing;

pub use state::{Class, run_in_new_state};
pub use tracing::tracer_setter;

use binding::{Binding, binding};
use mlua::ffi::{self, lua_State};
use mlua::{Function, Lua, Table};
use numbers::Numbers;
use signature::{Builtin, CallForm, Library, Output, Outputs};
use state::State;
use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::fn_addr_eq;
use th::{DType, Error};

pub const FUNCTION: CallForm = CallForm { method: false, lenient: false, ffi: false, kind: None };
pub const METHOD: CallForm = CallForm { method: true, ..FUNCTION };
pub const LENIENT: CallForm = CallForm { lenient: true, ..FUNCTION };
pub const FFI: CallForm = CallForm { ffi: true, ..FUNCTION };

/// The functions of a library, each made once for any number of tables.
pub struct Exports(Vec<(&'static Builtin, Function)>);

impl Exports {
    pub fn new(lua: &Lua, library: &'static Library, form: CallForm) -> mlua::Result<Self> {
        let state = State::of(lua);
        let export = |builtin: &'static Builtin| {
            let entry = match builtin.name {
                "__index" => index,
                "__newindex" => newindex,
                _ => enter,
            };
            // SAFETY: the closure gets a `Binding` as its first upvalue, as `enter` expects.
            let function = unsafe {
                lua.exec_raw((), |stack| {
                    let upvalue = ffi::lua_newuserdata(stack, size_of::<Binding>());
                    upvalue.cast::<Binding>().write(Binding { builtin, form, state });
                    ffi::lua_pushcclosure(stack, entry, 1);
                })
            };
            Ok((builtin, function?))
        };
        library.builtins().iter().map(export).collect::<mlua::Result<_>>().map(Self)
    }

    /// Stores the functions in a table: all, or those that are defined for an element type.
    pub fn store(&self, table: &Table, dtype: Option<DType>) -> mlua::Result<()> {
        let mut wanted = self.0.iter().filter(|(builtin, _)| dtype.is_none_or(|dtype| builtin.accepts(dtype)));
        wanted.try_for_each(|(builtin, function)| table.raw_set(builtin.name, function))
    }
}

/// A new table of a library's functions.
pub fn functions(lua: &Lua, library: &'static Library, form: CallForm) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    Exports::new(lua, library, form)?.store(&table, None)?;
    Ok(table)
}

/// Makes the metatable that objects of a class get in this Lua state, and stores it in `classes` under its name.
pub fn metatable(lua: &Lua, classes: &Table, class: Class) -> mlua::Result<Table> {
    let table = lua.create_table()?;
    // SAFETY: `finalize` is a `lua_CFunction` that checks its argument.
    table.raw_set("__gc", unsafe { lua.create_c_function(read::finalize) }?)?;
    classes.raw_set(class.name(), &table)?;
    let state = State::of(lua);
    // SAFETY: `exec_raw` pushes the table, and `luaL_ref` pops it.
    unsafe { lua.exec_raw::<()>(&table, |stack| state.register(class, ffi::luaL_ref(stack, ffi::LUA_REGISTRYINDEX))) }?;
    Ok(table)
}

/// A Lua function that gives the ways to call one of ours, a line each, and nothing for any other value.
pub fn signatures(lua: &Lua) -> mlua::Result<Function> {
    unsafe extern "C-unwind" fn describe(stack: *mut lua_State) -> c_int {
        // SAFETY: the first upvalue of an `enter` closure is a `Binding`.
        unsafe {
            if !ffi::lua_tocfunction(stack, 1).is_some_and(|entry| fn_addr_eq(entry, enter as ffi::lua_CFunction)) {
                return 0;
            }
            ffi::lua_getupvalue(stack, 1, 1);
            let Binding { builtin, form, .. } = *ffi::lua_touserdata(stack, -1).cast();
            let lines: Vec<_> = builtin.usages(form).map(|usage| format!("{}({usage})", builtin.name)).collect();
            push::text(stack, lines.join("\n").as_bytes());
            1
        }
    }
    // SAFETY: `describe` checks its argument.
    unsafe { lua.create_c_function(describe) }
}

/// `__index`: a name is looked up in the metatable, and any other key goes to the builtin.
unsafe extern "C-unwind" fn index(stack: *mut lua_State) -> c_int {
    // SAFETY: Lua calls this with a valid state, and no Rust value is alive.
    unsafe {
        match ffi::lua_type(stack, 2) {
            ffi::LUA_TSTRING if ffi::lua_getmetatable(stack, 1) != 0 => {
                ffi::lua_pushvalue(stack, 2);
                ffi::lua_rawget(stack, -2);
                1
            }
            ffi::LUA_TNUMBER if element::get(stack).is_some() => 1,
            _ => enter(stack),
        }
    }
}

unsafe extern "C-unwind" fn newindex(stack: *mut lua_State) -> c_int {
    // SAFETY: as for `index`.
    unsafe { element::set(stack).map_or_else(|| enter(stack), |()| 0) }
}

unsafe extern "C-unwind" fn enter(stack: *mut lua_State) -> c_int {
    // SAFETY: `Exports::new` made this closure. Only `Copy` values are alive where Lua may raise.
    unsafe {
        let binding = binding(stack);
        if binding.state.is_due_for_collection() {
            binding.state.collect(stack);
        }
        if binding.state.is_traced.get()
            && let Some(count) = tracing::divert(stack, binding)
        {
            return count;
        }
        let mut outcome = attempt(stack, binding, true);
        if let Outcome::ShortOfMemory = outcome {
            binding.state.collect(stack);
            outcome = attempt(stack, binding, false);
        }
        match outcome {
            Outcome::Returned(count) => count,
            _ => raise(stack),
        }
    }
}

/// Raises the message on the stack, after the caller's line. If the registry has a function `torch7rs.rewordError`, that
/// is given the message and may return one to raise instead, which is how `nn` names the layer at no cost to other calls.
#[cold]
unsafe fn raise(stack: *mut lua_State) -> c_int {
    // SAFETY: a C function has room for a few values, and no Rust value is alive.
    unsafe {
        if ffi::lua_getfield(stack, ffi::LUA_REGISTRYINDEX, c"torch7rs.rewordError".as_ptr()) == ffi::LUA_TFUNCTION {
            ffi::lua_pushvalue(stack, -2);
            ffi::lua_call(stack, 1, 1);
        }
        if ffi::lua_type(stack, -1) != ffi::LUA_TSTRING {
            ffi::lua_pop(stack, 1);
            ffi::luaL_where(stack, 1);
            ffi::lua_insert(stack, -2);
            ffi::lua_concat(stack, 2);
        }
        ffi::lua_error(stack)
    }
}

#[derive(Clone, Copy)]
enum Outcome {
    /// This many results are on the stack.
    Returned(c_int),
    /// The message is on the stack.
    Failed,
    /// The stack is unchanged.
    ShortOfMemory,
}

unsafe fn attempt(stack: *mut lua_State, Binding { builtin, form, state }: Binding, may_retry: bool) -> Outcome {
    let (mut outputs, mut numbers) = (Outputs::new(), Numbers::Whole);
    th::context::set_function(builtin.name);
    let result = {
        let mut args = read::Arguments::new();
        // SAFETY: no Lua code runs until `args` is dropped.
        unsafe { read::arguments(stack, builtin.reads_lists(), &mut args) }.and_then(|()| {
            numbers = Numbers::of_call(&args);
            read::convert(form, &mut args);
            let body = AssertUnwindSafe(|| builtin.call(form, &state.globals, &args, &mut outputs));
            catch_unwind(body).unwrap_or_else(|_| Err(th::invalid!("internal error; please report it")))
        })
    };
    // SAFETY: the state is valid, and a C function has room on its stack for a few results.
    unsafe {
        match result {
            Ok(()) => {
                let count = outputs.len() as c_int;
                for output in &mut outputs {
                    push::output(stack, state, numbers, std::mem::replace(output, Output::Nil));
                }
                Outcome::Returned(count)
            }
            Err(Error::OutOfMemory { .. }) if may_retry => Outcome::ShortOfMemory,
            Err(error) => {
                push::text(stack, format!("{}: {error}", builtin.name.trim_matches('_')).as_bytes());
                Outcome::Failed
            }
        }
    }
}
