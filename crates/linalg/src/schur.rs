//! The complex Schur form by plane rotations, for matrices on which faer's goes wrong: where a
//! sweep's bulge underflows to zero, it stores a 1 in the matrix.

use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{MatMut, MatRef, c64};

use crate::matrix::Scalar;
use crate::range::largest_part;

/// Whether some of these entries or eigenvalues are so much smaller than others that a bulge, which
/// is as small as the product of two, could underflow.
pub fn is_needed(values: &[c64]) -> bool {
    let sizes = values.iter().map(|value| value.size()).filter(|&size| size != 0.0);
    sizes.clone().fold(f64::MAX, f64::min) < 1e-90 * sizes.fold(0.0, f64::max)
}

/// Makes `a` upper triangular while `z a zᴴ` stays the same. Returns whether it converged.
pub fn triangularize(mut a: MatMut<c64>, mut z: MatMut<c64>) -> bool {
    let (n, noise) = (a.nrows(), f64::EPSILON * a.norm_max());
    for j in 0..n {
        (j + 1..n - 1).rev().for_each(|i| annul(a.rb_mut(), z.rb_mut(), i, j, n));
    }
    let (mut end, mut sweeps) = (n, 0);
    while end > 1 {
        let floor = if sweeps > 30 { noise } else { f64::MIN_POSITIVE };
        let start = (1..end).rfind(|&i| is_negligible(a.rb(), i, floor)).unwrap_or(0);
        if start > 0 {
            a[(start, start - 1)] = c64::ZERO;
        }
        if start == end - 1 {
            (end, sweeps) = (start, 0);
            continue;
        }
        sweeps += 1;
        if sweeps > 300 {
            return false;
        }
        let corner = a.rb().get(end - 2..end, end - 2..end);
        // An odd shift now and then breaks a cycle.
        let shift = match sweeps % 10 {
            0 => corner[(1, 1)] + 0.75 * corner[(1, 0)].size(),
            _ => nearer_eigenvalue(corner),
        };
        let first = [a[(start, start)] - shift, a[(start + 1, start)]];
        rotate(a.rb_mut(), z.rb_mut(), first, start, start, end.min(start + 3));
        (start + 1..end - 1).for_each(|i| annul(a.rb_mut(), z.rb_mut(), i, i - 1, end.min(i + 3)));
    }
    true
}

/// Whether the entry left of the diagonal in row `i` can go, with no harm to a small eigenvalue.
fn is_negligible(a: MatRef<c64>, i: usize, floor: f64) -> bool {
    let [x, below, above, y] =
        [(i - 1, i - 1), (i, i - 1), (i - 1, i), (i, i)].map(|at| a[at].size());
    below <= floor
        || below <= f64::EPSILON * (x + y)
            && below.sqrt() * above.sqrt() <= f64::EPSILON * x.sqrt() * y.sqrt()
}

/// The eigenvalue of a 2×2 matrix that is nearer to its last entry.
fn nearer_eigenvalue(a: MatRef<c64>) -> c64 {
    let (half, coupling) = ((a[(0, 0)] - a[(1, 1)]) / 2.0, a[(0, 1)].sqrt() * a[(1, 0)].sqrt());
    if coupling == c64::ZERO {
        return a[(1, 1)];
    }
    let scale = half.size().max(coupling.size());
    let (half, scaled) = (half / scale, coupling / scale);
    let root = (half * half + scaled * scaled).sqrt();
    let far = if (half * root.conj()).re < 0.0 { half - root } else { half + root };
    a[(1, 1)] - coupling * (scaled / far)
}

/// Makes the entry below row `i` in column `j` zero. Rows from `rows` on have nothing to mix.
fn annul(mut a: MatMut<c64>, z: MatMut<c64>, i: usize, j: usize, rows: usize) {
    let pair = [a[(i, j)], a[(i + 1, j)]];
    rotate(a.rb_mut(), z, pair, i, j, rows);
    a[(i + 1, j)] = c64::ZERO;
}

/// Applies to rows and columns `i` and `i + 1` the rotation that would annul the second of `pair`.
fn rotate(mut a: MatMut<c64>, z: MatMut<c64>, pair: [c64; 2], i: usize, from: usize, rows: usize) {
    if pair[1] == c64::ZERO {
        return;
    }
    let scale = largest_part(pair[0]).max(largest_part(pair[1]));
    let [x, y] = pair.map(|value| value / scale);
    let length = (x.norm_sqr() + y.norm_sqr()).sqrt();
    let mix = |a: MatMut<c64>, cos: c64, sin: c64| {
        let (x, y) = a.two_cols_mut(i, i + 1);
        for (x, y) in x.iter_mut().zip(y.iter_mut()) {
            (*x, *y) = (cos * *x + sin * *y, cos.conj() * *y - sin.conj() * *x);
        }
    };
    let (cos, sin) = (x / length, y / length);
    mix(a.rb_mut().get_mut(.., from..).transpose_mut(), cos.conj(), sin.conj());
    mix(a.get_mut(..rows, ..), cos, sin);
    mix(z, cos, sin);
}
