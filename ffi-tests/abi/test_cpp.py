import pytest
from support.harness import CPU_PLUGIN, build, run
from support.library import ROOT


def test_example(tmp_path):
    program = build("../examples/add.cpp", tmp_path)
    assert run(program).stdout == "11 22 33\n"
    failed = run(program, env={"REACTANT_CPU_PLUGIN": tmp_path / "none"}, status=1)
    assert failed.stderr.startswith("error: REACTANT_CPU_PLUGIN names")


def test_wrapper(tmp_path):
    run(build("abi/wrapper.cpp", tmp_path, "-O0"), CPU_PLUGIN, tmp_path / "saved")


@pytest.mark.parametrize("standard", ["c++17", "c++20"])
def test_header_compiles_alone(standard):
    strict = ["-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Werror"]
    source = '#include "reactant_extra.hpp"'
    run("c++", f"-std={standard}", *strict, f"-I{ROOT}/include", "-fsyntax-only", "-xc++", "-",
        input=source)  # fmt: skip
