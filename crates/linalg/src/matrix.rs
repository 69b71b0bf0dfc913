//! The element types, workspaces and small kernels that the routines share.

use std::ops::{Add, Deref, DerefMut, Mul, Neg, Sub};

use bytemuck::Pod;
use faer::dyn_stack::{MemBuffer, StackReq};
use faer::linalg::matmul::dot::inner_prod;
use faer::traits::{ComplexField, pulp};
use faer::{ColRef, Conj, MatMut, MatRef, RowRef, c32, c64};

use crate::{OutOfMemory, Result};

pub trait Scalar:
    ComplexField
    + Pod
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Neg<Output = Self>
{
    type Part: Scalar;
    type Complex: Scalar;
    /// Its like in double precision.
    type Wide: Scalar;
    const ZERO: Self;
    const ONE: Self;
    const EPSILON: f64;
    /// The largest size whose reciprocal is still far from underflow.
    const SAFE: f64;
    /// An exponent for a matrix's largest entry that leaves room above it for sums, and nearly all
    /// of the range below it for small entries.
    const HIGH: i32;

    fn widen(self) -> c64;

    /// A real type keeps the real part.
    fn narrow(value: c64) -> Self;

    fn of(value: f64) -> Self {
        Self::narrow(value.into())
    }

    #[inline(always)]
    fn times(self, factor: f64) -> Self {
        Self::narrow(self.widen() * factor)
    }

    /// The magnitude by which LAPACK chooses pivots.
    #[inline(always)]
    fn size(self) -> f64 {
        if Self::IS_REAL { self.widen().re.abs() } else { self.widen().l1_norm() }
    }

    fn magnitude(self) -> f64 {
        if Self::IS_REAL { self.size() } else { self.widen().norm() }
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
            type Wide = f64;
            type Part = $real;
            type Complex = $complex;
            const EPSILON: f64 = <$real>::EPSILON as f64;
            const SAFE: f64 = <$real>::EPSILON as f64 / <$real>::MIN_POSITIVE as f64;
            const HIGH: i32 = <$real>::MAX_EXP - <$real>::MANTISSA_DIGITS as i32 - 24;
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
            type Wide = c64;
            type Part = $real;
            type Complex = $complex;
            const EPSILON: f64 = <$real>::EPSILON as f64;
            const SAFE: f64 = <$real>::EPSILON as f64 / <$real>::MIN_POSITIVE as f64;
            const HIGH: i32 = <$real>::MAX_EXP - <$real>::MANTISSA_DIGITS as i32 - 24;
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

    pub fn identity(n: usize) -> Result<Self> {
        let mut matrix = Self::zeros(n, n)?;
        matrix.iter_mut().step_by(n + 1).for_each(|value| *value = T::ONE);
        Ok(matrix)
    }

    #[inline(always)]
    pub fn two_columns(&mut self, j: usize, k: usize) -> [&mut [T]; 2] {
        let ranges = [j, k].map(|j| j * self.rows..(j + 1) * self.rows);
        self.values.get_disjoint_mut(ranges).expect("they are two of its columns")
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

/// `xᴴ y`
#[inline(always)]
pub fn dot<T: Scalar>(x: &[T], y: &[T]) -> T {
    inner_prod(RowRef::from_slice(x), Conj::Yes, ColRef::from_slice(y), Conj::No)
}

/// `y -= factor * x`
#[inline(always)]
pub fn subtract<T: Scalar>(y: &mut [T], factor: T, x: &[T]) {
    y.iter_mut().zip(x).for_each(|(y, &x)| *y -= factor * x);
}
