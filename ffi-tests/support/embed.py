"""The embedded runtime, as a compiled C program calls it."""

import ctypes as c

import numpy as np

from support.library import CODES, int64s, lib, pointers, raw

TO_DEVICE, TO_HOST, ON_DEVICE, INFERRED = 1, 2, 3, 4
HOOK = c.c_void_p.in_dll(raw.dll, "ReactantThrowError")


def initialize(slot, backend=b"xla"):
    """The hook that it would set ends the process."""
    HOOK.value = c.cast(raw.dll.ReactantVersion, c.c_void_p).value
    try:
        lib.reactantXLAInit(slot, backend)
    finally:
        HOOK.value = None


class Runtime:
    def __init__(self, backend=b"xla"):
        self.handle = c.c_void_p()
        self.slot = c.byref(self.handle)
        initialize(self.slot, backend)

    def copy(self, to, source, size, direction):
        lib.reactantXLAMemcpy(self.slot, to, source, size, direction)

    def put(self, values, dtype=np.float32):
        array = np.array(values, dtype)
        pointer = lib.reactantXLAMalloc(
            self.slot, CODES[array.dtype], array.ndim, int64s(array.shape)
        )
        self.copy(pointer, array.ctypes.data, array.nbytes, TO_DEVICE)
        return pointer

    def get(self, pointer, count, dtype=np.float32):
        array = np.empty(count, dtype)
        self.copy(array.ctypes.data, pointer, array.nbytes, TO_HOST)
        return array.tolist()

    def run(self, text, *arguments):
        text = text.encode() if isinstance(text, str) else text
        lib.reactantXLAExec(self.slot, text, len(arguments), pointers(arguments))


def unary(type, op="add %x, %x"):
    return f"""func.func private @rxla$raised_0(%x: tensor<{type}>) -> tensor<{type}> {{
      %y = stablehlo.{op} : tensor<{type}>
      return %y : tensor<{type}>
    }}"""
