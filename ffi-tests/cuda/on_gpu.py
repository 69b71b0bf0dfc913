"""Tests for a CUDA client: `make test-cuda` runs them on a GPU, and `make test` on stand-ins."""

import ctypes as c

import numpy as np
import pytest
from support.buffer_cases import test_parts, test_round_trip  # noqa: F401
from support.dlpack import Versioned, aligned, take
from support.embed import Runtime, unary
from support.gpu import calling, gpu_client
from support.library import Failure, download, lib, raw, struct, take_text
from support.lowering import LOWERING, lower_and_run, matrices, one_operation, tensor
from support.mlir_host import Mlir

X = np.arange(4096, dtype=np.float32)
CALLBACK = c.CFUNCTYPE(c.c_bool, c.POINTER(c.c_void_p), c.POINTER(c.c_void_p), c.c_int32)
cuda = c.CDLL("libcuda.so.1")
cuda.cuMemcpyAsync.argtypes = [c.c_void_p, c.c_void_p, c.c_size_t, c.c_void_p]


@pytest.fixture(scope="module")
def client():
    client = gpu_client()
    yield client
    raw.FreeClient(client.handle)


def address(function):
    return c.cast(function, c.c_void_p).value


def test_a_program(client):
    assert take_text(lib.ClientGetPlatformName(client.handle)) == "cuda"
    a = np.random.default_rng(0).integers(-3, 3, (256, 256)).astype(np.float32)
    program = """func.func @main(%a: tensor<256x256xf32>) -> tensor<256x256xf32> {
      %0 = stablehlo.dot %a, %a : (tensor<256x256xf32>, tensor<256x256xf32>) -> tensor<256x256xf32>
      %1 = stablehlo.sine %0 : tensor<256x256xf32>
      return %1 : tensor<256x256xf32>
    }"""
    np.testing.assert_allclose(client.run(program, a)[0], np.sin(a @ a), atol=1e-4)


def test_a_callback_gets_ready_operands_and_may_use_any_stream(client):
    seen, answer, backends = np.zeros_like(X), -X, []

    @CALLBACK
    def callback(inputs, outputs, backend):
        backends.append(backend)
        stream, non_blocking = c.c_void_p(), 1
        return not (
            cuda.cuStreamCreate(c.byref(stream), non_blocking)
            or cuda.cuMemcpyAsync(seen.ctypes.data, inputs[0], X.nbytes, stream)
            or cuda.cuStreamSynchronize(stream)
            or cuda.cuMemcpyAsync(outputs[0], answer.ctypes.data, X.nbytes, stream)
        )

    program = calling("reactant_julia_callback", f"callback_ptr = {address(callback)} : i64")
    np.testing.assert_array_equal(client.run(program, X)[0], answer)
    np.testing.assert_array_equal(seen, 2 * X)
    assert backends == [2]


def test_a_callback_that_fails(client):
    callback = CALLBACK(lambda *_: False)
    with pytest.raises(Failure, match="reactant_julia_callback.*returned false"):
        client.run(
            calling("reactant_julia_callback", f"callback_ptr = {address(callback)} : i64"), X
        )


def test_a_plain_handler_gets_the_stream(client):
    call_type, array_type = struct("ReactantCall"), struct("ReactantArray")

    @c.CFUNCTYPE(c.c_bool, c.POINTER(call_type), c.c_void_p)
    def copy(call, _):
        to, source = (array_type.from_address(a).data for a in (call[0].outputs, call[0].inputs))
        return not cuda.cuMemcpyAsync(to, source, X.nbytes, call[0].stream)

    lib.ReactantRegisterHandler(b"copy", b"CUDA", address(copy), None)
    np.testing.assert_array_equal(client.run(calling("copy", ""), X)[0], 2 * X)


