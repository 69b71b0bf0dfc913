"""Files that are no plugin, and plugins that are older or newer than the one we pin."""

import ctypes as c
import os
import signal

import numpy as np
import pytest
from support.faults import build_fake, load, slot, wrapping
from support.harness import isolated
from support.library import Client, Failure, download, lib, raw
from support.programs import ADD, doubles


@isolated()
def test_each_bad_file_has_its_message(fake, tmp_path):
    good, path = fake.read_bytes(), tmp_path / "plugin.so"
    needed = build_fake(tmp_path, "-Wl,-soname,libgone.so", name="libgone.so")
    needy = build_fake(tmp_path, "-Wl,--no-as-needed", needed).read_bytes()
    needed.unlink()
    cases = [
        (None, "", "there is no such file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "", "not a shared library"),
        (good[:18] + bytes([243, 0]) + good[20:], "", "another architecture: riscv64"),
        (good[: good.index(b"GetPjrtApi") + 2000], "", "SIGBUS.*constructors"),
        (needy, "", "depends on is missing.*libgone.so"),
        (build_fake(tmp_path, "-DGetPjrtApi=Other").read_bytes(), "", "no symbol GetPjrtApi"),
        (good, "null-table", "table is NULL"),
        (good, "size=8", "too short: 8 bytes"),
        (good, "size=48", "too short to have PJRT_Error_Message"),
        (good, f"null={slot('PJRT_Client_Create')}", "slot for PJRT_Client_Create is NULL"),
        (good, "major=1 minor=2", "PJRT version 1.2"),
    ]
    for contents, os.environ["FAKE_PLUGIN"], message in cases:
        if contents:
            path.write_bytes(contents)
        with pytest.raises(Failure, match=f"cannot load the plugin {path}: .*{message}"):
            load(path)
    with pytest.raises(Failure, match="directory"):
        load(tmp_path)
    # Had any of them entered the process, the loader would serve it again for this path.
    os.environ["FAKE_PLUGIN"] = ""
    assert load(path) == load(path)
    assert doubles(Client())


def null(*functions):
    return " ".join(f"null={slot('PJRT_' + function)}" for function in functions)


LOOP = """func.func @main(%n: tensor<i32>) -> tensor<i32> {
  %one = stablehlo.constant dense<1> : tensor<i32>
  %0 = stablehlo.while(%i = %one) : tensor<i32> cond {
    %1 = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %1 : tensor<i1>
  } do {
    %1 = stablehlo.add %i, %i : tensor<i32>
    stablehlo.return %1 : tensor<i32>
  }
  return %0 : tensor<i32>
}"""


@pytest.mark.parametrize(
    "words",
    [
        "longer minor=999",
        f"minor=40 size={slot('PJRT_Buffer_UnsafePointer') + 8}",
        "no-extensions",
        null("Executable_OptimizedProgram"),
        null("Executable_Serialize", "Executable_DeserializeAndLoad"),
        null("Buffer_UnsafePointer", "Client_CreateUninitializedBuffer"),
        null("Plugin_Initialize", "Plugin_Attributes", "Error_GetCode", "Client_PlatformVersion"),
    ],
)
@isolated()
def test_other_versions_compute(fake, tmp_path, words):
    client = wrapping(fake, tmp_path, words)
    assert doubles(client) and doubles(client)
    assert client.run(LOOP, np.int32(1000)) == [1024]
    large = np.arange(1 << 20, dtype=np.int32)
    buffer = client.upload(large)
    lib.CopyToBuffer(client.handle, buffer, large[9:].ctypes.data, 4, 4, None)
    large[1] = 9
    np.testing.assert_array_equal(download(lib.CopyBufferToDevice(buffer, client.device)), large)
    with pytest.raises(Failure, match="custom op 'nonsense' is unknown"):
        client.compile("nonsense")


@isolated()
def test_a_missing_function_is_named(fake, tmp_path):
    client = wrapping(fake, tmp_path, null("LoadedExecutable_Execute") + " no-extensions")
    with pytest.raises(Failure, match="slot for PJRT_LoadedExecutable_Execute is NULL"):
        doubles(client)
    call = "stablehlo.custom_call @xla_throw_error(%x) {api_version = 4 : i32, backend_config = {}}"
    with pytest.raises(Failure, match="lacks the extension"):
        client.compile(ADD.replace("stablehlo.add %x, %x :", call + " : (tensor<3xf32>) ->"))


@isolated()
def test_a_panic_is_a_quiet_error(fake, tmp_path):
    client = wrapping(fake, tmp_path, "extra-output")
    os.dup2(os.open(tmp_path / "stderr", os.O_CREAT | os.O_WRONLY), 2)
    with pytest.raises(Failure, match="has a bug, please report it: index out of bounds"):
        doubles(client)
    assert (tmp_path / "stderr").read_text() == ""
    assert download(client.upload(np.int32(7))) == 7


def handlers():
    actions = [c.create_string_buffer(256) for _ in range(signal.NSIG)]
    for number, action in enumerate(actions):
        c.CDLL(None).sigaction(number, None, action)
    return [action.raw[:8] for action in actions], signal.pthread_sigmask(signal.SIG_BLOCK, [])


@pytest.mark.parametrize("stage", ["none", "constructor", "get", "initialize", "client"])
@pytest.mark.parametrize("worker", ["0", "1"])
@isolated()
def test_signal_handlers_stay(fake, tmp_path, stage, worker):
    os.environ["REACTANT_COMPILE_WORKER"] = worker
    signal.signal(signal.SIGSEGV, print)
    before = handlers()
    assert doubles(wrapping(fake, tmp_path, f"signals@{stage}"))
    assert handlers() == before


@pytest.mark.parametrize("jax_first", [True, False])
@isolated(REACTANT_COMPILE_WORKER=0)
def test_beside_jax(tmp_path, jax_first):
    """Without the worker, both copies of LLVM compile in this process."""
    os.environ["REACTANT_CACHE_DIR"] = str(tmp_path)

    def with_jax(power):
        import jax

        return jax.jit(lambda x: x**power)(np.float32(2)) == 2**power

    assert not jax_first or with_jax(2)
    client = Client()
    assert doubles(client) and with_jax(3)
    assert client.run(LOOP, np.int32(5)) == [8] and with_jax(4)
    raw.FreeClient(client.handle)
