//! The native part of the `torch` package, and the tensor and storage classes of either side.

pub mod file;
mod index;
mod linalg;
mod maths;
mod operators;
mod random;
mod records;
pub mod sharing;
mod storage;
mod tensor;

use crate::boundary::{self, Class, Exports, FUNCTION, LENIENT, METHOD};
use mlua::{Lua, Table};
use signature::{CallForm, Instance, Library, define, library};
use std::sync::LazyLock;
use th::cpu::threads;
use th::random::Generator;
use th::{Allocator, Family, Kind, invalid};

/// Both functions of `torch` and methods of tensors.
static MATHS: LazyLock<Library> =
    library!(maths::define, index::define_maths, tensor::define_views, random::define_factories);
static FUNCTIONS: LazyLock<Library> = library!(
    define_settings,
    linalg::define,
    random::define_functions,
    random::define_fills,
    sharing::define_functions
);
static TENSOR_METHODS: LazyLock<Library> =
    library!(tensor::define_methods, index::define, operators::define, random::define_fills, sharing::define_methods);
static TENSOR_NEW: LazyLock<Library> = library!(tensor::define_constructor);
static STORAGE_METHODS: LazyLock<Library> = library!(storage::define_methods, sharing::define_methods);
static STORAGE_NEW: LazyLock<Library> = library!(storage::define_constructor);
static GENERATOR_METHODS: LazyLock<Library> = library!(random::define_generator);
static ALLOCATOR_METHODS: LazyLock<Library> = library!(storage::define_allocator);

/// The libraries that C calls, each with the name that it knows them by.
pub fn libraries() -> [(&'static str, &'static Library); 7] {
    [
        ("torch", &MATHS),
        ("torch", &FUNCTIONS),
        ("Tensor", &TENSOR_METHODS),
        ("Tensor", &TENSOR_NEW),
        ("Storage", &STORAGE_METHODS),
        ("Storage", &STORAGE_NEW),
        ("Generator", &GENERATOR_METHODS),
    ]
}

pub fn open(lua: &Lua) -> mlua::Result<Table> {
    let functions = boundary::functions(lua, &MATHS, FUNCTION)?;
    Exports::new(lua, &FUNCTIONS, FUNCTION)?.store(&functions, None)?;
    let classes = classes(lua, false)?;
    for (name, methods) in [(Generator::CLASS, &GENERATOR_METHODS), (Allocator::CLASS, &ALLOCATOR_METHODS)] {
        Exports::new(lua, methods, LENIENT)?.store(&boundary::metatable(lua, &classes, Class::Named(name))?, None)?;
    }
    boundary::metatable(lua, &lua.create_table()?, Class::Named(tensor::Pin::CLASS))?;
    lua.create_table_from([("functions", functions), ("classes", classes)])
}

/// The metatables of one side's tensors and storages, by class name.
pub fn classes(lua: &Lua, cuda: bool) -> mlua::Result<Table> {
    let classes = lua.create_table()?;
    let of_tensors = [Exports::new(lua, &MATHS, METHOD)?, Exports::new(lua, &TENSOR_METHODS, LENIENT)?];
    let of_storages = [Exports::new(lua, &STORAGE_METHODS, LENIENT)?];
    for kind in Kind::side(cuda) {
        let pair =
            [(Class::Tensor(kind), &of_tensors[..], &TENSOR_NEW), (Class::Storage(kind), &of_storages, &STORAGE_NEW)];
        for (class, methods, constructor) in pair {
            let metatable = boundary::metatable(lua, &classes, class)?;
            let constructor = Exports::new(lua, constructor, CallForm { kind: Some(kind), ..FUNCTION })?;
            methods
                .iter()
                .chain([&constructor])
                .try_for_each(|each| each.store(&metatable, Some(kind.arithmetic())))?;
        }
    }
    Ok(classes)
}

fn define_settings(library: &mut Library) {
    define! { library, Family::All;
        "setdefaulttensortype"(globals: signature::Globals, name: &str) => {
            let kind = Kind::of_tensor_class(name).ok_or_else(|| invalid!("'{name}' is not a tensor class"))?;
            kind.device().map(|_| globals.default_kind.set(kind))
        };
        "getdefaulttensortype"(kind: Kind) => Ok(format!("{kind}Tensor"));
        "setheaptracking"(globals: signature::Globals, wanted: bool) => { globals.tracks_heap.set(wanted); Ok(()) };
        "setnumthreads"(count: usize) => { threads::set_count(count); Ok(()) };
        "getnumthreads"() => Ok(threads::count());
        "getnumcores"() => Ok(threads::cores());
    }
}
