//! Tensor maths: each row is a function of `torch` and a method of every class in its family.

use signature::{Library, Value, args::*, define};
use th::cpu::evaluate;
use th::device::{Reduction, Scan};
use th::formula::Formula;
use th::ops::{self, Convolution, Histogram, Product, Ranked, Shift, Spread, formulas::*, map};
use th::{Family, Kind, Result, Tensor, ensure, invalid};

pub fn define(library: &mut Library) {
    pointwise(library);
    comparisons(library);
    reductions(library);
    products(library);
    orders(library);
    rearrangements(library);
    fills(library);
}

#[inline]
fn map_to(formula: &'static Formula, out: &mut Operand, inputs: &[&Tensor], scalars: &[f64]) -> Result<()> {
    match ops::is_sized_for(formula, out.get(), inputs) {
        true => ops::apply(formula, out.get(), inputs, scalars),
        false => map(formula, out.to_mut(), inputs, scalars),
    }
}

fn pointwise(library: &mut Library) {
    #[rustfmt::skip]
    let unary = [
        ("abs", &ABS), ("acos", &ACOS), ("asin", &ASIN), ("atan", &ATAN), ("ceil", &CEIL), ("cinv", &CINV),
        ("cos", &COS), ("cosh", &COSH), ("exp", &EXP), ("floor", &FLOOR), ("frac", &FRAC), ("log", &LOG),
        ("log1p", &LOG1P), ("neg", &NEG), ("round", &ROUND), ("rsqrt", &RSQRT), ("sigmoid", &SIGMOID),
        ("sign", &SIGN), ("sin", &SIN), ("sinh", &SINH), ("sqrt", &SQRT), ("tan", &TAN), ("tanh", &TANH),
        ("trunc", &TRUNC),
    ];
    for (name, formula) in unary {
        define! { library, formula.family;
            name(out: LazyOut, x: This) => map_to(formula, out, &[x], &[]);
            name(x: f64) => evaluate(formula, &[x], &[]);
        }
    }
    #[rustfmt::skip]
    let with_number = [
        ("add", &ADD), ("csub", &SUB), ("mul", &MUL), ("div", &DIV), ("fmod", &FMOD), ("mod", &FMOD),
        ("remainder", &REMAINDER), ("cmax", &MAX), ("cmin", &MIN),
    ];
    for (name, formula) in with_number {
        define! { library, formula.family;
            name(out: LazyOut, x: This, value: f64) => map_to(formula, out, &[x], &[value]);
        }
    }
    #[rustfmt::skip]
    let with_tensor = [
        ("cmul", &CMUL), ("cdiv", &CDIV), ("cfmod", &CFMOD), ("cmod", &CFMOD), ("cremainder", &CREMAINDER),
        ("cpow", &CPOW), ("cmax", &CMAX), ("cmin", &CMIN), ("atan2", &ATAN2),
    ];
    for (name, formula) in with_tensor {
        define! { library, formula.family; name(out: LazyOut, x: This, y: In) => map_to(formula, out, &[x, y], &[]); }
    }
    // Every number type has these names; the formulas refuse floats.
    for (name, with_number, cname, with_tensor) in [
        ("bitand", &BITAND, "cbitand", &CBITAND),
        ("bitor", &BITOR, "cbitor", &CBITOR),
        ("bitxor", &BITXOR, "cbitxor", &CBITXOR),
    ] {
        define! { library, Family::Numbers;
            name(out: LazyOut, x: This, value: f64) => map_to(with_number, out, &[x], &[value]);
            cname(out: LazyOut, x: This, y: In) => map_to(with_tensor, out, &[x, y], &[]);
        }
    }
    for (name, cname, shift) in [("lshift", "clshift", Shift::Left), ("rshift", "crshift", Shift::Right)] {
        define! { library, Family::Numbers;
            name(out: Out, x: This, count: f64) => shift.by(out, x, count);
            cname(out: Out, x: This, counts: In) => shift.by_each(out, x, counts);
        }
    }
    define! { library, Family::Numbers;
        "add"(out: LazyOut, x: This, scale: f64 = 1.0, y: In) => map_to(&CADD, out, &[x, y], &[scale]);
        "csub"(out: LazyOut, x: This, scale: f64 = 1.0, y: In) => map_to(&CSUB, out, &[x, y], &[scale]);
        "addcmul"(out: LazyOut, x: This, scale: f64 = 1.0, y: In, z: In) => map_to(&ADDCMUL, out, &[x, y, z], &[scale]);
        "addcdiv"(out: LazyOut, x: This, scale: f64 = 1.0, y: In, z: In) => map_to(&ADDCDIV, out, &[x, y, z], &[scale]);
        "clamp"(out: LazyOut, x: This, low: f64, high: f64) => map_to(&CLAMP, out, &[x], &[low, high]);
    }
    define! { library, Family::Floats;
        "pow"(out: Out, x: This, exponent: f64) => ops::pow(out, x, exponent);
        "pow"(out: LazyOut, base: f64, x: In) => map_to(&POW_OF, out, &[x], &[base]);
        "pow"(base: f64, exponent: f64) => evaluate(&POW, &[base], &[exponent]);
        "lerp"(out: LazyOut, x: This, y: In, weight: f64) => map_to(&LERP, out, &[x, y], &[weight]);
        "lerp"(x: f64, y: f64, weight: f64) => evaluate(&LERP, &[x, y], &[weight]);
        "atan2"(y: f64, x: f64) => evaluate(&ATAN2, &[y, x], &[]);
    }
}

