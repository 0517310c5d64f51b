//! Replays the calls that a loop repeats, without their contracts.
//!
//! A contract sees of a Cuda tensor only its header and the length and memory format of its storage's value. So a call
//! that has the [`Description`] of an earlier one passes the same checks, and queues the same operations on its own
//! storages. A call is replayed only if its [log](call_log) has all that it did.

use crate::context::{self, Settings};
use crate::exec::call_log::{self, Log, Slot, Step};
use crate::exec::{self, Entry, Inputs, Key, Operation, Repeats, Sighting};
use crate::{Layout, Result, Storage, Tensor, device};
use arrayvec::ArrayVec;
use smallvec::SmallVec;
use std::cell::RefCell;
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Arc;

const MOST_STORAGES: usize = 24;

/// One of a call's results.
pub enum Returned<T> {
    /// The argument at this position.
    Argument(usize),
    Tensor(T),
}

struct Record {
    steps: Vec<Step>,
    /// A tensor is a layout from an offset on.
    results: Vec<Returned<(Slot, usize, Layout)>>,
}

#[derive(Default)]
struct Calls {
    /// `None` for a call that cannot be replayed.
    records: Repeats<Option<Record>>,
    key: Key,
    serials: usize,
}

thread_local! {
    static CALLS: RefCell<Calls> = RefCell::default();
}

/// All that a call's effect depends on.
pub struct Description<'k, 'a> {
    key: &'k mut Key,
    storages: ArrayVec<&'a Arc<Storage>, MOST_STORAGES>,
}

impl<'a> Description<'_, 'a> {
    /// Adds words that tell the function, or an argument that is no tensor, from all others. `None` if there are too many.
    #[inline(always)]
    pub fn add<const N: usize>(&mut self, words: [usize; N]) -> Option<()> {
        self.key.add(words)
    }

    /// `None` unless it is a Cuda tensor that takes part in the queue. Its first word is below 2^32.
    #[inline(always)]
    pub fn add_tensor(&mut self, x: &'a Tensor) -> Option<()> {
        x.kind().cuda.then_some(())?;
        let slot = x.storage().map_or(MOST_STORAGES, |storage| {
            self.storages.iter().position(|other| Arc::ptr_eq(other, storage)).unwrap_or(self.storages.len())
        });
        self.add([x.rank() << 16 | slot << 8 | x.dtype() as usize, x.offset()])?;
        x.dims().try_for_each(|(size, stride)| self.add([size, stride]))?;
        let Some(storage) = x.storage().filter(|_| slot == self.storages.len()) else { return Some(()) };
        self.storages.try_push(storage).ok()?;
        let (words, nhwc) = storage.contents()?.replay_key()?;
        self.add(words)?;
        nhwc.map_or(Some(()), |planes| self.add([planes.channels, planes.positions]))
    }
}

pub enum Recall {
    Replayed(Result<()>),
    /// The caller makes the call, and then finishes this.
    Recording(Recording),
    /// The caller makes the call.
    Unknown,
}

/// Replays a call if it is known, and gives its results to `returned`.
#[inline]
pub fn recall<'a>(
    describe: impl FnOnce(&mut Description<'_, 'a>) -> Option<()>,
    returned: impl FnMut(Returned<Tensor>),
) -> Recall {
    if crate::is_eager() || device::allows_mixing() {
        return Recall::Unknown;
    }
    CALLS.with_borrow_mut(|Calls { records, key, .. }| {
        let Settings { precision, deterministic, origin, label } = Settings::current();
        key.clear();
        let settings = [
            context::device() << 8 | (precision as usize) << 1 | usize::from(deterministic),
            (origin.layer as usize) << 32 | label as usize,
        ];
        let mut description = Description { key, storages: ArrayVec::new() };
        if description.add(settings).and_then(|()| describe(&mut description)).is_none() {
            return Recall::Unknown;
        }
        let (key, storages) = (description.key.words(), &description.storages);
        match records.sight(key) {
            Sighting::Known(Some(record)) => Recall::Replayed(record.replay(storages, returned)),
            Sighting::Repeated => Recall::Recording(Recording::start(key, storages)),
            _ => Recall::Unknown,
        }
    })
}

