"""The examples print their results, and nothing else."""

import pytest
from support.harness import JULIA_VERSIONS, build, julia, run
from support.library import ROOT

EXAMPLES = ROOT / "examples"
OUTPUTS = {
    "add.c": "11 22 33\n",
    "add.jl": "Float32[11.0, 22.0, 33.0]\n",
    "callback.c": "20\nerror: x is negative\n30\n",
}


def examples(suffix):
    return pytest.mark.parametrize("name", [name for name in OUTPUTS if name.endswith(suffix)])


@examples(".c")
def test_a_c_example(name, tmp_path):
    done = run(build(EXAMPLES / name, tmp_path, "-std=c99", "-pedantic"))
    assert (done.stdout, done.stderr) == (OUTPUTS[name], "")


@examples(".jl")
@pytest.mark.parametrize("version", JULIA_VERSIONS)
def test_a_julia_example(name, version):
    done = run(julia(version), "--startup-file=no", EXAMPLES / name)
    assert (done.stdout, done.stderr) == (OUTPUTS[name], "")


def test_the_julia_example_throws_without_a_plugin(tmp_path):
    missing = {"REACTANT_CPU_PLUGIN": tmp_path / "missing.so"}
    done = run(julia(), "--startup-file=no", EXAMPLES / "add.jl", env=missing, status=1)
    assert "LoadError" in done.stderr and "missing.so" in done.stderr
