//! Arithmetic that holds at the ends of a type's range, where faer's reciprocals and norms do not.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{ColRef, MatMut, c64};

use crate::matrix::{Scalar, column, column_mut};

/// Whether a number of this size and its reciprocal are both far from underflow.
#[inline(always)]
pub fn is_safe<T: Scalar>(size: f64) -> bool {
    (1.0 / T::SAFE..=T::SAFE).contains(&size)
}

/// Unlike the magnitude, this cannot overflow.
#[inline(always)]
pub fn largest_part(value: c64) -> f64 {
    value.re.abs().max(value.im.abs())
}

#[inline(always)]
pub fn divide<T: Scalar>(x: T, y: T) -> T {
    if T::IS_REAL {
        return T::of(x.widen().re / y.widen().re);
    }
    let scale = largest_part(y.widen());
    if is_safe::<T>(scale) || scale == 0.0 || scale.is_infinite() {
        return x * y.reciprocal();
    }
    // Whichever step makes the number larger comes last, so that only the quotient can overflow.
    let (x, turn) = (x.widen(), (y.widen() / scale).inv());
    T::narrow(if scale < 1.0 { x * turn / scale } else { x / scale * turn })
}

/// The number of magnitude 1 that points the way of `value`, and 1 for zero.
pub fn direction(value: c64) -> c64 {
    if value == c64::ZERO {
        return c64::ONE;
    }
    let scaled = value / largest_part(value);
    scaled / scaled.norm_sqr().sqrt()
}

pub fn norm<T: Scalar>(values: &[T]) -> f64 {
    let quick = T::from_real_impl(&ColRef::from_slice(values).norm_l2()).widen().re;
    if is_safe::<T>(quick) || quick.is_nan() {
        return quick;
    }
    let wide = values.iter().map(|value| value.widen());
    let scale = wide.clone().map(largest_part).fold(0.0, f64::max);
    if scale == 0.0 || scale.is_infinite() {
        return scale;
    }
    scale * wide.map(|value| (value / scale).norm_sqr()).sum::<f64>().sqrt()
}

/// Scales `x` to length 1.
pub fn make_unit(x: &mut [c64]) {
    let length = norm(x);
    x.iter_mut().for_each(|value| *value /= length);
}

/// Multiplies by the power of two that brings the largest entry near `2^exponent`, or as near as one
/// factor can. Returns the factor that undoes it, or `None` if an entry is not finite.
pub fn normalize<T: Scalar>(mut a: MatMut<T>, exponent: i32) -> Option<f64> {
    let mut largest = 0f64;
    for j in 0..a.ncols() {
        for value in column(a.rb(), j).iter().map(|value| value.widen()) {
            if !value.is_finite() {
                return None;
            }
            largest = largest.max(largest_part(value));
        }
    }
    let scale = 2f64.powi((largest.log2() - f64::from(exponent)).clamp(-1020.0, 1020.0) as i32);
    let inverse = scale.recip();
    for j in 0..a.ncols() {
        for value in column_mut(a.rb_mut(), j) {
            *value = value.times(inverse);
        }
    }
    Some(scale)
}
