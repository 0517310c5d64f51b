//! Arithmetic on doubles that is known only at run time, done a block at a time by the loops of formulas.
#![allow(unsafe_code)]

use super::threads;
use crate::formula::{Loop, MAX_INPUTS, Run, generate};
use crate::ops::formulas::{CADD, CDIV, CMUL, CSUB};
use crate::{DType, Result, Tensor, View, ensure, invalid};
use std::mem::MaybeUninit;
use std::ops::Range;

/// Elements in a block; all the blocks together stay in the first-level cache.
const BLOCK: usize = 512;
/// Each operator is a pass over a block, so with more of them a compiled scalar loop is as fast.
const MOST_OPERATORS: usize = 2;
const MOST_VALUES: usize = MAX_INPUTS + 2 * MOST_OPERATORS;

/// A value of an expression. The values are numbered from 0: first the operands, then the terms.
pub enum Term {
    Constant(f64),
    Of(Operator, [usize; 2]),
}

pub struct Operator(Loop);

impl Operator {
    pub fn named(symbol: &[u8]) -> Result<Self> {
        let known = [(b"+", &CADD), (b"-", &CSUB), (b"*", &CMUL), (b"/", &CDIV)];
        let (_, formula) =
            known.iter().find(|(name, _)| symbol == *name).ok_or_else(|| invalid!("unknown operator"))?;
        (formula.cpu)(DType::Double).map(Self)
    }
}

#[repr(align(64))]
struct Block(MaybeUninit<[f64; BLOCK]>);

/// Replaces each element of the first operand by the last term. Declines, with `false`, where a loop over the elements
/// would be as fast, or would read what it had written.
pub fn evaluate(operands: &[&Tensor], terms: &[Term]) -> Result<bool> {
    let (out, count) = (operands[0], operands.len());
    let looks_ahead = |(term, place)| matches!(term, &Term::Of(_, [left, right]) if left.max(right) >= place);
    ensure!(!terms.iter().zip(count..).any(looks_ahead), "a term refers to a later one");
    let operators = terms.iter().filter(|term| matches!(term, Term::Of(..))).count();
    let is_short = operators <= MOST_OPERATORS && count + terms.len() <= MOST_VALUES;
    let has_floats = matches!(out.dtype(), DType::Float | DType::Double) && !out.kind().cuda;
    let are_alike = operands.iter().all(|x| x.kind() == out.kind() && x.len() == out.len() && x.is_contiguous());
    let are_apart = !operands[1..].iter().any(|other| other.may_overlap(out));
    if !(is_short && has_floats && are_alike && are_apart && matches!(terms.last(), Some(Term::Of(..)))) {
        return Ok(false);
    }
    let views = [out.write().map(Into::into)].into_iter().chain(operands[1..].iter().map(|other| other.read()));
    let views = views.collect::<Result<Vec<_>>>()?;
    // SAFETY: all of it was checked above.
    threads::split(out.len(), 1, &|range| unsafe { by_blocks(&views, terms, range) });
    Ok(true)
}

/// # Safety
/// The operands are contiguous, hold `range`, and are all floats or all doubles. Each term refers to earlier values,
/// the last is no constant, and there are at most `MOST_VALUES`.
unsafe fn by_blocks(operands: &[View], terms: &[Term], range: Range<usize>) {
    let mut blocks = [const { Block(MaybeUninit::uninit()) }; MOST_VALUES];
    let mut values = blocks.each_mut().map(|block| block.0.as_mut_ptr().cast::<f64>());
    let (are_floats, last) = (operands[0].dtype() == DType::Float, operands.len() + terms.len() - 1);
    for start in range.clone().step_by(BLOCK) {
        let len = BLOCK.min(range.end - start);
        // SAFETY: each value points to `len` doubles, in its block or in an operand, and is written before it is read.
        unsafe {
            for (value, operand) in values.iter_mut().zip(operands) {
                if are_floats {
                    let floats = operand.pointer::<f32>().add(start);
                    generate::<f64, _>(*value, len, move |at| f64::from(*floats.add(at)));
                } else {
                    *value = operand.pointer::<f64>().add(start);
                }
            }
            if !are_floats {
                values[last] = values[0];
            }
            for (term, &value) in terms.iter().zip(&values[operands.len()..]) {
                match *term {
                    Term::Constant(number) if start == range.start => generate::<f64, _>(value, len, move |_| number),
                    Term::Constant(_) => {}
                    Term::Of(Operator(operator), [left, right]) => {
                        let inputs = [left, right, right].map(|from| values[from].cast_const().cast());
                        operator(&Run { out: value.cast(), inputs, len, scalars: &[1.0] });
                    }
                }
            }
            if are_floats {
                let (floats, result) = (operands[0].pointer::<f32>().add(start), values[last]);
                generate::<f64, _>(floats, len, move |at| *result.add(at) as f32);
            }
        }
    }
}