fn comparisons(library: &mut Library) {
    let orders = [("lt", &LT, &CLT), ("le", &LE, &CLE), ("gt", &GT, &CGT), ("ge", &GE, &CGE)];
    for (name, with_number, with_tensor) in orders.into_iter().chain([("eq", &EQ, &CEQ), ("ne", &NE, &CNE)]) {
        define! { library, Family::Numbers;
            name(out: OutMask, x: In, value: f64) => map(with_number, out, &[x], &[value]);
            name(out: OutMask, x: In, y: In) => map(with_tensor, out, &[x, y], &[]);
            name(out: Mut, x: In, value: f64) => map(with_number, out, &[x], &[value]);
            name(out: Mut, x: In, y: In) => map(with_tensor, out, &[x, y], &[]);
        }
    }
    define! { library, Family::Numbers;
        "equal"(x: In, y: In) => ops::equal(x, y);
    }
    define! { library, Family::Bytes;
        "all"(x: In) => Ok(ops::extreme(Reduction::Min, x)? != 0.0);
        "any"(x: In) => Ok(ops::extreme(Reduction::Max, x)? != 0.0);
    }
}

fn reductions(library: &mut Library) {
    define! { library, Family::Numbers;
        "sum"(x: In) => ops::sum(x);
        "sum"(out: Out, x: In, dim: Position) => ops::sum_dim(out, x, dim);
        "prod"(x: In) => ops::product(x);
        "prod"(out: Out, x: In, dim: Position) => ops::reduce_dim(Reduction::Product, out, None, x, dim);
    }
    for (name, how) in [("min", Reduction::Min), ("max", Reduction::Max)] {
        define! { library, Family::Numbers;
            name(x: In) => ops::extreme(how, x);
            name(out: Out, positions: OutIndices, x: In, dim: Position) =>
                ops::reduce_dim(how, out, Some(positions), x, dim);
        }
    }
    define! { library, Family::Floats;
        "mean"(x: In) => ops::mean(x);
        "mean"(out: Out, x: In, dim: Position) => ops::mean_dim(out, x, dim);
        "norm"(x: In, p: f64 = 2.0) => ops::norm(x, p);
        "norm"(out: Out, x: In, p: f64, dim: Position) => ops::norm_dim(out, x, p, dim);
        "dist"(x: In, y: In, p: f64 = 2.0) => ops::dist(x, y, p);
        "renorm"(out: Out, x: This, p: f64, dim: Position, limit: f64) => ops::renorm(out, x, p, dim, limit);
        "histc"(out: Out, x: In, count: usize = 100, low: f64 = 0.0, high: f64 = 0.0) =>
            Histogram { count, low, high }.histc(out, x);
        "bhistc"(out: Out, x: In, count: usize = 100, low: f64 = 0.0, high: f64 = 0.0) =>
            Histogram { count, low, high }.bhistc(out, x);
    }
    for (name, spread) in [("var", Spread::VARIANCE), ("std", Spread::DEVIATION)] {
        define! { library, Family::Floats;
            name(x: In, biased: bool = false) => spread.total(x, biased);
            name(out: Out, x: In, dim: Position, biased: bool = false) => spread.along(out, x, dim, biased);
        }
    }
}

fn products(library: &mut Library) {
    for (plain, adding, product) in [
        ("mv", "addmv", Product::MatrixVector),
        ("mm", "addmm", Product::MatrixMatrix),
        ("ger", "addr", Product::Outer),
        ("bmm", "baddbmm", Product::Batched),
        ("", "addbmm", Product::BatchSum),
    ] {
        if !plain.is_empty() {
            define! { library, Family::Numbers; plain(out: Out, a: In, b: In) => product.run(out, None, 1.0, a, b); }
        }
        define! { library, Family::Numbers;
            adding(out: Out, start: This, alpha: f64 = 1.0, a: In, b: In) =>
                product.run(out, Some((1.0, start)), alpha, a, b);
            adding(out: Out, beta: f64, start: This, alpha: f64 = 1.0, a: In, b: In) =>
                product.run(out, Some((beta, start)), alpha, a, b);
        }
    }
    for (name, rank, flipped) in [("conv2", 2, true), ("xcorr2", 2, false), ("conv3", 3, true), ("xcorr3", 3, false)] {
        define! { library, Family::Numbers;
            name(out: Out, x: In, kernel: In, extent: &str = "V") =>
                Convolution { rank, flipped, full: either(extent, "F", "V")? }.run(out, x, kernel);
        }
    }
    define! { library, Family::Numbers;
        "dot"(a: In, b: In) => ops::dot(a, b);
        "cross"(out: Out, a: In, b: In, dim: Option<Position>) => ops::cross(out, a, b, dim);
        "match"(out: Out, a: In, b: In, gain: f64 = 1.0) => ops::squared_distances(out, a, b, gain);
    }
}

