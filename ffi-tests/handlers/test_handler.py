"""Custom calls: the built-in handlers, and both ways for a host to add its own."""

import ctypes as c
import threading

import jax
import numpy as np
import pytest
from support.exported import lower, run_lowered
from support.harness import OLD_PLUGIN, build, isolated
from support.library import Client, Failure, download, lib, raw
from support.programs import calling

INVALID_ARGUMENT, ALREADY_EXISTS, OUT_OF_RANGE, UNIMPLEMENTED = 3, 6, 11, 12
X = np.float32([1, 2, 3])

Callback = c.CFUNCTYPE(c.c_bool, c.POINTER(c.c_void_p), c.POINTER(c.c_void_p), c.c_int32)
Plain = c.CFUNCTYPE(c.c_bool, c.c_void_p, c.c_void_p)
SUCCEED = Plain(lambda call, user_data: True)


def calling_back(function, ty="3xf32"):
    address = c.cast(function, c.c_void_p).value or 0
    return calling("reactant_julia_callback", f"callback_ptr = {address} : i64", ty)


def throwing(message, ty="i1"):
    return f"""func.func @main(%x: tensor<{ty}>) -> tensor<{ty}> {{
      stablehlo.custom_call @xla_throw_error(%x) {{api_version = 4 : i32, has_side_effect = true,
        backend_config = {{message = "{message}"}}}} : (tensor<{ty}>) -> ()
      return %x : tensor<{ty}>
    }}"""


@pytest.fixture(scope="module")
def ffi_path(tmp_path_factory):
    # An -I folder goes ahead of the plugin's older headers, which are a system folder.
    flags = ["-shared", "-fPIC", "-O0", "-w", f"-I{jax.ffi.include_dir()}"]
    return build("handlers/ffi_handlers.cc", tmp_path_factory.mktemp("ffi"), *flags, link=False)


@pytest.fixture(scope="module")
def ffi(ffi_path):
    library = c.CDLL(ffi_path)
    for name in "Scale", "CopyLater", "Raise":
        lib.ReactantRegisterFfiHandler(name.encode(), b"Host", library[name])
    return library


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    return c.CDLL(build("handlers/plain_handlers.c", folder, "-shared", "-fPIC", link=False))


def test_a_callback_reads_and_writes_its_buffers(client):
    @Callback
    def times_ten(inputs, outputs, backend):
        x, y = (
            np.ctypeslib.as_array((c.c_float * 3).from_address(p[0])) for p in (inputs, outputs)
        )
        y[:] = 10 * x + backend
        return True

    assert client.run(calling_back(times_ten), X)[0].tolist() == [11, 21, 31]


def test_a_callback_that_returns_false_is_named(client):
    refuse = Callback(lambda *_: False)
    address = c.cast(refuse, c.c_void_p).value
    with pytest.raises(Failure, match=f"reactant_julia_callback.*{address:#x} returned false"):
        client.run(calling_back(refuse), X)


def test_throw_error_fails_only_on_true_and_verbatim(client):
    executable = client.compile(throwing(r"100%s of {it} \22failed\22: é"))
    for _ in range(2):
        assert client.call(executable, False) == [False]
        with pytest.raises(Failure) as failure:
            client.call(executable, True)
        assert str(failure.value).endswith('100%s of {it} "failed": é')


@pytest.mark.parametrize(
    "program, argument, message",
    [
        (calling("xla_always_throw_error", 'message = "never mind"'), X, "never mind"),
        (calling("xla_always_throw_error"), X, "needs the string attribute `message`"),
        (calling("reactant_julia_callback"), X, "needs the integer attribute `callback_ptr`"),
        (calling_back(None), X, "callback_ptr is NULL"),
        (throwing("no", "3xf32"), X, "needs a scalar i1"),
        (throwing("no", "0xi1"), np.zeros(0, bool), "needs a scalar i1"),
        (calling("nobody_has_this"), X, "nobody_has_this"),
    ],
    ids=range(7),
)
def test_a_built_in_handler_fails_with_the_reason(client, program, argument, message):
    with pytest.raises(Failure, match=message):
        client.run(program, argument)


