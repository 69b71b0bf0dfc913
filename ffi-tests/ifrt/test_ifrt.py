"""IFRT: clients, memories, and arrays that span devices."""

import ctypes as c
import itertools

import numpy as np
import pytest
from support.gpu import Process, build_stand_ins
from support.harness import isolated
from support.library import CODES, DTYPES, Failure, int64s, lib, pointers, raw, same, take_text
from support.mesh import Mesh, boxes, options, read, split, text
from support.programs import CUT

ROWS, GRID = "{devices=[8,1]<=[8]}", "{devices=[2,4]<=[8]}"
SHARDINGS = [
    ROWS, GRID, "{replicated}", "{maximal device=3}", "{devices=[1,8]7,6,5,4,3,2,1,0}",
    "{devices=[4,2]<=[2,4]T(1,0)}", "{devices=[1,2,4]<=[4,2]T(1,0) last_tile_dim_replicate}",
]  # fmt: skip


def sample(shape, dtype=np.float32):
    return np.arange(np.prod(shape)).reshape(shape).astype(dtype)


def describe(array):
    return take_text(lib.ifrt_sharding_to_string(lib.ifrt_array_to_sharding(array)))


@isolated(XLA_FLAGS="--xla_force_host_platform_device_count=3")
def test_clients():
    error, devices = c.c_char_p(), pointers([None] * 3)
    client = lib.ifrt_make_pjrt_cpu_client(1, 0, 1, None, c.byref(error))
    assert lib.ifrt_client_device_count(client) == 3
    assert take_text(lib.ifrt_ClientGetPlatformName(client)) == "cpu"
    lib.ifrt_client_addressable_devices(client, devices)
    assert [lib.ifrt_DeviceGetGlobalDeviceId(device) for device in devices] == [0, 1, 2]
    assert lib.ifrt_client_lookup_addressable_device(client, 2) == devices[2]
    assert lib.ifrt_DeviceToClient(devices[1]) == client

    adopt = raw.ifrt_pjrt_make_client_with_default_kv_store
    assert adopt(client, 0, 1, None, c.byref(error), b"cpu") == client
    assert not adopt(client, 0, 2, None, c.byref(error), b"cpu")
    assert b"2 nodes need a distributed client" in error.value
    with pytest.raises(Failure, match="has been freed"):
        lib.ifrt_client_device_count(client)
    assert not raw.ifrt_make_pjrt_cpu_client(1, 0, 2, None, c.byref(error))
    assert b"no collectives between processes" in error.value


def test_memories(mesh):
    device, count = mesh.devices[2], c.c_int32()
    listed = lib.ifrt_DeviceGetMemories(device, c.byref(count))
    assert lib.ifrt_DeviceGetMemories(device, c.byref(count)) == listed
    memories = c.cast(listed, c.POINTER(c.c_void_p))[: count.value]
    kinds = [lib.ifrt_MemoryGetMemoryKind(memory) for memory in memories]
    names = [take_text(lib.ifrt_MemoryKindToString(kind)) for kind in kinds]
    assert names == ["device", "pinned_host", "unpinned_host", "swap"]
    assert lib.ifrt_DeviceGetDefaultMemory(device) == memories[0]
    assert lib.ifrt_DeviceGetDefaultMemory(mesh.devices[0]) != memories[0]
    assert "pinned" in take_text(lib.ifrt_MemoryToString(memories[1])).lower()
    assert lib.ifrt_memory_kind_from_string(b"device") == kinds[0]
    unnamed = lib.ifrt_memory_kind_with_optional_memory_space()
    assert [lib.ifrt_memory_kind_has_value(kind) for kind in (kinds[0], unnamed)] == [True, False]
    assert [lib.ifrt_MemoryKindsAreEqual(kinds[0], kind) for kind in kinds] == [True, *[False] * 3]

    data = sample((8, 8))
    pinned = mesh.array(data, GRID, memory=b"pinned_host")
    moved = mesh.reshard(pinned, mesh.sharding(GRID))
    assert describe(pinned) == f"HloSharding(memory_kind: pinned_host, hlo_sharding: {GRID})"
    assert describe(split(pinned)[1]) == "SingleDeviceSharding(cpu:1, memory_kind: pinned_host)"
    assert "memory_kind: device" in describe(moved)
    same(read(pinned), data)
    same(read(moved), data)
    same(read(mesh.on_arrays(gspmd(mesh, data.shape, GRID, ROWS), pinned)[0][0]), 2 * data)
    with pytest.raises(Failure, match='no memory of the kind "tape", only .*pinned_host'):
        mesh.shard(data, memory=b"tape")


