//! Starts threads, each with a Lua state of its own, and collects their outcomes.

use super::ids::Ids;
use super::monitor::Monitor;
use super::{exit, locks};
use crate::boundary;
use signature::{Library, Output, args::*, define};
use std::collections::BTreeMap;
use std::thread::{self, ThreadId};
use th::cpu::threads;
use th::{Family, Result};

/// As much as a main thread usually has, which scripts and C libraries count on.
const STACK_BYTES: usize = 8 << 20;

struct Child {
    parent: ThreadId,
    ended: bool,
    failure: Option<Vec<u8>>,
}

static IDS: Ids = Ids::new("thread", 4);
/// Each thread, until it is joined or detached.
static CHILDREN: Monitor<BTreeMap<usize, Child>> = Monitor::new(BTreeMap::new());

fn spawn(code: Vec<u8>) -> Result<usize> {
    let (id, parent, cores) = (IDS.issue(), thread::current().id(), threads::count());
    exit::attend();
    CHILDREN.lock().insert(id, Child { parent, ended: false, failure: None });
    thread::Builder::new().name("lua".into()).stack_size(STACK_BYTES).spawn(move || {
        exit::attend();
        threads::set_count(cores);
        let failure = boundary::run_in_new_state(&code).err();
        if failure.is_some() {
            locks::release_all();
        }
        CHILDREN.change(|children| children.get_mut(&id).map(|child| *child = Child { parent, ended: true, failure }));
    })?;
    Ok(id)
}

/// The error of a thread that this one started. Each is told once.
fn take_failure() -> Option<Vec<u8>> {
    let me = thread::current().id();
    CHILDREN.lock().values_mut().filter(|child| child.parent == me).find_map(|child| child.failure.take())
}

pub fn define(library: &mut Library) {
    define! { library, Family::All;
        "spawn"(code: Bytes) => spawn(code.into());
        "join"(id: usize) => {
            let has_ended = |children: &BTreeMap<usize, Child>| children.get(&id).is_none_or(|child| child.ended);
            let failure = CHILDREN.change_when(has_ended, |children| children.remove(&id)?.failure);
            Ok((failure.is_some(), failure.flatten().map(Output::Text)))
        };
        "detach"(id: usize) => { CHILDREN.lock().remove(&id); Ok(()) };
        "failAtExit"() => { exit::fail(); Ok(()) };
        "failure"() => Ok(take_failure().map(Output::Text));
    }
}