@isolated(REACTANT_CPU_PLUGIN=OLD_PLUGIN)
def test_a_handler_of_a_newer_ffi_version_works(ffi_path):
    ffi = c.CDLL(ffi_path)
    assert ffi.ffi_minor_version() == 6
    lib.ReactantRegisterFfiHandler(b"Scale", b"Host", ffi.Scale)
    assert Client().run(calling("Scale", "factor = 2.0 : f32"), X)[0].tolist() == [2, 4, 6]


def test_a_handler_that_jax_calls_works(client, ffi):
    scale = jax.ffi.ffi_call("Scale", jax.ShapeDtypeStruct(X.shape, X.dtype))
    [y] = run_lowered(client, lambda x: scale(x + 1, factor=np.float32(2)) + 1, X)
    assert y.tolist() == [5, 7, 9]


def test_an_ffi_handler_can_finish_on_the_thread_pool(client, ffi):
    assert client.run(calling("CopyLater"), X)[0].tolist() == X.tolist()


def test_an_ffi_handlers_errors_reach_the_host(client, ffi):
    with pytest.raises(Failure, match="the factor is zero") as failure:
        client.run(calling("Scale", "factor = 0.0 : f32"), X)
    assert failure.value.code == OUT_OF_RANGE
    with pytest.raises(Failure, match="expected F32 but got S32"):
        client.run(calling("Scale", "factor = 1.0 : f32", "3xi32"), np.int32(X))


@isolated()
def test_registration_before_and_after_the_client(ffi_path):
    scale = c.CDLL(ffi_path).Scale
    lib.ReactantRegisterFfiHandler(b"before", b"cpu", scale)
    first = Client()
    with pytest.raises(Failure, match="after"):
        first.run(calling("after", "factor = 2.0 : f32"), X)
    lib.ReactantRegisterFfiHandler(b"after", b"Host", scale)
    for client in first, Client():
        for name in "before", "after":
            assert client.run(calling(name, "factor = 2.0 : f32"), X)[0].tolist() == [2, 4, 6]


def test_a_cxx_exception_of_any_type_is_an_error(client, ffi):
    lib.ReactantRegisterHandler(b"raise_from_plain", b"cpu", ffi.raise_from_plain, None)
    for program, message in [
        (calling("Raise", 'kind = "standard"'), "out of cheese"),
        (calling("Raise", 'kind = "literal"'), "Raise.*not a std::exception"),
        (calling("Raise", 'kind = "integer"'), "Raise.*not a std::exception"),
        (calling("raise_from_plain"), "raise_from_plain.*exception: plain"),
        (calling_back(ffi.raise_from_callback), "reactant_julia_callback.*not a std::exception"),
    ]:
        with pytest.raises(Failure, match=message):
            client.run(program, X)
    assert client.run(calling("Scale", "factor = 3.0 : f32"), X)[0].tolist() == [3, 6, 9]


SHIFTS = {"shift_up": c.c_float(10), "shift_down": c.c_float(-1)}


def test_each_registration_has_its_own_user_data(client, plain):
    for name, amount in SHIFTS.items():
        lib.ReactantRegisterHandler(name.encode(), b"cpu", plain.shift, c.byref(amount))
    assert client.run(calling("shift_up"), X)[0].tolist() == [11, 12, 13]
    assert client.run(calling("shift_down"), X)[0].tolist() == [0, 1, 2]
    with pytest.raises(Failure, match='"shift_up": expected a vector, got rank 2$'):
        client.run(calling("shift_up", ty="1x3xf32"), X[None])


DESCRIPTION = c.create_string_buffer(1000)


def test_a_plain_handler_sees_types_shapes_and_attributes(client, plain):
    lib.ReactantRegisterHandler(b"describe", b"cpu", plain.describe, DESCRIPTION)
    program = """func.func @main(%a: tensor<2x3xbf16>, %b: tensor<i64>) -> tensor<0xi1> {
      %r:2 = stablehlo.custom_call @describe(%a, %b) {api_version = 4 : i32, has_side_effect = true,
        backend_config = {flag = true, list = array<i32: 4, 5>, name = "é", outer = {x = 0.5 : f64}}
      } : (tensor<2x3xbf16>, tensor<i64>) -> (tensor<4xcomplex<f32>>, tensor<0xi1>)
      return %r#1 : tensor<0xi1>
    }"""
    executable = client.compile(program)
    arguments = [client.upload(np.zeros((2, 3), "bfloat16")), client.upload(np.int64(1))]
    lib.FutureAwait(client.execute(executable, arguments)[1][0])
    assert DESCRIPTION.value.decode().splitlines() == [
        "input 16 2 3", "input 5", "output 15 4", "output 1 0",
        "flag 1 1: 1", "list 4 2: 4 5", "name 0 2: é", "outer.x 12 1: 0.5",
    ]  # fmt: skip


