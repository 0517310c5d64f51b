//! The time that a card spends in each kernel, for `th --profile`. The kernels are those that run without it, but each
//! is launched between two events, and so outside any graph. Totals are keyed by [`Row`].

use crate::stream::{Event, Stream};
use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use th::context::Settings;
use th::{Result, lock};

/// The label of the layer and the Lua function that asked for the work, and the kernel's name.
pub type Row = (u32, &'static str, &'static str);

/// Launches and milliseconds.
pub type Totals = BTreeMap<Row, (usize, f64)>;

/// A call that takes longer than this has been loading a library's kernels, while the card stood idle.
const LOADING: Duration = Duration::from_millis(2);

static IS_ON: AtomicBool = AtomicBool::new(false);
static TRACE: Mutex<Trace> = Mutex::new(Trace { running: VecDeque::new(), totals: Totals::new() });

thread_local! {
    static IS_PAUSED: Cell<bool> = const { Cell::new(false) };
}

struct Trace {
    /// Each with the milliseconds that it spent loading.
    running: VecDeque<(Row, [Event; 2], f64)>,
    totals: Totals,
}

impl Trace {
    /// Adds up the launches that have ended.
    fn collect(&mut self) -> Result<()> {
        while self.running.front().is_some_and(|(_, [_, end], _)| !end.is_pending())
            && let Some((row, [start, end], loading)) = self.running.pop_front()
        {
            let (launches, milliseconds) = self.totals.entry(row).or_default();
            *launches += 1;
            *milliseconds += (f64::from(end.since(&start)?) - loading).max(0.0);
        }
        Ok(())
    }
}

pub fn start() {
    IS_ON.store(true, Ordering::Relaxed);
}

/// Leaves out what `work` launches, such as the trials of candidates.
pub fn paused<R>(work: impl FnOnce() -> R) -> R {
    let (before, result) = (IS_PAUSED.replace(true), work());
    IS_PAUSED.set(before);
    result
}

/// Those of the launches that have ended.
pub fn totals() -> Result<Totals> {
    let mut trace = lock(&TRACE);
    trace.collect().map(|()| trace.totals.clone())
}

impl Stream {
    /// Has `launch` give this stream some work, which a profile lists under `name`.
    #[inline]
    pub fn traced(&self, name: &'static str, launch: impl FnOnce() -> Result<()>) -> Result<()> {
        if !IS_ON.load(Ordering::Relaxed) || IS_PAUSED.get() {
            return launch();
        }
        let (Settings { label, origin, .. }, began) = (Settings::current(), Instant::now());
        let (events, took) = (self.bracket(launch)?, began.elapsed());
        let loading = if took > LOADING { took.as_secs_f64() * 1000.0 } else { 0.0 };
        let mut trace = lock(&TRACE);
        trace.running.push_back(((label, origin.function, name), events, loading));
        trace.collect()
    }
}
