//! `enzyme-batch`. An operation that it has no sound rule for is run in a loop over the batch.

use std::collections::HashSet;

use super::calls::Functions;
use super::constants::is_constant;
use super::elementwise;
use super::stand_ins::{StandIns, captured};
use crate::compiler::enzyme::run_in_worker;
use crate::compiler::mlir::*;
use crate::compiler::pipeline::Pass;
use crate::error::Result;

pub fn run(pass: Pass, waiting: &mut Vec<Pass>, module: MlirOperation) -> Result<()> {
    // Nearly every program broadcasts arithmetic on scalars. The waiting passes leave that as
    // harmless as it is, so it need not cost a trip to the worker.
    let is_scalar = |op: MlirOperation| {
        op.results().iter().all(|result| result.ty().shape().is_some_and(|it| it.is_empty()))
    };
    if !batched(module).into_iter().all(|op| is_scalar(op) && has_sound_rule(op)) {
        run_in_worker(waiting, module)?;
    }
    // A batch within a loop or a branch comes up only when that is back.
    loop {
        let mut stand_ins = StandIns::default();
        for op in batched(module).into_iter().filter(|&op| !has_sound_rule(op)) {
            match &*op.name() {
                "stablehlo.clamp" => elementwise::spread_bounds(op)?,
                _ => stand_ins.hide(op)?,
            }
        }
        waiting.push(pass.clone());
        if stand_ins.is_empty() {
            return Ok(());
        }
        run_in_worker(waiting, module)?;
        if !batches(module).is_empty() {
            bail!(InvalidArgument, "{pass} left an enzyme.batch as it was");
        }
        stand_ins.restore(module)?;
        if batches(module).is_empty() {
            return Ok(());
        }
    }
}

fn batches(module: MlirOperation) -> Vec<MlirOperation> {
    module.descendants().into_iter().filter(|op| op.name() == "enzyme.batch").collect()
}

/// The operations that the pass would look for a rule for.
fn batched(module: MlirOperation) -> Vec<MlirOperation> {
    let all = Functions::of(module);
    let functions: HashSet<_> =
        batches(module).into_iter().flat_map(|op| all.reached(op)).collect();
    let in_order = module.descendants().into_iter().filter(|op| functions.contains(op));
    in_order.filter_map(|it| it.body().non_null()).flat_map(MlirBlock::operations).collect()
}

fn has_sound_rule(op: MlirOperation) -> bool {
    let name = op.name();
    let shapes: Vec<_> =
        op.operands().iter().chain(&op.results()).map(|it| it.ty().shape()).collect();
    // No loop could slice these.
    if shapes.iter().any(|shape| shape.as_ref().is_none_or(|it| it.iter().any(|&size| size < 0))) {
        return true;
    }
    let outside = || captured(op, &op.descendants()[1..]);
    let starts_are_constant =
        || op.operands()[op.results().len()..].iter().all(|&it| is_constant(it));
    match name.strip_prefix("stablehlo.").unwrap_or(&name) {
        "reduce" => starts_are_constant() && outside().into_iter().all(is_constant),
        "reduce_window" | "pad" => starts_are_constant() && outside().is_empty(),
        "scatter" | "sort" => outside().is_empty(),
        "broadcast_in_dim"
        | "cholesky"
        | "concatenate"
        | "convolution"
        | "dot_general"
        | "dynamic_slice"
        | "dynamic_update_slice"
        | "fft"
        | "gather"
        | "get_dimension_size"
        | "optimization_barrier"
        | "reshape"
        | "rng_bit_generator"
        | "select"
        | "slice"
        | "transpose"
        | "triangular_solve"
        | "chlo.top_k"
        | "enzyme.batch"
        | "func.call"
        | "func.return"
        | "enzymexla.linalg.lu"
        | "enzymexla.linalg.svd" => true,
        "custom_call" => false,
        _ => {
            let works_by_element = ["stablehlo.", "chlo.", "arith.", "math.", "enzyme.ignore"]
                .iter()
                .chain(&["enzymexla.math.", "enzymexla.special."])
                .any(|prefix| name.starts_with(prefix));
            works_by_element
                && op.first_region().non_null().is_none()
                && shapes.iter().all(|shape| *shape == shapes[0])
        }
    }
}
