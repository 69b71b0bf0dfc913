"""CUDA without a GPU, on stand-ins for the plugin and the driver."""

import sys
import tomllib
from ctypes import c_char_p

import numpy as np
import pytest
from support.gpu import Failed, Process
from support.harness import TESTS, run
from support.library import COMMAND, Failure, lib


@pytest.fixture(scope="module")
def host(stand_ins):
    process = Process("support.gpu", **stand_ins)
    yield process
    assert process.finish() == 0


@pytest.fixture
def no_driver(tmp_path):
    """Hides any real one."""
    (tmp_path / "libcuda.so.1").touch()
    return {"LD_LIBRARY_PATH": tmp_path}


def test_the_tests_for_a_gpu(stand_ins):
    quick = "not test_round_trip or float32 or int4"
    run(sys.executable, "-m", "pytest", TESTS / "cuda/on_gpu.py", "-k", quick, env=stand_ins)


def test_each_option_arrives(host):
    host("gpu_client(allowed=[1, 0], fraction=0.375, preallocate=True, name=b'gpu').handle")
    alone = {"node_id": "int 0", "num_nodes": "int 1"}
    assert host("take_record()") == alone | {
        "platform_name": "string gpu",
        "visible_devices": "list 1 0",
        "memory_fraction": "float 0.375",
        "preallocate": "bool 1",
    }
    host("gpu_client(name=None).handle")
    assert host("take_record()") == alone | {
        "memory_fraction": "float 0.5",
        "preallocate": "bool 0",
    }


@pytest.mark.parametrize(
    "arguments, message",
    [
        ("allowed=[]", "allowed_devices is empty"),
        ("allowed=[0, 2]", "allowed_devices has 2"),
        ("allowed=[-1]", "allowed_devices has -1"),
        ("fraction=-0.5", "memory_fraction is -0.5"),
        ("fraction=float('nan')", "memory_fraction is NaN"),
        ("node=1", "node_id must be .* is 1 of 1"),
        ("nodes=2", "2 nodes need a distributed client"),
        ("nodes=2, job=8", "expected a handle to a distributed client"),
    ],
)
def test_bad_options(host, arguments, message):
    with pytest.raises(Failed, match=message):
        host(f"gpu_client({arguments})")


@pytest.mark.parametrize(
    "settings, message",
    [
        (None, "no NVIDIA driver is installed"),
        ({"FAKE_CUDA_INIT": 34}, "no NVIDIA driver is installed .*stub"),
        ({"FAKE_CUDA_GPUS": 0}, "the NVIDIA driver finds no GPU"),
        ({"FAKE_CUDA_GPUS": 0, "CUDA_VISIBLE_DEVICES": 7}, 'GPU with CUDA_VISIBLE_DEVICES="7"'),
        ({"FAKE_CUDA_VERSION": 12040}, "too old: it supports CUDA 12.4, and .* needs CUDA 13"),
        ({"FAKE_CUDA_INIT": 803}, r"driver cannot start: CUDA error 803 \(the fake's words\)"),
        ({"REACTANT_CUDA_PLUGIN": "/missing"}, "reactant-extra install cuda"),
    ],
)
def test_the_error_says_what_is_missing(stand_ins, no_driver, settings, message):
    process = Process("support.gpu", **stand_ins | (settings or no_driver))
    with pytest.raises(Failed, match=message):
        process("gpu_client()")
    assert process("lib.ClientNumDevices(Client().handle)") == 1
    assert process.finish() == 0


def test_the_driver_loads_at_the_first_query(stand_ins):
    process, loaded = (
        Process("support.gpu", **stand_ins),
        "'libcuda' in open('/proc/self/maps').read()",
    )
    assert process("lib.ReactantHermeticCudaGetVersion()") == 0
    process("lib.registerReactantXLAFFI(), Client().handle, lib.ReactantHandleCuResult(0)")
    with pytest.raises(Failed, match="CUDA error 700"):
        process("lib.ReactantHandleCuResult(700)")
    assert not process(loaded)
    assert process("lib.ReactantCudaDriverGetVersion()") == 13020
    assert process(loaded)
    assert process.finish() == 0


def test_queries_without_a_driver(no_driver):
    process = Process("support.gpu", **no_driver)
    assert process("lib.ReactantCudaDriverGetVersion()") == 0
    with pytest.raises(Failed, match="no NVIDIA driver"):
        process("lib.ReactantCudaDeviceGetWarpSizeInThreads()")
    assert process.finish() == 0


