//! Eigenvalues and eigenvectors.

use faer::diag::DiagMut;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::prelude::default;
use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef, Par, c64};

use crate::matrix::{Matrix, NAN, Scalar, make_unit, narrow, normalize, scratch};
use crate::{Result, repair};

fn wanted(vectors: bool) -> ComputeEigenvectors {
    if vectors { ComputeEigenvectors::Yes } else { ComputeEigenvectors::No }
}

/// Reads one triangle of a Hermitian `a`, and replaces `a` with its eigenvectors if asked to. On
/// failure all results are NaN, and it returns 1.
pub fn syevd<T: Scalar>(
    mut a: MatMut<T>,
    w: &mut [T::Part],
    lower: bool,
    vectors: bool,
) -> Result<i32> {
    let n = w.len();
    let mut triangle = Matrix::from_fn(n, n, |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Less => T::ZERO,
        std::cmp::Ordering::Equal => T::of(a[(i, i)].widen().re),
        _ if lower => a[(i, j)],
        _ => a[(j, i)].conjugate(),
    })?;
    if let Some(scale) = normalize(triangle.view_mut()) {
        let mut values = Matrix::<T>::zeros(n, 1)?;
        let size = evd::self_adjoint_evd_scratch::<T>(n, wanted(vectors), Par::Seq, default());
        let mut memory = scratch(size)?;
        let (s, u) = (DiagMut::from_slice_mut(&mut values), vectors.then_some(a.rb_mut()));
        let stack = MemStack::new(&mut memory);
        if evd::self_adjoint_evd(triangle.view(), s, u, Par::Seq, stack, default()).is_ok() {
            narrow(w, values.iter().map(|value| value.widen() * scale));
            return Ok(0);
        }
    }
    a.fill(T::narrow(NAN));
    w.fill(Scalar::narrow(NAN));
    Ok(1)
}

/// Vectors that were not asked for are empty. Without convergence, all is NaN.
pub struct Eigensystem {
    pub converged: bool,
    pub values: Matrix<c64>,
    pub left: Matrix<c64>,
    pub right: Matrix<c64>,
}

/// Works in double precision, which halves the largest part of faer that is compiled.
pub fn geev<T: Scalar>(a: MatRef<T>, left: bool, right: bool) -> Result<Eigensystem> {
    let n = a.nrows();
    let mut a = Matrix::from_fn(n, n, |i, j| a[(i, j)].widen())?;
    let mut found = Eigensystem {
        converged: n == 0,
        values: Matrix::zeros(n, 1)?,
        left: Matrix::zeros(n, if left { n } else { 0 })?,
        right: Matrix::zeros(n, if right { n } else { 0 })?,
    };
    if n > 0
        && let Some(scale) = normalize(a.view_mut())
    {
        let mut balanced = Matrix::from_fn(n, n, |i, j| a[j * n + i])?;
        let weights = balance(balanced.view_mut())?;
        let shrinking = normalize(balanced.view_mut()).expect("balancing shrinks its norm");
        let solve = if T::IS_REAL { solve_real } else { solve_complex };
        found.converged = solve(&balanced, &mut found)?;
        found.values.iter_mut().for_each(|value| *value *= shrinking);
        if right {
            finish(a.view(), &found.values, &mut found.right, &weights)?;
        }
        if left {
            let adjoint = Matrix::from_fn(n, n, |i, j| a[i * n + j].conj())?;
            let values = Matrix::from_fn(n, 1, |i, _| found.values[i].conj())?;
            let weights = Matrix::from_fn(n, 1, |i, _| weights[i].recip())?;
            finish(adjoint.view(), &values, &mut found.left, &weights)?;
        }
        found.values.iter_mut().for_each(|value| *value *= scale);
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

/// Replaces `a` with `D⁻¹ a D`, whose rows and columns have like norms, and returns `D`. Without
/// this, the small eigenvalues of a badly scaled matrix, such as a polynomial's companion, are lost.
fn balance(mut a: MatMut<c64>) -> Result<Matrix<f64>> {
    const MOST_SWEEPS: usize = 100;
    let n = a.nrows();
    let mut weights = Matrix::from_fn(n, 1, |_, _| 1.0)?;
    for _ in 0..MOST_SWEEPS {
        let mut is_settled = true;
        for i in 0..n {
            let (column, row) = (a.as_ref().col(i).norm_l2(), a.as_ref().row(i).norm_l2());
            let factor = ((row.log2() - column.log2()) / 2.0).round().exp2();
            let is_in_range = (1e-150..1e150).contains(&(weights[i] * factor));
            if is_in_range && column * factor + row / factor < 0.95 * (column + row) {
                for k in (0..n).filter(|&k| k != i) {
                    a[(k, i)] *= factor;
                    a[(i, k)] /= factor;
                }
                weights[i] *= factor;
                is_settled = false;
            }
        }
        if is_settled {
            break;
        }
    }
    Ok(weights)
}

/// Undoes the balancing, and gives each vector LAPACK's form: norm 1, with its largest entry real.
fn finish(
    a: MatRef<c64>,
    values: &[c64],
    vectors: &mut Matrix<c64>,
    weights: &[f64],
) -> Result<()> {
    for vector in vectors.chunks_mut(values.len()) {
        vector.iter_mut().zip(weights).for_each(|(value, weight)| *value *= weight);
        make_unit(vector);
    }
    repair::eigenvectors(a, values, vectors)?;
    for vector in vectors.chunks_mut(values.len()) {
        let largest = vector.iter().max_by(|x, y| x.norm_sqr().total_cmp(&y.norm_sqr()));
        let turn = largest.map_or(c64::ONE, |value| value.conj() / value.norm());
        vector.iter_mut().for_each(|value| *value *= turn);
    }
    Ok(())
}
