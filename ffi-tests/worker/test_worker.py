"""The pass worker's life, its failures and its cache."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.harness import CPU_PLUGIN, TESTS, isolated, run
from support.library import COMMAND, Client, raw
from support.mlir_host import Mlir, PassError
from support.processes import eventually, is_running, workers


def sum_of(left, right):
    return f"""func.func @main() -> i32 {{
      %a = arith.constant {left} : i32
      %b = arith.constant {right} : i32
      %c = arith.addi %a, %b : i32
      return %c : i32
    }}"""


def check_folding(mlir, number=1):
    module = mlir.run(mlir.parse(sum_of(number, 1000)), "canonicalize")
    assert f"arith.constant {number + 1000} " in mlir.text(module)


def endless_pipeline(folder):
    """Writes a file, to show that it has begun, then waits for a reader that never comes."""
    os.mkfifo(folder / "pipe")
    return ",".join(f"snapshot-op-locations{{filename={folder / n}}}" for n in ("begun", "pipe"))


@isolated(REACTANT_CACHE_MB=0)
def test_one_worker_starts_on_first_use_and_outlives_errors_and_threads():
    mlir = Mlir()
    assert workers() == []
    with ThreadPoolExecutor() as pool:
        pool.submit(check_folding, mlir).result()
    [worker] = workers()
    for pipeline, message in [
        ("cse,no-such-pass", "'no-such-pass' does not refer to a registered pass"),
        ("sdy-no-such-pass", "'sdy-no-such-pass' does not refer to a registered pass"),
        ("cse{no-such-option=1}", "no such option no-such-option"),
        ("func.func(cse", "never closes func.func"),
    ]:
        with pytest.raises(PassError, match=message):
            mlir.run(mlir.parse(sum_of(1, 2)), pipeline)
        check_folding(mlir)
    assert workers() == [worker]


def test_a_failure_has_the_diagnostic_at_its_location():
    mlir = Mlir()
    module = mlir.parse("""func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %y = "enzymexla.rotate"(%x) : (tensor<f32>) -> tensor<f32> loc("model.jl":12:0)
      return %y : tensor<f32>
    }""")
    before = mlir.text(module)
    with pytest.raises(PassError, match=r'^loc\("model.jl":12:0\): .* requires attribute'):
        mlir.run(module, "cse")
    assert mlir.text(module) == before


@isolated(REACTANT_CACHE_MB=0)
def test_a_crash_is_an_error_and_the_next_run_works(tmp_path):
    mlir = Mlir()
    with ThreadPoolExecutor() as pool:
        running = pool.submit(mlir.run, mlir.parse(sum_of(1, 2)), endless_pipeline(tmp_path))
        eventually((tmp_path / "begun").exists, 30)
        os.kill(*workers(), signal.SIGKILL)
        with pytest.raises(PassError, match="the pass worker crashed.*SIGKILL"):
            running.result()
    check_folding(mlir)

    # A C host does not ignore SIGPIPE, as Python does.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    [idle] = workers()
    os.kill(idle, signal.SIGKILL)
    eventually(lambda: not is_running(idle), 30)
    check_folding(mlir)


def test_a_busy_worker_ends_with_its_killed_host(tmp_path):
    script = "import sys; from support.mlir_host import Mlir; m = Mlir();"
    script += "m.run(m.parse('module {}'), sys.argv[1])"
    host = subprocess.Popen([sys.executable, "-c", script, endless_pipeline(tmp_path)], cwd=TESTS)
    try:
        eventually((tmp_path / "begun").exists, 30)
        [worker] = workers(host.pid)
    finally:
        host.kill()
        host.wait()
    eventually(lambda: not is_running(worker), 30)


@isolated(REACTANT_CACHE_MB=0)
def test_threads_get_their_own_results():
    def fold_many(first):
        mlir = Mlir()
        for number in range(first, first + 20):
            check_folding(mlir, number)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(fold_many, [0, 100, 200]))


def test_a_program_seen_before_needs_no_worker(tmp_path):
    def fold(number, **options):
        script = f"import worker.test_worker as t; t.check_folding(t.Mlir(), {number})"
        return run(sys.executable, "-c", script, cwd=TESTS, **options)

    no_python = {"REACTANT_CACHE_DIR": tmp_path, "REACTANT_PYTHON": tmp_path / "absent"}
    fold(1, env={"REACTANT_CACHE_DIR": tmp_path})
    fold(1, env=no_python)
    assert "Run `reactant-extra install compiler`" in fold(2, env=no_python, status=1).stderr


def test_without_a_component_the_error_names_the_command(tmp_path):
    def said(script, plugin):
        env = {"XDG_DATA_HOME": tmp_path, "REACTANT_CPU_PLUGIN": plugin}
        env |= {"REACTANT_CACHE_DIR": tmp_path}
        return run(sys.executable, "-c", script, cwd=TESTS, env=env, status=1).stderr

    no_mlir = "from support.library import *; lib.InitializePasses(struct('MlirDialectRegistry')())"
    assert "Run `reactant-extra install cpu`" in said(no_mlir, None)
    no_passes = "import worker.test_worker as t; t.check_folding(t.Mlir(), 1)"
    assert "Run `reactant-extra install compiler`" in said(no_passes, CPU_PLUGIN)


def test_installing_without_python_says_how_to_get_it(tmp_path):
    env = {"PATH": tmp_path, "XDG_DATA_HOME": tmp_path, "REACTANT_PYTHON": None}
    done = run(COMMAND, "install", "compiler", env=env, status=1)
    assert "CPython 3.11" in done.stderr and "uv python install 3.11" in done.stderr


@isolated(REACTANT_CACHE_MB=0)
def test_a_host_that_runs_no_pass_starts_no_pass_worker():
    client = Client()
    client.run("func.func @main(%x: tensor<f64>) -> tensor<f64> { return %x : tensor<f64> }", 1.0)
    assert raw.dll.mlirDialectRegistryCreate() and workers() == []
    check_folding(Mlir())
    assert len(workers()) == 1
