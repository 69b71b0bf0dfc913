import shutil

import numpy as np
import pytest
from support.harness import CPU_PLUGIN, TESTS, run
from support.library import COMMAND, Failure, lib
from support.programs import version_1
from support.wire import decode, encode

PROGRAM = b"""func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = stablehlo.multiply %x, %x : tensor<2xf32>
  return %y : tensor<2xf32> }"""
X = np.array([2, 3], np.float32)


@pytest.fixture
def saved(client, tmp_path):
    path = tmp_path / "square é.rxe"
    lib.ReactantExecutableSave(
        client.compile(PROGRAM, encode([(3, [(3, [(308, 128)])])])), bytes(path)
    )
    return path


def test_round_trip(client, saved):
    assert client.call(lib.ReactantExecutableLoad(client.handle, bytes(saved)), X)[0].tolist() == [
        4,
        9,
    ]
    fields = decode(saved.read_bytes()[44:])
    assert saved.read_bytes() == version_1(fields) and dict(fields)[1] == PROGRAM
    assert dict(decode(dict(decode(dict(fields)[2]))[3]))[3] == encode([(308, 128)])


def test_a_file_from_another_machine_opens(client, tmp_path):
    options = encode([(3, [(1, -1), (4, 1), (5, 1)])])
    path = tmp_path / "old.rxe"
    path.write_bytes(version_1([(1, PROGRAM), (2, options), (3, bytes(32)), (4, b"foreign code")]))
    assert client.call(lib.ReactantExecutableLoad(client.handle, bytes(path)), X)[0].tolist() == [
        4,
        9,
    ]


def test_the_command_compiles_again_only_for_another_plugin(tmp_path):
    (tmp_path / "p.mlir").write_bytes(PROGRAM)
    np.save(tmp_path / "x.npy", X)
    env = {"REACTANT_LOG": "ReactantExtra=debug", "REACTANT_CACHE_MB": 0}
    run(COMMAND, "compile", "p.mlir", "-o", "p.rxe", cwd=tmp_path, env=env)
    (tmp_path / "p.mlir").unlink()
    other = shutil.copy(CPU_PLUGIN, tmp_path / "other.so")
    for plugin, reused in [(None, True), (other, False)]:
        done = run(
            COMMAND,
            "run",
            "p.rxe",
            "x.npy",
            cwd=tmp_path,
            env=env | {"REACTANT_CPU_PLUGIN": plugin},
        )
        assert (done.stdout, "came from its file" in done.stderr) == (
            "f32[2]\n[4.0, 9.0]\n",
            reused,
        )
    other.unlink()


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda data: data[:10], "cut short or corrupt"),
        (lambda data: data[:-1], "cut short or corrupt"),
        (lambda data: data.replace(b"multiply", b"subtract"), "cut short or corrupt"),
        (lambda data: PROGRAM, "not a saved executable"),
        (lambda data: version_1([], 2), "format version 2"),
    ],
)
def test_bad_files(client, saved, damage, message):
    saved.write_bytes(damage(saved.read_bytes()))
    with pytest.raises(Failure, match=f"square é.rxe.*{message}"):
        lib.ReactantExecutableLoad(client.handle, bytes(saved))


def test_a_refused_save_keeps_the_old_file(client, saved):
    before = saved.read_bytes()
    executable = client.compile("""func.func @main() -> tensor<i32> {
      %0 = stablehlo.custom_call @reactant_julia_callback()
        {api_version = 4 : i32, backend_config = {callback_ptr = 1234 : i64}} : () -> tensor<i32>
      return %0 : tensor<i32> }""")
    with pytest.raises(Failure, match="reactant_julia_callback holds an address"):
        lib.ReactantExecutableSave(executable, bytes(saved))
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
    with pytest.raises(Failure, match="absent/p.rxe: No such file"):
        lib.ReactantExecutableSave(client.compile(PROGRAM), bytes(saved.parent / "absent/p.rxe"))


def test_a_file_with_the_machine_code_of_xla_cpu_pjrt_opens(client):
    path = TESTS / "runtime/square-version-1.rxe"
    assert dict(decode(path.read_bytes()[44:]))[4]
    executable = lib.ReactantExecutableLoad(client.handle, bytes(path))
    assert client.call(executable, X)[0].tolist() == [4, 9]
