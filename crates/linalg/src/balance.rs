//! Exact similarities that ready a matrix for the eigensolver.

use std::ops::Range;

use faer::reborrow::Reborrow;
use faer::{MatMut, MatRef, c64};

use crate::Result;
use crate::matrix::{Matrix, Scalar, column, narrow};
use crate::range::norm;

/// An order of the rows and columns in which `a` is upper triangular but for one block, and that
/// block. The diagonal outside it holds eigenvalues, which rounding could otherwise move far.
pub fn isolate<T: Scalar>(a: MatRef<T>) -> (Vec<usize>, Range<usize>) {
    let mut block = 0..a.nrows();
    let mut order: Vec<_> = block.clone().collect();
    loop {
        let rest = &order[block.clone()];
        let is_bare = |a: MatRef<T>, i| rest.iter().all(|&j| j == i || a[(i, j)] == T::ZERO);
        if let Some(row) = rest.iter().rposition(|&i| is_bare(a, i)) {
            block.end -= 1;
            order.swap(block.start + row, block.end);
        } else if let Some(column) = rest.iter().position(|&j| is_bare(a.transpose(), j)) {
            order.swap(block.start + column, block.start);
            block.start += 1;
        } else {
            return (order, block);
        }
    }
}

/// Replaces `a` with `D⁻¹ a D`, whose block has rows and columns of like norms, and returns `D`.
/// Without this, the small eigenvalues of a badly scaled matrix, such as a polynomial's companion,
/// are lost.
pub fn balance(mut a: MatMut<c64>, block: Range<usize>) -> Result<Matrix<f64>> {
    let n = a.nrows();
    let mut weights = Matrix::from_fn(n, 1, |_, _| 1.0)?;
    if block.is_empty() {
        return Ok(weights);
    }
    let inner = &mut weights[block.clone()];
    level(a.as_mut().get_mut(block.clone(), block.clone()), inner)?;
    // With these weights around the block, no entry outside it grows.
    let [most, least] = [f64::max, f64::min].map(|pick| inner.iter().copied().fold(1.0, pick));
    weights[..block.start].fill(most);
    weights[block.end..].fill(least);
    for j in 0..n {
        let rows = if j < block.end { block.start.min(j) } else { j };
        (0..rows).for_each(|i| a[(i, j)] *= weights[j] / weights[i]);
    }
    Ok(weights)
}

fn level(mut a: MatMut<c64>, weights: &mut [f64]) -> Result<()> {
    const MOST_SWEEPS: usize = 100;
    let n = a.nrows();
    let mut entries = Matrix::<c64>::zeros(n, 1)?;
    for _ in 0..MOST_SWEEPS {
        let mut is_settled = true;
        for (i, weight) in weights.iter_mut().enumerate() {
            narrow(&mut entries, a.rb().row(i).iter().copied());
            let (column, row) = (norm(column(a.rb(), i)), norm(&entries));
            let factor = ((row.log2() - column.log2()) / 2.0).round().exp2();
            let is_in_range = (1e-300..1e300).contains(&(*weight * factor));
            if is_in_range && column * factor + row / factor < 0.95 * (column + row) {
                for k in (0..n).filter(|&k| k != i) {
                    a[(k, i)] *= factor;
                    a[(i, k)] /= factor;
                }
                *weight *= factor;
                is_settled = false;
            }
        }
        if is_settled {
            break;
        }
    }
    Ok(())
}
