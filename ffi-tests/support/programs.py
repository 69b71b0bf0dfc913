"""Small programs, and the forms that they are saved in."""

import hashlib

import numpy as np

from support.wire import encode

ADD = """func.func @main(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = stablehlo.add %x, %x : tensor<3xf32>
  return %0 : tensor<3xf32>
}"""


def doubles(client):
    return client.run(ADD, np.float32([1, 2, 3]))[0].tolist() == [2, 4, 6]


CONSTANT = """func.func @main() -> tensor<i32> {
  %0 = stablehlo.constant dense<NUMBER> : tensor<i32>
  return %0 : tensor<i32> }"""


def bytecode(text, version="1.0.0"):
    from jax._src.interpreters import mlir

    with mlir.make_ir_context():
        return mlir.hlo.serialize_portable_artifact(mlir.ir.Module.parse(text), version)


FATAL = """func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = stablehlo.custom_call @TopK(%x) : (tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}"""


def calling(target, config="", ty="3xf32"):
    return f"""func.func @main(%x: tensor<{ty}>) -> tensor<{ty}> {{
      %y = stablehlo.custom_call @{target}(%x)
        {{api_version = 4 : i32, backend_config = {{{config}}}}} : (tensor<{ty}>) -> tensor<{ty}>
      return %y : tensor<{ty}>
    }}"""


def version_1(fields, version=1):
    """The format that docs/caching.md defines. Every release must open it."""
    body = encode(fields)
    return (
        b"\x89RXE\r\n\x1a\n" + version.to_bytes(4, "little") + hashlib.sha256(body).digest() + body
    )


# Its first `n` columns.
CUT = """func.func @main(%x: tensor<2x3xi32>, %n: tensor<i32>) -> (tensor<i32>, tensor<2x3xi32>) {
  %y = stablehlo.set_dimension_size %x, %n, dim = 1
    : (tensor<2x3xi32>, tensor<i32>) -> tensor<2x3xi32>
  return %n, %y : tensor<i32>, tensor<2x3xi32>
}"""
