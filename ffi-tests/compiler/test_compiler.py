"""From a module to results: passes, their lowerings, and the way to the plugin."""

import ctypes as c

import numpy as np
import pytest
from support.harness import OLD_PLUGIN, build, isolated, run
from support.library import Client, Failure, int64s, lib, struct, take_text
from support.lowering import ELEMENTS, lower_and_run, matrices, one_operation, tensor
from support.mlir_host import Mlir, PassError

KERNEL = """
llvm.func @kernel(%p: !llvm.ptr) { llvm.return }
func.func @main(%x: tensor<2xf32>) {
  "enzymexla.jit_call"(%x) {fn = @kernel} : (tensor<2xf32>) -> ()
  return
}"""


@pytest.fixture(scope="module")
def mlir():
    return Mlir()


def test_a_module_built_call_by_call_has_the_analytic_gradient(tmp_path):
    function = run(build("compiler/gradient.c", tmp_path)).stderr
    assert "stablehlo.cosine" in function and "enzyme.autodiff" not in function


@pytest.mark.parametrize("element", ELEMENTS)
@pytest.mark.parametrize("shape", [(5, 5), (2, 3, 6, 4), (2, 3, 5), (3, 0)])
def test_lu(mlir, client, shape, element):
    (*batch, rows, columns), a = shape, matrices(shape, element)
    size = min(rows, columns)
    integers = [tensor([*batch, *inner], "i32") for inner in ([size], [rows], [])]
    text = one_operation("enzymexla.linalg.lu", ty := tensor(shape, element), [ty, *integers])
    factors, _, permutation, info = lower_and_run(mlir, client, text, a)
    lower = np.tril(factors, -1)[..., :size] + np.eye(rows, size)
    permuted = np.take_along_axis(a, permutation[..., None] - 1, axis=-2)
    np.testing.assert_allclose(lower @ np.triu(factors)[..., :size, :], permuted, atol=1e-5)
    assert (np.sort(permutation) == np.arange(1, rows + 1)).all() and not info.any()


def test_lu_tells_of_a_singular_matrix(mlir, client):
    results = ["tensor<2x2xf64>", "tensor<2xi64>", "tensor<2xi64>", "tensor<i64>"]
    text = one_operation("enzymexla.linalg.lu", results[0], results)
    _, pivots, _, info = lower_and_run(mlir, client, text, np.array([[1.0, 2], [2, 4]]))
    assert pivots.tolist() == [2, 2] and info == 2


@pytest.mark.parametrize("element", ["f64", "complex<f32>"])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("shape", [(3, 5), (2, 5, 3)])
def test_svd(mlir, client, shape, full, element):
    (*batch, rows, columns), a = shape, matrices(shape, element)
    results = [
        tensor([*batch, rows, rows if full else 3], element),
        tensor([*batch, 3], element.removeprefix("complex<").removesuffix(">")),
        tensor([*batch, columns if full else 3, columns], element),
        tensor(batch, "i32"),
    ]
    attributes = f"full = {str(full).lower()}, algorithm = #enzymexla.svd_algorithm<QRIteration>"
    text = one_operation("enzymexla.linalg.svd", tensor(shape, element), results, attributes)
    u, values, vt, _ = lower_and_run(mlir, client, text, a)
    np.testing.assert_allclose(u[..., :3] * values[..., None, :] @ vt[..., :3, :], a, atol=1e-5)


@pytest.mark.parametrize("element", ["f32", "complex<f64>"])
@pytest.mark.parametrize("shape", [(3, 5), (2, 5, 3)])
def test_qr(mlir, client, shape, element):
    (*batch, rows, columns), a = shape, matrices(shape, element)
    factors = [tensor([*batch, *inner], element) for inner in ([rows, 3], [3, columns])]
    results = [*factors, tensor(batch, "i32")]
    text = one_operation("enzymexla.linalg.qr", tensor(shape, element), results)
    q, r, _ = lower_and_run(mlir, client, text, a)
    np.testing.assert_allclose(q @ r, a, atol=1e-5)
    np.testing.assert_allclose(q.conj().swapaxes(-1, -2) @ q - np.eye(3), 0, atol=1e-5)
    assert (r == np.triu(r)).all()


def test_a_large_boolean_constant_keeps_its_values(mlir, client):
    mask, ty = np.random.default_rng(1).random((7, 31)) < 0.5, "tensor<7x31xi1>"
    text = f"""func.func @main(%x: {ty}) -> {ty} {{
      %mask = stablehlo.constant dense<{mask.astype(int).tolist()}> : {ty}
      %y = stablehlo.xor %x, %mask : {ty}
      return %y : {ty}
    }}"""
    [result] = lower_and_run(mlir, client, text, np.ones_like(mask), pipeline="cse")
    assert (result == ~mask).all()


