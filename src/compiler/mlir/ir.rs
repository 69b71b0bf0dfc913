//! Methods on MLIR's handles, for our own work on a host's module.
//!
//! They rest on the rule that MLIR sets for every caller: a handle is used only while its object
//! lives. The exports, which are `unsafe`, take that promise from the host.

use std::ffi::CString;
use std::iter::successors;

use super::api;
use super::types::*;

/// How a method's argument is passed to C.
trait Argument {
    type C;
    fn to_c(self) -> Self::C;
}

impl<H: Handle> Argument for H {
    type C = H;
    fn to_c(self) -> H {
        self
    }
}

impl Argument for &str {
    type C = MlirStringRef;
    fn to_c(self) -> MlirStringRef {
        StringRef::from(self).for_call()
    }
}

impl Argument for i64 {
    type C = i64;
    fn to_c(self) -> i64 {
        self
    }
}

impl Argument for u32 {
    type C = u32;
    fn to_c(self) -> u32 {
        self
    }
}

impl Argument for usize {
    type C = isize;
    fn to_c(self) -> isize {
        self.cast_signed()
    }
}

macro_rules! methods {
    ($($handle:ident {
        $($method:ident($($arg:ident: $type:ty),*) $(-> $result:ty)? = $function:ident;)*
    })*) => {$(
        impl $handle {$(
            pub fn $method(self $(, $arg: $type)*) $(-> $result)? {
                // SAFETY: the handles are live, by the rule at the top of this file.
                unsafe { (api().$function)(self $(, $arg.to_c())*) }
            }
        )*}
    )*};
}

