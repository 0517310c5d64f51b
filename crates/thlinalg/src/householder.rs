//! QR factorisation by reflections, and least squares.
//!
//! Scripts see the packed form, so it has to be LAPACK's; faer's own drops the columns that it finds dependent.

use crate::solve::check_diagonal;
use crate::{Matrix, Result};
use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef};

/// Reflections that are applied together, as matrix products.
const PANEL: usize = 32;

/// `Q = H₁ H₂ …`, where `Hⱼ = I - scales[j] v vᵀ`. Column `j` of `packed` holds the part of `v` below
/// its leading 1; the rest of `packed` holds `R`. There are no more scales than rows or columns.
pub struct Reflections {
    pub packed: Matrix,
    pub scales: Vec<f64>,
}

impl Reflections {
    pub fn of(a: &Matrix) -> Self {
        let (mut packed, mut scales) = (a.clone(), vec![0.0; a.nrows().min(a.ncols())]);
        factor(packed.as_mut(), &mut scales);
        Self { packed, scales }
    }

    /// `Q b`, or `Qᵀ b`.
    pub fn times(&self, mut b: Matrix, transposed: bool) -> Matrix {
        let mut panels: Vec<_> = (0..).step_by(PANEL).zip(self.scales.chunks(PANEL)).collect();
        if !transposed {
            panels.reverse();
        }
        for (start, scales) in panels {
            reflect(self.packed.get(start.., start..), scales, b.get_mut(start.., ..), transposed);
        }
        b
    }

    /// A column of `Q` for each reflection.
    pub fn q(&self) -> Matrix {
        self.times(Matrix::identity(self.packed.nrows(), self.scales.len()), false)
    }

    pub fn r(&self) -> Matrix {
        Matrix::from_fn(self.scales.len(), self.packed.ncols(), |i, j| if i <= j { self.packed[(i, j)] } else { 0.0 })
    }
}

/// Factors a column for each scale, and reflects the columns after those.
fn factor(mut a: MatMut<f64>, scales: &mut [f64]) {
    let width = if scales.len() > PANEL { PANEL } else { scales.len().div_ceil(2) };
    for (start, scales) in (0..).step_by(width).zip(scales.chunks_mut(width)) {
        let (mut panel, rest) = a.rb_mut().get_mut(start.., start..).split_at_col_mut(scales.len());
        match scales {
            [scale] => *scale = annihilate(panel.rb_mut()),
            _ => factor(panel.rb_mut(), scales),
        }
        reflect(panel.rb(), scales, rest, true);
    }
}

/// Packs into a column the reflection that clears all but its first element, and returns its scale.
fn annihilate(mut column: MatMut<f64>) -> f64 {
    let (head, tail) = (column[(0, 0)], column.rb().get(1.., 0).norm_l2());
    if tail == 0.0 {
        return 0.0;
    }
    let image = -head.hypot(tail).copysign(head);
    column.rb_mut().col_mut(0).iter_mut().for_each(|x| *x /= head - image);
    column[(0, 0)] = image;
    (image - head) / image
}

/// Multiplies `b` by a panel of reflections, or by its transpose, written as `I - V T Vᵀ` with `T` upper triangular.
fn reflect(packed: MatRef<f64>, scales: &[f64], b: MatMut<f64>, transposed: bool) {
    let count = scales.len();
    let v = Matrix::from_fn(packed.nrows(), count, |i, j| if i > j { packed[(i, j)] } else { f64::from(i == j) });
    let overlaps = v.transpose() * &v;
    let mut t = Matrix::zeros(count, count);
    for (j, &scale) in scales.iter().enumerate() {
        t[(j, j)] = scale;
        for i in 0..j {
            t[(i, j)] = -scale * (i..j).map(|k| t[(i, k)] * overlaps[(k, j)]).sum::<f64>();
        }
    }
    let weights = if transposed { t.transpose() } else { t.as_ref() } * (v.transpose() * b.rb());
    matmul(b, Accum::Add, &v, &weights, -1.0, faer::get_global_parallelism());
}

/// The `x` that brings `a x` nearest to `b`, or the shortest that meets it, and the packed factors of `a`.
pub fn least_squares(a: &Matrix, b: &Matrix) -> Result<(Matrix, Matrix)> {
    let (m, n) = a.shape();
    if m >= n {
        let qr = Reflections::of(a);
        check_diagonal(qr.packed.get(..n, ..))?;
        let mut x = qr.times(b.clone(), true).get(..n, ..).to_owned();
        qr.packed.get(..n, ..).solve_upper_triangular_in_place(&mut x);
        return Ok((x, qr.packed));
    }
    let qr = Reflections::of(&a.transpose().to_owned());
    check_diagonal(qr.packed.get(..m, ..))?;
    let mut x = Matrix::from_fn(n, b.ncols(), |i, j| if i < m { b[(i, j)] } else { 0.0 });
    qr.packed.get(..m, ..).transpose().solve_lower_triangular_in_place(x.get_mut(..m, ..));
    Ok((qr.times(x, false), qr.packed.transpose().to_owned()))
}
