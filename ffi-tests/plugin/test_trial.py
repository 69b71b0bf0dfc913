"""A plugin that would end the process is caught in a throwaway one."""

import ctypes as c
import os
import signal
import subprocess
import sys
import time

import pytest
from support.faults import build_fake, copy, load
from support.harness import CPU_PLUGIN, TESTS, build, isolated, run
from support.library import COMMAND, Client, Failure, lib
from support.processes import children, descriptors, eventually, is_running
from support.programs import ADD, doubles


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    return build_fake(tmp_path_factory.mktemp("fake"), name="fake_cpu.so")


STAGES = {
    "constructor": "its constructors",
    "get": "GetPjrtApi",
    "initialize": "PJRT_Plugin_Initialize",
    "client": "PJRT_Client_Create",
}


@pytest.mark.parametrize("sigchld", ["default", "ignored", "reaped"])
@isolated()
def test_every_death_at_every_stage(fake, sigchld):
    if sigchld != "default":
        reap = lambda *_: c.CDLL(None).waitpid(-1, None, os.WNOHANG)  # noqa: E731
        signal.signal(signal.SIGCHLD, signal.SIG_IGN if sigchld == "ignored" else reap)
    causes = {"abort": "SIGABRT", "segv": "SIGSEGV", "exit": "exit(0)", "throw": "thrown by the"}
    before = descriptors()
    for stage, name in STAGES.items():
        for fault, cause in causes.items():
            os.environ["FAKE_PLUGIN"] = f"{fault}@{stage}"
            with pytest.raises(Failure) as failure:
                load(fake)
            for part in [str(fake), name, cause, f"\nthe fake does {fault}@{stage}"]:
                assert part in str(failure.value), failure.value
    assert str(fake) not in open("/proc/self/maps").read()
    os.environ["FAKE_PLUGIN"] = ""
    assert load(fake)
    assert (children(), descriptors()) == ([], before)
    assert doubles(Client())


@pytest.mark.parametrize("fault", ["hang@constructor", "deadlock@get", "spam@initialize"])
@isolated(timeout=60, REACTANT_PLUGIN_TIMEOUT=3)
def test_a_hang_times_out(fake, fault):
    os.environ["FAKE_PLUGIN"], before, start = fault, descriptors(), time.monotonic()
    stage = STAGES[fault.partition("@")[2]]
    with pytest.raises(Failure, match=f"(?s){fake}.*{stage}.*PLUGIN_TIMEOUT.*stderr") as failure:
        load(fake)
    assert failure.value.code == 4 and time.monotonic() - start >= 3
    assert (children(), descriptors()) == ([], before)
    os.environ.update(FAKE_PLUGIN="", REACTANT_PLUGIN_TIMEOUT="soon")
    with pytest.raises(Failure, match='REACTANT_PLUGIN_TIMEOUT is "soon"'):
        load(fake)
    del os.environ["REACTANT_PLUGIN_TIMEOUT"]
    assert load(fake)


# A deadlock is seen at once, and so does not use up this timeout.
@pytest.mark.parametrize("fault, seconds", [("fork-deadlock", "1000"), ("fork-hang", "6")])
@isolated(timeout=60)
def test_a_fresh_process_decides_after_a_stall(fake, fault, seconds):
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    os.environ.update(FAKE_PLUGIN_HOST=str(os.getpid()), REACTANT_PLUGIN_TIMEOUT=seconds)
    if fault == "fork-deadlock":
        os.environ["FAKE_PLUGIN"] = f"{fault}@constructor segv@initialize"
        with pytest.raises(Failure, match="SIGSEGV.* in PJRT_Plugin_Initialize"):
            load(fake)
    os.environ["FAKE_PLUGIN"] = f"{fault}@constructor"
    assert load(fake) and children() == []


@isolated(timeout=60, REACTANT_PLUGIN_TIMEOUT=6, FAKE_PLUGIN="host-hang@get")
def test_a_hang_that_needs_the_host_times_out(fake):
    with pytest.raises(Failure, match="timed out in this process"):
        load(fake)
    del os.environ["REACTANT_PLUGIN_TIMEOUT"]
    assert doubles(Client())


@isolated(FAKE_PLUGIN="abort@client")
def test_no_other_plugin_has_a_client_made(fake, tmp_path):
    assert load(copy(fake, tmp_path, "accelerator.so"))


@isolated()
def test_bad_xla_flags(tmp_path):
    for os.environ["XLA_FLAGS"], message in [
        ("--xla_no_such_flag", "Unknown flag in XLA_FLAGS: --xla_no_such_flag"),
        ("--xla_cpu_enable_fast_math=perhaps", "xla_cpu_enable_fast_math"),
        ("no/such/file", "no/such/file"),
    ]:
        with pytest.raises(Failure, match=f"(?s)PJRT_Client_Create.*{message}"):
            Client()
    os.environ["XLA_FLAGS"] = ""
    lib.LoadPjrtPlugin(b"cpu", bytes(CPU_PLUGIN), None)
    os.environ["XLA_FLAGS"] = "--xla_set_after_loading"
    with pytest.raises(Failure, match="Unknown flag in XLA_FLAGS"):
        Client()
    os.environ["XLA_FLAGS"] = ""
    client = Client()
    os.environ.update(XLA_FLAGS="--xla_set_too_late", REACTANT_CACHE_DIR=str(tmp_path))
    assert doubles(client) and children() and doubles(Client())


def test_the_command_tries_plugins_too(fake, tmp_path):
    (tmp_path / "add.mlir").write_text(ADD)
    env = {"REACTANT_CPU_PLUGIN": fake, "FAKE_PLUGIN": "abort@get"}
    done = run(COMMAND, "run", tmp_path / "add.mlir", env=env, status=1)
    assert "SIGABRT" in done.stderr


def test_the_trial_ends_with_a_killed_host(fake):
    script = f"from support.faults import load; load({bytes(fake)!r})"
    env = {**os.environ, "FAKE_PLUGIN": "hang@get"}
    with subprocess.Popen([sys.executable, "-c", script], cwd=TESTS, env=env) as host:
        try:
            mapped = lambda pid: is_running(pid) and str(fake) in open(f"/proc/{pid}/maps").read()  # noqa: E731
            [child] = eventually(lambda: list(filter(mapped, children(host.pid))))
        finally:
            host.kill()
    eventually(lambda: not is_running(child))


@pytest.mark.parametrize("sigchld", ["default", "ignored"])
def test_500_loads_from_a_busy_host(fake, tmp_path, sigchld):
    for index in range(500):
        copy(fake, tmp_path, f"{index}.so")
    done = run(build("plugin/busy_host.c", tmp_path), tmp_path, fake, sigchld, timeout=400)
    assert done.stdout == "started\nloaded 500\nexit handler\n"
    assert (tmp_path / "buffered").read_text() == "once"
