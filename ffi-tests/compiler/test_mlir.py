"""The parts of MLIR's C API that are ours, and the signatures of those that are the provider's."""

import ctypes as c
import re

import pytest
from support.library import ROOT
from support.mlir_host import Mlir, PassError, Print, StringRef, ref


@pytest.fixture
def mlir():
    return Mlir()


def first_operation(mlir, module):
    return mlir.mlirBlockGetFirstOperation(mlir.mlirModuleGetBody(module))


def test_locations_come_apart(mlir):
    def is_a(kind, location):
        return getattr(mlir, f"mlirLocationIsA{kind}")(location, returns=c.c_bool)

    def text(identifier):
        return str(mlir.mlirIdentifierStr(identifier, returns=StringRef))

    awkward, context = 'é "at", (x]', mlir.context
    file = mlir.mlirLocationFileLineColGet(context, awkward, 12, 3)
    name = mlir.mlirLocationNameGet(context, awkward, file)
    site = mlir.mlirLocationCallSiteGet(name, mlir.mlirLocationCallSiteGet(file, name))
    metadata = mlir.mlirStringAttrGet(context, "[")
    fused = mlir.mlirLocationFusedGet(context, 2, (c.c_void_p * 2)(site, file), metadata)
    unknown = mlir.mlirLocationUnknownGet(context)
    kinds = dict(FileLineColRange=file, Name=name, CallSite=site, Fused=fused, Unknown=unknown)
    for kind, expected in kinds.items():
        assert [location for location in kinds.values() if is_a(kind, location)] == [expected]

    members = (c.c_void_p * mlir.mlirLocationFusedGetNumLocations(fused, returns=c.c_uint))()
    mlir.mlirLocationFusedGetLocations(fused, members)
    assert list(members) == [site, file]
    assert mlir.mlirLocationCallSiteGetCallee(site) == name
    assert mlir.mlirLocationCallSiteGetCallee(mlir.mlirLocationCallSiteGetCaller(site)) == file
    assert mlir.mlirLocationNameGetChildLoc(name) == file
    assert text(mlir.mlirLocationNameGetName(name)) == awkward
    assert text(mlir.mlirLocationFileLineColRangeGetFilename(file)) == awkward
    assert mlir.mlirLocationFileLineColRangeGetStartLine(file, returns=c.c_int) == 12
    assert mlir.mlirLocationFileLineColRangeGetStartColumn(file, returns=c.c_int) == 3


def test_enzyme_reads_every_attribute_that_we_make(mlir):
    context, complex64 = mlir.context, mlir.mlirTypeParseGet(mlir.context, "complex<f32>")
    made = {
        "symbol<7>": mlir.enzymeSymbolAttrGet(context, 7),
        "<INTERVAL, lower = 1.5": mlir.enzymeSupportAttrGet(context, 3, 1, 1.5, 1, 2.0),
        "trajectory_length = 2.5": mlir.enzymeHMCConfigAttrGet(context, 2.5, 1, 0),
        "max_tree_depth = 9": mlir.enzymeNUTSConfigAttrGet(context, 9, 1, 4.0, 0, 1),
        ":f32 1.000000e+00, -2.5": mlir.mlirComplexAttrDoubleGet(context, complex64, 1.0, -2.5),
    }
    attributes = list(made.values())
    for function, cases in {
        "enzymeActivity": 6, "enzymeRngDistribution": 3, "enzymexlaGeluApproximation": 3,
        "enzymexlaLapackTranspose": 3, "enzymexlaLapackUplo": 3, "enzymexlaMPIDatatype": 27,
        "enzymexlaMPIOp": 13, "enzymexlaSVDAlgorithm": 4,
    }.items():  # fmt: skip
        get = getattr(mlir, f"{function}AttrGet")
        attributes += [get(context, case) for case in range(cases)]
        assert not get(context, cases) and f"no case {cases}" in mlir.last_error()

    module = mlir.parse("module {}")
    array = mlir.mlirArrayAttrGet(
        context, len(attributes), (c.c_void_p * len(attributes))(*attributes)
    )
    mlir.mlirOperationSetAttributeByName(mlir.mlirModuleGetOperation(module), "test.all", array)
    text = mlir.text(mlir.run(module, "cse"))
    assert [expected for expected in made if expected not in text] == []


class State(c.Structure):
    _fields_ = [("words", c.c_void_p * 14)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [("wrap", "4x9"), ("extend", "4x9"), ("rotate", "4x6"), ("math.gelu", "4x6")],
)
def test_result_types_of_enzymes_operations_are_inferred(mlir, name, expected):
    location = mlir.mlirLocationUnknownGet(mlir.context)
    ty = mlir.mlirTypeParseGet(mlir.context, "tensor<4x6xf32>")
    operand = mlir.mlirBlockAddArgument(mlir.mlirBlockCreate(0, 0, 0), ty, location)
    name = ref(f"enzymexla.{name}")
    state = c.pointer(mlir.mlirOperationStateGet(name, location, returns=State))
    mlir.mlirOperationStateAddOperands(state, 1, c.byref(c.c_void_p(operand)))
    for key, size in {"lhs": "1", "rhs": "2", "dimension": "1"}.items():
        pair = (
            mlir.mlirIdentifierGet(mlir.context, key),
            mlir.mlirAttributeParseGet(mlir.context, size),
        )
        mlir.mlirOperationStateAddAttributes(state, 1, (c.c_void_p * 2)(*pair))
    mlir.mlirOperationStateEnableResultTypeInference(state)
    result = mlir.mlirOperationGetResult(mlir.mlirOperationCreate(state), 0)
    assert mlir.printed("mlirTypePrint", mlir.mlirValueGetType(result)) == f"tensor<{expected}xf32>"
    assert mlir.mlirValueGetLocation(result) == location


