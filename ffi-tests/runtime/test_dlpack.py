import ctypes as c
import gc
import sys
import time
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.dlpack import NAMES, Deleter, Versioned, aligned, take
from support.harness import run
from support.library import DTYPES, LIBRARY, ROOT, Client, Failure, download, int64s, lib, raw, same

WHOLE = [dtype for dtype in DTYPES.values() if not dtype.name.endswith(("t2", "t4", "e2m1fn"))]
NUMPY = [dtype for dtype in WHOLE if dtype.type.__module__ == "numpy"]
both_kinds = pytest.mark.parametrize("kind", NAMES)

c.pythonapi.PyCapsule_New.restype = c.py_object

NEGATE = """func.func @main(%x: tensor<64xf32> {tf.aliasing_output = 0 : i32}) -> tensor<64xf32> {
  %y = stablehlo.negate %x : tensor<64xf32>
  return %y : tensor<64xf32>
}"""


class Offer:
    def __init__(self, buffer, kind="Versioned"):
        self.buffer, self.kind = buffer, kind

    def __dlpack__(self, **options):
        tensor = getattr(lib, f"ReactantBufferToDLPack{self.kind}")(self.buffer)
        return c.pythonapi.PyCapsule_New(c.c_void_p(tensor), NAMES[self.kind], None)

    def __dlpack_device__(self):
        return 1, 0


@both_kinds
@pytest.mark.parametrize("dtype", NUMPY, ids=str)
def test_numpy_both_ways(client, dtype, kind):
    for shape in [(), (0,), (2, 0, 3), (5,), (2, 1, 3)]:
        array = np.arange(1, 1 + np.prod(shape)).reshape(shape).astype(dtype)
        same(download(take(client, array, kind)), array)
        same(np.from_dlpack(Offer(client.upload(array), kind)), array)


@pytest.mark.parametrize("dtype", WHOLE, ids=str)
def test_jax_both_ways_without_a_copy(client, dtype):
    values = (2.0 ** np.arange(-2, 4)).reshape(2, 3).astype(dtype)
    with jax.enable_x64():
        array = jnp.array(values)
        buffer = take(client, array, "")
        same(download(buffer), values)
        assert lib.UnsafeBufferPointer(buffer) == array.unsafe_buffer_pointer()

        buffer = client.upload(values)
        array = jax.dlpack.from_dlpack(Offer(buffer, ""))
        assert lib.UnsafeBufferPointer(buffer) == array.unsafe_buffer_pointer()
        raw.PjRtBufferFree(buffer)
        same(np.asarray(array), values)


def test_any_strides(client):
    random = np.random.default_rng(1)
    for _ in range(300):
        array = aligned().reshape(4, 2, 8).transpose(random.permutation(3))
        steps = random.choice([1, 1, 1, 2, -1, -3], 3)
        array = array[tuple(slice(None, None, step) for step in steps)]
        array = np.broadcast_to(array, (random.integers(0, 3), *array.shape))
        same(download(take(client, array)), array)


@both_kinds
@pytest.mark.parametrize("offset, shared", [(0, True), (4, False), (32, False)])
def test_an_import_lives_as_long_as_it_is_shared(client, kind, offset, shared):
    array = aligned(offset)
    buffer, alive = take(client, array, kind), weakref.ref(array)
    array[0] = 7
    del array
    assert (download(buffer)[0], alive() is not None) == ((7, True) if shared else (0, False))
    raw.PjRtBufferFree(buffer)
    assert alive() is None


def test_a_running_program_keeps_an_import(client):
    entered, leave = c.c_bool(), c.c_bool()

    @c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_void_p, c.c_int32)
    def hold(inputs, outputs, backend):
        entered.value = True
        while not leave.value:
            time.sleep(0.001)
        return True

    # The product makes the program large enough to run in the background.
    program = client.compile(f"""func.func @main(%x: tensor<64xf32>) -> tensor<64x64xf32> {{
      stablehlo.custom_call @reactant_julia_callback(%x) {{api_version = 4 : i32,
        has_side_effect = true,
        backend_config = {{callback_ptr = {c.cast(hold, c.c_void_p).value} : i64}}}}
        : (tensor<64xf32>) -> ()
      %rows = stablehlo.broadcast_in_dim %x, dims = [1] : (tensor<64xf32>) -> tensor<64x64xf32>
      %y = stablehlo.dot %rows, %rows : (tensor<64x64xf32>, tensor<64x64xf32>) -> tensor<64x64xf32>
      return %y : tensor<64x64xf32>
    }}""")
    array = aligned()
    buffer, alive = take(client, array), weakref.ref(array)
    del array
    [result], _ = client.execute(program, [buffer])
    while not entered.value:
        time.sleep(0.001)
    raw.PjRtBufferFree(buffer)
    kept, leave.value = alive() is not None, True
    assert kept
    same(download(result)[3], np.arange(64, dtype=np.float32) * 2016)
    while alive():
        time.sleep(0.001)


