//! Direct correlation, a stretch of one output row at a time. Layers have their own, which is implicit GEMM.

use super::threads;
use crate::simd::vectorised;
use crate::{Layout, Number, ReadCell, Result, View, ViewMut, with_dtype};
use std::cell::Cell;
use std::ops::Range;

pub fn correlate(out: &ViewMut, source: &View, kernels: &View) -> Result<()> {
    let (&[planes, depth, height, width], strides) = (out.sizes(), source.strides()) else {
        unreachable!("`out` is 4-D")
    };
    let mut taps = crate::reserved(kernels.len() / planes)?;
    taps.extend(Layout::strided(&kernels.sizes()[1..], &strides[1..])?.offsets());
    let job = Job { out, source, kernels, width, taps };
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
    out: &'a ViewMut,
    source: &'a View,
    kernels: &'a View,
    width: usize,
    /// Where the element under each weight lies, from the window's corner.
    taps: Vec<usize>,
}

impl Job<'_> {
    fn row<T: Number>(&self, start: usize, corner: usize, weights: Range<usize>) {
        let (source, weights) = (&self.source.cells::<T>()[corner..], &self.kernels.cells::<T>()[weights]);
        let out = &self.out.cells::<T>()[start..][..self.width];
        vectorised(
            #[inline(always)]
            || match self.width {
                48.. => self.stretches::<T, 48>(out, source, weights),
                16.. => self.stretches::<T, 16>(out, source, weights),
                4.. => self.stretches::<T, 4>(out, source, weights),
                _ => self.stretches::<T, 1>(out, source, weights),
            },
        );
    }

    /// A stretch's totals stay in registers. The last stretch may overlap the one before.
    #[inline(always)]
    fn stretches<T: Number, const LEN: usize>(&self, out: &[Cell<T>], source: &[ReadCell<T>], weights: &[ReadCell<T>]) {
        for first in (0..out.len()).step_by(LEN) {
            let (first, mut totals) = (first.min(out.len() - LEN), [T::ZERO; LEN]);
            for (weight, tap) in weights.iter().zip(&self.taps) {
                let (weight, line) = (weight.get(), &source[first + tap..][..LEN]);
                for at in 0..LEN {
                    totals[at] = totals[at].plus(weight.times(line[at].get()));
                }
            }
            out[first..][..LEN].iter().zip(totals).for_each(|(cell, total)| cell.set(total));
        }
    }
}
