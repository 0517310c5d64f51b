//! Launches our convolution for Hopper: `cuda/thcunn/wgmma.cuh`.
#![allow(unsafe_code)]

use super::gemms::Gemm;
use super::tma_stages::{COLUMNS, MATRIX, RUN, SHARED_BYTES, TILE, TmaStages};
use crate::Layers;
use crate::bundle::{fast_divmod, in_bundles, with_bundles};
use th::{Layout, Result, Tensor, View};
use thc::kernel::{Arguments, Sharing};
use thc::template;
use thnn::convolution::Epilogue;

const FILE: &str = with_bundles!("wgmma.cuh");
/// The words in a tensor map, to which the kernel's argument is aligned.
const MAP_WORDS: usize = 16;

pub struct Launch<'a> {
    layers: &'a Layers,
    gemm: &'a Gemm,
    source: View,
    boxes: TmaStages,
    columns: usize,
}

impl<'a> Launch<'a> {
    /// `None` unless the card and the product suit the kernel.
    pub fn new(layers: &'a Layers, gemm: &'a Gemm) -> Result<Option<Self>> {
        if !(layers.card.has_wgmma() && layers.gpu.has_tensor_maps()) {
            return Ok(None);
        }
        let (source, columns) = (gemm.source.read()?, gemm.out.sizes()[4]);
        Ok(TmaStages::of(gemm, &source).map(|boxes| Self { layers, gemm, source, boxes, columns }))
    }

    pub fn run(&self, epilogue: Epilogue) -> Result<()> {
        let (boxes, width) = (self.boxes, self.source.dtype().width());
        let recipe = ("Matrices", (boxes.down.shifts * boxes.across.shifts) << 8 | boxes.runs << 4 | width);
        self.multiply(&self.gemm.weight.derived(recipe, || self.pack())?, epilogue)
    }

    fn pack(&self) -> Result<Tensor> {
        let (boxes, dtype) = (self.boxes, self.source.dtype());
        let count = self.columns.div_ceil(COLUMNS) * boxes.stages() * boxes.matrices();
        let packed = Tensor::new(dtype, self.gemm.weight.device()?, &[count * MATRIX / dtype.width()])?;
        let (weight, target) = (self.gemm.weight.read()?, packed.write()?);
        let mut arguments = Arguments::default();
        arguments.words([target.address(), weight.address()]);
        arguments.layout(&Layout::strided(&weight.sizes()[..4], weight.strides())?);
        arguments.words([weight.strides()[4], weight.sizes()[3], self.columns]);
        let counts = [boxes.runs, boxes.matrices() / boxes.runs, boxes.chunks, boxes.stages() / boxes.chunks];
        arguments.words(counts.into_iter().flat_map(fast_divmod));
        let kernel = template!(FILE, "Matrices", weight.dtype(), dtype);
        // SAFETY: `packed` has room for a matrix for each block, and the kernel reads only weights that exist.
        unsafe { self.layers.gpu.launch(&kernel, [count, 1], &arguments) }.map(|()| packed)
    }

    fn multiply(&self, packed: &Tensor, epilogue: Epilogue) -> Result<()> {
        let Self { layers, source, boxes, columns, .. } = self;
        let (TmaStages { down, across, runs, chunks }, column_blocks) = (*boxes, columns.div_ceil(COLUMNS));
        let (bias, packed, out) = (super::mma::bias(epilogue)?, packed.read()?, self.gemm.out.write()?);
        let mut arguments = layers.gpu.tensor_map(source.address(), source.dtype(), boxes.cuts(source))?;
        arguments.words([packed.address(), bias.as_ref().map_or(0, View::address), out.address()]);
        for (dim, side) in [(2, down), (3, across)] {
            let (walk, start) = (side.walk, side.walk.start.cast_unsigned().wrapping_sub(side.first_shift()));
            arguments.words(fast_divmod(side.tiles()));
            arguments.words([walk.pixels, out.strides()[dim], start, TILE * walk.step, walk.gap.cast_unsigned()]);
        }
        let items = out.sizes()[0] * down.tiles() * across.tiles() * column_blocks;
        arguments.words([items, *columns, out.strides()[0], out.strides()[4], in_bundles(&out, 2).into()]);
        arguments.words([column_blocks, boxes.stages(), chunks, across.boxes()].into_iter().flat_map(fast_divmod));

        let (pixel, pitch) = (runs * RUN, across.len() * runs * RUN);
        arguments.words([boxes.slots(), boxes.slot_bytes(), boxes.box_bytes(), pitch]);
        arguments.words([down.first_shift() * pitch + across.first_shift() * pixel]);
        let shifts = [(down, pitch), (across, pixel)].map(|(side, bytes)| side.walk.gap * bytes.cast_signed());
        arguments.words(shifts.map(isize::cast_unsigned)).doubles([epilogue.slope.0]);
        let padding = arguments.len().next_multiple_of(MAP_WORDS) - arguments.len();
        arguments.words(std::iter::repeat_n(0, padding));

        let kernel = template!(FILE, "WgmmaConvolution", source.dtype(), out.dtype(), down.shifts, across.shifts, runs);
        let grid = [items.min(2 * layers.card.multiprocessors), 1];
        // SAFETY: TMA stays within the map, `pack` made `packed` for these boxes, whose slots fit, and the
        // kernel writes only the pixels and columns that `out` has.
        unsafe { layers.gpu.launch(&Sharing(kernel, SHARED_BYTES), grid, &arguments) }
    }
}

#[test]
fn kernels_compile() {
    use th::DType::*;
    use thc::kernel::Source;
    // One at a time, so that each meets the one card for which it has a body.
    for kernel in [
        template!(FILE, "Matrices", Float, Float),
        template!(FILE, "WgmmaConvolution", Float, Float, 3, 3, 1),
        template!(FILE, "WgmmaConvolution", Half, Half, 1, 1, 2),
    ] {
        thc::compiler::assert_compiles([kernel.text()]);
    }
}
