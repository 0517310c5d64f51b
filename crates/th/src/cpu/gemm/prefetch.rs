//! What the microkernel prefetches into the second-level cache while it multiplies a band.
//!
//! Operands and results are short runs in many planes, which is beyond the processor's own prefetching.

use crate::simd::{LINE, vectorised};
use std::ops::Range;

/// The same runs in each of some planes. Nothing is read or written through it, so it may be a guess.
pub struct Footprint {
    address: usize,
    planes: usize,
    /// In bytes, as are the offsets of a plane's cache lines.
    stride: usize,
    lines: Vec<usize>,
}

impl Footprint {
    /// The planes lie `stride` apart from the start of `cells`. No run is empty.
    pub fn new<T>(cells: &[T], planes: usize, stride: usize, runs: impl IntoIterator<Item = Range<usize>>) -> Self {
        let bytes = |count: usize| count * size_of::<T>();
        let mut runs: Vec<_> = runs.into_iter().map(|run| bytes(run.start)..bytes(run.end)).collect();
        runs.sort_unstable_by_key(|run| run.start);
        runs.dedup_by(|next, run| {
            let joins = next.start < run.end + LINE;
            if joins {
                run.end = run.end.max(next.end);
            }
            joins
        });
        let mut lines = Vec::new();
        for run in runs {
            lines.extend(run.clone().step_by(LINE));
            // A plane starts anywhere in a line, so a run may reach into one more.
            lines.push(run.end - 1);
        }
        Self { address: cells.as_ptr().addr(), planes, stride: bytes(stride), lines }
    }

    fn list(&self, planes: Range<usize>, queue: &mut Vec<usize>) {
        vectorised(
            #[inline(always)]
            || {
                for plane in planes.start..planes.end.min(self.planes) {
                    let address = self.address + plane * self.stride;
                    queue.extend(self.lines.iter().map(|line| address + line));
                }
            },
        );
    }
}

/// The memory that a block of `rows` will soon need.
pub(super) struct Lookahead<'a> {
    pub rows: usize,
    pub band: usize,
    /// With a plane for each row.
    pub results: Option<&'a Footprint>,
    /// With a plane for each band.
    pub a: Option<Footprint>,
    /// The source of the next panel, and how many of its planes have been listed.
    pub source: Option<&'a Footprint>,
    pub listed: usize,
}

impl Lookahead<'_> {
    /// Lists the lines to prefetch during a band: its results, the next band's `a`, and some of the source.
    pub fn list(&mut self, band: Range<usize>, turns: usize, queue: &mut Vec<usize>) {
        queue.clear();
        if let Some(results) = self.results {
            results.list(band.clone(), queue);
        }
        if let Some(a) = &self.a {
            a.list(band.start / self.band + 1..band.end / self.band + 1, queue);
        }
        if let Some(source) = self.source {
            // The source comes as late as a line for each turn allows, lest the results and `a` evict it again.
            let later = self.rows - band.end;
            let can_wait = later * turns / band.len() / source.lines.len().max(1);
            let due = source.planes.saturating_sub(can_wait.max(later * source.planes / self.rows)).max(self.listed);
            source.list(self.listed..due, queue);
            self.listed = due;
        }
    }
}
