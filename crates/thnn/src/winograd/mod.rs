//! 3x3 convolutions of floats on the CPU by Winograd's method, which needs a quarter of the multiplications.
//!
//! Its rounding error is a few times that of the definition, and a NaN or an infinity spreads over a whole tile. So a
//! pass also measures its operands, and gives way to the plain route if any is not finite, or if its terms cancel so
//! far that the error could pass the bound of fp32.
//!
//! Scratch space is 36 numbers for each kernel, and in each thread 36 for each input plane of 32 tiles.

mod tiles;

use crate::convolution::{Axis, Geometry, Pass, Problem};
use std::sync::Mutex;
use th::cpu::threads;
use th::cpu::vectors::widest;
use th::{DType, Result, Tensor, View, lock};
use tiles::{Energies, GroupSize, Images, Job, POINTS, Pack, TILE};

const TAPS: usize = 9;
/// With fewer planes on a side or fewer tiles, the transforms cost more than they save.
const FEWEST_PLANES: usize = 8;
const FEWEST_TILES: usize = 48;
/// Threads take tiles in runs that fill the widest vectors.
const RUN: usize = 32;
/// The most that the norm of the error is expected to be, over that of the result. The bound of fp32 is 1e-5.
const TOLERANCE: f64 = 7e-6;

/// The square of the error's norm, for each unit of [`Energies::terms`]. Fitted to random data of 8 to 1024 planes.
fn noise(inputs: usize) -> f64 {
    (0.17 + 0.0075 * inputs as f64) * 1e-12
}

/// A pass as a forward one. That of the data has the planes swapped, and the kernels turned round.
struct Forward<'a> {
    turned: bool,
    source: &'a Tensor,
    result: &'a Tensor,
    planes: [usize; 2],
    sizes: [[usize; 2]; 2],
    pad: [usize; 2],
    tiles: usize,
}

impl<'a> Forward<'a> {
    fn of(pass: Pass, problem: &Problem<'a>) -> Option<Self> {
        let Geometry { batch, inputs, outputs, input, output, axes: [deep, down, across] } = problem.geometry;
        let suits = |axis: Axis| (axis.taps, axis.stride, axis.dilation) == (3, 1, 1) && axis.pad <= 2;
        let flat = (deep.taps, input[0], output[0], deep.pad) == (1, 1, 1, 0);
        (pass != Pass::Wgrad && problem.w.dtype() == DType::Float && flat && suits(down) && suits(across))
            .then_some(())?;
        let (turned, mut pad) = (pass == Pass::Dgrad, [down.pad, across.pad]);
        let (mut tensors, mut planes) = ([problem.x, problem.y], [inputs, outputs]);
        let mut sizes = [input, output].map(|[_, height, width]| [height, width]);
        if turned {
            tensors.reverse();
            planes.reverse();
            sizes.reverse();
            pad = pad.map(|pad| 2 - pad);
        }
        let tiles = batch * sizes[1][0].div_ceil(TILE) * sizes[1][1].div_ceil(TILE);
        let mostly_full = tiles * TILE * TILE <= 2 * batch * sizes[1][0] * sizes[1][1];
        let pays = inputs.min(outputs) >= FEWEST_PLANES && tiles >= FEWEST_TILES && mostly_full;
        (pays && noise(planes[0]) < TOLERANCE * TOLERANCE).then_some(Self {
            turned,
            source: tensors[0],
            result: tensors[1],
            planes,
            sizes,
            pad,
            tiles,
        })
    }

    /// The transformed kernels, in groups of outputs; and after them the sum of squares of each input's weights.
    fn pack(&self, weight: &Tensor, group: usize) -> Result<Tensor> {
        let ([inputs, outputs], weights) = (self.planes, weight.read()?);
        let (groups, len) = (outputs.div_ceil(group), POINTS * inputs * group);
        let packed = weight.sibling(&[groups * len + inputs])?;
        let (view, strengths) = (packed.write()?, Mutex::new(vec![0.0; groups * inputs]));
        threads::split(groups, len, &|range| {
            let (weights, mut kernels) = (weights.cells::<f32>(), vec![0.0; TAPS * inputs * group]);
            for index in range {
                let mut sums = vec![0.0; inputs];
                kernels.fill(0.0);
                for (place, output) in (0..group).zip(index * group..outputs) {
                    for (input, sum) in sums.iter_mut().enumerate() {
                        let kernel = if self.turned { input * outputs + output } else { output * inputs + input };
                        for (tap, cell) in weights[kernel * TAPS..][..TAPS].iter().enumerate() {
                            let tap = if self.turned { TAPS - 1 - tap } else { tap };
                            kernels[(tap * inputs + input) * group + place] = cell.get();
                            *sum += cell.get() * cell.get();
                        }
                    }
                }
                widest(Pack { packed: &view.cells()[index * len..][..len], kernels: &kernels });
                lock(&strengths)[index * inputs..][..inputs].copy_from_slice(&sums);
            }
        });
        let strengths = lock(&strengths);
        for (input, cell) in view.cells::<f32>()[groups * len..].iter().enumerate() {
            cell.set(strengths[input..].iter().step_by(inputs).sum());
        }
        Ok(packed)
    }

    fn images<'b>(&self, view: &'b View, side: usize) -> Images<'b> {
        Images { cells: view.cells(), planes: self.planes[side], size: self.sizes[side] }
    }

    fn run(&self, packed: &View) -> Result<Energies> {
        let (source, result, [inputs, outputs]) = (self.source.read()?, self.result.write()?, self.planes);
        let total = Mutex::new(Energies::default());
        threads::split(self.tiles.div_ceil(RUN), RUN * inputs * outputs, &|runs| {
            let (packed, strengths) = packed.cells::<f32>().split_at(packed.len() - inputs);
            let strengths: &[f32] = &strengths.iter().map(std::cell::Cell::get).collect::<Vec<_>>();
            let (x, y, tiles) =
                (self.images(&source, 0), self.images(&result, 1), runs.start * RUN..self.tiles.min(runs.end * RUN));
            let part = widest(Job { x, y, pad: self.pad, packed, strengths, tiles }).unwrap_or_default();
            let total = &mut *lock(&total);
            (total.results, total.terms) = (total.results + part.results, total.terms + part.terms);
        });
        Ok(*lock(&total))
    }
}

/// Runs a pass if the method suits it, and returns whether the result stands.
pub fn convolve(pass: Pass, problem: &Problem) -> Result<bool> {
    let forward = Forward::of(pass, problem).filter(|_| !th::plain());
    let Some((forward, group)) = forward.zip(widest(GroupSize)) else { return Ok(false) };
    let packed = forward.pack(problem.w, group)?;
    let Energies { results, terms } = forward.run(&packed.read()?)?;
    // Squares that overflowed or vanished tell nothing.
    Ok(results.is_normal() && terms.is_normal() && terms * noise(forward.planes[0]) <= results * TOLERANCE * TOLERANCE)
}
