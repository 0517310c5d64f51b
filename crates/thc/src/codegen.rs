//! Turns a [`Program`] into CUDA source: a struct of the operands of `cuda/thc/program.cuh`, with its formulas between
//! their loads and their stores. The source depends on types, ranks and alignments, and on no size.

use crate::arguments::{Argument, FastDivmod, USUAL_WORDS, Words, fit_32_bits};
use smallvec::SmallVec;
use std::fmt::Write;
use th::formula::IDENTITY;
use th::program::{Input, Program};
use th::{DType, Element, Layout, View};

/// Equal signatures mean equal source.
pub type Signature = Box<[usize]>;

/// As in program.cuh: where the elements of each of an operand's vectors lie.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    Adjacent,
    Repeated,
    Scattered,
}

/// For a power of two, as lanes and widths are. A division would cost more than all the rest.
fn divides(power: usize, number: usize) -> bool {
    number & (power - 1) == 0
}

fn is_aligned(address: usize, dtype: DType, lanes: usize) -> bool {
    divides((lanes * dtype.width()).min(16), address)
}

impl Access {
    fn of(address: usize, dtype: DType, merged: &Layout, lanes: usize) -> Self {
        let mut dims = merged.dims().rev();
        let (len, step) = dims.next().unwrap_or((1, 1));
        let whole_vectors = merged.rank() == 1 || divides(lanes, len);
        let aligned = is_aligned(address, dtype, lanes) && dims.all(|(_, stride)| divides(lanes, stride));
        match step {
            1 if whole_vectors && aligned => Self::Adjacent,
            0 if whole_vectors => Self::Repeated,
            _ => Self::Scattered,
        }
    }
}

#[derive(Clone, Copy)]
struct Operand {
    dtype: DType,
    /// 0 for one that has an element for each column.
    rank: u16,
    access: Access,
}

/// A program, ready to be a kernel's second argument.
pub struct Fused<'a> {
    program: &'a Program,
    lanes: usize,
    index32: bool,
    /// The loads, and then the stores.
    operands: SmallVec<[Operand; 16]>,
    words: Words,
    signature: Vec<usize>,
}

fn views(program: &Program) -> impl Iterator<Item = &View> {
    program.loads.iter().chain(program.stores.iter().map(|(_, out)| &**out))
}

/// The length of the vector that a view repeats, as a bias does.
pub fn period(view: &View) -> Option<usize> {
    matches!(view.strides(), [0, 1]).then(|| view.sizes()[1])
}

impl<'a> Fused<'a> {
    /// For a kernel that runs it on vectors of `lanes` positions, and says which of `columns` each starts at.
    pub fn new(program: &'a Program, lanes: usize, columns: usize) -> Self {
        assert!(lanes.is_power_of_two());
        let (index32, has_columns) = (fit_32_bits(views(program)), columns.is_multiple_of(lanes));
        let count = program.loads.len() + program.stores.len();
        let (operands, words) = (SmallVec::new(), Words::with_capacity(USUAL_WORDS));
        let signature = Vec::with_capacity(count + 2 * program.steps.len() + 2);
        let mut fused = Self { program, lanes, index32, operands, words, signature };
        fused.signature.push(lanes << 1 | usize::from(index32));
        program.loads.iter().for_each(|load| fused.add(load, has_columns && period(load) == Some(columns)));
        program.stores.iter().for_each(|(_, out)| fused.add(out, false));
        for (step, scalars) in program.steps() {
            fused.signature.push(std::ptr::from_ref(step.formula).addr());
            fused.signature.push(Input::encode(step.dtype as usize, step.inputs()));
            let word = |scalar: f64| match step.inputs().first().map_or(step.dtype, |&first| program.dtype_of(first)) {
                DType::Double => scalar.to_bits() as usize,
                DType::Float | DType::Half | DType::BFloat16 => (scalar as f32).to_bits() as usize,
                _ => i64::from_f64(scalar) as usize,
            };
            scalars.iter().for_each(|&scalar| fused.words.push(word(scalar)));
        }
        fused.signature.push(program.stores.iter().fold(0, |all, (step, _)| all | 1 << step));
        fused
    }

    #[inline(always)]
    fn add(&mut self, view: &View, is_per_column: bool) {
        assert_eq!(view.len(), self.program.len);
        let (address, dtype, lanes) = (view.address(), view.dtype(), self.lanes);
        self.words.push(address);
        let (rank, access) = if is_per_column {
            (0, Access::of(address, dtype, view, lanes))
        } else if view.is_contiguous() {
            self.words.push(1);
            (1, if is_aligned(address, dtype, lanes) { Access::Adjacent } else { Access::Scattered })
        } else {
            let merged = view.merged();
            for (dim, (size, stride)) in merged.dims().enumerate() {
                self.words.push(stride);
                if dim > 0 {
                    FastDivmod::from(size).append_to(&mut self.words);
                }
            }
            (merged.rank(), Access::of(address, dtype, &merged, lanes))
        };
        self.operands.push(Operand { dtype, rank: rank as u16, access });
        self.signature.push(rank << 16 | (access as usize) << 8 | dtype as usize);
    }

