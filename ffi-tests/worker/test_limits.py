"""Programs that are malformed, too deep or fatal to XLA's compiler, and the process that compiles."""

import ctypes as c
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from support.faults import wrapping
from support.harness import OLD_PLUGIN, TESTS, isolated, run
from support.library import COMMAND, LIBRARY, Client, Failure, lib, raw
from support.processes import children, descriptors, eventually, is_running
from support.programs import ADD, FATAL, bytecode, doubles


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("REACTANT_CACHE_DIR", str(tmp_path / "cache"))


def scaling(factor):
    constant = f"%k = stablehlo.constant dense<{factor}.0> : tensor<3xf32>\n"
    return ADD.replace("%0 = stablehlo.add %x, %x", constant + "%0 = stablehlo.multiply %x, %k")


def scales(client, factor):
    return client.run(scaling(factor), np.ones(3, np.float32))[0].tolist() == [factor] * 3


def nested_calls(depth):
    """Each function has a loop that calls the next, so the text itself is shallow."""
    signature = "(%x: tensor<i32>) -> tensor<i32>"
    functions = [
        f"""func.func @{"f" + str(level) if level else "main"}{signature} {{
          %0 = stablehlo.while(%i = %x) : tensor<i32> cond {{
            %limit = stablehlo.constant dense<7> : tensor<i32>
            %1 = stablehlo.compare LT, %i, %limit : (tensor<i32>, tensor<i32>) -> tensor<i1>
            stablehlo.return %1 : tensor<i1>
          }} do {{
            %1 = func.call @f{level + 1}(%i) : (tensor<i32>) -> tensor<i32>
            stablehlo.return %1 : tensor<i32>
          }}
          return %0 : tensor<i32> }}"""
        for level in range(depth)
    ]
    last = "%0 = stablehlo.add %x, %x : tensor<i32> return %0 : tensor<i32>"
    return "\n".join([*functions, f"func.func @f{depth}{signature} {{ {last} }}"])


def on_small_stack(work):
    threading.stack_size(128 << 10)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(work).result()


@isolated()
def test_text_past_the_limits():
    def work():
        client = Client()
        for depth in [1001, 10**6]:
            for opening in ["module {", "[", "tuple<"]:
                with pytest.raises(Failure, match="nested deeper than the limit of 1000"):
                    client.compile(opening * depth)
        huge = np.zeros(2**31, "u1")
        with pytest.raises(Failure, match="the limit is 2 GiB"):
            lib.ReactantCompile(client.handle, huge.ctypes.data, 2**31, None, 0)
        deep = "module attributes {a.b = " + "[" * 990 + "]" * 990 + "} {" + ADD + "}"
        assert client.run(deep, np.float32([1, 2, 3]))[0].tolist() == [2, 4, 6]

    on_small_stack(work)


@isolated(timeout=400)
def test_deep_loops_run_from_a_small_stack():
    def work():
        assert Client().run(nested_calls(80), np.int32(1)) == [8]

    on_small_stack(work)


def nested_regions(depth):
    """The module and the function count too. Loops and values with many uses come first."""
    opening = "".join(f'%r{level} = "stablehlo.case"(%p) ({{' for level in range(depth - 2))
    closing = "".join(
        f"}}) : (tensor<i32>) -> tensor<i32> {'stablehlo' if level else 'func'}.return %r{level}"
        " : tensor<i32> "
        for level in reversed(range(depth - 2))
    )
    inside = opening + "stablehlo.return %p : tensor<i32>" + closing
    return nested_calls(2) + f"func.func @deep(%p: tensor<i32>) -> tensor<i32> {{ {inside} }}"


@isolated(timeout=300)
def test_bytecode_past_the_limit():
    client = Client()
    for version, mlir_format in {"0.9.0": 0, "0.12.0": 3, "0.14.0": 4, "1.0.0": 6}.items():
        code = bytecode(nested_regions(1001), version)
        assert code[4] >> 1 == mlir_format
        with pytest.raises(Failure, match="regions are nested deeper than the limit of 1000"):
            client.compile(code)
        # No options can be read from this, so it stops after the limit and before the compiler.
        with pytest.raises(Failure, match="not a CompileOptionsProto"):
            client.compile(bytecode(nested_regions(1000), version), b"\xff")
    assert doubles(client)


@isolated(timeout=300)
def test_damaged_programs():
    client, chance, errors = Client(), random.Random(1), 0
    for good in [bytecode(nested_calls(2)), nested_calls(2).encode()]:
        assert client.run(good, np.int32(1)) == [8]
        for _ in range(60):
            bad, at = bytearray(good), chance.randrange(4, len(good))
            bad[at : chance.choice([at + 1, at + 1, len(good)])] = chance.randbytes(1)
            try:
                raw.ExecutableFree(client.compile(bytes(bad)))
            except Failure as failure:
                errors += 1
                assert str(failure).startswith("cannot compile the program: ")
    assert errors > 60 and doubles(client)


