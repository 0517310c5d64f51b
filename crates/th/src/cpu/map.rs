//! The stride walker. Only contiguous loops are compiled for each type: a strided operand passes
//! through a small buffer, moved by code that knows just its width.
#![allow(unsafe_code)]

use super::{threads, width::with_width};
use crate::formula::{Formula, Loop, MAX_INPUTS, Run};
use crate::{Cursor, DType, Element, Result, View, ViewMut, with_dtype};
use smallvec::SmallVec;
use std::mem::MaybeUninit;
use std::ops::Range;

/// Elements in a buffer; all of them together stay in the first-level cache.
const BLOCK: usize = 512;

pub fn map(formula: &Formula, out: &ViewMut, inputs: &[View], scalars: &[f64]) -> Result<()> {
    let dtype = inputs.first().unwrap_or(out).dtype();
    let declared = formula.inputs.iter().map(|input| input.1).chain([formula.output]);
    assert!(declared.map(|fixed| fixed.unwrap_or(dtype)).eq(inputs.iter().chain([&**out]).map(View::dtype)));
    // SAFETY: the operands have the types that the formula declares.
    unsafe { walk((formula.cpu)(dtype)?, out, inputs, scalars) };
    Ok(())
}

pub fn copy(out: &ViewMut, source: &View) -> Result<()> {
    let run: Loop = with_dtype!(Stored, source.dtype(), From => with_dtype!(Stored, out.dtype(), To => Ok(convert::<From, To> as Loop)))?;
    // SAFETY: the loop was chosen by the operands' types.
    unsafe { walk(run, out, std::slice::from_ref(source), &[]) };
    Ok(())
}

unsafe fn convert<From: Element, To: Element>(run: &Run) {
    let (from, to) = (run.inputs[0].cast::<From>(), run.out.cast::<To>());
    // SAFETY: this is a `Loop`, so both pointers cover `len` elements.
    unsafe {
        if From::DTYPE == To::DTYPE {
            to.copy_from(from.cast(), run.len);
        } else {
            (0..run.len).for_each(|at| *to.add(at) = (*from.add(at)).cast());
        }
    }
}

/// A formula of doubles, on one element.
pub fn evaluate(formula: &Formula, inputs: &[f64], scalars: &[f64]) -> Result<f64> {
    assert!(formula.output.is_none() && inputs.len() == formula.inputs.len());
    let mut out = 0.0;
    let inputs = std::array::from_fn(|i| inputs.as_ptr().wrapping_add(i).cast());
    // SAFETY: each pointer that the formula uses is to one double, and no element is wider.
    unsafe { (formula.cpu)(DType::Double)?(&Run { out: (&raw mut out).cast(), inputs, len: 1, scalars }) };
    Ok(out)
}

fn base(view: &View) -> *const u8 {
    with_width!(view.dtype(), T => view.pointer::<T>().cast())
}

fn base_mut(view: &ViewMut) -> *mut u8 {
    with_width!(view.dtype(), T => view.pointer::<T>().cast())
}

/// # Safety
/// The views have the element types that `run` expects.
unsafe fn walk(run: Loop, out: &ViewMut, inputs: &[View], scalars: &[f64]) {
    let len = out.len();
    assert!(inputs.iter().all(|input| input.len() == len));
    if inputs.iter().chain([&**out]).all(|view| view.is_contiguous()) {
        return threads::split(len, 1, &|range| {
            let at = |view: &View| base(view).wrapping_add(range.start * view.dtype().width());
            let inputs = std::array::from_fn(|i| at(inputs.get(i).unwrap_or(out)));
            let out = base_mut(out).wrapping_add(range.start * out.dtype().width());
            // SAFETY: the range lies within each view.
            unsafe { run(&Run { out, inputs, len: range.len(), scalars }) }
        });
    }
    // An output that repeats elements accumulates into them, so it goes one element at a time.
    let (block, cost) = if out.may_repeat() { (1, 0) } else { (BLOCK, 2) };
    // SAFETY: passed on from the caller; the range lies within each view.
    threads::split(len, cost, &|range| unsafe { walk_strided(run, out, inputs, scalars, range, block) });
}

/// One operand on its way through a walk. Its elements go by way of the buffer, unless they are contiguous.
struct Stream<Pointer> {
    base: Pointer,
    dtype: DType,
    cursor: Cursor,
    buffer: MaybeUninit<[u64; BLOCK]>,
}

