//! Seeding, saving and restoring the generators of the devices.

use signature::{Library, args::*, define};
use th::device::{accelerators, current};
use th::random::Philox;
use th::{Family, Result, Tensor};

fn seed(devices: impl IntoIterator<Item = usize>, generator: Philox) -> Result<f64> {
    devices.into_iter().try_for_each(|device| Philox::with(device, |own| *own = generator))?;
    Ok(generator.seed as f64)
}

pub fn define(library: &mut Library) {
    define! { library, Family::All;
        "seed"(device: Position = current()) => seed([device], Philox::from_entropy());
        "seedAll"() => seed(0..accelerators().len(), Philox::from_entropy());
        "manualSeed"(value: i64, device: Position = current()) => seed([device], Philox::new(value as u64)).map(drop);
        "manualSeedAll"(value: i64) => seed(0..accelerators().len(), Philox::new(value as u64)).map(drop);
        "initialSeed"(device: Position = current()) => Philox::with(device, |own| own.seed as i64 as f64);
        "getRNGState"(device: Position = current()) => {
            let state = Philox::with(device, |own| own.state())?;
            Tensor::from_values(&[state.len()], state)
        };
        "setRNGState"(state: Mask, device: Position = current()) =>
            seed([device], Philox::from_state(&state.to_vec()?)?).map(drop);
    }
}
