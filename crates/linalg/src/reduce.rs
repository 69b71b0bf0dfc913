//! Reductions to Hessenberg and to tridiagonal form, `Qᴴ a Q`. The reflections that make up `Q` are
//! stored as in `qr`, one row lower.

use std::array::from_fn;
use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, ColRef, MatMut, MatRef, Par};

use crate::Result;
use crate::hermitian::lower_triangle;
use crate::matrix::{Matrix, Scalar, column, column_mut, dot, narrow, subtract, vectorized};
use crate::qr::eliminate;
use crate::range::normalize;

/// How many reflections are applied as one, while there are more than `PLAIN` rows left.
const BLOCK: usize = 24;
const PLAIN: usize = 48;

/// `a` is upper triangular outside the rows and columns of `block`.
pub fn gehrd<T: Scalar>(mut a: MatMut<T>, tau: &mut [T], block: Range<usize>) -> Result<()> {
    let scale = normalize(a.rb_mut(), T::HIGH).unwrap_or(1.0);
    hessenberg(a.rb_mut(), tau, block.clone())?;
    for j in 0..a.ncols() {
        let reflection = if block.contains(&j) { j + 2..block.end } else { 0..0 };
        for (i, value) in column_mut(a.rb_mut(), j).iter_mut().enumerate() {
            *value = value.times(if reflection.contains(&i) { 1.0 } else { scale });
        }
    }
    Ok(())
}

/// As `gehrd`, for entries that are far from overflow.
pub fn hessenberg<T: Scalar>(a: MatMut<T>, tau: &mut [T], block: Range<usize>) -> Result<()> {
    let (mut a, mut start) = (a.get_mut(..block.end, ..), block.start);
    tau.fill(T::ZERO);
    while start + PLAIN < block.end {
        reduce_panel(a.rb_mut(), &mut tau[start..][..BLOCK], start)?;
        start += BLOCK;
    }
    let mut image = Matrix::zeros(block.end, 1)?;
    for j in start + 1..block.end {
        tau[j - 1] = eliminate(a.rb_mut().get_mut(j.., j - 1..));
        let (done, mut rest) = a.rb_mut().split_at_col_mut(j);
        let (tail, tau) = (&column(done.rb(), j - 1)[j + 1..], tau[j - 1]);
        let v = || std::iter::once(T::ONE).chain(tail.iter().copied()).enumerate();
        image.fill(T::ZERO);
        vectorized(
            #[inline(always)]
            || {
                for (k, v) in v() {
                    subtract(&mut image, -(tau * v), column(rest.rb(), k));
                }
                for (k, v) in v() {
                    subtract(column_mut(rest.rb_mut(), k), v.conjugate(), &image);
                }
            },
        );
    }
    Ok(())
}

/// Reduces `tau.len()` columns from `start` on. Their `Q` is `I - U Vᴴ`, and `Y` is `a U`.
fn reduce_panel<T: Scalar>(a: MatMut<T>, tau: &mut [T], start: usize) -> Result<()> {
    let (top, mut a) = a.get_mut(.., start..).split_at_row_mut(start + 1);
    let (m, width, one) = (a.nrows(), tau.len(), T::ONE);
    let panel = || Matrix::<T>::zeros(m, width);
    let (mut v, mut u, mut y) = (panel()?, panel()?, panel()?);
    let mut w = Matrix::zeros(width, a.ncols().max(top.nrows()))?;
    let (mut v, mut u, mut y, mut w) = (v.view_mut(), u.view_mut(), y.view_mut(), w.view_mut());
    // Applies the first `count` reflections from both sides to some columns.
    let update = |mut x: MatMut<T>, count: usize, [v, u, y]: [MatRef<T>; 3], w: MatMut<T>| {
        let [v, u, y] = [v, u, y].map(|part| part.get(.., ..count));
        let (inner, mut w) = (x.ncols().min(m + 1 - count), w.get_mut(..count, ..x.ncols()));
        let rows = v.subrows(count - 1, inner).adjoint();
        matmul(x.rb_mut().get_mut(.., ..inner), Accum::Add, y, rows, -one, Par::Seq);
        matmul(w.rb_mut(), Accum::Replace, u.adjoint(), x.rb(), one, Par::Seq);
        matmul(x, Accum::Add, v, w.rb(), -one, Par::Seq);
    };
    for (j, tau) in tau.iter_mut().enumerate() {
        if j > 0 {
            update(a.rb_mut().subcols_mut(j, 1), j, [v.rb(), u.rb(), y.rb()], w.rb_mut());
        }
        *tau = eliminate(a.rb_mut().get_mut(j.., j..j + 1));
        v[(j, j)] = one;
        column_mut(v.rb_mut(), j)[j + 1..].copy_from_slice(&column(a.rb(), j)[j + 1..]);
        let (new, mut dots) = (v.rb().get(j.., j..j + 1), w.rb_mut().get_mut(..j, ..1));
        matmul(dots.rb_mut(), Accum::Replace, v.rb().get(j.., ..j).adjoint(), new, one, Par::Seq);
        let rest = a.rb().get(.., j + 1..m + 1);
        matmul(y.rb_mut().subcols_mut(j, 1), Accum::Replace, rest, new, *tau, Par::Seq);
        subtract(column_mut(u.rb_mut(), j), -*tau, column(v.rb(), j));
        for part in [u.rb_mut(), y.rb_mut()] {
            let (earlier, next) = part.get_mut(.., ..j + 1).split_at_col_mut(j);
            matmul(next, Accum::Add, earlier.rb(), dots.rb(), -*tau, Par::Seq);
        }
    }
    update(a.get_mut(.., width..), width, [v.rb(), u.rb(), y.rb()], w.rb_mut());
    let (top, mut image) = (top.get_mut(.., 1..m + 1), w.get_mut(.., ..start + 1).transpose_mut());
    matmul(image.rb_mut(), Accum::Replace, top.rb(), u.rb(), one, Par::Seq);
    matmul(top, Accum::Add, image.rb(), v.rb().adjoint(), -one, Par::Seq);
    Ok(())
}

