//! The Schur form by the QR iteration. faer does not export its own, which also goes wrong for some
//! complex matrices: where a sweep's bulge underflows to zero, it stores a 1 in the matrix.

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, MatMut, MatRef, Par, c64};

use crate::balance::isolate;
use crate::matrix::{Matrix, NAN, Scalar, vectorized};
use crate::range::{direction, largest_part, normalize};
use crate::{Result, qr, reduce};

/// From this order on, a block's last `WINDOW` rows are searched for eigenvalues that have converged.
const EARLY_FROM: usize = 110;
const WINDOW: usize = 56;
/// How many of the window's other eigenvalues then serve as shifts.
const SHIFTS: usize = 32;

/// Whether some of these entries or eigenvalues are so much smaller than others that a bulge, which
/// is as small as the product of two, could underflow.
pub fn is_needed(values: &[c64]) -> bool {
    let sizes = values.iter().map(|value| value.size()).filter(|&size| size != 0.0);
    sizes.clone().fold(f64::MAX, f64::min) < 1e-90 * sizes.fold(0.0, f64::max)
}

/// Replaces `a` with its Schur form, working in double precision. Returns whether it converged. If
/// not, all is NaN.
pub fn gees<T: Scalar>(mut a: MatMut<T>, mut vectors: Option<MatMut<T>>) -> Result<bool> {
    let (n, (order, block)) = (a.nrows(), isolate(a.rb()));
    let entry = |i: usize, j: usize| T::Wide::narrow(a[(order[i], order[j])].widen());
    let Some(mut form) = Schur::of(n, entry, block, vectors.is_some(), T::EPSILON)? else {
        a.fill(T::narrow(NAN));
        vectors.iter_mut().for_each(|vectors| vectors.fill(T::narrow(NAN)));
        return Ok(false);
    };
    // If one entry beside a pair's diagonal underflows, the other must be the upper one.
    for i in 1..n {
        if T::narrow(form.at(i - 1, i)) == T::ZERO && T::narrow(form.at(i, i - 1)) != T::ZERO {
            form.rotate([c64::ZERO, c64::ONE], i - 1, i - 1, i + 1);
        }
    }
    for j in 0..n {
        (0..n).for_each(|i| a[(i, j)] = T::narrow(form.at(i, j)));
        if let Some(vectors) = &mut vectors {
            (0..n).for_each(|i| vectors[(order[i], j)] = T::narrow(form.z[j * n + i].widen()));
        }
    }
    Ok(true)
}

/// The eigenvalue in row `i` of a Schur form. Of a pair, the one above the real axis is first.
pub fn eigenvalue<T: Scalar>(t: MatRef<T>, i: usize) -> c64 {
    let coupling = |j: usize| t[(i, j)].size().sqrt() * t[(j, i)].size().sqrt();
    let [before, after] = [i.wrapping_sub(1), i + 1].map(|j| (j < t.nrows()).then(|| coupling(j)));
    t[(i, i)].widen() + c64::new(0.0, after.unwrap_or(0.0) - before.unwrap_or(0.0))
}

/// A matrix as `z t zᴴ`, with a unitary `z`.
pub struct Schur<T> {
    n: usize,
    /// The precision that the result is wanted in.
    epsilon: f64,
    /// Its columns are `n | 1` apart, so that a row does not crowd into a few of the cache's sets.
    t: Matrix<T>,
    /// Empty unless it is wanted.
    pub z: Matrix<T>,
}

impl<T: Scalar> Schur<T> {
    /// Makes `t` upper triangular, but for a 2×2 block for each complex pair of a real matrix. The
    /// matrix is so already outside `block`. `None` if it is not finite or does not converge.
    pub fn of(
        n: usize,
        entry: impl Fn(usize, usize) -> T,
        block: Range<usize>,
        vectors: bool,
        epsilon: f64,
    ) -> Result<Option<Self>> {
        let t = Matrix::from_fn(n | 1, n, |i, j| if i < n { entry(i, j) } else { T::ZERO })?;
        let mut form = Self { n, epsilon, t, z: Matrix::identity(if vectors { n } else { 0 })? };
        let Some(scale) = normalize(form.t.view_mut(), T::HIGH) else { return Ok(None) };
        form.reduce(block)?;
        let converged = form.iterate()?;
        form.t.iter_mut().for_each(|value| *value = value.times(scale));
        Ok(converged.then_some(form))
    }

    #[inline(always)]
    pub fn at(&self, i: usize, j: usize) -> c64 {
        self.t[j * (self.n | 1) + i].widen()
    }

    fn set(&mut self, i: usize, j: usize, value: f64) {
        self.t[j * (self.n | 1) + i] = T::of(value);
    }

