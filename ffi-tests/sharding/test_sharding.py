"""Shardings, and programs on several devices."""

import ctypes as c
import math
import random

import numpy as np
import pytest
from jaxlib import xla_client as xla
from support.harness import build, isolated, run
from support.library import Failure, download, lib, pointers, raw
from support.mesh import Mesh, boxes, hlo, options, proto, read, text
from support.mlir_host import Mlir

EIGHT = "--xla_force_host_platform_device_count=8"
Kind = xla.OpSharding.Type


def factors(rng, number, count):
    """`count` random numbers with this product."""
    sizes = [1] * count
    for prime in (2, 3, 5):
        while number % prime == 0:
            number //= prime
            sizes[rng.randrange(count)] *= prime
    return sizes


def random_tiles(rng, devices, rank, subgroups=()):
    fields = {"tile_assignment_dimensions": factors(rng, devices, rank + len(subgroups))}
    if rng.random() < 0.3:
        fields["tile_assignment_devices"] = rng.sample(range(devices), devices)
    else:
        count = rng.randint(1, 4)
        fields["iota_reshape_dims"] = factors(rng, devices, count)
        fields["iota_transpose_perm"] = rng.sample(range(count), count)
    if list(subgroups) == [Kind.REPLICATED] and rng.random() < 0.8:
        return proto(replicate_on_last_tile_dim=True, **fields)
    return proto(last_tile_dims=list(subgroups), **fields)


def random_sharding(rng, nested=False):
    match rng.randrange(16):
        case 0 if not nested:
            elements = [random_sharding(rng, True) for _ in range(rng.randint(1, 12))]
            return proto("TUPLE", tuple_shardings=elements)
        case 1:
            sharding = proto(rng.choice(["REPLICATED", "MANUAL", "UNKNOWN"]))
        case 2:
            sharding = proto("MAXIMAL", tile_assignment_devices=[rng.randrange(9)])
        case _:
            subgroups = rng.choices([Kind.REPLICATED, Kind.MANUAL], k=rng.choice([0, 1, 1, 2, 3]))
            devices = rng.choice([1, 2, 4, 6, 8, 12, 16, 24, 30, 64])
            sharding = random_tiles(rng, devices, rng.randint(1, 3), subgroups)
    if rng.random() < 0.1:
        sharding.is_shard_group, sharding.shard_group_id = True, rng.randrange(5)
        groups = xla.OpSharding.ShardGroupType
        sharding.shard_group_type = rng.choice([groups.AS, groups.LIKE])
    return sharding


def numbers(name, handle, dtype, *size):
    found = np.empty(getattr(lib, f"{name}_size")(handle), dtype)
    getattr(lib, name)(handle, found.ctypes.data, *(len(found) for _ in size))
    return found.tolist()


def test_shardings_agree_with_jaxlib():
    rng, last = random.Random(0), (xla.HloSharding.replicate(), hlo("{replicated}"))
    for _ in range(3000):
        message = random_sharding(rng)
        theirs, ours = xla.HloSharding.from_proto(message), hlo(message)
        assert text(ours) == str(theirs)
        assert lib.hlo_sharding_check_eq(ours, last[1]) == (theirs == last[0])
        last = theirs, ours
        for name in ["is_replicated", "is_manual", "is_unknown", "replicate_on_last_tile_dim"]:
            assert getattr(lib, f"hlo_sharding_{name}")(ours) == getattr(theirs, name)(), theirs
        assert lib.hlo_sharding_is_tuple(ours) == (message.type == Kind.TUPLE)
        assert lib.hlo_sharding_is_tiled(ours) == theirs.is_tiled(), theirs
        assert lib.hlo_sharding_is_maximal(ours) == theirs.is_maximal(), theirs
        # jaxlib aborts when it is asked for a tuple's tiles.
        for name in ["dimensions", "devices"] * (message.type != Kind.TUPLE):
            found = numbers(f"hlo_sharding_tile_assignment_{name}", ours, np.int64, "size")
            assert found == list(getattr(theirs, f"tile_assignment_{name}")()), theirs

        theirs, ours = theirs.to_proto(), lib.hlo_sharding_to_op_sharding(ours)
        assert lib.op_sharding_to_op_sharding_type(ours) == theirs.type.value
        assert lib.op_sharding_to_shard_group_type(ours) == theirs.shard_group_type.value
        assert lib.op_sharding_to_shard_group_id(ours) == theirs.shard_group_id
        for name in ["is_shard_group", "replicate_on_last_tile_dim"]:
            assert getattr(lib, f"op_sharding_{name}")(ours) == getattr(theirs, name)
        for name in [
            "tile_assignment_dimensions", "tile_assignment_devices", "iota_reshape_dims",
            "iota_transpose_perm", "last_tile_dims",
        ]:  # fmt: skip
            expected = [getattr(item, "value", item) for item in getattr(theirs, name)]
            assert numbers(f"op_sharding_{name}", ours, np.int32) == expected
            assert getattr(lib, f"op_sharding_has_{name}")(ours) == bool(expected)
        raw.free_op_sharding(ours)


