"""One node of a job, on this library. Tests drive it through `gpu.Process`."""

import ctypes as c
import signal

import numpy as np
from support.gpu import calling, gpu_client, plugin, take_record  # noqa: F401
from support.library import lib, raw, struct

service = job = client = None

# As in a C program, a write to a closed socket would end the process.
signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def serve(address, nodes, heartbeat=-1, recoverable=False):
    global service
    options = struct("DistributedRuntimeServiceOptions")(nodes, recoverable, heartbeat, -1, -1)
    service = lib.GetDistributedRuntimeServiceWithOptions(address.encode(), c.byref(options))


def connect(address, node, timeout=60, heartbeat=-1, compress=True):
    global job
    job = lib.GetDistributedRuntimeClient(
        address.encode(), node, -1, timeout, -1, heartbeat, compress
    )
    lib.distributed_runtime_client_connect(job)


def make_client(node, nodes):
    global client
    client = gpu_client(node, nodes, job=job)
    return take_record()


def make_ifrt_client(node, nodes):
    alone = gpu_client().handle
    take_record()
    lib.ifrt_pjrt_make_client_with_default_kv_store(alone, node, nodes, job, None, b"gpu")
    return take_record()


def shutdown():
    lib.distributed_runtime_client_shutdown(job)


def free_all():
    """In the least helpful order."""
    raw.free_distributed_runtime_service(service)
    raw.free_distributed_runtime_client(job)
    raw.FreeClient(client and client.handle)


def through_plugin(name, key, *arguments):
    dll = plugin()
    if code := getattr(dll, name)(key.encode(), *arguments):
        dll.store_error.restype = c.c_char_p
        raise RuntimeError(f"code {code}: {dll.store_error().decode()}")
    size = c.c_size_t.in_dll(dll, "store_value_size").value
    return c.string_at(dll.store_value, size)


def get(key, timeout_in_ms=-1):
    return through_plugin("store_get", key, timeout_in_ms)


def try_get(key):
    return through_plugin("store_try_get", key)


def put(key, value):
    through_plugin("store_put", key, value, c.c_size_t(len(value)))


def start_endless_program():
    """It stands for a collective whose peer never comes. Returns its future."""
    pause = c.cast(c.CDLL(None).pause, c.c_void_p).value
    executable = client.compile(calling("reactant_julia_callback", f"callback_ptr = {pause} : i64"))
    return client.execute(executable, [client.upload(np.zeros(4096, np.float32))])[1][0]
