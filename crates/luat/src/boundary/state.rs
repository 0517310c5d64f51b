//! What we keep for each Lua state: its settings, its metatables, and when to collect its garbage.

use super::pacing;
use mlua::Lua;
use mlua::ffi::{self, lua_State};
use signature::{Globals, Object};
use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_int};
use std::ptr::NonNull;
use th::{DType, Kind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Tensor(Kind),
    Storage(Kind),
    Named(&'static str),
}

impl Class {
    pub(super) fn of(object: &Object) -> Self {
        match object {
            Object::Tensor(handle) => Self::Tensor(handle.kind()),
            Object::Storage(storage) => Self::Storage(storage.kind()),
            Object::Shared(shared) => Self::Named(shared.class),
        }
    }

    pub(super) fn package(self) -> &'static str {
        match self {
            Self::Tensor(kind) | Self::Storage(kind) => ["torch", "cutorch"][usize::from(kind.cuda)],
            Self::Named(name) => name.split_once('.').map_or(name, |(package, _)| package),
        }
    }

    pub(super) fn name(self) -> String {
        match self {
            Self::Tensor(kind) => format!("{kind}Tensor"),
            Self::Storage(kind) => format!("{kind}Storage"),
            Self::Named(name) => name.into(),
        }
    }
}

pub struct State {
    pub globals: Globals,
    /// Whether the next call goes to the tracer.
    pub is_traced: Cell<bool>,
    /// References into Lua's registry. Those of tensors are wanted most, so they are found by side and type.
    tensor_metatables: [[Cell<Option<c_int>>; DType::ALL.len()]; 2],
    metatables: RefCell<Vec<(Class, c_int)>>,
    /// The last round of collections that this state took part in.
    collected: Cell<usize>,
}

struct Anchor(&'static State);

thread_local! {
    /// The first state that this thread made.
    static FIRST: Cell<Option<NonNull<State>>> = const { Cell::new(None) };
}

/// Runs a chunk in a new Lua state, on a thread that has had none. Gives the chunk's error, which must be a string.
pub fn run_in_new_state(code: &[u8]) -> Result<(), Vec<u8>> {
    assert!(FIRST.get().is_none());
    // SAFETY: the Lua state is checked for null, and Lua code runs only under `lua_pcall` and `lua_close`.
    // Nothing else refers to its `State` once it is closed.
    unsafe {
        let stack = ffi::luaL_newstate();
        if stack.is_null() {
            return Err("not enough memory for another Lua state".into());
        }
        ffi::luaL_openlibs(stack);
        let failed = ffi::luaL_loadbuffer(stack, code.as_ptr().cast(), code.len(), c"=threads".as_ptr()) != 0
            || ffi::lua_pcall(stack, 0, 0, 0) != 0;
        let outcome = if failed { Err(CStr::from_ptr(ffi::lua_tostring(stack, -1)).to_bytes().into()) } else { Ok(()) };
        ffi::lua_close(stack);
        drop(FIRST.take().map(|state| Box::from_raw(state.as_ptr())));
        outcome
    }
}

impl State {
    /// It outlives the Lua state, since finalizers may call us at any point of Lua's shutdown. It is some 40 kB.
    pub fn of(lua: &Lua) -> &'static Self {
        if let Some(anchor) = lua.app_data_ref::<Anchor>() {
            return anchor.0;
        }
        let state = Self {
            globals: Globals::default(),
            is_traced: Cell::new(false),
            tensor_metatables: Default::default(),
            metatables: RefCell::default(),
            collected: Cell::new(pacing::round()),
        };
        let state = NonNull::from(Box::leak(Box::new(state)));
        FIRST.set(FIRST.get().or(Some(state)));
        // SAFETY: only `run_in_new_state` frees it, after closing the Lua state.
        let state = unsafe { state.as_ref() };
        lua.set_app_data(Anchor(state));
        state
    }

    pub fn register(&self, class: Class, reference: c_int) {
        if let Class::Tensor(kind) = class {
            return self.of_tensors(kind).set(Some(reference));
        }
        let mut metatables = self.metatables.borrow_mut();
        metatables.retain(|known| known.0 != class);
        metatables.push((class, reference));
    }

    fn of_tensors(&self, kind: Kind) -> &Cell<Option<c_int>> {
        &self.tensor_metatables[usize::from(kind.cuda)][kind.dtype as usize]
    }

    #[inline]
    pub fn metatable(&self, class: Class) -> Option<c_int> {
        if let Class::Tensor(kind) = class {
            return self.of_tensors(kind).get();
        }
        self.metatables.borrow().iter().find(|known| known.0 == class).map(|known| known.1)
    }

    #[inline]
    pub fn is_due_for_collection(&self) -> bool {
        pacing::round() != self.collected.get() && self.globals.tracks_heap.get()
    }

    /// # Safety
    /// Finalizers run, and may raise: the caller holds nothing that borrows from Lua or needs dropping.
    #[cold]
    pub unsafe fn collect(&self, stack: *mut lua_State) {
        // First, so that a finalizer that calls us does not start another collection.
        self.collected.set(pacing::round());
        // SAFETY: passed on from the caller.
        unsafe { ffi::lua_gc(stack, ffi::LUA_GCCOLLECT, 0) };
        pacing::collected();
    }
}
