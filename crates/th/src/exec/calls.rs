//! Replays the calls that a loop repeats, without their contracts.
//!
//! A contract sees of a Cuda tensor only its header and the form of its storage's value. So a call that has the
//! [`Description`] of an earlier one passes the same checks, and queues the same operations on its own storages. A call
//! is recorded only if that is all that it did: whatever else has an effect [`abandon`]s the recording.

use super::entry::{Entry, Inputs};
use super::operation::Operation;
use super::queue;
use super::repeats::{Key, Repeats, Sighting};
use crate::context::{self, Settings};
use crate::{DType, Device, Layout, Result, Storage, Tensor, device};
use arrayvec::ArrayVec;
use smallvec::SmallVec;
use std::cell::{Cell, RefCell};
use std::num::NonZeroUsize;
use std::rc::Rc;
use std::sync::Arc;

/// Bounds on a record, which is thus a few kilobytes.
const MOST_STORAGES: usize = 24;
const MOST_STEPS: usize = 64;

/// The place of a storage among those of a call: first its arguments', and then those that it creates.
type Slot = usize;

enum Step {
    Create(DType, Device, usize),
    Queue { operation: Rc<Operation>, inputs: SmallVec<[Slot; 3]>, outputs: SmallVec<[Slot; 1]> },
}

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

/// What the call in progress has done so far, with the address of each slot's storage.
struct Log {
    storages: Vec<*const Storage>,
    steps: Vec<Step>,
}

thread_local! {
    static CALLS: RefCell<Calls> = RefCell::default();
    static LOG: Cell<Option<Box<Log>>> = const { Cell::new(None) };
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
        let (form, nhwc) = storage.contents()?.form()?;
        self.add(form)?;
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
    if crate::plain() || device::allows_mixing() {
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

impl Record {
    #[inline]
    fn replay(&self, given: &[&Arc<Storage>], mut returned: impl FnMut(Returned<Tensor>)) -> Result<()> {
        let mut created = SmallVec::<[Arc<Storage>; 2]>::new();
        fn at<'a>(given: &[&'a Arc<Storage>], created: &'a [Arc<Storage>], slot: Slot) -> &'a Arc<Storage> {
            given.get(slot).copied().unwrap_or_else(|| &created[slot - given.len()])
        }
        for step in &self.steps {
            let (operation, read, written) = match step {
                &Step::Create(dtype, device, len) => {
                    created.push(Storage::new(dtype, device, len)?);
                    continue;
                }
                Step::Queue { operation, inputs, outputs } => (operation, inputs, outputs),
            };
            let contents = |slot| at(given, &created, slot).contents().expect("it is private");
            let (mut inputs, mut targets) = (Inputs::default(), SmallVec::new());
            read.iter().for_each(|&slot| inputs.add(contents(slot).top().clone()));
            for (slot, output) in written.iter().zip(&operation.outputs) {
                targets.push(match output.is_partial {
                    true => contents(*slot).update(),
                    false => contents(*slot).overwrite(output.len, output.format, read.contains(slot)),
                });
            }
            queue::push(Entry::new(operation.clone(), inputs, targets));
        }
        for result in &self.results {
            returned(match *result {
                Returned::Argument(position) => Returned::Argument(position),
                Returned::Tensor((slot, offset, ref layout)) => {
                    Returned::Tensor(Tensor::over(at(given, &created, slot).clone(), offset, layout.clone()))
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
        abandon();
    }
}

impl Recording {
    fn start(key: &[usize], storages: &[&Arc<Storage>]) -> Self {
        let storages = storages.iter().map(|storage| Arc::as_ptr(storage)).collect();
        LOG.set(Some(Box::new(Log { storages, steps: Vec::new() })));
        Self(key.into())
    }

    /// Takes the call's results: `None` if it gave anything else, or changed an argument's header.
    pub fn finish(self, results: Option<Vec<Returned<Tensor>>>) {
        let record = LOG.take().zip(results).and_then(|(log, results)| log.into_record(results));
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

impl Log {
    /// The latest, since a storage that has been dropped may have left its address to another.
    fn slot(&self, storage: &Arc<Storage>) -> Option<Slot> {
        self.storages.iter().rposition(|&known| known == Arc::as_ptr(storage))
    }

    fn into_record(self, results: Vec<Returned<Tensor>>) -> Option<Record> {
        self.steps.iter().any(|step| matches!(step, Step::Queue { .. })).then_some(())?;
        let locate = |result| match result {
            Returned::Argument(position) => Some(Returned::Argument(position)),
            Returned::<Tensor>::Tensor(x) => {
                Some(Returned::Tensor((self.slot(x.storage()?)?, x.offset(), x.layout().clone())))
            }
        };
        Some(Record { results: results.into_iter().map(locate).collect::<Option<_>>()?, steps: self.steps })
    }
}

/// Adds a step to the recording, if there is one. `None` abandons it.
#[inline]
fn note(step: impl FnOnce(&mut Log) -> Option<Step>) {
    if let Some(mut log) = LOG.take()
        && let Some(step) = step(&mut log).filter(|_| log.steps.len() < MOST_STEPS)
    {
        log.steps.push(step);
        LOG.set(Some(log));
    }
}

/// Says that the call in progress has an effect other than those noted, or depends on more than its description.
#[inline]
pub fn abandon() {
    LOG.take();
}

/// For a new private storage.
#[inline]
pub(crate) fn note_storage(storage: &Arc<Storage>) {
    note(|log| {
        log.storages.push(Arc::as_ptr(storage));
        Some(Step::Create(storage.kind().dtype, storage.device(), storage.len()))
    });
}

/// For an op that read the values that its inputs' storages held just before it.
#[inline]
pub(crate) fn note_op<'a>(
    operation: &Rc<Operation>,
    inputs: impl Iterator<Item = &'a Arc<Storage>>,
    outputs: impl Iterator<Item = &'a Arc<Storage>>,
) {
    note(|log| {
        let inputs = inputs.map(|storage| log.slot(storage)).collect::<Option<_>>()?;
        let outputs = outputs.map(|storage| log.slot(storage)).collect::<Option<_>>()?;
        Some(Step::Queue { operation: operation.clone(), inputs, outputs })
    });
}