fn orders(library: &mut Library) {
    define! { library, Family::Numbers;
        "cumsum"(out: Out, x: In, dim: Position = 0) => ops::scan(Scan::Sum, out, x, dim);
        "cumprod"(out: Out, x: In, dim: Position = 0) => ops::scan(Scan::Product, out, x, dim);
        "sort"(values: Out, positions: OutIndices, x: In, dim: Option<Position>, descending: bool = false) =>
            Ranked { values, positions }.sort(x, dim, descending);
        "topk"(
            values: Out, positions: OutIndices, x: In, k: usize = 1, dim: Option<Position>, largest: bool = false,
            _sorted: bool = false,
        ) => Ranked { values, positions }.top(x, k, dim, largest);
        "kthvalue"(values: Out, positions: OutIndices, x: In, k: usize, dim: Option<Position>) =>
            Ranked { values, positions }.kthvalue(x, k, dim);
        "median"(values: Out, positions: OutIndices, x: In, dim: Option<Position>) =>
            Ranked { values, positions }.median(x, dim);
        "mode"(values: Out, positions: OutIndices, x: In, dim: Option<Position>) =>
            Ranked { values, positions }.mode(x, dim);
    }
}

fn rearrangements(library: &mut Library) {
    define! { library, Family::Numbers;
        "diag"(out: Out, x: In, k: i64 = 0) => ops::diag(out, x, k);
        "trace"(x: In) => ops::trace(x);
        "tril"(out: Out, x: In, k: i64 = 0) => ops::triangle(out, x, k, false);
        "triu"(out: Out, x: In, k: i64 = 0) => ops::triangle(out, x, k, true);
    }
    define! { library, Family::All;
        "cat"(out: Out, a: In, b: In, dim: i64 = -1) => cat(out, &[a.clone(), b.clone()], dim);
        "cat"(out: Mut, parts: List, dim: i64 = -1) => cat(out, &tensors(parts, Some(out.kind()))?, dim);
        "cat"(kind: Kind, parts: List, dim: i64 = -1) => {
            let parts = tensors(parts, None)?;
            let mut out = Tensor::empty(parts.first().map_or(kind, Tensor::kind));
            cat(&mut out, &parts, dim).map(|()| out)
        };
    }
}

/// Dimension -1 is the last.
fn cat(out: &mut Tensor, parts: &[Tensor], dim: i64) -> Result<()> {
    ensure!(!parts.is_empty(), "expected at least one tensor");
    ops::cat(out, parts, (dim != -1).then_some(dim.wrapping_sub(1) as usize))
}

/// Whether an option that has two spellings is the first.
pub fn either(option: &str, first: &str, second: &str) -> Result<bool> {
    ensure!(option == first || option == second, "expected '{first}' or '{second}', got '{option}'");
    Ok(option == first)
}

fn fills(library: &mut Library) {
    define! { library, Family::All;
        "fill"(x: Chain<In>, value: f64) => ops::fill(x, value);
        "zero"(x: Chain<In>) => ops::fill(x, 0.0);
        "zeros"(out: Out, sizes: Sizes) => ops::full(out, sizes, 0.0);
        "ones"(out: Out, sizes: Sizes) => ops::full(out, sizes, 1.0);
        "eye"(out: Out, rows: usize, columns: usize = 0) =>
            ops::eye(out, rows, if columns == 0 { rows } else { columns });
        "range"(out: Out, first: f64, last: f64, step: f64 = 1.0) => ops::range(out, first, last, step);
    }
    define! { library, Family::Floats;
        "linspace"(out: Out, first: f64, last: f64, len: usize = 100) => ops::spaced(out, first, last, len, None);
        "logspace"(out: Out, first: f64, last: f64, len: usize = 100) => ops::spaced(out, first, last, len, Some(10.0));
    }
}

/// The tensors of a table, which are all of one kind.
fn tensors(items: &[Value], kind: Option<Kind>) -> Result<Vec<Tensor>> {
    let tensors = Value::tensors(items)?;
    let kind = kind.or(tensors.first().map(Tensor::kind));
    match tensors.iter().find(|x| Some(x.kind()) != kind) {
        Some(stray) => Err(invalid!("expected a table of tensors of one type, found a {}Tensor", stray.kind())),
        None => Ok(tensors),
    }
}
