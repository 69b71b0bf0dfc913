"""Whatever JAX writes is a program: whole exports, several platforms and symbolic sizes."""

import ctypes as c
import io
import pickle
import zipfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax._src import core, effects
from jax._src.interpreters import mlir
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec
from support.harness import OLD_PLUGIN, run
from support.library import (
    COMMAND,
    Client,
    Failure,
    download,
    int64s,
    lib,
    pointers,
    raw,
    same,
    struct,
)
from support.mesh import Mesh, options, read

OLD_EXPORTS = Path(__file__).parent / "exports"
X = np.random.default_rng(0).standard_normal((4, 3)).astype("float32")


@pytest.fixture(scope="module")
def old_client():
    client = Client(lib.MakeClientUsingPluginAPI(b"old", bytes(OLD_PLUGIN), b"old", None))
    yield client
    raw.FreeClient(client.handle)


def export(function, *arguments, donate=(), **settings):
    return jax.export.export(jax.jit(function, donate_argnums=donate), **settings)(*arguments)


def serialized(*arguments, **settings):
    return bytes(export(*arguments, **settings).serialize())


def symbolic(*shapes, constraints=()):
    scope = jax.export.SymbolicScope(constraints)
    return [jax.ShapeDtypeStruct(jax.export.symbolic_shape(s, scope=scope), "f4") for s in shapes]


def compile_for(client, code, *shapes):
    dims = [int64s(shape) for shape in shapes]
    return lib.ReactantCompileForShapes(
        client.handle, code, len(code), len(shapes), (c.c_size_t * len(dims))(*map(len, dims)),
        pointers([c.addressof(each) for each in dims]), None, 0,
    )  # fmt: skip


def check(client, code, function, *arrays):
    executable = compile_for(client, code, *(np.shape(array) for array in arrays))
    expected = jax.tree.leaves(jax.jit(function)(*arrays))
    for ours, theirs in zip(client.call(executable, *arrays), expected, strict=True):
        np.testing.assert_allclose(ours, np.asarray(theirs), rtol=1e-5, atol=1e-6, strict=True)
    raw.ExecutableFree(executable)


def assorted(x):
    mask = np.arange(12).reshape(4, 3) % 5 == 0
    noise = jax.random.normal(jax.random.key(1), x.shape)
    return noise, lax.erf(x), lax.top_k(x, 2), jnp.where(mask, x, 0), jnp.arcsinh(x)


