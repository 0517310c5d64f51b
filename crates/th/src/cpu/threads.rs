//! The threads of CPU kernels. Small jobs never touch them, and work that is already split is not split again.
//!
//! As under OpenMP, each calling thread has a team of its own, whose workers spin for a while before they sleep: a
//! network is hundreds of short jobs in a row, and waking a thread takes as long as one of them.
#![allow(unsafe_code)]

use crate::lock;
use smallvec::SmallVec;
use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Element operations that are worth a thread.
const GRAIN: usize = 1 << 14;
const MOST_THREADS: usize = 1024;
const SPIN: Duration = Duration::from_micros(300);

static DEFAULT_COUNT: LazyLock<usize> = LazyLock::new(|| {
    let asked = std::env::var("OMP_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    asked.unwrap_or_else(cores).clamp(1, MOST_THREADS)
});

thread_local! {
    /// Each thread has its own, since loaders set theirs to 1 beside a main thread that wants them all.
    static COUNT: Cell<usize> = Cell::new(*DEFAULT_COUNT);
    static TEAM: RefCell<Vec<Worker>> = const { RefCell::new(Vec::new()) };
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// The threads that a job may use: 1 inside another job.
pub fn count() -> usize {
    COUNT.get()
}

pub fn set_count(count: usize) {
    COUNT.set(count.clamp(1, MOST_THREADS));
}

/// The threads that `len` items are worth, if each costs about `cost` element operations.
pub fn worth(len: usize, cost: usize) -> usize {
    let most = (len.saturating_mul(cost) / GRAIN).min(len);
    if most < 2 { 1 } else { most.min(count()) }
}

/// Part `index` of `0..len`, cut into `parts` that are as equal as can be.
pub fn part(len: usize, parts: usize, index: usize) -> Range<usize> {
    let bound = |index: usize| len / parts * index + len % parts * index / parts;
    bound(index)..bound(index + 1)
}

/// Calls `work` on ranges that cover `0..len`, one for each thread that they are [`worth`].
pub fn split(len: usize, cost: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
    match worth(len, cost) {
        1 => work(0..len),
        threads => each(threads, threads, &|index| work(part(len, threads, index))),
    }
}

/// Calls `task` with each index below `tasks`, on up to `threads` threads.
pub fn each(tasks: usize, threads: usize, task: &(dyn Fn(usize) + Sync)) {
    in_pieces(tasks, threads, &|_| 1, &|piece, _| task(piece.start));
}

/// Calls `task` with pieces that cover `0..len`, on up to `threads` threads, each of which starts on an equal share.
/// `piece` says how much to take from what is left of a share, and `task` is told if that was all of it.
pub fn in_pieces(
    len: usize,
    threads: usize,
    piece: &(dyn Fn(Range<usize>) -> usize + Sync),
    task: &(dyn Fn(Range<usize>, bool) + Sync),
) {
    if threads < 2 {
        let mut next = 0;
        while next < len {
            let end = next + piece(next..len);
            task(std::mem::replace(&mut next, end)..end, end == len);
        }
        return;
    }
    let shares = (0..threads).map(|index| part(len, threads, index));
    let shares = shares.map(|share| Share { next: share.start.into(), end: share.end }).collect();
    let job = Job { piece, task, shares, panic: Mutex::new(None) };
    TEAM.with_borrow_mut(|team| {
        // If the system refuses a thread, the others take its share.
        team.extend((team.len() + 1..threads).map_while(Worker::start));
        let (team, address) = (&team[..team.len().min(threads - 1)], std::ptr::from_ref(&job).expose_provenance());
        team.iter().for_each(|worker| worker.post(address));
        let count = COUNT.replace(1);
        job.run(0);
        COUNT.set(count);
        team.iter().for_each(|worker| worker.recall(address));
    });
    if let Some(panic) = lock(&job.panic).take() {
        resume_unwind(panic);
    }
}

struct Job<'a> {
    piece: &'a (dyn Fn(Range<usize>) -> usize + Sync),
    task: &'a (dyn Fn(Range<usize>, bool) + Sync),
    shares: SmallVec<[Share; 16]>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

/// The tasks of one thread that nobody has taken, on a cache line of their own.
#[repr(align(64))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Job<'_> {
    /// A thread starts with its own share, whose data the last job may have left in its cache, and then steals.
    fn run(&self, own: usize) {
        let work = || {
            for share in self.shares[own..].iter().chain(&self.shares[..own]) {
                let end = |next: usize| (next < share.end).then(|| next + (self.piece)(next..share.end));
                while let Ok(start) = share.next.fetch_update(Relaxed, Relaxed, end) {
                    let end = start + (self.piece)(start..share.end);
                    (self.task)(start..end, end == share.end);
                }
            }
        };
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work)) {
            *lock(&self.panic) = Some(panic);
        }
    }
}

