"""Times one kind of work on jaxlib: peer.py WORK ARGUMENT..."""

import json
import re
import sys
from pathlib import Path

import jax
import numpy as np
from programs import ALL
from timing import measure


def status_bytes(label: str) -> int:
    return 1024 * int(re.findall(rf"{label}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def run(folder: str, name: str) -> dict[str, float]:
    program = ALL[name]
    function, carried = program.jit(), program.carried
    function.lower(*(jax.ShapeDtypeStruct(s, np.float32) for s in program.shapes)).compile()
    before = status_bytes("VmRSS")
    arguments = jax.block_until_ready(
        [jax.device_put(x, may_alias=False) for x in program.inputs()]
    )
    results = jax.tree.leaves(function(*arguments))
    for index in range(len(results)):
        np.asarray(results[index]).tofile(f"{folder}/peer{index}")
    arguments[:carried] = results[:carried]
    single = len(results) == 1 and not carried
    del results

    def step() -> None:
        arguments[:carried] = jax.tree.leaves(jax.block_until_ready(function(*arguments)))[:carried]

    Path("/proc/self/clear_refs").write_text("5")
    seconds = measure((lambda: function(*arguments).block_until_ready()) if single else step)
    return {"seconds": seconds, "bytes": status_bytes("VmHWM") - before}


def callback() -> dict[str, float]:
    x = jax.device_put(np.zeros(4, np.float32))
    function = jax.jit(lambda x: jax.pure_callback(lambda y: np.asarray(y) + 1, x, x))
    function(x)
    return {"seconds": measure(lambda: function(x).block_until_ready())}


def upload(size: str) -> dict[str, float]:
    # Off the alignment at which jaxlib would share the array's memory and not copy it.
    array = np.ones(int(size) // 4 + 1, np.float32)[1:]
    return {"seconds": measure(lambda: jax.device_put(array).block_until_ready())}


def download(size: str) -> dict[str, float]:
    array = jax.device_put(np.ones(int(size) // 4, np.float32))
    return {"seconds": measure(lambda: np.asarray(array))}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