@isolated(REACTANT_CPU_PLUGIN=str(OLD_PLUGIN))
def test_an_older_plugin_reads_a_large_boolean_constant():
    test_a_large_boolean_constant_keeps_its_values(Mlir(), Client())


def test_enzymes_attributes_stay_in_the_module_and_away_from_the_plugin(mlir, client):
    note = "{enzymexla.finite = [#enzymexla.guaranteed<GUARANTEED>]}"
    module = mlir.parse(f"""func.func @main(%x: tensor<f32> {note}) -> tensor<f32> {{
      %y = stablehlo.negate %x {note} : tensor<f32>
      return %y : tensor<f32>
    }}""")
    assert client.call(mlir.compile(client, module), np.float32(2)) == [-2]
    assert mlir.text(module).count("enzymexla.finite") == 2


def test_an_operation_that_was_not_lowered_is_named(mlir, client):
    module = mlir.parse(one_operation("enzymexla.math.relu", "tensor<f32>", ["tensor<f32>"]))
    with pytest.raises(Failure, match="cannot compile enzymexla.math.relu"):
        mlir.compile(client, module)


def test_native_code_is_refused(mlir, client):
    for pipeline in ["lower-jit{backend=cpu}", "inline{default-pipeline=lower-jit}"]:
        with pytest.raises(PassError, match="needs the `lower-jit` pass"):
            mlir.run(mlir.parse(KERNEL), pipeline)
    with pytest.raises(Failure, match="needs the `lower-jit` pass"):
        mlir.compile(client, mlir.parse(KERNEL))
    assert not mlir.ConvertLLVMStrToMLIR(b"", mlir.context)
    assert "needs the `lower-jit` pass" in mlir.last_error()


SHARDED = """
sdy.mesh @mesh = <["x"=2]>
func.func @main(%x: tensor<8xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>})
    -> (tensor<10xf32>, tensor<8xf32>) {
  %y = "enzymexla.wrap"(%x) {lhs = 1, rhs = 1, dimension = 0} : (tensor<8xf32>) -> tensor<10xf32>
  %whole = sdy.sharding_constraint %x <@mesh, [{}]> : tensor<8xf32>
  return %y, %whole : tensor<10xf32>, tensor<8xf32>
}"""


@pytest.mark.parametrize("last", ["cse", "xla-sdy-stablehlo-export-pipeline"])
@isolated(XLA_FLAGS="--xla_force_host_platform_device_count=2")
def test_shardings_reach_the_plugin(last):
    mlir, client = Mlir(), Client()
    pipeline = (
        "sdy-propagation-pipeline,sdy-close-shardings,enzyme-hlo-generate-td{patterns=lower_wrap},"
        f"transform-interpreter,enzyme-hlo-remove-transform,func.func(sdy-reshard-to-collectives),{last}"
    )
    module = mlir.run(mlir.parse(SHARDED), pipeline)
    assert ("sdy.all_gather" if last == "cse" else "mhlo.sharding") in mlir.text(module)
    module = struct("MlirModule")(module)

    def compile_for(mesh, partitions):
        return lib.ClientCompile(
            client.handle, module, -1, int64s(mesh), len(mesh), b"", False, 1, partitions, True,
            False, None, False, None, 0, False,
        )  # fmt: skip

    executable = compile_for([1, 0], 2)
    shapes = [lib.ReactantExecutableGetResultShape(executable, index) for index in (0, 1)]
    assert [c.cast(shape.dims, c.POINTER(c.c_int64))[0] for shape in shapes] == [5, 8]
    with pytest.raises(Failure, match="1 replicas of 3 partitions do not fit 2 devices"):
        compile_for([1, 0], 3)


