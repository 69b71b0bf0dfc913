import ctypes as c
import threading

import numpy as np
import pytest
from support.harness import isolated
from support.library import Client, Failure, download, lib, pointers, raw, take_text

X = np.arange(6, dtype=np.float32).reshape(2, 3)
SPIN = """
func.func @main(%x: tensor<i64> {tf.aliasing_output = 0 : i32}, %n: tensor<i64>) -> tensor<i64> {
  %zero = stablehlo.constant dense<0> : tensor<i64>
  %r:2 = stablehlo.while(%i = %zero, %a = %x) : tensor<i64>, tensor<i64>
  cond {
    %more = stablehlo.compare LT, %i, %n : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %one = stablehlo.constant dense<1> : tensor<i64>
    %next = stablehlo.add %i, %one : tensor<i64>
    %b = stablehlo.custom_call @reactant_julia_callback(%a) {api_version = 4 : i32,
      backend_config = {callback_ptr = ADDRESS : i64}} : (tensor<i64>) -> tensor<i64>
    stablehlo.return %next, %b : tensor<i64>, tensor<i64>
  }
  return %r#1 : tensor<i64>
}"""


def binary(op, tensor="2x3xf32", first="", second="", result=""):
    return f"""func.func @main(%x: tensor<{tensor}> {first}, %y: tensor<{tensor}> {second})
      -> (tensor<{tensor}> {result}) {{
      %z = stablehlo.{op} %x, %y : tensor<{tensor}>
      return %z : tensor<{tensor}> }}"""


ALIASED = "{tf.aliasing_output = 0 : i32}"


class Held:
    """A loop that adds one in a callback, which waits until `release` is set."""

    def __init__(self, client):
        self.release = threading.Event()

        @c.CFUNCTYPE(c.c_bool, c.POINTER(c.c_void_p), c.POINTER(c.c_void_p), c.c_int32)
        def add_one(inputs, outputs, _):
            c.c_int64.from_address(outputs[0]).value = c.c_int64.from_address(inputs[0]).value + 1
            return self.release.wait(60)

        self.callback = add_one
        address = c.cast(add_one, c.c_void_p).value
        self.executable = client.compile(SPIN.replace("ADDRESS", str(address)))


def test_signature(client):
    executable = client.compile("""
      func.func @main(%x: tensor<2x3xbf16>, %unused: tensor<i1>) -> (tensor<3x2xbf16>, tensor<0xi4>) {
        %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xbf16>) -> tensor<3x2xbf16>
        %e = stablehlo.constant dense<> : tensor<0xi4>
        return %t, %e : tensor<3x2xbf16>, tensor<0xi4> }""")

    def shapes(kind):
        count = getattr(lib, f"ReactantExecutableNum{kind}s")(executable)
        get = getattr(lib, f"ReactantExecutableGet{kind}Shape")
        found = [get(executable, index) for index in range(count)]
        return [
            (s.element_type, c.cast(s.dims, c.POINTER(c.c_int64))[: s.rank], s.bytes) for s in found
        ]

    assert shapes("Parameter") == [(16, [2, 3], 12), (1, [], 1)]
    assert shapes("Result") == [(16, [3, 2], 12), (21, [0], 0)]
    assert lib.PjRtLoadedExecutableGetClient(executable) == client.handle
    with pytest.raises(Failure, match="has 2 results, and index is 2"):
        lib.ReactantExecutableGetResultShape(executable, 2)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ([X], "takes 2 arguments, and got 1"),
        ([X, X, X], "takes 2 arguments, and got 3"),
        ([X, X.astype(np.int32)], r"argument 1 should be f32\[2,3\], and is s32\[2,3\]"),
        ([X.T, X], r"argument 0 should be f32\[2,3\], and is f32\[3,2\]"),
    ],
)
def test_arguments_are_checked(client, arguments, message):
    with pytest.raises(Failure, match=message) as failure:
        client.run(binary("add"), *arguments)
    assert failure.value.code == 3


@pytest.mark.parametrize("count", [0, 2, -1])
def test_the_result_count_is_checked(client, count):
    executable, x, results = client.compile(binary("add")), client.upload(X), pointers([None] * 2)
    with pytest.raises(Failure, match=f"num_results is {count}"):
        lib.XLAExecuteSharded(
            executable, 2, pointers([x, x]), client.device, None, count, results, None, None
        )
    assert list(results) == [None, None]


@isolated(XLA_FLAGS="--xla_force_host_platform_device_count=2")
def test_devices_are_checked():
    client, other = Client(), Client()
    executable, x = client.compile(binary("add")), client.upload(X)
    second = lib.ClientGetDevice(client.handle, 1)
    with pytest.raises(Failure, match="argument 1 should be on the device cpu:0, and is on cpu:1"):
        client.execute(executable, [x, client.upload(X, second)])
    with pytest.raises(Failure, match="argument 0 .* of another client"):
        client.execute(executable, [other.upload(X), x])
    client.device = second
    with pytest.raises(Failure, match="compiled for the device cpu:0, and cannot run on cpu:1"):
        client.execute(executable, [x, x])


@pytest.mark.parametrize("size", [6, 1 << 20])
def test_donation_reuses_the_memory(client, size):
    array = np.arange(size, dtype=np.float32)
    executable = client.compile(binary("add", f"{size}xf32", ALIASED))
    x, y = client.upload(array), client.upload(array)
    address = lib.UnsafeBufferPointer(x)

    (kept,), _ = client.execute(executable, [x, y], donate=[1])
    assert lib.UnsafeBufferPointer(kept) != address
    (result,), _ = client.execute(executable, [x, y], donate=[0, 1])
    assert lib.UnsafeBufferPointer(result) == address
    for buffer, expected in [(kept, 2 * array), (result, 2 * array), (y, array)]:
        np.testing.assert_array_equal(download(buffer), expected)
    for use in (download, lib.UnsafeBufferPointer, lambda x: client.execute(executable, [y, x])):
        with pytest.raises(Failure, match="donated"):
            use(x)


