//! Scans and sorts along the last dimension. Threads take whole lines.
//!
//! A sort packs each element's rank and position into one integer, so it needs no comparison of its
//! own, is stable, and is compiled for two widths rather than for each element type.

use super::threads;
use crate::device::Scan;
use crate::{Cursor, DType, Element, Layout, Number, Result, View, ViewMut, lock, reserved, with_dtype};
use std::ops::Range;
use std::sync::Mutex;

/// Element operations that sorting costs for each element.
const SORT_COST: usize = 32;

/// The elements of one line.
struct Line<'a, C> {
    cells: &'a [C],
    step: usize,
}

impl<C> Line<'_, C> {
    fn at(&self, index: usize) -> &C {
        &self.cells[index * self.step]
    }
}

fn length(view: &View) -> usize {
    view.sizes()[view.rank() - 1]
}

fn lines<'a, C>(layout: &Layout, cells: &'a [C], range: Range<usize>) -> impl Iterator<Item = Line<'a, C>> {
    let last = layout.rank() - 1;
    let starts = Cursor::new(&layout.split(last).0, range.start).take(range.len());
    starts.map(move |start| Line { cells: &cells[start..], step: layout.strides()[last] })
}

pub fn scan(how: Scan, out: &ViewMut, source: &View) -> Result<()> {
    with_dtype!(Numbers, source.dtype(), T => {
        match how {
            Scan::Sum => scan_with::<T>(out, source, Number::plus),
            Scan::Product => scan_with::<T>(out, source, Number::times),
            Scan::Max => scan_with::<T>(out, source, |best, x| if x > best { x } else { best }),
        }
        Ok(())
    })
}

fn scan_with<T: Number>(out: &ViewMut, source: &View, join: impl Fn(T::Sum, T::Sum) -> T::Sum + Sync) {
    let len = length(source);
    threads::split(source.len() / len, len, &|range| {
        for (to, from) in lines(out, out.cells::<T>(), range.clone()).zip(lines(source, source.cells::<T>(), range)) {
            let mut total = from.at(0).get().cast();
            to.at(0).set(from.at(0).get());
            for index in 1..len {
                total = join(total, from.at(index).get().cast());
                to.at(index).set(total.cast());
            }
        }
    });
}

/// An unsigned number that orders as the element does. It fits 32 bits if the element does.
#[inline(always)]
fn rank<T: Number>(x: T) -> u64 {
    let sign = 1u64 << (8 * size_of::<T>() - 1);
    let ones = sign | (sign - 1);
    // Adding zero turns -0 into 0.
    let bits = match T::DTYPE {
        _ if x.is_nan() => return ones,
        DType::Byte => return x.to_i64() as u64,
        DType::Float => (x.to_f64() as f32 + 0.0).to_bits().into(),
        DType::Double => (x.to_f64() + 0.0).to_bits(),
        _ => return (x.to_i64() as u64 ^ sign) & ones,
    };
    bits ^ if bits & sign == 0 { sign } else { ones }
}

/// A rank in the upper half, and a position in the lower.
trait Key: Ord + Copy {
    fn new(rank: u64, position: usize) -> Self;
    fn position(self) -> usize;
}

macro_rules! keys {
    ($($key:ty: $half:ty),+) => {$(
        impl Key for $key {
            fn new(rank: u64, position: usize) -> Self {
                Self::from(rank as $half) << <$half>::BITS | position as Self
            }
            fn position(self) -> usize {
                self as $half as usize
            }
        }
    )+};
}

keys!(u64: u32, u128: u64);

pub fn sort(values: &ViewMut, positions: &ViewMut, source: &View, skip: usize, descending: bool) -> Result<()> {
    let narrow = source.dtype().width() <= 4 && u32::try_from(length(source)).is_ok();
    let flip = if descending { u64::MAX } else { 0 };
    let job = Sort { values, positions, source, ranks: skip..skip + length(values), flip };
    let sort = with_dtype!(Numbers, source.dtype(), T => Ok(if narrow { Sort::lines::<T, u64> } else { Sort::lines::<T, u128> }))?;
    let outcome = Mutex::new(Ok(()));
    threads::split(source.len() / length(source), length(source) * SORT_COST, &|range| {
        if let Err(error) = sort(&job, range) {
            *lock(&outcome) = Err(error);
        }
    });
    std::mem::replace(&mut lock(&outcome), Ok(()))
}

struct Sort<'a> {
    values: &'a ViewMut,
    positions: &'a ViewMut,
    source: &'a View,
    ranks: Range<usize>,
    flip: u64,
}

impl Sort<'_> {
    fn lines<T: Number, K: Key>(&self, range: Range<usize>) -> Result<()> {
        let len = length(self.source);
        let mut keys = reserved::<K>(len)?;
        let values = lines(self.values, self.values.cells::<T>(), range.clone());
        let positions = lines(self.positions, self.positions.cells::<i64>(), range.clone());
        let sources = lines(self.source, self.source.cells::<T>(), range);
        for (source, (values, positions)) in sources.zip(values.zip(positions)) {
            keys.clear();
            keys.extend((0..len).map(|index| K::new(rank(source.at(index).get()) ^ self.flip, index)));
            for (index, key) in order(&mut keys, self.ranks.clone()).iter().enumerate() {
                values.at(index).set(source.at(key.position()).get());
                positions.at(index).set(key.position() as i64 + 1);
            }
        }
        Ok(())
    }
}

/// The keys that a full sort would put at `ranks`, in order.
fn order<K: Key>(mut keys: &mut [K], ranks: Range<usize>) -> &[K] {
    if ranks.end < keys.len() {
        keys = keys.select_nth_unstable(ranks.end).0;
    }
    if ranks.start > 0 {
        keys = keys.select_nth_unstable(ranks.start - 1).2;
    }
    keys.sort_unstable();
    keys
}
