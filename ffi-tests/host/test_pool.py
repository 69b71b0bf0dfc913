import ctypes as c
import resource
import sys
import time

import numpy as np
import pytest
from support.harness import TESTS, isolated, run
from support.library import Client, lib, raw, struct
from support.processes import mapped_and_resident

MIB = 1 << 20
PROGRAM = """
func.func @main(%x: tensor<4096x4096xf32>) -> tensor<4096xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %t = stablehlo.transpose %x, dims = [1, 0] : (tensor<4096x4096xf32>) -> tensor<4096x4096xf32>
  %e = stablehlo.tanh %t : tensor<4096x4096xf32>
  %s = stablehlo.reduce(%e init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<4096x4096xf32>, tensor<f32>) -> tensor<4096xf32>
  return %s : tensor<4096xf32>
}"""


def pool_bytes(client):
    stats = struct("JLAllocatorStats")()
    lib.PjRtDeviceGetAllocatorStats(client.device, c.byref(stats))
    return stats.pool_bytes


def report():
    """Prints whether there is a pool, the page faults of a repeated run, and its result."""
    client = Client()
    executable = client.compile(PROGRAM)
    x = np.random.default_rng(0).random((4096, 4096), np.float32)
    client.call(executable, x)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    (result,) = client.call(executable, x)
    faults = resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
    print(pool_bytes(client) > 0, faults, result.tobytes().hex())


def report_from_child(prefix=(), **env):
    command = sys.executable, "-c", "from host import test_pool; test_pool.report()"
    pooled, faults, result = run(*prefix, *command, env=env, cwd=TESTS).stdout.split()
    return pooled == "True", int(faults), result


@pytest.mark.parametrize(
    "prefix, env", [((), {"REACTANT_MEMORY_POOL": 0}), (("prlimit", f"--as={64 << 30}"), {})]
)
def test_memory_is_reused_and_results_are_the_same(prefix, env):
    pooled, faults, result = report_from_child()
    other_pooled, other_faults, other_result = report_from_child(prefix, **env)
    assert (pooled, other_pooled) == (True, False)
    assert faults < 1000 < other_faults
    assert result == other_result


@isolated()
def test_idle_memory_goes_back():
    client, array = Client(), np.ones(256 * MIB, np.uint8)
    before = mapped_and_resident()[1]
    raw.PjRtBufferFree(client.upload(array))
    deadline = time.monotonic() + 60
    while pool_bytes(client) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert pool_bytes(client) == 0 and mapped_and_resident()[1] < before + 16 * MIB


@isolated()
def test_gaps_do_not_pile_up():
    client, array, pins = Client(), np.ones(128 * MIB, np.uint8), []
    for size in range(8, 128, 8):
        large = client.upload(array[: size * MIB])
        pins.append(client.upload(array[: (size * MIB) // 8]))
        raw.PjRtBufferFree(large)
    most_in_use = (120 + sum(range(1, 16))) * MIB
    assert pool_bytes(client) <= 1.2 * most_in_use + 32 * MIB


@isolated()
def test_the_hosts_allocations_are_not_pooled():
    client, libc = Client(), c.CDLL(None)
    libc.aligned_alloc.restype = c.c_void_p
    c.memset(libc.aligned_alloc(64, 64 * MIB), 1, 64 * MIB)
    assert pool_bytes(client) == 0
