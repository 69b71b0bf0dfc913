import ctypes as c
import re
import runpy
import tomllib
from pathlib import Path

import pytest
from support.harness import CPU_PLUGIN, build, run
from support.library import HEADER, LIBRARY, ROOT, raw

abi = runpy.run_path(ROOT / "packaging/abi.py")
BASELINE = set((ROOT / "packaging/abi-baseline.txt").read_text().splitlines())
HEADER_FILE = ROOT / "include/reactant_extra.h"


def test_version():
    manifest = tomllib.loads((ROOT / "Cargo.toml").read_text())
    assert c.string_at(raw.ReactantVersion()).decode() == manifest["package"]["version"]


def test_nothing_was_removed_or_changed():
    assert sorted(BASELINE - set(abi["describe"](HEADER_FILE, LIBRARY))) == []


@pytest.mark.parametrize(
    "old, new, breaks",
    [
        ("void FreeFuture(struct FutureType *future);", "", True),
        ("uint8_t FutureIsReady(", "bool FutureIsReady(", True),
        ("double seconds)", "float seconds)", True),
        ("double seconds)", "double seconds, int more)", True),
        ("(bool full, void *user_data)", "(int full, void *user_data)", True),
        ("(*ReactantThrowError)(const char *message)", "(*ReactantThrowError)(int code)", True),
        ("REACTANT_F32 = 11", "REACTANT_F32 = 13", True),
        ("  int64_t bytes_limit;", "  int32_t bytes_limit;", True),
        ("} ReactantShape;", "int more; } ReactantShape;", True),
        ("  void *stream;", "  int more; void *stream;", True),
        ("} ReactantCall;", "int more; } ReactantCall;", False),
        ("REACTANT_F32 = 11,", "REACTANT_F32 = 11, REACTANT_MORE = 99,", False),
        ("double seconds);", "double timeout);\nvoid ReactantMore(void);", False),
        ("struct FutureType *future)", "struct FutureType *other)", False),
    ],
)
def test_what_counts_as_a_break(tmp_path, old, new, breaks):
    text, edited = HEADER_FILE.read_text(), tmp_path / "edited.h"
    assert old in text
    edited.write_text(text.replace(old, new))
    assert bool(BASELINE - set(abi["describe"](edited, LIBRARY))) == breaks


def test_the_exports_are_the_header_and_the_mlir_c_api():
    exports = set(abi["exports"](LIBRARY))
    declared = set(re.findall(r"^(?!typedef)\w[\w *]*?(\w+)\(", HEADER, re.M))
    declared.add("ReactantThrowError")
    assert declared - exports == set()
    dialect = re.compile(r"(mlir|stablehlo|chlo|sdy|enzyme|enzymexla)[A-Z]\w+")
    assert sorted(name for name in exports - declared if not dialect.fullmatch(name)) == []


@pytest.mark.parametrize("language, standard", [("c", "c99"), ("c++", "c++17")])
def test_the_header_compiles_alone(language, standard):
    strict = ["-pedantic", "-Wall", "-Wextra", "-Werror"]
    run("cc", f"-std={standard}", *strict, "-fsyntax-only", f"-x{language}", HEADER_FILE)


def test_loading_runs_nothing(tmp_path):
    program, trace = build("abi/dlopen.c", tmp_path, link=False), tmp_path / "trace"
    watched = "--trace=%file,%process,%network,write,rt_sigaction"
    done = run("strace", "--follow-forks", watched, "--output", trace, program, LIBRARY)
    assert done.stdout == "loading\nloaded\n49\n"

    _, loading, running = re.split(r'.*write\(1, "load.*\n', trace.read_text())
    assert set(re.findall(r"^\d+ +(\w+)\(", loading, re.M)) <= {"openat", "newfstatat"}
    opened = {Path(path).name for path in re.findall(r'openat\(\w+, "(.*?)"', loading)}
    system = {"ld.so.cache", "libstdc++.so.6", "libgcc_s.so.1", "libm.so.6"}
    assert opened - system == {LIBRARY.name}
    assert "clone" in running and CPU_PLUGIN.name in running