    fn reduce(&mut self, block: Range<usize>) -> Result<()> {
        let Range { start, end } = block;
        if block.is_empty() {
            return Ok(());
        }
        let (mut t, mut tau) = (self.t.view_mut(), Matrix::zeros(end - 1, 1)?);
        reduce::hessenberg(t.rb_mut(), &mut tau, block)?;
        if !self.z.is_empty() {
            let mut q = self.z.view_mut().get_mut(start + 1..end, start + 1..end);
            q.copy_from(t.rb().get(start + 1..end, start..end - 1));
            qr::orgqr(q, &tau[start..])?;
        }
        (start + 2..end).for_each(|i| t.rb_mut().get_mut(i..end, i - 2).fill(T::ZERO));
        Ok(())
    }

    fn iterate(&mut self) -> Result<bool> {
        let noise = self.epsilon * self.t.iter().fold(0.0, |most, value| value.size().max(most));
        let (mut end, mut sweeps, mut shifts) = (self.n, 0, Vec::new());
        while end > 1 {
            let floor = if sweeps > 30 { noise } else { f64::MIN_POSITIVE };
            let start = (1..end).rfind(|&i| self.is_negligible(i, floor)).unwrap_or(0);
            if start > 0 {
                self.set(start, start - 1, 0.0);
            }
            let is_pair = T::IS_REAL && start == end - 2;
            if is_pair {
                self.standardize(start);
            }
            if is_pair || start == end - 1 {
                (end, sweeps) = (start, 0);
                continue;
            }
            if end - start < EARLY_FROM {
                shifts.clear();
            } else if shifts.is_empty() && sweeps < 9 {
                (shifts, sweeps) = (self.deflate_early(end)?, sweeps + 1);
                continue;
            }
            sweeps += usize::from(shifts.is_empty());
            if sweeps > 30 * self.n.max(10) {
                return Ok(false);
            }
            // An odd shift now and then breaks a cycle.
            let odd = |i, j| self.at(i, i) + c64::new(0.75, 0.66) * self.at(j + 1, j).size();
            let shift = match sweeps % 20 {
                10 if shifts.is_empty() => odd(end - 1, end - 2),
                0 if shifts.is_empty() => odd(start, start),
                _ => shifts.pop().unwrap_or_else(|| nearer_eigenvalue(self.corner(end - 2))),
            };
            if T::IS_REAL {
                self.sweep_twice(start, end, shift);
            } else {
                let first = [self.at(start, start) - shift, self.at(start + 1, start)];
                self.rotate(first, start, start, end.min(start + 3));
                (start + 1..end - 1).for_each(|i| self.annul(i, end.min(i + 3)));
            }
        }
        Ok(true)
    }

    /// Aggressive early deflation, after Braman, Byers and Mathias. In the Schur form of the window
    /// that ends at `end`, the entry left of it becomes a column, whose last entries may be
    /// negligible. Returns shifts, unless so many were that another try pays.
    fn deflate_early(&mut self, end: usize) -> Result<Vec<c64>> {
        let (top, epsilon) = (end - WINDOW, self.epsilon);
        let entry = |i, j| T::narrow(self.at(top + i, top + j));
        let Some(window) = Self::of(WINDOW, entry, 0..WINDOW, true, epsilon)? else {
            return Ok(Vec::new());
        };
        let spike = |i: usize| window.z[i * WINDOW].conjugate() * self.t.view()[(top, top - 1)];
        let value = |i| eigenvalue(window.t.view().get(..WINDOW, ..), i);
        let is_live =
            |&i: &usize| spike(i).size() > f64::MIN_POSITIVE.max(epsilon * value(i).size());
        let mut kept = (0..WINDOW).rfind(is_live).map_or(0, |i| i + 1);
        kept += usize::from((1..WINDOW).contains(&kept) && window.at(kept, kept - 1) != c64::ZERO);
        let count = if WINDOW - kept > WINDOW / 7 { 0 } else { SHIFTS };
        let shifts =
            (kept - count..kept).map(value).filter(|w| !T::IS_REAL || w.im >= 0.0).collect();
        if kept == WINDOW {
            return Ok(shifts);
        }

        // With that column before it, and a row of zeros above, it goes back to Hessenberg form.
        let n = WINDOW + 1;
        let t = Matrix::from_fn(n | 1, n, |i, j| match (i, j) {
            (1..=WINDOW, 1..) => T::narrow(window.at(i - 1, j - 1)),
            (1.., 0) if i <= kept => spike(i - 1),
            _ => T::ZERO,
        })?;
        let mut back = Self { n, epsilon, t, z: Matrix::identity(n)? };
        back.reduce(0..kept + 1)?;
        let (mut t, mut q) = (self.t.view_mut(), window.z);
        multiply(q.view_mut(), back.z.view().get(1.., 1..))?;
        t.rb_mut().get_mut(top..end, top - 1..end).copy_from(back.t.view().get(1..n, ..));
        multiply(t.rb_mut().get_mut(..top, top..end), q.view())?;
        if !self.z.is_empty() {
            multiply(self.z.view_mut().get_mut(.., top..end), q.view())?;
        }
        q.iter_mut().for_each(|value| *value = value.conjugate());
        multiply(t.get_mut(top..end, end..).transpose_mut(), q.view())?;
        Ok(shifts)
    }

