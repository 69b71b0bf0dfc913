//! LAPACK's factorizations, on faer, and the few other kernels that JAX calls on the CPU.
//!
//! Nothing public is generic, so faer's kernels are compiled here once, and not with each build of
//! the library. faer's own LU and QR are not used: the first fills a singular matrix's factors with
//! NaN, and the second drops columns that it judges dependent.
#![forbid(unsafe_code)]

mod balance;
mod band;
mod eigen;
pub mod gamma;
mod hermitian;
mod lu;
mod matrix;
mod qr;
mod range;
mod reduce;
mod repair;
mod schur;
pub mod sparse;
mod svd;
mod triangular;

use bytemuck::Pod;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef, c32, c64};
use matrix::Scalar;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    F32,
    F64,
    ComplexF32,
    ComplexF64,
}

/// Each is shown as `inputs -> outputs`. An output in brackets holds an operand on entry.
#[derive(Clone, Copy, Debug)]
pub enum Routine {
    /// `-> [a], pivots, info`
    Getrf,
    /// `-> [a], info`
    Potrf { lower: bool },
    /// `-> [a], tau`
    Geqrf,
    /// `-> [a], [columns], tau`
    Geqp3,
    /// `tau -> [a]`
    Orgqr,
    /// `a, tau -> [c]`
    Ormqr { left: bool, adjoint: bool },
    /// `-> [a], s, u, vt, info`. Without `vectors`, `u` and `vt` are not touched: they can be huge.
    Gesdd { vectors: bool },
    /// `-> [a], w, info`
    Syevd { lower: bool, vectors: bool },
    /// `a -> w, vl, vr, info`. A real matrix's `w` comes as two arrays, its real and imaginary parts.
    Geev { left: bool, right: bool },
    /// `a -> [b]`
    Trsm { left: bool, lower: bool, transpose: bool, conjugate: bool, unit: bool },
    /// `-> [below], [diagonal], [above], [b], info`
    Gtsv,
    /// `below, diagonal, above -> [b]`
    SolvePerturbed,
    /// `-> [a], tau, info`, for the rows and columns from `start` up to `end`.
    Gehrd { start: usize, end: usize },
    /// `-> [a], diagonal, beside, tau, info`
    Sytrd { lower: bool },
    /// `-> [a], z, w, selected, info`, with `w` as in `Geev`. Without `vectors`, `z` is not touched.
    Gees { vectors: bool },
}

/// Column-major matrices, one after another. A vector has one column.
pub struct Batch<Bytes> {
    pub rows: usize,
    pub columns: usize,
    pub bytes: Bytes,
}

pub type Input<'a> = Batch<&'a [u8]>;
pub type Output<'a> = Batch<&'a mut [u8]>;

/// There was no room for a workspace.
#[derive(Debug)]
pub struct OutOfMemory;

/// From this order on, divide and conquer finds vectors faster than the QR iteration.
const DIVIDE_FROM: usize = 128;

type Result<T> = std::result::Result<T, OutOfMemory>;

/// Runs `routine` on each of `count` problems. The thread must not flush subnormal numbers to zero.
/// It panics if the arrays do not fit the routine.
pub fn run(
    routine: Routine,
    element: Element,
    count: usize,
    inputs: &[Input],
    outputs: &mut [Output],
) -> Result<()> {
    let solve = match element {
        Element::F32 => solve::<f32>,
        Element::F64 => solve::<f64>,
        Element::ComplexF32 => solve::<c32>,
        Element::ComplexF64 => solve::<c64>,
    };
    if outputs.iter().all(|output| output.bytes.is_empty()) {
        return Ok(());
    }
    (0..count).try_for_each(|index| solve(routine, inputs, outputs, index))
}

