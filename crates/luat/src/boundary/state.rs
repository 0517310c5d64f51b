//! What we keep for each Lua state: its settings, its metatables, and when to collect its garbage.

use mlua::Lua;
use mlua::ffi::{self, lua_State};
use signature::{Object, Session};
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use th::{DType, Kind, live_bytes};

/// Bytes of tensors, on the host and on the GPUs, below which no collection is forced.
const FREE_ALLOWANCE: [usize; 2] = [256 << 20, 1 << 30];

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

    pub(super) fn name(self) -> String {
        match self {
            Self::Tensor(kind) => format!("{kind}Tensor"),
            Self::Storage(kind) => format!("{kind}Storage"),
            Self::Named(name) => name.into(),
        }
    }
}

pub struct State {
    pub session: Session,
    /// References into Lua's registry. Those of tensors are wanted most, so they are found by side and type.
    tensor_metatables: [[Cell<c_int>; DType::ALL.len()]; 2],
    metatables: RefCell<Vec<(Class, c_int)>>,
    thresholds: Cell<[usize; 2]>,
}

struct Anchor(&'static State);

impl State {
    /// The state is never freed, since finalizers may call us at any point of Lua's shutdown. It is some 40 kB.
    pub fn of(lua: &Lua) -> &'static Self {
        if let Some(anchor) = lua.app_data_ref::<Anchor>() {
            return anchor.0;
        }
        let state = Self {
            session: Session::default(),
            tensor_metatables: Default::default(),
            metatables: RefCell::default(),
            thresholds: Cell::new(FREE_ALLOWANCE),
        };
        let state = Box::leak(Box::new(state));
        lua.set_app_data(Anchor(state));
        state
    }

    pub fn register(&self, class: Class, reference: c_int) {
        if let Class::Tensor(kind) = class {
            return self.of_tensors(kind).set(reference);
        }
        let mut metatables = self.metatables.borrow_mut();
        metatables.retain(|known| known.0 != class);
        metatables.push((class, reference));
    }

    fn of_tensors(&self, kind: Kind) -> &Cell<c_int> {
        &self.tensor_metatables[usize::from(kind.cuda)][kind.dtype as usize]
    }

    #[inline]
    pub fn metatable(&self, class: Class) -> c_int {
        if let Class::Tensor(kind) = class {
            return self.of_tensors(kind).get();
        }
        self.metatables.borrow().iter().find(|known| known.0 == class).map_or(ffi::LUA_REFNIL, |known| known.1)
    }

    /// Lua's collector sees only handles, so we run it whenever the bytes behind them have doubled.
    #[inline]
    pub fn is_due_for_collection(&self) -> bool {
        let [host, cuda] = self.thresholds.get();
        (live_bytes(false) > host || live_bytes(true) > cuda) && self.session.tracks_heap.get()
    }

    /// # Safety
    /// Finalizers run, and may raise: the caller holds nothing that borrows from Lua or needs dropping.
    #[cold]
    pub unsafe fn collect(&self, stack: *mut lua_State) {
        let reset = || {
            let threshold = |cuda| live_bytes(cuda).saturating_mul(2).max(FREE_ALLOWANCE[usize::from(cuda)]);
            self.thresholds.set([false, true].map(threshold));
        };
        // First, so that a finalizer that calls us does not start another collection.
        reset();
        // SAFETY: passed on from the caller.
        unsafe { ffi::lua_gc(stack, ffi::LUA_GCCOLLECT, 0) };
        reset();
    }
}
