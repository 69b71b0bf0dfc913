"""Times the tiny program from Python, through ctypes: tiny.py LIBRARY FOLDER"""

import ctypes as c
import json
import sys
from pathlib import Path

from timing import measure

lib = c.CDLL(sys.argv[1])


def handle(name: str, *arguments: object) -> c.c_void_p:
    getattr(lib, name).restype = c.c_void_p
    return c.c_void_p(getattr(lib, name)(*arguments))


code, size = Path(sys.argv[2], "program.mlir").read_bytes(), c.c_size_t
client = handle("MakeCPUClient", 1, 0)
device = handle("ClientGetDevice", client, 0)
executable = handle("ReactantCompile", client, code, size(len(code)), None, size(0))
data, shape = (c.c_float * 4)(), (c.c_int64 * 1)(4)
x = handle("ArrayFromHostBuffer", client, data, size(11), size(1), shape, device)
arguments, result, future = (c.c_void_p * 2)(x, x), c.c_void_p(), c.c_void_p()
outputs = c.byref(result), c.byref(c.c_uint8()), c.byref(future)


def step() -> None:
    lib.XLAExecuteSharded(executable, 2, arguments, device, None, 1, *outputs)
    lib.FutureAwait(future)
    lib.FreeFuture(future)
    lib.PjRtBufferFree(result)


seconds = measure(step)
if lib.ReactantLastErrorCode():
    sys.exit("the program failed")
print(json.dumps({"seconds": seconds}))
