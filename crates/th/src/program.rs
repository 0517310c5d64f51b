//! Fused pointwise ops, as a device gets them.

use crate::formula::{Formula, IDENTITY, MAX_INPUTS};
use crate::{DType, View, ViewMut};

/// Where a step gets one of its inputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    /// The sums of the kernel whose epilogue the program is.
    Sums,
    Load(u8),
    Step(u8),
}

impl Input {
    /// Appends to a key's word a byte for each input, which tells it from all others of a program.
    #[inline]
    pub fn encode(word: usize, inputs: &[Self]) -> usize {
        let code = |input: &Self| match *input {
            Self::Sums => 0,
            Self::Load(load) => 0x40 | load,
            Self::Step(step) => 0x80 | step,
        };
        inputs.iter().fold(word, |word, input| word << 8 | usize::from(code(input)))
    }
}

#[derive(Clone, Copy)]
pub struct Step {
    pub formula: &'static Formula,
    /// The formula's own, and then padding.
    pub inputs: [Input; MAX_INPUTS],
    /// What the result is rounded to, stored or not, so that fusion changes no bits.
    pub dtype: DType,
}

impl Step {
    #[inline]
    pub fn inputs(&self) -> &[Input] {
        &self.inputs[..self.formula.inputs.len()]
    }
}

/// Steps that run for each position of views with `len` elements. A position's loads all come before its stores,
/// which are in order. Two views that share an element have it at the same position, unless both are loads.
#[derive(Default)]
pub struct Program {
    pub len: usize,
    pub steps: Vec<Step>,
    /// Those of each step in turn.
    pub scalars: Vec<f64>,
    pub loads: Vec<View>,
    /// The step whose result goes to each view.
    pub stores: Vec<(u8, ViewMut)>,
}

impl Program {
    /// `out = formula(inputs; scalars)`.
    pub fn of(formula: &'static Formula, out: &ViewMut, inputs: &[View], scalars: &[f64]) -> Self {
        let steps = vec![Step { formula, inputs: std::array::from_fn(|i| Input::Load(i as u8)), dtype: out.dtype() }];
        Self { len: out.len(), steps, scalars: scalars.into(), loads: inputs.into(), stores: vec![(0, out.clone())] }
    }

    pub(crate) fn clear(&mut self) {
        self.steps.clear();
        self.scalars.clear();
        self.loads.clear();
        self.stores.clear();
    }

    /// The epilogue that only stores a kernel's sums.
    pub fn storing(out: &ViewMut) -> Self {
        let mut program = Self::of(&IDENTITY, out, &[], &[]);
        program.steps[0].inputs[0] = Input::Sums;
        program
    }

    /// The type of what a step reads.
    #[inline]
    pub fn dtype_of(&self, input: Input) -> DType {
        match input {
            Input::Sums => DType::Float,
            Input::Load(load) => self.loads[usize::from(load)].dtype(),
            Input::Step(step) => self.steps[usize::from(step)].dtype,
        }
    }

    /// Each step, with its scalars.
    pub fn steps(&self) -> impl Iterator<Item = (&Step, &[f64])> {
        let mut rest = &self.scalars[..];
        self.steps.iter().map(move |step| (step, rest.split_off(..step.formula.scalars.len()).unwrap_or_default()))
    }
}
