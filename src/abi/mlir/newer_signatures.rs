//! The functions that take more arguments in Reactant.jl's headers than in the provider's.

use std::ffi::c_void;

use super::provider;
use crate::abi::boundary::guard;
use crate::compiler::mlir::*;

/// Refuses unreduced axes, and any reduction but the default, which is a sum.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn sdyTensorShardingAttrGet(
    context: MlirContext,
    mesh: MlirAttribute,
    rank: isize,
    dimensions: *const MlirAttribute,
    replicated_count: isize,
    replicated: *const MlirAttribute,
    unreduced_count: isize,
    _unreduced: *const MlirAttribute,
    reduction: u32,
) -> MlirAttribute {
    if (unreduced_count, reduction) != (0, 0) {
        return guard(|| {
            bail!(
                Unimplemented,
                "the MLIR provider's Shardy has no unreduced axes, so nUnreducedAxes and \
                 reductionOp must be 0, and are {unreduced_count} and {reduction}"
            )
        });
    }
    let Some(provider) = provider() else { return MlirAttribute::default() };
    let get = provider.sdyTensorShardingAttrGet;

    unsafe { get(context, mesh, rank, dimensions, replicated_count, replicated) }
}

/// The provider fails on other dialects even if they are allowed, and then a diagnostic says so.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn stablehloSerializePortableArtifactFromModule(
    module: MlirModule,
    version: MlirStringRef,
    callback: MlirStringCallback,
    data: *mut c_void,
    allow_other_dialects: bool,
) -> MlirLogicalResult {
    let Some(provider) = provider() else { return MlirLogicalResult::default() };
    let serialize = provider.stablehloSerializePortableArtifactFromModule;

    let result = unsafe { serialize(module, version, callback, data) };
    if allow_other_dialects && !result.succeeded() {
        module.operation().location().emit_error(
            "the MLIR provider's StableHLO has no option allowOtherDialects: any operations and \
             attributes of other dialects, such as CHLO's and Shardy's, must be lowered first",
        );
    }
    result
}
