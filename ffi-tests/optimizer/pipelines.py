"""The pass pipelines that Reactant.jl asks for by default, and running them through the C ABI."""

import contextlib
import ctypes as c
import functools
import os
import re
import signal
import struct
import tempfile
import threading

from support.harness import build
from support.library import raw, take_text
from support.mlir_host import Mlir, PassError
from support.processes import workers

UP, DOWN = 1, 2
# The struct's flags in order, with Reactant.jl's defaults.
FLAGS = {
    "no_nan": False, "all_finite": False, "dus_to_concat": False, "dus_slice_simplify": True,
    "sum_to_reducewindow": False, "sum_to_conv": False, "aggressive_sum_to_conv": False,
    "while_concat": False, "aggressive_propagation": False, "is_sharded": False, "blas": True,
    "recognize_comms": True, "lower_comms": True, "convolution_like": False,
    "detect_structured": False, "structured": True, "scatter_gather": True,
    "slice_to_batch": False, "reduce_slice_fusion": True, "concat_to_batch": True,
    "loop_raising": True, "licm": True,
}  # fmt: skip
# What users can ask for without promising anything about their numbers.
EVERYTHING = {flag: True for flag in FLAGS if flag not in ("no_nan", "all_finite", "is_sharded")}
INLINE = "inline{default-pipeline=canonicalize max-iterations=4}"
TIDY = "remove-unnecessary-enzyme-ops,enzyme-simplify-math"
RAISE = "arith-raise{stablehlo=true}"
DIFFERENTIATE = (
    f'enzyme{{postpasses="{RAISE},canonicalize,cse,canonicalize,{TIDY},'
    f'canonicalize,cse,canonicalize,{RAISE}"}}'
)
LOWER = (
    "lower-enzymexla-linalg{backend=cpu blas_int_width=64},"
    "lower-enzymexla-blas{backend=cpu blas_int_width=64},"
    "lower-enzymexla-lapack{backend=cpu blas_int_width=64},lower-enzymexla-math"
)
# Reactant.jl names these itself, for a program on several devices.
FOR_SHARDS = [
    "concat_to_onedim_dus", "concat_to_onedim_dusslice", "concatreshape_to_onedim_dus",
    "reshape_to_broadcast", "recognize_multirotate", "use_multirotate_neutral_result",
    "recognize_multislice",
]  # fmt: skip
PATIENCE = 20
LIBC = c.CDLL(None)
LIBC.open_memstream.restype = c.c_void_p
NOTE = re.compile(r"(, )?enzymexla\.\w+ = \[(?:[^][]|\[[^]]*\])*\](?(1)|(, )?)")


def name_of(pattern):
    return re.match(r"\w+", pattern)[0]


def apply(patterns):
    listed = ";".join(patterns)
    return (
        f"enzyme-hlo-generate-td{{patterns={listed}}},transform-interpreter,"
        "enzyme-hlo-remove-transform"
    ) * bool(listed)


def sequence(*passes):
    return ",".join(filter(None, passes))


class Optimizer(Mlir):
    def __init__(self, **flags):
        super().__init__()
        self.managers = {}
        self.lists = {way: self.ask_for_lists(way, flags) for way in (UP, DOWN)}
        everything = (pattern for pair in self.lists.values() for each in pair for pattern in each)
        self.patterns = {name_of(pattern): pattern for pattern in everything}
        self.lowering = [name for name in self.patterns if name.startswith("lower_")]

    def ask_for_lists(self, way, flags, excluded=()):
        names = (c.c_char_p * len(excluded))(*excluded)
        options = struct.pack(
            "qqII22?q?PN", 1024, 4, way, way, *(FLAGS | flags).values(), 10, True,
            c.addressof(names), len(names),
        )  # fmt: skip
        lists = c.c_void_p(), c.c_void_p()
        self.enzymexlaGetTransformPassesList(options, *map(c.byref, lists))
        return [take_text(each.value).split(";") for each in lists]

    def pipelines(self, names=None):
        """With only the patterns of these names, if any are given, and those that lower."""
        kept = self.patterns if names is None else {*names, *self.lowering}

        def optimize(way):
            stages = (apply(p for p in each if name_of(p) in kept) for each in self.lists[way])
            return sequence(INLINE, "canonicalize,cse,canonicalize", *stages)

        up, down = optimize(UP), optimize(DOWN)
        first = f"mark-func-memory-effects,{up},enzyme-batch,{up},{DIFFERENTIATE},{up}"
        return [f"{first},canonicalize,{TIDY},{up},{LOWER},symbol-dce", f"{down},{up},{down}"]

    @contextlib.contextmanager
    def optimized(self, text, pipelines):
        """The module after the passes. One that had to do without its patterns has failed."""
        module = self.parse(text)
        try:
            with logged() as log, impatience():
                for pipeline in pipelines:
                    self.run(module, pipeline)
            if "without" in log[0]:
                raise PassError(log[0])
            yield module
        finally:
            self.mlirModuleDestroy(module)

    def run(self, module, pipeline):
        # Adding a pipeline takes longer than running it on a small module.
        if pipeline not in self.managers:
            self.managers[pipeline] = self.manager_for(pipeline)
        return self.run_manager(self.managers[pipeline], module)

    def inject(self, module, text):
        body = self.mlirModuleGetBody(module)
        assert self.mlirOperationInject(self.context, body, text, 0, 1, returns=c.c_bool)

    def printed(self, function, *arguments):
        text, size = c.c_void_p(), c.c_size_t()
        file = c.c_void_p(LIBC.open_memstream(c.byref(text), c.byref(size)))
        getattr(self, function)(*arguments, appender(), file)
        LIBC.fclose(file)
        return take_text(text.value)

    def functions(self, module):
        """The text of each function by its name, without the notes that analyses leave."""
        text = re.sub("( attributes)? {}", "", NOTE.sub("", self.text(module)))
        found = re.finditer(r"^  func.func [^@]*@(\w+).*?^  }$", text, re.S | re.M)
        return {match[1]: match[0] for match in found}


@functools.cache
def appender():
    with tempfile.TemporaryDirectory() as folder:
        return c.CDLL(build("optimizer/append.c", folder, "-shared", "-fPIC", link=False)).append


@contextlib.contextmanager
def logged():
    """Leaves the library's warnings in the list."""
    log, stderr = [], os.dup(2)
    with tempfile.TemporaryFile() as file:
        os.dup2(file.fileno(), 2)
        raw.SetLogLevel(1)
        try:
            yield log
        finally:
            raw.SetLogLevel(3)
            os.dup2(stderr, 2)
            os.close(stderr)
            file.seek(0)
            log.append(file.read().decode())


@contextlib.contextmanager
def impatience():
    """Patterns can undo each other for ever. Ending the worker makes that a failure."""

    def end_worker():
        for worker in workers():
            os.kill(worker, signal.SIGKILL)

    timer = threading.Timer(PATIENCE, end_worker)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
