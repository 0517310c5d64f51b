//! QR factorisation by reflections, and least squares.
//!
//! Scripts see the packed form, so it has to be LAPACK's; faer's own drops the columns that it finds dependent.

use crate::solve::check_diagonal;
use crate::{Matrix, Real, Result};
use faer::linalg::matmul::{dot::inner_prod, matmul};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, ColMut, Conj, MatMut, MatRef, get_global_parallelism, unzip, zip};

/// Reflections that are applied together, as matrix products, and the most that are made one by one.
const PANEL: usize = 32;
const FEW: usize = 8;

/// `Q = H₁ H₂ …`, where `Hⱼ = I - scales[j] v vᵀ`. Column `j` of `packed` holds the part of `v` below
/// its leading 1; the rest of `packed` holds `R`. There are no more scales than rows or columns.
pub struct Reflections<T> {
    pub packed: Matrix<T>,
    pub scales: Vec<T>,
}

pub fn geqrf<T: Real>(mut packed: Matrix<T>) -> Reflections<T> {
    let mut scales = vec![T::nearest(0.0); packed.nrows().min(packed.ncols())];
    factor(packed.as_mut(), &mut scales, PANEL);
    Reflections { packed, scales }
}

/// `Q b`, or `Qᵀ b`.
pub fn ormqr<T: Real>(qr: &Reflections<T>, mut b: Matrix<T>, transposed: bool) -> Matrix<T> {
    let mut panels: Vec<_> = (0..).step_by(PANEL).zip(qr.scales.chunks(PANEL)).collect();
    if !transposed {
        panels.reverse();
    }
    for (start, scales) in panels {
        reflect(qr.packed.get(start.., start..), scales, b.get_mut(start.., ..), transposed);
    }
    b
}

/// A column of `Q` for each reflection. A panel changes none of the identity's columns before its own.
pub fn orgqr<T: Real>(qr: &Reflections<T>) -> Matrix<T> {
    let mut q = Matrix::identity(qr.packed.nrows(), qr.scales.len());
    for (start, scales) in qr.scales.chunks(PANEL).enumerate().map(|(index, scales)| (index * PANEL, scales)).rev() {
        reflect(qr.packed.get(start.., start..), scales, q.get_mut(start.., start..), false);
    }
    q
}

/// Factors a column for each scale, `width` at a time, and reflects the columns after those.
fn factor<T: Real>(mut a: MatMut<T>, scales: &mut [T], width: usize) {
    for (start, scales) in (0..).step_by(width).zip(scales.chunks_mut(width)) {
        let (mut panel, rest) = a.rb_mut().get_mut(start.., start..).split_at_col_mut(scales.len());
        if width > FEW {
            factor(panel.rb_mut(), scales, FEW)
        } else {
            one_by_one(panel.rb_mut(), scales)
        }
        if rest.ncols() > 0 {
            reflect(panel.rb(), scales, rest, true);
        }
    }
}

fn one_by_one<T: Real>(mut panel: MatMut<T>, scales: &mut [T]) {
    for (j, scale) in scales.iter_mut().enumerate() {
        let (column, rest) = panel.rb_mut().get_mut(j.., j..).split_at_col_mut(1);
        let mut v = column.col_mut(0);
        let (own, image) = annihilate(v.rb_mut());
        for other in rest.col_iter_mut() {
            let weight = own * inner_prod(v.rb().transpose(), Conj::No, other.rb(), Conj::No);
            zip!(other, v.rb()).for_each(|unzip!(x, v)| *x -= weight * *v);
        }
        (*scale, v[0]) = (own, image);
    }
}

/// Replaces a column by the `v` that clears all but its first element. Returns the scale, and what that element becomes.
fn annihilate<T: Real>(mut column: ColMut<T>) -> (T, T) {
    let (head, tail): (f64, f64) = (column[0].into(), column.rb().get(1..).norm_l2().into());
    let image = if tail == 0.0 { head } else { -head.hypot(tail).copysign(head) };
    if tail != 0.0 {
        let divisor = T::nearest(head - image);
        zip!(column.rb_mut()).for_each(|unzip!(x)| *x /= divisor);
    }
    column[0] = T::nearest(1.0);
    (T::nearest(if tail == 0.0 { 0.0 } else { (image - head) / image }), T::nearest(image))
}

/// Multiplies `b` by a panel of reflections, or by its transpose, written as `I - V T Vᵀ` with `T` upper triangular.
fn reflect<T: Real>(packed: MatRef<T>, scales: &[T], b: MatMut<T>, transposed: bool) {
    let (count, [zero, one]) = (scales.len(), [0.0, 1.0].map(T::nearest));
    let mut v = packed.get(.., ..count).to_owned();
    for j in 0..count {
        v.col_as_slice_mut(j)[..j].fill(zero);
        v[(j, j)] = one;
    }
    // faer is much faster where the left factor's columns are contiguous.
    let v_transposed = v.transpose().to_owned();
    let (overlaps, mut t) = (&v_transposed * &v, Matrix::<T>::zeros(count, count));
    for (j, &scale) in scales.iter().enumerate() {
        let mut column = [zero; PANEL];
        for k in 0..j {
            let weight = scale * overlaps[(k, j)];
            column.iter_mut().zip(t.col_as_slice(k)).for_each(|(x, &t)| *x -= weight * t);
        }
        column[j] = scale;
        t.col_as_slice_mut(j).copy_from_slice(&column[..count]);
    }
    let weights = if transposed { t.transpose().to_owned() } else { t } * (v_transposed * b.rb());
    matmul(b, Accum::Add, &v, &weights, -one, get_global_parallelism());
}

/// The `x` that brings `a x` nearest to `b`, or the shortest that meets it, and the packed factors of `a`.
pub fn least_squares<T: Real>(a: Matrix<T>, b: Matrix<T>) -> Result<[Matrix<T>; 2]> {
    let (m, n) = a.shape();
    if m >= n {
        let qr = geqrf(a);
        check_diagonal(qr.packed.get(..n, ..))?;
        let mut x = ormqr(&qr, b, true).get(..n, ..).to_owned();
        qr.packed.get(..n, ..).solve_upper_triangular_in_place(&mut x);
        return Ok([x, qr.packed]);
    }
    let qr = geqrf(a.transpose().to_owned());
    check_diagonal(qr.packed.get(..m, ..))?;
    let mut x = Matrix::from_fn(n, b.ncols(), |i, j| if i < m { b[(i, j)] } else { T::nearest(0.0) });
    qr.packed.get(..m, ..).transpose().solve_lower_triangular_in_place(x.get_mut(..m, ..));
    Ok([ormqr(&qr, x, false), qr.packed.transpose().to_owned()])
}
