//! Direct correlation, a stretch of one output row at a time. Layers have their own, which is a matrix product.

use super::simd::vectorised;
use super::threads;
use crate::{Layout, Number, Result, View, ViewMut, with_dtype};
use std::ops::Range;

/// Elements in a stretch, whose totals stay in the first-level cache.
const STRETCH: usize = 512;

pub fn correlate(out: &ViewMut, source: &View, kernels: &View) -> Result<()> {
    let (&[planes, depth, height, width], strides) = (out.sizes(), source.strides()) else {
        unreachable!("`out` is 4-D")
    };
    let job = Job { out, source, kernels, width, taps: Layout::strided(&kernels.sizes()[1..], &strides[1..])? };
    let row = with_dtype!(Numbers, out.dtype(), T => Ok(Job::row::<T> as fn(&_, _, _, _)))?;
    let taps = job.taps.len();
    threads::split(planes * depth * height, width.saturating_mul(taps) / 4, &|rows| {
        for index in rows {
            let (plane, z, y) = (index / (depth * height), index / height % depth, index % height);
            row(
                &job,
                index * width,
                plane * strides[0] + z * strides[2] + y * strides[3],
                plane * taps..(plane + 1) * taps,
            );
        }
    });
    Ok(())
}

struct Job<'a> {
    out: &'a View,
    source: &'a View,
    kernels: &'a View,
    width: usize,
    /// Where the element under each weight lies, from the window's corner.
    taps: Layout,
}

impl Job<'_> {
    fn row<T: Number>(&self, start: usize, corner: usize, weights: Range<usize>) {
        let (source, weights) = (&self.source.cells::<T>()[corner..], &self.kernels.cells::<T>()[weights]);
        for (skip, out) in (0..).step_by(STRETCH).zip(self.out.cells::<T>()[start..][..self.width].chunks(STRETCH)) {
            let totals = &mut [T::ZERO; STRETCH][..out.len()];
            vectorised(
                #[inline(always)]
                || {
                    for (weight, tap) in weights.iter().zip(self.taps.offsets()) {
                        let weight = weight.get();
                        for (total, x) in totals.iter_mut().zip(&source[skip + tap..]) {
                            *total = total.plus(weight.times(x.get()));
                        }
                    }
                },
            );
            out.iter().zip(totals).for_each(|(cell, total)| cell.set(*total));
        }
    }
}
