//! Random numbers: single samples, fills, and new random tensors.

use signature::{Library, Shared, args::*, define};
use th::random::{Distribution, Generator};
use th::{DType, Family};

/// A distribution's name, its default parameters and its constructor.
type Continuous = (&'static str, [f64; 2], fn(f64, f64) -> Distribution);

const UNIFORM: Continuous = ("uniform", [0.0, 1.0], |low, high| Distribution::Uniform { low, high });
const NORMAL: Continuous = ("normal", [0.0, 1.0], |mean, deviation| Distribution::Normal { mean, deviation });
const CONTINUOUS: [Continuous; 2] = [UNIFORM, NORMAL];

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
    define! { library, Family::All; "new"() => Ok(Shared::new(Generator::unpredictable())); }
}

pub fn define_functions(library: &mut Library) {
    define! { library, Family::All;
        "manualSeed"(rng: Rng, seed: i64) => { *rng = Generator::new(seed as u64); Ok(()) };
        "seed"(rng: Rng) => { *rng = Generator::unpredictable(); Ok(rng.seed() as f64) };
        "initialSeed"(rng: Rng) => Ok(rng.seed() as f64);
        "random"(rng: Rng, first: Option<i64>, second: Option<i64>) => rng.sample(integers(DType::Long, first, second));
        "bernoulli"(rng: Rng, p: f64 = 0.5) => rng.sample(Distribution::Bernoulli { p });
    }
    for (name, [first, second], distribution) in CONTINUOUS {
        define! { library, Family::All; name(rng: Rng, a: f64 = first, b: f64 = second) => rng.sample(distribution(a, b)); }
    }
}

pub fn define_fills(library: &mut Library) {
    define! { library, Family::Numbers;
        "random"(x: Chain<In>, rng: Rng, first: Option<i64>, second: Option<i64>) => rng.fill(x, integers(x.dtype(), first, second));
        "bernoulli"(x: Chain<In>, rng: Rng, p: f64 = 0.5) => rng.fill(x, Distribution::Bernoulli { p });
    }
    for (name, [first, second], distribution) in CONTINUOUS {
        define! { library, Family::Floats;
            name(x: Chain<In>, rng: Rng, a: f64 = first, b: f64 = second) => rng.fill(x, distribution(a, b));
        }
    }
}

pub fn define_factories(library: &mut Library) {
    for (name, (_, [a, b], distribution)) in [("rand", UNIFORM), ("randn", NORMAL)] {
        define! { library, Family::Floats;
            name(out: Out, rng: Rng, sizes: Sizes) => out.resize(sizes).and_then(|()| rng.fill(out, distribution(a, b)));
        }
    }
    define! { library, Family::Numbers; "randperm"(out: Out, rng: Rng, len: usize) => rng.permutation(out, len); }
}
