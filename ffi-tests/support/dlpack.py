"""DLPack's capsules and its versioned tensor."""

import ctypes as c

import numpy as np

from support.library import lib

NAMES = {"": b"dltensor", "Versioned": b"dltensor_versioned"}
USED = {kind: b"used_" + name for kind, name in NAMES.items()}
c.pythonapi.PyCapsule_GetPointer.restype = c.c_void_p


def take(client, array, kind="Versioned"):
    capsule = c.py_object(array.__dlpack__(max_version=(1, 0) if kind else None))
    tensor = c.pythonapi.PyCapsule_GetPointer(capsule, NAMES[kind])
    c.pythonapi.PyCapsule_SetName(capsule, USED[kind])
    return getattr(lib, f"ReactantBufferFromDLPack{kind}")(tensor, client.device)


def aligned(offset=0):
    """0 to 63, at this many bytes past a multiple of 64."""
    memory = np.empty(512, np.uint8)
    array = memory[-memory.ctypes.data % 64 + offset :][:256].view(np.float32)
    array[:] = np.arange(64)
    return array


Deleter = c.CFUNCTYPE(None, c.c_void_p)


class Versioned(c.Structure):
    _fields_ = [
        ("major", c.c_uint32), ("minor", c.c_uint32), ("context", c.c_void_p), ("deleter", Deleter),
        ("flags", c.c_uint64), ("data", c.c_void_p), ("device_type", c.c_int32),
        ("device_id", c.c_int32), ("ndim", c.c_int32), ("code", c.c_uint8), ("bits", c.c_uint8),
        ("lanes", c.c_uint16), ("shape", c.POINTER(c.c_int64)), ("strides", c.c_void_p),
        ("byte_offset", c.c_uint64),
    ]  # fmt: skip