/// Reads and writes one triangle of a Hermitian `a`. The upper one is reduced from its far corner.
pub fn sytrd<T: Scalar>(
    a: MatMut<T>,
    diagonal: &mut [T::Part],
    beside: &mut [T::Part],
    tau: &mut [T],
    lower: bool,
) -> Result<()> {
    let (n, mut a) = (a.nrows(), if lower { a } else { a.reverse_rows_and_cols_mut() });
    let mut triangle = lower_triangle(a.rb())?;
    let scale = normalize(triangle.view_mut(), T::HIGH).unwrap_or(1.0);
    let mut vectors = Matrix::zeros(n, 2)?;
    let [v, w] = vectors.two_columns(0, 1);
    for (j, tau) in tau.iter_mut().enumerate() {
        let (mut first, rest) = triangle.view_mut().get_mut(j + 1.., j..).split_at_col_mut(1);
        *tau = eliminate(first.rb_mut());
        let (v, w) = (&mut v[j + 1..], &mut w[j + 1..]);
        v.copy_from_slice(column(first.rb(), 0));
        v[0] = T::ONE;
        if *tau != T::ZERO {
            vectorized(
                #[inline(always)]
                || reflect_hermitian(rest, v, *tau, w),
            );
        }
    }
    for j in 0..n {
        let entries = &mut triangle[j * n..][j..n];
        entries.iter_mut().take(2).for_each(|value| *value = T::of(value.widen().re * scale));
        a.rb_mut().col_mut(j).get_mut(j..).copy_from(ColRef::from_slice(entries));
    }
    narrow(diagonal, (0..n).map(|j| a[(j, j)].widen()));
    narrow(beside, (1..n).map(|j| a[(j, j - 1)].widen()));
    if !lower {
        diagonal.reverse();
        beside.reverse();
        tau.reverse();
    }
    Ok(())
}

/// Returns `aᴴ v`, and adds `factor * a` to `w`.
#[inline(always)]
fn dot_and_add<T: Scalar>(a: &[T], v: &[T], factor: T, w: &mut [T]) -> T {
    const LANES: usize = 8;
    let (mut sum, mut done) = (T::ZERO, 0);
    if a.len() >= LANES && !T::IS_REAL {
        subtract(w, -factor, a);
        return dot(a, v);
    } else if a.len() >= LANES {
        let mut sums = [T::ZERO; LANES];
        let chunks = a.as_chunks::<LANES>().0.iter().zip(v.as_chunks::<LANES>().0);
        for ((&a, &v), w) in chunks.zip(w.as_chunks_mut::<LANES>().0) {
            sums = from_fn(|k| sums[k] + a[k] * v[k]);
            *w = from_fn(|k| w[k] + factor * a[k]);
        }
        sum = sums.into_iter().fold(sum, |sum, part| sum + part);
        done = a.len() / LANES * LANES;
    }
    for ((&a, &v), w) in a[done..].iter().zip(&v[done..]).zip(&mut w[done..]) {
        sum += a.conjugate() * v;
        *w += factor * a;
    }
    sum
}

/// Reflects a lower triangle from both sides, which takes `v wᴴ + w vᴴ` from it.
#[inline(always)]
fn reflect_hermitian<T: Scalar>(mut a: MatMut<T>, v: &[T], tau: T, w: &mut [T]) {
    w.fill(T::ZERO);
    for j in 0..v.len() {
        let (head, tail) = column(a.rb(), j)[j..].split_first().expect("it has a diagonal");
        let sum = dot_and_add(tail, &v[j + 1..], tau * v[j], &mut w[j + 1..]);
        w[j] += tau * (v[j].times(head.widen().re) + sum);
    }
    subtract(w, (tau * dot(w, v)).times(0.5), v);
    for j in 0..v.len() {
        let (x, y) = (w[j].conjugate(), v[j].conjugate());
        // Nothing reads above the diagonal, and whole vectors are quicker than a remainder.
        let from = v.len().saturating_sub((v.len() - j).next_multiple_of(8));
        let (v, w) = (&v[from..], &w[from..]);
        for ((value, &v), &w) in column_mut(a.rb_mut(), j)[from..].iter_mut().zip(v).zip(w) {
            *value -= v * x + w * y;
        }
    }
}