FORMS = {
    "text": lambda f, *x: jax.jit(f).lower(*x).as_text().encode(),
    "text with locations": lambda f, *x: jax.jit(f).lower(*x).as_text(debug_info=True).encode(),
    "exported text": lambda f, *x: export(f, *x).mlir_module().encode(),
    "bytecode": lambda f, *x: export(f, *x).mlir_module_serialized,
    "whole export": serialized,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_program(client, form):
    check(client, FORMS[form](assorted, X), assorted, X)


def test_the_exports_of_jax_0_10(client):
    code = (OLD_EXPORTS / "jax-0.10-static.bin").read_bytes()
    check(client, code, lambda _, x: (lax.erf(x), lax.top_k(x, 2)[0]), np.int32(0), X[0])
    code = (OLD_EXPORTS / "jax-0.10-symbolic.bin").read_bytes()
    check(client, code, lambda x: (x * np.float32([1, 0, 1])).reshape(-1).cumsum(), X)


@pytest.mark.parametrize("platforms", [("cpu", "cuda"), ("tpu", "cuda", "cpu")])
def test_an_export_for_several_platforms_takes_the_clients(client, platforms):
    def function(x):
        chosen = lax.platform_dependent(x, cpu=jnp.sin, default=jnp.cos)
        return chosen, jnp.linalg.solve(x[:3], x[3])

    check(client, serialized(function, X, platforms=platforms), function, X)


def test_an_export_for_another_platform_is_refused_unless_it_allows_that(client):
    with pytest.raises(Failure, match="for cuda and tpu, and the client is for cpu"):
        client.compile(serialized(jnp.sin, X, platforms=["cuda", "tpu"]))
    unchecked = [jax.export.DisabledSafetyCheck.platform()]
    check(client, serialized(jnp.sin, X, platforms=["cuda"], disabled_checks=unchecked), jnp.sin, X)


def test_an_export_takes_the_arguments_that_it_does_not_use(client):
    unused = [np.int8(1), np.ones(2, "complex64"), np.ones((2, 0), jnp.bfloat16), np.True_]
    exported = export(lambda key, x, rest, y: x - y, jax.random.key(0), X, unused, X[0])
    assert exported.module_kept_var_idx == (1, 6)
    (result,) = client.run(bytes(exported.serialize()), np.zeros(2, "uint32"), X, *unused, X[0])
    same(result, X - X[0])


class Ordered(effects.Effect):
    def __eq__(self, other):
        return isinstance(other, Ordered)

    def __hash__(self):
        return 0


def test_the_tokens_of_effects_are_hidden_and_donation_still_works(client):
    effects.lowerable_effects.add_type(Ordered)
    effects.ordered_effects.add_type(Ordered)
    act = core.Primitive("act")
    act.def_effectful_abstract_eval(lambda x: (x, {Ordered()}))
    mlir.register_lowering(act, lambda ctx, x: ctx.set_tokens_out(ctx.tokens_in) or [x])

    exported = export(lambda x: (x[0], act.bind(x) * 2), X, donate=0, platforms=["tpu", "cpu"])
    assert "stablehlo.token" in exported.mlir_module()
    argument = client.upload(X)
    results, _ = client.execute(client.compile(bytes(exported.serialize())), [argument], donate=[0])
    for result, expected in zip(results, [X[0], X * 2], strict=True):
        same(download(result), expected)
    with pytest.raises(Failure, match="donated"):
        download(argument)


def needs_sizes(x, y):
    noise = jax.random.uniform(jax.random.key(0), y.shape)
    windows = lax.reduce_window(y, 0.0, lax.add, (x.shape[0],), (1,), "VALID")
    solved = jnp.linalg.cholesky(x @ x.T + jnp.eye(x.shape[0]))
    return lax.erf(x).mean(0), lax.top_k(y, x.shape[0]), y.reshape(2, -1), noise, windows, solved


@pytest.mark.parametrize("form", ["exported text", "bytecode", "whole export"])
def test_symbolic_sizes_come_from_the_shapes(client, form):
    code = FORMS[form](needs_sizes, *symbolic("b, 3", "2 * b"))
    for rows in (2, 4):
        check(client, code, needs_sizes, X[:rows], X.ravel()[: 2 * rows])


def test_a_function_of_fixed_sizes_may_call_a_symbolic_export(client):
    call = export(lambda x: x.reshape(-1) * x.shape[0], *symbolic("b, 3")).call
    check(client, FORMS["text"](call, X), call, X)


@pytest.mark.parametrize(
    "shapes, message",
    [
        ([(9, 3), (18,)], "the symbolic shape constraint b <= 8"),
        ([(0, 3), (0,)], "Expected value >= 1 for dimension variable 'b'"),
        ([(2, 3), (5,)], "Input shapes do not match the polymorphic shapes specification"),
        ([(2, 4), (4,)], r"argument 0 should be tensor<\?x3xf32>, and has the shape \[2, 4\]"),
        ([(2, 3), (-4,)], "argument 1 should be"),
        ([(2, 3), ()], "argument 1 should be"),
        ([(2, 3)], "takes 2 arguments, not 1"),
        ([], r"@main\(tensor<\?x3xf32>, tensor<\?xf32>\) has symbolic.*ReactantCompileForShapes"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(client, shapes, message):
    arguments = symbolic("b, 3", "2 * b", constraints=["b <= 8"])
    code = serialized(lambda x, y: x[:, :2] + y.reshape(-1, 2), *arguments)
    with pytest.raises(Failure, match=message) as failure:
        compile_for(client, code, *shapes)
    assert "\n" not in str(failure.value)


def test_symbolic_sizes_on_several_platforms_need_the_whole_export(client):
    exported = export(jnp.sort, *symbolic("a, b"), platforms=["cuda", "cpu"])
    check(client, bytes(exported.serialize()), jnp.sort, X)
    with pytest.raises(Failure, match="several platforms.*serialize"):
        compile_for(client, exported.mlir_module_serialized, (), X.shape)


def test_the_command_takes_sizes_from_its_inputs_and_saves_them(tmp_path):
    (tmp_path / "f").write_bytes(serialized(lambda x: x.sum(1), *symbolic("b, 3")))
    for rows in (1, 2):
        np.save(tmp_path / f"{rows}.npy", np.ones((rows, 3), "float32"))
    assert run(COMMAND, "run", "f", "1.npy", cwd=tmp_path).stdout == "f32[1]\n[3.0]\n"
    assert "its inputs" in run(COMMAND, "inspect", "f", cwd=tmp_path, status=1).stderr
    run(COMMAND, "compile", "f", "2.npy", "-o", "saved", cwd=tmp_path)
    # Other flags have it compiled again.
    for flags in "", "--xla_cpu_enable_fast_math=false":
        done = run(COMMAND, "run", "saved", "2.npy", cwd=tmp_path, env={"XLA_FLAGS": flags})
        assert done.stdout == "f32[2]\n[3.0, 3.0]\n"


@pytest.mark.parametrize("form", ["text", "bytecode", "whole export"])
def test_an_older_plugin_gets_the_program_in_its_version(old_client, form):
    check(old_client, FORMS[form](assorted, X), assorted, X)


def test_an_older_plugin_runs_symbolic_sizes_and_blames_the_right_thing(old_client):
    check(
        old_client, serialized(needs_sizes, *symbolic("b, 3", "2 * b")), needs_sizes, X[:2], X[:, 0]
    )
    with pytest.raises(Failure, match="line 1, column 21: .*retrun"):
        old_client.compile("func.func @main() { retrun }")


def test_an_older_plugin_keeps_an_exports_shardings():
    name = c.create_string_buffer(b"cpu_device_count")
    eight = struct("ReactantOption")(name=c.addressof(name), kind=1, integer=8)
    mesh = Mesh(handle=lib.ReactantClientCreate(bytes(OLD_PLUGIN), c.byref(eight), 1))
    rows = NamedSharding(AbstractMesh((8,), ("x",)), PartitionSpec("x"))
    data = np.arange(16, dtype="float32")
    total = jax.shard_map(
        lambda x: x + lax.psum(x, "x"), mesh=rows.mesh, in_specs=rows.spec, out_specs=rows.spec
    )
    code = serialized(total, jax.ShapeDtypeStruct(data.shape, data.dtype, sharding=rows))
    program = mesh.compile(code, options(partitions=8, shardy=True))
    (result,), _ = mesh.on_arrays(program, mesh.array(data, "{devices=[8]<=[8]}"))
    same(read(result), data + np.tile(data.reshape(8, 2).sum(0), 8))


def test_an_export_that_is_cut_short_or_damaged(client):
    code = (OLD_EXPORTS / "jax-0.10-static.bin").read_bytes()
    for length in (4, 40, len(code) // 2):
        with pytest.raises(Failure, match="JAX's serialized exports.*cut short or damaged"):
            client.compile(code[:length])
    start = code.index(b"ML\xefR") + 40
    with pytest.raises(Failure, match='from "StableHLO_v1.*is damaged or newer'):
        client.compile(code[:start] + bytes(20) + code[start + 20 :])


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(file):
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("data.pkl", "(" * 2000)


def hlo():
    return jax.jit(jnp.sin).lower(X).compiler_ir("hlo")


MISTAKES = {
    "an ONNX model": lambda: b"\x08\x09\x12\x07pytorch\x3a" + b"(" * 2000,
    "XLA's HLO text": lambda: hlo().as_hlo_text(),
    "an HLO proto": lambda: hlo().as_serialized_hlo_module_proto(),
    "a jaxpr": lambda: str(jax.make_jaxpr(jnp.sin)(X)),
    "a NumPy .npy file": lambda: written(lambda file: np.save(file, X)),
    "a safetensors file": lambda: (8).to_bytes(8, "little") + b'{"a":{}}',
    "a zip archive": lambda: written(zipped),
    "a Python pickle": lambda: pickle.dumps(X),
    "neither bytecode": lambda: b"\x7fELF\x02" + b"[" * 2000,
    "line 2, column 8: .*stablehlo.ad": lambda: (
        "func.func @main(%x: tensor<f32>) {\n  %y = stablehlo.ad %x, %x : tensor<f32>\n  return\n}"
    ),
    "line 2, column 3: .*return": lambda: "func.func @main() -> tensor<f32> {\n  return\n}",
    "line 1, column 1: ": lambda: "import jax\n",
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(client, message):
    with pytest.raises(Failure, match=message) as failure:
        client.compile(MISTAKES[message]())
    assert not any(word in str(failure.value) for word in ("nested", "incompatibility", "\n"))
