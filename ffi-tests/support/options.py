"""XLA's debug options."""

import ctypes as c

from support.library import take_bytes
from support.wire import decode

DUMP_TO, THREADED_EIGEN, FAST_MIN_MAX, VECTOR_WIDTH, YNN_FUSIONS = 109, 60, 140, 308, 422
COLLECTIVE_TIMEOUT = 417


def offered(function):
    size = c.c_size_t()
    return decode(take_bytes(function(c.byref(size)), size.value))
