import ctypes as c
import re
import shutil
import sys

import numpy as np
import pytest
from support.harness import CPU_PLUGIN, build, run
from support.library import (
    LIBRARY,
    ROOT,
    Client,
    Failure,
    int64s,
    lib,
    pointers,
    raw,
    struct,
    take_text,
)

PATH = bytes(CPU_PLUGIN)
# It gives XLA something to say.
CHATTY = {"TF_CPP_VMODULE": "cpu_client=1"}


def test_devices(client):
    devices = pointers([None])
    assert take_text(lib.ClientGetPlatformName(client.handle)) == "cpu"
    assert (
        lib.ClientNumDevices(client.handle) == lib.ClientNumAddressableDevices(client.handle) == 1
    )
    for fill in (lib.ClientGetDevices, lib.ClientGetAddressableDevices):
        fill(client.handle, devices)
        assert devices[0] == client.device == lib.ClientGetDevice(client.handle, 0)
    assert lib.DeviceToClient(client.device) == client.handle
    assert lib.pjrt_device_is_addressable(client.device)
    assert (
        lib.ClientProcessIndex(client.handle) == lib.PjRtDeviceGetGlobalDeviceId(client.device) == 0
    )
    with pytest.raises(Failure, match="1 devices has the id 5"):
        lib.ClientGetDevice(client.handle, 5)


def test_create_options():
    def create(kind, **value):
        name = c.create_string_buffer(b"cpu_device_count")
        option = struct("ReactantOption")(name=c.addressof(name), kind=kind, **value)
        return lib.ReactantClientCreate(PATH, c.byref(option), 1)

    client = create(1, integer=5)
    assert lib.ClientNumDevices(client) == 5
    assert lib.PjRtDeviceGetLocalHardwareId(lib.ClientGetAddressableDevice(client, 4)) == 4
    raw.FreeClient(client)
    for kind, value, message in [(1, 0, "from 1 to"), (4, 1, "an integer"), (9, 1, "unknown kind")]:
        with pytest.raises(Failure, match=message):
            create(kind, integer=value)


def test_each_way_to_a_plugin():
    error = c.c_char_p()
    api = lib.LoadPjrtPlugin(b"Example", PATH, c.byref(error))
    assert lib.InitializePjrtPlugin(b"example", c.byref(error)) == 0
    for handle in (
        lib.MakeClientFromApi(api, b"example", b"EXAMPLE", c.byref(error)),
        lib.MakeClientUsingPluginAPI(b"example", PATH, b"EXAMPLE", c.byref(error)),
        lib.MakeTPUClient(PATH, c.byref(error)),
    ):
        program = "func.func @main(%x: tensor<f32>) -> tensor<f32> { return %x : tensor<f32> }"
        assert Client(handle).run(program, np.float32(7)) == [7]
        raw.FreeClient(handle)
    assert error.value is None
    assert raw.InitializePjrtPlugin(b"absent", c.byref(error)) == 5
    assert b"call LoadPjrtPlugin first" in error.value


def test_the_search_for_the_cpu_plugin(tmp_path):
    example = build(
        ROOT / "examples/add.c", tmp_path, f"-L{LIBRARY.parent}", "-lReactantExtra", link=False
    )
    shutil.copy(LIBRARY, tmp_path)
    env = {
        "LD_LIBRARY_PATH": tmp_path,
        "XDG_DATA_HOME": tmp_path / "data",
        "REACTANT_CPU_PLUGIN": None,
    }

    message = run(example, env=env, status=1).stderr
    for place in ("REACTANT_CPU_PLUGIN", tmp_path / "jaxlib_cpu.so", tmp_path / "data"):
        assert str(place) in message
    assert "reactant-extra install cpu" in message
    done = run(example, env=env | {"REACTANT_CPU_PLUGIN": CPU_PLUGIN})
    assert (done.stdout, done.stderr) == ("11 22 33\n", "")

    (tmp_path / "jaxlib_cpu.so").symlink_to(CPU_PLUGIN)
    assert run(example, env=env).stdout == "11 22 33\n"
    wrong = run(example, env=env | {"REACTANT_CPU_PLUGIN": tmp_path / "absent.so"}, status=1)
    assert "absent.so, which does not exist" in wrong.stderr


@pytest.mark.parametrize(
    "setup, env, ours, xla",
    [
        ("", None, False, False),
        ("", "info", True, True),
        ("", "xla=info", False, True),
        ("lib.InitializeLogs(); lib.SetLogLevel(0)", None, True, True),
        ("lib.SetModuleLogLevel(b'ReactantExtra::plugin', 0)", None, True, False),
    ],
)
def test_logging(setup, env, ours, xla):
    script = f"from support.library import *\n{setup}\nClient()"
    log = run(
        sys.executable, "-c", script, env={"REACTANT_LOG": env, **CHATTY}, cwd=ROOT / "ffi-tests"
    ).stderr
    assert ("loaded" in log, "for CPU created" in log, bool(log)) == (ours, xla, ours or xla)


def test_the_users_own_log_level_holds():
    script, env = "from support.library import *; Client()", {"TF_CPP_MIN_LOG_LEVEL": 0, **CHATTY}
    done = run(sys.executable, "-c", script, env=env, cwd=ROOT / "ffi-tests")
    assert "for CPU created" in done.stderr


def test_the_environment_is_left_alone(tmp_path):
    assert run(build("runtime/environment.c", tmp_path)).stderr == ""
    imports = run("nm", "--dynamic", "--undefined-only", LIBRARY).stdout
    assert "getenv" in imports and not re.search("setenv|putenv|clearenv", imports)


def test_a_library_in_a_folder_named_bin_looks_beside_itself(tmp_path):
    (folder := tmp_path / "bin").mkdir()
    (folder / "jaxlib_cpu.so").symlink_to(CPU_PLUGIN)
    shutil.copy(LIBRARY, folder)
    env = {"XDG_DATA_HOME": tmp_path, "LD_LIBRARY_PATH": folder, "REACTANT_CPU_PLUGIN": None}
    assert run(build("../examples/add.c", tmp_path), env=env).stdout == "11 22 33\n"


def test_the_pjrt_family(client, capfd):
    array, back = np.array([[1, 2], [3, 4]], np.int32), np.zeros((2, 2), np.int32)
    device = lib.pjrt_client_get_addressable_device(client.handle, 0)
    buffer = lib.pjrt_buffer_from_host(
        client.handle, array.ctypes.data, 4, 2, int64s([2, 2]), device
    )
    copy = lib.pjrt_buffer_copy_to_device(buffer, lib.pjrt_client_get_device(client.handle, 0))
    raw.pjrt_buffer_dtor(buffer)
    c.c_int32.from_address(lib.pjrt_buffer_unsafe_buffer_pointer(copy)).value = 9
    lib.pjrt_buffer_to_host(copy, back.ctypes.data)
    lib.pjrt_buffer_print(copy)
    assert back.tolist() == [[9, 2], [3, 4]]
    assert capfd.readouterr().out == "s32[2,2]\n[[9, 2],\n [3, 4]]\n"
    assert lib.pjrt_buffer_is_on_cpu(copy) and lib.pjrt_buffer_get_device(copy) == client.device

    held = lib.pjrt_buffer_get_client(copy)
    assert (
        take_text(lib.pjrt_client_platform_name(held)) == "cpu" and lib.pjrt_client_pid(held) == 0
    )
    raw.pjrt_client_dtor(held)
    assert lib.pjrt_client_num_devices(client.handle) == 1
    assert lib.pjrt_client_num_addressable_devices(client.handle) == 1
