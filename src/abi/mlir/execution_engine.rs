//! MLIR's JIT, which the provider was built without. No engine can be made.

use std::ffi::c_void;

use crate::abi::boundary::guard;
use crate::compiler::mlir::*;
use crate::error::Result;

fn refuse<T>() -> Result<T> {
    bail!(
        Unimplemented,
        "this library has no MLIR execution engine: compile the module with ClientCompileWithProto"
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineCreate(
    _module: MlirModule,
    _level: i32,
    _path_count: i32,
    _paths: *const MlirStringRef,
    _dump: bool,
    _pic: bool,
) -> MlirExecutionEngine {
    guard(refuse)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineDestroy(_engine: MlirExecutionEngine) {}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineDumpToObjectFile(
    _engine: MlirExecutionEngine,
    _name: MlirStringRef,
) {
    guard(refuse)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineInvokePacked(
    _engine: MlirExecutionEngine,
    _name: MlirStringRef,
    _arguments: *mut *mut c_void,
) -> MlirLogicalResult {
    guard(refuse)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineLookup(
    _engine: MlirExecutionEngine,
    _name: MlirStringRef,
) -> *mut c_void {
    guard(refuse)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineLookupPacked(
    _engine: MlirExecutionEngine,
    _name: MlirStringRef,
) -> *mut c_void {
    guard(refuse)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineRegisterSymbol(
    _engine: MlirExecutionEngine,
    _name: MlirStringRef,
    _symbol: *mut c_void,
) {
    guard(refuse)
}