@isolated(XLA_FLAGS="--xla_force_host_platform_device_count=2")
def test_a_sharded_loop_may_carry_a_value_unchanged():
    mlir, client, ty = Mlir(), Client(), "tensor<8xf32>"
    module = mlir.parse(f"""sdy.mesh @mesh = <["x"=2]>
    func.func @main(%x: {ty} {{sdy.sharding = #sdy.sharding<@mesh, [{{"x"}}]>}}, %go: tensor<i1>) -> {ty} {{
      %y:3 = stablehlo.while(%p = %go, %a = %x, %b = %x) : tensor<i1>, {ty}, {ty}
      cond {{ stablehlo.return %p : tensor<i1> }} do {{
        %q = stablehlo.not %p : tensor<i1>
        %c = stablehlo.add %a, %b : {ty}
        stablehlo.return %q, %c, %x : tensor<i1>, {ty}, {ty}
      }}
      return %y#1 : {ty}
    }}""")
    executable = lib.ClientCompile(
        client.handle, struct("MlirModule")(mlir.run(module, "sdy-propagation-pipeline")), -1,
        int64s([0, 1]), 2, b"", True, 1, 2, True, False, None, False, None, 0, False,
    )  # fmt: skip
    shape = lib.ReactantExecutableGetResultShape(executable, 0)
    assert c.cast(shape.dims, c.POINTER(c.c_int64))[0] == 4


def test_shardys_shardings_convert_to_xlas_and_back(mlir):
    def attribute(text):
        return mlir.mlirAttributeParseGet(mlir.context, text)

    mesh, text = attribute('#sdy.mesh<["x"=2, "y"=4]>'), '#sdy.sharding<@m, [{"y"}p1, {?}]>'
    sharding = mlir.hloShardingFromTensorShardingAttr(attribute(text), mesh)
    expected = "{devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}"
    assert take_text(lib.hlo_sharding_to_string(sharding)) == expected

    def back_on(mesh):
        arguments = sharding, attribute('"m"'), mesh, 2, bytes([1, 0]), int64s([1, -1])
        return mlir.hloShardingToTensorShardingAttr(mlir.context, *arguments)

    assert back_on(mesh) == attribute(text)
    assert not back_on(attribute('#sdy.mesh<["x"=3]>')) and "on this mesh" in mlir.last_error()


GRAM = """
sdy.mesh @mesh = <["x"=2]>
func.func @main(%x: tensor<8x4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>})
    -> (tensor<4x4xf32>, tensor<8x4xf32>) {
  %twice = stablehlo.add %x, %x : tensor<8x4xf32>
  %y = call @gram(%twice) : (tensor<8x4xf32>) -> tensor<4x4xf32>
  %whole = sdy.sharding_constraint %x <@mesh, [{}, {}]> : tensor<8x4xf32>
  return %y, %whole : tensor<4x4xf32>, tensor<8x4xf32>
}
func.func private @gram(%x: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %y = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0]
    : (tensor<8x4xf32>, tensor<8x4xf32>) -> tensor<4x4xf32>
  return %y : tensor<4x4xf32>
}"""


def propagated(mlir, text, option=None):
    manager = mlir.mlirPassManagerCreate(mlir.context)
    mlir.addSdyPropagationPipeline(manager, *(int(index == option) for index in range(7)))
    return mlir.text(mlir.run_manager(manager, mlir.parse(text)))


def test_propagation_takes_its_options(mlir):
    plain = propagated(mlir, GRAM)
    assert plain == mlir.text(mlir.run(mlir.parse(GRAM), "sdy-propagation-pipeline"))
    signs = {
        0: "sdy.sharding_rule", 2: "sdy.sharding_origins", 3: "sdy.propagation_edges",
        4: "sdy.sharding_constraint", 6: "sdy.all_reduce",
    }  # fmt: skip
    for option, sign in signs.items():
        assert sign in propagated(mlir, GRAM, option) and sign not in plain
    assert "call @gram" in propagated(mlir, GRAM, 5)
    assert "sdy.sharding_per_value" in propagated(mlir, SHARDED)


def test_xlas_own_passes_run(mlir):
    module = mlir.parse("""func.func @main(%x: tensor<f32>, %i: tensor<i32>) -> tensor<f32> {
      %one = stablehlo.constant dense<1.0> : tensor<f32>
      %y = "stablehlo.case"(%i) ({ stablehlo.return %one : tensor<f32> }) : (tensor<i32>) -> tensor<f32>
      %z = stablehlo.custom_call @mhlo.erf(%y) {mhlo.attributes = {}, mhlo.version = 1}
        : (tensor<f32>) -> tensor<f32>
      return %z : tensor<f32>
    }""")
    sink = "stablehlo-ext-sink-constants-to-control-flow"
    text = mlir.text(mlir.run(module, f"func.func(stablehlo-ext-chlo-recompose-ops,{sink})"))
    assert "chlo.erf" in text and text.index("stablehlo.case") < text.index("stablehlo.constant")
    with pytest.raises(PassError, match="takes no options"):
        mlir.run(module, f"func.func({sink}{{x=1}})")
