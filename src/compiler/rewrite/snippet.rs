//! Puts a few operations, written as text, into a host's module.

use crate::compiler::mlir::*;
use crate::error::Result;

pub fn join<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}

/// Parses a module with one function. `body` ends with its `return`, less the types.
pub fn function(
    context: MlirContext,
    parameters: &[(String, MlirType)],
    results: &[MlirType],
    body: &str,
) -> Result<Owned> {
    let parameters = join(parameters.iter().map(|(name, ty)| format!("{name}: {}", ty.text())));
    let (colon, results) =
        (if results.is_empty() { "" } else { ":" }, join(results.iter().map(|ty| ty.text())));
    context.parse_module(format!(
        "func.func @f({parameters}) -> ({results}) {{ {body} {colon} {results} }}"
    ))
}

/// The block of what `function` made.
pub fn body(function: &Owned) -> MlirBlock {
    function.body().first_operation().body()
}

/// Moves a block's operations in front of `before`, and returns what its terminator took.
pub fn inline(block: MlirBlock, arguments: &[MlirValue], before: MlirOperation) -> Vec<MlirValue> {
    for (index, &argument) in arguments.iter().enumerate() {
        block.argument(index).replace_uses_with(argument);
    }
    let terminator = block.terminator();
    for part in block.operations().into_iter().filter(|&part| part != terminator) {
        part.move_before(before);
    }
    terminator.operands()
}

/// Computes `text`, which is a body as `function` takes it, in front of `before`.
pub fn insert(
    before: MlirOperation,
    arguments: &[(String, MlirValue)],
    results: &[MlirType],
    text: &str,
) -> Result<Vec<MlirValue>> {
    let (parameters, values): (Vec<_>, Vec<_>) =
        arguments.iter().map(|(name, value)| ((name.clone(), value.ty()), *value)).unzip();
    let parsed = function(before.context(), &parameters, results, text)?;
    Ok(inline(body(&parsed), &values, before))
}
