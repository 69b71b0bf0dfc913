//! Householder reflections `I - tau v vᴴ`, with LAPACK's signs and storage: `v` starts with an implied
//! 1 on the diagonal, and continues below it.

use std::cmp::Ordering;

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par, c64};

use crate::Result;
use crate::matrix::{Matrix, Scalar, column, column_mut, dot, subtract, vectorized};
use crate::range::{is_safe, norm, normalize};

/// Up to this many columns, reflections are applied one by one.
const PANEL: usize = 16;
/// The most reflections that are applied as one.
const BLOCK: usize = 48;

pub fn geqrf<T: Scalar>(mut a: MatMut<T>, tau: &mut [T]) -> Result<()> {
    let width = if a.ncols() > 4 * BLOCK { BLOCK } else { PANEL };
    if a.ncols() <= width {
        (0..tau.len()).for_each(|j| tau[j] = eliminate(a.rb_mut().get_mut(j.., j..)));
        return Ok(());
    }
    for (index, tau) in tau.chunks_mut(width).enumerate() {
        let j = index * width;
        let (mut panel, rest) = a.rb_mut().get_mut(j.., j..).split_at_col_mut(tau.len());
        geqrf(panel.rb_mut(), tau)?;
        reflect_block(panel.rb(), tau, rest, true)?;
    }
    Ok(())
}

/// Columns whose entry in `order` is not 0 go first. The others follow by the norm of what is left of
/// them. `order` returns each column's first position, from 1.
pub fn geqp3<T: Scalar>(mut a: MatMut<T>, order: &mut [i32], tau: &mut [T]) {
    let mut fixed = 0;
    for j in 0..order.len() {
        if std::mem::replace(&mut order[j], j as i32 + 1) != 0 {
            faer::perm::swap_cols_idx(a.rb_mut(), fixed, j);
            order.swap(fixed, j);
            fixed += 1;
        }
    }
    for (j, tau) in tau.iter_mut().enumerate() {
        if j >= fixed {
            let norms = (j..order.len()).rev().map(|k| (k, norm(&column(a.rb(), k)[j..])));
            let largest = norms.max_by(|x, y| x.1.total_cmp(&y.1)).map_or(j, |(k, _)| k);
            faer::perm::swap_cols_idx(a.rb_mut(), j, largest);
            order.swap(j, largest);
        }
        *tau = eliminate(a.rb_mut().get_mut(j.., j..));
    }
}

/// Replaces the reflections with the first columns of their product.
pub fn orgqr<T: Scalar>(mut a: MatMut<T>, tau: &[T]) -> Result<()> {
    let v = Matrix::from_fn(a.nrows(), tau.len(), |i, j| a[(i, j)])?;
    a.fill(T::ZERO);
    a.rb_mut().diagonal_mut().fill(T::ONE);
    for (j, tau) in blocks(tau).rev() {
        reflect_block(v.view().get(j.., j..), tau, a.rb_mut().get_mut(j.., j..), false)?;
    }
    Ok(())
}

/// Multiplies `c` by the product of the reflections, or by its adjoint.
pub fn ormqr<T: Scalar>(
    v: MatRef<T>,
    tau: &[T],
    mut c: MatMut<T>,
    left: bool,
    adjoint: bool,
) -> Result<()> {
    if !left {
        let mut turned = Matrix::from_fn(c.ncols(), c.nrows(), |i, j| c[(j, i)].conjugate())?;
        ormqr(v, tau, turned.view_mut(), true, !adjoint)?;
        c.copy_from(turned.view().adjoint());
        return Ok(());
    }
    let apply =
        |(j, tau)| reflect_block(v.get(j.., j..), tau, c.rb_mut().get_mut(j.., ..), adjoint);
    if adjoint { blocks(tau).try_for_each(apply) } else { blocks(tau).rev().try_for_each(apply) }
}

