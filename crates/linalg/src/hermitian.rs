//! Eigenvalues and eigenvectors of Hermitian matrices.

use faer::diag::DiagMut;
use faer::dyn_stack::MemStack;
use faer::linalg::evd::tridiag::{tridiag_in_place, tridiag_in_place_scratch};
use faer::linalg::evd::{self, ComputeEigenvectors};
use faer::prelude::default;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef, Par, c64};

use crate::band::Band;
use crate::matrix::{Matrix, NAN, Scalar, column, column_mut, narrow, scratch};
use crate::range::{direction, is_safe, normalize};
use crate::{DIVIDE_FROM, Result, qr, repair};

/// Reads one triangle of a Hermitian `a`, and replaces `a` with its eigenvectors if asked to. On
/// failure all results are NaN, and it returns 1.
pub fn syevd<T: Scalar>(
    mut a: MatMut<T>,
    w: &mut [T::Part],
    lower: bool,
    vectors: bool,
) -> Result<i32> {
    // LAPACK reduces an upper triangle from its far corner. Small eigenvalues survive only if the
    // large entries come first, so we start where it does.
    let (n, given) = (w.len(), if lower { a.rb() } else { a.rb().reverse_rows_and_cols() });
    let mut triangle = lower_triangle(given)?;
    if let Some(scale) = normalize(triangle.view_mut(), T::HIGH) {
        let mut values = None;
        if vectors && n >= DIVIDE_FROM {
            values = divide_and_conquer(triangle.view(), a.rb_mut())?;
        }
        if values.is_none() {
            values = iterate(triangle.view_mut(), vectors.then_some(a.rb_mut()))?;
        }
        if let Some(values) = values {
            narrow(w, values.iter().map(|value| (value * scale).into()));
            if vectors && !lower {
                (0..n).for_each(|j| column_mut(a.rb_mut(), j).reverse());
            }
            return Ok(0);
        }
    }
    a.fill(T::narrow(NAN));
    w.fill(Scalar::narrow(NAN));
    Ok(1)
}

/// A copy with a real diagonal, and zeros above it.
pub fn lower_triangle<T: Scalar>(a: MatRef<T>) -> Result<Matrix<T>> {
    Matrix::from_fn(a.nrows(), a.ncols(), |i, j| match i.cmp(&j) {
        std::cmp::Ordering::Less => T::ZERO,
        std::cmp::Ordering::Equal => T::of(a[(i, i)].widen().re),
        std::cmp::Ordering::Greater => a[(i, j)],
    })
}

/// The faster way to many vectors. It can fail if entries differ widely.
fn divide_and_conquer<T: Scalar>(a: MatRef<T>, mut vectors: MatMut<T>) -> Result<Option<Vec<f64>>> {
    let n = a.nrows();
    let mut copy = Matrix::from_fn(n, n, |i, j| a[(i, j)])?;
    let scale = normalize(copy.view_mut(), 0).expect("it is finite");
    // faer's tolerances suit entries near 1, and that leaves less room for small ones.
    if (0..n).any(|i| a[(i, i)] != T::ZERO && !is_safe::<T>(copy[i * n + i].size())) {
        return Ok(None);
    }
    let mut values = Matrix::<T>::zeros(n, 1)?;
    let size = evd::self_adjoint_evd_scratch::<T>(n, ComputeEigenvectors::Yes, Par::Seq, default());
    let (mut memory, s) = (scratch(size)?, DiagMut::from_slice_mut(&mut values));
    let (u, stack) = (Some(vectors.rb_mut()), MemStack::new(&mut memory));
    let is_sound = evd::self_adjoint_evd(copy.view(), s, u, Par::Seq, stack, default()).is_ok()
        && repair::is_orthonormal(vectors.rb())?;
    Ok(is_sound.then(|| values.iter().map(|value| value.widen().re * scale).collect()))
}

fn iterate<T: Scalar>(mut a: MatMut<T>, vectors: Option<MatMut<T>>) -> Result<Option<Vec<f64>>> {
    let n = a.nrows();
    if n == 0 {
        return Ok(Some(Vec::new()));
    }
    let mut tau = Matrix::zeros(1, n - 1)?;
    let mut memory = scratch(tridiag_in_place_scratch::<T>(n, Par::Seq, default()))?;
    tridiag_in_place(a.rb_mut(), tau.view_mut(), Par::Seq, MemStack::new(&mut memory), default());
    let mut band = Band::<T::Part>::zeros(n, vectors.is_some(), false)?;
    for j in 0..n {
        band.diagonal[j] = a[(j, j)].widen().re;
        band.beside[j] = column(a.rb(), j).get(j + 1).map_or(0.0, |value| value.magnitude());
    }
    if !band.find_eigenvalues() {
        return Ok(None);
    }
    if let Some(mut vectors) = vectors {
        // The band has only the couplings' magnitudes. Their phases go to the rows of the vectors.
        let mut phase = c64::ONE;
        for i in 0..n {
            if i > 0 {
                phase = direction(phase * direction(a[(i, i - 1)].widen()));
            }
            (0..n)
                .for_each(|j| vectors[(i, j)] = T::narrow(phase * band.left[j * n + i].widen().re));
        }
        // faer divides by its `tau`, where LAPACK multiplies.
        tau.iter_mut().for_each(|tau| *tau = T::of(tau.widen().re.recip()));
        qr::ormqr(a.rb().get(1.., ..), &tau, vectors.get_mut(1.., ..), true, false)?;
    }
    Ok(Some(band.diagonal))
}