def test_throwing(client):
    program = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %zero = stablehlo.constant dense<0.0> : tensor<f32>
      %bad = stablehlo.compare LT, %x, %zero : (tensor<f32>, tensor<f32>) -> tensor<i1>
      stablehlo.custom_call @xla_throw_error(%bad) {api_version = 4 : i32, has_side_effect = true,
        backend_config = {message = "it is negative"}} : (tensor<i1>) -> ()
      return %x : tensor<f32>
    }"""
    assert client.run(program, np.float32(1)) == [1]
    with pytest.raises(Failure, match="it is negative"):
        client.run(program, np.float32(-1))
    with pytest.raises(Failure, match="as planned"):
        client.run(calling("xla_always_throw_error", 'message = "as planned"'), X)
    assert client.run(program, np.float32(2)) == [2]


def test_a_write_is_in_place_and_follows_programs_and_copies(client):
    size = 1 << 22
    double = client.compile(
        f"""func.func @main(%x: tensor<{size}xf32>) -> tensor<{size}xf32> {{
          %y = stablehlo.add %x, %x : tensor<{size}xf32>
          return %y : tensor<{size}xf32>
        }}"""
    )
    buffer, nine = client.upload(np.ones(size, np.float32)), np.array([9], np.float32)
    place = lib.UnsafeBufferPointer(buffer)
    (doubled,), _ = client.execute(double, [buffer])
    copy = lib.CopyBufferToDevice(buffer, client.device)
    lib.CopyToBuffer(client.handle, buffer, nine.ctypes.data, 4 * (size - 1), 4, None)
    assert [list(download(b)[-2:]) for b in (buffer, doubled, copy)] == [[1, 9], [2, 2], [1, 1]]
    assert lib.UnsafeBufferPointer(buffer) == place != lib.UnsafeBufferPointer(copy)


@pytest.mark.parametrize("element", ["f32", "complex<f64>"])
def test_a_factorization_that_reactant_lowers_for_cuda(client, element):
    a, ty = matrices((2, 4, 4), element), tensor((2, 4, 4), element)
    results = [ty, "tensor<2x4xi32>", "tensor<2x4xi32>", "tensor<2xi32>"]
    text, pipeline = (
        one_operation("enzymexla.linalg.lu", ty, results),
        LOWERING.replace("cpu", "cuda"),
    )
    factors, _, order, _ = lower_and_run(Mlir(), client, text, a, pipeline=pipeline)
    product = (np.tril(factors, -1) + np.eye(4)) @ np.triu(factors)
    np.testing.assert_allclose(product, np.take_along_axis(a, order[..., None] - 1, 1), atol=1e-5)


def test_the_queries_agree(client):
    properties = struct("DeviceProperties")()
    lib.ReactantCudaDeviceGetProperties(c.byref(properties), 0)
    assert properties.major == lib.ReactantCudaDeviceGetComputeCapalilityMajor() > 0
    assert properties.minor == lib.ReactantCudaDeviceGetComputeCapalilityMinor()
    assert properties.warpSize == lib.ReactantCudaDeviceGetWarpSizeInThreads() > 0
    assert lib.ReactantCudaDriverGetVersion() >= 13000

    ptx = b".version 8.0\n.target sm_75\n.address_size 64\n.visible .entry idle() { ret; }"
    outputs = [c.c_int32(-1) for _ in range(3)]
    lib.ReactantCudaGetRegsSpillsMaxThreadsFromBinary(ptx, b"idle", *map(c.byref, outputs))
    assert min(output.value for output in outputs) >= 0


def test_dlpack(client):
    buffer = take(client, aligned())
    tensor = lib.ReactantBufferToDLPackVersioned(buffer)
    described = Versioned.from_address(tensor)
    assert (described.device_type, described.device_id) == (2, 0)
    shared = lib.ReactantBufferFromDLPackVersioned(tensor, client.device)
    assert lib.UnsafeBufferPointer(shared) == lib.UnsafeBufferPointer(buffer)
    raw.PjRtBufferFree(buffer)
    np.testing.assert_array_equal(download(shared), aligned())


def test_the_embedded_runtime():
    runtime = Runtime(b"xla-gpu")
    pointer = runtime.put([1, 2, 3])
    runtime.run(unary("3xf32"), pointer)
    runtime.run(unary("2xf32"), pointer + 4)
    assert runtime.get(pointer, 3) == [2, 8, 12]
    raw.reactantXLADeInit(runtime.slot)
