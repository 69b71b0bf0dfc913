//! Eigenvalues and eigenvectors of general matrices.

use faer::diag::DiagMut;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::linalg::matmul::matmul;
use faer::prelude::default;
use faer::{Accum, MatMut, MatRef, Par, c64};

use crate::balance::{balance, isolate};
use crate::matrix::{Matrix, NAN, Scalar, narrow, scratch};
use crate::range::{make_unit, normalize};
use crate::schur::{self, Schur};
use crate::{Result, repair};

/// The exponent of the largest entry that faer is given: as high as lets it multiply two.
const EXPONENT: i32 = 470;

fn wanted(vectors: bool) -> ComputeEigenvectors {
    if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No }
}

/// Vectors that were not asked for are empty. Without convergence, all is NaN.
pub struct Eigensystem {
    pub converged: bool,
    pub values: Matrix<c64>,
    pub left: Matrix<c64>,
    pub right: Matrix<c64>,
}

/// Works in double precision, which halves the largest part of faer that is compiled.
pub fn geev<T: Scalar>(given: MatRef<T>, left: bool, right: bool) -> Result<Eigensystem> {
    let (n, (order, block)) = (given.nrows(), isolate(given));
    let mut a = Matrix::from_fn(n, n, |i, j| given[(order[i], order[j])].widen())?;
    let mut found = Eigensystem {
        converged: n == 0,
        values: Matrix::zeros(n, 1)?,
        left: Matrix::zeros(n, if left { n } else { 0 })?,
        right: Matrix::zeros(n, if right { n } else { 0 })?,
    };
    if n > 0
        && let Some(scale) = normalize(a.view_mut(), c64::HIGH)
    {
        let mut balanced = Matrix::from_fn(n, n, |i, j| a[j * n + i])?;
        let weights = balance(balanced.view_mut(), block.clone())?;
        let shrinking = normalize(balanced.view_mut(), EXPONENT).expect("balancing shrinks it");
        let solve = if T::IS_REAL { solve_real } else { solve_complex };
        found.converged = solve(&balanced, &mut found)?;
        found.values.iter_mut().for_each(|value| *value *= shrinking);
        if left || right {
            let unit = normalize(a.view_mut(), 0).expect("it is finite");
            let mut values = Matrix::from_fn(n, 1, |i, _| found.values[i] / unit)?;
            if right {
                finish(a.view(), &values, &mut found.right, &weights, &order)?;
            }
            if left {
                let adjoint = Matrix::from_fn(n, n, |i, j| a[i * n + j].conj())?;
                values.iter_mut().for_each(|value| *value = value.conj());
                let weights = Matrix::from_fn(n, 1, |i, _| weights[i].recip())?;
                finish(adjoint.view(), &values, &mut found.left, &weights, &order)?;
            }
        }
        for (i, value) in found.values.iter_mut().enumerate() {
            let is_isolated = !block.contains(&i);
            *value = if is_isolated { given[(order[i], order[i])].widen() } else { *value * scale };
        }
    }
    if !found.converged {
        for part in [&mut found.values, &mut found.left, &mut found.right] {
            part.fill(NAN);
        }
    }
    Ok(found)
}

fn unless_empty<T: Scalar>(vectors: &mut Matrix<T>) -> Option<MatMut<'_, T>> {
    (!vectors.is_empty()).then(|| vectors.view_mut())
}

fn solve_complex(a: &Matrix<c64>, found: &mut Eigensystem) -> Result<bool> {
    if !schur::is_needed(a) && solve_with_faer(a, found)? && !schur::is_needed(&found.values) {
        return Ok(true);
    }
    let n = found.values.len();
    let Some(form) = Schur::of(n, |i, j| a[j * n + i], 0..n, true, f64::EPSILON)? else {
        return Ok(false);
    };
    let (mut triangle, z) = (Matrix::from_fn(n, n, |i, j| form.at(i, j))?, form.z);
    if !solve_with_faer(&triangle, found)? {
        return Ok(false);
    }
    for vectors in [&mut found.left, &mut found.right].into_iter().filter(|side| !side.is_empty()) {
        matmul(triangle.view_mut(), Accum::Replace, z.view(), vectors.view(), c64::ONE, Par::Seq);
        vectors.copy_from_slice(&triangle);
    }
    Ok(true)
}

