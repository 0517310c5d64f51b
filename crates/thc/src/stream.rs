//! Streams and events. A stream's number means the same on every card, 0 being the default stream,
//! and each thread has a current one. The numbering needs no driver, so the stand-in shares it.
#![allow(unsafe_code)]

use crate::driver::{Driver, call};
use crate::gpu::{Gpu, PerCard};
use crate::graph::Launches;
use crate::library::Handle;
use cudarc::cublas::sys::cublasContext;
use cudarc::driver::sys::{CUevent_flags, CUevent_st, CUresult, CUstream, CUstream_flags, CUstream_st};
use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, OnceLock};
use th::{Result, ensure, lock};

const MOST: usize = 1024;

/// For each stream after the default one, whether it runs on without waiting for that one.
static RESERVED: Mutex<Vec<bool>> = Mutex::new(Vec::new());

/// Whether any stream was reserved.
static ARE_SEVERAL: AtomicBool = AtomicBool::new(false);

/// Ticks with each allocation, so that the allocator can tell which streams were used in a block's lifetime.
static CLOCK: AtomicU64 = AtomicU64::new(1);

/// Makes sure that there are `count` streams beside the default one.
pub fn reserve(count: usize, non_blocking: bool) -> Result<()> {
    ensure!(count <= MOST, "at most {MOST} streams can be reserved, not {count}");
    let mut reserved = lock(&RESERVED);
    let count = count.max(reserved.len());
    reserved.resize(count, non_blocking);
    ARE_SEVERAL.store(count > 0, Ordering::Relaxed);
    Ok(())
}

pub fn count() -> usize {
    lock(&RESERVED).len()
}

/// Whether a card's memory is touched only by its default stream, so that no script can tell when work there is done.
#[inline]
pub(crate) fn is_alone() -> bool {
    !ARE_SEVERAL.load(Ordering::Relaxed) && !th::device::allows_mixing()
}

pub fn check(number: usize) -> Result<usize> {
    ensure!(number <= count(), "invalid stream {number}, expected 0 to {}: see cutorch.reserveStreams", count());
    Ok(number)
}

pub fn current() -> usize {
    th::context::stream()
}

pub fn set_current(number: usize) -> Result<()> {
    check(number).and_then(th::exec::set_stream)
}

/// A time that is later than every use of a stream so far.
pub(crate) fn tick() -> u64 {
    CLOCK.fetch_add(1, Ordering::Relaxed) + 1
}

pub struct Stream {
    pub(crate) gpu: &'static Gpu,
    number: usize,
    raw: Handle<CUstream_st>,
    last_used: AtomicU64,
    pub(crate) launches: Launches,
    /// Each stream has its own handles, since a handle has a workspace.
    pub(crate) blas: Mutex<Option<Handle<cublasContext>>>,
    pub(crate) solver: Mutex<Option<Handle<c_void>>>,
}

/// A card's streams, each made at first use.
struct Streams(Vec<OnceLock<Box<Stream>>>);

static STREAMS: PerCard<Streams> = PerCard::new();

impl Default for Streams {
    fn default() -> Self {
        Self((0..=MOST).map(|_| OnceLock::new()).collect())
    }
}

impl Gpu {
    /// Directs the thread's CUDA calls to this card, and gives the stream that its work goes to.
    #[inline]
    pub fn enter(&self) -> Result<&Stream> {
        let stream = self.stream_in_use()?;
        stream.ready().map(|()| stream)
    }

    /// The current stream, which is about to be given work.
    #[inline]
    pub(crate) fn stream_in_use(&self) -> Result<&Stream> {
        let stream = self.stream(current())?;
        stream.last_used.store(CLOCK.load(Ordering::Relaxed), Ordering::Relaxed);
        Ok(stream)
    }

    #[inline]
    pub fn stream(&self, number: usize) -> Result<&Stream> {
        match STREAMS.of(self).0.get(number).and_then(OnceLock::get) {
            Some(stream) => Ok(stream),
            None => self.make_stream(number),
        }
    }

    #[cold]
    fn make_stream(&self, number: usize) -> Result<&Stream> {
        let mut raw = null_mut();
        if check(number)? > 0 {
            let flags = if lock(&RESERVED)[number - 1] { CUstream_flags::CU_STREAM_NON_BLOCKING as u32 } else { 0 };
            // The new stream has missed every fence.
            self.drain()?;
            // SAFETY: the call writes only to its argument.
            unsafe { call!(self.driver, cuStreamCreate(&mut raw, flags)) }?;
        }
        let (gpu, (last_used, launches, blas, solver)) = (self.forever()?, Default::default());
        Ok(STREAMS.of(self).0[number]
            .get_or_init(|| Box::new(Stream { gpu, number, raw: Handle(raw), last_used, launches, blas, solver })))
    }

