//! Launches `cuda/thcunn/window.cuh`.
#![allow(unsafe_code)]

use crate::Layers;
use crate::vectors;
use std::borrow::Borrow;
use th::device::Reduction;
use th::{Backend, Result, View, ViewMut};
use thc::arguments::{FastDivmod, Pointer, Ptr, PtrMut};
use thc::kernel::{INDEX32_LIMIT, Module, THREADS, fit_32_bits};
use thc::{arguments, module, template};
use thnn::window::{self, Direction, Geometry, Numbering, Rule, WindowKernels};

static MODULE: Module = module!("thcunn/window.cuh");

/// The most planes that a thread takes.
const PLANES: usize = 8;
/// The most adjacent ones, if they have indices: a warp's accesses to more would be too far apart.
const INDEXED_PLANES: usize = 4;

arguments! {
    struct Axis {
        input: usize,
        output: usize,
        taps: usize,
        stride: usize,
        dilation: usize,
        pad: isize,
        margin: isize,
    }

    struct Stencil<Indices> {
        out: PtrMut,
        source: Ptr,
        indices: Pointer<Indices>,
        threads: usize,
        inner: usize,
        written_plane: usize,
        read_plane: usize,
        vectors: FastDivmod,
        written: [FastDivmod; 3],
        axes: [Axis; 3],
        by_tap: usize,
        first_index: usize,
        steps: [usize; 3],
    }
}

impl Axis {
    fn new(rule: Rule, axis: window::Axis) -> Self {
        let (window::Axis { input, output, taps, stride, dilation, .. }, pad) = (axis, axis.pad as isize);
        let margin = match rule {
            Rule::Mean => pad,
            Rule::MeanInside => 0,
            _ => -1,
        };
        Self { input, output, taps, stride, dilation, pad, margin }
    }
}

/// The rule's type. The windows of common networks have types of their own, whose loops unroll.
fn rule_type(geometry: &Geometry) -> &'static str {
    let all = |taps, stride| {
        geometry.axes[3 - geometry.rank..].iter().all(|a| (a.taps, a.stride, a.dilation) == (taps, stride, 1))
    };
    match geometry.rule {
        Rule::Adaptive => "Adaptive",
        Rule::Linear => "Linear",
        Rule::Replicate => "Replicate",
        Rule::Reflect => "Reflect",
        _ if all(2, 2) => "Sliding<2, 2>",
        _ if all(3, 2) => "Sliding<3, 2>",
        _ if all(3, 1) => "Sliding<3, 1>",
        _ => "Sliding<0, 0>",
    }
}

/// A bound on the numbers that a rule works with along an axis.
fn largest_number(rule: Rule, axis: &window::Axis) -> usize {
    match rule {
        Rule::Adaptive | Rule::Linear => (axis.input + 1).saturating_mul(axis.output + 1),
        _ => axis.input + axis.taps * axis.dilation + axis.output * axis.stride + axis.pad.unsigned_abs() as usize,
    }
}

/// Whether each plane is one window, which is the sum or the mean of all its elements.
fn is_whole(geometry: &Geometry) -> bool {
    let covers = |axis: &window::Axis| match geometry.rule {
        Rule::Adaptive => true,
        Rule::Sum | Rule::Mean | Rule::MeanInside => (axis.taps, axis.pad, axis.dilation) == (axis.input, 0, 1),
        _ => false,
    };
    geometry.axes.iter().all(|axis| axis.output == 1 && covers(axis))
}

