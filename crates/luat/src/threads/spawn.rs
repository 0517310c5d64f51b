//! Starts threads, each with a Lua state of its own, and collects their outcomes.

use super::{Ids, Monitor, exit, locks};
use crate::boundary;
use signature::{Library, Output, args::*, define};
use std::collections::BTreeMap;
use std::thread::{self, ThreadId};
use th::cpu::threads;
use th::{Family, Result, lock};

/// As much as a main thread usually has, which scripts and C libraries count on.
const STACK_BYTES: usize = 8 << 20;

struct Outcome {
    parent: ThreadId,
    failure: Option<Vec<u8>>,
}

static IDS: Ids = Ids::new("thread", 4);
/// The threads that have ended, until they are joined.
static ENDED: Monitor<BTreeMap<usize, Outcome>> = Monitor::new(BTreeMap::new());

fn spawn(code: Vec<u8>) -> Result<usize> {
    let (id, parent, cores) = (IDS.issue(), thread::current().id(), threads::count());
    exit::attend();
    thread::Builder::new().name("lua".into()).stack_size(STACK_BYTES).spawn(move || {
        exit::attend();
        threads::set_count(cores);
        let failure = boundary::run_in_new_state(&code).err();
        if failure.is_some() {
            locks::release_all();
        }
        ENDED.change(|ended| ended.insert(id, Outcome { parent, failure }));
    })?;
    Ok(id)
}

/// The error of a thread that this one started. Each is told once.
fn take_failure() -> Option<Vec<u8>> {
    let me = thread::current().id();
    lock(&ENDED.value).values_mut().filter(|outcome| outcome.parent == me).find_map(|outcome| outcome.failure.take())
}

pub fn define(library: &mut Library) {
    define! { library, Family::All;
        "spawn"(code: Bytes) => spawn(code.into());
        "join"(id: usize) => {
            let outcome = ENDED.change_when(|ended| ended.contains_key(&id), |ended| ended.remove(&id)).flatten();
            Ok((outcome.is_some(), outcome.and_then(|outcome| outcome.failure).map(Output::Text)))
        };
        "failure"() => Ok(take_failure().map(Output::Text));
    }
}
