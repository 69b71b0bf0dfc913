//! The logarithm of the gamma function and its derivative, for each entry of an array.

use std::array::from_fn;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI};

use bytemuck::Pod;
use half::{bf16, f16};

use crate::matrix::vectorized;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Function {
    Lgamma,
    Digamma,
}

#[derive(Clone, Copy)]
pub enum Float {
    BF16,
    F16,
    F32,
    F64,
}

/// The Bernoulli numbers B₂ to B₁₆, for series that hold from `SHIFT` on.
const BERNOULLI: [f64; 8] =
    [1. / 6., -1. / 30., 1. / 42., -1. / 30., 5. / 66., -691. / 2730., 7. / 6., -3617. / 510.];
const SHIFT: usize = 10;

/// Replaces each value. The thread must not flush subnormal numbers to zero.
pub fn apply(function: Function, float: Float, bytes: &mut [u8]) {
    let (brain, half) = (|x| bf16::from_bits(x).to_f64(), |x| f16::from_bits(x).to_f64());
    match float {
        Float::BF16 => each(function, bytes, brain, |y| bf16::from_f64(y).to_bits()),
        Float::F16 => each(function, bytes, half, |y| f16::from_f64(y).to_bits()),
        Float::F32 => each(function, bytes, f64::from, |y| y as f32),
        Float::F64 => each(function, bytes, |x| x, |y| y),
    }
}

fn each<T: Pod>(
    function: Function,
    bytes: &mut [u8],
    widen: impl Fn(T) -> f64,
    narrow: impl Fn(f64) -> T,
) {
    let [mut x, mut y] = [[0.0; 128]; 2];
    for values in bytemuck::cast_slice_mut::<_, T>(bytes).chunks_mut(x.len()) {
        let (x, y) = (&mut x[..values.len()], &mut y[..values.len()]);
        x.iter_mut().zip(&*values).for_each(|(x, &value)| *x = widen(value));
        match function {
            Function::Digamma => digamma(x, y),
            Function::Lgamma if size_of::<T>() < 8 => rough_lgamma(x, y),
            Function::Lgamma => y.iter_mut().zip(x).for_each(|(y, x)| *y = libm::lgamma(*x)),
        }
        values.iter_mut().zip(y).for_each(|(value, y)| *value = narrow(*y));
    }
}

/// Stirling's series. It is off by about 1e-14 near the zeros, which single precision does not show.
fn rough_lgamma(x: &[f64], y: &mut [f64]) {
    let terms: [_; 6] = from_fn(|k| BERNOULLI[k] / ((2 * k + 1) * (2 * k + 2)) as f64);
    vectorized(
        #[inline(always)]
        || {
            for (y, &x) in y.iter_mut().zip(x) {
                let product = (0..SHIFT).fold(1.0, |product, k| product * (x + k as f64));
                let (far, inverse) = (x + SHIFT as f64, 1.0 / (x + SHIFT as f64));
                let series = inverse * polynomial(terms, inverse * inverse);
                *y = (far - 0.5) * (ln(far) - 1.0) - ln(product / (2.0 * PI).sqrt()) - 0.5 + series;
            }
        },
    );
    for (y, &x) in y.iter_mut().zip(x) {
        if !(1e-50..1e25).contains(&x) || y.abs() < 1e-5 {
            *y = libm::lgamma(x);
        }
    }
}

/// Sums `ψ(x) - ψ(ROOT)` term by term, each a multiple of `x - ROOT`, so that nothing cancels.
fn digamma(x: &[f64], y: &mut [f64]) {
    const ROOT: [f64; 2] = [1.4616321449683622, 9.549995429965697e-17];
    let weights: [_; SHIFT] = from_fn(|k| 1.0 / (ROOT[0] + k as f64));
    // The series in 1/x², less its value at the root, over the difference of the two arguments.
    let (at_root, mut carry, mut slope) = (1.0 / (ROOT[0] + SHIFT as f64), 0.0, BERNOULLI);
    for (k, term) in slope.iter_mut().enumerate().rev() {
        carry = carry * at_root * at_root + *term / (2 * k + 2) as f64;
        *term = carry;
    }
    vectorized(
        #[inline(always)]
        || {
            for (y, &x) in y.iter_mut().zip(x) {
                let x = if x < 0.0 { 1.0 - x } else { x };
                let (offset, inverse) = (x - ROOT[0] - ROOT[1], 1.0 / (x + SHIFT as f64));
                let series = 0.5 + (inverse + at_root) * polynomial(slope, inverse * inverse);
                let growth = offset * at_root;
                let ratio = 1.0 + growth;
                let mut sum = growth * inverse * series + (growth - (ratio - 1.0)) / ratio;
                for k in (0..SHIFT).rev() {
                    sum += offset * weights[k] / (x + k as f64);
                }
                *y = sum + ln(ratio);
            }
        },
    );
    for (y, &x) in y.iter_mut().zip(x) {
        if x == 0.0 || x == f64::INFINITY {
            *y = if x == 0.0 { -1.0 / x } else { x };
        } else if x < 0.0 {
            let part = x - x.round();
            *y = if part == 0.0 { f64::NAN } else { *y - PI / (PI * part).tan() };
        }
    }
}

#[inline(always)]
fn polynomial<const N: usize>(terms: [f64; N], x: f64) -> f64 {
    terms[..N - 1].iter().rfold(terms[N - 1], |sum, term| sum * x + term)
}

/// The logarithm of a positive normal number. Unlike `f64::ln`, it vectorizes.
#[inline(always)]
fn ln(x: f64) -> f64 {
    const TWO_TO_52: f64 = (1u64 << 52) as f64;
    let biased = x.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let near_one = f64::from_bits(x.to_bits().wrapping_sub(biased.wrapping_sub(1023) << 52));
    let exponent = f64::from_bits(TWO_TO_52.to_bits() | biased) - (TWO_TO_52 + 1023.0);
    let s = (near_one - 1.0) / (near_one + 1.0);
    exponent * LN_2 + s * polynomial::<11>(from_fn(|k| 2.0 / (2 * k + 1) as f64), s * s)
}
