//! The singular value decomposition.

use faer::diag::DiagMut;
use faer::dyn_stack::MemStack;
use faer::linalg::matmul::matmul;
use faer::linalg::svd::{ComputeSvdVectors, SvdParams, svd, svd_scratch};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Auto, MatMut, MatRef, Par};

use crate::band::Band;
use crate::matrix::{
    Matrix, NAN, Scalar, column, column_mut, narrow, scratch, subtract, vectorized,
};
use crate::range::normalize;
use crate::{DIVIDE_FROM, Result, qr, repair};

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
    let scale = normalize(a.rb_mut(), T::HIGH);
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
        return nearly_square(a, s, vectors);
    }
    let mut tau = Matrix::zeros(n, 1)?;
    qr::geqrf(a.rb_mut(), &mut tau)?;
    let mut r = Matrix::from_fn(n, n, |i, j| if i <= j { a[(i, j)] } else { T::ZERO })?;
    let of_r = borrow(&mut vectors).map(|(mut u, v)| {
        u.fill(T::ZERO);
        u.rb_mut().diagonal_mut().fill(T::ONE);
        (u.get_mut(..n, ..n), v)
    });
    let converged = n == 0 || nearly_square(r.view_mut(), s, of_r)?;
    if let Some((u, _)) = vectors {
        qr::ormqr(a.rb(), &tau, u, true, false)?;
    }
    Ok(converged)
}

fn nearly_square<T: Scalar>(a: MatMut<T>, s: &mut [T], mut vectors: Vectors<T>) -> Result<bool> {
    if a.ncols() >= DIVIDE_FROM
        && let Some((u, v)) = borrow(&mut vectors)
        && divide_and_conquer(a.rb(), s, u, v)?
    {
        return Ok(true);
    }
    iterate(a, s, vectors)
}

/// The faster way to many vectors. It can fail, or lose `V`'s orthogonality, if entries differ
/// widely.
fn divide_and_conquer<T: Scalar>(
    a: MatRef<T>,
    s: &mut [T],
    u: MatMut<T>,
    mut v: MatMut<T>,
) -> Result<bool> {
    let ((m, n), wanted) = (a.shape(), ComputeSvdVectors::Full);
    let mut a = Matrix::from_fn(m, n, |i, j| a[(i, j)])?;
    let scale = normalize(a.view_mut(), 0).expect("it is finite");
    let params = SvdParams { qr_ratio_threshold: f64::INFINITY, ..Auto::<T>::auto() };
    let mut memory = scratch(svd_scratch::<T>(m, n, wanted, wanted, Par::Seq, params.into()))?;
    let (values, stack) = (DiagMut::from_slice_mut(s), MemStack::new(&mut memory));
    let outcome = svd(a.view(), values, Some(u), Some(v.rb_mut()), Par::Seq, stack, params.into());
    s.iter_mut().for_each(|value| *value = T::narrow(value.widen() * scale));
    Ok(outcome.is_ok() && repair::is_orthonormal(v.rb())?)
}

/// Reflects `a` to a bidiagonal matrix, and iterates on that. faer's reflections would divide by
/// the norm of a row, which may be subnormal.
fn iterate<T: Scalar>(mut a: MatMut<T>, s: &mut [T], vectors: Vectors<T>) -> Result<bool> {
    let (m, n) = a.shape();
    let mut band = Band::<T::Part>::zeros(n, vectors.is_some(), vectors.is_some())?;
    let (mut rows, mut work) = (Matrix::zeros(n - 1, n - 1)?, Matrix::zeros(2 * n + m, 1)?);
    let (taus, image) = work.split_at_mut(2 * n);
    let (left_tau, right_tau) = taus.split_at_mut(n);
    for k in 0..n {
        left_tau[k] = qr::eliminate(a.rb_mut().get_mut(k.., k..));
        band.diagonal[k] = a[(k, k)].widen().re;
        if k + 1 == n {
            break;
        }
        let mut v = rows.view_mut().get_mut(k.., k..k + 1);
        v.copy_from(a.rb().get(k..k + 1, k + 1..).adjoint());
        right_tau[k] = qr::eliminate(v.rb_mut());
        band.beside[k] = std::mem::replace(&mut v[(0, 0)], T::ONE).widen().re;
        let rest = a.rb_mut().get_mut(k + 1.., k + 1..);
        reflect_rows(rest, v.rb(), right_tau[k], &mut image[k + 1..]);
    }
    let converged = band.find_singular_values();
    narrow(s, band.diagonal.iter().map(|&value| value.into()));
    if let Some((mut u, mut v)) = vectors {
        for (mut whole, small) in [(u.rb_mut(), &band.left), (v.rb_mut(), &band.right)] {
            whole.fill(T::ZERO);
            whole.rb_mut().diagonal_mut().fill(T::ONE);
            for (j, small) in small.chunks(n).enumerate() {
                narrow(column_mut(whole.rb_mut(), j), small.iter().map(|value| value.widen()));
            }
        }
        qr::ormqr(a.rb(), left_tau, u, true, false)?;
        qr::ormqr(rows.view(), &right_tau[..n - 1], v.get_mut(1.., ..), true, false)?;
    }
    Ok(converged)
}

/// `a -= tau (a v) vᴴ`, with `image` as room for `a v`.
fn reflect_rows<T: Scalar>(mut a: MatMut<T>, v: MatRef<T>, tau: T, image: &mut [T]) {
    let target = MatMut::from_column_major_slice_mut(image, a.nrows(), 1);
    matmul(target, Accum::Replace, a.rb(), v, tau, Par::Seq);
    vectorized(
        #[inline(always)]
        || {
            for (j, weight) in column(v, 0).iter().enumerate() {
                subtract(column_mut(a.rb_mut(), j), weight.conjugate(), image);
            }
        },
    )
}
