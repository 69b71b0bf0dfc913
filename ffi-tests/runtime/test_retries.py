"""What the library does a second time after a failure, and what it must not."""

import ctypes as c
import resource

import jax
import numpy as np
import pytest
from support.embed import Runtime
from support.faults import build_fake, wrapping
from support.harness import CPU_PLUGIN, OLD_PLUGIN, build, isolated
from support.library import Client, Failure, download, lib, raw
from support.mesh import Mesh, options, read
from support.processes import mapped_and_resident
from support.programs import calling

X = np.float32([1, 2, 3])

RESOURCE_EXHAUSTED = 8
Collector = c.CFUNCTYPE(None, c.c_bool, c.c_void_p)


def table(plugin):
    return c.c_void_p(lib.LoadPjrtPlugin(b"cpu", bytes(plugin), None))


@pytest.fixture(scope="module")
def handler(tmp_path_factory):
    flags = ["-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
    return build(
        "runtime/counting_handler.c", tmp_path_factory.mktemp("handler"), *flags, link=False
    )


def on_buffers(mesh, program):
    mesh.run(program, X)


def on_arrays(mesh, program):
    read(mesh.on_arrays(mesh.compile(program), mesh.shard(X))[0][0])


def embedded(_, program):
    runtime = Runtime()
    runtime.run(program, runtime.put(X))


def on_two_devices(mesh, program):
    buffers = [mesh.upload(X, device) for device in mesh.devices]
    download(mesh.on_buffers(mesh.compile(program, options(replicas=2)), buffers)[0][0])


@isolated()
def test_a_handler_that_runs_out_of_memory_is_called_once(handler):
    handler, mesh, collector = c.CDLL(handler), Mesh(2), Collector(lambda *_: None)
    calls = c.c_int.in_dll(handler, "calls")
    c.c_int.in_dll(handler, "code").value = RESOURCE_EXHAUSTED
    lib.ReactantCollectorSet(collector, None)
    lib.ReactantRegisterFfiHandler(b"ours", b"cpu", handler.count)
    assert handler.register_directly(table(CPU_PLUGIN), b"direct") & 1
    for name in "ours", "direct":
        for path in on_buffers, on_arrays, embedded, on_two_devices:
            calls.value = 0
            with pytest.raises(Failure, match="the handler has no room"):
                path(mesh, calling(name))
            assert calls.value in ([1, 2] if path is on_two_devices else [1]), (name, path)


@isolated()
def test_a_failed_run_leaves_no_half_written_argument(handler):
    handler, client = c.CDLL(handler), Client()
    c.c_int.in_dll(handler, "code").value = RESOURCE_EXHAUSTED
    lib.ReactantRegisterFfiHandler(b"ours", b"cpu", handler.count)
    program = calling("ours").replace("f32>)", "f32> {tf.aliasing_output = 0 : i32})", 1)
    executable, argument = client.compile(program), client.upload(X)
    with pytest.raises(Failure, match="the handler has no room"):
        download(client.execute(executable, [argument], donate=[0])[0][0])
    with pytest.raises(Failure, match="donated"):
        download(argument)


@isolated(REACTANT_MEMORY_POOL=0)
def test_a_launch_that_finds_no_memory_is_repeated_after_a_collection(handler):
    handler, client, size = c.CDLL(handler), Client(), 200 << 20
    lib.ReactantRegisterFfiHandler(b"ours", b"cpu", handler.count)
    head, _, tail = calling("ours").partition("->")
    tail = tail.replace("3xf32", f"{size // 4}xf32").replace(f"(tensor<{size // 4}", "(tensor<3")
    executable, argument = client.compile(f"{head}->{tail}"), client.upload(X)
    garbage = lib.UninitPJRTBuffer(client.handle, client.device, 6, 1, c.byref(c.c_uint64(size)))
    collector = Collector(lambda *_: raw.PjRtBufferFree(garbage))
    lib.ReactantCollectorSet(collector, None)
    mapped, _ = mapped_and_resident()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + size // 2, resource.RLIM_INFINITY))
    [result], _ = client.execute(executable, [argument])
    assert c.c_float.from_address(lib.UnsafeBufferPointer(result)).value == 7
    assert c.c_int.in_dll(handler, "calls").value == 1


@isolated(REACTANT_CACHE_MB=0)
def test_a_failed_compile_is_never_repeated_in_the_host(handler, tmp_path):
    client = wrapping(build_fake(tmp_path, name="built.so"), tmp_path, "host-abort@compile")
    assert c.CDLL(handler).register_directly(table(OLD_PLUGIN), b"direct") & 1
    assert client.run(calling("direct"), X)[0][0] == 7
    for program, message in [
        (calling("nobody_has_this"), "No FFI handler registered for nobody_has_this"),
        (calling("nobody_has_this"), "No FFI handler registered for nobody_has_this"),
        ('"unregistered.op"() : () -> ()', "registered"),
        ('"No FFI handler registered for x on a platform y"() : () -> ()', "registered"),
    ]:
        with pytest.raises(Failure, match=message):
            client.compile(program)


@pytest.mark.parametrize("way", ["whole", "shard", "reshard"])
@isolated()
def test_ifrt_uploads_ask_for_a_collection(way):
    mesh, data, garbage = Mesh(2), np.zeros(32 << 20, np.uint8), []
    source = mesh.array(data, "{devices=[2]0,1}", range(2))
    upload = {
        "whole": lambda: mesh.array(data, "{replicated}", range(2)),
        "shard": lambda: mesh.shard(data),
        "reshard": lambda: mesh.reshard(source, mesh.sharding("{replicated}", range(2))),
    }[way]
    collector = Collector(lambda *_: [raw.ifrt_free_array(array) for array in garbage] and None)
    lib.ReactantCollectorSet(collector, None)
    for _ in range(16):
        garbage.append(upload())
        assert mesh.bytes_in_use() < 400 << 20
