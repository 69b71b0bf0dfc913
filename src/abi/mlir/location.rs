//! The parts of a location.

use crate::abi::boundary::guard;
use crate::compiler::mlir::location::{self, Location};
use crate::compiler::mlir::*;

/// The body of a test for one kind of location.
macro_rules! is {
    ($location:ident, $kind:pat) => {
        guard(|| Ok(matches!(Location::of($location.checked()?), $kind)))
    };
}

/// The body of a function that takes one kind of location.
macro_rules! part {
    ($location:ident, $kind:pat => $part:expr) => {
        guard(|| match Location::of($location.checked()?) {
            $kind => Ok($part),
            _ => bail!(InvalidArgument, "{} is another kind of location", $location.text()),
        })
    };
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationIsACallSite(location: MlirLocation) -> bool {
    is!(location, Location::CallSite { .. })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationIsAFileLineColRange(location: MlirLocation) -> bool {
    is!(location, Location::File { .. })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationIsAFused(location: MlirLocation) -> bool {
    is!(location, Location::Fused(_))
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationIsAName(location: MlirLocation) -> bool {
    is!(location, Location::Name { .. })
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationIsAUnknown(location: MlirLocation) -> bool {
    is!(location, Location::Unknown)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationCallSiteGetCallee(
    location: MlirLocation,
) -> MlirLocation {
    part!(location, Location::CallSite { callee, .. } => callee)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationCallSiteGetCaller(
    location: MlirLocation,
) -> MlirLocation {
    part!(location, Location::CallSite { caller, .. } => caller)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationFileLineColRangeGetFilename(
    location: MlirLocation,
) -> MlirIdentifier {
    part!(location, Location::File { name, .. } => name)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationFileLineColRangeGetStartLine(
    location: MlirLocation,
) -> i32 {
    part!(location, Location::File { line, .. } => line)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationFileLineColRangeGetStartColumn(
    location: MlirLocation,
) -> i32 {
    part!(location, Location::File { column, .. } => column)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationNameGetName(location: MlirLocation) -> MlirIdentifier {
    part!(location, Location::Name { name, .. } => name)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationNameGetChildLoc(
    location: MlirLocation,
) -> MlirLocation {
    part!(location, Location::Name { child, .. } => child)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationFusedGetNumLocations(location: MlirLocation) -> u32 {
    part!(location, Location::Fused(members) => members.len() as u32)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirLocationFusedGetLocations(
    location: MlirLocation,
    output: *mut MlirLocation,
) {
    part!(location, Location::Fused(members) => {
        unsafe { output.copy_from(members.as_ptr(), members.len()) }
    });
}

/// A block argument has the location of the operation that holds its block.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirValueGetLocation(value: MlirValue) -> MlirLocation {
    guard(|| Ok(location::of_value(value.checked()?)))
}
