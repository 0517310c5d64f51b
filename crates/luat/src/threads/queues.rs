//! Bounded queues of serialised values. A message is for one reader, or for any; each address has its own bound.

use super::ids::Ids;
use super::monitor::Monitor;
use signature::{Library, Output, args::*, define};
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};
use th::{Family, Result, ensure, invalid, lock};

const ANYONE: usize = 0;

type Body = Arc<th::Storage>;

struct Message {
    address: usize,
    /// A number that can be read even if the body cannot.
    label: f64,
    body: Body,
}

struct Queue {
    size: usize,
    serializer: String,
    references: usize,
    closed: bool,
    messages: VecDeque<Message>,
}

impl Queue {
    fn count(&self, address: usize) -> usize {
        self.messages.iter().filter(|message| message.address == address).count()
    }

    /// Returns the unread messages.
    fn close(&mut self) -> Vec<Body> {
        self.closed = true;
        self.messages.drain(..).map(|message| message.body).collect()
    }

    fn first_for(&self, reader: usize) -> Option<usize> {
        self.messages.iter().position(|message| [ANYONE, reader].contains(&message.address))
    }
}

static IDS: Ids = Ids::new("queue", 3);
static QUEUES: Mutex<BTreeMap<usize, Arc<Monitor<Queue>>>> = Mutex::new(BTreeMap::new());

fn find(id: usize) -> Result<Arc<Monitor<Queue>>> {
    lock(&QUEUES).get(&IDS.check(id)?).cloned().ok_or_else(|| invalid!("the queue has been freed"))
}

fn create(size: usize, serializer: &str) -> Result<usize> {
    ensure!(size > 0, "expected a size of at least 1");
    let queue = Queue { size, serializer: serializer.into(), references: 1, closed: false, messages: VecDeque::new() };
    let id = IDS.issue();
    lock(&QUEUES).insert(id, Arc::new(Monitor::new(queue)));
    Ok(id)
}

/// Gives up a reference. With the last, the queue goes, and its unread messages are returned.
fn release(id: usize) -> Result<Vec<Body>> {
    let last = find(id)?.change(|queue| {
        queue.references -= 1;
        (queue.references == 0).then(|| queue.close())
    });
    if last.is_some() {
        lock(&QUEUES).remove(&id);
    }
    Ok(last.unwrap_or_default())
}

/// Whether the call is done, and whether the message was queued: a closed queue refuses it.
fn post(id: usize, message: Message) -> Result<(bool, bool)> {
    let address = message.address;
    let has_room = |queue: &Queue| queue.closed || queue.count(address) < queue.size;
    let push = |queue: &mut Queue| (!queue.closed).then(|| queue.messages.push_back(message)).is_some();
    let queued = find(id)?.change_when(has_room, push);
    Ok((queued.is_some(), queued == Some(true)))
}

/// A label and a body; or true, if the queue is closed; or nil, if nothing came.
fn take(id: usize, reader: usize) -> Result<(Output, Output)> {
    let next = |queue: &mut Queue| queue.messages.remove(queue.first_for(reader)?);
    Ok(match find(id)?.change_when(|queue| queue.closed || queue.first_for(reader).is_some(), next) {
        Some(Some(message)) => (message.label.into(), message.body.into()),
        Some(None) => (true.into(), Output::Nil),
        None => (Output::Nil, Output::Nil),
    })
}

pub fn define(library: &mut Library) {
    define! { library, Family::All;
        "Queue"(size: usize, serializer: &str) => create(size, serializer);
        "isQueue"(id: usize) => Ok(id >= IDS.first);
        "retain"(id: usize) => Ok(find(id)?.change(|queue| {
            queue.references += 1;
            (queue.size, queue.serializer.clone())
        }));
        "release"(id: usize) => release(id);
        "close"(id: usize) => find(id).map(|queue| queue.change(Queue::close));
        "count"(id: usize, address: usize = ANYONE) => find(id).map(|queue| queue.lock().count(address));
        "post"(id: usize, body: AnyStorage, label: f64 = 0.0, address: usize = ANYONE) =>
            post(id, Message { address, label, body: body.clone() });
        "take"(id: usize, reader: usize = ANYONE) => take(id, reader);
    }
}
