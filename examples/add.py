"""Runs a program from Python with ctypes, and shares NumPy's arrays with it through DLPack.

python examples/add.py path/to/libReactantExtra.so
"""

import sys
from ctypes import CDLL, c_char_p, c_int, c_size_t, c_uint8, c_void_p, py_object, pythonapi
from typing import Any

import numpy as np

PROGRAM = b"""
func.func @main(%x: tensor<3xf32>, %y: tensor<3xf32>) -> tensor<3xf32> {
  %sum = stablehlo.add %x, %y : tensor<3xf32>
  return %sum : tensor<3xf32>
}"""

# A capsule keeps a pointer to its name.
FRESH, USED = b"dltensor_versioned", b"used_dltensor_versioned"

library = CDLL(sys.argv[1] if len(sys.argv) > 1 else "libReactantExtra.so")
library.ReactantLastError.restype = c_char_p
pythonapi.PyCapsule_GetPointer.restype = c_void_p
pythonapi.PyCapsule_New.restype = py_object


def call(name: str, *arguments: Any) -> c_void_p:
    """Calls a function that returns a pointer or nothing, and raises its error."""
    function = getattr(library, name)
    function.restype = c_void_p
    result = function(*arguments)
    if message := library.ReactantLastError():
        raise RuntimeError(message.decode())
    return c_void_p(result)


class Buffer:
    def __init__(self, handle: c_void_p) -> None:
        self.handle = handle

    def __del__(self) -> None:
        library.PjRtBufferFree(self.handle)

    @classmethod
    def from_dlpack(cls, array: Any, device: c_void_p) -> "Buffer":
        capsule = py_object(array.__dlpack__(max_version=(1, 0)))
        tensor = c_void_p(pythonapi.PyCapsule_GetPointer(capsule, FRESH))
        pythonapi.PyCapsule_SetName(capsule, USED)  # The tensor is now ours to delete.
        return cls(call("ReactantBufferFromDLPackVersioned", tensor, device))

    def __dlpack__(self, **options: Any) -> Any:
        tensor = call("ReactantBufferToDLPackVersioned", self.handle)
        return pythonapi.PyCapsule_New(tensor, FRESH, None)

    def __dlpack_device__(self) -> tuple[int, int]:
        return 1, 0  # The CPU.


def main() -> None:
    client = call("MakeCPUClient", c_uint8(1), c_int(0))
    device = call("ClientGetDevice", client, c_int(0))
    add = call("ReactantCompile", client, PROGRAM, c_size_t(len(PROGRAM)), None, c_size_t(0))

    x = Buffer.from_dlpack(np.array([1, 2, 3], np.float32), device)
    y = Buffer.from_dlpack(np.array([10, 20, 30], np.float32), device)
    arguments, results = (c_void_p * 2)(x.handle, y.handle), (c_void_p * 1)()
    call("XLAExecuteSharded", add, 2, arguments, device, None, 1, results, None, None)
    total = np.from_dlpack(Buffer(c_void_p(results[0])))

    library.ExecutableFree(add)
    library.FreeClient(client)
    print(*(f"{value:g}" for value in total))  # The array keeps its memory alive.


main()