impl Layers {
    fn launch_windows<Indices: Borrow<View>>(
        &self,
        (path, direction): (&'static str, Direction),
        out: &ViewMut,
        source: &View,
        geometry: &Geometry,
        indexed: Option<(&Indices, &Numbering)>,
    ) -> Result<()> {
        let (indices, by) = indexed.unzip();
        let views = &[&**out, source, indices.map_or(source, Indices::borrow)];
        let Geometry { rule, rank, outer, axes, inner } = *geometry;
        let (inputs, outputs) = (axes.map(|axis| axis.input), axes.map(|axis| axis.output));
        let (written, read) = if direction == Direction::Forward { (outputs, inputs) } else { (inputs, outputs) };
        let plane = |sizes: [usize; 3]| sizes.iter().product::<usize>() * inner;
        assert!(out.len() == outer * plane(written) && source.len() == outer * plane(read));
        assert!(indices.is_none_or(|indices| indices.borrow().len() == outer * plane(outputs)));

        let adjacent = vectors::width(views, inner).min(if by.is_some() { INDEXED_PLANES } else { PLANES });
        let width = if adjacent > 1 { adjacent } else { PLANES.min(1 << outer.trailing_zeros()) };
        let index32 = fit_32_bits(views.iter().copied())
            && axes.iter().all(|axis| largest_number(rule, axis) < INDEX32_LIMIT)
            && by.is_none_or(|by| by.bases.iter().fold(1usize, |all, &base| all.saturating_mul(base)) < INDEX32_LIMIT);
        let threads = out.len() / width;
        let argument = Stencil {
            out: PtrMut::to(out),
            source: Ptr::to(source),
            indices: Pointer::or_null(indices),
            threads,
            inner,
            written_plane: plane(written),
            read_plane: plane(read),
            vectors: (inner / adjacent).into(),
            written: written.map(FastDivmod::from),
            axes: axes.map(|axis| Axis::new(rule, axis)),
            by_tap: by.is_some_and(|by| by.by_tap).into(),
            first_index: by.map_or(0, |by| by.first),
            steps: by.map_or([0; 3], |by| by.steps),
        };
        let kernel = template!(MODULE, path, out.dtype(), index32, rule_type(geometry), rank, width, adjacent > 1);
        // SAFETY: the views have the geometry's sizes, and every rule stays within those.
        unsafe { self.gpu.launch(&kernel, [threads.div_ceil(THREADS), 1], &argument) }
    }
}

impl WindowKernels for Layers {
    fn interpolate(&self, direction: Direction, out: &ViewMut, source: &View, geometry: &Geometry) -> Result<()> {
        if direction == Direction::Backward || !is_whole(geometry) {
            let path =
                if direction == Direction::Forward { "Stencil::interpolate" } else { "Stencil::interpolate_backward" };
            return self.launch_windows::<View>((path, direction), out, source, geometry, None);
        }
        // A thread for each window would be too few.
        let (Geometry { rule, outer, inner, .. }, len) = (*geometry, source.len() / out.len());
        let how = Reduction::Sum { divisor: if rule == Rule::Sum { 1.0 } else { len as f64 } };
        self.gpu.reduce(how, out, None, &source.restride(&[outer, inner, len], &[len * inner, 1, inner])?, 2)
    }

    fn max_pool(
        &self,
        out: &ViewMut,
        indices: &ViewMut,
        input: &View,
        geometry: &Geometry,
        by: &Numbering,
    ) -> Result<()> {
        self.launch_windows(("Stencil::max_pool", Direction::Forward), out, input, geometry, Some((indices, by)))
    }

    fn max_pool_backward(
        &self,
        out: &ViewMut,
        indices: &View,
        gradient: &View,
        geometry: &Geometry,
        by: &Numbering,
    ) -> Result<()> {
        let kernel = ("Stencil::max_pool_backward", Direction::Backward);
        self.launch_windows(kernel, out, gradient, geometry, Some((indices, by)))
    }
}

#[test]
#[ignore = "needs NVRTC"]
fn kernels_compile() {
    use th::DType::{Double, Float, Half};
    use thnn::window::{fractional, neighbours, pooling, sampler};
    let variants = [
        ("Sliding<3, 2>", Float, true, 2usize, 4usize, true),
        ("Sliding<0, 0>", Half, false, 3, 8, false),
        ("Adaptive", Double, true, 2, 1, false),
        ("Linear", Half, true, 3, 8, true),
        ("Replicate", Double, false, 1, 2, true),
        ("Reflect", Float, true, 2, 2, false),
    ];
    let sources = |paths: [&'static str; 2], count: usize| {
        variants.into_iter().take(count).flat_map(move |(rule, dtype, index32, rank, width, adjacent)| {
            paths.map(|path| template!(MODULE, path, dtype, index32, rule, rank, width, adjacent).text(None, None))
        })
    };
    let interpolations = sources(["Stencil::interpolate", "Stencil::interpolate_backward"], variants.len());
    let formulas = [fractional::ALL, neighbours::ALL, pooling::ALL, sampler::ALL].concat();
    let formulas = formulas.into_iter().flat_map(thc::maths::map::sample_sources);
    thc::compiler::assert_compiles(
        interpolations.chain(sources(["Stencil::max_pool", "Stencil::max_pool_backward"], 3)).chain(formulas),
    );
}