def test_a_donated_buffer_may_be_passed_twice(client):
    x = client.upload(X)
    (result,), _ = client.execute(client.compile(binary("add", first=ALIASED)), [x, x], donate=[0])
    np.testing.assert_array_equal(download(result), 2 * X)


def test_a_refused_call_donates_nothing(client):
    executable, x, y = (
        client.compile(binary("add", first=ALIASED)),
        client.upload(X),
        client.upload(X),
    )
    client.execute(executable, [y, x], donate=[0])
    with pytest.raises(Failure, match="argument 1.*donated"):
        client.execute(executable, [x, y], donate=[0])
    np.testing.assert_array_equal(download(x), X)


def test_execution_is_asynchronous(client):
    held = Held(client)
    x, n = client.upload(np.int64(40)), client.upload(np.int64(2))
    (result,), (future,) = client.execute(held.executable, [x, n], donate=[0])
    for buffer in (x, n):
        raw.PjRtBufferFree(buffer)
    raw.ExecutableFree(held.executable)
    assert not lib.FutureIsReady(future) and not lib.ReactantFutureAwaitFor(future, 0.01)
    held.release.set()
    assert lib.ReactantFutureAwaitFor(future, float("inf")) and lib.FutureIsReady(future)
    assert download(result) == 42


def test_a_synchronous_client_waits():
    client = Client(lib.MakeCPUClient(0, 0))
    held = Held(client)
    threading.Timer(0.05, held.release.set).start()
    _, (future,) = client.execute(held.executable, [client.upload(np.int64(1))] * 2)
    assert lib.FutureIsReady(future)


@pytest.mark.parametrize("layouts", [(1, 0, 0), (0, 0, 1), (1, 1, 1)])
def test_layouts_do_not_show(client, layouts):
    modes = ['{mhlo.layout_mode = "{0,1}"}' if column_major else "" for column_major in layouts]
    executable, x = client.compile(binary("add", "2x3xf32", *modes)), client.upload(X)
    (once,), _ = client.execute(executable, [x, x])
    (twice,), _ = client.execute(executable, [x, once])
    np.testing.assert_array_equal(download(twice), 3 * X)
    np.testing.assert_array_equal(
        np.frombuffer(c.string_at(lib.UnsafeBufferPointer(twice), 24), "f4"), 3 * X.ravel()
    )


@pytest.mark.parametrize("op", ["maximum", "minimum"])
def test_nan_is_kept(client, op):
    x = np.array([np.nan, 1, 2] * 20, np.float32)
    (result,) = client.run(binary(op, "60xf32"), x, x[::-1])
    np.testing.assert_array_equal(result, [np.nan, 1, np.nan] * 20)
    reduce = f"""func.func @main(%x: tensor<60xf32>, %first: tensor<f32>) -> tensor<f32> {{
      %m = stablehlo.reduce(%x init: %first) applies stablehlo.{op} across dimensions = [0]
        : (tensor<60xf32>, tensor<f32>) -> tensor<f32>
      return %m : tensor<f32> }}"""
    assert np.isnan(client.run(reduce, x, np.float32(0))[0])


def test_a_program_without_results_reports_its_failure(client):
    program = """func.func @main(%x: tensor<9999xf32>) {
      %y = stablehlo.multiply %x, %x : tensor<9999xf32>
      stablehlo.custom_call @xla_always_throw_error(%y) {api_version = 4 : i32,
        has_side_effect = true, backend_config = {message = "no good"}} : (tensor<9999xf32>) -> ()
      return }"""
    with pytest.raises(Failure, match="no good"):
        client.run(program, np.ones(9999, np.float32))


def test_tokens(client):
    executable = client.compile("""
      func.func @main(%t: !stablehlo.token, %x: tensor<f32>) -> (!stablehlo.token, tensor<f32>) {
        return %t, %x : !stablehlo.token, tensor<f32> }""")
    results = [client.upload(np.zeros(0, bool)), client.upload(np.float32(3))]
    for _ in range(2):
        results, _ = client.execute(executable, results)
    assert lib.BufferPrimitiveType(results[0]) == 17 and download(results[1]) == 3


@pytest.mark.parametrize(
    "program, message",
    [
        ("", "the program is empty"),
        ("func.func @main() { nonsense }", "nonsense"),
        ("func.func @other() { return }", "main"),
        (
            """func.func @main(%x: tensor<f32>) -> tuple<tuple<tensor<f32>>> {
              %t = stablehlo.tuple %x : tuple<tensor<f32>>
              %u = stablehlo.tuple %t : tuple<tuple<tensor<f32>>>
              return %u : tuple<tuple<tensor<f32>>> }""",
            "must be passed array shapes",
        ),
        (binary("add", "?xf32"), "has symbolic sizes"),
    ],
)
def test_bad_programs(client, program, message):
    with pytest.raises(Failure, match=message):
        client.compile(program)


def test_objects_outlive_their_client():
    client = Client()
    executable, x = client.compile(binary("add")), client.upload(X)
    raw.FreeClient(client.handle)
    (result,), _ = client.execute(executable, [x, x])
    np.testing.assert_array_equal(download(result), 2 * X)
    assert take_text(lib.DeviceGetKind(client.device)) == "cpu"
    with pytest.raises(Failure, match="has been freed"):
        lib.ClientNumDevices(client.handle)
