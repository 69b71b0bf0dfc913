"""Tests of buffers that run twice: on the CPU client, and on a CUDA client."""

import numpy as np
import pytest

from support.library import DTYPES, download, lib, raw


def sample(dtype, shape):
    values = np.random.default_rng(0).integers(0, 2 if dtype.name.endswith("int2") else 7, shape)
    return np.asarray(values + 1j * values if dtype.kind == "c" else values).astype(dtype)


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (3, 5), (2, 3, 7), (1031, 1031)])
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_round_trip(client, dtype, shape):
    array = sample(dtype, shape)
    buffer = client.upload(array)
    copy = lib.CopyBufferToDevice(buffer, client.device)
    raw.PjRtBufferFree(buffer)
    back = download(copy)
    raw.PjRtBufferFree(copy)
    assert (back.dtype, back.shape, back.tobytes()) == (dtype, shape, array.tobytes())


@pytest.mark.parametrize("dtype", [DTYPES[4], DTYPES[21]], ids=str)
def test_parts(client, dtype):
    buffer, size = client.upload(np.zeros((3, 3), dtype)), dtype.itemsize
    part = np.array([1, -2, 3], dtype)
    lib.CopyToBuffer(client.handle, buffer, part.ctypes.data, 3 * size, 3 * size, None)
    assert download(buffer).tolist() == [[0, 0, 0], [1, -2, 3], [0, 0, 0]]
    lib.CopyFromBuffer(client.handle, buffer, part.ctypes.data, 4 * size, 3 * size, None)
    assert part.tolist() == [-2, 3, 0]