methods! {
    MlirAttribute {
        as_location() -> MlirLocation = mlirLocationFromAttribute;
        as_type() -> MlirType = mlirTypeAttrGetValue;
        boolean() -> bool = mlirBoolAttrGetValue;
        dense_integer(index: usize) -> i64 = mlirDenseElementsAttrGetInt64Value;
        entry(name: &str) -> MlirAttribute = mlirDictionaryAttrGetElementByName;
        flag(index: usize) -> bool = mlirDenseBoolArrayGetElement;
        float() -> f64 = mlirFloatAttrGetValueDouble;
        is_array() -> bool = mlirAttributeIsAArray;
        is_dense() -> bool = mlirAttributeIsADenseElements;
        is_float() -> bool = mlirAttributeIsAFloat;
        is_splat() -> bool = mlirDenseElementsAttrIsSplat;
        is_symbol() -> bool = mlirAttributeIsAFlatSymbolRef;
        splat_element() -> MlirAttribute = mlirDenseElementsAttrGetSplatValue;
        symbol() -> MlirStringRef = mlirFlatSymbolRefAttrGetValue;
        ty() -> MlirType = mlirAttributeGetType;
        unsigned() -> u64 = mlirIntegerAttrGetValueUInt;
        integer() -> i64 = mlirIntegerAttrGetValueInt;
        is_integer() -> bool = mlirAttributeIsAInteger;
        is_string() -> bool = mlirAttributeIsAString;
        is_type() -> bool = mlirAttributeIsAType;
        string() -> MlirStringRef = mlirStringAttrGetValue;
        array_length() -> isize = mlirArrayAttrGetNumElements;
        array_element(index: usize) -> MlirAttribute = mlirArrayAttrGetElement;
        dictionary_length() -> isize = mlirDictionaryAttrGetNumElements;
        dictionary_entry(index: usize) -> MlirNamedAttribute = mlirDictionaryAttrGetElement;
    }
    // StableHLO's
    MlirAttribute {
        direction() -> MlirStringRef = stablehloComparisonDirectionAttrGetValue;
        gather_vector_axis() -> i64 = stablehloGatherDimensionNumbersGetIndexVectorDim;
        scatter_vector_axis() -> i64 = stablehloDimensionNumbersGetIndexVectorDim;
    }
    // Shardy's
    MlirAttribute {
        is_mesh() -> bool = sdyAttributeIsAMeshAttr;
        mesh_axis_count() -> isize = sdyMeshAttrGetAxesSize;
        mesh_axis(index: usize) -> MlirAttribute = sdyMeshAttrGetAxesElem;
        mesh_axis_name() -> MlirStringRef = sdyMeshAxisAttrGetName;
        mesh_axis_size() -> i64 = sdyMeshAxisAttrGetSize;
        mesh_device_count() -> i64 = sdyMeshAttrGetDeviceIdsSize;
        mesh_device(index: i64) -> i64 = sdyMeshAttrGetDeviceIdsElem;
        is_sharding() -> bool = sdyAttributeIsATensorShardingAttr;
        dimension_count() -> isize = sdyTensorShardingAttrGetDimShardingsSize;
        dimension(index: usize) -> MlirAttribute = sdyTensorShardingAttrGetDimShardingsElem;
        split_count() -> isize = sdyDimensionShardingAttrGetAxesSize;
        split(index: usize) -> MlirAttribute = sdyDimensionShardingAttrGetAxesElem;
        split_axis_name() -> MlirStringRef = sdyAxisRefAttrGetName;
        sub_axis() -> MlirAttribute = sdyAxisRefAttrGetSubAxisInfo;
        sub_axis_pre_size() -> i64 = sdySubAxisInfoAttrGetPreSize;
        sub_axis_size() -> i64 = sdySubAxisInfoAttrGetSize;
    }
    MlirBlock {
        add_argument(ty: MlirType, location: MlirLocation) -> MlirValue = mlirBlockAddArgument;
        append(operation: MlirOperation) = mlirBlockAppendOwnedOperation;
        argument(index: usize) -> MlirValue = mlirBlockGetArgument;
        argument_count() -> isize = mlirBlockGetNumArguments;
        erase_argument(index: u32) = mlirBlockEraseArgument;
        first_operation() -> MlirOperation = mlirBlockGetFirstOperation;
        insert_before(other: MlirOperation, operation: MlirOperation) = mlirBlockInsertOwnedOperationBefore;
        next() -> MlirBlock = mlirBlockGetNextInRegion;
        parent() -> MlirOperation = mlirBlockGetParentOperation;
        terminator() -> MlirOperation = mlirBlockGetTerminator;
    }
    MlirContext {
        attribute(text: &str) -> MlirAttribute = mlirAttributeParseGet;
        identifier(text: &str) -> MlirIdentifier = mlirIdentifierGet;
        load_available_dialects() = mlirContextLoadAllAvailableDialects;
        pass_manager() -> MlirPassManager = mlirPassManagerCreate;
        string(text: &str) -> MlirAttribute = mlirStringAttrGet;
        symbol_reference(name: &str) -> MlirAttribute = mlirFlatSymbolRefAttrGet;
        ty(text: &str) -> MlirType = mlirTypeParseGet;
        unknown_location() -> MlirLocation = mlirLocationUnknownGet;
    }
    MlirIdentifier {
        string() -> MlirStringRef = mlirIdentifierStr;
    }
    MlirLocation {
        context() -> MlirContext = mlirLocationGetContext;
    }
    MlirModule {
        operation() -> MlirOperation = mlirModuleGetOperation;
    }
    MlirOperation {
        attribute(name: &str) -> MlirAttribute = mlirOperationGetAttributeByName;
        attribute_at(index: usize) -> MlirNamedAttribute = mlirOperationGetAttribute;
        attribute_count() -> isize = mlirOperationGetNumAttributes;
        block() -> MlirBlock = mlirOperationGetBlock;
        context() -> MlirContext = mlirOperationGetContext;
        deep_copy() -> MlirOperation = mlirOperationClone;
        detach() = mlirOperationRemoveFromParent;
        first_region() -> MlirRegion = mlirOperationGetFirstRegion;
        identifier() -> MlirIdentifier = mlirOperationGetName;
        location() -> MlirLocation = mlirOperationGetLocation;
        move_before(other: MlirOperation) = mlirOperationMoveBefore;
        next() -> MlirOperation = mlirOperationGetNextInBlock;
        operand(index: usize) -> MlirValue = mlirOperationGetOperand;
        operand_count() -> isize = mlirOperationGetNumOperands;
        parent() -> MlirOperation = mlirOperationGetParentOperation;
        region(index: usize) -> MlirRegion = mlirOperationGetRegion;
        remove_attribute(name: &str) -> bool = mlirOperationRemoveAttributeByName;
        result(index: usize) -> MlirValue = mlirOperationGetResult;
        result_count() -> isize = mlirOperationGetNumResults;
        set_attribute(name: &str, value: MlirAttribute) = mlirOperationSetAttributeByName;
    }
    MlirRegion {
        first_block() -> MlirBlock = mlirRegionGetFirstBlock;
        next() -> MlirRegion = mlirRegionGetNextInOperation;
        take_body(source: MlirRegion) = mlirRegionTakeBody;
    }
    MlirType {
        complex_part() -> MlirType = mlirComplexTypeGetElementType;
        context() -> MlirContext = mlirTypeGetContext;
        dimension(index: usize) -> i64 = mlirShapedTypeGetDimSize;
        element() -> MlirType = mlirShapedTypeGetElementType;
        encoding() -> MlirAttribute = mlirRankedTensorTypeGetEncoding;
        input_count() -> isize = mlirFunctionTypeGetNumInputs;
        is_complex() -> bool = mlirTypeIsAComplex;
        is_integer() -> bool = mlirTypeIsAInteger;
        is_unsigned() -> bool = mlirIntegerTypeIsUnsigned;
        is_ranked_tensor() -> bool = mlirTypeIsARankedTensor;
        output_count() -> isize = mlirFunctionTypeGetNumResults;
        rank() -> i64 = mlirShapedTypeGetRank;
        width() -> u32 = mlirIntegerTypeGetWidth;
    }
    MlirValue {
        argument_number() -> isize = mlirBlockArgumentGetArgNumber;
        argument_owner() -> MlirBlock = mlirBlockArgumentGetOwner;
        first_use() -> MlirOpOperand = mlirValueGetFirstUse;
        is_argument() -> bool = mlirValueIsABlockArgument;
        replace_uses_with(other: MlirValue) = mlirValueReplaceAllUsesOfWith;
        result_owner() -> MlirOperation = mlirOpResultGetOwner;
        ty() -> MlirType = mlirValueGetType;
    }
}

