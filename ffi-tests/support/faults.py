"""What the tests of faults share: the fake plugin, and looks at the process."""

import os
import re
import shutil
import time
from pathlib import Path

from support.harness import CPU_PLUGIN, CPU_WHEEL, build
from support.library import Client, lib


def build_fake(folder, *flags, name="fake.so"):
    """The library takes a plugin with the word "cpu" in its name for the CPU's."""
    return build(
        "support/fake_plugin.c", folder, "-shared", "-fPIC", "-fexceptions", *flags, "-lstdc++",
        link=False, name=name,
    )  # fmt: skip


def copy(fake, folder, name="fake.so"):
    return Path(shutil.copy(fake, Path(folder) / name))


def slot(function):
    """The offset of a function in PJRT's table."""
    header = (CPU_WHEEL / "include/pjrt_c_api.h").read_text()
    return 40 + 8 * re.findall(r"_PJRT_API_STRUCT_FIELD\((PJRT_\w+)\);", header).index(function)


def children(pid="self"):
    """The pids of a process's children, zombies included."""
    parent = str(os.getpid() if pid == "self" else pid)
    return [int(stat.parent.name) for stat in Path("/proc").glob("[0-9]*/stat")
            if fields(stat)[1:2] == [parent]]  # fmt: skip


def fields(stat):
    try:
        return stat.read_text().rpartition(")")[2].split()
    except OSError:
        return []


def is_running(pid):
    return fields(Path(f"/proc/{pid}/stat"))[:1] not in ([], ["Z"])


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def load(path):
    return lib.LoadPjrtPlugin(b"fake", bytes(path), None)


def wrapping(fake, folder, words):
    os.environ.update(FAKE_PLUGIN=words, FAKE_PLUGIN_WRAPS=str(CPU_PLUGIN))
    os.environ["REACTANT_CPU_PLUGIN"] = str(copy(fake, folder))
    return Client()


# The cases in host/host_cases.c that do not end their process.
RETURNING = [
    "bad_handles", "impossible_sizes", "waits", "callbacks", "free_orders", "hook_longjmps",
    "collector",
]  # fmt: skip
