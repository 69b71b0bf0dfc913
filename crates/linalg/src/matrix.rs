//! The element types, workspaces and small kernels that the routines share.

use std::ops::{Deref, DerefMut, Mul, Neg, Sub};

use bytemuck::Pod;
use faer::dyn_stack::{MemBuffer, StackReq};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::traits::{ComplexField, pulp};
use faer::{ColRef, MatMut, MatRef, c32, c64};

use crate::{OutOfMemory, Result};

pub trait Scalar:
    ComplexField + Pod + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    type Part: Scalar;
    type Complex: Scalar;
    const ZERO: Self;
    const ONE: Self;
    const EPSILON: f64;

    fn widen(self) -> c64;

    /// A real type keeps the real part.
    fn narrow(value: c64) -> Self;

    fn of(value: f64) -> Self {
        Self::narrow(value.into())
    }

    /// The magnitude by which LAPACK chooses pivots.
    #[inline(always)]
    fn size(self) -> f64 {
        if Self::IS_REAL { self.widen().re.abs() } else { self.widen().l1_norm() }
    }

    #[inline(always)]
    fn conjugate(self) -> Self {
        Self::conj_impl(&self)
    }

    fn reciprocal(self) -> Self {
        Self::recip_impl(&self)
    }
}

macro_rules! scalars {
    ($($real:ty, $complex:ty;)*) => {$(
        impl Scalar for $real {
            type Part = $real;
            type Complex = $complex;
            const EPSILON: f64 = <$real>::EPSILON as f64;
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            fn widen(self) -> c64 {
                c64::new(self as f64, 0.0)
            }

            fn narrow(value: c64) -> Self {
                value.re as Self
            }
        }

        impl Scalar for $complex {
            type Part = $real;
            type Complex = $complex;
            const EPSILON: f64 = <$real>::EPSILON as f64;
            const ZERO: Self = Self::new(0.0, 0.0);
            const ONE: Self = Self::new(1.0, 0.0);

            fn widen(self) -> c64 {
                c64::new(self.re as f64, self.im as f64)
            }

            fn narrow(value: c64) -> Self {
                Self::new(value.re as $real, value.im as $real)
            }
        }
    )*};
}

scalars! { f32, c32; f64, c64; }

pub const NAN: c64 = c64::new(f64::NAN, f64::NAN);

/// Stores `values`, and zeros where they run out.
pub fn narrow<T: Scalar>(target: &mut [T], mut values: impl Iterator<Item = c64>) {
    target.fill_with(|| values.next().map_or(T::ZERO, T::narrow));
}

/// A column-major workspace. Unlike faer's `Mat`, it reports a lack of memory.
pub struct Matrix<T> {
    rows: usize,
    columns: usize,
    values: Vec<T>,
}

impl<T: Scalar> Matrix<T> {
    pub fn zeros(rows: usize, columns: usize) -> Result<Self> {
        let size = rows.checked_mul(columns).ok_or(OutOfMemory)?;
        let mut values = Vec::new();
        values.try_reserve_exact(size).map_err(|_| OutOfMemory)?;
        values.resize(size, T::ZERO);
        Ok(Self { rows, columns, values })
    }

    pub fn from_fn(rows: usize, columns: usize, entry: impl Fn(usize, usize) -> T) -> Result<Self> {
        let mut matrix = Self::zeros(rows, columns)?;
        for (j, column) in matrix.values.chunks_exact_mut(rows.max(1)).enumerate() {
            column.iter_mut().enumerate().for_each(|(i, value)| *value = entry(i, j));
        }
        Ok(matrix)
    }

    pub fn view(&self) -> MatRef<'_, T> {
        MatRef::from_column_major_slice(&self.values, self.rows, self.columns)
    }

    pub fn view_mut(&mut self) -> MatMut<'_, T> {
        MatMut::from_column_major_slice_mut(&mut self.values, self.rows, self.columns)
    }
}

impl<T> Deref for Matrix<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}

impl<T> DerefMut for Matrix<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.values
    }
}

pub fn scratch(size: StackReq) -> Result<MemBuffer> {
    MemBuffer::try_new(size).map_err(|_| OutOfMemory)
}

#[inline(always)]
pub fn column<T>(a: MatRef<'_, T>, j: usize) -> &[T] {
    a.col(j).try_as_col_major().expect("columns are dense").as_slice()
}

#[inline(always)]
pub fn column_mut<T>(a: MatMut<'_, T>, j: usize) -> &mut [T] {
    a.col_mut(j).try_as_col_major_mut().expect("columns are dense").as_slice_mut()
}

/// Runs an `#[inline(always)]` closure, compiled for this processor's widest vectors.
#[inline(always)]
pub fn vectorized(body: impl FnOnce()) {
    pulp::Arch::new().dispatch(body)
}

pub fn norm<T: Scalar>(values: &[T]) -> f64 {
    T::from_real_impl(&ColRef::from_slice(values).norm_l2()).widen().re
}

/// Scales `x` to length 1.
pub fn make_unit(x: &mut [c64]) {
    let length = norm(x);
    x.iter_mut().for_each(|value| *value /= length);
}

/// `y -= factor * x`
#[inline(always)]
pub fn subtract<T: Scalar>(y: &mut [T], factor: T, x: &[T]) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y -= factor * x);
}

/// Brings the largest entry near 1, exactly, and returns the factor that undoes it: faer's iterations
/// square their entries, and have absolute tolerances. `None` if an entry is not finite.
pub fn normalize<T: Scalar>(mut a: MatMut<T>) -> Option<f64> {
    let mut largest = 0f64;
    for j in 0..a.ncols() {
        for value in column(a.rb(), j).iter().map(|value| value.widen()) {
            if !value.is_finite() {
                return None;
            }
            largest = largest.max(value.re.abs()).max(value.im.abs());
        }
    }
    let scale = 2f64.powi(largest.log2().clamp(-1020.0, 1020.0) as i32);
    let inverse = scale.recip();
    for j in 0..a.ncols() {
        for value in column_mut(a.rb_mut(), j) {
            *value = T::narrow(value.widen() * inverse);
        }
    }
    Some(scale)
}
