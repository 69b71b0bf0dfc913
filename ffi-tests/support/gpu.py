"""GPU clients, and the stand-ins for the CUDA plugin and driver."""

import ctypes as c
import os
import sys
from importlib.util import find_spec
from pathlib import Path
from subprocess import PIPE, Popen

from support.harness import OLD_PLUGIN, TESTS, build
from support.library import Client, int64s, lib


def build_stand_ins(folder):
    """Returns the settings of a process that is to use them."""
    headers = Path(find_spec("jaxlib").origin).parent / "include"
    shared = ["-shared", "-fPIC"]
    build("cuda/driver.c", folder, *shared, link=False, name="libcuda.so.1")
    flags = [*shared, "-isystem", headers, f'-DWRAPPED="{OLD_PLUGIN}"']
    plugin = build("cuda/plugin.c", folder, *flags, link=False)
    return {"LD_LIBRARY_PATH": str(folder), "REACTANT_CUDA_PLUGIN": str(plugin)}


def gpu_client(
    node=0, nodes=1, allowed=None, fraction=0.5, preallocate=False, name=b"gpu", job=None
):
    devices = None if allowed is None else int64s(allowed)
    return Client(
        lib.MakeGPUClient(
            node, nodes, devices, len(allowed or []), fraction, preallocate, name, None, job
        )
    )


def plugin():
    return c.CDLL(os.environ["REACTANT_CUDA_PLUGIN"])


def take_record():
    """What the stand-in plugin has been given since the last call."""
    record = (c.c_char * (1 << 16)).in_dll(plugin(), "record")
    lines, record.value = record.value.decode().splitlines(), b""
    return dict(line.split("=") for line in lines)


def calling(target, attributes, type="tensor<4096xf32>"):
    """A program that passes a custom call the double of its argument."""
    return f"""func.func @main(%x: {type}) -> {type} {{
      %y = stablehlo.add %x, %x : {type}
      %z = stablehlo.custom_call @{target}(%y)
        {{api_version = 4 : i32, backend_config = {{{attributes}}}}} : ({type}) -> {type}
      return %z : {type}
    }}"""


class Failed(Exception):
    pass


class Process:
    """A Python that evaluates the expressions that it is sent, among the names of `module`."""

    LOOP = """
import importlib, sys
names = vars(importlib.import_module(sys.argv[1]))
for line in sys.stdin:
    try:
        answer = True, eval(line, names)
    except Exception as error:
        answer = False, str(error)
    print(repr(answer), flush=True)
"""

    def __init__(self, module, **env):
        command = [sys.executable, "-c", self.LOOP, module]
        env = {**os.environ, **{name: str(value) for name, value in env.items()}}
        self.child = Popen(command, stdin=PIPE, stdout=PIPE, text=True, cwd=TESTS, env=env)

    def send(self, expression):
        print(expression, file=self.child.stdin, flush=True)
        return self

    def answer(self):
        line = self.child.stdout.readline()
        assert line, f"the process ended with status {self.child.wait()}"
        succeeded, value = eval(line)
        if not succeeded:
            raise Failed(value)
        return value

    def __call__(self, expression):
        return self.send(expression).answer()

    def finish(self):
        """Lets it exit, and returns its status."""
        self.child.stdin.close()
        return self.child.wait(60)

    def kill(self):
        self.child.kill()
        self.child.wait()