fn solve_with_faer(a: &Matrix<c64>, found: &mut Eigensystem) -> Result<bool> {
    let (n, values) = (found.values.len(), DiagMut::from_slice_mut(&mut found.values));
    let (left, right) = (unless_empty(&mut found.left), unless_empty(&mut found.right));
    let sides = (wanted(left.is_some()), wanted(right.is_some()));
    let mut memory = scratch(evd::evd_scratch::<c64>(n, sides.0, sides.1, Par::Seq, default()))?;
    let stack = MemStack::new(&mut memory);
    Ok(evd::evd_cplx(a.view(), values, left, right, Par::Seq, stack, default()).is_ok())
}

/// Real arithmetic keeps real eigenvalues real, and the others in exact pairs.
fn solve_real(a: &Matrix<c64>, found: &mut Eigensystem) -> Result<bool> {
    let n = found.values.len();
    let a = Matrix::from_fn(n, n, |i, j| a[j * n + i].re)?;
    let (mut re, mut im) = (Matrix::<f64>::zeros(n, 1)?, Matrix::<f64>::zeros(n, 1)?);
    let mut left = Matrix::zeros(n, found.left.len() / n)?;
    let mut right = Matrix::zeros(n, found.right.len() / n)?;
    let sides = (wanted(!left.is_empty()), wanted(!right.is_empty()));
    let mut memory = scratch(evd::evd_scratch::<f64>(n, sides.0, sides.1, Par::Seq, default()))?;
    let outcome = evd::evd_real(
        a.view(),
        DiagMut::from_slice_mut(&mut re),
        DiagMut::from_slice_mut(&mut im),
        unless_empty(&mut left),
        unless_empty(&mut right),
        Par::Seq,
        MemStack::new(&mut memory),
        default(),
    );
    narrow(&mut found.values, re.iter().zip(&*im).map(|(&re, &im)| c64::new(re, im)));
    // The two columns of a pair hold the real and imaginary parts of its first vector.
    for (packed, vectors) in [(left, &mut found.left), (right, &mut found.right)] {
        let mut columns = packed.chunks(n).zip(vectors.chunks_mut(n)).zip(&*im);
        while let Some(((real, first), &im)) = columns.next() {
            narrow(first, real.iter().map(|&re| re.into()));
            if im != 0.0
                && let Some(((imaginary, second), _)) = columns.next()
            {
                first.iter_mut().zip(imaginary).for_each(|(value, &im)| value.im = im);
                narrow(second, first.iter().map(c64::conj));
            }
        }
    }
    Ok(outcome.is_ok())
}

/// Undoes the balancing and the new order, and gives each vector LAPACK's form: norm 1, with its
/// largest entry real.
fn finish(
    a: MatRef<c64>,
    values: &[c64],
    vectors: &mut Matrix<c64>,
    weights: &[f64],
    order: &[usize],
) -> Result<()> {
    for vector in vectors.chunks_mut(values.len()) {
        make_unit(vector);
        vector.iter_mut().zip(weights).for_each(|(value, weight)| *value *= weight);
        make_unit(vector);
    }
    repair::eigenvectors(a, values, vectors)?;
    let mut entries = Matrix::zeros(values.len(), 1)?;
    for vector in vectors.chunks_mut(values.len()) {
        let largest = vector.iter().max_by(|x, y| x.norm_sqr().total_cmp(&y.norm_sqr()));
        let turn = largest.map_or(c64::ONE, |value| value.conj() / value.norm());
        vector.iter().zip(order).for_each(|(value, &row)| entries[row] = value * turn);
        vector.copy_from_slice(&entries);
    }
    Ok(())
}
