//! Derivatives of reductions over axes and windows, and of batch normalization.

use super::Modes;
use super::constants::{is_constant, number};
use super::indexing::{Padding, padded};
use crate::compiler::mlir::*;
use crate::compiler::rewrite::builder::{self, Term, derive_as, replace};
use crate::error::Result;

/// The operation by which a region combines the old and the new value of one result, if it does no
/// more than that.
pub fn combiner(op: MlirOperation, result: usize) -> Option<&'static str> {
    let (body, count) = (op.body(), op.results().len());
    let inner = body.terminator().operand(result).producer()?;
    let name = ["add", "multiply", "maximum", "minimum", "subtract"]
        .into_iter()
        .find(|&name| inner.name().strip_prefix("stablehlo.") == Some(name))?;
    let (old, new) = (body.argument(result), body.argument(count + result));
    let is_alike = old.ty().element() == op.operand(result).ty().element();
    let operands = inner.operands();
    (is_alike && (operands == [old, new] || name != "subtract" && operands == [new, old]))
        .then_some(name)
}

pub fn only_combiner(op: MlirOperation) -> Option<&'static str> {
    combiner(op, 0).filter(|_| op.result_count() == 1)
}

pub fn reduce(op: MlirOperation) -> Result<()> {
    let axes = op.attribute("dimensions").integers();
    let shape = op.result(0).ty().shape().unwrap_or_default();
    match only_combiner(op) {
        Some("add") if !is_constant(op.operand(1)) => {
            replace(op, |_, all| vec![all[0].sum(&axes) + all[1].broadcast(&shape, &[])])
        }
        // Enzyme's rule divides the product by each factor, even by zero.
        Some("multiply") => replace(op, |_, all| {
            let product = axes.iter().fold(all[0], |x, &axis| product_along(x, axis));
            vec![product.reshape(&shape) * all[1].broadcast(&shape, &[])]
        }),
        // Enzyme's rule gives the whole derivative to each of the elements that tie.
        Some("maximum" | "minimum") => derive_as(op, |_, all| {
            let (x, start, best) = (all[0], all[1], all[2]);
            let wins = x.frozen().equals(best.broadcast(&x.shape(), &x.other_axes(&axes)));
            let count = wins.counted().sum(&axes);
            let mean = wins.select(x, x.like(0.0)).sum(&axes) * share(count, best);
            vec![count.is_zero().select(start.broadcast(&shape, &[]), mean)]
        }),
        _ => Ok(()),
    }
}

/// What each gets of the derivative of `best`, if `count` elements tie for it.
pub fn share<'a>(count: Term<'a>, best: Term<'a>) -> Term<'a> {
    best.like(1.0) / count.binary("maximum", count.like(1.0)).convert(best.ty.element())
}

/// Multiplies one half by the other until the axis has one place.
fn product_along(x: Term, axis: i64) -> Term {
    let size = x.size(axis);
    if size == 1 {
        return x;
    }
    let [left, right] = [0, size / 2].map(|start| x.section(axis, start, size / 2, 1));
    let product = product_along(left * right, axis);
    if size % 2 == 1 { product * x.section(axis, size - 1, 1, 1) } else { product }
}