/// Methods that read a list of integers from an attribute, by its length and its elements.
macro_rules! lists {
    ($($method:ident = $length:ident, $element:ident;)*) => {
        impl MlirAttribute {$(
            pub fn $method(self) -> Vec<i64> {
                let api = api();
                // SAFETY: the attribute is live, and each index is below the length.
                unsafe { (0..(api.$length)(self)).map(|index| (api.$element)(self, index)).collect() }
            }
        )*}
    };
}

lists! {
    integers = mlirDenseArrayGetNumElements, mlirDenseI64ArrayGetElement;
    gathered_axes = stablehloGatherDimensionNumbersGetStartIndexMapSize,
        stablehloGatherDimensionNumbersGetStartIndexMapElem;
    indices_batching_axes = stablehloScatterDimensionNumbersGetScatterIndicesBatchingDimsSize,
        stablehloScatterDimensionNumbersGetScatterIndicesBatchingDimsElem;
    inserted_axes = stablehloScatterDimensionNumbersGetInsertedWindowDimsSize,
        stablehloScatterDimensionNumbersGetInsertedWindowDimsElem;
    kernel_spatial_axes = stablehloConvDimensionNumbersGetKernelSpatialDimensionsSize,
        stablehloConvDimensionNumbersGetKernelSpatialDimensionsElem;
    operand_batching_axes = stablehloScatterDimensionNumbersGetInputBatchingDimsSize,
        stablehloScatterDimensionNumbersGetInputBatchingDimsElem;
    scattered_axes = stablehloScatterDimensionNumbersGetScatteredDimsToOperandDimsSize,
        stablehloScatterDimensionNumbersGetScatteredDimsToOperandDimsElem;
    update_window_axes = stablehloScatterDimensionNumbersGetUpdateWindowDimsSize,
        stablehloScatterDimensionNumbersGetUpdateWindowDimsElem;
}

impl MlirContext {
    pub fn array(self, elements: &[MlirAttribute]) -> MlirAttribute {
        // SAFETY: the count is the slice's.
        unsafe { (api().mlirArrayAttrGet)(self, elements.len().to_c(), elements.as_ptr()) }
    }

    pub fn dictionary(self, entries: &[MlirNamedAttribute]) -> MlirAttribute {
        // SAFETY: the count is the slice's.
        unsafe { (api().mlirDictionaryAttrGet)(self, entries.len().to_c(), entries.as_ptr()) }
    }
}

impl MlirAttribute {
    /// The real number in every place of a dense attribute.
    pub fn splat(self) -> Option<f64> {
        let element = (self.is_dense() && self.is_splat()).then(|| self.splat_element())?;
        if element.is_float() {
            return Some(element.float());
        }
        element.is_integer().then(|| match element.ty().is_unsigned() {
            true => element.unsigned() as f64,
            false => element.integer() as f64,
        })
    }

    pub fn elements(self) -> impl Iterator<Item = MlirAttribute> {
        (0..self.array_length().unsigned_abs()).map(move |index| self.array_element(index))
    }