def test_a_failure_message_may_fill_its_room(client, plain):
    lib.ReactantRegisterHandler(b"fail_at_length", b"cpu", plain.fail_at_length, None)
    with pytest.raises(Failure, match=": x{1023}$"):
        client.run(calling("fail_at_length"), X)


def test_a_name_keeps_its_first_handler(client, ffi):
    assert raw.ReactantRegisterFfiHandler(b"Scale", b"cpu", ffi.Scale) == 0
    for name in b"Scale", b"xla_throw_error":
        assert raw.ReactantRegisterFfiHandler(name, b"Host", ffi.Raise) == ALREADY_EXISTS
        assert name in c.string_at(raw.ReactantLastError())
    assert client.run(calling("Scale", "factor = 4.0 : f32"), X)[0].tolist() == [4, 8, 12]


def test_a_handler_for_another_platform_is_explained(client):
    lib.ReactantRegisterHandler(b"elsewhere", b"CUDA", SUCCEED, None)
    with pytest.raises(Failure, match='"elsewhere" is registered for the platform "cuda"'):
        client.run(calling("elsewhere"), X)


def test_a_call_of_the_untyped_kind_is_explained(client):
    program = calling("xla_always_throw_error")
    with pytest.raises(Failure, match="xla_always_throw_error.*api_version = 4"):
        client.run(program.replace("{api_version = 4 : i32, backend_config = {}}", ""), X)


@pytest.mark.parametrize(
    "arguments",
    [(None, b"cpu", SUCCEED), (b"", b"cpu", SUCCEED), (b"$x", b"cpu", SUCCEED),
     (b"x", None, SUCCEED), (b"x", b"cpu", None)],
)  # fmt: skip
def test_a_bad_registration_is_refused(arguments):
    assert raw.ReactantRegisterHandler(*arguments, None) == INVALID_ARGUMENT
    assert raw.ReactantRegisterFfiHandler(*arguments) == INVALID_ARGUMENT


@isolated()
def test_the_last_handler_within_the_limit_works():
    seen = []
    record = Plain(lambda call, user_data: seen.append(user_data) or True)
    client = Client()
    with pytest.raises(Failure, match="the limit is 1024"):
        for index in range(1, 1025):
            lib.ReactantRegisterHandler(b"h%d" % index, b"cpu", record, index)
    client.run(calling(f"h{index - 1}"), X)
    assert seen == [index - 1] and seen == [1024 - 130]


def test_a_failure_sticks_to_futures_and_results(client):
    released, x = threading.Event(), np.zeros((400, 400), "f")
    fail_later = Callback(lambda *_: released.wait(20) and False)
    call = jax.ffi.ffi_call("reactant_julia_callback", jax.ShapeDtypeStruct(x.shape, x.dtype))
    address = np.int64(c.cast(fail_later, c.c_void_p).value)
    # The product makes the program too large to run before the call returns.
    failing = client.compile(lower(lambda x: call(x @ x, callback_ptr=address), x))
    square = client.compile(lower(lambda x: x @ x, x))
    argument = client.upload(x)
    [result], [future] = client.execute(failing, [argument])
    [derived], [derived_future] = client.execute(square, [result])
    assert not lib.FutureIsReady(future)
    released.set()
    for touch, handle in 2 * [
        (lib.FutureAwait, future), (download, result), (lib.UnsafeBufferPointer, result),
        (lib.FutureAwait, derived_future), (download, derived),
    ]:  # fmt: skip
        with pytest.raises(Failure, match="returned false"):
            touch(handle)
    assert lib.FutureIsReady(future)
    assert not download(argument).any()
