"""jaxlib's library as the CPU plugin, and OpenXLA's older plugin in its place."""

import re
from pathlib import Path

import jaxlib
import numpy as np
import pytest
from support.harness import CPU_PLUGIN, OLD_PLUGIN, isolated, run
from support.library import COMMAND, Client, Failure, int64s, lib, same
from support.programs import CUT, FATAL, doubles

COUNT = """func.func @main(%n: tensor<i32>) -> tensor<i32> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %one = stablehlo.constant dense<1> : tensor<i32>
  %end = stablehlo.while(%i = %zero) : tensor<i32> cond {
    %more = stablehlo.compare LT, %i, %n : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %next : tensor<i32>
  }
  return %end : tensor<i32>
}"""


def test_a_library_that_was_not_installed_is_refused():
    unprepared = Path(jaxlib.__path__[0]) / CPU_PLUGIN.name
    error = run(COMMAND, "doctor", "--plugin", unprepared, status=1).stderr
    assert re.search("not an installed copy of .* jaxlib 0.12.2", error)


@isolated()
def test_a_second_copy_is_the_same_plugin(tmp_path):
    (copy := tmp_path / "copy.so").write_bytes(CPU_PLUGIN.read_bytes())
    tables = {lib.LoadPjrtPlugin(b"cpu", bytes(path), None) for path in (CPU_PLUGIN, copy)}
    copy.unlink()
    assert len(tables) == 1 and doubles(Client())


@isolated(REACTANT_CPU_PLUGIN=OLD_PLUGIN)
def test_the_older_plugin_runs_beside_it():
    old = Client()
    new = Client(lib.MakeClientUsingPluginAPI(b"new", bytes(CPU_PLUGIN), b"new", None))
    for client in old, new:
        assert doubles(client) and client.run(COUNT, np.int32(1000)) == [1000]
    with pytest.raises(Failure, match="in its worker process"):
        old.compile(FATAL)
    with pytest.raises(Failure, match="dynamic size, which needs the installed CPU plugin"):
        old.compile(CUT)
    x, f6e3m2fn = np.uint8([1, 2, 63]), 35
    upload = x.ctypes.data, f6e3m2fn, 1, int64s([3])
    with pytest.raises(Failure, match="has no type f6e3m2fn"):
        lib.ArrayFromHostBuffer(old.handle, *upload, old.device)
    back = np.zeros_like(x)
    lib.BufferToHost(lib.ArrayFromHostBuffer(new.handle, *upload, new.device), back.ctypes.data)
    same(back, x)