def test_index_domains_agree_with_jax(mesh):
    from jax._src.op_shardings import op_sharding_to_indices

    rng = random.Random(0)
    for _ in range(1000):
        devices, rank = rng.choice([2, 4, 6, 8]), rng.randint(1, 3)
        message = random_tiles(rng, devices, rank, rng.choice([[], [Kind.REPLICATED]]))
        dims = [rng.randrange(1, 14) for _ in range(rank)]
        # JAX cuts only evenly. XLA pads any other array at its end, and then cuts it so.
        cuts = message.tile_assignment_dimensions
        padded = [math.ceil(size / cut) * cut for size, cut in zip(dims, cuts, strict=False)]
        theirs = op_sharding_to_indices(xla.HloSharding.from_proto(message), padded, devices)
        theirs = [
            tuple(slice(*part.indices(size)[:2]) for part, size in zip(box, dims, strict=True))
            for box in theirs
        ]
        assert boxes(mesh.sharding(message, range(devices)), dims) == theirs


def test_listed_and_iota_tiles_can_be_equal():
    iota = hlo("{devices=[2,2]<=[2,2]T(1,0)}")
    assert lib.hlo_sharding_check_eq(iota, hlo("{devices=[2,2]0,2,1,3}"))
    assert not lib.hlo_sharding_check_eq(iota, hlo("{devices=[2,2]0,1,2,3}"))


def test_metadata():
    written = '{replicated metadata={op_type="sdy::reduction_op" op_name="MAX"}}'
    entry = b"\x0a\x11sdy::reduction_op\x12\x03MAX"
    marked, plain = hlo(b"\x3a" + bytes([len(entry)]) + entry), hlo("{replicated}")
    assert text(marked) == written
    assert not lib.hlo_sharding_check_eq(marked, plain)
    assert lib.hlo_sharding_check_eq_ignoring_metadata(marked, plain)


def tiles(dims, devices=(), iota=(), perm=(), **fields):
    return proto(
        tile_assignment_dimensions=dims, tile_assignment_devices=devices, iota_reshape_dims=iota,
        iota_transpose_perm=perm, **fields,
    )  # fmt: skip


@pytest.mark.parametrize(
    "message, error",
    [
        (b"\xff", "not an OpSharding"),
        (b"\x08\x09", "9 is not a type"),
        (b"\x72\x00", "named form"),
        (proto("MAXIMAL"), "does not name one device"),
        (tiles([2, 2], [0, 1, 2]), "4 tiles and 3 devices"),
        (tiles([2], [1, 1]), "device 1 is negative or has two tiles"),
        (tiles([-2, -1], [0, 1]), "dimensions is -2"),
        (tiles([4], iota=[2, 2], perm=[0, 2]), "no permutation"),
        (tiles([2**40, 2**40], iota=[2**40, 2**40], perm=[0, 1]), "limit of 1048576 devices"),
        (tiles([2], [0, 1], last_tile_dims=[Kind.MANUAL] * 2), "more subgroups than dimensions"),
    ],
)
def test_bad_shardings(message, error):
    with pytest.raises(Failure, match=error):
        hlo(message)


