//! Runs Enzyme's transforms, `enzyme` and `enzyme-batch`, so that their results are right.
//!
//! Some of their rules give wrong numbers or crash. So the operations that would meet such a rule
//! are first written in other ways. docs/derivatives.md lists them.

mod batch;
mod calls;
mod constants;
mod elementwise;
mod fourier;
mod indexing;
mod loops;
mod reductions;
mod scatter;
mod stand_ins;
mod width;

use std::collections::HashMap;

use crate::compiler::enzyme::run_in_worker;
use crate::compiler::mlir::{symbols, *};
use crate::compiler::pipeline::Pass;
use crate::compiler::rewrite::builder;
use crate::error::{Context, Result};
use calls::Functions;
use stand_ins::StandIns;

const FORWARD: &str = "enzyme.fwddiff";
const REVERSE: &str = "enzyme.autodiff";

pub fn is_transform(pass: &Pass) -> bool {
    matches!(&*pass.name, "enzyme" | "enzyme-batch")
}

/// `waiting` has the passes that come before this one and have not run yet. It may be left with
/// others.
pub fn run(pass: Pass, waiting: &mut Vec<Pass>, module: MlirOperation) -> Result<()> {
    if pass.name == "enzyme-batch" {
        return batch::run(pass, waiting, module);
    }
    // The waiting passes may turn a probabilistic program into one with derivatives.
    let may_differentiate = |op| is_derivative(op) || op.name().starts_with("impulse.");
    if module.descendants().into_iter().any(may_differentiate) {
        run_in_worker(waiting, module)?;
    }
    let count = derivatives(module).len();
    if count == 0 {
        waiting.push(pass);
        return Ok(());
    }
    // What one derivative makes needs repairs too, before the next is taken of it.
    for _ in 0..count {
        if !differentiate_innermost(&pass, module)? {
            return Ok(());
        }
        let tidy = ["inline", "canonicalize"].map(|name| Pass::new(name, String::new()));
        run_in_worker(&mut tidy.into(), module)?;
    }
    bail!(Unimplemented, "a function cannot take its own derivative")
}

fn is_derivative(op: MlirOperation) -> bool {
    [FORWARD, REVERSE].contains(&&*op.name())
}

fn derivatives(scope: MlirOperation) -> Vec<MlirOperation> {
    scope.descendants().into_iter().filter(|&op| is_derivative(op)).collect()
}

/// How a function is about to be differentiated.
#[derive(Clone, Copy, Default)]
struct Modes {
    forward: bool,
    reverse: bool,
    /// Its derivative will be differentiated in turn.
    again: bool,
}

/// Says whether outer derivatives are left.
fn differentiate_innermost(pass: &Pass, module: MlirOperation) -> Result<bool> {
    let all = Functions::of(module);
    let reached = |op| all.reached(op);
    derivatives(module).into_iter().try_for_each(|op| width::narrow(op, &reached(op)))?;
    let (outer, inner): (Vec<_>, Vec<_>) = derivatives(module)
        .into_iter()
        .partition(|&op| reached(op).into_iter().any(|callee| !derivatives(callee).is_empty()));
    let within_outer: Vec<_> = outer.iter().flat_map(|&op| reached(op)).collect();
    let mut functions = HashMap::<_, Modes>::new();
    for op in inner {
        let again = symbols::enclosing_function(op).is_some_and(|it| within_outer.contains(&it));
        for function in reached(op) {
            let modes = functions.entry(function).or_default();
            modes.forward |= op.name() == FORWARD;
            modes.reverse |= op.name() == REVERSE;
            modes.again |= again;
        }
    }
    for (function, modes) in functions {
        scatter::split_all(function)?;
        // Backwards, so that a repair never erases an operation that is still to come.
        for op in function.descendants().into_iter().skip(1).rev() {
            let name = op.name();
            repair(op, modes).context(|| format!("cannot differentiate {name}"))?;
        }
    }
    let mut stand_ins = StandIns::default();
    outer.iter().try_for_each(|&op| stand_ins.hide(op))?;
    run_in_worker(&mut vec![pass.clone()], module)?;
    stand_ins.restore(module)?;
    module.descendants().into_iter().for_each(builder::remove_scaffold);
    scatter::split_all(module)?;
    Ok(!outer.is_empty())
}

fn repair(op: MlirOperation, modes: Modes) -> Result<()> {
    // The regions of reductions, scatters and sorts belong to those operations' rules.
    if !["func.func", "stablehlo.while", "stablehlo.if", "stablehlo.case"]
        .contains(&&*op.parent().name())
    {
        return Ok(());
    }
    match &*op.name() {
        "stablehlo.while" if modes.reverse => loops::count_from_zero(op),
        _ if !has_derivative(op) => Ok(()),
        "stablehlo.reduce" => reductions::reduce(op),
        "stablehlo.reduce_window" => reductions::reduce_window(op, modes),
        "stablehlo.batch_norm_training" => reductions::batch_norm_training(op, modes),
        "stablehlo.batch_norm_inference" => reductions::batch_norm_inference(op),
        "stablehlo.convolution" if modes.reverse => indexing::convolution(op),
        "stablehlo.pad" if modes.reverse => indexing::pad(op),
        "stablehlo.gather" if modes.reverse => indexing::gather(op),
        "stablehlo.scatter" => scatter::repair(op, modes),
        "stablehlo.fft" if modes.reverse => fourier::inverse_real(op),
        "chlo.top_k" => indexing::top_k(op),
        _ => elementwise::repair(op, modes),
    }
}

/// Whether it takes and gives floating-point numbers, in arrays that are fixed and not empty.
fn has_derivative(op: MlirOperation) -> bool {
    let is_filled = |value: &MlirValue| {
        value.ty().shape().is_some_and(|shape| shape.iter().all(|&size| size > 0))
    };
    [op.operands(), op.results()].iter().all(|values| {
        values.iter().all(is_filled) && values.iter().any(|value| builder::is_inexact(value.ty()))
    })
}
