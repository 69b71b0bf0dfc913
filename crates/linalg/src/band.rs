//! The QR iteration, for real tridiagonal and bidiagonal matrices.
//!
//! faer's own neglects whatever is small beside the largest entry. So it finds the eigenvalue 0 in
//! `diag(1, 1e-20)`, and may not converge if entries differ widely. This one judges each entry by
//! its neighbours, and squares none.

use crate::Result;
use crate::matrix::{Matrix, Scalar, vectorized};

/// `left · band · rightᵀ` stays the same while the band becomes diagonal. A side that is not wanted
/// is empty.
pub struct Band<R> {
    pub diagonal: Vec<f64>,
    /// Entry `i` is at row `i` and column `i + 1`. The last is unused.
    pub beside: Vec<f64>,
    pub left: Matrix<R>,
    pub right: Matrix<R>,
}

impl<R: Scalar> Band<R> {
    pub fn zeros(n: usize, left: bool, right: bool) -> Result<Self> {
        let side = |is_wanted| Matrix::identity(if is_wanted { n } else { 0 });
        Ok(Self {
            diagonal: vec![0.0; n],
            beside: vec![0.0; n],
            left: side(left)?,
            right: side(right)?,
        })
    }

    /// Takes the band as symmetric, and leaves its eigenvalues in rising order and their vectors in
    /// `left`. Returns whether it converged.
    pub fn find_eigenvalues(&mut self) -> bool {
        let converged = self.iterate(true);
        self.sort(|x, y| x < y);
        converged
    }

    /// Takes the band as upper bidiagonal, and leaves its singular values in falling order. Returns
    /// whether it converged.
    pub fn find_singular_values(&mut self) -> bool {
        let (converged, n) = (self.iterate(false), self.diagonal.len());
        for (j, value) in self.diagonal.iter_mut().enumerate() {
            if *value < 0.0 && !self.right.is_empty() {
                self.right[j * n..][..n].iter_mut().for_each(|entry| *entry = -*entry);
            }
            *value = value.abs();
        }
        self.sort(|x, y| x > y);
        converged
    }

    fn sort(&mut self, precedes: impl Fn(f64, f64) -> bool) {
        let d = &mut self.diagonal;
        for i in 0..d.len() {
            let first = (i..d.len()).fold(i, |j, k| if precedes(d[k], d[j]) { k } else { j });
            d.swap(i, first);
            for side in [&mut self.left, &mut self.right] {
                if first != i && !side.is_empty() {
                    let [x, y] = side.two_columns(i, first);
                    x.swap_with_slice(y);
                }
            }
        }
    }

    fn iterate(&mut self, is_symmetric: bool) -> bool {
        let mut end = self.diagonal.len();
        let (mut last, mut stalls, mut is_flipped) = (end..end, 0, false);
        while end > 1 {
            let split = self.beside[..end - 1].iter().rposition(|&e| e == 0.0);
            let block = split.map_or(0, |i| i + 1)..end;
            if block.len() == 1 {
                end -= 1;
                continue;
            }
            let (d, e) =
                (&mut self.diagonal[block.clone()], &mut self.beside[block.start..end - 1]);
            // A sweep keeps small values only if it runs from the large end.
            if end <= last.start {
                is_flipped = d[0].abs() < d[d.len() - 1].abs();
            }
            stalls = if block == last { stalls + 1 } else { 0 };
            last = block.clone();
            let patience = 30 + 2 * d.len();
            if stalls > 10 * patience {
                return false;
            }
            if stalls > patience && split_anywhere(d, e, R::EPSILON) {
                continue;
            }
            let (mut left, mut right) = (&mut self.left, &mut self.right);
            if is_flipped {
                d.reverse();
                e.reverse();
                if !is_symmetric {
                    (left, right) = (right, left);
                }
            }
            let side = |vectors| Side { vectors, start: block.start, end, is_flipped };
            vectorized(
                #[inline(always)]
                || match is_symmetric {
                    true => tridiagonal_step(d, e, side(left)),
                    false => bidiagonal_step(d, e, side(left), side(right)),
                },
            );
            if is_flipped {
                d.reverse();
                e.reverse();
            }
        }
        true
    }
}

