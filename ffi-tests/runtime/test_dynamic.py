"""Results whose size the program sets."""

import ctypes as c

import numpy as np
import pytest
from support.library import Failure, download, lib, same
from support.programs import CUT

X = np.arange(6, dtype=np.int32).reshape(2, 3)


@pytest.mark.parametrize("size, columns", [(3, 3), (2, 2), (0, 0), (4, 3), (1 << 30, 3), (-1, 0)])
def test_a_result_has_the_size_that_was_set_within_its_bounds(client, size, columns):
    echo, cut = client.run(CUT, X, np.int32(size))
    assert echo == size
    same(cut, X[:, :columns])


def test_such_a_result_is_an_ordinary_buffer(client):
    arguments = [client.upload(X), client.upload(np.int32(2))]
    (_, cut), _ = client.execute(client.compile(CUT), arguments)
    assert c.string_at(lib.UnsafeBufferPointer(cut), 16) == X[:, :2].tobytes()
    negate = client.compile("""func.func @main(%x: tensor<2x2xi32>) -> tensor<2x2xi32> {
      %y = stablehlo.negate %x : tensor<2x2xi32>
      return %y : tensor<2x2xi32> }""")
    same(download(client.execute(negate, [cut])[0][0]), -X[:, :2])


def test_an_argument_of_dynamic_size_is_refused(client):
    ty = "tensor<?xf32, #stablehlo.bounds<4>>"
    with pytest.raises(Failure, match="takes an array of dynamic size"):
        client.compile(f"func.func @main(%x: {ty}) -> {ty} {{ return %x : {ty} }}")