/// Holds one of the three states, or the address of a job that the worker has not begun.
#[repr(align(64))]
struct Mailbox(AtomicUsize);

const IDLE: usize = 0;
const BUSY: usize = 1;
const DISMISSED: usize = 2;

struct Worker {
    mailbox: Arc<Mailbox>,
    thread: Thread,
}

impl Worker {
    fn start(number: usize) -> Option<Self> {
        let mailbox = Arc::new(Mailbox(IDLE.into()));
        let own = Arc::clone(&mailbox);
        let handle = thread::Builder::new().spawn(move || Self::serve(&own.0, number)).ok()?;
        Some(Self { mailbox, thread: handle.thread().clone() })
    }

    fn serve(mailbox: &AtomicUsize, number: usize) {
        COUNT.set(1);
        loop {
            wait(|| mailbox.load(Relaxed) != IDLE, thread::park);
            match mailbox.fetch_update(Acquire, Relaxed, |state| (state > DISMISSED).then_some(BUSY)) {
                Ok(address) => {
                    // SAFETY: `each` keeps the job alive until `recall` returns, which waits while the state is BUSY.
                    unsafe { &*std::ptr::with_exposed_provenance::<Job>(address) }.run(number);
                    mailbox.store(IDLE, Release);
                }
                Err(DISMISSED) => return,
                Err(_) => {}
            }
        }
    }

    fn post(&self, message: usize) {
        self.mailbox.0.store(message, Release);
        self.thread.unpark();
    }

    /// Takes the job back, or waits until the worker is done with it.
    fn recall(&self, job: usize) {
        if self.mailbox.0.compare_exchange(job, IDLE, Relaxed, Relaxed).is_err() {
            wait(|| self.mailbox.0.load(Acquire) == IDLE, || thread::sleep(SPIN / 8));
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.post(DISMISSED);
    }
}

/// Spins until `ready`, giving way to any thread that wants the core. After [`SPIN`], it calls `sleep` between looks.
fn wait(ready: impl Fn() -> bool, sleep: impl Fn()) {
    let start = Instant::now();
    loop {
        for _ in 0..128 {
            if ready() {
                return;
            }
            std::hint::spin_loop();
        }
        if start.elapsed() < SPIN { thread::yield_now() } else { sleep() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_task_runs_once_and_a_panic_reaches_the_caller() {
        set_count(5);
        for round in 0..300 {
            let runs: Vec<_> = (0..round % 23).map(|_| AtomicUsize::new(0)).collect();
            each(runs.len(), 2 + round % 4, &|index| _ = runs[index].fetch_add(count(), Relaxed));
            assert!(runs.iter().all(|runs| runs.load(Relaxed) == 1));
        }
        assert!(catch_unwind(|| each(9, 3, &|index| assert_ne!(index, 7))).is_err());
        assert_eq!(count(), 5);
    }

    #[test]
    fn a_thread_that_is_held_up_loses_the_rest_of_its_share() {
        let pieces = Mutex::new(Vec::new());
        in_pieces(20, 2, &|left| left.len().min(4), &|piece, is_last| {
            let start = Instant::now();
            while piece.start == 0 && lock(&pieces).len() < 5 && start.elapsed() < Duration::from_secs(60) {
                thread::yield_now();
            }
            lock(&pieces).push((piece, is_last));
        });
        let want = [(10..14, false), (14..18, false), (18..20, true), (4..8, false), (8..10, true), (0..4, false)];
        let mut pieces = lock(&pieces);
        assert_eq!(pieces.last(), want.last());
        pieces.sort_by_key(|piece| want.iter().position(|wanted| wanted == piece));
        assert_eq!(*pieces, want);
    }
}
