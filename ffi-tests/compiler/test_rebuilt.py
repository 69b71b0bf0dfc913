"""The functions of MLIR's C API that jaxlib's library lacks, and that we rebuild."""

import ctypes as c

import numpy as np
import pytest
from support.mlir_host import Mlir, StringRef, ref


@pytest.fixture(scope="module")
def mlir():
    return Mlir()


def attribute(mlir, text):
    found = mlir.mlirAttributeParseGet(mlir.context, text)
    assert found, text
    return found


def type_of(mlir, text):
    return mlir.mlirTypeParseGet(mlir.context, text)


def ask(mlir, name, *arguments):
    return getattr(mlir, f"mlir{name}")(*arguments, returns=c.c_bool)


@pytest.mark.parametrize(
    ("name", "element", "c_type"),
    [
        ("Double", "f64", c.c_double), ("Float", "f32", c.c_float), ("Int8", "i8", c.c_int8),
        ("Int16", "i16", c.c_int16), ("Int32", "i32", c.c_int32), ("Int64", "i64", c.c_int64),
        ("UInt8", "ui8", c.c_uint8), ("UInt16", "ui16", c.c_uint16), ("UInt32", "ui32", c.c_uint32),
        ("UInt64", "ui64", c.c_uint64), ("Bool", "i1", c.c_int),
    ],
)  # fmt: skip
def test_dense_elements(mlir, name, element, c_type):
    values = {"f": [1.5, 0.0, -2.0], "i": [-7, 0, 100], "u": [200, 0, 3]}[element[0]]
    values, text = [1, 0, 1] if name == "Bool" else values, f"tensor<3x{element}>"
    ty = type_of(mlir, text)
    made = getattr(mlir, f"mlirDenseElementsAttr{name}Get")(ty, 3, (c_type * 3)(*values))
    assert made == attribute(mlir, f"dense<{values}> : {text}")
    if "16" not in name:
        splat = getattr(mlir, f"mlirDenseElementsAttr{name}SplatGet")(ty, c_type(values[0]))
        assert splat == attribute(mlir, f"dense<{values[0]}> : {text}")
        read = getattr(mlir, f"mlirDenseElementsAttrGet{name}SplatValue")
        assert read(splat, returns=c_type) == values[0]


def test_half_floats_and_strings(mlir):
    for name, element, bits in ("Float16", "f16", 0x3C00), ("BFloat16", "bf16", 0x3F80):
        get, text = getattr(mlir, f"mlirDenseElementsAttr{name}Get"), f"tensor<2x{element}>"
        made = get(type_of(mlir, text), 2, (c.c_uint16 * 2)(bits, 0))
        assert made == attribute(mlir, f"dense<[1.0, 0.0]> : {text}")
    ty = type_of(mlir, "tensor<2x!a.text>")
    for words in "ab", "cc":
        kept = [ref(word) for word in words]
        made = mlir.mlirDenseElementsAttrStringGet(ty, 2, (StringRef * 2)(*kept))
        assert str(mlir.mlirDenseElementsAttrGetStringValue(made, 1, returns=StringRef)) == words[1]
    assert str(mlir.mlirDenseElementsAttrGetStringSplatValue(made, returns=StringRef)) == "c"


def test_elements_by_index(mlir):
    ty = "tensor<2x3xi32>"
    flat = attribute(mlir, "dense<[0, 4, 0, 0, 0, 5]> : tensor<6xi32>")
    dense = mlir.mlirDenseElementsAttrReshapeGet(flat, type_of(mlir, ty))
    indices = attribute(mlir, "dense<[[0, 1], [1, 2]]> : tensor<2x2xi64>")
    values = attribute(mlir, "dense<[4, 5]> : tensor<2xi32>")
    sparse = mlir.mlirSparseElementsAttribute(type_of(mlir, ty), indices, values)
    assert sparse == attribute(mlir, f"sparse<[[0, 1], [1, 2]], [4, 5]> : {ty}")
    assert mlir.mlirSparseElementsAttrGetIndices(sparse) == indices
    assert mlir.mlirSparseElementsAttrGetValues(sparse) == values
    kinds = dense, sparse, attribute(mlir, "1")
    assert [ask(mlir, "AttributeIsAElements", kind) for kind in kinds] == [1, 1, 0]
    assert [ask(mlir, "AttributeIsASparseElements", kind) for kind in kinds] == [0, 1, 0]
    for elements in dense, sparse:
        for index, value in np.ndenumerate([[0, 4, 0], [0, 0, 5]]):
            index = (c.c_uint64 * 2)(*index)
            assert ask(mlir, "ElementsAttrIsValidIndex", elements, 2, index)
            found = mlir.mlirElementsAttrGetValue(elements, 2, index)
            assert found == attribute(mlir, f"{value} : i32")
        assert not ask(mlir, "ElementsAttrIsValidIndex", elements, 2, (c.c_uint64 * 2)(2, 0))


