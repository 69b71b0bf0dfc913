"""Programs that some release of XLA gets wrong, or cannot read."""

import numpy as np
from support.library import same


def test_a_long_dot_counts_past_the_precision_of_its_type(client):
    (total,) = client.run("""func.func @main() -> tensor<f32> {
      %ones = stablehlo.constant dense<1.0> : tensor<20000000xf32>
      %x = stablehlo.optimization_barrier %ones : tensor<20000000xf32>
      %y = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0]
        : (tensor<20000000xf32>, tensor<20000000xf32>) -> tensor<f32>
      return %y : tensor<f32>
    }""")
    assert total == 20_000_000


def test_an_update_may_overlap_its_source(client):
    program = """func.func @main(%x: tensor<4x1xi32>) -> tensor<1x4x1xi32> {
      %ones = stablehlo.constant dense<1> : tensor<4x1xi32>
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %one = stablehlo.constant dense<1> : tensor<i32>
      %b = stablehlo.add %x, %ones : tensor<4x1xi32>
      %head = stablehlo.slice %b [0:3, 0:1] : (tensor<4x1xi32>) -> tensor<3x1xi32>
      %moved = stablehlo.dynamic_update_slice %b, %head, %one, %zero
        : (tensor<4x1xi32>, tensor<3x1xi32>, tensor<i32>, tensor<i32>) -> tensor<4x1xi32>
      %y = stablehlo.reshape %moved : (tensor<4x1xi32>) -> tensor<1x4x1xi32>
      return %y : tensor<1x4x1xi32>
    }"""
    (moved,) = client.run(program, np.int32([[0], [1], [2], [3]]))
    assert moved.ravel().tolist() == [1, 1, 2, 3]


def test_each_of_two_nested_slices_clamps_its_own_start(client):
    program = """func.func @main(%x: tensor<10xi32>, %i: tensor<i32>, %j: tensor<i32>)
        -> tensor<2xi32> {
      %window = stablehlo.dynamic_slice %x, %i, sizes = [4]
        : (tensor<10xi32>, tensor<i32>) -> tensor<4xi32>
      %y = stablehlo.dynamic_slice %window, %j, sizes = [2]
        : (tensor<4xi32>, tensor<i32>) -> tensor<2xi32>
      return %y : tensor<2xi32>
    }"""
    (part,) = client.run(program, np.arange(10, dtype=np.int32), np.int32(8), np.int32(0))
    assert part.tolist() == [6, 7]


def test_a_boolean_constant_may_have_a_byte_for_each_element(client):
    mask = np.arange(101) % 2 == 0
    program = f"""func.func @main() -> tensor<101xi1> {{
      %mask = stablehlo.constant dense<"0x{mask.tobytes().hex()}"> : tensor<101xi1>
      return %mask : tensor<101xi1>
    }}"""
    same(client.run(program)[0], mask)


def test_one_of_several_results_may_be_a_transposed_packed_array(client):
    program = """func.func @main(%x: tensor<2x3xi4>) -> (tensor<3x2xi4>, tensor<2x3xi4>) {
      %y = stablehlo.transpose %x, dims = [1, 0] : (tensor<2x3xi4>) -> tensor<3x2xi4>
      return %y, %x : tensor<3x2xi4>, tensor<2x3xi4>
    }"""
    x = np.arange(6).reshape(2, 3).astype("int4")
    same(client.run(program, x)[0], x.T)