def test_donation_leaves_shared_memory_alone(client):
    negate, lent = client.compile(NEGATE), aligned()
    own = client.upload(aligned())
    exported = np.from_dlpack(Offer(own))
    for buffer, array in [(take(client, lent), lent), (own, exported)]:
        [result], _ = client.execute(negate, [buffer], donate=[0])
        same(download(result), -aligned())
        same(array, aligned())
        with pytest.raises(Failure, match="donated"):
            lib.ReactantBufferToDLPack(buffer)


@pytest.mark.parametrize("writeable", [True, False])
@pytest.mark.parametrize("way", ["copy", "pointer", "export"])
def test_writes_reach_only_a_writable_lender(client, writeable, way):
    array = aligned()
    array.flags.writeable = writeable
    buffer = take(client, array)
    if way == "copy":
        lib.CopyToBuffer(client.handle, buffer, c.byref(c.c_float(9)), 0, 4, None)
    elif way == "pointer":
        c.c_float.from_address(lib.UnsafeBufferPointer(buffer)).value = 9
    else:
        np.from_dlpack(Offer(buffer))[0] = 9
    assert (list(download(buffer)[:2]), array[0]) == ([9, 1], 9 if writeable else 0)


@both_kinds
def test_an_export_outlives_its_buffer_and_client(kind):
    client = Client()
    buffer = client.upload(np.arange(1 << 20))
    array = np.from_dlpack(Offer(buffer, kind))
    assert array.ctypes.data == lib.UnsafeBufferPointer(buffer)
    raw.PjRtBufferFree(buffer)
    raw.PjRtBufferFree(client.upload(np.zeros(1 << 20)))
    raw.FreeClient(client.handle)
    same(array, np.arange(1 << 20))
    lib.DeviceToClient(client.device)
    del array
    gc.collect()
    with pytest.raises(Failure, match="freed"):
        lib.DeviceToClient(client.device)


def by_hand(array, **changes):
    fields = dict(major=1, device_type=1, ndim=1, code=2, bits=32, lanes=1, shape=int64s([2]))
    return Versioned(**{**fields, "data": array.ctypes.data, **changes})


def test_an_offset_with_no_strides_and_no_deleter(client):
    array = aligned()
    for offset in [8, 64]:
        tensor = by_hand(array, byte_offset=offset, minor=99)
        buffer = lib.ReactantBufferFromDLPackVersioned(c.byref(tensor), client.device)
        same(download(buffer), array[offset // 4 :][:2])
        raw.PjRtBufferFree(buffer)


@pytest.mark.parametrize(
    "changes, message",
    [
        (dict(major=2), "DLPack version 2.0"),
        (dict(lanes=4), "4 lanes"),
        (dict(code=0, bits=4), "code 0, 4 bits"),
        (dict(code=200), "code 200"),
        (dict(device_type=2), r"DLPack device \(2, 0\)"),
        (dict(ndim=-1), "-1 dimensions"),
        (dict(shape=None), "is NULL"),
        (dict(data=None), "is NULL"),
        (dict(shape=int64s([-2])), "negative"),
        (dict(), "handle to a device"),
    ],
)
def test_a_refused_tensor_is_deleted_once(client, changes, message):
    array, deleted = aligned(), []
    tensor = by_hand(array, deleter=Deleter(deleted.append), **changes)
    with pytest.raises(Failure, match=message):
        lib.ReactantBufferFromDLPackVersioned(c.byref(tensor), client.device if changes else None)
    assert deleted == [c.addressof(tensor)]


def test_other_refusals(client):
    with pytest.raises(Failure, match="tensor is NULL"):
        lib.ReactantBufferFromDLPack(None, client.device)
    with pytest.raises(Failure, match=r"s4\[2\] .* 8 bits or more"):
        lib.ReactantBufferToDLPack(client.upload(np.zeros(2, DTYPES[21])))


def test_example():
    done = run(sys.executable, ROOT / "examples/add.py", LIBRARY)
    assert (done.stdout, done.stderr) == ("11 22 33\n", "")