@pytest.mark.parametrize("shape", [(8, 16), (11, 5), (1, 1), (0, 3)])
@pytest.mark.parametrize("written", SHARDINGS)
def test_split_and_assemble(mesh, written, shape):
    data, devices = sample(shape), [4, 6, 0, 2, 7, 3, 1, 5]
    array = mesh.array(data, written, devices)
    sharding, listed = lib.ifrt_array_to_sharding(array), pointers([None] * 8)
    lib.ifrt_sharding_to_device_list(sharding, listed)
    assert list(listed) == [mesh.devices[id] for id in devices]
    assert text(lib.ifrt_sharding_to_xla_hlo_sharding(sharding)) == written
    assert lib.ifrt_sharding_is_fully_replicated(sharding) == (written == "{replicated}")
    assert not lib.ifrt_sharding_is_single_device_sharding(sharding)

    shards = split(array)
    raw.ifrt_free_array(array)
    for shard, box in zip(shards, boxes(sharding, shape), strict=True):
        same(read(shard), data[box])
        assert lib.ifrt_sharding_is_single_device_sharding(lib.ifrt_array_to_sharding(shard))
    same(read(mesh.assemble(shape, sharding, shards, semantics=2)), data)
    with pytest.raises(Failure, match="donated"):
        read(shards[0])


@pytest.mark.parametrize("dtype", [DTYPES[code] for code in (1, 16, 18, 21)], ids=str)
def test_element_types(mesh, dtype):
    data = (sample((5, 7, 3), int) % 7).astype(dtype)
    assert read(mesh.array(data, "{devices=[2,2,2]<=[8]}")).tobytes() == data.tobytes()


def test_resharding():
    mesh, data = Mesh(), sample((11, 13))
    targets = [(written, range(8)) for written in SHARDINGS]
    targets += [
        (GRID, range(7, -1, -1)),
        ("{devices=[3,1]<=[3]}", [6, 1, 2]),
        ("{replicated}", [5]),
    ]
    for source, target in itertools.product(targets, repeat=2):
        array, sharding = mesh.array(data, *source), mesh.sharding(*target)
        copy = mesh.reshard(array, sharding)
        shards = split(copy)
        for shard, box, id in zip(shards, boxes(sharding, data.shape), target[1], strict=True):
            same(read(shard), data[box])
            assert f"cpu:{id}," in describe(shard)
        same(read(array), data)
        for handle in [array, copy, *shards]:
            raw.ifrt_free_array(handle)
    assert mesh.bytes_in_use() == 0


def test_from_host_shards(mesh):
    data, sharding = sample((5, 2)), "{devices=[2,1,2]<=[4] last_tile_dim_replicate}"

    def make(*places):
        shapes, places = [int64s([3, 2]), int64s([2, 2])], [int64s(each) for each in places]
        return lib.ifrt_make_array_from_host_buffer_shards(
            mesh.handle, pointers([data.ctypes.data, data[3:].ctypes.data]), 2,
            pointers([*map(c.addressof, shapes)]), pointers([*map(c.addressof, places)]),
            int64s([*map(len, places)]), CODES[data.dtype], 2, int64s(data.shape),
            mesh.sharding(sharding, range(4)), 0,
        )  # fmt: skip

    same(read(make([0, 1], [3, 2])), data)
    for places, error in [
        (([0, 1], [2]), "4 devices in this process, and there are 3 shards"),
        (([0, 1], [1, 2]), "shard 1 is given twice"),
        (([0, -1], [2, 3]), "shard -1 .* none of the 4"),
        (([0, 2], [1, 3]), r"shard 1 should be f32\[3,2\], and is f32\[2,2\]"),
    ]:
        with pytest.raises(Failure, match=error):
            make(*places)


def test_an_array_from_a_buffer_is_a_copy(mesh):
    buffer, data = mesh.upload(sample((3,))), np.full(3, 9, np.float32)
    array = lib.ifrt_pjrt_array_create(mesh.handle, buffer)
    lib.CopyToBuffer(mesh.handle, buffer, data.ctypes.data, 0, 12, None)
    future = lib.ifrt_CopyArrayToHostBuffer(array, data.ctypes.data, 0)
    lib.ifrt_future_await(future)
    raw.ifrt_free_future(future)
    same(data, sample((3,)))
    assert lib.ifrt_array_to_client(array) == mesh.handle


