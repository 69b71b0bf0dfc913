"""The built library through ctypes, with each function's signature read from the header."""

import ctypes as c
import re
from pathlib import Path

import ml_dtypes
import numpy as np

ROOT = Path(__file__).resolve().parents[2]
RELEASE = ROOT / "target/release"
LIBRARY = RELEASE / "libReactantExtra.so"
COMMAND = RELEASE / "reactant-extra"
HEADER = re.sub(r"//.*", "", (ROOT / "include/reactant_extra.h").read_text())

DTYPES = {
    code: np.dtype(getattr(ml_dtypes, name, name))
    for code, name in {
        1: "bool", 2: "int8", 3: "int16", 4: "int32", 5: "int64", 6: "uint8", 7: "uint16",
        8: "uint32", 9: "uint64", 10: "float16", 11: "float32", 12: "float64", 15: "complex64",
        16: "bfloat16", 18: "complex128", 19: "float8_e5m2", 20: "float8_e4m3fn", 21: "int4",
        22: "uint4", 23: "float8_e4m3b11fnuz", 24: "float8_e5m2fnuz", 25: "float8_e4m3fnuz",
        26: "int2", 27: "uint2", 28: "float8_e4m3", 29: "float8_e3m4", 32: "float4_e2m1fn",
        33: "float8_e8m0fnu",
    }.items()
}  # fmt: skip
CODES = {dtype: code for code, dtype in DTYPES.items()}

SCALARS = {
    "void": None, "bool": c.c_bool, "int": c.c_int, "double": c.c_double, "float": c.c_float,
    "size_t": c.c_size_t, "ptrdiff_t": c.c_ssize_t, "intptr_t": c.c_ssize_t,
    **{f"{u}int{n}_t": getattr(c, f"c_{u}int{n}") for u in ("", "u") for n in (8, 16, 32, 64)},
}  # fmt: skip


def ctype(declaration):
    """The type in `const char *name`. Every pointer is a void pointer."""
    name = re.sub(r"\b(const|struct|enum)\b", "", declaration).split()[0]
    if "*" in declaration or re.search(rf"\(\*{name}\)", HEADER):
        return c.c_void_p
    return SCALARS[name] if name in SCALARS else struct(name)


STRUCTS = {}


def struct(name):
    if name not in STRUCTS:
        members = re.search(rf"typedef struct {name} {{(.*?)}}", HEADER, re.S)[1].split(";")[:-1]
        fields = []
        for member in members:
            field, length = re.search(r"(\w+)(?:\[(\d+)\])?$", member).groups()
            fields.append((field, ctype(member) * int(length) if length else ctype(member)))
        STRUCTS[name] = type(name, (c.Structure,), {"_fields_": fields})
    return STRUCTS[name]


class Unchecked:
    """`raw.Name(...)` calls an export."""

    dll = c.CDLL(str(LIBRARY))

    def __getattr__(self, name):
        result, parameters = re.search(
            rf"^(\w[\w *]*)\b{name}\((.*?)\);", HEADER, re.S | re.M
        ).groups()
        function = getattr(self.dll, name)
        function.restype = ctype(result)
        function.argtypes = [ctype(p) for p in parameters.split(",") if p != "void"]
        setattr(self, name, function)
        return function


class Failure(Exception):
    def __init__(self):
        super().__init__(c.string_at(raw.ReactantLastError()).decode())
        self.code = raw.ReactantLastErrorCode()


class Checked:
    """`lib.Name(...)` calls an export and raises its error. Functions that free go through `raw`."""

    def __getattr__(self, name):
        def call(*arguments):
            result = getattr(raw, name)(*arguments)
            if raw.ReactantLastErrorCode():
                raise Failure()
            return result

        return call


raw, lib = Unchecked(), Checked()


def pointers(items):
    return (c.c_void_p * len(items))(*items)


def int64s(items):
    return (c.c_int64 * len(items))(*items)


def take_bytes(pointer, size=-1):
    """Copies and frees what the library allocated with malloc."""
    data = c.string_at(pointer, size)
    c.CDLL(None).free(c.c_void_p(pointer))
    return data


def take_text(pointer):
    return take_bytes(pointer).decode()


def download(buffer):
    dims = c.cast(lib.BufferShape(buffer), c.POINTER(c.c_int64))[: lib.BufferNDimensions(buffer)]
    array = np.empty(dims, DTYPES[lib.BufferPrimitiveType(buffer)])
    lib.BufferToHost(buffer, array.ctypes.data)
    return array


class Client:
    def __init__(self, handle=None):
        self.handle = handle or lib.MakeCPUClient(1, 0)
        self.device = lib.ClientGetAddressableDevice(self.handle, 0)

    def upload(self, array, device=None):
        array = np.asarray(array, order="C")
        code, dims = CODES[array.dtype], int64s(array.shape)
        return lib.ArrayFromHostBuffer(
            self.handle, array.ctypes.data, code, array.ndim, dims, device or self.device
        )

    def compile(self, program, options=b""):
        code = program.encode() if isinstance(program, str) else program
        return lib.ReactantCompile(self.handle, code, len(code), options or None, len(options))

    def execute(self, executable, buffers, donate=()):
        """Returns the results and their futures."""
        count = lib.ReactantExecutableNumResults(executable)
        results, futures = pointers([None] * count), pointers([None] * count)
        flags = bytes(index in donate for index in range(len(buffers)))
        lib.XLAExecuteSharded(
            executable, len(buffers), pointers(buffers), self.device, flags, count, results,
            c.byref(c.c_uint8()), futures,
        )  # fmt: skip
        return list(results), list(futures)

    def call(self, executable, *arrays, donate=()):
        """From NumPy arrays to a list of them."""
        buffers = [self.upload(array) for array in arrays]
        results, futures = self.execute(executable, buffers, donate)
        outputs = [download(result) for result in results]
        for buffer in buffers + results:
            raw.PjRtBufferFree(buffer)
        for future in futures:
            raw.FreeFuture(future)
        return outputs

    def run(self, program, *arrays, options=b"", donate=()):
        executable = self.compile(program, options)
        try:
            return self.call(executable, *arrays, donate=donate)
        finally:
            raw.ExecutableFree(executable)


def same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
