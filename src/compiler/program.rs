//! A user's program, parsed as XLA parses it, in a context of its own.

use std::cell::OnceCell;
use std::ffi::c_void;

use super::mlir::*;
use super::rewrite::entry::Entry;
use crate::error::{Error, Result};
use crate::plugin::jaxlib::{self, Jaxlib};

/// A diagnostic's severity.
const ERROR: u32 = 0;
/// MLIR quotes whole operations, constants and all.
const LONGEST_MESSAGE: usize = 2000;

pub struct Program {
    jaxlib: &'static Jaxlib,
    api: &'static Provider,
    context: MlirContext,
    module: MlirModule,
    /// Those that follow it only repeat it.
    first_error: Box<OnceCell<String>>,
}

impl Program {
    /// Takes text, bytecode or a portable artifact, with a NUL after it. The inner error is MLIR's
    /// complaint about it.
    pub fn parse(terminated: &[u8]) -> Result<Result<Self, String>> {
        let code = terminated.strip_suffix(b"\0").expect("MLIR's lexer stops only at a NUL");
        let (jaxlib, api) = (jaxlib::get()?, provider()?);
        // SAFETY: the context copies what the registry holds, and is destroyed before the handler's
        // data is. MLIR copies what it keeps of the code.
        unsafe {
            let registry = (api.mlirDialectRegistryCreate)();
            let registered = jaxlib.register_dialects(registry.address() as _);
            let context = (api.mlirContextCreateWithRegistry)(registry, false);
            (api.mlirDialectRegistryDestroy)(registry);
            let (module, first_error) = Default::default();
            let mut program = Self { jaxlib, api, context, module, first_error };
            registered?;

            let (handler, data) = (keep_first_error as _, (&raw const *program.first_error) as _);
            (api.mlirContextAttachDiagnosticHandler)(context, handler, data, std::ptr::null_mut());
            let code = StringRef::from(code).for_call();
            program.module = (api.stablehloDeserializePortableArtifactNoError)(code, context);
            Ok(match program.module.non_null() {
                Some(_) => Ok(program),
                None => Err(program.first_error.take().unwrap_or("MLIR gives no reason".into())),
            })
        }
    }

    pub fn module(&self) -> MlirModule {
        self.module
    }

    /// Works out every size from those of `@main`'s parameters, as JAX does before it compiles.
    /// Handles into the module are no longer valid afterwards.
    pub fn refine_shapes(&mut self) -> Result<()> {
        // Sizes that break an assertion may also make some operation invalid, and XLA would report
        // that first.
        let assertions = self.module.operation().owned_copy();
        Entry::of(*assertions).inspect(|entry| entry.keep_only_assertions());
        [*assertions, self.module.operation()].into_iter().try_for_each(|module| {
            // SAFETY: the module is ours. Its handle holds the pointer that its operation's does.
            unsafe { self.jaxlib.refine_shapes(module.address() as _) }
                .map_err(|error| first_diagnostic(&error.message))
        })
    }

    /// A portable artifact for a plugin of these versions of StableHLO and Shardy.
    pub fn serialize(self, stablehlo: &str, shardy: Option<&str>) -> Result<Vec<u8>> {
        // SAFETY: the module is ours, and is destroyed next.
        unsafe { self.jaxlib.serialize(self.module.address() as _, stablehlo, shardy) }
            .map_err(|error| first_diagnostic(&error.message))
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: both are ours, and the module goes first.
        unsafe {
            self.module.non_null().inspect(|&module| (self.api.mlirModuleDestroy)(module));
            (self.api.mlirContextDestroy)(self.context);
        }
    }
}

unsafe extern "C" fn keep_first_error(found: MlirDiagnostic, to: *mut c_void) -> MlirLogicalResult {
    // SAFETY: `to` is the program's cell, and the diagnostic lives for this call.
    unsafe {
        if let Ok(api) = provider()
            && (api.mlirDiagnosticGetSeverity)(found) == ERROR
        {
            (*to.cast::<OnceCell<String>>()).get_or_init(|| {
                let message = collect_text(|give, to| (api.mlirDiagnosticPrint)(found, give, to));
                shortened(&(place((api.mlirDiagnosticGetLocation)(found)) + &message))
            });
        }
    }
    true.into()
}

/// The parser leaves the program's own text without a name.
fn place(location: MlirLocation) -> String {
    let text = location.text();
    let in_program = text.strip_prefix("loc(\"-\":").and_then(|rest| rest.strip_suffix(')'));
    match in_program.and_then(|numbers| numbers.split_once(':')) {
        Some(("0", _)) => String::new(),
        Some((line, column)) => format!("line {line}, column {column}: "),
        None if text == "loc(unknown)" => String::new(),
        None => format!("at {text}: "),
    }
}

/// XLA reports all of MLIR's diagnostics, each with its place and the operation's text.
fn first_diagnostic(report: &str) -> Error {
    let first = report.lines().find_map(|line| Some(line.split_once(": error: ")?.1));
    error!(InvalidArgument, "{}", shortened(first.unwrap_or(report)))
}

fn shortened(message: &str) -> String {
    let end = message.floor_char_boundary(LONGEST_MESSAGE);
    format!("{}{}", &message[..end], if end < message.len() { "..." } else { "" })
}
