//! Launches `cuda/thcunn/unfold.cuh`.
#![allow(unsafe_code)]

use th::{DType, Result, View};
use thc::Gpu;
use thc::kernel::{Arguments, Source, THREADS, Variant, fit_32_bits};
use thnn::convolution::{Geometry, Piece};

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Unfold,
    Fold,
}

struct Kernel {
    direction: Direction,
    dtype: DType,
    small: bool,
}

impl Kernel {
    fn name(&self) -> &'static str {
        if self.direction == Direction::Unfold { "unfold" } else { "fold" }
    }
}

impl Source for Kernel {
    fn key(&self) -> (&'static str, Variant) {
        (self.name(), Variant::from_slice(&[self.dtype as usize, self.small.into()]))
    }

    fn text(&self) -> String {
        format!(
            "{}\nextern \"C\" __global__ void kernel({dtype:?}* out, const {dtype:?}* in, const Windows windows) {{
                {}<{}>(out, in, windows);
            }}",
            include_str!("../../../cuda/thcunn/unfold.cuh"),
            self.name(),
            if self.small { "Int" } else { "Long" },
            dtype = self.dtype,
        )
    }
}

pub fn launch(
    gpu: &Gpu,
    direction: Direction,
    columns: &View,
    images: &View,
    geometry: &Geometry,
    piece: &Piece,
) -> Result<()> {
    let (planes, len) = (piece.samples.len() * geometry.inputs, piece.positions.len());
    assert!(columns.len() == planes * geometry.taps() * len);
    assert!(images.len() == planes * geometry.input.iter().product::<usize>());
    let small = fit_32_bits([columns, images]) && geometry.positions() < 1 << 30;
    let (out, source, threads) = match direction {
        Direction::Unfold => (columns, images, planes * len),
        Direction::Fold => (images, columns, images.len()),
    };
    let axes = (0..3).flat_map(|dim| {
        let axis = geometry.axes[dim];
        [geometry.input[dim], geometry.output[dim], axis.taps, axis.stride, axis.pad, axis.dilation]
    });
    let mut arguments = Arguments::default();
    arguments.words([out.address()]).words([source.address()]).words(axes.chain([planes, piece.positions.start, len]));
    // SAFETY: the views have the sizes that the kernel works out from `Windows`.
    unsafe {
        gpu.launch(&Kernel { direction, dtype: images.dtype(), small }, [threads.div_ceil(THREADS), 1], &arguments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_directions_compile() {
        let variants = |direction| {
            [(DType::Float, true), (DType::Double, false)]
                .map(|(dtype, small)| Kernel { direction, dtype, small }.text())
        };
        thc::compiler::assert_compiles([Direction::Unfold, Direction::Fold].into_iter().flat_map(variants));
    }
}
