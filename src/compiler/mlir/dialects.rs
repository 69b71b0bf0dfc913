//! The dialects of a host's context.
//!
//! The provider does not know Enzyme's. Their operations and attributes live in it as
//! unregistered ones, and the little that hosts need of their definitions is here.

use super::*;
use crate::error::Result;

/// Adds the provider's dialects to a registry.
pub fn insert(registry: MlirDialectRegistry) -> Result<()> {
    let api = provider()?;
    for handle in [
        api.mlirGetDialectHandle__arith__,
        api.mlirGetDialectHandle__chlo__,
        api.mlirGetDialectHandle__func__,
        api.mlirGetDialectHandle__gpu__,
        api.mlirGetDialectHandle__llvm__,
        api.mlirGetDialectHandle__math__,
        api.mlirGetDialectHandle__memref__,
        api.mlirGetDialectHandle__mhlo__,
        api.mlirGetDialectHandle__nvvm__,
        api.mlirGetDialectHandle__scf__,
        api.mlirGetDialectHandle__sdy__,
        api.mlirGetDialectHandle__stablehlo__,
        api.mlirGetDialectHandle__vector__,
    ] {
        // SAFETY: the registry is live, and a dialect's handle is static.
        unsafe { (api.mlirDialectHandleInsertDialect)(handle(), registry) };
    }
    Ok(())
}

/// Loads the provider's dialects into a context, and lets Enzyme's in.
pub fn load(context: MlirContext) -> Result<()> {
    let api = provider()?;
    // SAFETY: the context is live, and it copies what the registry holds.
    unsafe {
        let registry = (api.mlirDialectRegistryCreate)();
        insert(registry)?;
        (api.mlirContextAppendDialectRegistry)(context, registry);
        (api.mlirDialectRegistryDestroy)(registry);
        (api.mlirContextSetAllowUnregisteredDialects)(context, true);
    }
    context.load_available_dialects();
    Ok(())
}

/// Whether an operation's or attribute's name is from one of Enzyme's dialects.
pub fn is_enzyme(name: &str) -> bool {
    name.starts_with("enzyme") || name.starts_with("impulse.")
}

/// Makes an operation, and infers the result types of Enzyme's too.
///
/// # Safety
/// The state is one that MLIR's C API filled in. This uses it up.
pub unsafe fn create_operation(state: &mut MlirOperationState) -> MlirOperation {
    let result = state.enable_result_type_inference.then(|| infer_result(state)).flatten();
    // SAFETY: the caller vouches for the state, and MLIR copies the one type.
    unsafe {
        if let Some(result) = result {
            state.enable_result_type_inference = false;
            (api().mlirOperationStateAddResults)(state, 1, &result);
        }
        (api().mlirOperationCreate)(state)
    }
}

/// The result type of one of Enzyme's operations, if its definition would infer one.
fn infer_result(state: &MlirOperationState) -> Option<MlirType> {
    let name = state.name.bytes().strip_prefix(b"enzymexla.")?;
    let operands = state.operands.as_slice();
    let first = operands.first()?.ty();
    let size = |name: &[u8]| {
        let named =
            state.attributes.as_slice().iter().find(|named| named.name.string().bytes() == name)?;
        let value = named.attribute.is_integer().then(|| named.attribute.integer())?;
        (value >= 0).then_some(value)
    };
    match name {
        b"wrap" | b"extend" => {
            let mut shape = first.shape()?;
            let grown = shape.get_mut(size(b"dimension")? as usize)?;
            if *grown >= 0 {
                *grown = grown.checked_add(size(b"lhs")?)?.checked_add(size(b"rhs")?)?;
            }
            Some(first.with_shape(&shape))
        }
        b"rotate" | b"piecewise_select" | b"update_without_corners" => Some(first),
        _ if name.starts_with(b"math.") => Some(first),
        _ if name.starts_with(b"special.") => Some(operands.last()?.ty()),
        _ => None,
    }
}