/// For a block whose sweeps underflow on their way: drops its least coupling, if that is rounding
/// error beside its largest entry.
fn split_anywhere(d: &[f64], e: &mut [f64], epsilon: f64) -> bool {
    let noise = epsilon * d.iter().chain(&*e).fold(0.0, |largest, x| x.abs().max(largest));
    let least = e.iter_mut().min_by(|x, y| x.abs().total_cmp(&y.abs()));
    least.filter(|e| e.abs() <= noise).map(|e| *e = 0.0).is_some()
}

/// A block's vectors, in the order in which a step sees the block.
struct Side<'a, R> {
    vectors: &'a mut Matrix<R>,
    start: usize,
    end: usize,
    is_flipped: bool,
}

impl<R: Scalar> Side<'_, R> {
    /// Mixes vectors `i` and `i + 1`.
    #[inline(always)]
    fn rotate(&mut self, i: usize, cos: f64, sin: f64) {
        if self.vectors.is_empty() {
            return;
        }
        let [x, y] = match self.is_flipped {
            true => self.vectors.two_columns(self.end - 1 - i, self.end - 2 - i),
            false => self.vectors.two_columns(self.start + i, self.start + i + 1),
        };
        let (cos, sin) = (R::of(cos), R::of(sin));
        for (x, y) in x.iter_mut().zip(y) {
            (*x, *y) = (cos * *x + sin * *y, cos * *y - sin * *x);
        }
    }
}

/// The cosine and sine that turn `(x, y)` into `(r, 0)`, and that `r`.
#[inline(always)]
fn rotation(x: f64, y: f64) -> (f64, f64, f64) {
    if y == 0.0 {
        return (1.0, 0.0, x);
    }
    let is_steep = y.abs() > x.abs();
    let (large, small) = if is_steep { (y, x) } else { (x, y) };
    let ratio = small / large;
    // A square root just above 1 rounds down more often than up, and many sweeps would add that up.
    let square = ratio * ratio;
    let length = if square < 1e-8 { 1.0 + square / 2.0 } else { (1.0 + square).sqrt() };
    let (major, minor) = (1.0 / length, ratio / length);
    if is_steep { (minor, major, large * length) } else { (major, minor, large * length) }
}

/// The magnitude of `(x, y)`, sooner than libm has it.
#[inline(always)]
fn length(x: f64, y: f64) -> f64 {
    rotation(x, y).2.abs()
}

/// Drops a coupling that is negligible, or else sweeps once with Wilkinson's shift.
#[inline(always)]
fn tridiagonal_step<R: Scalar>(d: &mut [f64], e: &mut [f64], mut vectors: Side<R>) {
    let (last, tolerance) = (e.len(), R::EPSILON / 2.0);
    let is_negligible = |&i: &usize| {
        let (x, y, coupling) = (d[i].abs(), d[i + 1].abs(), e[i].abs());
        coupling < f64::MIN_POSITIVE
            || coupling <= tolerance * (x + y) && coupling <= tolerance * x.sqrt() * y.sqrt()
    };
    if let Some(i) = (0..last).rfind(is_negligible) {
        e[i] = 0.0;
        return;
    }
    // This is the tangent of the rotation that would make the last two rows diagonal.
    let cotangent = (d[last] - d[last - 1]) / (2.0 * e[last - 1]);
    let tangent = 1.0 / (cotangent + length(cotangent, 1.0).copysign(cotangent));
    let shift = d[last] + tangent * e[last - 1];
    if last == 1 {
        let (cos, sin, _) = rotation(1.0, -tangent);
        vectors.rotate(0, cos, sin);
        (d[0], d[1], e[0]) = (d[0] - tangent * e[0], shift, 0.0);
        return;
    }
    // The shift is explicit: chasing a bulge would cancel the digits of a small entry that follows
    // a large one.
    let (mut cos, mut sin, mut pivot) = (1.0, 0.0, d[0] - shift);
    for i in 0..last {
        let (corner, coupling, next) = (cos * pivot, cos * e[i], d[i + 1] - shift);
        let (sin_before, r);
        (sin_before, (cos, sin, r)) = (sin, rotation(pivot, e[i]));
        if i > 0 {
            e[i - 1] = sin_before * r;
        }
        d[i] = corner + sin * (cos * coupling + sin * next) + shift;
        pivot = cos * next - sin * coupling;
        vectors.rotate(i, cos, sin);
    }
    (d[last], e[last - 1]) = (cos * pivot + shift, sin * pivot);
}