    /// The 2×2 block from row and column `i`, by rows.
    #[inline(always)]
    fn corner(&self, i: usize) -> [c64; 4] {
        [self.at(i, i), self.at(i, i + 1), self.at(i + 1, i), self.at(i + 1, i + 1)]
    }

    /// Whether the entry left of the diagonal in row `i` can go, with no harm to a small eigenvalue.
    fn is_negligible(&self, i: usize, floor: f64) -> bool {
        let [x, above, below, y] = self.corner(i - 1).map(Scalar::size);
        below <= floor
            || below <= self.epsilon * (x + y)
                && below.sqrt() * above.sqrt() <= self.epsilon * x.sqrt() * y.sqrt()
    }

    /// A sweep with `shift` and one with its conjugate, which together are real.
    fn sweep_twice(&mut self, start: usize, end: usize, shift: c64) {
        let [a, b, c, d] = self.corner(start).map(|value| value.re);
        let (a, d, next) = (a - shift.re, d - shift.re, self.at(start + 2, start + 1).re);
        let scale = a.abs() + shift.im.abs() + c.abs();
        let (squares, c) = (a * (a / scale) + shift.im * (shift.im / scale), c / scale);
        self.reflect([squares + c * b, c * (a + d), c * next], start, start, end.min(start + 4));
        for i in start + 1..end - 2 {
            self.reflect([0, 1, 2].map(|k| self.at(i + k, i - 1).re), i, i - 1, end.min(i + 4));
            self.set(i + 1, i - 1, 0.0);
            self.set(i + 2, i - 1, 0.0);
        }
        self.annul(end - 2, end);
    }

    /// Makes a real 2×2 block triangular, or else gives it an equal diagonal and opposite signs beside.
    fn standardize(&mut self, i: usize) {
        let measure = |form: &Self| {
            let [a, b, c, d] = form.corner(i).map(|value| value.re);
            let sign = b.signum() * c.signum();
            ([a, b, c, d], (a - d) / 2.0, b.abs().sqrt() * c.abs().sqrt(), sign)
        };
        let ([a, b, c, d], half, coupling, sign) = measure(self);
        if sign < 0.0 && half.abs() < coupling {
            let (sum, gap) = (b + c, d - a);
            let pair = [sum.hypot(gap) + sum.abs(), gap * sum.signum()];
            self.rotate(pair.map(c64::from), i, i, i + 2);
            (i..i + 2).for_each(|i| self.set(i, i, (a + d) / 2.0));
        }
        // Rounding in that rotation can leave the eigenvalues real.
        let ([a, b, c, d], half, coupling, sign) = measure(self);
        if c == 0.0 || sign < 0.0 && half.abs() < coupling {
            return;
        }
        let root = match sign < 0.0 {
            true => (half.abs() - coupling).sqrt() * (half.abs() + coupling).sqrt(),
            false => half.hypot(coupling),
        };
        let far = half + root.copysign(half);
        let change = if far == 0.0 { 0.0 } else { sign * coupling * (coupling / far) };
        self.rotate([far, c].map(c64::from), i, i, i + 2);
        self.set(i, i, a + change);
        self.set(i, i + 1, b - c);
        self.set(i + 1, i, 0.0);
        self.set(i + 1, i + 1, d - change);
    }

    /// Makes the entry below row `i` in column `i - 1` zero.
    fn annul(&mut self, i: usize, rows: usize) {
        self.rotate([self.at(i, i - 1), self.at(i + 1, i - 1)], i, i - 1, rows);
        self.set(i + 1, i - 1, 0.0);
    }