def jax_cases():
    """For each: a function, its arguments' shapes and specs, the steps and the carried results."""
    import jax
    import jax.numpy as jnp

    def train(w1, w2, x, y):
        loss, (d1, d2) = jax.value_and_grad(
            lambda w: jnp.mean((jnp.tanh(x @ w[0]) @ w[1] - y) ** 2)
        )((w1, w2))
        return w1 - 0.1 * d1, w2 - 0.1 * d2, loss

    batch = (("x", "y"), None)
    return {
        "training": (train, {(16, 32): (), (32, 4): (), (64, 16): batch, (64, 4): batch}, 50, 2),
        "matmul": (lambda a, b: (a @ b,), {(32, 64): ("x", "y"), (64, 48): ("y", "x")}, 1, 0),
        "stencil": (
            lambda a: (a - jnp.roll(a, 1, 0) * a.mean(1)[:, None],),
            {(16, 6): ("y",)},
            3,
            1,
        ),
    }


@pytest.mark.parametrize("case", ["training", "matmul", "stencil"])
@isolated(XLA_FLAGS=EIGHT)
def test_from_c_beside_jax(tmp_path, case):
    import jax

    function, specs, steps, carried = jax_cases()[case]
    grid = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 4)), ("x", "y"))
    shardings = [jax.NamedSharding(grid, jax.P(*spec)) for spec in specs.values()]
    rng = np.random.default_rng(0)
    arguments = [rng.standard_normal(shape, np.float32) / 3 for shape in specs]
    whole = jax.jit(function, donate_argnums=range(carried))
    outputs = (*shardings[:carried], *[None] * (len(whole.eval_shape(*arguments)) - carried))
    sharded = jax.jit(
        function, in_shardings=shardings, out_shardings=outputs, donate_argnums=range(carried)
    )
    files = [tmp_path / name for name in ["whole.mlir", "sharded.mlir", "inputs", "outputs"]]
    files[0].write_text(whole.lower(*arguments).as_text())
    files[1].write_text(sharded.lower(*arguments).as_text())
    files[2].write_bytes(b"".join(argument.tobytes() for argument in arguments))
    for _ in range(steps):
        results = jax.block_until_ready(sharded(*arguments))
        arguments[:carried] = results[:carried]
    expected = np.concatenate([np.ravel(result) for result in results])

    program = build("sharding/steps.c", tmp_path)
    for cached in [False, True]:
        settings = {"REACTANT_CACHE_DIR": tmp_path / "cache", "REACTANT_LOG": "debug"}
        done = run(program, *files, steps, carried, env=settings)
        assert done.stderr.count("came from the cache") == 2 * cached
        for line, sharding, shape in zip(done.stdout.splitlines(), shardings, specs, strict=True):
            assert str(sharding._to_xla_hlo_sharding(len(shape))) in line
        one, buffers, arrays = np.fromfile(files[3], np.float32).reshape(3, -1)
        np.testing.assert_array_equal(buffers, arrays)
        for other in [one, expected]:
            np.testing.assert_allclose(buffers, other, rtol=1e-5, atol=2e-6)


def rewrite(patterns):
    apply = "transform-interpreter,enzyme-hlo-remove-transform"
    return f"enzyme-hlo-generate-td{{patterns={patterns}}},{apply}"