RECURSIVE = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
  %0 = func.call @main(%x) : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}"""


@pytest.mark.parametrize("sigchld", [signal.SIG_DFL.value, signal.SIG_IGN.value])
@isolated()
def test_a_failed_check_is_an_error(sigchld):
    signal.signal(signal.SIGCHLD, signal.Handlers(sigchld))
    client = Client()
    before = descriptors()
    with pytest.raises(Failure, match="(?s)SIGABRT.*Check failed"):
        client.compile(FATAL)
    assert (children(), descriptors()) == ([], before)
    assert doubles(client)


@isolated(timeout=300)
def test_endless_recursion_in_the_compiler_is_an_error():
    client = Client()
    with pytest.raises(Failure, match="compiler was ended by .*SIGSEGV"):
        on_small_stack(lambda: client.compile(RECURSIVE))
    assert doubles(client)


def test_the_command_has_a_worker(tmp_path):
    (tmp_path / "fatal.mlir").write_text(FATAL)
    assert "Check failed" in run(COMMAND, "run", tmp_path / "fatal.mlir", status=1).stderr


@isolated()
def test_workers_come_and_go():
    client = Client()
    before = descriptors()
    assert scales(client, 1)
    for factor, victim in enumerate(
        [lambda watcher: watcher, lambda watcher: children(watcher)[0]]
    ):
        for watcher in children():
            os.kill(victim(watcher), signal.SIGKILL)
            eventually(lambda watcher=watcher: not is_running(watcher))
        assert scales(client, 2 + factor)
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda factor: scales(client, factor), range(4, 20)))
    assert 1 <= len(children()) <= 4
    eventually(lambda: (children(), descriptors()) == ([], before))
    assert scales(client, 20)


@isolated()
def test_threads_beyond_the_bound_wait_for_a_worker():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    client, together = Client(), threading.Barrier(16)

    def workers_after_compile(factor):
        together.wait()
        assert scales(client, factor)
        return len(children())

    with ThreadPoolExecutor(16) as pool:
        assert 2 <= max(pool.map(workers_after_compile, range(16))) <= 4


@isolated()
def test_a_cached_program_saves_its_code(tmp_path):
    client, file = Client(), bytes(tmp_path / "saved")
    for _ in range(2):
        lib.ReactantExecutableSave(client.compile(ADD), file)
        loaded = lib.ReactantExecutableLoad(client.handle, file)
        assert client.call(loaded, np.float32([1, 2, 3]))[0].tolist() == [2, 4, 6]


def test_a_busy_worker_ends_with_a_killed_host(fake):
    """A forked child of the host keeps the worker's socket open."""
    script = """
import os, sys, threading
from support.library import Client
from support.programs import doubles
threading.Thread(target=doubles, args=[Client()]).start()
sys.stdin.readline()
os.fork()
print(flush=True)
sys.stdin.read()
"""
    env = {"REACTANT_CPU_PLUGIN": fake, "FAKE_PLUGIN_WRAPS": OLD_PLUGIN}
    env = {**os.environ, **env, "FAKE_PLUGIN": "hang@compile"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], cwd=TESTS, env=env, **pipes) as host:
        try:
            pairs = lambda: [(a, b) for a in children(host.pid) for b in children(a)]  # noqa: E731
            [processes] = eventually(pairs)
            os.write(host.stdin.fileno(), b"\n")
            host.stdout.readline()
        finally:
            host.kill()
        eventually(lambda: not any(map(is_running, processes)))


@isolated()
def test_without_a_worker_the_host_compiles(fake, tmp_path):
    client = wrapping(fake, tmp_path, "worker-abort@get")
    assert scales(client, 2)
    # The worker that wrote the program for this plugin stays for a while.
    eventually(lambda: not children())


@isolated()
def test_a_replaced_plugin_is_not_trusted(fake, tmp_path):
    client = wrapping(fake, tmp_path, "worker-abort@compile")
    with pytest.raises(Failure, match="SIGABRT"):
        doubles(client)
    os.replace(shutil.copy(fake, tmp_path / "new"), os.environ["REACTANT_CPU_PLUGIN"])
    assert doubles(client)


@isolated()
def test_a_deleted_library_still_compiles(tmp_path):
    library = c.CDLL(shutil.copy(LIBRARY, tmp_path))
    (tmp_path / LIBRARY.name).unlink()
    library.MakeCPUClient.restype = library.ReactantCompile.restype = c.c_void_p
    client, code = c.c_void_p(library.MakeCPUClient(1, 0)), ADD.encode()
    assert library.ReactantCompile(client, code, c.c_size_t(len(code)), None, c.c_size_t(0))


@isolated(XLA_FLAGS="--xla_dump_to=dumps")
def test_dumps_are_as_without_a_worker(tmp_path):
    os.chdir(tmp_path)
    os.environ["TMPDIR"] = str(tmp_path)
    client = Client()
    assert scales(client, 2)
    with pytest.raises(Failure, match="SIGABRT") as failure:
        client.compile(FATAL)
    assert list(Path(str(failure.value).split("Its dumps are in ")[1]).glob("*before_opt*"))
    assert scales(client, 3)
    dumps = sorted(Path("dumps").glob("*before_optimizations.txt"))
    assert ["constant(2)" in dump.read_text() for dump in dumps] == [True, False]


def test_the_worker_goes_by_xla_flags_and_prints_as_the_host():
    script = (
        "from support.library import *; from support.programs import *; assert doubles(Client())"
    )
    env = {"XLA_FLAGS": "--xla_dump_hlo_as_text"}
    printed = run(sys.executable, "-c", script, cwd=TESTS, env=env).stdout
    assert printed.count("before_optimizations.txt ***\nHloModule") == 1
    env = {"REACTANT_LOG": "xla=info", "TF_CPP_VMODULE": "cpu_client=1"}
    logged = run(sys.executable, "-c", script, cwd=TESTS, env=env).stderr
    assert logged.count("for CPU created") == 2