def test_linking_renames_what_clashes_and_drops_declarations(mlir):
    target = mlir.parse("func.func @f() { return } func.func @g() { return }")
    source = mlir.parse("""func.func private @g()
        func.func @f() { call @g() : () -> () return }
        func.func @f_1() { call @f() : () -> () "enzyme.batch"() <{fn = @f}> : () -> () return }""")
    entry = mlir.LinkInModule(target, source, b"f")
    name = mlir.mlirOperationGetAttributeByName(entry, "sym_name")
    assert mlir.printed("mlirAttributePrint", name) == '"f_2"'
    assert mlir.mlirOperationVerify(mlir.mlirModuleGetOperation(target), returns=c.c_bool)
    assert "call @f_2" in mlir.text(target) and mlir.text(target).count("private") == 2
    assert "fn = @f_2" in mlir.text(target)
    assert not mlir.LinkInModule(target, source, b"f") and "no symbol" in mlir.last_error()


def test_functions_can_be_injected_and_annotated(mlir):
    module = mlir.parse("module {}")

    def inject(code):
        body = mlir.mlirModuleGetBody(module)
        return mlir.mlirOperationInject(mlir.context, body, code, 0, 1, returns=c.c_bool)

    assert not inject("func.func @f(") and mlir.diagnostics
    assert inject("func.func @f(%x: f32) -> f32 { return %x : f32 }")
    assert inject("func.func @g(%x: f32) { %y = call @f(%x) : (f32) -> f32 return }")
    assert mlir.text(module).count("func.func") == 2
    function, unit = first_operation(mlir, module), mlir.mlirUnitAttrGet(mlir.context)
    ty = mlir.mlirGetFunctionTypeFromOperation(function)
    assert mlir.printed("mlirTypePrint", ty) == "(f32) -> f32"
    mlir.ReactantFuncSetArgAttr(function, 0, "a.in", unit)
    mlir.ReactantFuncSetResultAttr(function, 0, "a.out", unit)
    assert "f32 {a.in}) -> (f32 {a.out})" in mlir.text(module)
    mlir.ReactantFuncSetArgAttr(function, 1, "a.in", unit)
    assert "no argument 1" in mlir.last_error()


def test_a_hosts_own_pass_runs_in_its_place(mlir):
    seen = []

    @c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_void_p)
    def look(function, _pass, _data):
        flags = mlir.mlirOpPrintingFlagsCreate()
        seen.append("constant" in mlir.printed("mlirOperationPrintWithFlags", function, flags))

    class Callbacks(c.Structure):
        _fields_ = [
            (name, c.c_void_p) for name in "construct destruct initialize clone run".split()
        ]

    nothing, name = c.CFUNCTYPE(None, c.c_void_p)(lambda _: None), ref("look")
    callbacks = Callbacks(*(c.cast(f, c.c_void_p) for f in (nothing, nothing, 0, 0, look)))

    def new_pass():
        kind = mlir.mlirTypeIDAllocatorAllocateTypeID(mlir.mlirTypeIDAllocatorCreate())
        return mlir.mlirCreateExternalPass(kind, name, name, name, "", 0, 0, callbacks, 0)

    manager = mlir.mlirPassManagerCreateOnOperation(mlir.context, "builtin.module")
    nested = mlir.mlirPassManagerGetNestedUnder(manager, "func.func")
    mlir.mlirOpPassManagerAddOwnedPass(nested, new_pass())
    mlir.printed("mlirOpPassManagerAddPipeline", nested, "canonicalize")
    mlir.mlirOpPassManagerAddOwnedPass(nested, new_pass())
    module = mlir.parse("func.func @f() { %unused = arith.constant 1 : i32 return }")
    mlir.run_manager(manager, module)
    assert seen == [True, False]
    pipeline = mlir.printed(
        "mlirPrintPassPipeline", mlir.mlirPassManagerGetAsOpPassManager(manager)
    )
    assert pipeline == "builtin.module(func.func(canonicalize))"

    mlir.mlirPassManagerDestroy(manager)
    with pytest.raises(PassError, match="destroyed"):
        mlir.run_manager(manager, module)


def test_the_lexer_stops_at_its_capacity(mlir):
    kinds, offsets, lengths = ((c.c_int32 * 3)() for _ in range(3))
    text = b"%x = arith.constant 1"
    assert (
        mlir.ReactantLexMLIR(0, text, len(text), kinds, offsets, lengths, 3, returns=c.c_int) == 3
    )
    assert [list(kinds), list(offsets), list(lengths)] == [[1, 5, 7], [0, 3, 5], [2, 1, 14]]


