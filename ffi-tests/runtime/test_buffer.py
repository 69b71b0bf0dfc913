import ctypes as c

import numpy as np
import pytest
from support.buffer_cases import sample, test_parts, test_round_trip  # noqa: F401
from support.harness import isolated
from support.library import Client, Failure, download, int64s, lib, raw, struct


@pytest.mark.parametrize("size", [6, 5_000_003])
def test_no_storage_is_shared(client, size):
    array = np.arange(size, dtype=np.float32)
    buffer = client.upload(array)
    copy = lib.CopyBufferToDevice(buffer, client.device)
    array[1] = -1
    c.c_float.from_address(lib.UnsafeBufferPointer(buffer)).value = 9
    assert list(download(buffer)[:2]) == [9, 1]
    np.testing.assert_array_equal(download(copy), np.arange(size))


@pytest.mark.parametrize("function", ["CopyToBuffer", "CopyFromBuffer"])
@pytest.mark.parametrize("offset, size", [(0, 17), (16, 1), (17, 0), (2**64 - 1, 2)])
def test_parts_are_checked(client, function, offset, size):
    buffer, data = client.upload(np.zeros(4, np.int32)), c.create_string_buffer(32)
    with pytest.raises(Failure, match=rf"offset {offset} and size {size} .* 16 bytes .* s32\[4\]"):
        getattr(lib, function)(client.handle, buffer, data, offset, size, None)


@pytest.mark.parametrize(
    "code, dims, message",
    [
        (11, [2, -1], "negative dimension"),
        (11, [2**40, 2**40], "overflows"),
        (11, [0, 2**62, 2**62], "overflows"),
        (11, [2**50], "Out of memory"),
        (13, [1], "13 is not an element type"),
        (11, [1] * 2000, "2000 dimensions"),
    ],
)
def test_impossible_shapes(client, code, dims, message):
    with pytest.raises(Failure, match=message):
        lib.UninitPJRTBuffer(client.handle, client.device, code, len(dims), int64s(dims))


@isolated(XLA_FLAGS="--xla_force_host_platform_device_count=3")
def test_copies_between_devices_and_clients():
    first, second = Client(), Client()
    assert lib.ClientNumDevices(first.handle) == 3
    buffer = first.upload(np.arange(5))
    for client, device_id in [(first, 2), (second, 1)]:
        device = lib.ClientGetDevice(client.handle, device_id)
        copy = lib.CopyBufferToDevice(buffer, device)
        assert (lib.BufferToDevice(copy), lib.BufferToClient(copy)) == (device, client.handle)
        assert download(copy).tolist() == [0, 1, 2, 3, 4]
    with pytest.raises(Failure, match="belongs to another client"):
        first.upload(np.arange(5), second.device)


def test_allocator_stats():
    client, stats = Client(), struct("JLAllocatorStats")()
    buffer = client.upload(np.zeros(8 << 20, np.uint8))
    lib.PjRtDeviceGetAllocatorStats(client.device, c.byref(stats))
    assert (stats.num_allocs, stats.bytes_in_use, stats.bytes_limit) == (1, 8 << 20, -(2**63))
    assert stats.peak_pool_bytes >= stats.pool_bytes >= 8 << 20
    raw.PjRtBufferFree(buffer)
    lib.PjRtDeviceGetAllocatorStats(client.device, c.byref(stats))
    assert (stats.bytes_in_use, stats.peak_bytes_in_use) == (0, 8 << 20)
