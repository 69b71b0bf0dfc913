//! Attributes, most of them arrays of elements.

use std::ffi::{c_int, c_uint};
use std::ptr::null_mut;

use super::symbols::*;
use super::{Interface, Text};
use crate::binary::cpp::Span;
use reactant_pjrt::sys::Raw;

unsafe extern "C" fn dense<T>(ty: Raw, count: usize, elements: *const T) -> Raw {
    // SAFETY: the caller has that many elements, which MLIR copies.
    unsafe { mlirDenseElementsAttrRawBufferGet(ty, count * size_of::<T>(), elements.cast()) }
}

unsafe extern "C" fn splat<T>(ty: Raw, element: T) -> Raw {
    // SAFETY: MLIR takes a lone element to fill the whole shape.
    unsafe { dense(ty, 1, &element) }
}

unsafe fn shaped(ty: Raw) -> Interface {
    // SAFETY: the caller's type is live.
    unsafe { Interface::of(ty, shaped_concept) }
}

/// What a live sparse attribute has at an index.
unsafe fn sparse_element(attribute: Raw, index: &[u64]) -> Raw {
    // SAFETY: its indices are 64-bit integers, with a row for each of its values.
    unsafe {
        let (indices, rank) = (sparse_indices(&attribute), index.len() as isize);
        let is_wanted = |row: &isize| {
            let stored = |axis| mlirDenseElementsAttrGetInt64Value(indices, row * rank + axis);
            (0..rank).map(|axis| stored(axis) as u64).eq(index.iter().copied())
        };
        match (0..mlirShapedTypeGetDimSize(mlirAttributeGetType(indices), 0)).find(is_wanted) {
            Some(row) => dense_element(&(sparse_values(&attribute), row)),
            None => sparse_zero(&attribute),
        }
    }
}