def test_rotations_and_wraps_with_reactants_passes(mesh):
    rows = '{sdy.sharding = #sdy.sharding<@mesh, [{"x"}]>}'
    program = f"""sdy.mesh @mesh = <["x"=8]>
    func.func @main(%x: tensor<64xf32> {rows}) -> (tensor<64xf32>, tensor<72xf32>) {{
      %a = "enzymexla.rotate"(%x) <{{amount = 1 : i32, dimension = 0 : i32}}>
        : (tensor<64xf32>) -> tensor<64xf32>
      %b = "enzymexla.rotate"(%x) <{{amount = 2 : i32, dimension = 0 : i32}}>
        : (tensor<64xf32>) -> tensor<64xf32>
      %c = stablehlo.add %a, %b : tensor<64xf32>
      %d = "enzymexla.rotate"(%c) <{{amount = 11 : i32, dimension = 0 : i32}}>
        : (tensor<64xf32>) -> tensor<64xf32>
      %e = "enzymexla.wrap"(%x) <{{lhs = 4 : i64, rhs = 4 : i64, dimension = 0 : i64}}>
        : (tensor<64xf32>) -> tensor<72xf32>
      return %d, %e : tensor<64xf32>, tensor<72xf32>
    }}"""
    optimize = "optimize-communication{rotate_spmd=1 multirotate_custom_call=1 wrap_custom_call=1}"
    passes = [
        "sdy-propagation-pipeline,sdy-close-shardings", rewrite("recognize_multirotate"), optimize,
        rewrite("lower_rotate;lower_wrap"), optimize,
    ]  # fmt: skip
    mlir, x = Mlir(), np.arange(64, dtype=np.float32)
    module = mlir.parse(program)
    mlir.run(module, ",".join(passes))
    executable = mlir.compile(mesh, module, options(partitions=8, shardy=True))
    (rotated, wrapped), _ = mesh.on_arrays(executable, mesh.array(x, "{devices=[8]<=[8]}"))
    np.testing.assert_array_equal(read(rotated), np.roll(x, -12) + np.roll(x, -13))
    np.testing.assert_array_equal(read(wrapped), np.pad(x, 4, "wrap"))


def sum_over_replicas(before="%y = stablehlo.add %x, %x : tensor<4096xf32>"):
    return f"""
    func.func @main(%x: tensor<4096xf32> {{tf.aliasing_output = 0 : i32}}) -> tensor<4096xf32> {{
      {before}
      %sum = "stablehlo.all_reduce"(%y) ({{
      ^bb0(%a: tensor<f32>, %b: tensor<f32>):
        %c = stablehlo.add %a, %b : tensor<f32>
        stablehlo.return %c : tensor<f32>
      }}) {{replica_groups = dense<> : tensor<0x0xi64>}} : (tensor<4096xf32>) -> tensor<4096xf32>
      return %sum : tensor<4096xf32>
    }}"""


def spread(mesh, values, devices=range(8)):
    pairs = zip(values, devices, strict=True)
    return [mesh.upload(np.full(4096, x, np.float32), mesh.devices[id]) for x, id in pairs]


def test_replicas_on_chosen_devices(mesh):
    devices = [5, 0, 3]
    program = mesh.compile(sum_over_replicas(), options(replicas=3, devices=devices))
    buffers = spread(mesh, [1, 2, 4], devices)
    for donate in [False, True]:
        results, _ = mesh.on_buffers(program, buffers, donate)
        assert [download(result)[-1] for result in results] == [14] * 3
        assert [lib.BufferToDevice(result) for result in results] == [
            mesh.devices[id] for id in devices
        ]
    for buffer in buffers:
        with pytest.raises(Failure, match="donated"):
            download(buffer)
    with pytest.raises(Failure, match="should be on the device cpu:5, and is on cpu:3"):
        mesh.on_buffers(program, results[::-1])
    with pytest.raises(Failure, match="1 arguments on each of 3 devices, and got 2"):
        mesh.on_buffers(program, results[:2])
    with pytest.raises(Failure, match="runs on 3 devices at once; use XLAExecute"):
        mesh.execute(program, results[1:2])
    with pytest.raises(Failure, match="has 1 results, and num_op_shardings is 2"):
        lib.PjRtLoadedExecutableGetOuputShardings(program, pointers([None] * 2), 2)


@isolated(timeout=50)
def test_devices_that_are_not_there():
    mesh = Mesh()
    for settings in [{"replicas": 9}, {"partitions": 16}, {"replicas": 2, "devices": [1, 8]}]:
        with pytest.raises(Failure, match="device"):
            mesh.compile(sum_over_replicas(), options(**settings))
    # Reactant.jl repeats a device to look at the code for a larger machine.
    program = mesh.compile(sum_over_replicas(), options(replicas=2, devices=[1, 1]))
    with pytest.raises(Failure, match="has the device cpu:1 twice"):
        mesh.on_buffers(program, spread(mesh, [0, 0], [1, 1]))


