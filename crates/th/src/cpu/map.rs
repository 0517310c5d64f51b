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

fn base(view: &View) -> *mut u8 {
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
            let inputs = std::array::from_fn(|i| at(inputs.get(i).unwrap_or(out)).cast_const());
            // SAFETY: the range lies within each view.
            unsafe { run(&Run { out: at(out), inputs, len: range.len(), scalars }) }
        });
    }
    // An output that repeats elements accumulates into them, so it goes one element at a time.
    let (block, cost) = if out.may_repeat() { (1, 0) } else { (BLOCK, 2) };
    // SAFETY: passed on from the caller; the range lies within each view.
    threads::split(len, cost, &|range| unsafe { walk_strided(run, out, inputs, scalars, range, block) });
}

/// One operand on its way through a walk.
struct Stream {
    base: *mut u8,
    dtype: DType,
    cursor: Cursor,
    buffer: MaybeUninit<[u64; BLOCK]>,
}

impl Stream {
    fn new(view: &View, start: usize) -> Self {
        Self { base: base(view), dtype: view.dtype(), cursor: Cursor::new(view, start), buffer: MaybeUninit::uninit() }
    }

    fn here(&self) -> *mut u8 {
        self.base.wrapping_add(self.cursor.offset() * self.dtype.width())
    }

    /// Where the next `len` elements are contiguous: in place if they can be, or else the buffer.
    fn stretch(&mut self, len: usize) -> (*mut u8, bool) {
        match self.cursor.run() {
            (run, 1) if run >= len => (self.here(), false),
            _ => (self.buffer.as_mut_ptr().cast(), true),
        }
    }

    /// Moves past `len` elements, copying them to the buffer or, to `store`, from it.
    ///
    /// # Safety
    /// `len` is at most `BLOCK`, and the buffer holds that many if they are stored.
    unsafe fn exchange(&mut self, len: usize, store: bool) {
        let mut done = 0;
        while done < len {
            let (run, step) = self.cursor.run();
            let count = run.min(len - done);
            // SAFETY: a cursor's run lies within its view, and `done + count` within the buffer.
            with_width!(self.dtype, T => unsafe {
                let (memory, buffer) = (self.here().cast::<T>(), self.buffer.as_mut_ptr().cast::<T>().add(done));
                match (store, step) {
                    (true, _) => (0..count).for_each(|i| *memory.add(i * step) = *buffer.add(i)),
                    (false, 0) => std::slice::from_raw_parts_mut(buffer.cast(), count).fill(MaybeUninit::new(*memory)),
                    (false, _) => (0..count).for_each(|i| *buffer.add(i) = *memory.add(i * step)),
                }
            });
            self.cursor.advance(count);
            done += count;
        }
    }
}

/// # Safety
/// As for `walk`; `block` is at most `BLOCK`.
unsafe fn walk_strided(run: Loop, out: &ViewMut, inputs: &[View], scalars: &[f64], range: Range<usize>, block: usize) {
    /// Runs shorter than this are gathered, rather than given a call each.
    const SHORT: usize = 32;
    let mut out = Stream::new(out, range.start);
    let mut inputs: SmallVec<[_; MAX_INPUTS]> = inputs.iter().map(|view| Stream::new(view, range.start)).collect();
    let mut left = range.len();
    while left > 0 {
        let long_runs = inputs.iter().chain([&out]).map(|stream| stream.cursor.run().0).filter(|&run| run >= SHORT);
        let len = long_runs.fold(block.min(left), usize::min);
        let (target, buffered) = out.stretch(len);
        let mut call = Run { out: target, inputs: [std::ptr::null(); MAX_INPUTS], len, scalars };
        // SAFETY: each stretch covers `len` elements, in its view or in a buffer that `exchange` filled.
        unsafe {
            for (pointer, input) in call.inputs.iter_mut().zip(&mut inputs) {
                let (source, buffered) = input.stretch(len);
                if buffered {
                    input.exchange(len, false)
                } else {
                    input.cursor.advance(len)
                }
                *pointer = source;
            }
            run(&call);
            if buffered { out.exchange(len, true) } else { out.cursor.advance(len) }
        }
        left -= len;
    }
}
