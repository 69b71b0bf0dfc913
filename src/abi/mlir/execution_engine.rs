//! MLIR's JIT, which the provider was built without. No engine can be made.

use std::ffi::c_void;

use crate::abi::refused::refuse;
use crate::compiler::mlir::*;

const REASON: &str =
    "this library has no MLIR execution engine. Compile the module with ClientCompileWithProto";

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineCreate(
    _module: MlirModule,
    _level: i32,
    _path_count: i32,
    _paths: *const MlirStringRef,
    _dump: bool,
    _pic: bool,
) -> MlirExecutionEngine {
    refuse("mlirExecutionEngineCreate", REASON)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineDestroy(_engine: MlirExecutionEngine) {}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineDumpToObjectFile(
    _engine: MlirExecutionEngine,
    _name: MlirStringRef,
) {
    refuse("mlirExecutionEngineDumpToObjectFile", REASON)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineInvokePacked(
    _engine: MlirExecutionEngine,
    _name: MlirStringRef,
    _arguments: *mut *mut c_void,
) -> MlirLogicalResult {
    refuse("mlirExecutionEngineInvokePacked", REASON)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineLookup(
    _engine: MlirExecutionEngine,
    _name: MlirStringRef,
) -> *mut c_void {
    refuse("mlirExecutionEngineLookup", REASON)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineLookupPacked(
    _engine: MlirExecutionEngine,
    _name: MlirStringRef,
) -> *mut c_void {
    refuse("mlirExecutionEngineLookupPacked", REASON)
}

#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirExecutionEngineRegisterSymbol(
    _engine: MlirExecutionEngine,
    _name: MlirStringRef,
    _symbol: *mut c_void,
) {
    refuse("mlirExecutionEngineRegisterSymbol", REASON)
}
