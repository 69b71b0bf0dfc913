//! The functions from which the missing ones are rebuilt: MLIR's C++, and then its C API.
//!
//! An attribute, a type or an affine map is one word, so its methods take the address of that.
#![allow(non_snake_case)]

use std::ffi::c_uint;

use super::{Interface, Named, Text};
use crate::binary::cpp::{Span, Vector};
use reactant_pjrt::sys::Raw;

symbols! {
    never_throw {
        fn attribute_context(this: &Raw) -> Raw = "_ZNK4mlir9Attribute10getContextEv";
        fn block_destroy(this: Raw) = "_ZN4mlir5BlockD1Ev";
        fn calling_convention(context: Raw, number: u64) -> Raw = "_ZN4mlir4LLVM9CConvAttr3getEPNS_11MLIRContextENS0_5cconv5CConvE";
        fn dense_booleans(ty: Interface, values: Span<bool>) -> Raw = "_ZN4mlir17DenseElementsAttr3getENS_10ShapedTypeEN4llvm8ArrayRefIbEE";
        fn dense_element(iterator: &(Raw, isize)) -> Raw = "_ZNK4mlir17DenseElementsAttr24AttributeElementIteratordeEv";
        fn dense_reshape(this: &Raw, ty: Interface) -> Raw = "_ZN4mlir17DenseElementsAttr7reshapeENS_10ShapedTypeE";
        fn dense_string_data(this: &Raw) -> Span<Text> = "_ZNK4mlir17DenseElementsAttr16getRawStringDataEv";
        fn dense_strings(ty: Interface, values: Span<Text>) -> Raw = "_ZN4mlir23DenseStringElementsAttr3getENS_10ShapedTypeEN4llvm8ArrayRefINS2_9StringRefEEE";
        fn elements_concept(interfaces: Raw) -> Raw = "_ZNK4mlir6detail12InterfaceMap6lookupINS_12ElementsAttrEEEPNT_7ConceptEv";
        fn elements_flat_index(ty: Raw, index: Span<u64>) -> isize = "_ZN4mlir12ElementsAttr17getFlattenedIndexENS_4TypeEN4llvm8ArrayRefImEE";
        fn elements_has_index(elements: Interface, index: Span<u64>) -> bool = "_ZN4mlir12ElementsAttr12isValidIndexES0_N4llvm8ArrayRefImEE";
        fn expression_divisor(this: &Raw) -> i64 = "_ZNK4mlir10AffineExpr22getLargestKnownDivisorEv";
        fn expression_is_pure(this: &Raw) -> bool = "_ZNK4mlir10AffineExpr12isPureAffineEv";
        fn expression_is_symbolic(this: &Raw) -> bool = "_ZNK4mlir10AffineExpr20isSymbolicOrConstantEv";
        fn expression_uses(this: &Raw, dimension: c_uint) -> bool = "_ZNK4mlir10AffineExpr15isFunctionOfDimEj";
        fn leaf_reference(this: &Raw) -> Raw = "_ZNK4mlir13SymbolRefAttr16getLeafReferenceEv";
        fn manager_add(this: Raw, pass: &mut Raw) = "_ZN4mlir13OpPassManager7addPassENSt3__110unique_ptrINS_4PassENS1_14default_deleteIS3_EEEE";
        fn manager_nest(this: Raw, name: Text) -> Raw = "_ZN4mlir13OpPassManager4nestEN4llvm9StringRefE";
        fn map_constant(this: &Raw) -> i64 = "_ZNK4mlir9AffineMap23getSingleConstantResultEv";
        fn map_is_constant(this: &Raw) -> bool = "_ZNK4mlir9AffineMap16isSingleConstantEv";
        fn map_is_empty(this: &Raw) -> bool = "_ZNK4mlir9AffineMap7isEmptyEv";
        fn map_is_identity(this: &Raw) -> bool = "_ZNK4mlir9AffineMap10isIdentityEv";
        fn map_is_minor_identity(this: &Raw) -> bool = "_ZNK4mlir9AffineMap15isMinorIdentityEv";
        fn new_value_range(this: &mut Span<Raw>, values: Span<Raw>) = "_ZN4mlir10ValueRangeC1EN4llvm8ArrayRefINS_5ValueEEE";
        fn region_destroy(this: Raw) = "_ZN4mlir6RegionD1Ev";
        fn region_take_body(this: Raw, other: Raw) = "_ZN4mlir6Region8takeBodyERS0_";
        fn set_operands(this: Raw, range: Span<Raw>) = "_ZN4mlir9Operation11setOperandsENS_10ValueRangeE";
        fn shaped_concept(interfaces: Raw) -> Raw = "_ZNK4mlir6detail12InterfaceMap6lookupINS_10ShapedTypeEEEPNT_7ConceptEv";
        fn sparse(ty: Interface, indices: Raw, values: Raw) -> Raw = "_ZN4mlir18SparseElementsAttr3getENS_10ShapedTypeENS_17DenseElementsAttrES2_";
        fn sparse_indices(this: &Raw) -> Raw = "_ZNK4mlir18SparseElementsAttr10getIndicesEv";
        fn sparse_values(this: &Raw) -> Raw = "_ZNK4mlir18SparseElementsAttr9getValuesEv";
        fn sparse_zero(this: &Raw) -> Raw = "_ZNK4mlir18SparseElementsAttr11getZeroAttrEv";

        fn add_shardy_export(manager: Raw, options: Raw) = "_ZN3xla3sdy26addStablehloExportPipelineERN4mlir13OpPassManagerERKNS0_30StablehloExportPipelineOptionsE";
        fn new_export_options(this: Raw) = "_ZN3xla3sdy30StablehloExportPipelineOptionsC1Ev";
        fn export_options_destroy(this: Raw) = "_ZN3xla3sdy30StablehloExportPipelineOptionsD1Ev";

        fn mlirAffineMapGet(context: Raw, dimensions: isize, symbols: isize, count: isize, results: Raw) -> Raw = "mlirAffineMapGet";
        fn mlirArrayAttrGet(context: Raw, count: usize, elements: *const Raw) -> Raw = "mlirArrayAttrGet";
        fn mlirArrayAttrGetElement(array: Raw, index: isize) -> Raw = "mlirArrayAttrGetElement";
        fn mlirAttributeGetType(attribute: Raw) -> Raw = "mlirAttributeGetType";
        fn mlirAttributeGetTypeID(attribute: Raw) -> Raw = "mlirAttributeGetTypeID";
        fn mlirAttributeIsADenseElements(attribute: Raw) -> bool = "mlirAttributeIsADenseElements";
        fn mlirAttributeParseGet(context: Raw, text: Text) -> Raw = "mlirAttributeParseGet";
        fn mlirBlockGetFirstOperation(block: Raw) -> Raw = "mlirBlockGetFirstOperation";
        fn mlirBlockInsertOwnedOperationBefore(block: Raw, next: Raw, operation: Raw) = "mlirBlockInsertOwnedOperationBefore";
        fn mlirContextAppendDialectRegistry(context: Raw, registry: Raw) = "mlirContextAppendDialectRegistry";
        fn mlirContextCreateWithThreading(threads: bool) -> Raw = "mlirContextCreateWithThreading";
        fn mlirContextDestroy(context: Raw) = "mlirContextDestroy";
        fn mlirContextIsRegisteredOperation(context: Raw, name: Text) -> bool = "mlirContextIsRegisteredOperation";
        fn mlirDenseElementsAttrGetBoolValue(dense: Raw, index: isize) -> bool = "mlirDenseElementsAttrGetBoolValue";
        fn mlirDenseElementsAttrGetDoubleValue(dense: Raw, index: isize) -> f64 = "mlirDenseElementsAttrGetDoubleValue";
        fn mlirDenseElementsAttrGetFloatValue(dense: Raw, index: isize) -> f32 = "mlirDenseElementsAttrGetFloatValue";
        fn mlirDenseElementsAttrGetInt32Value(dense: Raw, index: isize) -> i32 = "mlirDenseElementsAttrGetInt32Value";
        fn mlirDenseElementsAttrGetInt64Value(dense: Raw, index: isize) -> i64 = "mlirDenseElementsAttrGetInt64Value";
        fn mlirDenseElementsAttrGetInt8Value(dense: Raw, index: isize) -> i8 = "mlirDenseElementsAttrGetInt8Value";
        fn mlirDenseElementsAttrGetUInt32Value(dense: Raw, index: isize) -> u32 = "mlirDenseElementsAttrGetUInt32Value";
        fn mlirDenseElementsAttrGetUInt64Value(dense: Raw, index: isize) -> u64 = "mlirDenseElementsAttrGetUInt64Value";
        fn mlirDenseElementsAttrGetUInt8Value(dense: Raw, index: isize) -> u8 = "mlirDenseElementsAttrGetUInt8Value";
        fn mlirDenseElementsAttrIsSplat(dense: Raw) -> bool = "mlirDenseElementsAttrIsSplat";
        fn mlirDenseElementsAttrRawBufferGet(ty: Raw, size: usize, bytes: *const u8) -> Raw = "mlirDenseElementsAttrRawBufferGet";
        fn mlirDialectGetNamespace(dialect: Raw) -> Text = "mlirDialectGetNamespace";
        fn mlirDialectHandleLoadDialect(handle: Raw, context: Raw) -> Raw = "mlirDialectHandleLoadDialect";
        fn mlirDictionaryAttrGet(context: Raw, count: usize, entries: *const Named) -> Raw = "mlirDictionaryAttrGet";
        fn mlirDictionaryAttrGetElement(dictionary: Raw, index: isize) -> Named = "mlirDictionaryAttrGetElement";
        fn mlirDictionaryAttrGetNumElements(dictionary: Raw) -> isize = "mlirDictionaryAttrGetNumElements";
        fn mlirFunctionTypeGetNumResults(ty: Raw) -> isize = "mlirFunctionTypeGetNumResults";
        fn mlirIdentifierGet(context: Raw, text: Text) -> Raw = "mlirIdentifierGet";
        fn mlirIdentifierStr(identifier: Raw) -> Text = "mlirIdentifierStr";
        fn mlirMemRefTypeGet(element: Raw, rank: isize, shape: Raw, layout: Raw, space: Raw) -> Raw = "mlirMemRefTypeGet";
        fn mlirMemRefTypeGetChecked(location: Raw, element: Raw, rank: isize, shape: Raw, layout: Raw, space: Raw) -> Raw = "mlirMemRefTypeGetChecked";
        fn mlirOperationGetAttributeByName(operation: Raw, name: Text) -> Raw = "mlirOperationGetAttributeByName";
        fn mlirOperationGetContext(operation: Raw) -> Raw = "mlirOperationGetContext";
        fn mlirOperationGetName(operation: Raw) -> Raw = "mlirOperationGetName";
        fn mlirOperationGetNextInBlock(operation: Raw) -> Raw = "mlirOperationGetNextInBlock";
        fn mlirOperationGetNumRegions(operation: Raw) -> isize = "mlirOperationGetNumRegions";
        fn mlirOperationGetRegion(operation: Raw, index: isize) -> Raw = "mlirOperationGetRegion";
        fn mlirOperationSetAttributeByName(operation: Raw, name: Text, value: Raw) = "mlirOperationSetAttributeByName";
        fn mlirShapedTypeGetDimSize(ty: Raw, dimension: isize) -> isize = "mlirShapedTypeGetDimSize";
        fn mlirSymbolTableGetDefaultVisibilityAttributeName() -> Text = "mlirSymbolTableGetDefaultVisibilityAttributeName";
        fn mlirTypeAttrGetValue(attribute: Raw) -> Raw = "mlirTypeAttrGetValue";
        fn mlirTypeIsARankedTensor(ty: Raw) -> bool = "mlirTypeIsARankedTensor";
        fn mlirTypeIsAUnrankedTensor(ty: Raw) -> bool = "mlirTypeIsAUnrankedTensor";
        fn mlirTypeParseGet(context: Raw, text: Text) -> Raw = "mlirTypeParseGet";
    }

    may_throw {}

    return_in_memory {
        fn available_dialects(context: Raw) -> Vector<Text> = "_ZN4mlir11MLIRContext20getAvailableDialectsEv";
        fn loaded_dialects(context: Raw) -> Vector<Raw> = "_ZN4mlir11MLIRContext17getLoadedDialectsEv";
        fn new_recompose_pass() -> Raw = "_ZN4mlir13stablehlo_ext26createChloRecomposeOpsPassEv";
        fn new_sink_pass() -> Raw = "_ZN4mlir13stablehlo_ext36createSinkConstantsToControlFlowPassEv";
    }
}
