"""Looks at this process and its children."""

import os
import resource
import time
from pathlib import Path


def state_and_parent(process):
    try:
        state, parent = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "Z", 0
    return state, int(parent)


def is_running(process):
    return state_and_parent(process)[0] != "Z"


def children(host=None):
    """The pids of a process's children, zombies included."""
    processes = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
    return [p for p in processes if state_and_parent(p)[1] == (host or os.getpid())]


def is_compile_worker(process):
    try:
        return Path(f"/proc/{process}/comm").read_text() == "reactant-worker\n"
    except OSError:
        return True


def workers(host=None):
    """The pass workers."""
    return [child for child in children(host) if not is_compile_worker(child)]


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def mapped_and_resident():
    pages = Path("/proc/self/statm").read_text().split()[:2]
    return [int(count) * resource.getpagesize() for count in pages]


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result
