//! Passing objects between Lua states, by a number.
//!
//! Scripts use the address that C knows, which gives a tensor a twin. Our own packages use its identity, which costs
//! nothing. Both are keys of one registry, so a wrong number or one `free` too many is an error.

use capi::registry;
use signature::{Library, Object, Output, Value, args::*, define, library};
use std::sync::LazyLock;
use th::{Family, Result, invalid};

pub static FUNCTIONS: LazyLock<Library> = library!(define_internal);

pub fn object_of<'a>(value: &Value<'a>) -> Result<&'a Object> {
    match value {
        Value::Object(object) => Ok(object),
        other => Err(invalid!("expected a tensor or a storage, got a {}", other.type_name())),
    }
}

fn number_of(value: &Value, of_object: fn(&Object) -> usize) -> Result<usize> {
    match value {
        Value::Object(object) => Ok(of_object(object)),
        Value::Other(_, address) => Ok(*address),
        other => Err(invalid!("expected an object, a table or a function, got a {}", other.type_name())),
    }
}

/// Sets a reference aside, which any thread may then take by the key.
fn retain(object: &Object, key: usize) -> Result<usize> {
    object.publish()?;
    registry::count(registry::enrol(key, object), 1).map(|_| key)
}

/// Takes back one reference, to an object of this class.
fn release(key: usize, class: &str) -> Result<Object> {
    let found = registry::find(key).ok().filter(|object| Value::Object(object).type_name() == class);
    found.and_then(|_| registry::release(key)).ok_or_else(|| invalid!("no {class} at {key:#x} has been retained"))
}

pub fn define_methods(library: &mut Library) {
    define! { library, Family::All;
        "retain"(x: Any) => object_of(x).and_then(|object| retain(object, capi::address(object))).map(drop);
        "free"(x: Any) => release(capi::address(object_of(x)?), &x.type_name()).map(drop);
    }
}

pub fn define_functions(library: &mut Library) {
    define! { library, Family::All;
        "pointer"(x: Any) => number_of(x, capi::address);
        "pushudata"(key: usize, class: &str) => release(key, class).map(Output::Object);
    }
}

fn define_internal(library: &mut Library) {
    define! { library, Family::All;
        "identity"(x: Any) => number_of(x, Object::identity);
        "retain"(x: Any) => object_of(x).and_then(|object| retain(object, object.identity()));
    }
}
