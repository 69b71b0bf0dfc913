"""`reactant-extra install`, into a data folder of each test's own."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import time

import jaxlib
import pip
import pytest
from support.harness import CPU_PLUGIN, DATA, run
from support.library import COMMAND

PLUGIN = CPU_PLUGIN.relative_to(DATA.parent)
FOLDER = PLUGIN.parents[1]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "download", "--no-deps", "jaxlib==0.12.2", "-d", folder,
        timeout=500)  # fmt: skip
    [wheel] = folder.iterdir()
    yield wheel
    wheel.unlink()


@pytest.fixture
def data(tmp_path, monkeypatch):
    folder = tmp_path / "my data, é"
    monkeypatch.setenv("XDG_DATA_HOME", str(folder))
    monkeypatch.delenv("REACTANT_CPU_PLUGIN", raising=False)
    yield folder
    shutil.rmtree(folder, ignore_errors=True)


def start(*options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([COMMAND, "install", "cpu", *options], **pipes)


def wait_until_unpacking(data, process):
    while not any(data.glob(f"*/{platform.machine()}/.*.partial/unpacked")):
        assert process.poll() is None
        time.sleep(0.002)


def contents(data):
    return [path.name for path in (data / FOLDER.parent).iterdir() if path.suffix != ".lock"]


def assert_installed(data):
    assert contents(data) == [FOLDER.name]
    # An index follows the library, and depends on the release that installed it.
    size = os.path.getsize(os.path.join(jaxlib.__path__[0], PLUGIN.name))
    run("cmp", f"--bytes={size}", data / PLUGIN, CPU_PLUGIN)
    assert (data / PLUGIN).stat().st_size > size
    assert "Apache License" in next((data / FOLDER).glob("*/licenses/LICENSE.txt")).read_text()


def test_a_download_through_pip_is_found_and_works(data, wheel):
    assert "reactant-extra install cpu" in run(COMMAND, "doctor", status=1).stderr
    mirror = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": wheel.parent}
    assert run(COMMAND, "install", "cpu", env=mirror).stdout == f"Installed in {data / FOLDER}\n"
    assert_installed(data)
    assert str(data / PLUGIN) in run(COMMAND, "doctor").stdout
    run(COMMAND, "install", "cpu", env={"PATH": ""})


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_installation_is_not_used_and_can_be_repeated(data, wheel, stop):
    process = start("--wheel", wheel)
    wait_until_unpacking(data, process)
    process.send_signal(stop)
    process.communicate(timeout=60)
    assert process.returncode == -stop
    assert "found no cpu plugin" in run(COMMAND, "doctor", status=1).stderr
    run(COMMAND, "install", "cpu", "--wheel", wheel.name, cwd=wheel.parent)
    assert_installed(data)


def test_the_second_of_two_installations_waits_for_the_first(data, wheel):
    first = start("--wheel", wheel)
    wait_until_unpacking(data, first)
    os.kill(first.pid, signal.SIGSTOP)
    try:
        second = start("--wheel", wheel)
        assert "Waiting for another installation" in second.stderr.readline()
    finally:
        os.kill(first.pid, signal.SIGCONT)
    for process in first, second:
        assert "Installed in" in process.communicate(timeout=120)[0]
        assert process.returncode == 0
    assert_installed(data)


@pytest.mark.parametrize("name", ["require-virtualenv", "require-venv"])
def test_pip_may_be_told_to_stay_in_virtual_environments(data, wheel, tmp_path, name):
    """This python3 is in none."""
    (config := tmp_path / "pip.conf").write_text(f"[global]\n{name} = true")
    (tmp_path / "python3").symlink_to(os.path.realpath(sys.executable))
    (tmp_path / "pip").symlink_to(os.path.dirname(pip.__file__))
    env = {"PATH": tmp_path, "PYTHONPATH": tmp_path, "PIP_CONFIG_FILE": config, "PIP_NO_INDEX": 1}
    env |= {"PIP_" + name.upper().replace("-", "_"): "true", "PIP_FIND_LINKS": wheel.parent}
    run(COMMAND, "install", "cpu", env=env)
    assert_installed(data)


def test_a_wheel_with_another_hash_is_refused(data, wheel, tmp_path):
    altered = tmp_path / wheel.name
    altered.write_bytes(wheel.read_bytes() + b"\0")
    error = run(COMMAND, "install", "cpu", "--wheel", altered, status=1).stderr
    assert "must have the SHA-256" in error and str(altered) in error
    mirror = {"PIP_NO_INDEX": 1, "PIP_FIND_LINKS": tmp_path}
    assert "HASHES" in run(COMMAND, "install", "cpu", env=mirror, status=1).stderr
    assert contents(data) == []
    altered.unlink()


def test_each_failure_names_its_cause(data, tmp_path):
    error = run(COMMAND, "install", "cpu", "--wheel", tmp_path / "no.whl", status=1).stderr
    assert "no.whl: No such file" in error
    error = run(COMMAND, "install", "cpu", env={"PATH": tmp_path}, status=1).stderr
    assert "cannot run python3" in error and "--wheel" in error
    error = run(COMMAND, "install", "cpu", env={"PIP_NO_INDEX": 1}, status=1).stderr
    assert "pip could not download" in error and "need python3" not in error
    (python := tmp_path / "python3").write_text(f'#!/bin/sh\nexec {sys.executable} -I -S "$@"')
    python.chmod(0o755)
    error = run(COMMAND, "install", "cpu", env={"PATH": tmp_path}, status=1).stderr
    assert "python3 has no pip" in error
    assert contents(data) == []
    (file := tmp_path / "file").touch()
    error = run(COMMAND, "install", "cpu", env={"XDG_DATA_HOME": file}, status=1).stderr
    assert f"cannot write to {file}" in error
