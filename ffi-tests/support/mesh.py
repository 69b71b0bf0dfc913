"""A client with eight CPU devices, and shardings and IFRT arrays on it."""

import ctypes as c
import functools

import numpy as np
from jaxlib import xla_client as xla

from support.harness import CPU_PLUGIN
from support.library import CODES, DTYPES, Client, int64s, lib, pointers, raw, struct, take_text
from support.wire import encode


def proto(kind="OTHER", **fields):
    message = xla.OpSharding()
    message.type = getattr(xla.OpSharding.Type, kind)
    for name, value in fields.items():
        setattr(message, name, value)
    return message


def hlo(sharding):
    """Our HloSharding, from jaxlib's OpSharding, its bytes or XLA's text."""
    if isinstance(sharding, str):
        sharding = xla.HloSharding.from_string(sharding).to_proto()
    data = sharding if isinstance(sharding, bytes) else sharding.SerializeToString()
    return lib.hlo_sharding_from_op_sharding(lib.ReactantOpShardingDecode(data, len(data)))


def text(sharding):
    return take_text(lib.hlo_sharding_to_string(sharding))


def options(replicas=1, partitions=1, devices=None, shardy=False):
    """A CompileOptionsProto. `devices` has the first replica's partitions, then the next's."""
    build = [(1, -1), (4, replicas), (5, partitions), (6, partitions > 1), (19, shardy)]
    if devices:
        each = [(3, [(1, id) for id in devices[p::partitions]]) for p in range(partitions)]
        build.append((9, [(1, replicas), (2, partitions), *each]))
    return encode([(3, build)])


def read(array):
    dims = c.cast(lib.ifrt_array_shape(array), c.POINTER(c.c_int64))[: lib.ifrt_array_ndims(array)]
    data = np.empty(dims, DTYPES[lib.ifrt_array_eltype(array)])
    lib.ifrt_array_copy_to_host_buffer(array, data.ctypes.data)
    return data


def take_list(pointer, count):
    items = c.cast(pointer, c.POINTER(c.c_void_p))[:count]
    c.CDLL(None).free(c.c_void_p(pointer))
    return items


def split(array, semantics=0):
    count = c.c_int32()
    shards = lib.ifrt_array_disassemble_into_single_device_arrays(
        array, semantics, 0, c.byref(count)
    )
    return take_list(shards, count.value)


def boxes(sharding, dims):
    """Each device's index domain, as slices."""
    origins, sizes = np.empty((2, lib.ifrt_sharding_devices_size(sharding), len(dims)), np.int64)
    lib.ifrt_sharding_to_index_domains(
        sharding, int64s(dims), len(dims), origins.ctypes.data, sizes.ctypes.data
    )
    ends = origins + sizes
    return [tuple(map(slice, *box)) for box in zip(origins.tolist(), ends.tolist(), strict=True)]


class Mesh(Client):
    def __init__(self, count=8, handle=None):
        name = c.create_string_buffer(b"cpu_device_count")
        option = struct("ReactantOption")(name=c.addressof(name), kind=1, integer=count)
        super().__init__(handle or lib.ReactantClientCreate(bytes(CPU_PLUGIN), c.byref(option), 1))
        self.devices = [lib.ifrt_client_lookup_device(self.handle, id) for id in range(count)]

    def sharding(self, sharding, devices=range(8), memory=None):
        kind = lib.ifrt_memory_kind_with_optional_memory_space()
        kind = lib.ifrt_memory_kind_from_string(memory) if memory else kind
        devices = pointers([self.devices[id] for id in devices])
        return lib.ifrt_sharding_from_xla_hlo_sharding(
            self.handle, devices, len(devices), kind, hlo(sharding)
        )

    def array(self, data, sharding, devices=range(8), memory=None):
        data, sharding = np.asarray(data, order="C"), self.sharding(sharding, devices, memory)
        return lib.ifrt_client_make_array_from_host_buffer(
            self.handle, data.ctypes.data, CODES[data.dtype], data.ndim, int64s(data.shape),
            sharding, 0,
        )  # fmt: skip

    def shard(self, data, device=0, memory=None):
        data = np.asarray(data, order="C")
        return lib.ifrt_client_make_single_shard_array_from_host_buffer(
            self.handle, data.ctypes.data, CODES[data.dtype], data.ndim, int64s(data.shape), 0,
            self.devices[device], memory,
        )  # fmt: skip

    def assemble(self, dims, sharding, shards, semantics=0):
        return lib.ifrt_client_assemble_array_from_single_shards(
            self.handle, len(dims), int64s(dims), sharding, len(shards), pointers(shards), semantics
        )

    def reshard(self, array, sharding, semantics=0):
        copies = lib.ifrt_copy_arrays_to_device_with_sharding(
            self.handle, pointers([array]), 1, sharding, semantics
        )
        return take_list(copies, 1)[0]

    def on_arrays(self, executable, *arrays, donate=()):
        """Returns the results and the future."""
        results = pointers([None] * lib.ReactantExecutableNumResults(executable))
        flags, future = bytes(index in donate for index in range(len(arrays))), c.c_void_p()
        lib.ifrt_loaded_executable_execute(
            executable, len(arrays), pointers(arrays), flags, len(results), results,
            c.byref(c.c_uint8()), c.byref(future),
        )  # fmt: skip
        return list(results), future.value

    def on_buffers(self, executable, buffers, donate=False):
        """For a program with one parameter and one result. Returns the results and futures."""
        results, futures = pointers([None] * len(buffers)), pointers([None] * len(buffers))
        lib.XLAExecute(
            executable, len(buffers), pointers(buffers), bytes([donate]), 1, results,
            c.byref(c.c_uint8()), futures,
        )  # fmt: skip
        return list(results), list(futures)

    def bytes_in_use(self):
        stats = [struct("JLAllocatorStats")() for _ in self.devices]
        for device, into in zip(self.devices, stats, strict=True):
            raw.ifrt_device_get_allocator_stats(device, c.byref(into))
        return sum(each.bytes_in_use for each in stats)


shared_mesh = functools.cache(Mesh)
