//! Gaussian elimination with partial pivoting.

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, Par};

use crate::Result;
use crate::matrix::{Matrix, Scalar, column_mut, subtract, vectorized};
use crate::range::{divide, is_safe};
use crate::triangular::trsm;

/// Up to this many columns, plain loops beat matrix products.
const PANEL: usize = 16;

/// Returns the position, from 1, of the first pivot that is zero, or else 0.
pub fn getrf<T: Scalar>(mut a: MatMut<T>, pivots: &mut [i32]) -> i32 {
    factor(a.rb_mut(), pivots);
    pivots.iter_mut().for_each(|row| *row += 1);
    (0..pivots.len()).position(|j| a[(j, j)] == T::ZERO).map_or(0, |j| j as i32 + 1)
}

fn factor<T: Scalar>(a: MatMut<T>, pivots: &mut [i32]) {
    if pivots.is_empty() || a.ncols() <= PANEL {
        return vectorized(
            #[inline(always)]
            || factor_panel(a, pivots),
        );
    }
    let half = (a.ncols() / 2).next_multiple_of(PANEL / 2).min(pivots.len());
    let (first, rest) = pivots.split_at_mut(half);
    let (mut left, mut right) = a.split_at_col_mut(half);
    factor(left.rb_mut(), first);
    swap_rows(right.rb_mut(), first);
    let (corner, below) = left.split_at_row_mut(half);
    let (mut beside, mut remainder) = right.split_at_row_mut(half);
    trsm(corner.rb(), beside.rb_mut(), true, false, true);
    matmul(remainder.rb_mut(), Accum::Add, below.rb(), beside.rb(), -T::ONE, Par::Seq);
    factor(remainder, rest);
    swap_rows(below, rest);
    rest.iter_mut().for_each(|row| *row += half as i32);
}

#[inline(always)]
fn factor_panel<T: Scalar>(mut a: MatMut<T>, pivots: &mut [i32]) {
    for (j, pivot) in pivots.iter_mut().enumerate() {
        let (mut row, mut largest) = (j, 0.0);
        for (i, value) in column_mut(a.rb_mut(), j).iter().enumerate().skip(j) {
            if value.size() > largest {
                (row, largest) = (i, value.size());
            }
        }
        *pivot = row as i32;
        for k in 0..a.ncols() {
            column_mut(a.rb_mut(), k).swap(j, row);
        }
        let (left, mut right) = a.rb_mut().split_at_col_mut(j + 1);
        let (head, multipliers) = column_mut(left, j).split_at_mut(j + 1);
        if is_safe::<T>(head[j].size()) {
            let inverse = head[j].reciprocal();
            multipliers.iter_mut().for_each(|value| *value *= inverse);
        } else if head[j] != T::ZERO {
            multipliers.iter_mut().for_each(|value| *value = divide(*value, head[j]));
        }
        for k in 0..right.ncols() {
            let (head, tail) = column_mut(right.rb_mut(), k).split_at_mut(j + 1);
            subtract(tail, head[j], multipliers);
        }
    }
}

fn swap_rows<T>(mut a: MatMut<T>, pivots: &[i32]) {
    for j in 0..a.ncols() {
        let column = column_mut(a.rb_mut(), j);
        pivots.iter().enumerate().for_each(|(i, &row)| column.swap(i, row as usize));
    }
}

/// Solves a tridiagonal system whose row `i` is `below[i], diagonal[i], above[i]`. Returns as `getrf`.
pub fn gtsv<T: Scalar>(
    below: &mut [T],
    diagonal: &mut [T],
    above: &mut [T],
    mut b: MatMut<T>,
) -> i32 {
    eliminate_band(below, diagonal, above, b.rb_mut());
    if let Some(row) = diagonal.iter().position(|&pivot| pivot == T::ZERO) {
        return row as i32 + 1;
    }
    for j in 0..b.ncols() {
        let x = column_mut(b.rb_mut(), j);
        for i in (0..x.len()).rev() {
            x[i] = divide(remainder(&x[i..], [above[i], below[i]]), diagonal[i]);
        }
    }
    0
}

/// As `gtsv`, but a pivot that is zero, or would make the solution overflow, is moved away from zero.
/// Inverse iteration needs that.
pub fn solve_perturbed<T: Scalar>(band: [&[T]; 3], mut b: MatMut<T>) -> Result<()> {
    let n = b.nrows();
    let mut band = Matrix::from_fn(n, 3, |i, j| band[j][i])?;
    let (beyond, rest) = band.split_at_mut(n);
    let (diagonal, above) = rest.split_at_mut(n);
    beyond.first_mut().into_iter().chain(above.last_mut()).for_each(|unused| *unused = T::ZERO);
    eliminate_band(beyond, diagonal, above, b.rb_mut());
    let least = T::EPSILON / T::SAFE;
    let noise = band.iter().fold(least, |most, value| most.max(T::EPSILON * value.magnitude()));
    for i in (0..n).rev() {
        let (mut pivot, mut largest) = (band[n + i], 0f64);
        for j in 0..b.ncols() {
            let x = &mut column_mut(b.rb_mut(), j)[i..];
            x[0] = remainder(x, [band[2 * n + i], band[i]]);
            largest = largest.max(x[0].magnitude());
        }
        let mut step = noise.copysign(pivot.widen().re);
        while pivot == T::ZERO || pivot.magnitude() < (largest * least).min(1.0) {
            (pivot, step) = (pivot + T::of(step), 2.0 * step);
        }
        b.rb_mut().row_mut(i).iter_mut().for_each(|x| *x = divide(*x, pivot));
    }
    Ok(())
}

/// Makes a tridiagonal system upper triangular. Once a row is done, its slot in `below` takes the
/// entry that a swap puts two right of the diagonal.
fn eliminate_band<T: Scalar>(
    below: &mut [T],
    diagonal: &mut [T],
    above: &mut [T],
    mut b: MatMut<T>,
) {
    for i in 1..diagonal.len() {
        let mut row = [diagonal[i - 1], above[i - 1], T::ZERO];
        let mut next = [std::mem::replace(&mut below[i], T::ZERO), diagonal[i], above[i]];
        if next[0].size() > row[0].size() {
            (row, next) = (next, row);
            (0..b.ncols()).for_each(|j| column_mut(b.rb_mut(), j).swap(i - 1, i));
        }
        let factor = if row[0] == T::ZERO { next[0] } else { divide(next[0], row[0]) };
        [diagonal[i - 1], above[i - 1], below[i - 1]] = row;
        [diagonal[i], above[i]] = [1, 2].map(|k| next[k] - factor * row[k]);
        (0..b.ncols()).for_each(|j| b[(i, j)] = b[(i, j)] - factor * b[(i - 1, j)]);
    }
}

/// `x[0]`, less the products of `row` with the unknowns after it.
fn remainder<T: Scalar>(x: &[T], row: [T; 2]) -> T {
    row.into_iter().zip(&x[1..]).fold(x[0], |rest, (a, &x)| rest - a * x)
}
