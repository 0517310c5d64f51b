//! Passing objects between Lua states, by the number that `torch.pointer` gives.
//!
//! Torch7 took that number for an address. Here it is a key to the references that `retain` has set aside,
//! so a wrong number or one `free` too many is an error.

use signature::{Library, Object, Output, Value, args::*, define};
use std::collections::BTreeMap;
use std::sync::Mutex;
use th::{Family, Result, invalid, lock};

/// By identity: an object, and how many references to it are set aside.
static RETAINED: Mutex<BTreeMap<usize, (Object, usize)>> = Mutex::new(BTreeMap::new());

fn object_of<'a>(value: &Value<'a>) -> Result<&'a Object> {
    match value {
        Value::Object(object) => Ok(object),
        other => Err(invalid!("expected a tensor or a storage, got a {}", other.type_name())),
    }
}

/// Sets a reference aside, which any thread may then take.
fn retain(object: &Object) -> Result<()> {
    object.publish()?;
    lock(&RETAINED).entry(object.identity()).or_insert_with(|| (object.clone(), 0)).1 += 1;
    Ok(())
}

/// Takes back one reference, to an object of this class.
fn release(identity: usize, class: &str) -> Result<Object> {
    let mut retained = lock(&RETAINED);
    let found = retained.get_mut(&identity).filter(|(object, _)| Value::Object(object).type_name() == class);
    let (object, count) = found.ok_or_else(|| invalid!("no {class} at {identity:#x} has been retained"))?;
    let object = object.clone();
    *count -= 1;
    if *count == 0 {
        retained.remove(&identity);
    }
    Ok(object)
}

pub fn define_methods(library: &mut Library) {
    define! { library, Family::All;
        "retain"(x: Any) => retain(object_of(x)?);
        "free"(x: Any) => release(object_of(x)?.identity(), &x.type_name()).map(drop);
    }
}

pub fn define_functions(library: &mut Library) {
    define! { library, Family::All;
        "pushudata"(pointer: usize, class: &str) => release(pointer, class).map(Output::Object);
    }
}
