//! Keeps the kernels that one op launches, with their arguments, so that the op queue can launch them again.
//!
//! Scratch space is not kept. A replay only makes sure that it is free, and uses it in the stream's order.
#![allow(unsafe_code)]

use crate::Gpu;
use crate::graph::List;
use crate::memory::Scratch;
use std::cell::Cell;
use th::Result;

pub(crate) struct Capture {
    gpu: &'static Gpu,
    pub list: List,
    pub scratch: Scratch,
}

thread_local! {
    static IN_PROGRESS: Cell<Option<Box<Capture>>> = const { Cell::new(None) };
}

/// Gives up the capture in progress, since a stream is being used for more than a kernel of ours.
#[inline]
pub(crate) fn abandon() {
    // A thread's last buffers are freed, and their streams asked, while its variables are being dropped.
    drop(IN_PROGRESS.try_with(Cell::take));
}

impl Gpu {
    pub(crate) fn capture_launches(&self, launch: &mut dyn FnMut()) -> Option<Box<Capture>> {
        let begin = |gpu| Box::new(Capture { gpu, list: List::default(), scratch: Scratch::default() });
        IN_PROGRESS.set(self.forever().ok().map(begin));
        launch();
        IN_PROGRESS.take()
    }

    /// Adds to the capture in progress, if there is one.
    #[inline]
    pub(crate) fn note(&self, add: impl FnOnce(&mut Capture)) {
        if let Some(mut capture) = IN_PROGRESS.take().filter(|capture| std::ptr::eq(capture.gpu, self)) {
            add(&mut capture);
            IN_PROGRESS.set(Some(capture));
        }
    }
}

impl th::device::Capture for Capture {
    unsafe fn replay(&self) -> Result<bool> {
        let stream = self.gpu.stream_in_use()?;
        // SAFETY: the launches were sound, their scratch space is free, and the caller vouches for the rest.
        Ok(self.gpu.if_free(stream.number(), &self.scratch, || unsafe { stream.launches.extend(&self.list) }))
    }
}
