//! Contexts and operations.

use super::provider;
use crate::abi::boundary::{guard, guard_free};
use crate::compiler::mlir::{dialects, symbols, *};
use crate::compiler::pass_manager;

/// Also destroys the context's pass managers.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirContextDestroy(context: MlirContext) {
    let Some(provider) = provider() else { return };
    guard_free(|| pass_manager::destroy_all(context));

    unsafe { (provider.mlirContextDestroy)(context) }
}

/// Also infers the result types of Enzyme's operations.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirOperationCreate(
    state: *mut MlirOperationState,
) -> MlirOperation {
    provider().map(|_| unsafe { dialects::create_operation(&mut *state) }).unwrap_or_default()
}

/// Also finds the uses in Enzyme's operations.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn mlirSymbolTableReplaceAllSymbolUses(
    old: MlirStringRef,
    new: MlirStringRef,
    scope: MlirOperation,
) -> MlirLogicalResult {
    guard(|| Ok(symbols::rename_uses(scope.checked()?, &old.text(), &new.text()).into()))
}