    pub(crate) fn words(&self) -> &[usize] {
        &self.words
    }

    pub(crate) fn signature(&self) -> &[usize] {
        &self.signature
    }

    /// Its positions, of which there is at least one.
    #[allow(clippy::len_without_is_empty)]
    pub fn len(&self) -> usize {
        self.program.len
    }

    pub(crate) fn is_one_op(&self) -> bool {
        self.program.steps.len() == 1
    }

    /// Its formulas, as in `bias + threshold`.
    pub(crate) fn name(&self) -> Option<String> {
        let steps = self
            .program
            .steps
            .iter()
            .filter(|step| !(std::ptr::eq(step.formula, &IDENTITY) && step.inputs[0] == Input::Sums));
        Some(steps.map(|step| step.formula.name.to_lowercase()).collect::<Vec<_>>().join(" + "))
            .filter(|name| !name.is_empty())
    }

    /// The struct `Program`.
    pub(crate) fn text(&self) -> String {
        let Self { program, lanes, index32, operands, .. } = self;
        let mut parts: [String; 8] = Default::default();
        let [fields, column_fields, column_loads, loaded_fields, loads, results, steps, stores] = &mut parts;
        macro_rules! add {
            ($text:ident, $($format:tt)+) => { writeln!($text, $($format)+).expect("a string takes anything") };
        }
        for (nth, Operand { dtype, rank, access }) in operands.iter().enumerate() {
            add!(fields, "Operand<{dtype:?}, {rank}, {access:?}> operand{nth};");
            if let Some(store) = nth.checked_sub(program.loads.len()) {
                add!(stores, "operand{nth}.store(position, step{});", program.stores[store].0);
            } else if *rank == 0 {
                add!(column_fields, "Vec<{dtype:?}, N> load{nth};");
                add!(column_loads, "operand{nth}.load<N>(column),");
            } else {
                add!(loaded_fields, "Vec<{dtype:?}, N> load{nth};");
                add!(loads, "operand{nth}.load<N>(position),");
            }
        }
        for (nth, step) in program.steps.iter().enumerate() {
            let (formula, dtype) = (step.formula, step.dtype);
            let first = step.inputs().first().map_or(dtype, |&first| program.dtype_of(first));
            add!(results, "Vec<{dtype:?}, N> step{nth};");
            add!(steps, "{{ using T = Value<{first:?}>;");
            for name in formula.scalars {
                add!(fields, "Scalar<Value<{first:?}>> {name}{nth}_;");
                add!(steps, "const T {name} = {name}{nth}_.value;");
            }
            for ((name, _), input) in formula.inputs.iter().zip(step.inputs()) {
                let vector = match *input {
                    Input::Sums => "sums".into(),
                    Input::Load(load) if operands[usize::from(load)].rank == 0 => format!("columns.load{load}"),
                    Input::Load(load) => format!("loaded.load{load}"),
                    Input::Step(step) => format!("step{step}"),
                };
                add!(steps, "const auto {name} = value_of({vector}.lane[lane]);");
            }
            add!(steps, "step{nth}.lane[lane] = convert<{dtype:?}>({}); }}", formula.cuda);
        }
        format!(
            "struct Program {{
                using Index = Unsigned<{index32}>;
                static constexpr int LANES = {lanes};
                {fields}
                template <int N> struct Columns {{ {column_fields} }};
                template <int N> struct Loaded {{ {loaded_fields} }};
                template <int N> __device__ Columns<N> of_column(Index column) const {{ return {{ {column_loads} }}; }}
                template <int N> __device__ Loaded<N> load(Index position) const {{ return {{ {loads} }}; }}
                template <int N> __device__ void finish(const Columns<N>& columns, const Loaded<N>& loaded, Index position,
                                                        const Vec<float, N>& sums) const {{
                    {results}
#pragma unroll
                    for (int lane = 0; lane < N; ++lane) {{ {steps} }}
                    {stores}
                }}
            }};
            static_assert(sizeof(Program) == {}, \"the launcher's program differs\");",
            size_of_val(self.words()),
        )
    }
}

#[test]
fn wide_accesses_need_whole_aligned_vectors() {
    let access = |address, sizes: &[usize], strides: &[usize]| {
        Access::of(address, DType::Float, &Layout::strided(sizes, strides).unwrap(), 4)
    };
    assert_eq!(access(32, &[7], &[1]), Access::Adjacent);
    assert_eq!(access(32, &[3, 8], &[12, 1]), Access::Adjacent);
    assert_eq!(access(36, &[3, 8], &[1, 0]), Access::Repeated);
    for (address, sizes, strides) in
        [(36, [3, 8], [12, 1]), (32, [3, 8], [10, 1]), (32, [3, 6], [8, 1]), (32, [3, 6], [1, 0])]
    {
        assert_eq!(access(address, &sizes, &strides), Access::Scattered);
    }
}
