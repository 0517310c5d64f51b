//! Pointwise kernels: `cuda/thc/map.cuh` around a formula's expression, specialised for each operand's layout.
#![allow(unsafe_code)]

use super::batch;
use crate::Gpu;
use crate::kernel::{Arguments, INDEX32_LIMIT, Key, Source, THREADS, fit_32_bits};
use th::formula::{Formula, MAX_INPUTS, Run};
use th::{DType, Family, Kind, Layout, Result, View, ViewMut};

/// As in the prelude.
pub(super) const LANES: usize = 4;

/// A copy: the kernel converts every result to the type of its output.
pub(crate) static IDENTITY: Formula = Formula {
    name: "IDENTITY",
    family: Family::All,
    inputs: &[("x", None)],
    scalars: &[],
    output: None,
    cuda: "x",
    cpu: |dtype| Err(Family::All.rejects(dtype)),
};

/// As in map.cuh.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Access {
    Adjacent,
    Repeated,
    Scattered,
}

#[derive(Clone, Copy)]
struct Operand {
    dtype: DType,
    rank: usize,
    access: Access,
}

#[inline]
pub(super) fn starts_a_pack(address: usize, dtype: DType) -> bool {
    address & (LANES * dtype.width() - 1) == 0
}

impl Access {
    fn of(address: usize, dtype: DType, merged: &Layout) -> Self {
        let mut dims = merged.dims().rev();
        let (len, step) = dims.next().unwrap_or((1, 1));
        let whole_packs = merged.rank() == 1 || len.is_multiple_of(LANES);
        let aligned = starts_a_pack(address, dtype) && dims.all(|(_, stride)| stride.is_multiple_of(LANES));
        match step {
            1 if whole_packs && aligned => Self::Adjacent,
            0 if whole_packs => Self::Repeated,
            _ => Self::Scattered,
        }
    }
}

struct Map {
    formula: &'static Formula,
    /// The output, then the inputs.
    operands: [Option<Operand>; MAX_INPUTS + 1],
    index32: bool,
}

impl Source for Map {
    fn name(&self) -> &'static str {
        self.formula.name
    }

    #[inline]
    fn key(&self) -> Key {
        let code = |each: Operand| each.rank << 16 | (each.access as usize) << 8 | each.dtype as usize;
        let operand = |index: usize| self.operands[index].map_or(0, code);
        let family = std::ptr::from_ref(self.formula).addr();
        [family, self.index32.into(), operand(0), operand(1), operand(2), operand(3), 0, 0]
    }

    fn text(&self) -> String {
        let Formula { inputs, scalars, cuda, .. } = self.formula;
        let (mut fields, mut constants, mut elements, mut operands) = (String::new(), String::new(), vec![], vec![]);
        let names = ["out"].into_iter().chain(inputs.iter().map(|input| input.0));
        for (name, Operand { dtype, rank, access }) in names.zip(self.operands.iter().flatten()) {
            fields += &format!("Operand<{dtype:?}, {rank}, {access:?}> {name}; ");
            elements.push(format!("Value<{dtype:?}> {name}"));
            operands.push(format!("job.{name}"));
        }
        for name in *scalars {
            fields += &format!("double {name}; ");
            constants += &format!("const T {name} = convert<T>(job.{name}); ");
        }
        format!(
            "{}\nextern \"C\" {{
                struct Job {{ Long element_count; {fields}}};
                __global__ void kernel(const Job job) {{
                    using T = Value<{:?}>;
                    {constants}
                    map<Unsigned<{}>>(job.element_count, [=]({}) {{ return {cuda}; }}, {});
                }}
            }}",
            include_str!("../../../../cuda/thc/map.cuh"),
            self.operands[1].or(self.operands[0]).map_or(DType::Float, |first| first.dtype),
            self.index32,
            elements[1..].join(", "),
            operands.join(", "),
        )
    }
}

impl Map {
    fn new(formula: &'static Formula, operands: impl IntoIterator<Item = Operand>, index32: bool) -> Self {
        let mut operands = operands.into_iter();
        Self { formula, operands: std::array::from_fn(|_| operands.next()), index32 }
    }
}

fn grid(len: usize) -> [usize; 2] {
    [len.div_ceil(THREADS * LANES), 1]
}

