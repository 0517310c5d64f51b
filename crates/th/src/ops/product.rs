//! Vector and matrix products. All but `dot` are one batched matrix product under different views.

use super::formulas::CMUL;
use super::{Recorder, copy, mapped, sum};
use crate::exec::{Kernel, ReadSlot, Views, WriteSlot};
use crate::program::Program;
use crate::{Device, Layout, Result, Shape, Tensor, ensure};
use std::borrow::Cow;

/// Row-major or column-major, with the leading dimension.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixOrder {
    Rows(usize),
    Columns(usize),
}

impl MatrixOrder {
    /// For the last two dimensions, if BLAS can address them.
    #[inline]
    pub fn of(layout: &Layout) -> Option<Self> {
        let (&[rows, columns], &[down, across]) = (layout.sizes().last_chunk()?, layout.strides().last_chunk()?);
        let step = |lines: usize, between: usize, len: usize, within: usize| {
            let between = if lines == 1 { len } else { between };
            ((within == 1 || len == 1) && between >= len).then_some(between)
        };
        step(rows, down, columns, across).map(Self::Rows).or(step(columns, across, rows, down).map(Self::Columns))
    }
}

/// cuBLAS counts sizes and steps in 32 bits.
const LONGEST_ON_GPU: usize = 1 << 30;

struct Gemm {
    device: Device,
    out: WriteSlot,
    beta: f64,
    alpha: f64,
    a: ReadSlot,
    b: ReadSlot,
}

impl Kernel for Gemm {
    fn launch(&self, views: &Views) -> Result<()> {
        self.device.gemm(&views[self.out], self.beta, self.alpha, &views[self.a], &views[self.b])
    }

    fn takes_epilogue(&self) -> bool {
        self.beta == 0.0
    }

    fn launch_fused(&self, views: &Views, epilogue: &Program) -> Result<bool> {
        self.device.gemm_fused(self.alpha, &views[self.a], &views[self.b], epilogue)
    }
}

/// [`gemm`], in two parts along the longest of its four sizes.
fn gemm_by_halves(out: &Tensor, beta: f64, alpha: f64, a: &Tensor, b: &Tensor) -> Result<()> {
    // Each size, with the dimension that it is in `out`, `a` and `b`.
    let sizes = [
        (a.sizes()[0], [Some(0), Some(0), Some(0)]),
        (a.sizes()[1], [Some(1), Some(1), None]),
        (b.sizes()[2], [Some(2), None, Some(2)]),
        (a.sizes()[2], [None, Some(2), Some(1)]),
    ];
    let (size, dims) = sizes.into_iter().fold(sizes[0], std::cmp::max);
    [(0, size / 2), (size / 2, size - size / 2)].into_iter().try_for_each(|(start, len)| {
        let part = |x: &Tensor, dim: Option<usize>| dim.map_or(Ok(x.clone()), |dim| x.narrow(dim, start, len));
        let beta = if start > 0 && dims[0].is_none() { 1.0 } else { beta };
        gemm(&part(out, dims[0])?, beta, alpha, &part(a, dims[1])?, &part(b, dims[2])?)
    })
}

/// `[batch, rows, columns]` of a batch of matrices, or of a lone one.
pub(crate) fn batch_sizes(x: &Layout) -> Option<[usize; 3]> {
    match *x.sizes() {
        [rows, columns] => Some([1, rows, columns]),
        [batch, rows, columns] => Some([batch, rows, columns]),
        _ => None,
    }
}

/// `out = beta * out + alpha * a * b` over batches of matrices that have their sizes already.
pub fn gemm(out: &Tensor, beta: f64, alpha: f64, a: &Tensor, b: &Tensor) -> Result<()> {
    let fits = matches!((out.sizes(), a.sizes(), b.sizes()), (&[h, m, n], &[i, rows, k], &[j, inner, columns])
        if (h, h, m, n, k) == (i, j, rows, columns, inner));
    ensure!(fits, "size mismatch, cannot multiply {} by {} into {}", a.shape(), b.shape(), out.shape());
    multiply(out.device_with([a, b])?, out, beta, alpha, &*a.apart_from(out)?, &*b.apart_from(out)?)
}

