//! Fractional max pooling. Each plane has windows of its own, so a GPU gathers them, a tap at a time.

use super::first_spatial;
use super::pooling::Origins;
use std::hint::select_unpredictable;
use th::cpu::threads;
use th::device::Store;
use th::ops::{
    self,
    formulas::{CADD, CGT, MASKED_FILL},
};
use th::{DType, Dims, Result, Shape, Tensor, ensure, with_dtype};

th::formulas! {
    /// Where window `number` of `gaps + 1` starts, if the last starts at `room`. The phase is in [0, 1).
    WINDOW_START(phase, number: i64; room, gaps) -> i64: Floats => {
        let (pace, number) = (room / gaps, number as T);
        let start = ((number + phase) * pace).trunc() - (phase * pace).trunc();
        (if number >= gaps { room } else { start.max(0.0).min(room) }) as i64
    }, "number >= gaps ? room : fmin(fmax(trunc((number + phase) * (room / gaps)) - trunc(phase * (room / gaps)), \
        T(0)), room)";
}

/// One dimension of the planes.
#[derive(Clone, Copy)]
pub struct Side {
    pub output: usize,
    pub taps: usize,
}

/// `phases` has a number for each plane and side, with the last side's first. `indices` gets positions in the plane.
pub fn forward(
    output: &mut Tensor,
    indices: &mut Tensor,
    input: &Tensor,
    sides: &[Side],
    phases: &Tensor,
) -> Result<()> {
    let (rank, device) = (sides.len(), input.device_with([phases])?);
    let (leading, plane) = input.sizes().split_at(first_spatial(input.sizes(), rank)?);
    let planes = leading.iter().product::<usize>();
    for (&Side { output, taps }, &size) in sides.iter().zip(plane) {
        ensure!(
            output.min(taps) > 0 && output.saturating_add(taps) <= size,
            "planes of {} are too small for {output} windows of {taps}",
            Shape(plane)
        );
    }
    ensure!(
        phases.len() == planes * rank,
        "expected {rank} samples for each of {planes} planes, got {}",
        phases.shape()
    );
    let phases = phases.widened()?.contiguous()?.view(&[planes, rank])?;

    // A tap's position is the sum of its window's corner and its own offset.
    let outputs: Dims = [planes].into_iter().chain(sides.iter().map(|side| side.output)).collect();
    let (corners, mut offsets) = (Tensor::new(DType::Long, device, &outputs)?, vec![0]);
    ops::fill(&corners, 1.0)?;
    for (dim, side) in sides.iter().enumerate() {
        let (step, grid) = (plane[dim + 1..].iter().product::<usize>(), [planes, side.output]);
        let phase = phases.select(1, rank - 1 - dim)?.along(0, &grid)?;
        let numbers = ops::counting(input.device()?, 0, 1, side.output)?.along(1, &grid)?;
        let starts =
            ops::mapped(&WINDOW_START, &[&phase, &numbers], &[(plane[dim] - side.taps) as f64, (grid[1] - 1) as f64])?;
        let mut strides = Dims::from_elem(0, rank + 1);
        (strides[0], strides[dim + 1]) = (side.output, 1);
        ops::apply(&CADD, &corners, &[&corners, &starts.restride(&outputs, &strides)?], &[step as f64])?;
        offsets = offsets.iter().flat_map(|first| (0..side.taps).map(move |tap| first + tap * step)).collect();
    }

    let (len, corners) = (input.len() / planes, corners.view(&[planes, corners.len() / planes])?);
    let flat = input.contiguous()?.view(&[planes, len])?;
    let largest = input.sibling(corners.sizes())?;
    let pool = if input.kind().cuda { by_taps } else { by_windows };
    pool(&largest, &corners, &flat, &offsets)?;
    let sizes: Dims = leading.iter().chain(&outputs[1..]).copied().collect();
    ops::reshape(indices, &corners, &sizes)?;
    ops::reshape(output, &largest, &sizes)
}

/// Finds the largest of each window in the rows of `flat`, and moves its corner, which counts from 1, to it.
fn by_taps(largest: &Tensor, corners: &Tensor, flat: &Tensor, offsets: &[usize]) -> Result<()> {
    let (len, mut values, chosen) = (flat.sizes()[1], Tensor::empty(flat.kind()), &corners.sibling(corners.sizes())?);
    ops::fill(largest, f64::NEG_INFINITY).and(ops::fill(chosen, 0.0))?;
    for &offset in offsets {
        ops::gather(&mut values, &flat.narrow(1, offset, len - offset)?, 1, corners)?;
        ops::apply(&MASKED_FILL, chosen, &[chosen, &ops::mapped(&CGT, &[&values, largest], &[])?], &[offset as f64])?;
        ops::apply(&ops::formulas::CMAX, largest, &[&values, largest], &[])?;
    }
    ops::apply(&CADD, corners, &[chosen, corners], &[1.0])
}

/// The same on the host, in one pass.
fn by_windows(largest: &Tensor, corners: &Tensor, flat: &Tensor, offsets: &[usize]) -> Result<()> {
    let (largest, corners, flat) = (largest.write()?, corners.write()?, flat.read()?);
    let (len, windows) = (flat.sizes()[1], corners.sizes()[1]);
    with_dtype!(Floats, flat.dtype(), T => {
        threads::split(flat.sizes()[0], windows * offsets.len(), &|planes| {
            let (largest, corners) = (largest.cells::<T>(), corners.cells::<i64>());
            for plane in planes {
                let cells = &flat.cells::<T>()[plane * len..];
                for at in plane * windows..(plane + 1) * windows {
                    let corner = corners[at].get() as usize;
                    let (value, position) = offsets.iter().fold((T::NEG_INFINITY, corner), |best, offset| {
                        let x = cells[corner - 1 + offset].get();
                        select_unpredictable(x > best.0, (x, corner + offset), best)
                    });
                    largest[at].set(value);
                    corners[at].set(position as i64);
                }
            }
        });
        Ok(())
    })
}

/// Windows overlap, so an input may get several gradients.
pub fn backward(
    grad_input: &mut Tensor,
    input: &Tensor,
    grad_output: &Tensor,
    indices: &Tensor,
    rank: usize,
) -> Result<()> {
    let (leading, plane) = input.sizes().split_at(first_spatial(input.sizes(), rank)?);
    let fits = grad_output.rank() == input.rank() && grad_output.sizes().starts_with(leading);
    ensure!(fits, "a {} gradOutput does not fit a {} input", grad_output.shape(), input.shape());
    Origins::new(grad_output, indices, plane)?.restore(grad_input, grad_output, Store::Add)
}