/// The storages of a call that is being replayed.
struct Slots<'a> {
    given: &'a [&'a Arc<Storage>],
    created: SmallVec<[Option<Arc<Storage>>; 2]>,
}

impl Slots<'_> {
    #[inline(always)]
    fn get(&self, slot: Slot) -> &Arc<Storage> {
        let created = || self.created[slot - self.given.len()].as_ref().expect("it is dropped after its last use");
        self.given.get(slot).copied().unwrap_or_else(created)
    }

    #[inline(always)]
    fn queue(&self, operation: &Rc<Operation>, read: &[Slot], written: &[Slot]) {
        let contents = |slot| self.get(slot).contents().expect("it is private");
        let (mut inputs, mut targets) = (Inputs::default(), SmallVec::new());
        read.iter().for_each(|&slot| inputs.add(contents(slot).top().clone()));
        for (slot, output) in written.iter().zip(&operation.outputs) {
            targets.push(match output.is_partial {
                true => contents(*slot).update(),
                false => contents(*slot).overwrite(output.len, output.format, read.contains(slot)),
            });
        }
        exec::push(Entry::new(operation.clone(), inputs, targets));
    }
}

impl Record {
    fn new(log: Log, results: Vec<Returned<Tensor>>) -> Option<Self> {
        let locate = |result: Returned<Tensor>| match result {
            Returned::Argument(position) => Some(Returned::Argument(position)),
            Returned::Tensor(x) => {
                Some(Returned::Tensor((log.slot(x.storage()?.identity())?, x.offset(), x.layout().clone())))
            }
        };
        let results: Vec<_> = results.into_iter().map(locate).collect::<Option<_>>()?;
        let is_returned =
            |slot| results.iter().any(|result| matches!(*result, Returned::Tensor((of, ..)) if of == slot));
        Some(Self { steps: log.into_steps(is_returned), results })
    }

    #[inline]
    fn replay(&self, given: &[&Arc<Storage>], mut returned: impl FnMut(Returned<Tensor>)) -> Result<()> {
        let mut slots = Slots { given, created: SmallVec::new() };
        for step in &self.steps {
            match step {
                &Step::Create(dtype, device, len) => slots.created.push(Some(Storage::new(dtype, device, len)?)),
                Step::Queue { operation, inputs, outputs } => slots.queue(operation, inputs, outputs),
                Step::Drop(slot) => slots.created[slot - given.len()] = None,
            }
        }
        for result in &self.results {
            returned(match *result {
                Returned::Argument(position) => Returned::Argument(position),
                Returned::Tensor((slot, offset, ref layout)) => {
                    Returned::Tensor(Tensor::over(slots.get(slot).clone(), offset, layout.clone()))
                }
            });
        }
        Ok(())
    }
}

/// A call in progress. One that fails drops this, and may be recorded the next time.
pub struct Recording(Box<[usize]>);

impl Drop for Recording {
    fn drop(&mut self) {
        call_log::abandon();
    }
}

impl Recording {
    fn start(key: &[usize], storages: &[&Arc<Storage>]) -> Self {
        Log::start(storages.iter().map(|storage| storage.identity()).collect());
        Self(key.into())
    }

    /// Takes the call's results: `None` if it gave anything else, or changed an argument's header.
    pub fn finish(self, results: Option<Vec<Returned<Tensor>>>) {
        let record = Log::end().zip(results).and_then(|(log, results)| Record::new(*log, results));
        CALLS.with_borrow_mut(|Calls { records, serials, .. }| {
            for step in record.iter().flat_map(|record| &record.steps) {
                if let Step::Queue { operation, .. } = step {
                    *serials += 1;
                    operation.serial.set(NonZeroUsize::new(*serials));
                }
            }
            records.insert(&self.0, record);
        });
    }
}
