//! Contexts, operations, blocks, regions, types and pass managers.

use std::iter::successors;
use std::ptr::null_mut;

use super::symbols::*;
use super::{Named, Text, word};
use crate::binary::cpp::Span;
use crate::binary::symbols::delete;
use reactant_pjrt::sys::Raw;

const DIALECT_CONTEXT: usize = 0x20;
const REGION_OWNER: usize = 0x10;
const OPERATION_KIND: usize = 0x30;
const KIND_TYPE_ID: usize = 0x10;
/// `enableResultTypeInference`, in an `MlirOperationState`.
const STATE_INFERS: usize = 0x68;

extern "C" fn equal(one: Raw, other: Raw) -> bool {
    one == other
}

rebuild! {
    fn mlirAffineExprGetLargestKnownDivisor(expression: Raw) -> i64 { expression_divisor(&expression) }
    fn mlirAffineExprIsFunctionOfDim(expression: Raw, dimension: isize) -> bool {
        expression_uses(&expression, dimension as _)
    }
    fn mlirAffineExprIsMultipleOf(expression: Raw, factor: i64) -> bool {
        expression_divisor(&expression).checked_rem(factor) == Some(0)
    }
    fn mlirAffineExprIsPureAffine(expression: Raw) -> bool { expression_is_pure(&expression) }
    fn mlirAffineExprIsSymbolicOrConstant(expression: Raw) -> bool { expression_is_symbolic(&expression) }
    fn mlirAffineMapGetSingleConstantResult(map: Raw) -> i64 { map_constant(&map) }
    fn mlirAffineMapIsEmpty(map: Raw) -> bool { map_is_empty(&map) }
    fn mlirAffineMapIsIdentity(map: Raw) -> bool { map_is_identity(&map) }
    fn mlirAffineMapIsMinorIdentity(map: Raw) -> bool { map_is_minor_identity(&map) }
    fn mlirAffineMapIsSingleConstant(map: Raw) -> bool { map_is_constant(&map) }
    fn mlirAffineMapZeroResultGet(context: Raw, dimensions: isize, symbols: isize) -> Raw {
        mlirAffineMapGet(context, dimensions, symbols, 0, null_mut())
    }

    fn mlirBlockDestroy(block: Raw) {
        if !block.is_null() {
            block_destroy(block);
            delete(block);
        }
    }
    fn mlirBlockInsertOwnedOperation(block: Raw, position: usize, operation: Raw) {
        let next = |&one: &Raw| (!one.is_null()).then(|| mlirOperationGetNextInBlock(one));
        let next = successors(Some(mlirBlockGetFirstOperation(block)), next).nth(position);
        mlirBlockInsertOwnedOperationBefore(block, next.unwrap_or_default(), operation)
    }
    fn mlirBlockInsertOwnedOperationAfter(block: Raw, previous: Raw, operation: Raw) {
        let next = match previous.is_null() {
            true => mlirBlockGetFirstOperation(block),
            false => mlirOperationGetNextInBlock(previous),
        };
        mlirBlockInsertOwnedOperationBefore(block, next, operation)
    }

    fn mlirContextCreateWithRegistry(registry: Raw, threads: bool) -> Raw {
        let context = mlirContextCreateWithThreading(threads);
        mlirContextAppendDialectRegistry(context, registry);
        context
    }
    fn mlirContextGetNumLoadedDialects(context: Raw) -> usize {
        loaded_dialects(context).map_or(0, |dialects| dialects.len())
    }
    fn mlirContextGetNumRegisteredDialects(context: Raw) -> usize {
        available_dialects(context).map_or(0, |dialects| dialects.len())
    }
    fn mlirDialectGetContext(dialect: Raw) -> Raw { word(dialect, DIALECT_CONTEXT) }
    fn mlirDialectHandleGetNamespace(handle: Raw) -> Text {
        // A dialect's name is a constant, which outlives the context.
        let context = mlirContextCreateWithThreading(false);
        let name = mlirDialectGetNamespace(mlirDialectHandleLoadDialect(handle, context));
        mlirContextDestroy(context);
        name
    }
    fn mlirIdentifierGetContext(identifier: Raw) -> Raw { attribute_context(&identifier) }

    fn mlirFuncSetResultAttr(function: Raw, position: isize, name: Text, value: Raw) {
        let (context, key) = (mlirOperationGetContext(function), Span::of(b"res_attrs"));
        let ty = mlirOperationGetAttributeByName(function, Span::of(b"function_type"));
        let old = mlirOperationGetAttributeByName(function, key);
        let set = Named { name: mlirIdentifierGet(context, name), value };
        let of_result = |result| {
            let mut entries = Vec::new();
            if !old.is_null() {
                let old = mlirArrayAttrGetElement(old, result);
                let count = mlirDictionaryAttrGetNumElements(old);
                entries.extend((0..count).map(|index| mlirDictionaryAttrGetElement(old, index)));
            }
            if result == position {
                entries.retain(|entry| entry.name != set.name);
                entries.push(set);
            }
            mlirDictionaryAttrGet(context, entries.len(), entries.as_ptr())
        };
        let new = Vec::from_iter((0..mlirFunctionTypeGetNumResults(mlirTypeAttrGetValue(ty))).map(of_result));
        mlirOperationSetAttributeByName(function, key, mlirArrayAttrGet(context, new.len(), new.as_ptr()))
    }

    fn mlirOpPassManagerAddOwnedPass(manager: Raw, pass: Raw) { manager_add(manager, &mut { pass }) }
    fn mlirOpPassManagerGetNestedUnder(manager: Raw, name: Text) -> Raw { manager_nest(manager, name) }

    fn mlirOperationGetFirstRegion(operation: Raw) -> Raw {
        match mlirOperationGetNumRegions(operation) {
            0 => null_mut(),
            _ => mlirOperationGetRegion(operation, 0),
        }
    }
    fn mlirOperationGetTypeID(operation: Raw) -> Raw {
        let name = mlirIdentifierStr(mlirOperationGetName(operation));
        match mlirContextIsRegisteredOperation(mlirOperationGetContext(operation), name) {
            true => word(word(operation, OPERATION_KIND), KIND_TYPE_ID),
            false => null_mut(),
        }
    }
    fn mlirOperationSetOperands(operation: Raw, count: usize, operands: *const Raw) {
        let mut range = Span::of(&[]);
        new_value_range(&mut range, Span::new(operands, count));
        set_operands(operation, range)
    }
    fn mlirOperationStateEnableResultTypeInference(state: *mut bool) { *state.add(STATE_INFERS) = true }

    fn mlirRegionDestroy(region: Raw) {
        if !region.is_null() {
            region_destroy(region);
            delete(region);
        }
    }
    fn mlirRegionGetNextInOperation(region: Raw) -> Raw {
        let owner = word(region, REGION_OWNER);
        let regions = (0..mlirOperationGetNumRegions(owner)).map(|index| mlirOperationGetRegion(owner, index));
        regions.skip_while(|&other| other != region).nth(1).unwrap_or_default()
    }
    fn mlirRegionTakeBody(target: Raw, source: Raw) { region_take_body(target, source) }

    fn mlirLLVMVoidTypeGet(context: Raw) -> Raw { mlirTypeParseGet(context, Span::of(c"!llvm.void".to_bytes())) }
    fn mlirMemRefTypeContiguousGet(element: Raw, rank: isize, shape: Raw, space: Raw) -> Raw {
        mlirMemRefTypeGet(element, rank, shape, null_mut(), space)
    }
    fn mlirMemRefTypeContiguousGetChecked(location: Raw, element: Raw, rank: isize, shape: Raw, space: Raw) -> Raw {
        mlirMemRefTypeGetChecked(location, element, rank, shape, null_mut(), space)
    }
    fn mlirTypeIDCreate(address: Raw) -> Raw { address }
    fn mlirTypeIsATensor(ty: Raw) -> bool { mlirTypeIsARankedTensor(ty) || mlirTypeIsAUnrankedTensor(ty) }

    also
    mlirBlockEqual = equal;
    mlirContextEqual = equal;
    mlirDialectEqual = equal;
    mlirIdentifierEqual = equal;
    mlirRegionEqual = equal;
    mlirValueEqual = equal;
}