def test_bad_placements(mesh):
    data, halves = sample((4,)), mesh.sharding("{devices=[2]<=[2]}", [0, 1])
    for make, error in [
        (lambda: mesh.sharding(GRID, range(4)), "is not for 4 devices"),
        (lambda: mesh.sharding("{devices=[2]0,2}", [0, 1]), "is not for 2 devices"),
        (lambda: mesh.sharding("{replicated}", []), "at least one device"),
        (lambda: mesh.sharding("{{replicated}}"), "does not place an array"),
        (lambda: mesh.array(data, GRID), "for 2 dimensions, and the array has 1"),
        (lambda: boxes(mesh.sharding("{manual}"), [4]), "has no index domains"),
        (lambda: boxes(halves, [-4]), "dimensions is -4"),
        (lambda: read(mesh.array(data, "{manual}")), "each device has values of its own"),
        (lambda: mesh.assemble([8], halves, [mesh.shard(data)] * 2), "shard 1 .* cpu:1, .* cpu:0"),
        (lambda: mesh.assemble([8], halves, [mesh.shard(data), halves]), "shard 1: .* IFRT array"),
        (lambda: Mesh(1).assemble([8], halves, []), "belongs to another client"),
        (lambda: split(mesh.shard(data), semantics=3), "must be 0, 1 or 2"),
    ]:
        with pytest.raises(Failure, match=error):
            make()


def doubling(shape, before, after, attribute="mhlo.sharding"):
    array = f"tensor<{shape[0]}x{shape[1]}xf32>"
    alias = ", tf.aliasing_output = 0 : i32" * (before == after)
    return f"""
    func.func @main(%x: {array} {{{attribute} = {before}{alias}}})
        -> ({array} {{{attribute} = {after}}}) {{
      %y = stablehlo.add %x, %x : {array}
      return %y : {array}
    }}"""


def gspmd(mesh, shape, before, after, **settings):
    program = doubling(shape, f'"{before}"', f'"{after}"')
    return mesh.compile(program, options(partitions=8, **settings))


@pytest.mark.parametrize("shape", [(16, 8), (11, 5)])
@pytest.mark.parametrize("before, after", list(itertools.pairwise([ROWS, *SHARDINGS, ROWS])))
def test_programs_reshard(mesh, shape, before, after):
    data, devices = sample(shape), [4, 6, 0, 2, 7, 3, 1, 5]
    program = gspmd(mesh, shape, before, after, devices=devices)
    assert lib.ifrt_loaded_executable_num_devices(program) == 8
    (result,), future = mesh.on_arrays(program, mesh.array(data, before, devices))
    lib.ifrt_future_await(future)
    assert lib.ifrt_future_is_ready(future)
    same(read(result), 2 * data)
    assert after in describe(result)


def test_shardy_with_an_uneven_result(mesh):
    rows = '#sdy.sharding<@mesh, [{"x"}, {}]>'
    program = 'sdy.mesh @mesh = <["x"=8]>' + doubling((12, 2), rows, rows, "sdy.sharding")
    program, wanted = mesh.compile(program, options(partitions=8, shardy=True)), pointers([None])
    lib.ifrt_loaded_executable_get_parameter_shardings(program, wanted, 1)
    wanted = text(lib.hlo_sharding_from_op_sharding(wanted[0]))
    (result,), _ = mesh.on_arrays(program, mesh.array(sample((12, 2)), wanted))
    same(read(result), 2 * sample((12, 2)))


def test_arguments_are_checked(mesh):
    program, data = gspmd(mesh, (15, 8), GRID, GRID), sample((15, 8))
    for array, error in [
        (mesh.array(sample((16, 8)), GRID), r"should be f32\[15,8\], and is f32\[16,8\]"),
        (mesh.array(data.astype(np.int32), GRID), r"should be f32\[15,8\], and is s32\[15,8\]"),
        (mesh.array(data, "{devices=[2,4]<=[4,2]T(1,0)}"), r"should have the sharding .*T\(1,0\)"),
        (mesh.array(data, GRID, range(7, -1, -1)), "should have the sharding .* on cpu:7, cpu:6"),
        (mesh.shard(data), "should have the sharding"),
        (Mesh().array(data, GRID), "argument 0: it belongs to another client"),
    ]:
        with pytest.raises(Failure, match=error):
            mesh.on_arrays(program, array)
    equivalent = mesh.array(data, "{devices=[2,4]7,6,5,4,3,2,1,0}", range(7, -1, -1))
    same(read(mesh.on_arrays(program, equivalent)[0][0]), 2 * data)


