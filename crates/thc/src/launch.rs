//! Launches kernels on the current stream.
#![allow(unsafe_code)]

use crate::Gpu;
use crate::arguments::{Argument, USUAL_WORDS, Words};
use crate::capture::{self, Capture};
use crate::codegen::Fused;
use crate::kernel::Template;
use th::{Result, context, ensure};

impl Gpu {
    /// Queues a grid of blocks of [`THREADS`](crate::kernel::THREADS) threads.
    ///
    /// # Safety
    /// The kernel stays within the memory that the argument describes.
    #[inline]
    pub unsafe fn launch(&self, kernel: &Template, grid: [usize; 2], argument: &impl Argument) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.enqueue(kernel, grid, argument, None) }
    }

    /// Like [`Self::launch`], for a kernel that runs a program.
    ///
    /// # Safety
    /// As for [`Self::launch`]. The kernel gives the program only positions below its length, in vectors of at most
    /// its lanes that start at a multiple of their size.
    #[inline]
    pub unsafe fn launch_with(
        &self,
        kernel: &Template,
        grid: [usize; 2],
        argument: &impl Argument,
        program: &Fused,
    ) -> Result<()> {
        // SAFETY: passed on from the caller.
        unsafe { self.enqueue(kernel, grid, argument, Some(program)) }
    }

    /// The kernel starts at once, unless the op queue will submit it.
    unsafe fn enqueue(
        &self,
        kernel: &Template,
        [x, y]: [usize; 2],
        argument: &dyn Argument,
        program: Option<&Fused>,
    ) -> Result<()> {
        ensure!(x <= i32::MAX as usize && y <= u16::MAX.into(), "too many elements for one kernel");
        let mut words = Words::with_capacity(USUAL_WORDS);
        argument.append_to(&mut words);
        let (function, stream) = (self.function(kernel, size_of_val(&*words), program)?, self.stream_in_use()?);
        let (grid, arguments) = ([x as u32, y as u32], [&words[..], program.map_or(&[], Fused::words)]);
        capture::note(self, |capture| capture.list.push(function, grid, arguments));
        stream.traced(&function.name, || {
            // SAFETY: the kernel's source asserts the size of each argument, and the caller vouches for the rest.
            unsafe { stream.launches.push(function, grid, arguments) };
            if context::is_launching() { Ok(()) } else { stream.ready() }
        })
    }
}

impl th::device::Capture for Capture {
    unsafe fn replay(&self) -> Result<bool> {
        let stream = self.gpu.stream_in_use()?;
        // SAFETY: the launches were sound, their scratch space is free, and the caller vouches for the rest.
        Ok(self.gpu.if_free(stream.number(), &self.scratch, || unsafe { stream.launches.extend(&self.list) }))
    }
}