@isolated(timeout=50)
def test_long_queues_on_many_threads():
    from concurrent.futures import ThreadPoolExecutor

    def average(mesh):
        scale = """%eighth = stablehlo.constant dense<0.125> : tensor<4096xf32>
            %y = stablehlo.multiply %x, %eighth : tensor<4096xf32>"""
        program = mesh.compile(sum_over_replicas(scale), options(replicas=8))
        buffers = spread(mesh, range(8))
        for _ in range(100):
            buffers, _ = mesh.on_buffers(program, buffers, donate=True)
        return [download(buffer)[0] for buffer in buffers]

    assert list(ThreadPoolExecutor(4).map(average, [Mesh(), Mesh()] * 2)) == [[3.5] * 8] * 4


@c.CFUNCTYPE(c.c_bool, c.POINTER(c.c_void_p), c.POINTER(c.c_void_p), c.c_int32)
def refuse_threes(inputs, outputs, _):
    c.memmove(outputs[0], inputs[0], 4 * 4096)
    return c.c_float.from_address(inputs[0]).value != 3


CALL = f"""%y = stablehlo.custom_call @reactant_julia_callback(%x) {{api_version = 4 : i32,
    backend_config = {{callback_ptr = {c.cast(refuse_threes, c.c_void_p).value} : i64}}}}
    : (tensor<4096xf32>) -> tensor<4096xf32>"""


def on_one_device(body):
    return f"""func.func @main(%x: tensor<4096xf32>) -> tensor<4096xf32> {{
        {body}
        %z = stablehlo.add %y, %y : tensor<4096xf32>
        return %z : tensor<4096xf32> }}"""


@isolated(timeout=50)
def test_a_failure_on_one_device_is_that_of_all():
    mesh = Mesh()
    program = mesh.compile(sum_over_replicas(CALL), options(replicas=8))
    results, futures = mesh.on_buffers(program, spread(mesh, range(8)))
    for result, future in zip(results, futures, strict=True):
        for touch, handle in [(download, result), (lib.FutureAwait, future)]:
            with pytest.raises(Failure, match="callback .* returned false"):
                touch(handle)
    with pytest.raises(Failure, match="argument 0: .* returned false"):
        mesh.on_buffers(program, results)
    with pytest.raises(Failure, match="argument 0: .* returned false"):
        mesh.execute(mesh.compile(on_one_device(CALL)), results[:1])
    results, _ = mesh.on_buffers(program, spread(mesh, [1] * 8))
    assert download(results[7])[0] == 8


@isolated(timeout=50)
def test_a_failed_argument_on_one_device():
    mesh = Mesh()
    program, buffers = mesh.compile(sum_over_replicas(), options(replicas=8)), spread(mesh, [3] * 8)
    buffers[:1], _ = mesh.execute(mesh.compile(on_one_device(CALL)), buffers[:1])
    with pytest.raises(Failure, match="argument 0: .* returned false"):
        mesh.on_buffers(program, buffers)


@isolated(timeout=50)
def test_a_throw_ends_an_endless_loop():
    loop = """%y = stablehlo.while(%v = %x) : tensor<4096xf32> cond {
        %zero = stablehlo.constant dense<0.0> : tensor<1xf32>
        %first = stablehlo.slice %v [0:1] : (tensor<4096xf32>) -> tensor<1xf32>
        %same = stablehlo.compare EQ, %first, %zero : (tensor<1xf32>, tensor<1xf32>) -> tensor<1xi1>
        %go = stablehlo.reshape %same : (tensor<1xi1>) -> tensor<i1>
        stablehlo.return %go : tensor<i1>
      } do {
        stablehlo.custom_call @xla_always_throw_error() {api_version = 4 : i32,
          has_side_effect = true, backend_config = {message = "enough"}} : () -> ()
        %next = stablehlo.add %v, %v : tensor<4096xf32>
        stablehlo.return %next : tensor<4096xf32>
      }"""
    mesh = Mesh(2)
    program = mesh.compile(sum_over_replicas(loop), options(replicas=2))
    results, _ = mesh.on_buffers(program, spread(mesh, [0, 0], range(2)))
    with pytest.raises(Failure, match="enough"):
        download(results[0])
    results, _ = mesh.on_buffers(program, spread(mesh, [1, 2], range(2)))
    assert download(results[0])[0] == 3
