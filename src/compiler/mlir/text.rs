//! Prints MLIR's objects, and parses operations.

use std::ffi::c_void;

use super::types::*;
use super::{Owned, api};
use crate::error::Result;

/// Gathers what one of MLIR's printing functions writes to its callback.
pub fn collect_text(print: impl FnOnce(MlirStringCallback, *mut c_void)) -> String {
    unsafe extern "C-unwind" fn append(piece: MlirStringRef, bytes: *mut c_void) {
        // SAFETY: `bytes` is the vector below, which outlives the printing.
        unsafe { &mut *bytes.cast::<Vec<u8>>() }.extend_from_slice(piece.bytes());
    }
    let mut bytes = Vec::new();
    print(Some(append), (&raw mut bytes).cast());
    String::from_utf8(bytes)
        .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
}

macro_rules! printable {
    ($($handle:ident = $function:ident;)*) => {$(
        impl $handle {
            pub fn text(self) -> String {
                // SAFETY: the handle is live, and the callback comes with its own data.
                collect_text(|callback, data| unsafe { (api().$function)(self, callback, data) })
            }
        }
    )*};
}

printable! {
    MlirAttribute = mlirAttributePrint;
    MlirLocation = mlirLocationPrint;
    MlirType = mlirTypePrint;
    MlirValue = mlirValuePrint;
}

/// How an operation is printed.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    /// What every version of MLIR parses, with locations.
    Generic,
    /// What people read.
    Custom { locations: bool },
}

impl MlirOperation {
    /// Those of these attributes that it has, as they stand between braces.
    pub fn printed_attributes(self, names: &[&str]) -> String {
        let print = |name| Some(format!("{name} = {}", self.attribute(name).non_null()?.text()));
        Vec::from_iter(names.iter().copied().filter_map(print)).join(", ")
    }

    pub fn text(self, form: Form) -> String {
        let api = api();
        let locations = form != Form::Custom { locations: false };
        // SAFETY: the operation is live, and the flags are made and destroyed here.
        collect_text(|callback, data| unsafe {
            let flags = (api.mlirOpPrintingFlagsCreate)();
            (api.mlirOpPrintingFlagsEnableDebugInfo)(flags, locations, false);
            if form == Form::Generic {
                (api.mlirOpPrintingFlagsPrintGenericOpForm)(flags);
            }
            (api.mlirOperationPrintWithFlags)(self, flags, callback, data);
            (api.mlirOpPrintingFlagsDestroy)(flags);
        })
    }
}

impl MlirContext {
    /// Parses a module. MLIR reports what is wrong with one to the context's handlers.
    pub fn parse_module(self, text: String) -> Result<Owned> {
        // SAFETY: the context is live, and the source is terminated.
        let module =
            terminated(text, |source| unsafe { (api().mlirModuleCreateParse)(self, source) });
        match module.non_null() {
            // SAFETY: the module is new.
            Some(module) => Ok(unsafe { Owned::new(module.operation()) }),
            None => bail!(InvalidArgument, "MLIR cannot parse the module"),
        }
    }

    /// Parses one operation, which the caller owns. It is null if the text is not valid.
    pub fn parse_operation(self, text: String) -> MlirOperation {
        // SAFETY: the context is live, and the source is terminated.
        terminated(text, |source| unsafe {
            (api().mlirOperationCreateParse)(self, source, StringRef::from("").for_call())
        })
    }
}

/// MLIR's lexer reads one byte past its source, and stops only if that is zero.
fn terminated<T>(mut text: String, parse: impl FnOnce(MlirStringRef) -> T) -> T {
    text.push('\0');
    parse(StringRef::from(&text[..text.len() - 1]).for_call())
}
