//! Mutexes and conditions. One takes memory only while it is held or waited for, so none has to be freed.

use super::ids::Ids;
use super::monitor::Monitor;
use signature::{Library, define};
use std::collections::BTreeMap;
use std::thread::{self, ThreadId};
use th::{Family, invalid};

static MUTEXES: Ids = Ids::new("mutex", 1);
static CONDITIONS: Ids = Ids::new("condition", 2);

/// Who locked each locked mutex.
static HOLDERS: Monitor<BTreeMap<usize, ThreadId>> = Monitor::new(BTreeMap::new());
/// Threads and the conditions that they wait for, the earliest first.
static WAITERS: Monitor<Vec<(ThreadId, usize)>> = Monitor::new(Vec::new());

fn me() -> ThreadId {
    thread::current().id()
}

/// Unlocks what this thread holds, so that its failure leaves no other waiting.
pub fn release_all() {
    HOLDERS.change(|holders| holders.retain(|_, holder| *holder != me()));
}

pub fn define(library: &mut Library) {
    define! { library, Family::All;
        "Mutex"(id: usize = MUTEXES.issue()) => MUTEXES.check(id);
        "lock"(id: usize) =>
            Ok(HOLDERS.change_when(|holders| !holders.contains_key(&id), |holders| holders.insert(id, me())).is_some());
        "unlock"(id: usize) => {
            HOLDERS.change(|holders| holders.remove(&id)).map(drop).ok_or_else(|| invalid!("the mutex is not locked"))
        };
        "unlockAll"() => { release_all(); Ok(()) };

        "Condition"(id: usize = CONDITIONS.issue()) => CONDITIONS.check(id);
        "enlist"(id: usize) => { WAITERS.change(|waiters| waiters.push((me(), id))); Ok(()) };
        "withdraw"() => { WAITERS.change(|waiters| waiters.retain(|waiter| waiter.0 != me())); Ok(()) };
        "awaitSignal"(id: usize) => Ok(WAITERS.change_when(|waiters| !waiters.contains(&(me(), id)), |_| ()).is_some());
        "signal"(id: usize) => {
            WAITERS.change(|waiters| waiters.iter().position(|waiter| waiter.1 == id).map(|at| waiters.remove(at)));
            Ok(())
        };
    }
}
