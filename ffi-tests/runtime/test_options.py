"""XLA dumps the debug options that differ from its defaults, which shows what reached it."""

import os

import numpy as np
import pytest
from support.harness import isolated
from support.library import Client, Failure, lib
from support.options import (
    COLLECTIVE_TIMEOUT,
    DUMP_TO,
    FAST_MIN_MAX,
    THREADED_EIGEN,
    VECTOR_WIDTH,
    YNN_FUSIONS,
    offered,
)
from support.wire import encode

PROGRAM = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.negate %x : tensor<2xf32>
  return %y : tensor<2xf32> }"""


def changes(client, debug, folder):
    options = encode([(3, [(3, [*debug, (DUMP_TO, bytes(folder))])])])
    assert client.run(PROGRAM, np.ones(2, np.float32), options=options)[0].tolist() == [-1, -1]
    (dump,) = folder.glob("*.debug_options")
    # Fixed-width fields are lost by `decode`, as if the host had cleared them.
    ignored = ("xla_dump", "xla_gpu")
    # These two of our defaults have tests of their own.
    ignored += ("xla_cpu_collective_call_terminate", "xla_enable_hlo_sharding_v3")
    return {line for line in dump.read_text().splitlines() if not line.startswith(ignored)}


NAN_SAFE = "xla_cpu_enable_fast_min_max: false"


def test_a_few_options_leave_the_rest_at_their_defaults(client, tmp_path):
    debug = [(VECTOR_WIDTH, 128), (THREADED_EIGEN, 0), (9999, 1)]
    expected = {NAN_SAFE, "xla_cpu_prefer_vector_width: 128", "xla_cpu_multi_thread_eigen: false"}
    assert changes(client, debug, tmp_path) == expected


def test_the_offered_options_change_nothing(client, tmp_path):
    assert changes(client, offered(lib.ReactantGetDebugOptions), tmp_path) == {NAN_SAFE}


def test_an_offered_option_that_is_gone_was_set_to_zero(client, tmp_path):
    debug = [field for field in offered(lib.ReactantGetDebugOptions) if field[0] != THREADED_EIGEN]
    debug.append((FAST_MIN_MAX, 1))
    assert changes(client, debug, tmp_path) == {"xla_cpu_multi_thread_eigen: false"}


@isolated(XLA_FLAGS="--xla_cpu_prefer_vector_width=128 --xla_cpu_enable_fast_min_max=true")
def test_xla_flags_hold(tmp_path):
    assert (VECTOR_WIDTH, 128) in offered(lib.ReactantGetDebugOptions)
    assert changes(Client(), [], tmp_path) == {"xla_cpu_prefer_vector_width: 128"}


@pytest.mark.parametrize("in_file", [False, True])
@pytest.mark.parametrize(
    "own, limit", [("", -1), ("--xla_cpu_collective_call_terminate_timeout_seconds=9", 9)]
)
@isolated(REACTANT_COMPILE_WORKER=0, REACTANT_CACHE_MB=0)
def test_several_devices_wait_without_a_limit_unless_the_user_sets_one(
    own, limit, in_file, tmp_path
):
    (file := tmp_path / "flags").write_text(f"--xla_force_host_platform_device_count=2 {own}")
    os.environ["XLA_FLAGS"] = str(file) if in_file else file.read_text()
    client = Client()
    assert lib.ClientNumDevices(client.handle) == 2
    assert dict(offered(lib.ReactantGetDebugOptions))[COLLECTIVE_TIMEOUT] == limit % 2**64


def test_a_newer_enum_value_is_passed_in_silence(client, capfd):
    options = encode([(3, [(3, [(YNN_FUSIONS, bytes([4, 5]))])])])
    assert client.run(PROGRAM, np.ones(2, np.float32), options=options)[0][0] == -1
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("build", [[], [(3, [])]])
def test_empty_options_are_the_defaults(client, build):
    assert client.run(PROGRAM, np.ones(2, np.float32), options=encode([(3, build)]))[0][0] == -1


def test_the_offered_compile_options_compile(client):
    executable = client.compile(PROGRAM, encode(offered(lib.ReactantGetCompileOptions)))
    assert lib.PjRtLoadedExecutableNumReplicas(executable) == 1
    assert lib.PjRtLoadedExecutableNumPartitions(executable) == 1


@pytest.mark.parametrize(
    "options, message",
    [
        (b"\xff\xff", "not a CompileOptionsProto"),
        (encode([(3, 7)]), "not a CompileOptionsProto"),
        (encode([(3, [(9, [(1, 1), (2, 1), (3, [(1, 7)])])])]), "device_id 7"),
        (encode([(3, [(4, 3)])]), "device"),
        (encode([(3, [(4, -1)])]), "replica"),
        (encode([(7, [(1, b"xla_nonsense"), (2, [(2, 1)])])]), "xla_nonsense"),
    ],
)
def test_bad_options(client, options, message):
    with pytest.raises(Failure, match=message):
        client.compile(PROGRAM, options)
