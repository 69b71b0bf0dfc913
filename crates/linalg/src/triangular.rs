//! Cholesky factors and triangular systems.

use faer::dyn_stack::MemStack;
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::triangular_solve::*;
use faer::prelude::default;
use faer::{Conj, MatMut, MatRef, Par};

use crate::Result;
use crate::matrix::{Scalar, scratch};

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
        (true, false) => solve_lower_triangular_in_place_with_conj(a, conj, b, Par::Seq),
        (false, true) => solve_unit_upper_triangular_in_place_with_conj(a, conj, b, Par::Seq),
        (false, false) => solve_upper_triangular_in_place_with_conj(a, conj, b, Par::Seq),
    }
}
