//! Work on the functions and other symbols of a module.

use std::collections::{HashMap, HashSet};
use std::iter::successors;

use super::dialects::is_enzyme;
use super::{lexer, *};
use crate::error::Result;

pub fn symbol(operation: MlirOperation) -> Option<String> {
    let name = operation.attribute("sym_name").non_null()?;
    name.is_string().then(|| name.string().text().into_owned())
}

/// The type of a function of any dialect, or `None` for any other operation.
pub fn function_type(operation: MlirOperation) -> Option<MlirType> {
    let ty = operation.attribute("function_type").non_null()?;
    ty.is_type().then(|| ty.as_type())
}

pub fn enclosing_function(operation: MlirOperation) -> Option<MlirOperation> {
    successors(operation.parent().non_null(), |op| op.parent().non_null())
        .find(|&op| function_type(op).is_some())
}

/// One of a function's arguments or results.
pub enum Slot {
    Argument(isize),
    Result(isize),
}

pub fn set_attribute(
    function: MlirOperation,
    slot: Slot,
    name: MlirStringRef,
    value: MlirAttribute,
) -> Result<()> {
    let api = provider()?;
    let (Some(ty), "func.func") = (function_type(function), &*function.name()) else {
        bail!(InvalidArgument, "{} is not a func.func", function.name());
    };
    let (set, index, count, kind) = match slot {
        Slot::Argument(index) => (api.mlirFuncSetArgAttr, index, ty.input_count(), "argument"),
        Slot::Result(index) => (api.mlirFuncSetResultAttr, index, ty.output_count(), "result"),
    };
    if !(0..count).contains(&index) {
        bail!(InvalidArgument, "the function has no {kind} {index}: it has {count}");
    }
    // SAFETY: the operation is a func.func, and the index is in range.
    unsafe { set(function, index, name, value) };
    Ok(())
}

/// Points the uses of the symbol `old` within `scope` at `new`.
pub fn rename_uses(scope: MlirOperation, old: &str, new: &str) -> bool {
    // The provider does not look among the properties of an operation that it does not know.
    let [from, to] = [old, new].map(|name| scope.context().symbol_reference(name));
    for operation in scope.descendants().into_iter().filter(|op| is_enzyme(&op.name())) {
        for property in ["fn", "logpdf", "logpdf_fn"] {
            if operation.attribute(property) == from {
                operation.set_attribute(property, to);
            }
        }
    }
    scope.rename_uses(old, new)
}

/// Parses `code` onto the end of `block`.
pub fn inject(context: MlirContext, block: MlirBlock, code: &str) -> Result<()> {
    // The provider always verifies, so the symbols that the code uses are parsed along with it.
    let (mut text, mut borrowed) = (code.to_owned(), 0);
    for operation in block.operations().into_iter().rev() {
        let Some(name) = symbol(operation) else { continue };
        let reference = context.symbol_reference(&name).text();
        if lexer::tokens(text.as_bytes()).any(|token| text.get(token.span) == Some(&reference)) {
            text = format!("{}\n{text}", operation.text(Form::Custom { locations: false }));
            borrowed += 1;
        }
    }
    let parsed = context.parse_module(text)?;
    move_to(block, &parsed.body().operations()[borrowed..]);
    Ok(())
}

fn move_to(block: MlirBlock, operations: &[MlirOperation]) {
    for &operation in operations {
        operation.detach();
        block.append(operation);
    }
}

/// Gives `module` the contents and attributes of `new`.
///
/// Hosts hold on to functions while passes run, so a function that is in both stays the same
/// object, and takes the new one's body.
pub fn replace_contents(module: MlirOperation, new: Owned) {
    let function_name = |op: MlirOperation| symbol(op).filter(|_| op.name() == "func.func");
    let mut functions = HashMap::new();
    // The old operations go into `new`, which then destroys them together, whatever uses what.
    let (body, discarded) = (module.body(), new.body());
    let fresh = discarded.operations();
    for old in body.operations() {
        functions.extend(function_name(old).map(|name| (name, old)));
    }
    move_to(discarded, &body.operations());
    for operation in fresh {
        let kept = function_name(operation).and_then(|name| functions.remove(&name));
        if let Some(kept) = kept {
            kept.first_region().take_body(operation.first_region());
            copy_attributes(kept, operation);
        }
        move_to(body, &[kept.unwrap_or(operation)]);
    }
    copy_attributes(module, *new);
}

fn copy_attributes(target: MlirOperation, source: MlirOperation) {
    for old in target.attributes() {
        target.remove_attribute(&old.name.string().text());
    }
    for new in source.attributes() {
        target.set_attribute(&new.name.string().text(), new.attribute);
    }
}

/// Moves the contents of `source` into `target` as private symbols, and returns the one that was
/// called `entry`. A definition whose name is taken gets another, and a declaration is dropped.
pub fn link(target: MlirOperation, source: MlirOperation, entry: &str) -> Result<MlirOperation> {
    let symbols = |module: MlirOperation| -> Vec<_> {
        module.body().operations().into_iter().filter_map(|op| Some((symbol(op)?, op))).collect()
    };
    let existing: HashMap<_, _> = symbols(target).into_iter().collect();
    let incoming = symbols(source);
    let Some(mut entry) = incoming.iter().find(|(name, _)| name == entry).map(|&(_, op)| op) else {
        bail!(NotFound, "the module to link has no symbol called {entry:?}");
    };
    let mut taken: HashSet<_> =
        existing.keys().chain(incoming.iter().map(|(name, _)| name)).cloned().collect();
    let context = target.context();
    for (name, operation) in incoming {
        if let Some(&other) = existing.get(&name) {
            if function_type(operation).is_some() && operation.body().non_null().is_none() {
                entry = if entry == operation { other } else { entry };
                operation.detach();
                // SAFETY: it is in no block now, and the host gave up the contents of `source`.
                drop(unsafe { Owned::new(operation) });
                continue;
            }
            let mut candidates = (1..).map(|number| format!("{name}_{number}"));
            let new = candidates.find(|new| taken.insert(new.clone())).unwrap_or_default();
            if !rename_uses(source, &name, &new) {
                bail!(InvalidArgument, "cannot rename @{name}, which both modules define");
            }
            operation.set_attribute("sym_name", context.string(&new));
        }
        operation.set_attribute("sym_visibility", context.string("private"));
    }
    move_to(target.body(), &source.body().operations());
    Ok(entry)
}
