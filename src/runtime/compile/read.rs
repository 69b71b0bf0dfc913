//! From a host's file to a module that XLA can compile. MLIR may crash on a program, so this is for
//! a worker process.

use super::bytecode;
use super::jax_export::JaxExport;
use super::source::Source;
use crate::compiler::program::Program;
use crate::compiler::rewrite::entry::Entry;
use crate::error::{Context, Result};

/// Parses the source's module. The inner error says what is wrong with it.
pub fn parse(source: &Source) -> Result<Result<Program>> {
    let module = source.terminated_module()?;
    Ok(Program::parse(&module)?.map_err(|reason| match bytecode::producer(&module) {
        Some(producer) => error!(
            InvalidArgument,
            "its bytecode, from {producer}, is damaged or newer than this release reads: {reason}"
        ),
        None => error!(InvalidArgument, "{reason}"),
    }))
}

/// Every change that we make to a program for `platform`, in order. Says whether it made any.
///
/// A rewrite of operations belongs at the end, where it sees fixed sizes.
pub fn prepare(program: &mut Program, source: &Source, platform: &str) -> Result<bool> {
    let Some(entry) = Entry::of(program.module().operation()) else { return Ok(false) };
    let is_export = JaxExport::is_one(source.code());
    if is_export {
        entry.adopt(&JaxExport::read(source.code())?.convention(platform)?)?;
    }
    let was_symbolic = fix_sizes(program, entry, source.shapes())?;
    Ok(is_export || was_symbolic)
}

fn fix_sizes(program: &mut Program, entry: Entry, shapes: &[Vec<i64>]) -> Result<bool> {
    if !entry.has_symbolic_sizes() {
        let is_needed = entry.calls_for_symbolic_sizes();
        if is_needed {
            program.refine_shapes().context(|| "cannot work out its sizes")?;
        }
        return Ok(is_needed);
    }
    if entry.takes_platform_index() {
        bail!(
            InvalidArgument,
            "it is for several platforms, and the module alone does not say which. Give all of \
             the export's `serialize()`"
        );
    }
    if shapes.is_empty() {
        bail!(
            InvalidArgument,
            "{entry} has symbolic sizes. Give its arguments' shapes to ReactantCompileForShapes, \
             or its inputs to the command"
        );
    }
    entry.fix_sizes(shapes)?;
    program.refine_shapes().context(|| format!("it does not take the shapes {shapes:?}"))?;
    Ok(true)
}