pub fn reduce_window(op: MlirOperation, modes: Modes) -> Result<()> {
    let Some(name) = only_combiner(op).filter(|&name| name != "subtract") else { return Ok(()) };
    let shape = op.result(0).ty().shape().unwrap_or_default();
    let [window, strides, spreads, dilations] =
        ["window_dimensions", "window_strides", "base_dilations", "window_dilations"].map(|name| {
            op.attribute(name).non_null().map_or(vec![1; shape.len()], MlirAttribute::integers)
        });
    let is_dense = spreads.iter().chain(&dilations).all(|&step| step == 1);
    // Enzyme's gradient of a maximum ignores the start, and has no derivative itself.
    let pools_from = |start| is_dense && !modes.again && number(op.operand(1)) == Some(start);
    let has_gradient = match name {
        "add" => is_constant(op.operand(1)),
        "maximum" => pools_from(f64::NEG_INFINITY),
        "minimum" => pools_from(f64::INFINITY),
        _ => false,
    };
    if has_gradient && !modes.forward {
        return Ok(());
    }
    let edges = op.attribute("padding").non_null();
    let edge = |index| edges.map_or(0, |edges| edges.dense_integer(index));
    let padding: Vec<_> = (0..shape.len())
        .map(|at| Padding { low: edge(2 * at), high: edge(2 * at + 1), interior: spreads[at] - 1 })
        .collect();
    replace(op, |_, all| {
        let reduced = (0..shape.len()).fold(padded(all[0], all[1], &padding), |x, at| {
            let axis = at as i64;
            slide(x, name, axis, window[at], dilations[at]).section(axis, 0, shape[at], strides[at])
        });
        vec![reduced.binary(name, all[1].broadcast(&shape, &[]))]
    })
}

/// Combines each window along one axis. Windows of twice the size take only one more step, which
/// matters for a running sum, whose window is as long as the array.
fn slide<'a>(x: Term<'a>, name: &str, axis: i64, window: i64, dilation: i64) -> Term<'a> {
    if window == 1 {
        return x;
    }
    let count = x.size(axis) - (window - 1) * dilation;
    let at = |y: Term<'a>, offset| y.section(axis, offset * dilation, count, 1);
    let half = slide(x, name, axis, window / 2, dilation);
    let even = at(half, 0).binary(name, at(half, window / 2));
    if window % 2 == 1 { even.binary(name, at(x, window - 1)) } else { even }
}

struct Normalization {
    feature: i64,
    epsilon: f64,
}

impl Normalization {
    fn of(op: MlirOperation) -> Self {
        let feature = op.attribute("feature_index").integer();
        Self { feature, epsilon: op.attribute("epsilon").float() }
    }

    fn spread<'a>(&self, per_feature: Term<'a>, x: Term) -> Term<'a> {
        per_feature.broadcast(&x.shape(), &[self.feature])
    }

    fn moments<'a>(&self, x: Term<'a>) -> [Term<'a>; 2] {
        let count = x.shape().iter().product::<i64>() / x.size(self.feature);
        let average = |y: Term<'a>| {
            let sum = y.sum(&x.other_axes(&[self.feature]));
            sum * sum.like(1.0 / count as f64)
        };
        let mean = average(x);
        let centered = x - self.spread(mean, x);
        [mean, average(centered * centered)]
    }

    /// The operands are the array, the scale and the offset.
    fn apply<'a>(&self, operands: &[Term<'a>], [mean, variance]: [Term<'a>; 2]) -> Term<'a> {
        let x = operands[0];
        let factor = operands[1] * (variance + variance.like(self.epsilon)).unary("rsqrt");
        (x - self.spread(mean, x)) * self.spread(factor, x) + self.spread(operands[2], x)
    }
}

/// Enzyme's rule drops the derivatives of the mean and the variance. It is quick, but serves only
/// for a first gradient outside of loops and branches.
pub fn batch_norm_training(op: MlirOperation, modes: Modes) -> Result<()> {
    let norm = Normalization::of(op);
    if modes.forward || modes.again || op.parent().name() != "func.func" {
        return replace(op, |_, all| {
            let [mean, variance] = norm.moments(all[0]);
            vec![norm.apply(all, [mean, variance]), mean, variance]
        });
    }
    let inputs = [op.copy_before(op).results(), op.operands()].concat();
    op.replace_with(&builder::insert(op, &inputs, |_, all| {
        let [mean, variance] = norm.moments(all[3]);
        vec![all[0], all[1].frozen().deriving_as(mean), all[2].frozen().deriving_as(variance)]
    })?);
    Ok(())
}

pub fn batch_norm_inference(op: MlirOperation) -> Result<()> {
    replace(op, |_, all| vec![Normalization::of(op).apply(all, [all[3], all[4]])])
}