def test_device_properties(host):
    # The stand-in answers with 1000 times the device plus the attribute's number in cuda.h.
    host("bool(p := __import__('support.library').library.struct('DeviceProperties')())")
    host("lib.ReactantCudaDeviceGetProperties(c.byref(p), 1)")
    assert host("[v if type(v := getattr(p, n)) is int else v[:] for n, _ in p._fields_]") == [
        2 << 36, 1008, 1012, 1010, 1001, [1002, 1003, 1004], [1005, 1006, 1007], 1009, 1075, 1076,
        1016, 1019, 1038, 1039,
    ]  # fmt: skip
    with pytest.raises(Failed, match="there is no GPU 2"):
        host("lib.ReactantCudaDeviceGetProperties(c.byref(p), 2)")
    with pytest.raises(Failed, match="jlprops is NULL"):
        host("lib.ReactantCudaDeviceGetProperties(None, 0)")


def test_a_kernel_is_inspected_and_nothing_is_kept(host):
    host("len(v := [c.c_int32() for _ in range(3)])")
    inspect = "lib.ReactantCudaGetRegsSpillsMaxThreadsFromBinary(b'add', {}, *map(c.byref, v))"
    host(inspect.format(b"add"))
    assert host("[output.value for output in v]") == [116, 112 // 4, 100]
    with pytest.raises(Failed, match="cuModuleGetFunction: CUDA error 500"):
        host(inspect.format(b"other"))
    assert host("c.c_int.in_dll(c.CDLL('libcuda.so.1'), 'fake_references').value") == 0


def test_untyped_custom_calls_reach_present_and_future_clients(stand_ins):
    process = Process("support.gpu", **stand_ins)
    process("lib.RegisterCustomCallTarget(b'early', 0x10, b'CUDA'), gpu_client().handle")
    process("lib.RegisterCustomCallTarget(b'late', 0x20, b'gpu')")
    record = process("take_record()")
    assert (record["early"], record["late"]) == ("untyped 0x10", "untyped 0x20")
    with pytest.raises(Failed, match="CPU plugin takes no untyped"):
        process("lib.RegisterCustomCallTarget(b'other', 0x10, b'Host')")
    assert process.finish() == 0


def test_the_llvm_option_that_reactant_gives_with_a_gpu_client():
    def parse(option):
        lib.ReactantLLVMParseCommandLineOptions(2, (c_char_p * 2)(b"", option), None)

    parse(b"--nvptx-fma-level=1")
    with pytest.raises(Failure, match="no LLVM to give .*level=0"):
        parse(b"--nvptx-fma-level=0")


def test_the_command(stand_ins, no_driver, tmp_path):
    report = run(COMMAND, "doctor", "--platform", "cuda", env=stand_ins).stdout
    assert "platform: cuda" in report and "the right result" in report
    failed = run(COMMAND, "doctor", "--platform", "cuda", env=stand_ins | no_driver, status=1)
    assert "no NVIDIA driver" in failed.stderr

    program = tmp_path / "iota.mlir"
    program.write_text(
        """func.func @main() -> tensor<3xf32> {
          %0 = stablehlo.iota dim = 0 : tensor<3xf32>
          return %0 : tensor<3xf32>
        }"""
    )
    run(COMMAND, "run", "--platform", "cuda", program, "-o", tmp_path, env=stand_ins)
    assert list(np.load(tmp_path / "result0.npy")) == [0, 1, 2]


def test_a_julia_project_selects_cuda_and_back(tmp_path):
    plugin = tmp_path / "jax_plugins/xla_cuda13/xla_cuda_plugin.so"
    ptxas, preferences = tmp_path / "nvidia/cu13/bin/ptxas", tmp_path / "LocalPreferences.toml"
    for file in plugin, ptxas, tmp_path / "Project.toml":
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    preferences.write_text('[Reactant_jll]\nptxas_path = "mine"\n')

    def switch(*arguments):
        run(COMMAND, "julia", *arguments, cwd=tmp_path, env={"REACTANT_CUDA_PLUGIN": plugin})
        settings = tomllib.loads(preferences.read_text())["Reactant_jll"]
        return [settings.get(key) for key in ("gpu", "gpu_version", "ptxas_path")]

    assert switch("enable", "--platform", "cuda") == ["cuda", "13.0", str(ptxas)]
    assert switch("enable") == ["none", "none", None]
    assert switch("disable") == [None, None, "mine"]
