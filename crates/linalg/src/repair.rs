//! Checks of faer's vectors, which are wrong for some matrices that LAPACK has no trouble with.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par, c64};

use crate::matrix::{Matrix, Scalar, column, subtract};
use crate::range::{make_unit, norm};
use crate::{Result, lu, triangular};

/// A vector with no structure that a matrix is likely to share.
fn probe<T: Scalar>(n: usize, seed: usize) -> Result<Matrix<T>> {
    Matrix::from_fn(n, 1, |i, _| T::of((((i + 1) * (i + seed + 2)) as f64).sin()))
}

/// Whether `vᴴ v x` is `x`, for one `x`.
pub fn is_orthonormal<T: Scalar>(v: MatRef<T>) -> Result<bool> {
    let (mut x, mut image) = (probe::<T>(v.ncols(), 0)?, Matrix::zeros(v.nrows(), 1)?);
    let tolerance = 10.0 * T::EPSILON * (v.nrows() as f64).sqrt() * norm(&x);
    matmul(image.view_mut(), Accum::Replace, v, x.view(), T::ONE, Par::Seq);
    matmul(x.view_mut(), Accum::Add, v.adjoint(), image.view(), -T::ONE, Par::Seq);
    Ok(norm(&x) <= tolerance)
}

/// Finds anew each of the unit `vectors` that is no eigenvector of `a`. faer's back substitution
/// overflows or loses accuracy where eigenvalues are repeated or close.
pub fn eigenvectors(a: MatRef<c64>, values: &[c64], vectors: &mut Matrix<c64>) -> Result<()> {
    let (n, noise) = (values.len(), f64::EPSILON * a.norm_l2());
    let mut images = Matrix::zeros(n, n)?;
    matmul(images.view_mut(), Accum::Replace, a, vectors.view(), c64::ONE, Par::Seq);
    let mut factored: Option<Shifted> = None;
    for (j, (vector, image)) in vectors.chunks_mut(n).zip(images.chunks_mut(n)).enumerate() {
        subtract(image, values[j], vector);
        // An overflow leaves NaN, or zeros if it was in the vector's length.
        let is_unit = vector.iter().map(c64::norm_sqr).sum::<f64>() > 0.5;
        let residual = if is_unit { norm(image) } else { f64::MAX };
        if residual <= 50.0 * noise {
            continue;
        }
        let shifted = match factored.take() {
            Some(last) if (last.shift - values[j]).norm() <= noise => last,
            _ => Shifted::new(a, values[j], noise)?,
        };
        let found = factored.insert(shifted).solve(probe(n, j)?);
        let target = MatMut::from_column_major_slice_mut(image, n, 1);
        matmul(target, Accum::Replace, a, found.view(), c64::ONE, Par::Seq);
        subtract(image, values[j], &found);
        if norm(image) < residual {
            vector.copy_from_slice(&found);
        }
    }
    Ok(())
}

/// The LU factors of `a - shift I`, for a step of inverse iteration.
struct Shifted {
    shift: c64,
    factors: Matrix<c64>,
    pivots: Vec<i32>,
}

impl Shifted {
    fn new(a: MatRef<c64>, shift: c64, noise: f64) -> Result<Self> {
        let n = a.nrows();
        let mut factors = Matrix::from_fn(n, n, |i, j| a[(i, j)] - shift * f64::from(i == j))?;
        let mut pivots = vec![0; n];
        lu::getrf(factors.view_mut(), &mut pivots);
        for pivot in factors.iter_mut().step_by(n + 1).filter(|pivot| pivot.norm() < noise) {
            *pivot = noise.into();
        }
        Ok(Self { shift, factors, pivots })
    }

    /// The direction of the solution, whose length may be past any float's.
    fn solve(&self, mut x: Matrix<c64>) -> Matrix<c64> {
        self.pivots.iter().enumerate().for_each(|(i, &row)| x.swap(i, row as usize - 1));
        triangular::trsm(self.factors.view(), x.view_mut(), true, false, true);
        for j in (0..x.len()).rev() {
            let upper = column(self.factors.view(), j);
            x[j] /= upper[j];
            if x[j].size() > 1e100 {
                make_unit(&mut x);
            }
            let known = x[j];
            subtract(&mut x[..j], known, upper);
        }
        make_unit(&mut x);
        x
    }
}
