//! A thread's waiting ops, in the order of their calls.
//!
//! They are launched before their effects can be observed: at any access to a private storage's memory, a
//! synchronisation, an event, a change of stream, or a query of a card's memory. They are also launched once there are
//! enough to keep a card busy, but for the last few, which may yet be joined by others. The queue never holds more than
//! [`MOST_OPS`].

use super::call_log;
use super::dataflow::Value;
use super::entry::Entry;
use super::launch::Launcher;
use super::staging::copy_of;
use crate::buffer::Span;
use crate::{Device, Error, Result, context};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// The work for a launch: a count of ops, or a [cost](super::operation::Operation::cost) of about 50 microseconds
/// on a large card.
const ENOUGH_OPS: usize = 128;
const ENOUGH_COST: usize = 192 << 20;
/// After a flush the card is likely idle, so the count starts at an eighth, and doubles with each launch.
const RAMP: usize = 3;
/// What stays behind. The activation of a layer's gradient comes after the kernels for its weights and its bias.
const HELD_KERNELS: usize = 3;
const HELD_OPS: usize = 24;
const MOST_OPS: usize = 4096;

/// The ops since the last launch.
#[derive(Default)]
struct Added {
    count: usize,
    cost: usize,
    highest_cost: usize,
    /// The launches since the last flush.
    launches: usize,
}

impl Added {
    /// Once there is enough work, the launch comes at the next op that is the costliest so far, or at twice the work.
    /// So a loop launches at the same ops in each turn, and its lists of kernels repeat, as graphs need.
    fn is_enough_with(&mut self, cost: usize) -> bool {
        (self.count, self.cost) = (self.count + 1, self.cost.saturating_add(cost));
        self.highest_cost = self.highest_cost.max(cost);
        let halvings = RAMP.saturating_sub(self.launches);
        ((self.count << halvings) / ENOUGH_OPS).max(self.cost / ENOUGH_COST)
            >= if cost == self.highest_cost { 1 } else { 2 }
    }
}

#[derive(Default)]
struct Queue {
    entries: VecDeque<Entry>,
    launcher: Launcher,
    added: Added,
    is_due: bool,
    /// How many ops it has been given.
    count: u64,
    /// How often in a row the first op has failed between flushes, and whether a caller has heard of a failure.
    failures: usize,
    was_reported: bool,
}

static STALLS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static QUEUE: RefCell<Queue> = RefCell::default();
}

impl Queue {
    /// Gives `work` the launcher, and submits what it launched.
    fn with_launcher<R>(&mut self, work: impl FnOnce(&mut Launcher, &mut VecDeque<Entry>) -> Result<R>) -> Result<R> {
        let outcome = work(&mut self.launcher, &mut self.entries);
        self.launcher.submit().and(outcome)
    }

    fn launch(&mut self, is_done: impl Fn(&VecDeque<Entry>) -> bool) -> Result<()> {
        self.added = Added { launches: self.added.launches + 1, ..Added::default() };
        self.is_due = false;
        self.with_launcher(|launcher, entries| {
            if launcher.recipes.is_due_for_review() {
                while let mut excess @ 1.. = launcher.recipes.review() {
                    launcher.checkpoint(|| excess.checked_sub(1).map(|rest| excess = rest).is_some())?;
                }
            }
            launcher.run(entries, is_done)
        })
    }

    /// An op that lacks memory gets a second try, since the caller will collect garbage first. After any other failure
    /// the queue is given up. That loses nothing: each value has its recipe, and is computed if it is read.
    fn flush(&mut self) -> Result<()> {
        let outcome = self.launch(|_| false);
        self.was_reported = matches!(outcome, Err(Error::OutOfMemory { .. })) && !self.was_reported;
        (self.failures, self.added.launches) = (0, 0);
        if !self.was_reported {
            self.entries.clear();
        }
        outcome
    }

    /// A failure here is not the present call's, which may be half done. The op gets a second try, after a collection,
    /// and then the next flush meets it again.
    #[inline(never)]
    fn launch_older(&mut self) {
        self.is_due = false;
        if self.entries.len() >= MOST_OPS {
            (self.failures, self.was_reported) = (0, false);
            self.entries.clear();
        } else if self.failures < 2 {
            let kernels = |entries: &VecDeque<Entry>| entries.iter().filter(|entry| !entry.op.is_map()).count();
            let held = if crate::is_eager() { 0 } else { HELD_OPS };
            let has_failed = self.launch(|rest| rest.len() <= held && kernels(rest) <= HELD_KERNELS).is_err();
            self.failures = if has_failed { self.failures + 1 } else { 0 };
            self.was_reported &= has_failed;
            STALLS.fetch_add(has_failed.into(), Relaxed);
        }
    }
}

/// Adds an op, and launches if enough have gathered. An implicit op waits for the one whose operands it prepares.
#[inline(always)]
pub(crate) fn push(entry: Entry) {
    QUEUE.with_borrow_mut(|queue| {
        queue.count += 1;
        entry.op.number.set(queue.count);
        queue.is_due |= queue.added.is_enough_with(entry.op.cost()) || crate::is_eager();
        let launches = queue.is_due && !entry.op.is_implicit;
        queue.entries.push_back(entry);
        if launches {
            queue.launch_older();
        }
    });
}

/// How many ops this thread has queued.
#[inline]
pub fn queued() -> u64 {
    QUEUE.with_borrow(|queue| queue.count)
}

/// How often a queue has failed to launch with no caller to tell, which a collection of garbage may cure.
#[inline]
pub fn stalls() -> usize {
    STALLS.load(Relaxed)
}

/// Launches all of this thread's waiting ops.
pub fn flush() -> Result<()> {
    if context::is_launching() {
        return Ok(());
    }
    call_log::abandon();
    QUEUE.with_borrow_mut(|queue| if queue.entries.is_empty() { Ok(()) } else { queue.flush() })
}

/// Waits for all that this thread has asked of a device.
pub fn synchronize(device: Device) -> Result<()> {
    flush().and_then(|()| device.synchronize())
}

pub fn set_stream(number: usize) -> Result<()> {
    flush().map(|()| context::set_stream(number))
}

/// The elements of a storage's value, for code that launches its own work.
pub(crate) fn for_reading(value: &Rc<Value>) -> Result<Span> {
    // Counted first, so that the launch does not take the value for spent.
    value.reads.add(1);
    value.pending.add(1);
    let outcome = flush().and_then(|()| match value.is_resident.get() {
        true => Ok(()),
        false => QUEUE.with_borrow_mut(|queue| queue.with_launcher(|launcher, _| launcher.miss(value))),
    });
    value.pending.add(-1);
    outcome.map(|()| Span { buffer: value.buffer(), start: 0, len: value.len })
}

/// Like [`for_reading`], in a buffer that no op or recipe needs. It is for the value's successor.
pub(crate) fn for_writing(value: &Rc<Value>) -> Result<Span> {
    let span = for_reading(value)?;
    if !value.can_yield(0) {
        QUEUE.with_borrow_mut(|queue| queue.with_launcher(|launcher, _| launcher.detach(value)))?;
    }
    if value.can_yield(0) { Ok(span) } else { Ok(Span { buffer: Some(copy_of(value)?), ..span }) }
}
