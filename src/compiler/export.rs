//! Turns a host's module into a program that a plugin can read.

use super::enzyme::NO_KERNELS;
use super::mlir::dialects::is_enzyme;
use super::mlir::*;
use crate::error::Result;

pub struct Exported {
    /// StableHLO in generic form, which does not change between its versions.
    pub text: String,
    pub uses_shardy: bool,
}

/// Leaves out the attributes that only Enzyme knows. The module itself stays as it is.
pub fn for_plugin(module: MlirModule) -> Result<Exported> {
    let copy = module.checked()?.operation().owned_copy();
    for operation in copy.descendants() {
        match &*operation.name() {
            "enzymexla.jit_call" | "enzymexla.kernel_call" => bail!(Unimplemented, "{NO_KERNELS}"),
            name if is_enzyme(name) => bail!(
                InvalidArgument,
                "XLA cannot compile {name}, at {}: run the passes that lower it first, as \
                 Reactant.jl does with `optimize=true`",
                operation.location().text()
            ),
            "stablehlo.while" if carries_a_constant(operation) => {
                // XLA takes such a value out of the loop, and then trips over its sharding. It
                // propagates again, and so finds the others' anew.
                operation.remove_attribute("sdy.sharding");
                strip_attributes(operation);
            }
            _ => strip_attributes(operation),
        }
    }
    let uses_shardy = copy.body().operations().iter().any(|op| op.name() == "sdy.mesh");
    // SAFETY: no handle into the copy leaves this call.
    unsafe { rewriting(|| copy.descendants().into_iter().for_each(restore_constraint)) };
    let text = copy.text(Form::Generic);
    Ok(Exported { text, uses_shardy })
}

fn carries_a_constant(while_loop: MlirOperation) -> bool {
    // The module has not been verified yet.
    let body =
        while_loop.first_region().non_null().and_then(|condition| condition.next().non_null());
    let Some(body) = body.and_then(|body| body.first_block().non_null()) else { return false };
    let Some(end) = body.terminator().non_null() else { return false };
    let carried = while_loop.operands().into_iter().zip(end.operands());
    carried
        .zip(0..body.argument_count().unsigned_abs())
        .any(|((first, next), index)| next == first || next == body.argument(index))
}

/// The plugin propagates again, and takes a change of sharding only in its form from before that.
fn restore_constraint(operation: MlirOperation) {
    let sharding = match operation.name().strip_prefix("sdy.") {
        Some("reshard") => "sharding",
        Some("all_gather" | "all_slice" | "all_to_all" | "collective_permute") => "out_sharding",
        _ => return,
    };
    let sharding = ("sharding", operation.attribute(sharding));
    let constraint = operation.put_alike_before("sdy.sharding_constraint", sharding);
    operation.replace_with(&constraint.results());
}

fn strip_attributes(operation: MlirOperation) {
    let context = operation.context();
    let without_enzyme = |dictionary: MlirAttribute| {
        let kept = dictionary.entries().filter(|entry| !is_enzyme(&entry.name.string().text()));
        context.dictionary(&kept.collect::<Vec<_>>())
    };
    for MlirNamedAttribute { name, attribute } in operation.attributes() {
        let name = name.string().text();
        if is_enzyme(&name) {
            operation.remove_attribute(&name);
        } else if operation.name() == "func.func" && (name == "arg_attrs" || name == "res_attrs") {
            let stripped: Vec<_> = attribute.elements().map(without_enzyme).collect();
            operation.set_attribute(&name, context.array(&stripped));
        }
    }
}