pub(crate) fn launch(
    gpu: &Gpu,
    formula: &'static Formula,
    out: &ViewMut,
    inputs: &[View],
    scalars: &[f64],
) -> Result<()> {
    let views = || [&**out].into_iter().chain(inputs);
    assert!(views().all(|view| view.len() == out.len()));
    assert!(inputs.len() == formula.inputs.len() && scalars.len() == formula.scalars.len());
    if batch::enqueue_views(gpu, formula, out, inputs, scalars)? {
        return Ok(());
    }
    let mut arguments = Arguments::default();
    arguments.words([out.len()]);
    let operands = views().map(|view| {
        let (layout, dtype) = (view.merged(), view.dtype());
        let rank = arguments.words([view.address()]).layout(&layout);
        Operand { dtype, rank, access: Access::of(view.address(), dtype, &layout) }
    });
    let map = Map::new(formula, operands, fit_32_bits(views()));
    // SAFETY: the operands and the arguments come from the same views.
    unsafe { gpu.launch(&map, grid(out.len()), arguments.doubles(scalars.iter().copied())) }
}

/// # Safety
/// As for [`th::Backend::map_run`].
#[inline]
pub(crate) unsafe fn launch_run(
    gpu: &Gpu,
    formula: &'static Formula,
    dtype: DType,
    run: &Run,
    private: bool,
) -> Result<()> {
    let address = |index: usize| if index == 0 { run.out.addr() } else { run.inputs[index - 1].addr() };
    let count = formula.inputs.len() + 1;
    let operands = (0..count).map(|index| (address(index), 0));
    // SAFETY: passed on from the caller.
    if private && dtype == DType::Float && unsafe { batch::enqueue(gpu, formula, [run.len; 2], operands, run.scalars) }?
    {
        return Ok(());
    }
    let mut map = Map { formula, operands: [None; _], index32: run.len < INDEX32_LIMIT };
    // The count, three fields for each operand, and the scalars.
    let mut words = [run.len; 16];
    for index in 0..count {
        (words[3 * index + 1], words[3 * index + 3]) = (address(index), 1);
        let access = if starts_a_pack(address(index), dtype) { Access::Adjacent } else { Access::Scattered };
        map.operands[index] = Some(Operand { dtype, rank: 1, access });
    }
    for index in 0..formula.scalars.len() {
        words[3 * count + 1 + index] = run.scalars[index].to_bits() as usize;
    }
    // SAFETY: passed on from the caller.
    unsafe { gpu.launch(&map, grid(run.len), &words) }
}

/// For tests: kernels of a formula for a sample of its element types, over a mix of layouts.
pub fn sample_sources(formula: &'static Formula) -> impl Iterator<Item = String> {
    let dtypes = [DType::Float, DType::Byte, DType::Long, DType::Half].into_iter();
    dtypes.filter(|&dtype| formula.family.admits(Kind { dtype, cuda: true })).map(move |dtype| {
        let types = [formula.output].into_iter().chain(formula.inputs.iter().map(|input| input.1));
        let accesses = [Access::Adjacent, Access::Scattered, Access::Repeated].into_iter().cycle();
        let operand =
            |((fixed, access), rank): ((Option<DType>, _), _)| Operand { dtype: fixed.unwrap_or(dtype), rank, access };
        Map::new(formula, types.zip(accesses).zip(1..).map(operand), dtype != DType::Long).text()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiler::assert_compiles;

    #[test]
    fn wide_accesses_need_whole_aligned_packs() {
        let access = |address, sizes: &[usize], strides: &[usize]| {
            Access::of(address, DType::Float, &Layout::strided(sizes, strides).unwrap())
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

    #[test]
    fn every_formula_compiles() {
        assert_compiles(
            th::ops::formulas::ALL.iter().chain(th::random::cuda::ALL).flat_map(|formula| sample_sources(formula)),
        );
    }

    #[test]
    fn conversions_compile() {
        let pairs = DType::ALL
            .into_iter()
            .flat_map(|dtype| [[dtype, DType::Half], [DType::Half, dtype], [dtype, DType::Double]]);
        assert_compiles(pairs.map(|pair| {
            let operands = pair.map(|dtype| Operand { dtype, rank: 1, access: Access::Adjacent });
            Map::new(&IDENTITY, operands, true).text()
        }));
    }
}
