"""C and C++ as hosts. The cases are in host_cases.c."""

import os

import pytest
from support.faults import RETURNING
from support.harness import build, isolated, run
from support.library import Client
from support.programs import doubles


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    return build("host/host_cases.c", tmp_path_factory.mktemp("host"))


@pytest.mark.parametrize("case", [*RETURNING, "forks", "exit_in_callback", "exit_in_loop"])
def test_case(host, case):
    assert run(host, case).stderr == ""


@pytest.mark.parametrize("worker", [0, 1])
@pytest.mark.parametrize("cache", ["cache", "/dev/null"])
def test_exit_during_compiles(host, tmp_path, worker, cache):
    env = {"REACTANT_COMPILE_WORKER": worker, "REACTANT_CACHE_DIR": tmp_path / cache}
    for _ in range(3):
        assert run(host, "exit_in_compile", env=env).stderr == ""


def test_a_hook_that_throws(tmp_path):
    run(build("host/hook_throws.cpp", tmp_path))


@isolated()
def test_a_child_forked_before_the_first_client_works():
    if (child := os.fork()) == 0:
        os._exit(0 if doubles(Client()) else 1)
    assert os.waitpid(child, 0)[1] == 0


@isolated(REACTANT_CACHE_DIR="/dev/null")
def test_a_host_without_stdio():
    os.closerange(0, 3)
    assert doubles(Client())
