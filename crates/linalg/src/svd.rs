//! The singular value decomposition.

use faer::diag::DiagMut;
use faer::dyn_stack::MemStack;
use faer::linalg::svd::{ComputeSvdVectors, SvdParams, svd, svd_scratch};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Auto, MatMut, Par};

use crate::matrix::{Matrix, NAN, Scalar, narrow, normalize, scratch};
use crate::{Result, qr, repair};

type Vectors<'a, T> = Option<(MatMut<'a, T>, MatMut<'a, T>)>;

fn borrow<'a, T>(vectors: &'a mut Vectors<T>) -> Vectors<'a, T> {
    vectors.as_mut().map(|(u, v)| (u.rb_mut(), v.rb_mut()))
}

/// Destroys `a`. The vectors are `U` and `Vᴴ`, thin or full. On failure all results are NaN, and it
/// returns -4 for an entry that is not finite, or 1 if the iteration did not converge.
pub fn gesdd<T: Scalar>(
    mut a: MatMut<T>,
    s: &mut [T::Part],
    mut vectors: Vectors<T>,
) -> Result<i32> {
    let mut values = Matrix::<T>::zeros(s.len(), 1)?;
    let scale = normalize(a.rb_mut());
    let info = match scale {
        Some(_) => i32::from(!any_shape(a, &mut values, borrow(&mut vectors))?),
        None => -4,
    };
    narrow(s, values.iter().map(|value| value.widen() * scale.unwrap_or(1.0)));
    if info != 0 {
        s.fill(Scalar::narrow(NAN));
        vectors.into_iter().flat_map(<[_; 2]>::from).for_each(|mut part| part.fill(T::narrow(NAN)));
    }
    Ok(info)
}

fn any_shape<T: Scalar>(a: MatMut<T>, s: &mut [T], vectors: Vectors<T>) -> Result<bool> {
    let mut turned;
    let is_wide = a.nrows() < a.ncols();
    let a = if is_wide {
        turned = Matrix::from_fn(a.ncols(), a.nrows(), |i, j| a[(j, i)].conjugate())?;
        turned.view_mut()
    } else {
        a
    };
    let Some((u, mut vt)) = vectors else { return tall(a, s, None) };
    let mut v = Matrix::zeros(vt.ncols(), vt.nrows())?;
    let converged = tall(a, s, Some(if is_wide { (v.view_mut(), u) } else { (u, v.view_mut()) }))?;
    vt.copy_from(v.view().adjoint());
    Ok(converged)
}

/// Here and below, the vectors are `U` and `V`.
fn tall<T: Scalar>(mut a: MatMut<T>, s: &mut [T], mut vectors: Vectors<T>) -> Result<bool> {
    let (m, n) = a.shape();
    if n > 0 && 2 * m <= 3 * n {
        return iterate(a, s, vectors);
    }
    let mut tau = Matrix::zeros(n, 1)?;
    qr::geqrf(a.rb_mut(), &mut tau)?;
    let mut r = Matrix::from_fn(n, n, |i, j| if i <= j { a[(i, j)] } else { T::ZERO })?;
    let of_r = borrow(&mut vectors).map(|(mut u, v)| {
        u.fill(T::ZERO);
        u.rb_mut().diagonal_mut().fill(T::ONE);
        (u.get_mut(..n, ..n), v)
    });
    let converged = n == 0 || iterate(r.view_mut(), s, of_r)?;
    if let Some((u, _)) = vectors {
        qr::ormqr(a.rb(), &tau, u, true, false)?;
    }
    Ok(converged)
}

/// faer's divide and conquer can lose `V`'s orthogonality, on a matrix whose entries differ by very
/// many orders of magnitude. Its QR iteration is slower, and does not.
fn iterate<T: Scalar>(a: MatMut<T>, s: &mut [T], mut vectors: Vectors<T>) -> Result<bool> {
    let (m, n) = a.shape();
    let wanted = if vectors.is_some() { ComputeSvdVectors::Full } else { ComputeSvdVectors::No };
    let mut attempt = |params: SvdParams, vectors: Vectors<T>| {
        let mut memory = scratch(svd_scratch::<T>(m, n, wanted, wanted, Par::Seq, params.into()))?;
        let ((u, v), stack) = (vectors.unzip(), MemStack::new(&mut memory));
        Ok(svd(a.rb(), DiagMut::from_slice_mut(s), u, v, Par::Seq, stack, params.into()).is_ok())
    };
    let params = SvdParams { qr_ratio_threshold: f64::INFINITY, ..Auto::<T>::auto() };
    if n >= params.recursion_threshold
        && attempt(params, borrow(&mut vectors))?
        && vectors.as_ref().map_or(Ok(true), |(_, v)| repair::is_orthonormal(v.rb()))?
    {
        return Ok(true);
    }
    attempt(
        SvdParams { recursion_threshold: n.max(params.recursion_threshold) + 1, ..params },
        vectors,
    )
}