/// Drops a coupling that is negligible, or else sweeps once. The tests are Demmel and Kahan's, which
/// keep the leading digits of every singular value.
#[inline(always)]
fn bidiagonal_step<R: Scalar>(d: &mut [f64], e: &mut [f64], left: Side<R>, right: Side<R>) {
    let (last, tolerance) = (e.len(), 4.0 * R::EPSILON);
    if e[last - 1].abs() <= tolerance * d[last].abs() {
        e[last - 1] = 0.0;
        return;
    }
    // `bound` estimates the least singular value of the rows so far.
    let [mut bound, mut least, mut largest] = [d[0].abs(); 3];
    for (coupling, next) in e.iter_mut().zip(&d[1..]) {
        if coupling.abs() <= tolerance * bound + f64::MIN_POSITIVE {
            *coupling = 0.0;
            return;
        }
        bound = next.abs() * (bound / (bound + coupling.abs()));
        least = least.min(bound);
        largest = largest.max(next.abs()).max(coupling.abs());
    }
    // A shift puts an error of the largest value's size into all of them.
    if least / largest * (100 * d.len()) as f64 <= f64::EPSILON / R::EPSILON {
        return sweep_without_shift(d, e, left, right);
    }
    let (x, y, coupling) = (d[last - 1].abs(), d[last].abs(), e[last - 1]);
    let larger_value = (length(x + y, coupling) + length(x - y, coupling)) / 2.0;
    sweep_with_shift(d, e, x / larger_value * y, left, right)
}

#[inline(always)]
fn sweep_with_shift<R: Scalar>(
    d: &mut [f64],
    e: &mut [f64],
    shift: f64,
    mut left: Side<R>,
    mut right: Side<R>,
) {
    let (mut lead, mut bulge) = ((d[0].abs() - shift) * (d[0].signum() + shift / d[0]), e[0]);
    for i in 0..e.len() {
        let (cos, sin, r) = rotation(lead, bulge);
        right.rotate(i, cos, sin);
        if i > 0 {
            e[i - 1] = r;
        }
        let (corner, coupling) = (cos * d[i] + sin * e[i], cos * e[i] - sin * d[i]);
        let (below, next) = (sin * d[i + 1], cos * d[i + 1]);
        let (cos, sin, r) = rotation(corner, below);
        left.rotate(i, cos, sin);
        (d[i], d[i + 1]) = (r, cos * next - sin * coupling);
        lead = cos * coupling + sin * next;
        if let Some(coupling) = e.get_mut(i + 1) {
            (bulge, *coupling) = (sin * *coupling, cos * *coupling);
        }
    }
    e[e.len() - 1] = lead;
}

/// It subtracts nothing, and so loses no digits.
#[inline(always)]
fn sweep_without_shift<R: Scalar>(
    d: &mut [f64],
    e: &mut [f64],
    mut left: Side<R>,
    mut right: Side<R>,
) {
    let (last, mut right_cos, mut left_cos, mut left_sin) = (e.len(), 1.0, 1.0, 0.0);
    for i in 0..last {
        let (cos, sin, r) = rotation(d[i] * right_cos, e[i]);
        right.rotate(i, cos, sin);
        right_cos = cos;
        if i > 0 {
            e[i - 1] = left_sin * r;
        }
        (left_cos, left_sin, d[i]) = rotation(left_cos * r, d[i + 1] * sin);
        left.rotate(i, left_cos, left_sin);
    }
    let corner = d[last] * right_cos;
    (d[last], e[last - 1]) = (corner * left_cos, corner * left_sin);
}