impl<Pointer> Stream<Pointer> {
    fn new(base: Pointer, view: &View, start: usize) -> Self {
        Self { base, dtype: view.dtype(), cursor: Cursor::new(view, start), buffer: MaybeUninit::uninit() }
    }

    /// Moves past `len` elements if they are contiguous, and gives their offset in bytes.
    fn skip(&mut self, len: usize) -> Option<usize> {
        let ((run, step), offset) = (self.cursor.run(), self.cursor.offset() * self.dtype.width());
        (step == 1 && run >= len).then(|| {
            self.cursor.advance(len);
            offset
        })
    }

    /// Moves past `len` elements. `each` gets every run's offset and step, and its part of the buffer.
    #[inline(never)] // Or else it slows the walk over operands that need no buffer.
    fn runs<T>(&mut self, len: usize, each: impl Fn(usize, usize, *mut T, usize)) {
        let mut done = 0;
        while done < len {
            let (run, step) = self.cursor.run();
            let count = run.min(len - done);
            each(self.cursor.offset(), step, self.buffer.as_mut_ptr().cast::<T>().wrapping_add(done), count);
            self.cursor.advance(count);
            done += count;
        }
    }
}

impl Stream<*const u8> {
    /// Where the next `len` elements can be read.
    ///
    /// # Safety
    /// The view has that many more, and `len` is at most `BLOCK`.
    unsafe fn load(&mut self, len: usize) -> *const u8 {
        let base = self.base;
        if let Some(offset) = self.skip(len) {
            return base.wrapping_add(offset);
        }
        // SAFETY: a cursor's run lies within its view, and its part within the buffer.
        with_width!(self.dtype, T => self.runs::<T>(len, |offset, step, buffer, count| unsafe {
            let memory = base.cast::<T>().add(offset);
            match step {
                0 => std::slice::from_raw_parts_mut(buffer.cast(), count).fill(MaybeUninit::new(*memory)),
                _ => (0..count).for_each(|i| *buffer.add(i) = *memory.add(i * step)),
            }
        }));
        self.buffer.as_ptr().cast()
    }
}

impl Stream<*mut u8> {
    /// Has `fill` write the next `len` elements.
    ///
    /// # Safety
    /// As for `load`, and `fill` writes them all.
    unsafe fn store(&mut self, len: usize, fill: impl FnOnce(*mut u8)) {
        let base = self.base;
        if let Some(offset) = self.skip(len) {
            return fill(base.wrapping_add(offset));
        }
        fill(self.buffer.as_mut_ptr().cast());
        // SAFETY: as in `load`.
        with_width!(self.dtype, T => self.runs::<T>(len, |offset, step, buffer, count| unsafe {
            let memory = base.cast::<T>().add(offset);
            (0..count).for_each(|i| *memory.add(i * step) = *buffer.add(i));
        }));
    }
}

/// # Safety
/// As for `walk`; `block` is at most `BLOCK`.
unsafe fn walk_strided(run: Loop, out: &ViewMut, inputs: &[View], scalars: &[f64], range: Range<usize>, block: usize) {
    /// Runs shorter than this are gathered, rather than given a call each.
    const SHORT: usize = 32;
    let mut out = Stream::new(base_mut(out), out, range.start);
    let mut inputs: SmallVec<[_; MAX_INPUTS]> =
        inputs.iter().map(|view| Stream::new(base(view), view, range.start)).collect();
    let mut left = range.len();
    while left > 0 {
        let long = |cursor: &Cursor| Some(cursor.run().0).filter(|&run| run >= SHORT);
        let long_runs = inputs.iter().filter_map(|input| long(&input.cursor)).chain(long(&out.cursor));
        let len = long_runs.fold(block.min(left), usize::min);
        let mut call = Run { out: std::ptr::null_mut(), inputs: [std::ptr::null(); MAX_INPUTS], len, scalars };
        // SAFETY: each view has `len` more elements, so each pointer covers that many.
        unsafe {
            call.inputs.iter_mut().zip(&mut inputs).for_each(|(source, input)| *source = input.load(len));
            out.store(len, |target| {
                call.out = target;
                run(&call)
            });
        }
        left -= len;
    }
}