@pytest.mark.parametrize("shape", [(16, 8), (15, 7)])
def test_copies_outlive_a_donation(mesh, shape):
    program, data = gspmd(mesh, shape, GRID, GRID), sample(shape)
    array = mesh.array(data, GRID)
    copy, shards = lib.ifrt_copy_array(array), split(array)
    (result,), _ = mesh.on_arrays(program, array, donate=[0])
    same(read(mesh.on_arrays(program, result, donate=[0])[0][0]), 4 * data)
    same(read(copy), data)
    same(read(shards[0]), data[:8, :2])
    for use in [read, split, lib.ifrt_copy_array, lambda array: mesh.on_arrays(program, array)]:
        with pytest.raises(Failure, match="donated"):
            use(array)


def test_one_device_and_replicas(mesh):
    program = "func.func @main(%x: tensor<i32>) -> tensor<i32> { return %x : tensor<i32> }"
    one = mesh.compile(program, options(devices=[3]))
    (result,), future = mesh.on_arrays(one, mesh.shard(np.int32(7), 3))
    assert (read(result), describe(result)) == (
        7,
        "SingleDeviceSharding(cpu:3, memory_kind: device)",
    )
    # Hosts never free these, so there is one for all executions that are already over.
    raw.ifrt_free_future(future)
    assert mesh.on_arrays(one, result)[1] == future and lib.ifrt_future_is_ready(future)
    with pytest.raises(Failure, match="should be on the device cpu:3, and is on cpu:0"):
        mesh.on_arrays(one, mesh.shard(np.int32(7)))

    shards = [mesh.shard(np.int32(10 + id), id) for id in range(3)]
    array = mesh.assemble([], mesh.sharding("{manual}", range(3)), shards)
    (result,), _ = mesh.on_arrays(mesh.compile(program, options(replicas=3)), array)
    moved = mesh.reshard(result, mesh.sharding("{manual}", [7, 6, 5]))
    assert [read(shard) for shard in split(moved)] == [10, 11, 12]


@pytest.mark.parametrize("partitions", [1, 8])
def test_a_failure_sticks(mesh, partitions):
    program = """func.func @main(%x: tensor<1000000xf32>) -> tensor<1000000xf32> {
      stablehlo.custom_call @xla_always_throw_error() {api_version = 4 : i32,
        has_side_effect = true, mhlo.sharding = "{maximal device=0}",
        backend_config = {message = "no luck"}} : () -> ()
      %y = stablehlo.add %x, %x : tensor<1000000xf32>
      return %y : tensor<1000000xf32> }"""
    program = mesh.compile(program, options(partitions=partitions))
    array = mesh.array(sample((10**6,)), "{replicated}", range(partitions))
    (result,), future = mesh.on_arrays(program, array)
    for touch, handle in [
        (lib.ifrt_future_await, future), (read, result), (read, split(result)[-1]),
        (read, lib.ifrt_copy_array(result)),
    ]:  # fmt: skip
        with pytest.raises(Failure, match="no luck"):
            touch(handle)


def on_two_gpus():
    client = lib.ifrt_make_pjrt_gpu_client(0, 1, None, 0, 0.5, False, b"gpu", None, None)
    mesh, data, halves = Mesh(2, client), sample((512, 64)), "{devices=[2,1]<=[2]}"
    program = doubling(data.shape, f'"{halves}"', '"{devices=[1,2]<=[2]}"')
    array = mesh.reshard(mesh.array(data, halves, [1, 0]), mesh.sharding(halves, [0, 1]))
    (result,), future = mesh.on_arrays(mesh.compile(program, options(partitions=2)), array)
    lib.ifrt_future_await(future)
    same(read(result), 2 * data)
    return take_text(lib.ifrt_ClientGetPlatformName(client))


def test_on_a_stand_in_for_gpus(tmp_path):
    process = Process("ifrt.test_ifrt", **build_stand_ins(tmp_path))
    try:
        assert process("on_two_gpus()") == "cuda"
    finally:
        process.kill()


def test_a_result_of_dynamic_size(mesh):
    x = sample((2, 3), np.int32)
    executable = mesh.compile(CUT)
    for size in 3, 2:
        arguments = [mesh.array(a, "{replicated}", [0]) for a in (x, np.int32(size))]
        (_, cut), _ = mesh.on_arrays(executable, *arguments)
        same(read(cut), x[:, :size])