def test_affine_maps(mlir):
    def map_of(text):
        return mlir.mlirAffineMapAttrGetValue(attribute(mlir, f"affine_map<{text}>"))

    kinds = {
        "() -> ()": {"Empty", "Identity", "MinorIdentity"},
        "(i) -> (i)": {"Identity", "MinorIdentity"},
        "(i, j) -> (j)": {"MinorIdentity"},
        "(i) -> (7)": {"SingleConstant"},
    }
    for text, expected in kinds.items():
        every = set().union(*kinds.values())
        assert {kind for kind in every if ask(mlir, f"AffineMapIs{kind}", map_of(text))} == expected
    assert mlir.mlirAffineMapGetSingleConstantResult(map_of("(i) -> (7)")) == 7
    assert mlir.mlirAffineMapZeroResultGet(mlir.context, 2, 1) == map_of("(i, j)[n] -> ()")
    both = map_of("(i, j)[n] -> (j * 6, n * n)")
    scaled, square = (mlir.mlirAffineMapGetResult(both, index) for index in (0, 1))
    assert mlir.mlirAffineExprGetLargestKnownDivisor(scaled) == 6
    assert [ask(mlir, "AffineExprIsMultipleOf", scaled, factor) for factor in (3, 4)] == [1, 0]
    assert [ask(mlir, "AffineExprIsFunctionOfDim", scaled, index) for index in (0, 1)] == [0, 1]
    assert [ask(mlir, "AffineExprIsPureAffine", one) for one in (scaled, square)] == [1, 0]
    assert [ask(mlir, "AffineExprIsSymbolicOrConstant", one) for one in (scaled, square)] == [0, 1]


def test_types_and_names(mlir):
    context, f32, shape = mlir.context, type_of(mlir, "f32"), (c.c_int64 * 1)(4)
    memref, location = type_of(mlir, "memref<4xf32>"), mlir.mlirLocationUnknownGet(context)
    assert mlir.mlirMemRefTypeContiguousGet(f32, 1, shape, 0) == memref
    assert mlir.mlirMemRefTypeContiguousGetChecked(location, f32, 1, shape, 0) == memref
    types = [type_of(mlir, text) for text in ("tensor<f32>", "tensor<*xf32>", "f32")]
    assert [ask(mlir, "TypeIsATensor", ty) for ty in types] == [1, 1, 0]
    assert mlir.mlirLLVMVoidTypeGet(context) == type_of(mlir, "!llvm.void")
    assert mlir.mlirLLVMCConvAttrGet(context, 71) == attribute(mlir, "#llvm.cconv<ptx_kernelcc>")
    leaf = mlir.mlirSymbolRefAttrGetLeafReference(attribute(mlir, "@a::@b"), returns=StringRef)
    assert str(leaf) == "b"
    name = mlir.mlirSymbolTableGetVisibilityAttributeName(returns=StringRef)
    assert str(name) == "sym_visibility"
    assert mlir.mlirIdentifierGetContext(mlir.mlirIdentifierGet(context, "x")) == context
    assert mlir.mlirDialectGetContext(mlir.mlirContextGetOrLoadDialect(context, "func")) == context


def test_a_context_counts_its_dialects(mlir):
    registry = mlir.mlirDialectRegistryCreate()
    mlir.InitializeRegistry(registry)
    context = mlir.mlirContextCreateWithRegistry(registry, 0)
    assert mlir.mlirContextGetNumRegisteredDialects(context) in range(13, 30)
    assert mlir.mlirContextGetNumLoadedDialects(context) == 1
    mlir.mlirContextGetOrLoadDialect(context, "func")
    assert mlir.mlirContextGetNumLoadedDialects(context) == 2
    assert [ask(mlir, "ContextEqual", context, other) for other in (context, mlir.context)] == [
        1,
        0,
    ]


def test_blocks_and_regions(mlir):
    def operations(block):
        found = [mlir.mlirBlockGetFirstOperation(block)]
        while found[-1]:
            found.append(mlir.mlirOperationGetNextInBlock(found[-1]))
        return found[:-1]

    module = mlir.parse('module {} module {} func.func private @f() "a.b"() ({^x:}, {}) : () -> ()')
    parts = one, two, function, foreign = operations(mlir.mlirModuleGetBody(module))
    kinds = [mlir.mlirOperationGetTypeID(part) for part in parts]
    assert kinds[0] == kinds[1] != kinds[2] and all(kinds[:3]) and not kinds[3]

    first = mlir.mlirOperationGetFirstRegion(foreign)
    second = mlir.mlirRegionGetNextInOperation(first)
    assert [first, second] == [mlir.mlirOperationGetRegion(foreign, index) for index in (0, 1)]
    assert not mlir.mlirRegionGetNextInOperation(second)
    block, region = mlir.mlirRegionGetFirstBlock(first), mlir.mlirRegionCreate()
    mlir.mlirRegionTakeBody(region, first)
    assert mlir.mlirRegionGetFirstBlock(region) == block and not mlir.mlirRegionGetFirstBlock(first)
    mlir.mlirRegionDestroy(region)

    block = mlir.mlirBlockCreate(0, 0, 0)
    for part in parts:
        mlir.mlirOperationRemoveFromParent(part)
    mlir.mlirBlockInsertOwnedOperation(block, 0, two)
    mlir.mlirBlockInsertOwnedOperation(block, 1, foreign)
    mlir.mlirBlockInsertOwnedOperationAfter(block, 0, one)
    mlir.mlirBlockInsertOwnedOperationAfter(block, two, function)
    assert operations(block) == parts
    mlir.mlirBlockDestroy(block)