fn solve<T: Scalar>(
    routine: Routine,
    inputs: &[Input],
    outputs: &mut [Output],
    at: usize,
) -> Result<()> {
    use Routine::*;
    match (routine, inputs, outputs) {
        (Getrf, [], [a, pivots, info]) => {
            info.list(at)[0] = lu::getrf::<T>(a.matrix(at), pivots.list(at));
        }
        (Potrf { lower }, [], [a, info]) => {
            info.list(at)[0] = triangular::potrf::<T>(a.matrix(at), lower)?;
        }
        (Geqrf, [], [a, tau]) => qr::geqrf::<T>(a.matrix(at), tau.list(at))?,
        (Geqp3, [], [a, columns, tau]) => {
            qr::geqp3::<T>(a.matrix(at), columns.list(at), tau.list(at));
        }
        (Orgqr, [tau], [a]) => qr::orgqr::<T>(a.matrix(at), tau.list(at))?,
        (Ormqr { left, adjoint }, [a, tau], [c]) => {
            qr::ormqr::<T>(a.matrix(at), tau.list(at), c.matrix(at), left, adjoint)?;
        }
        (Gesdd { vectors }, [], [a, s, u, vt, info]) => {
            let vectors = vectors.then(|| (u.matrix(at), vt.matrix(at)));
            info.list(at)[0] = svd::gesdd::<T>(a.matrix(at), s.list(at), vectors)?;
        }
        (Syevd { lower, vectors }, [], [a, w, info]) => {
            info.list(at)[0] = hermitian::syevd::<T>(a.matrix(at), w.list(at), lower, vectors)?;
        }
        (Geev { left, right }, [a], [parts @ .., vl, vr, info]) => {
            let found = eigen::geev::<T>(a.matrix(at), left, right)?;
            info.list(at)[0] = i32::from(!found.converged);
            matrix::narrow::<T::Complex>(vl.list(at), found.left.iter().copied());
            matrix::narrow::<T::Complex>(vr.list(at), found.right.iter().copied());
            store_eigenvalues::<T>(parts, at, found.values.iter().copied());
        }
        (Trsm { left, lower, transpose, conjugate, unit }, [a], [b]) => {
            // X A = B is Aᵀ Xᵀ = Bᵀ.
            let (a, b, flip) = (a.matrix::<T>(at), b.matrix(at), transpose == left);
            let a = if flip { a.transpose() } else { a };
            let b = if left { b } else { b.transpose_mut() };
            triangular::trsm(a, b, lower != flip, conjugate, unit);
        }
        (Gtsv, [], [below, diagonal, above, b, info]) => {
            info.list(at)[0] =
                lu::gtsv::<T>(below.list(at), diagonal.list(at), above.list(at), b.matrix(at));
        }
        (SolvePerturbed, [below, diagonal, above], [b]) => {
            lu::solve_perturbed::<T>([below, diagonal, above].map(|it| it.list(at)), b.matrix(at))?;
        }
        (Gehrd { start, end }, [], [a, tau, info]) => {
            reduce::gehrd::<T>(a.matrix(at), tau.list(at), start..end)?;
            info.list(at)[0] = 0;
        }
        (Sytrd { lower }, [], [a, diagonal, beside, tau, info]) => {
            let (diagonal, beside) = (diagonal.list(at), beside.list(at));
            reduce::sytrd::<T>(a.matrix(at), diagonal, beside, tau.list(at), lower)?;
            info.list(at)[0] = 0;
        }
        (Gees { vectors }, [], [a, z, parts @ .., selected, info]) => {
            let mut a = a.matrix::<T>(at);
            info.list(at)[0] = i32::from(!schur::gees(a.rb_mut(), vectors.then(|| z.matrix(at)))?);
            selected.list(at)[0] = 0;
            store_eigenvalues::<T>(parts, at, (0..a.nrows()).map(|i| schur::eigenvalue(a.rb(), i)));
        }
        _ => panic!("{routine:?} was given the wrong number of arrays"),
    }
    Ok(())
}

fn store_eigenvalues<T: Scalar>(
    parts: &mut [Output],
    at: usize,
    values: impl Iterator<Item = c64> + Clone,
) {
    matrix::narrow::<T>(parts[0].list(at), values.clone());
    if let [_, imaginary] = parts {
        matrix::narrow::<T>(imaginary.list(at), values.map(|value| value.im.into()));
    }
}

impl Input<'_> {
    fn list<T: Pod>(&self, index: usize) -> &[T] {
        match self.rows * self.columns {
            0 => &[],
            size => &bytemuck::cast_slice(self.bytes)[index * size..][..size],
        }
    }

    fn matrix<T: Pod>(&self, index: usize) -> MatRef<'_, T> {
        MatRef::from_column_major_slice(self.list(index), self.rows, self.columns)
    }
}

impl Output<'_> {
    fn list<T: Pod>(&mut self, index: usize) -> &mut [T] {
        match self.rows * self.columns {
            0 => &mut [],
            size => &mut bytemuck::cast_slice_mut(self.bytes)[index * size..][..size],
        }
    }

    fn matrix<T: Pod>(&mut self, index: usize) -> MatMut<'_, T> {
        let (rows, columns) = (self.rows, self.columns);
        MatMut::from_column_major_slice_mut(self.list(index), rows, columns)
    }
}