    pub fn entries(self) -> impl Iterator<Item = MlirNamedAttribute> {
        (0..self.dictionary_length().unsigned_abs()).map(move |index| self.dictionary_entry(index))
    }
}

impl MlirBlock {
    /// The operations as they are now, so that the caller may move them.
    pub fn operations(self) -> Vec<MlirOperation> {
        successors(self.first_operation().non_null(), |op| op.next().non_null()).collect()
    }
}

impl MlirLocation {
    /// Reports an error to the context's diagnostic handlers.
    pub fn emit_error(self, message: &str) {
        let message = CString::new(message.replace('\0', "")).unwrap_or_default();
        // SAFETY: the location is live, and MLIR copies the message.
        unsafe { (api().mlirEmitError)(self, message.as_ptr()) }
    }
}

impl MlirType {
    /// The dimensions of a ranked tensor type.
    pub fn shape(self) -> Option<Vec<i64>> {
        self.is_ranked_tensor()
            .then(|| (0..self.rank() as usize).map(|index| self.dimension(index)).collect())
    }

    /// A tensor type with this one's elements.
    pub fn with_shape(self, shape: &[i64]) -> MlirType {
        let (rank, encoding) = (shape.len().to_c(), MlirAttribute::default());
        // SAFETY: the rank is the slice's length.
        unsafe { (api().mlirRankedTensorTypeGet)(rank, shape.as_ptr(), self.element(), encoding) }
    }
}

impl MlirValue {
    /// The operation that this is a result of.
    pub fn producer(self) -> Option<MlirOperation> {
        (!self.is_argument()).then(|| self.result_owner())
    }
}

impl MlirOperation {
    pub fn operands(self) -> Vec<MlirValue> {
        (0..self.operand_count().unsigned_abs()).map(|index| self.operand(index)).collect()
    }

    pub fn set_operands(self, values: &[MlirValue]) {
        // SAFETY: the count is the slice's.
        unsafe { (api().mlirOperationSetOperands)(self, values.len().to_c(), values.as_ptr()) }
    }

    pub fn results(self) -> Vec<MlirValue> {
        (0..self.result_count().unsigned_abs()).map(|index| self.result(index)).collect()
    }

    /// Puts a copy in front of `other`, and returns it.
    pub fn copy_before(self, other: MlirOperation) -> MlirOperation {
        let copy = self.deep_copy();
        other.block().insert_before(other, copy);
        copy
    }

    /// Puts an operation with this one's operands and result types in front of it.
    pub fn put_alike_before(self, name: &str, (key, value): (&str, MlirAttribute)) -> Self {
        let (api, operands) = (api(), self.operands());
        let types = Vec::from_iter(self.results().into_iter().map(MlirValue::ty));
        // SAFETY: each count is its list's, and the state is used up while `name` lives.
        let new = unsafe {
            let mut state = (api.mlirOperationStateGet)(name.to_c(), self.location());
            (api.mlirOperationStateAddOperands)(
                &mut state,
                operands.len().to_c(),
                operands.as_ptr(),
            );
            (api.mlirOperationStateAddResults)(&mut state, types.len().to_c(), types.as_ptr());
            (api.mlirOperationCreate)(&mut state)
        };
        new.set_attribute(key, value);
        self.block().insert_before(self, new);
        new
    }

    pub fn name(self) -> std::borrow::Cow<'static, str> {
        self.identifier().string().text()
    }

    pub fn attributes(self) -> Vec<MlirNamedAttribute> {
        (0..self.attribute_count().unsigned_abs()).map(|index| self.attribute_at(index)).collect()
    }

    /// The first block of the first region: a module's or a function's body.
    pub fn body(self) -> MlirBlock {
        self.first_region().first_block()
    }

    /// This operation and all that it holds, parents first.
    pub fn descendants(self) -> Vec<MlirOperation> {
        let mut found = vec![self];
        let mut visited = 0;
        while let Some(op) = found.get(visited) {
            for region in
                successors(op.first_region().non_null(), |region| region.next().non_null())
            {
                for block in
                    successors(region.first_block().non_null(), |block| block.next().non_null())
                {
                    found.extend(block.operations());
                }
            }
            visited += 1;
        }
        found
    }

    /// Points the uses of symbol `old` within this operation at `new`.
    pub fn rename_uses(self, old: &str, new: &str) -> bool {
        // SAFETY: the operation is live.
        unsafe { (api().mlirSymbolTableReplaceAllSymbolUses)(old.to_c(), new.to_c(), self) }
            .succeeded()
    }
}
