//! Random numbers: single samples, fills, and new random tensors.

use signature::{Library, Shared, args::*, define};
use th::random::{self, Distribution, Generator};
use th::{DType, Family, Tensor, ops};

/// A distribution's name, its default parameters and its constructor.
type Continuous = (&'static str, [f64; 2], fn(f64, f64) -> Distribution);

const UNIFORM: Continuous = ("uniform", [0.0, 1.0], |low, high| Distribution::Uniform { low, high });
const NORMAL: Continuous = ("normal", [0.0, 1.0], |mean, deviation| Distribution::Normal { mean, deviation });
const CONTINUOUS: [Continuous; 4] = [
    UNIFORM,
    NORMAL,
    ("cauchy", [0.0, 1.0], |median, scale| Distribution::Cauchy { median, scale }),
    ("logNormal", [1.0, 2.0], |mean, deviation| Distribution::LogNormal { mean, deviation }),
];

/// A parameter of a fill, which Torch7 rounded to the tensor's type.
fn rounded(x: &Tensor, parameter: f64) -> f64 {
    if x.dtype() == DType::Float { f64::from(parameter as f32) } else { parameter }
}

/// What `random` draws from: with no bounds, the whole numbers from 0 that a type holds exactly.
fn integers(dtype: DType, first: Option<i64>, second: Option<i64>) -> Distribution {
    let largest = match dtype {
        DType::Byte => u8::MAX.into(),
        DType::Char => i8::MAX.into(),
        DType::Short => i16::MAX.into(),
        DType::Int => i32::MAX.into(),
        DType::Float => 1 << f32::MANTISSA_DIGITS,
        _ => u32::MAX.into(),
    };
    match (first, second) {
        (Some(low), Some(high)) => Distribution::Integers { low, high },
        (Some(high), None) => Distribution::Integers { low: 1, high },
        _ => Distribution::Integers { low: 0, high: largest },
    }
}

pub fn define_generator(library: &mut Library) {
    define! { library, Family::All; "new"() => Ok(Shared::new(Generator::from_entropy())); }
}

pub fn define_functions(library: &mut Library) {
    define! { library, Family::All;
        "manualSeed"(rng: Rng, seed: i64) => { *rng = Generator::new(seed as u64); Ok(()) };
        "seed"(rng: Rng) => { *rng = Generator::from_entropy(); Ok(rng.seed() as f64) };
        "initialSeed"(rng: Rng) => Ok(rng.seed() as i64 as f64);
        "random"(rng: Rng, first: Option<i64>, second: Option<i64>) =>
            rng.sample(integers(DType::Long, first, second));
        "bernoulli"(rng: Rng, p: f64 = 0.5) => rng.sample(Distribution::Bernoulli { p });
        "geometric"(rng: Rng, p: f64) => rng.sample(Distribution::Geometric { p });
        "exponential"(rng: Rng, rate: f64 = 1.0) => rng.sample(Distribution::Exponential { rate });
        "getRNGState"(rng: Rng, out: OutMask) => {
            let sizes = [Generator::STATE_BYTES];
            ops::reshape(out, &Tensor::from_values(&sizes, rng.state())?, &sizes)
        };
        "setRNGState"(rng: Rng, state: Chain<Mask>) =>
            Generator::from_state(&state.to_vec()?).map(|saved| *rng = saved);
    }
    for (name, [first, second], distribution) in CONTINUOUS {
        define! { library, Family::All;
            name(rng: Rng, a: f64 = first, b: f64 = second) => rng.sample(distribution(a, b));
        }
    }
    define! { library, Family::Floats;
        "multinomialAliasSetup_"(aliases: OutIndices, keep: Out, weights: In) =>
            random::alias_table(aliases, keep, weights);
        "multinomialAlias_"(out: Chain<Indices>, rng: Rng, aliases: Indices, keep: In) =>
            rng.draw_aliased(out, aliases, keep);
    }
}

pub fn define_fills(library: &mut Library) {
    define! { library, Family::Numbers;
        "random"(x: Chain<In>, rng: Rng, first: Option<i64>, second: Option<i64>) =>
            rng.fill(x, integers(x.dtype(), first, second));
        "bernoulli"(x: Chain<In>, rng: Rng, p: AnyTensor) => rng.bernoulli(x, p);
        "bernoulli"(x: Chain<In>, rng: Rng, p: f64 = 0.5) => rng.fill(x, Distribution::Bernoulli { p });
        "geometric"(x: Chain<In>, rng: Rng, p: f64) => rng.fill(x, Distribution::Geometric { p });
    }
    define! { library, Family::Floats;
        "exponential"(x: Chain<In>, rng: Rng, rate: f64 = 1.0) =>
            rng.fill(x, Distribution::Exponential { rate: rounded(x, rate) });
    }
    for (name, [first, second], distribution) in CONTINUOUS {
        define! { library, Family::Floats;
            name(x: Chain<In>, rng: Rng, a: f64 = first, b: f64 = second) =>
                rng.fill(x, distribution(rounded(x, a), rounded(x, b)));
        }
    }
}

pub fn define_factories(library: &mut Library) {
    for (name, (_, [a, b], distribution)) in [("rand", UNIFORM), ("randn", NORMAL)] {
        define! { library, Family::Floats;
            name(out: Out, rng: Rng, sizes: Sizes) =>
                out.resize(sizes).and_then(|()| rng.fill(out, distribution(a, b)));
        }
    }
    define! { library, Family::Numbers; "randperm"(out: Out, rng: Rng, len: usize) => rng.permutation(out, len); }
    define! { library, Family::Floats;
        "multinomial"(out: OutIndices, rng: Rng, weights: In, count: usize, replace: bool = false) =>
            rng.multinomial(out, weights, count, replace);
    }
}
