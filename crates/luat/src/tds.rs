//! The native part of the `tds` package.

use crate::boundary::{self, Class, FUNCTION};
use mlua::{Lua, Table};
use signature::{Instance, Library, Object, Output, Shared, Value, args::*, define, library};
use std::sync::{Arc, LazyLock, MutexGuard};
use tds::{Container, Counter, Foreign, Item, Key, Pointer};
use th::{Family, Result, invalid};

static FUNCTIONS: LazyLock<Library> = library!(define);

pub fn open(lua: &Lua) -> mlua::Result<Table> {
    let (native, classes) = (boundary::functions(lua, &FUNCTIONS, FUNCTION)?, lua.create_table()?);
    for class in [Container::HASH, Container::VEC, Counter::CLASS, Foreign::CLASS] {
        boundary::metatable(lua, &classes, Class::Named(class))?;
    }
    native.raw_set("classes", classes)?;
    native.raw_set("shortcuts", boundary::shortcuts::addresses(lua)?)?;
    Ok(native)
}

fn container<'a>(value: &'a Value) -> Result<MutexGuard<'a, Container>> {
    let locked = if let Value::Object(Object::Shared(shared)) = value { shared.lock() } else { None };
    locked.ok_or_else(|| invalid!("expected a {}, got a {}", Container::CLASS, value.type_name()))
}

fn define(library: &mut Library) {
    define! { library, Family::All;
        "Hash"() => Ok(Shared::new(Container::hash()));
        "Vec"() => Ok(Shared::new(Container::vec()));
        "count"(container: Obj<Container>) => Ok(container.count());
        "get"(container: Obj<Container>, key: Any) => container.get(Item::of(key)?.as_key()).map(Output::from);
        "set"(container: Obj<Container>, key: Any, value: Any) =>
            container.set(Item::stored(key)?, Item::stored(value)?);
        "next"(container: Obj<Container>, cursor: usize) => Ok(match container.next(cursor) {
            Some((following, key, value)) => (following.into(), key.into(), value.into()),
            None => (Output::Nil, Output::Nil, Output::Nil),
        });
        "append"(vec: Obj<Container>, value: Any) => vec.insert(None, Item::stored(value)?);
        "insert"(vec: Obj<Container>, position: f64, value: Any) =>
            vec.insert(Some(Key::Number(position)), Item::stored(value)?);
        "remove"(vec: Obj<Container>, position: Option<f64>) =>
            vec.remove(position.map(Key::Number)).map(|item| Output::from(&item));
        "resize"(vec: Obj<Container>, size: usize) => vec.resize(size);
        "moveItems"(from: Any, to: Any) => {
            let items = container(from)?.replace(Container::vec())?;
            container(to)?.replace(items).map(drop)
        };

        "Counter"() => Ok(Shared::new(Counter::default()));
        "load"(counter: Obj<Counter>) => Ok(counter.0 as f64);
        "store"(counter: Obj<Counter>, value: i64) => { counter.0 = value; Ok(()) };
        "increment"(counter: Obj<Counter>) => Ok(counter.increment() as f64);

        "wrap"(address: usize, free: usize) => {
            let pointer = Pointer { address, free: boundary::shortcuts::destructor(free)? };
            Ok(Shared::new(Foreign(Arc::new(pointer))))
        };
        "unwrap"(foreign: Obj<Foreign>) => Ok((foreign.0.address, foreign.0.free as usize));
    }
}
