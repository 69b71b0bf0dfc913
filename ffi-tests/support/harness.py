"""Builds and runs the programs that tests drive the library from, each under a timeout."""

import functools
import inspect
import os
import platform
import subprocess
import sys
from pathlib import Path

from support.library import RELEASE, ROOT

TESTS = ROOT / "ffi-tests"
TOOLS = Path(os.environ.get("TOOLS", ROOT / "target/tools"))
DATA = Path(os.environ.get("XDG_DATA_HOME", Path.home() / ".local/share")) / "reactant-extra"
CPU_PLUGIN = DATA / platform.machine() / "jaxlib-0.12.2/jaxlib/libjax_common.so"
# OpenXLA's own plugin. It exports GetPjrtApi, so the fakes wrap it, and it comes with the header.
OLD_PLUGIN = TOOLS / "xla-cpu-pjrt/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"
PJRT_HEADER = OLD_PLUGIN.parent / "include/pjrt_c_api.h"
JULIA_VERSIONS = ["1.10", "1.12"]


def run(*command, env=None, timeout=120, status=0, **options):
    """Runs a command and checks its exit status, unless that is None. A None in `env` unsets."""
    inherited = {**os.environ, "TF_CPP_MIN_LOG_LEVEL": None}  # Importing jax sets it.
    merged = {k: str(v) for k, v in {**inherited, **(env or {})}.items() if v is not None}
    done = subprocess.run(
        list(map(str, command)), env=merged, timeout=timeout, capture_output=True, text=True,
        errors="replace", **options,
    )  # fmt: skip
    assert status in (None, done.returncode), (
        f"status {done.returncode}\n{done.stdout}{done.stderr}"
    )
    return done


def build(source, folder, *flags, link=True, name=None):
    """Compiles a C or C++ file, given relative to ffi-tests, and returns the output's path."""
    source = TESTS / source
    compiler = ["cc", "-std=gnu11"] if source.suffix == ".c" else ["c++", "-std=c++17"]
    output = Path(folder) / (name or source.stem)
    libraries = [f"-L{RELEASE}", "-lReactantExtra", f"-Wl,-rpath,{RELEASE}"] if link else []
    run(
        *compiler, "-g", "-O1", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include",
        f"-I{TESTS}/support", "-isystem", PJRT_HEADER.parent, source, "-o", output, *flags,
        *libraries, "-lm", "-ldl", "-pthread",
    )  # fmt: skip
    return output


def julia(version="1.12"):
    return TOOLS / f"julia-{version}/bin/julia"


def isolated(timeout=120, **env):
    """Runs the test in a process of its own, with these settings. Its arguments must be literals
    or paths."""

    def decorate(test):
        if os.environ.get("ISOLATED_TEST"):
            return test

        @functools.wraps(test)
        def in_child(**arguments):
            file = Path(inspect.getfile(test))
            call = f"import sys; sys.path.insert(0, {str(file.parent)!r}); "
            call += f"from pathlib import PosixPath; import {file.stem}; "
            call += f"{file.stem}.{test.__name__}(**{arguments!r})"
            run(
                sys.executable,
                "-c",
                call,
                env={**env, "ISOLATED_TEST": 1},
                timeout=timeout,
                cwd=TESTS,
            )

        return in_child

    return decorate