    /// The streams that were given work at or after a [`tick`].
    pub(crate) fn streams_used_since(&self, time: u64) -> impl Iterator<Item = &Stream> {
        let made = STREAMS.of(self).0[..=count()].iter().filter_map(OnceLock::get);
        made.map(Box::as_ref).filter(move |stream| stream.last_used.load(Ordering::Relaxed) >= time)
    }

    /// Waits for all streams of the card.
    pub(crate) fn drain(&self) -> Result<()> {
        self.stream(0)?.ready()?;
        self.streams_used_since(0).try_for_each(Stream::ready)?;
        // SAFETY: the call takes nothing.
        unsafe { call!(self.driver, cuCtxSynchronize()) }
    }

    /// See [`th::Backend::fence`].
    pub(crate) fn join_streams(&self) -> Result<()> {
        crate::capture::abandon();
        if th::device::allows_mixing() {
            // Kernels of other cards may be at work in this one's memory.
            return crate::gpus()?.iter().filter(|gpu| gpu.is_open()).try_for_each(Self::drain);
        }
        if is_alone() {
            return Ok(());
        }
        let own = self.enter()?;
        let others = || self.streams_used_since(0).filter(|stream| stream.number != own.number);
        others().try_for_each(|other| own.wait_for(&other.record()?))?;
        let event = own.record()?;
        others().try_for_each(|other| other.wait_for(&event))
    }

    /// The milliseconds that the card takes for what `work` launches, in the fastest of some runs. The others may have
    /// waited for the host to load a kernel or to allocate.
    pub fn time(&self, runs: usize, work: impl Fn() -> Result<()>) -> Result<f32> {
        let stream = self.enter()?;
        let brackets = (0..runs).map(|_| stream.bracket(&work)).collect::<Result<Vec<_>>>()?;
        stream.drain()?;
        brackets.iter().try_fold(f32::INFINITY, |least, [start, end]| Ok(least.min(end.since(start)?)))
    }
}

impl Stream {
    pub fn raw(&self) -> CUstream {
        self.raw.0
    }

    pub fn number(&self) -> usize {
        self.number
    }

    /// Prepares for a call to CUDA about this stream.
    #[inline]
    pub(crate) fn ready(&self) -> Result<()> {
        crate::capture::abandon();
        self.gpu.bind().and_then(|()| self.launches.submit(self.gpu.driver, self.raw()))
    }

    fn mark(&self, flags: CUevent_flags) -> Result<Event> {
        let (driver, mut raw) = (self.gpu.driver, null_mut());
        self.ready()?;
        // SAFETY: the event is made in the context of the stream that records it.
        unsafe {
            call!(driver, cuEventCreate(&mut raw, flags as u32))?;
            let event = Event { driver, raw: Handle(raw) };
            call!(driver, cuEventRecord(raw, self.raw())).map(|()| event)
        }
    }

    /// Events that keep their times, before and after what `work` launches.
    pub(crate) fn bracket(&self, work: impl FnOnce() -> Result<()>) -> Result<[Event; 2]> {
        let start = self.mark(CUevent_flags::CU_EVENT_DEFAULT)?;
        work()?;
        Ok([start, self.mark(CUevent_flags::CU_EVENT_DEFAULT)?])
    }

    /// An event that happens when the work queued so far is done.
    pub fn record(&self) -> Result<Event> {
        self.mark(CUevent_flags::CU_EVENT_DISABLE_TIMING)
    }

    /// Holds back later work until an event, of any card, has happened.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        self.ready()?;
        // SAFETY: the stream and the event are alive.
        unsafe { call!(self.gpu.driver, cuStreamWaitEvent(self.raw(), event.raw.0, 0)) }
    }

    pub(crate) fn drain(&self) -> Result<()> {
        self.ready()?;
        // SAFETY: the stream is alive.
        unsafe { call!(self.gpu.driver, cuStreamSynchronize(self.raw())) }
    }

    /// Waits for the work queued so far, and reports a bad index in it.
    pub fn synchronize(&self) -> Result<()> {
        self.drain().and_then(|()| self.gpu.report_fault())
    }
}

pub struct Event {
    driver: &'static Driver,
    raw: Handle<CUevent_st>,
}

impl Event {
    /// The milliseconds between events of [`Stream::bracket`] that have happened.
    pub(crate) fn since(&self, start: &Self) -> Result<f32> {
        let mut elapsed = 0.0;
        // SAFETY: both events are alive.
        unsafe { call!(self.driver, cuEventElapsedTime(&mut elapsed, start.raw.0, self.raw.0)) }.map(|()| elapsed)
    }

    pub(crate) fn is_pending(&self) -> bool {
        // SAFETY: the event is alive.
        unsafe { (self.driver.api.cuEventQuery)(self.raw.0) == CUresult::CUDA_ERROR_NOT_READY as i32 }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the driver keeps an event that is still awaited until it has happened.
        unsafe { (self.driver.api.cuEventDestroy_v2)(self.raw.0) };
    }
}
