//! Cholesky factors and triangular systems.

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul_with_conj;
use faer::linalg::triangular_solve::*;
use faer::prelude::default;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, MatMut, MatRef, Par};

use crate::Result;
use crate::matrix::{Scalar, scratch};
use crate::range::{divide, is_safe};

/// Returns the order of the first leading minor that is not positive definite, or else 0.
pub fn potrf<T: Scalar>(a: MatMut<T>, lower: bool) -> Result<i32> {
    let a = if lower { a } else { a.transpose_mut() };
    let mut memory = scratch(cholesky_in_place_scratch::<T>(a.nrows(), Par::Seq, default()))?;
    Ok(match cholesky_in_place(a, default(), Par::Seq, MemStack::new(&mut memory), default()) {
        Ok(_) => 0,
        Err(LltError::NonPositivePivot { index }) => index as i32 + 1,
    })
}

/// Replaces `b` with the solution of `a x = b`.
pub fn trsm<T: Scalar>(a: MatRef<T>, b: MatMut<T>, lower: bool, conjugate: bool, unit: bool) {
    let conj = if conjugate { Conj::Yes } else { Conj::No };
    match (lower, unit) {
        (true, true) => solve_unit_lower_triangular_in_place_with_conj(a, conj, b, Par::Seq),
        (false, true) => solve_unit_upper_triangular_in_place_with_conj(a, conj, b, Par::Seq),
        (true, false) => solve_lower(a, conj, b),
        (false, false) => solve_lower(a.reverse_rows_and_cols(), conj, b.reverse_rows_mut()),
    }
}

/// Halves the system until faer can take the parts, or they are single divisions.
fn solve_lower<T: Scalar>(a: MatRef<T>, conj: Conj, b: MatMut<T>) {
    let n = a.nrows();
    // faer multiplies up to three entries before each diagonal one by that one's reciprocal.
    let suits_faer = (0..n).all(|i| {
        let (size, before) = (a[(i, i)].size(), (i.saturating_sub(3)..i).map(|j| a[(i, j)].size()));
        is_safe::<T>(size) && before.filter(|&x| x != 0.0).all(|x| is_safe::<T>(x / size))
    });
    if suits_faer {
        return solve_lower_triangular_in_place_with_conj(a, conj, b, Par::Seq);
    }
    if n == 1 {
        let divisor = if conj == Conj::Yes { a[(0, 0)].conjugate() } else { a[(0, 0)] };
        return b.row_mut(0).iter_mut().for_each(|x| *x = divide(*x, divisor));
    }
    let (first, _, below, second) = a.split_at(n / 2, n / 2);
    let (mut top, mut bottom) = b.split_at_row_mut(n / 2);
    solve_lower(first, conj, top.rb_mut());
    let (minus, known) = (-T::ONE, top.rb());
    matmul_with_conj(bottom.rb_mut(), Accum::Add, below, conj, known, Conj::No, minus, Par::Seq);
    solve_lower(second, conj, bottom);
}
