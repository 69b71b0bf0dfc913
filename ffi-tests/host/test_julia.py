"""Julia as the host. The cases are in host_cases.jl."""

import sys
import sysconfig
from pathlib import Path

import pytest
from support.faults import copy
from support.harness import JULIA_VERSIONS, OLD_PLUGIN, TESTS, build, julia, run
from support.library import LIBRARY


@pytest.fixture(scope="module", params=JULIA_VERSIONS)
def case(request, tmp_path_factory):
    presser = build("host/presser.c", tmp_path_factory.mktemp("c"), "-shared", "-fPIC", link=False)

    def case(name, *arguments, threads=4, timeout=200, **env):
        done = run(
            julia(request.param), "--startup-file=no", "-O0", f"--threads={threads}",
            TESTS / "host/host.jl", LIBRARY, name, *arguments,
            env={"PRESSER": presser, **env}, timeout=timeout,
        )  # fmt: skip
        assert done.stdout.endswith("passed\n")
        return done

    return case


@pytest.mark.parametrize(
    "name",
    [
        "hook_throws",
        "callbacks_collect",
        "others_collect_during_a_wait",
        "callbacks_call_the_library",
        "dropped_ifrt_uploads",
        "ctrl_c_in_waits",
        "ctrl_c_is_deferred_when_julia_says_so",
        "exit_with_callbacks_in_flight",
        "exit_with_a_callback_that_never_returns",
    ],
)
def test_case(case, name):
    assert case(name).stderr.replace("WARNING: Force throwing a SIGINT\n", "") == ""


@pytest.mark.parametrize("threads", [1, 4])
def test_callbacks_print(case, threads):
    lines = case("callbacks_print", threads=threads).stdout.splitlines()
    assert lines[:-1] == [f"line {number}" for number in range(1, 41)] * 2


@pytest.mark.parametrize("pace", ["wait", "run ahead"])
def test_50_gb_of_dropped_results(case, pace):
    peak = int(case("dropped_results", pace, timeout=400).stdout.split()[1])
    print(peak)
    assert peak < 2e9


def test_ctrl_c_in_a_load_and_a_compile(case, fake):
    case("ctrl_c_in_a_load_and_a_compile", REACTANT_CPU_PLUGIN=fake, FAKE_PLUGIN_WRAPS=OLD_PLUGIN)


def test_the_trial_sees_the_hosts_python(case, fake):
    folder, version = sysconfig.get_config_vars("LIBDIR", "LDVERSION")
    libpython = Path(folder, f"libpython{version}.so")
    case("python_state", libpython, fake, FAKE_PLUGIN="python@get", PYTHONHOME=sys.base_prefix)


def test_500_loads_beside_threaded_blas(case, fake, tmp_path):
    for index in range(500):
        copy(fake, tmp_path, f"{index}.so")
    case("loads_beside_blas", tmp_path, timeout=500)


@pytest.mark.parametrize("version", JULIA_VERSIONS)
def test_the_search_of_a_threads_state_reaches_the_field_and_stays_inside(version, tmp_path):
    source = tmp_path / "layout.c"
    source.write_text(
        '#include <julia.h>\nint main(void) { printf("%zu %zu", '
        "offsetof(jl_tls_states_t, defer_signal), sizeof(jl_tls_states_t)); }"
    )
    include = julia(version).parent.parent / "include"
    layout = build(source, tmp_path, "-isystem", include / "julia", "-isystem", include, link=False)
    field, size = map(int, run(layout).stdout.split())
    host = build("host/unknown_julia.c", tmp_path, "-rdynamic", f"-DSTATE_BYTES={size}")
    error, searched = map(int, run(host).stdout.split())
    assert error == 0
    assert field < searched <= size
