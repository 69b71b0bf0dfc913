"""Programs that XLA compiles and cannot run. Each is refused, or gives the right result."""

import numpy as np
import pytest
from support.harness import isolated
from support.library import Failure, download, lib
from support.mesh import Mesh, options, shared_mesh
from support.programs import bytecode, doubles, version_1
from support.wire import encode

ADDITION = """({ ^bb0(%a: tensor<E>, %b: tensor<E>):
  %c = stablehlo.add %a, %b : tensor<E>
  stablehlo.return %c : tensor<E> })"""
GROUPS = "replica_groups = dense<[[0, 1]]> : tensor<1x2xi64>"
CHANNEL = "channel_handle = #stablehlo.channel_handle<handle = 1, type = 1>"
# The attributes, the region and the length of the result, for an operand of 400 elements.
COLLECTIVES = {
    "collective_permute": ("source_target_pairs = dense<[[0, 1], [1, 0]]> : tensor<2x2xi64>", "", 400),
    "all_gather": (f"{GROUPS}, all_gather_dim = 0", "", 800),
    "all_to_all": (f"{GROUPS}, split_dimension = 0, concat_dimension = 0, split_count = 2", "", 400),
    "reduce_scatter": (f"{GROUPS}, scatter_dimension = 0", ADDITION, 200),
}  # fmt: skip


def collective(name, *more, element="i8"):
    attributes, region, length = COLLECTIVES[name]
    return f"""func.func @main(%x: tensor<400xi8>) -> tensor<{length}xi8> {{
      %in = stablehlo.convert %x : (tensor<400xi8>) -> tensor<400xE>
      %out = "stablehlo.{name}"(%in) {region} {{{", ".join([attributes, *more])}}}
        : (tensor<400xE>) -> tensor<{length}xE>
      %y = stablehlo.convert %out : (tensor<{length}xE>) -> tensor<{length}xi8>
      return %y : tensor<{length}xi8>
    }}""".replace("E>", f"{element}>")


def with_token(operation):
    return f"""func.func @main(%x: tensor<f32>) -> tensor<f32> {{
      %t = stablehlo.create_token : !stablehlo.token
      {operation}
      return %x : tensor<f32>
    }}"""


def assert_refused(client, program, message, folder, options=b""):
    """As text, as bytecode, and from a file."""
    (saved := folder / "saved").write_bytes(version_1([(1, program.encode()), (2, options)]))
    for attempt in [
        lambda: client.compile(program, options),
        lambda: client.compile(bytecode(program, "1.9.0"), options),
        lambda: lib.ReactantExecutableLoad(client.handle, bytes(saved)),
    ]:
        with pytest.raises(Failure, match=message):
            attempt()


@pytest.mark.parametrize("name", COLLECTIVES)
def test_a_collective_that_names_a_missing_device(name, tmp_path):
    mesh, opcode = shared_mesh(), name.replace("_", "-")
    message = f"its {opcode} names replica 1, and it is compiled for only 1"
    assert_refused(mesh, collective(name), message, tmp_path)
    assert_refused(mesh, collective(name), message, tmp_path, encode([(4, 1)]))
    if name in ("collective_permute", "all_to_all"):
        program, message = collective(name, CHANNEL), "names partition 1"
        assert_refused(mesh, program, message, tmp_path, options(replicas=2))
    else:
        program = collective(name, CHANNEL, "use_global_device_ids")
        assert_refused(mesh, program, "names device 1", tmp_path)
        mesh.compile(collective(name, CHANNEL), options(replicas=2))


@pytest.mark.parametrize("name", COLLECTIVES)
def test_collectives_of_narrow_types(name, tmp_path):
    mesh, two = shared_mesh(), options(replicas=2)
    a, b = np.random.default_rng(1).integers(-2, 2, (2, 400), np.int8)
    expected = {
        "collective_permute": b,
        "all_gather": [*a, *b],
        "all_to_all": [*a[:200], *b[:200]],
        "reduce_scatter": (a + b)[:200],
    }
    buffers = [mesh.upload(a), mesh.upload(b, mesh.devices[1])]
    results, _ = mesh.on_buffers(mesh.compile(collective(name, element="i4"), two), buffers)
    assert (download(results[0]) == expected[name]).all()
    assert_refused(mesh, collective(name, element="i2"), "s2", tmp_path, two)


SORT = """func.func @main(%x: tensor<9x13xi8>) -> tensor<9x13xi8> {
  %in = stablehlo.convert %x : (tensor<9x13xi8>) -> tensor<9x13xE>
  %out = "stablehlo.sort"(%in) ({ ^bb0(%a: tensor<E>, %b: tensor<E>):
    %less = stablehlo.compare LT, %a, %b : (tensor<E>, tensor<E>) -> tensor<i1>
    stablehlo.return %less : tensor<i1>
  }) : (tensor<9x13xE>) -> tensor<9x13xE>
  %y = stablehlo.convert %out : (tensor<9x13xE>) -> tensor<9x13xi8>
  return %y : tensor<9x13xi8>
}"""


@pytest.mark.parametrize("element", ["i2", "ui2"])
def test_a_sort_of_two_bits_is_refused(client, element, tmp_path):
    program = SORT.replace("E>", f"{element}>")
    assert_refused(client, program, "cannot run its sort of [su]2 .* 8 bits", tmp_path)


@pytest.mark.parametrize("element", ["i4", "ui4", "f4E2M1FN"])
def test_a_sort_of_four_bits_works(client, element):
    x = np.random.default_rng(1).integers(0, 5, (9, 13), np.int8)
    assert (client.run(SORT.replace("E>", f"{element}>"), x)[0] == np.sort(x)).all()


TO = "(%x, %t) {{{}}} : (tensor<f32>, !stablehlo.token) -> !stablehlo.token"
FROM = "(%t) {{{}}} : (!stablehlo.token) -> (tensor<f32>, !stablehlo.token)"
HOST = "channel_handle = #stablehlo.channel_handle<handle = 1, type = {}>, is_host_transfer = true"


@pytest.mark.parametrize(
    "operation, message",
    [
        ('%u = "stablehlo.outfeed"' + TO.format(""), "its outfeed would wait for ever"),
        ('%u:2 = "stablehlo.infeed"' + FROM.format(""), "its infeed would wait for ever"),
        ('%u = "stablehlo.send"' + TO.format(HOST.format(2)), "send"),
        ('%u:2 = "stablehlo.recv"' + FROM.format(HOST.format(3)), "recv"),
        ('%u = "stablehlo.send"' + TO.format(CHANNEL), "send"),
        ('%u:2 = "stablehlo.recv"' + FROM.format(CHANNEL), "recv"),
    ],
    ids=range(6),
)
def test_transfers_that_nobody_serves(client, operation, message, tmp_path):
    assert_refused(client, with_token(operation), message, tmp_path)
    assert doubles(client)


@isolated(REACTANT_COMPILE_WORKER=0)
def test_they_are_refused_without_a_worker_too(tmp_path):
    assert_refused(Mesh(1), collective("collective_permute"), "names replica 1", tmp_path)
