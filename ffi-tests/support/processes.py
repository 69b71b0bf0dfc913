"""Finds the pass workers of a host."""

import os
from pathlib import Path


def state_and_parent(process):
    try:
        state, parent = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[:2]
    except OSError:
        return "Z", 0
    return state, int(parent)


def is_compile_worker(process):
    try:
        return Path(f"/proc/{process}/comm").read_text() == "reactant-worker\n"
    except OSError:
        return True


def workers(host=None):
    processes = [int(path.name) for path in Path("/proc").glob("[0-9]*")]
    children = [p for p in processes if state_and_parent(p)[1] == (host or os.getpid())]
    return [child for child in children if not is_compile_worker(child)]