    /// Mixes by the rotation that would annul the second of `pair`.
    fn rotate(&mut self, pair: [c64; 2], i: usize, from: usize, rows: usize) {
        if pair[1] == c64::ZERO {
            return;
        }
        let scale = largest_part(pair[0]).max(largest_part(pair[1]));
        let [x, y] = pair.map(|value| value / scale);
        let length = (x.norm_sqr() + y.norm_sqr()).sqrt();
        // For a tiny angle the cosine must be exactly 1, or many such rotations would add up.
        let size = if x.size() > 1e-100 { x.norm_sqr().sqrt() } else { x.magnitude() };
        let (cos, sin) = (size / length, T::narrow(y * direction(x).conj() / length));
        let by = |sin: T| {
            #[inline(always)]
            move |[x, y]: [T; 2]| [x.times(cos) + sin * y, y.times(cos) - sin.conjugate() * x]
        };
        self.mix(i, from, rows, by(sin.conjugate()), by(sin));
    }

    /// Mixes by the reflection that would annul all but the first of `entries`.
    fn reflect(&mut self, entries: [f64; 3], i: usize, from: usize, rows: usize) {
        if entries[1..] == [0.0; 2] {
            return;
        }
        let scale = entries.iter().fold(0.0, |most, value| value.abs().max(most));
        let [x, y, z] = entries.map(|value| value / scale);
        let length = (x * x + y * y + z * z).sqrt().copysign(x);
        let [v, w] = [y, z].map(|value| value / (x + length));
        let tau = 1.0 + x / length;
        let by = || {
            #[inline(always)]
            move |[x, y, z]: [T; 3]| {
                let sum = (x + y.times(v) + z.times(w)).times(tau);
                [x - sum, y - sum.times(v), z - sum.times(w)]
            }
        };
        self.mix(i, from, rows, by(), by());
    }

    /// Mixes `N` rows from `i` on, and then those columns. Columns before `from` and rows from `rows`
    /// on have nothing to mix.
    #[inline(always)]
    fn mix<const N: usize>(
        &mut self,
        i: usize,
        from: usize,
        rows: usize,
        left: impl Fn([T; N]) -> [T; N] + Copy,
        right: impl Fn([T; N]) -> [T; N] + Copy,
    ) {
        let (n, t, z) = (self.n, &mut *self.t, &mut *self.z);
        vectorized(
            #[inline(always)]
            move || {
                let (left, right, stride) = (left, right, n | 1);
                for column in t[from * stride..].chunks_exact_mut(stride) {
                    let entries = column[i..].first_chunk_mut().expect("it has those rows");
                    *entries = left(*entries);
                }
                mix_columns(&mut t[i * stride..], stride, rows, right);
                if !z.is_empty() {
                    mix_columns(&mut z[i * n..], n, n, right);
                }
            },
        );
    }
}

/// `a = a q`
fn multiply<T: Scalar>(a: MatMut<T>, q: MatRef<T>) -> Result<()> {
    let copy = Matrix::from_fn(a.nrows(), a.ncols(), |i, j| a[(i, j)])?;
    matmul(a, Accum::Replace, copy.view(), q, T::ONE, Par::Seq);
    Ok(())
}

#[inline(always)]
fn mix_columns<T: Scalar, const N: usize>(
    values: &mut [T],
    stride: usize,
    rows: usize,
    mix: impl Fn([T; N]) -> [T; N],
) {
    let (first, rest) = values.split_at_mut(stride);
    let (second, rest) = rest.split_at_mut(stride);
    let pairs = first[..rows].iter_mut().zip(second);
    if N == 2 {
        for (x, y) in pairs {
            let mixed = mix(std::array::from_fn(|k| [*x, *y][k]));
            (*x, *y) = (mixed[0], mixed[1]);
        }
    } else {
        for ((x, y), z) in pairs.zip(rest) {
            let mixed = mix(std::array::from_fn(|k| [*x, *y, *z][k]));
            (*x, *y, *z) = (mixed[0], mixed[1], mixed[N - 1]);
        }
    }
}

/// The eigenvalue of a 2×2 matrix that is nearer to its last entry.
fn nearer_eigenvalue([a, b, c, d]: [c64; 4]) -> c64 {
    let (half, coupling) = ((a - d) / 2.0, either_root(b) * either_root(c));
    if coupling == c64::ZERO {
        return d;
    }
    let scale = half.size().max(coupling.size());
    let (half, scaled) = (half / scale, coupling / scale);
    let root = either_root(half * half + scaled * scaled);
    let far = if (half * root.conj()).re < 0.0 { half - root } else { half + root };
    d - coupling * (scaled / far)
}

/// One of the square roots, without the trigonometry of `c64::sqrt`.
fn either_root(x: c64) -> c64 {
    let [large, small] = if x.im == 0.0 {
        [x.re.abs().sqrt(), 0.0]
    } else {
        let large = (x.re.abs() + x.norm()).sqrt() * FRAC_1_SQRT_2;
        [large, x.im / (2.0 * large)]
    };
    if x.re < 0.0 { c64::new(small, large) } else { c64::new(large, small) }
}
