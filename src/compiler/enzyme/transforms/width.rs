//! Derivatives along several directions at once. Most of Enzyme's rules forget the extra dimension,
//! so unless all are known to mind it, a loop takes one direction after the other.

use std::collections::HashSet;
use std::iter::repeat;

use super::constants::is_constant;
use super::reductions::only_combiner;
use super::{FORWARD, loops};
use crate::compiler::mlir::*;
use crate::compiler::rewrite::builder;
use crate::error::Result;

/// `functions` are those that the operation differentiates.
pub fn narrow(op: MlirOperation, functions: &[MlirOperation]) -> Result<()> {
    let width = op.attribute("width").non_null().filter(|it| it.is_integer());
    let Some(width) = width.map(MlirAttribute::integer).filter(|&width| width > 1) else {
        return Ok(());
    };
    let is_forward = op.name() == FORWARD;
    let mut differentiated = functions.iter().flat_map(|it| it.descendants());
    if differentiated.all(|inner| minds_width(inner, is_forward))
        && !(is_forward && functions.iter().any(|&function| returns_a_constant(op, function)))
    {
        return Ok(());
    }
    // Whatever the activities do not list is a seed or a gradient.
    let one_direction = |values: Vec<MlirValue>, listed: Vec<bool>| {
        let is_wide = listed.into_iter().chain(repeat(true));
        let narrowed =
            |(value, is_wide): (&MlirValue, bool)| match value.ty().shape()?.split_first() {
                _ if !is_wide => Some(value.ty()),
                Some((&first, rest)) if first == width => Some(value.ty().with_shape(rest)),
                _ => None,
            };
        values.iter().zip(is_wide).map(narrowed).collect::<Option<Vec<_>>>()
    };
    let (Some(operands), Some(results)) = (
        one_direction(op.operands(), layout(op, "activity")),
        one_direction(op.results(), layout(op, "ret_activity")),
    ) else {
        bail!(
            InvalidArgument,
            "the derivatives of {} must lead with its width, {width}",
            op.name()
        );
    };
    let attributes = op.printed_attributes(&["fn", "activity", "ret_activity", "strong_zero"]);
    let stacked = loops::map(op, &[width], [&operands, &results], |end, operands| {
        builder::insert(end, operands, |builder, operands| {
            builder.emit(&op.name(), operands, &format!("{{{attributes}}}"), &results)
        })
    })?;
    op.replace_with(&stacked);
    Ok(())
}

fn activities(op: MlirOperation, list: &str) -> impl Iterator<Item = String> {
    let list = op.attribute(list).non_null().filter(|it| it.is_array());
    list.into_iter().flat_map(|it| it.elements()).map(|it| it.text())
}

/// For each operand or result that a list of activities stands for, whether it is a derivative.
fn layout(op: MlirOperation, list: &str) -> Vec<bool> {
    let values = |activity: String| {
        let has_value = list == "activity" || !activity.contains("noneed");
        has_value.then_some(false).into_iter().chain(activity.contains("_dup").then_some(true))
    };
    activities(op, list).flat_map(values).collect()
}

/// Whether a result depends on no argument that has a derivative. Enzyme makes its zero too narrow.
fn returns_a_constant(op: MlirOperation, function: MlirOperation) -> bool {
    let Some(body) = function.body().non_null() else { return true };
    let activities =
        activities(op, "activity").take(body.argument_count().unsigned_abs()).enumerate();
    let mut varying: HashSet<_> =
        activities.filter(|(_, it)| it.contains("_dup")).map(|(at, _)| body.argument(at)).collect();
    for inner in body.operations() {
        if inner.operands().iter().any(|operand| varying.contains(operand)) {
            varying.extend(inner.results());
        }
    }
    !body.terminator().operands().iter().all(|result| varying.contains(result))
}

fn minds_width(op: MlirOperation, is_forward: bool) -> bool {
    let is_real = |it: &MlirValue| it.ty().is_ranked_tensor() && !builder::is_complex(it.ty());
    let name = op.name();
    op.results().iter().all(is_real)
        && match name.strip_prefix("stablehlo.").unwrap_or(&name) {
            "func.func" | "func.return" | "return" | "constant" | "abs" | "add" | "cosine"
            | "exponential" | "log" | "multiply" | "negate" | "sine" | "subtract" => true,
            "dot_general" | "transpose" => is_forward,
            "reduce" => {
                is_forward && only_combiner(op) == Some("add") && is_constant(op.operand(1))
            }
            _ => false,
        }
}
