//! The parts of a location.

use crate::abi::boundary::guard;
use crate::compiler::mlir::location::Location::*;
use crate::compiler::mlir::location::{self, Location};
use crate::compiler::mlir::*;

macro_rules! kinds {
    ($($name:ident: $kind:pat,)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $name(location: MlirLocation) -> bool {
            guard(|| Ok(matches!(Location::of(location.checked()?), $kind)))
        }
    )*};
}

kinds! {
    mlirLocationIsACallSite: CallSite { .. },
    mlirLocationIsAFileLineColRange: File { .. },
    mlirLocationIsAFused: Fused(_),
    mlirLocationIsAName: Name { .. },
    mlirLocationIsAUnknown: Unknown,
}

/// Functions that each take one kind of location.
macro_rules! parts {
    ($($name:ident($($arg:ident: $type:ty),*) -> $result:ty: $kind:pat => $part:expr,)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $name(location: MlirLocation, $($arg: $type),*) -> $result {
            guard(|| match Location::of(location.checked()?) {
                $kind => Ok($part),
                _ => bail!(InvalidArgument, "{} is another kind of location", location.text()),
            })
        }
    )*};
}

parts! {
    mlirLocationCallSiteGetCallee() -> MlirLocation: CallSite { callee, .. } => callee,
    mlirLocationCallSiteGetCaller() -> MlirLocation: CallSite { caller, .. } => caller,
    mlirLocationFileLineColRangeGetFilename() -> MlirIdentifier: File { name, .. } => name,
    mlirLocationFileLineColRangeGetStartLine() -> i32: File { line, .. } => line,
    mlirLocationFileLineColRangeGetStartColumn() -> i32: File { column, .. } => column,
    mlirLocationNameGetName() -> MlirIdentifier: Name { name, .. } => name,
    mlirLocationNameGetChildLoc() -> MlirLocation: Name { child, .. } => child,
    mlirLocationFusedGetNumLocations() -> u32: Fused(members) => members.len() as u32,
    mlirLocationFusedGetLocations(output: *mut MlirLocation) -> (): Fused(members) => unsafe {
        output.copy_from(members.as_ptr(), members.len())
    },
}

/// A block argument has the location of the operation that holds its block.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirValueGetLocation(value: MlirValue) -> MlirLocation {
    guard(|| Ok(location::of_value(value.checked()?)))
}
