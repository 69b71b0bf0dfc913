"""Prints jaxlib's processor time over ours, for each factorization: linalg.py LIBRARY

Run it with OPENBLAS_NUM_THREADS=1, since our handlers use one thread.
"""

import ctypes as c
import sys
import time
import timeit
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.lax import linalg

SHAPES = [(2000, 4, 4), (20, 64, 64), (1, 400, 400)]
FACTORIZATIONS: dict[str, Callable[[Any], Any]] = {
    "lu": lambda a: linalg.lu(a)[0],
    "cholesky": linalg.cholesky,
    "qr": linalg.qr,
    "svd": linalg.svd,
    "eigh": linalg.eigh,
    "eig": jax.numpy.linalg.eig,
    "schur": linalg.schur,
    "hessenberg": linalg.hessenberg,
    "tridiagonal": linalg.tridiagonal,
}
F64 = 12

lib = c.CDLL(sys.argv[1])


def handle(name: str, *arguments: object) -> c.c_void_p:
    getattr(lib, name).restype = c.c_void_p
    return c.c_void_p(getattr(lib, name)(*arguments))


def seconds(step: Callable[[], object]) -> float:
    return min(timeit.repeat(step, timer=time.process_time, repeat=7, number=1))


def ratio(client: c.c_void_p, function: Callable[[Any], Any], a: Any) -> float:
    peer, on_peer, size = jax.jit(function), jax.device_put(a), c.c_size_t
    code, device = peer.lower(a).as_text().encode(), handle("ClientGetDevice", client, 0)
    executable = handle("ReactantCompile", client, code, size(len(code)), None, size(0))
    x = handle("ArrayFromHostBuffer", client, a.ctypes, size(F64), size(3), a.ctypes.shape, device)
    count = lib.ReactantExecutableNumResults(executable)
    results = (c.c_void_p * count)()

    def ours() -> None:
        lib.XLAExecuteSharded(executable, 1, c.byref(x), device, None, count, results, None, None)
        for result in map(c.c_void_p, results):
            lib.UnsafeBufferPointer(result)
            lib.PjRtBufferFree(result)
        if lib.ReactantLastErrorCode():
            sys.exit("the program failed")

    return seconds(lambda: jax.block_until_ready(peer(on_peer))) / seconds(ours)


jax.config.update("jax_enable_x64", True)
client = handle("MakeCPUClient", 1, 0)
print("| |", *(f"{count} of {n}×{n} |" for count, n, _ in SHAPES))
print("| --- " * (len(SHAPES) + 1) + "|")
for name, function in FACTORIZATIONS.items():
    batches = [np.random.default_rng(0).standard_normal(shape) for shape in SHAPES]
    if name in ("cholesky", "eigh"):
        batches = [a @ a.mT + np.eye(a.shape[-1]) for a in batches]
    print(f"| `{name}` |", *(f"{ratio(client, function, a):.1f} |" for a in batches))