rebuild! {
    fn mlirAttributeIsAElements(attribute: Raw) -> bool {
        !Interface::of(attribute, elements_concept).concept.is_null()
    }
    fn mlirAttributeIsASparseElements(attribute: Raw) -> bool {
        let text = Span::of(c"sparse<> : tensor<1xi8>".to_bytes());
        let sample = mlirAttributeParseGet(attribute_context(&attribute), text);
        mlirAttributeGetTypeID(attribute) == mlirAttributeGetTypeID(sample)
    }

    fn mlirDenseElementsAttrBoolGet(ty: Raw, count: usize, elements: *const c_int) -> Raw {
        let elements = Vec::from_iter(Span::new(elements, count).get().iter().map(|&element| element != 0));
        dense_booleans(shaped(ty), Span::of(&elements))
    }
    fn mlirDenseElementsAttrBoolSplatGet(ty: Raw, element: bool) -> Raw {
        dense_booleans(shaped(ty), Span::of(&[element]))
    }
    fn mlirDenseElementsAttrReshapeGet(dense: Raw, ty: Raw) -> Raw { dense_reshape(&dense, shaped(ty)) }
    fn mlirDenseElementsAttrStringGet(ty: Raw, count: usize, elements: *const Text) -> Raw {
        dense_strings(shaped(ty), Span::new(elements, count))
    }

    fn mlirDenseElementsAttrGetBoolSplatValue(dense: Raw) -> c_int { mlirDenseElementsAttrGetBoolValue(dense, 0).into() }
    fn mlirDenseElementsAttrGetDoubleSplatValue(dense: Raw) -> f64 { mlirDenseElementsAttrGetDoubleValue(dense, 0) }
    fn mlirDenseElementsAttrGetFloatSplatValue(dense: Raw) -> f32 { mlirDenseElementsAttrGetFloatValue(dense, 0) }
    fn mlirDenseElementsAttrGetInt8SplatValue(dense: Raw) -> i8 { mlirDenseElementsAttrGetInt8Value(dense, 0) }
    fn mlirDenseElementsAttrGetInt32SplatValue(dense: Raw) -> i32 { mlirDenseElementsAttrGetInt32Value(dense, 0) }
    fn mlirDenseElementsAttrGetInt64SplatValue(dense: Raw) -> i64 { mlirDenseElementsAttrGetInt64Value(dense, 0) }
    fn mlirDenseElementsAttrGetUInt8SplatValue(dense: Raw) -> u8 { mlirDenseElementsAttrGetUInt8Value(dense, 0) }
    fn mlirDenseElementsAttrGetUInt32SplatValue(dense: Raw) -> u32 { mlirDenseElementsAttrGetUInt32Value(dense, 0) }
    fn mlirDenseElementsAttrGetUInt64SplatValue(dense: Raw) -> u64 { mlirDenseElementsAttrGetUInt64Value(dense, 0) }
    fn mlirDenseElementsAttrGetStringSplatValue(dense: Raw) -> Text { *dense_string_data(&dense).data }
    fn mlirDenseElementsAttrGetStringValue(dense: Raw, index: usize) -> Text {
        *dense_string_data(&dense).data.add(if mlirDenseElementsAttrIsSplat(dense) { 0 } else { index })
    }

    fn mlirElementsAttrGetValue(elements: Raw, rank: usize, index: *const u64) -> Raw {
        let index = Span::new(index, rank);
        if mlirAttributeIsADenseElements(elements) {
            dense_element(&(elements, elements_flat_index(mlirAttributeGetType(elements), index)))
        } else if mlirAttributeIsASparseElements(elements) {
            sparse_element(elements, index.get())
        } else {
            // A resource's elements cannot be read as attributes.
            null_mut()
        }
    }
    fn mlirElementsAttrIsValidIndex(elements: Raw, rank: usize, index: *const u64) -> bool {
        elements_has_index(Interface::of(elements, elements_concept), Span::new(index, rank))
    }
    fn mlirSparseElementsAttribute(ty: Raw, indices: Raw, values: Raw) -> Raw { sparse(shaped(ty), indices, values) }
    fn mlirSparseElementsAttrGetIndices(sparse: Raw) -> Raw { sparse_indices(&sparse) }
    fn mlirSparseElementsAttrGetValues(sparse: Raw) -> Raw { sparse_values(&sparse) }

    fn mlirLLVMCConvAttrGet(context: Raw, number: c_uint) -> Raw { calling_convention(context, number.into()) }
    fn mlirSymbolRefAttrGetLeafReference(reference: Raw) -> Text { mlirIdentifierStr(leaf_reference(&reference)) }
    fn mlirSymbolTableGetVisibilityAttributeName() -> Text { mlirSymbolTableGetDefaultVisibilityAttributeName() }

    also
    mlirDenseElementsAttrBFloat16Get = dense::<u16>;
    mlirDenseElementsAttrDoubleGet = dense::<f64>;
    mlirDenseElementsAttrFloatGet = dense::<f32>;
    mlirDenseElementsAttrFloat16Get = dense::<u16>;
    mlirDenseElementsAttrInt16Get = dense::<i16>;
    mlirDenseElementsAttrInt32Get = dense::<i32>;
    mlirDenseElementsAttrInt64Get = dense::<i64>;
    mlirDenseElementsAttrInt8Get = dense::<i8>;
    mlirDenseElementsAttrUInt16Get = dense::<u16>;
    mlirDenseElementsAttrUInt32Get = dense::<u32>;
    mlirDenseElementsAttrUInt64Get = dense::<u64>;
    mlirDenseElementsAttrUInt8Get = dense::<u8>;
    mlirDenseElementsAttrDoubleSplatGet = splat::<f64>;
    mlirDenseElementsAttrFloatSplatGet = splat::<f32>;
    mlirDenseElementsAttrInt32SplatGet = splat::<i32>;
    mlirDenseElementsAttrInt64SplatGet = splat::<i64>;
    mlirDenseElementsAttrInt8SplatGet = splat::<i8>;
    mlirDenseElementsAttrUInt32SplatGet = splat::<u32>;
    mlirDenseElementsAttrUInt64SplatGet = splat::<u64>;
    mlirDenseElementsAttrUInt8SplatGet = splat::<u8>;
}
