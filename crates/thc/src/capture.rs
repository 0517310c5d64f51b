//! Keeps the kernels that one op launches, with their arguments, so that the op queue can launch them again.
//!
//! Scratch space is not kept. A replay only makes sure that it is free, and uses it in the stream's order.

use crate::Gpu;
use crate::graph::List;
use std::cell::Cell;
use std::ops::Range;

pub(crate) struct Capture {
    pub gpu: &'static Gpu,
    pub list: List,
    pub scratch: Scratch,
}

/// The blocks that the launches took and gave back.
#[derive(Default)]
pub(crate) struct Scratch {
    pub blocks: Vec<Range<usize>>,
    /// The bytes that were allocated before them, and the most that they added to those.
    floor: Option<usize>,
    pub peak: usize,
}

impl Scratch {
    /// Adds a block that is taken while so many bytes are `allocated`.
    pub fn add(&mut self, block: Range<usize>, allocated: usize) {
        let floor = *self.floor.get_or_insert(allocated);
        self.peak = self.peak.max((allocated + block.len()).saturating_sub(floor));
        self.blocks.push(block);
    }
}

thread_local! {
    static IN_PROGRESS: Cell<Option<Box<Capture>>> = const { Cell::new(None) };
}

/// Runs `launch`, and gives what it launched unless the capture was abandoned.
pub(crate) fn of(gpu: &'static Gpu, launch: &mut dyn FnMut()) -> Option<Box<Capture>> {
    IN_PROGRESS.set(Some(Box::new(Capture { gpu, list: List::default(), scratch: Scratch::default() })));
    launch();
    IN_PROGRESS.take()
}

/// Adds some work of a card to the capture in progress, if there is one. That of another card abandons it.
#[inline]
pub(crate) fn note(gpu: &Gpu, add: impl FnOnce(&mut Capture)) {
    if let Some(mut capture) = IN_PROGRESS.take().filter(|capture| std::ptr::eq(capture.gpu, gpu)) {
        add(&mut capture);
        IN_PROGRESS.set(Some(capture));
    }
}

/// Gives up the capture in progress, since a stream is being used for more than a kernel of ours.
#[inline]
pub(crate) fn abandon() {
    // A thread's last buffers are freed, and their streams asked, while its variables are being dropped.
    drop(IN_PROGRESS.try_with(Cell::take));
}