/// [`gemm`], once sizes and devices agree and no factor overlaps the result. On the host they may be lone matrices.
fn multiply(device: Device, out: &Tensor, beta: f64, alpha: f64, a: &Tensor, b: &Tensor) -> Result<()> {
    ensure!(a.kind() == out.kind() && b.kind() == out.kind(), "expected every tensor to be a {}Tensor", out.kind());
    let longest = if out.kind().cuda { LONGEST_ON_GPU } else { usize::MAX };
    if [a, b].iter().any(|factor| factor.sizes().iter().any(|&size| size > longest)) {
        return gemm_by_halves(out, beta, alpha, a, b);
    }
    let unfit = |x: &Tensor| {
        MatrixOrder::of(x).is_none_or(|(MatrixOrder::Rows(step) | MatrixOrder::Columns(step))| step > longest)
    };
    if unfit(a) {
        return multiply(device, out, beta, alpha, &a.duplicate()?, b);
    }
    if unfit(b) {
        return multiply(device, out, beta, alpha, a, &b.duplicate()?);
    }
    if unfit(out) || out.rank() == 3 && out.sizes()[0] > 1 && out.may_repeat() {
        let target = out.duplicate()?;
        return multiply(device, &target, beta, alpha, a, b).and_then(|()| copy(out, &target));
    }
    if !out.kind().cuda {
        return device.gemm(&out.write()?, beta, alpha, &a.read()?, &b.read()?);
    }
    device.check_gemm(out.dtype(), [out.sizes()[0], out.sizes()[1], out.sizes()[2], a.sizes()[2]])?;
    let (mut op, multiplies) = (Recorder::new(device), out.len().saturating_mul(a.sizes()[2]));
    let (a, b) = (op.read(a)?, op.read(b)?);
    let out = if beta == 0.0 { op.overwrite(out) } else { op.update(out) }?;
    op.run(multiplies, Gemm { device, out, beta, alpha, a, b })
}

#[derive(Clone, Copy)]
pub enum Product {
    MatrixVector,
    MatrixMatrix,
    Outer,
    Batched,
    /// The sum of a batch of matrix products.
    BatchSum,
}

/// The term `beta * start` that a product is added to.
pub type Addend<'a> = Option<(f64, &'a Tensor)>;

impl Product {
    /// The dimensions that the result and each factor lack, to be `[batch, rows, columns]`.
    fn missing(self) -> [&'static [usize]; 3] {
        match self {
            Self::MatrixVector => [&[0, 2], &[0], &[0, 2]],
            Self::MatrixMatrix => [&[0], &[0], &[0]],
            Self::Outer => [&[0], &[0, 2], &[0, 1]],
            Self::Batched => [&[], &[], &[]],
            Self::BatchSum => [&[0], &[], &[]],
        }
    }

    /// With the dimensions that it lacks. The host takes matrices as they are, which spares a small product some time.
    #[inline(always)]
    fn operand<'a>(self, x: &'a Tensor, missing: &[usize]) -> Cow<'a, Tensor> {
        match self {
            Self::MatrixMatrix if !x.kind().cuda => Cow::Borrowed(x),
            _ => Cow::Owned(x.with_units(missing)),
        }
    }

    /// `out = addend + alpha * a * b`.
    pub fn run(self, out: &mut Tensor, addend: Addend, alpha: f64, a: &Tensor, b: &Tensor) -> Result<()> {
        let [in_out, in_a, in_b] = self.missing();
        let ranks = (3 - in_a.len(), 3 - in_b.len());
        let (shape_a, shape_b) = (a.shape(), b.shape());
        ensure!(
            (a.rank(), b.rank()) == ranks,
            "expected a {}D and a {}D tensor, got {shape_a} and {shape_b}",
            ranks.0,
            ranks.1
        );
        let (left, right) = (self.operand(a, in_a), self.operand(b, in_b));
        let [l, r] = [&left, &right].map(|factor| batch_sizes(factor).expect("ranks were checked"));
        ensure!(
            (l[0], l[2]) == (r[0], r[1]),
            "size mismatch, expected inner sizes to agree, got {shape_a} and {shape_b}"
        );
        let sizes: &[usize] = match self {
            Self::MatrixVector => &[l[1]],
            Self::Batched => &[l[0], l[1], r[2]],
            _ => &[l[1], r[2]],
        };
        if let Some((_, start)) = addend {
            ensure!(
                start.has_sizes(sizes),
                "size mismatch, cannot add {} to a {} product",
                start.shape(),
                Shape(sizes)
            );
        }
        let device = a.device_with([b])?;
        out.resize_on(device, sizes)?;
        let (left, right) = (left.apart_from(out)?, right.apart_from(out)?);
        let mut beta = 0.0;
        if let Some((scale, start)) = addend.filter(|addend| addend.0 != 0.0) {
            copy(out, start)?;
            beta = scale;
        }
        let out = &*self.operand(out, in_out);
        if let (Self::BatchSum, &[batch, m, k]) = (self, left.sizes()) {
            // The matrices of one factor side by side, times those of the other in a stack.
            let wide = left.transpose(0, 1)?.contiguous()?.view(&[1, m, batch * k])?;
            return gemm(out, beta, alpha, &wide, &right.contiguous()?.view(&[1, batch * k, out.sizes()[2]])?);
        }
        multiply(device, out, beta, alpha, &left, &right)
    }
}

pub fn dot(a: &Tensor, b: &Tensor) -> Result<f64> {
    // A pass of its own costs less than the products' trip through memory.
    if a.pairs_with(b).is_ok() && [a, b].iter().all(|x| !x.is_empty() && !x.kind().cuda && x.is_contiguous()) {
        return crate::cpu::dot(&a.read()?, &b.read()?);
    }
    sum(&mapped(&CMUL, &[&a.widened()?, &b.widened()?], &[])?)
}