fn blocks<T>(tau: &[T]) -> impl DoubleEndedIterator<Item = (usize, &[T])> {
    let width = if tau.len() > 4 * BLOCK { BLOCK } else { PANEL };
    tau.chunks(width).enumerate().map(move |(index, tau)| (index * width, tau))
}

/// Reflects `a` so that its first column is real on the diagonal and zero below. Returns `tau`.
pub fn eliminate<T: Scalar>(a: MatMut<T>) -> T {
    let (mut first, rest) = a.split_at_col_mut(1);
    let measure = |x: &[T]| (x[0].widen(), norm(&x[1..]));
    let (mut alpha, mut below) = measure(column(first.rb(), 0));
    if below == 0.0 && alpha.im == 0.0 {
        return T::ZERO;
    }
    // The reflection does not depend on the column's scale.
    let mut unit = 1.0;
    if !is_safe::<T>(alpha.l1_norm() + below) {
        unit = normalize(first.rb_mut(), 0).unwrap_or(1.0);
        (alpha, below) = measure(column(first.rb(), 0));
    }
    let (head, tail) = column_mut(first, 0).split_first_mut().expect("it has a row");
    let beta = -T::narrow(alpha).magnitude().hypot(below).copysign(alpha.re);
    let scale = (alpha - beta).reciprocal();
    tail.iter_mut().for_each(|value| *value = T::narrow(value.widen() * scale));
    *head = T::of(beta * unit);
    let tau = T::narrow(c64::ONE - alpha / beta);
    reflect(tail, tau.conjugate(), rest);
    tau
}

fn reflect<T: Scalar>(v: &[T], tau: T, mut c: MatMut<T>) {
    if tau == T::ZERO {
        return;
    }
    vectorized(
        #[inline(always)]
        || {
            for j in 0..c.ncols() {
                let (head, tail) =
                    column_mut(c.rb_mut(), j).split_first_mut().expect("it has a row");
                let factor = tau * (*head + dot(v, tail));
                *head -= factor;
                subtract(tail, factor, v);
            }
        },
    )
}

/// Applies `tau.len()` reflections at once, as `I - V T Vᴴ` with a triangular `T`.
fn reflect_block<T: Scalar>(
    v: MatRef<T>,
    tau: &[T],
    mut c: MatMut<T>,
    adjoint: bool,
) -> Result<()> {
    let count = tau.len();
    if c.ncols() <= PANEL {
        for step in 0..count {
            let j = if adjoint { step } else { count - 1 - step };
            let tau = if adjoint { tau[j].conjugate() } else { tau[j] };
            reflect(&column(v, j)[j + 1..], tau, c.rb_mut().get_mut(j.., ..));
        }
        return Ok(());
    }
    let v = Matrix::from_fn(v.nrows(), count, |i, j| match i.cmp(&j) {
        Ordering::Less => T::ZERO,
        Ordering::Equal => T::ONE,
        Ordering::Greater => v[(i, j)],
    })?;
    let v = v.view();
    let (mut dots, mut t) = (Matrix::zeros(count, count)?, Matrix::zeros(count, count)?);
    matmul(dots.view_mut(), Accum::Replace, v.adjoint(), v, T::ONE, Par::Seq);
    for j in 0..count {
        let (done, current) = t.split_at_mut(j * count);
        for k in 0..j {
            subtract(current, tau[j] * dots[j * count + k], &done[k * count..][..=k]);
        }
        current[j] = tau[j];
    }
    let (mut w, mut tw) = (Matrix::zeros(count, c.ncols())?, Matrix::zeros(count, c.ncols())?);
    matmul(w.view_mut(), Accum::Replace, v.adjoint(), c.rb(), T::ONE, Par::Seq);
    if adjoint {
        matmul(tw.view_mut(), Accum::Replace, t.view().adjoint(), w.view(), T::ONE, Par::Seq);
    } else {
        matmul(tw.view_mut(), Accum::Replace, t.view(), w.view(), T::ONE, Par::Seq);
    }
    matmul(c, Accum::Add, v, tw.view(), -T::ONE, Par::Seq);
    Ok(())
}