def test_every_argument_of_a_dialects_attribute_reaches_it(mlir):
    """StableHLO and Shardy add arguments to their functions, so each is held against the provider."""

    def make(name, arguments):
        """Equal attributes have one address, and a refusal has none."""
        flat = []
        for argument in arguments:
            is_array = isinstance(argument, list)
            flat += [len(argument), (c.c_int64 * 9)(*argument)] if is_array else [argument]
        return getattr(mlir, name)(mlir.context, *flat)

    context = mlir.context
    x, y = (mlir.sdyAxisRefAttrGet(context, name, 0) for name in "xy")
    closed, opened = (mlir.sdyDimensionShardingAttrGet(context, 0, 0, flag, -1) for flag in (1, 0))
    meshes = [mlir.mlirFlatSymbolRefAttrGet(context, name) for name in "mn"]
    mesh_axes = [[mlir.sdyMeshAxisAttrGet(context, name, 2)] for name in "xy"]
    types = mlir.mlirF32TypeGet(context), mlir.mlirF64TypeGet(context)
    number, numbers, flag = (2, 4), ([2], [4]), (0, 1)
    # Two values for each argument. A list is a count and an array.
    choices = {
        "sdyAxisRefAttrGet": ["xy", (0, mlir.sdySubAxisInfoAttrGet(context, 1, 2))],
        "sdyDimensionShardingAttrGet": [([x], [y]), flag, number],
        "sdyMeshAttrGet": [mesh_axes, ([], [1, 0])],
        "sdyMeshAxisAttrGet": ["xy", number],
        "sdySubAxisInfoAttrGet": [number] * 2,
        "sdyTensorShardingAttrGet": [meshes, ([closed], [opened]), ([], [x]), ([], [y]), flag],
        "stablehloChannelHandleGet": [number] * 2,
        "stablehloComparisonDirectionAttrGet": [("EQ", "LT")],
        "stablehloConvDimensionNumbersGet": [number, number, numbers] * 3,
        "stablehloDotAlgorithmGet": [types] * 3 + [number] * 3 + [flag],
        "stablehloDotDimensionNumbersGet": [numbers] * 4,
        "stablehloFftTypeAttrGet": [("FFT", "RFFT")],
        "stablehloGatherDimensionNumbersGet": [numbers] * 5 + [number],
        "stablehloOutputOperandAliasGet": [numbers, number, numbers],
        "stablehloPrecisionAttrGet": [("HIGH", "HIGHEST")],
        "stablehloRngAlgorithmAttrGet": [("PHILOX", "THREE_FRY")],
        "stablehloScatterDimensionNumbersGet": [numbers] * 5 + [number],
        "stablehloTransposeAttrGet": [("TRANSPOSE", "ADJOINT")],
    }
    source = (ROOT / "src/compiler/mlir/c_api.rs").read_text()
    listed = dict(re.findall(r"((?:sdy|stablehlo)\w+Get)\((.*)\)", source))
    assert listed.keys() == choices.keys()
    for name, pairs in choices.items():
        first = [pair[0] for pair in pairs]
        assert sum(1 + isinstance(value, list) for value in first) >= listed[name].count(","), name
        plain = make(name, first)
        assert plain, name
        for index, (_, other) in enumerate(pairs):
            changed = make(name, [*first[:index], other, *first[index + 1 :]])
            assert changed != plain, f"{name} drops its argument {index}"


def test_a_sharding_can_have_unreduced_axes(mlir):
    mesh = mlir.mlirFlatSymbolRefAttrGet(mlir.context, "mesh")
    x, y = ((c.c_void_p * 1)(mlir.sdyAxisRefAttrGet(mlir.context, name, 0)) for name in "xy")
    sharding = mlir.sdyTensorShardingAttrGet(mlir.context, mesh, 0, 0, 1, x, 1, y, 0)
    text = mlir.printed("mlirAttributePrint", sharding)
    assert text == '#sdy.sharding<@mesh, [], replicated={"x"}, unreduced={"y"}>'


@pytest.mark.parametrize("is_allowed", [0, 1])
@pytest.mark.parametrize("operation", ["stablehlo.tan", "chlo.erf"])
def test_serializing_can_allow_other_dialects(mlir, operation, is_allowed):
    module = mlir.parse(f"""func.func @main(%x: tensor<f32>) -> tensor<f32> {{
        %y = "{operation}"(%x) : (tensor<f32>) -> tensor<f32> return %y : tensor<f32> }}""")
    pieces, works = [], is_allowed or operation != "chlo.erf"
    write = Print(lambda piece, _: pieces.append(c.string_at(piece.data, piece.length)))
    serialize = mlir.stablehloSerializePortableArtifactFromModule
    assert serialize(module, "1.5.0", write, 0, is_allowed, returns=c.c_bool) == works
    assert (b"StableHLO_v1.5.0" in b"".join(pieces)) == works
