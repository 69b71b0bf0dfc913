"""Tests for what `reactant-extra install cuda` fetches. They need no GPU."""

import platform
import re
import sys
import time

import pytest
from support.gpu import Failed, Process
from support.harness import DATA, build, run
from support.library import ROOT

FOLDER = DATA / platform.machine() / "jax-cuda13-pjrt-0.10.2-cuda-13.2.2"
TOOLKIT = FOLDER / "nvidia/cu13"
DRIVER = (ROOT / "src/cuda/mod.rs").read_text()


def refusal(**env):
    process, start = Process("support.gpu", **env), time.monotonic()
    with pytest.raises(Failed) as failure:
        process("gpu_client()")
    assert time.monotonic() - start < 60
    assert process("lib.ClientNumDevices(Client().handle)") == 1
    assert process.finish() == 0
    return str(failure.value)


def test_it_loads_and_says_what_is_missing():
    message = refusal(CUDA_VISIBLE_DEVICES="")
    assert re.search("no NVIDIA driver is installed|the NVIDIA driver finds no GPU", message)
    assert "cannot make a client of the plugin" in message


def test_it_refuses_an_old_driver(tmp_path):
    build("cuda/driver.c", tmp_path, "-shared", "-fPIC", link=False, name="libcuda.so.1")
    message = refusal(LD_LIBRARY_PATH=tmp_path, FAKE_CUDA_VERSION=12080)
    assert re.search("too old: it supports CUDA 12.8, and .* needs CUDA 13", message)


def test_the_libraries_and_tools_are_where_the_plugin_looks():
    plugin = FOLDER / "jax_plugins/xla_cuda13/xla_cuda_plugin.so"
    paths = re.search(r"rpath: \[(.*)\]", run("readelf", "-d", plugin).stdout)[1]
    folders = [plugin.parent / path.removeprefix("$ORIGIN/") for path in paths.split(":")]
    for name in "cudart cublas cublasLt cudnn cufft cupti nvrtc nccl nvshmem_host".split():
        library = next(file for folder in folders for file in folder.glob(f"lib{name}.so.*"))
        run(sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1])", library)
    assert "release 13.2" in run(TOOLKIT / "bin/ptxas", "--version").stdout
    assert (TOOLKIT / "nvvm/libdevice/libdevice.10.bc").exists()


def test_our_declarations_match_cuda_h(tmp_path):
    checks = re.findall(r"const (CUDA_ERROR_\w+): c_uint = (\d+)", DRIVER)
    for enum, prefix in [("Device", "CU_DEVICE_ATTRIBUTE"), ("Kernel", "CU_FUNC_ATTRIBUTE")]:
        members = re.search(rf"enum {enum}Attribute {{(.*?)}}", DRIVER, re.S)[1]
        for name, value in re.findall(r"(\w+) = (\d+)", members):
            checks.append((prefix + re.sub("([A-Z])", r"_\1", name).upper(), value))
    functions = re.findall(r"^    (cu\w+)\((.*)\);", DRIVER, re.M)
    assert len(checks) > 20 and len(functions) > 15

    lines = ["#include <cuda.h>", "#include <initializer_list>"]
    lines += ["template <class... P> constexpr long sizes(CUresult (*)(P...)) {"]
    lines += ["  long n = 0; for (long s : {0L, long(sizeof(P))...}) n = 10 * n + s; return n; }"]
    lines += [f"static_assert({name} == {value});" for name, value in checks]
    for name, parameters in functions:
        types = re.findall(r": ([^,]+)", parameters)
        sizes = "".join("4" if type in ("c_int", "c_uint") else "8" for type in types)
        lines.append(f"static_assert(sizes({name}) == {int(sizes or 0)});")
        # A name that the header redirects to a newer version is the wrong one to look up.
        lines.append(f"#ifdef {name}\n#error {name}\n#endif")
    source = tmp_path / "check.cc"
    source.write_text("\n".join(lines))
    build(source, tmp_path, "-c", "-isystem", TOOLKIT / "include", link=False)
