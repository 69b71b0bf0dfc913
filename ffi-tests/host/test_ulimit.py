"""The system's limits on threads and on the size of files."""

import os
import resource
import signal

import pytest
from support.harness import build, isolated, run
from support.library import COMMAND, Client, Failure, lib, pointers, raw, take_text
from support.programs import ADD, CONSTANT, FATAL, doubles


def with_threads(count):
    """The limit counts all of a user's threads, and spares root. So this is a user of its own."""
    user = ["unshare", "--map-root-user"]
    if os.getuid() == 0:
        files = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        user = ["setpriv", f"--reuid={100_000 + os.getpid()}", *files]
    return [*user, "prlimit", f"--nproc={count}"]


@pytest.mark.parametrize("devices, worker", [(1, 1), (1, 0), (8, 1)])
def test_too_few_threads_are_an_error(tmp_path, devices, worker):
    host = build("../examples/add.c", tmp_path)
    env = {"REACTANT_CACHE_MB": 0, "REACTANT_COMPILE_WORKER": worker}
    env["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={devices}"
    # XLA's threads grow with the cores.
    cores = ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))]
    errors = []
    for count in range(1, 60):
        done = run(*cores, *with_threads(count), host, env=env, status=None)
        if done.returncode == 0:
            break
        assert done.returncode == 1 and "thread" in done.stderr, (count, done)
        errors.append(done.stderr)
    assert done.stdout == "11 22 33\n"
    assert any("Raise `ulimit -u`" in error for error in errors)


@pytest.mark.parametrize("size", [0, 100])
def test_the_command_outlives_a_limit_on_files(tmp_path, size):
    (program := tmp_path / "seven.mlir").write_text(CONSTANT.replace("NUMBER", "7"))
    limited, env = ["prlimit", f"--fsize={size}", COMMAND], {"REACTANT_CACHE_DIR": tmp_path}
    assert run(*limited, "run", program, env=env).stdout == "s32[]\n7\n"
    assert not list((tmp_path / "programs").iterdir())
    done = run(*limited, "compile", program, "--output", tmp_path / "saved", env=env, status=1)
    assert "File too large" in done.stderr and not (tmp_path / "saved").exists()


@isolated()
def test_a_host_outlives_a_limit_on_files(tmp_path):
    # Python ignores the signal, and a C host does not.
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.environ["REACTANT_CACHE_DIR"] = str(tmp_path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
    client, module = Client(), pointers([None])
    assert doubles(client)
    executable = client.compile(ADD)
    with pytest.raises(Failure, match="File too large"):
        lib.ReactantExecutableSave(executable, bytes(tmp_path / "saved"))
    with pytest.raises(Failure, match="File too large"):
        lib.dump_string(b"x" * 200, bytes(tmp_path / "text"))
    lib.PjRtLoadedExecutableGetHloModules(executable, module, pointers([None]))
    assert "ENTRY" in take_text(lib.HloModuleToString(module[0], 0))
    with pytest.raises(Failure, match="SIGABRT|killed"):
        client.compile(FATAL)
    raw.ExecutableFree(executable)
    assert signal.SIGXFSZ not in signal.pthread_sigmask(signal.SIG_BLOCK, []) | signal.sigpending()
