"""Programs of one Enzyme operation, lowered as Reactant.jl lowers them."""

import numpy as np

LOWERING = (
    "lower-enzymexla-linalg{backend=cpu blas_int_width=64},lower-enzymexla-blas{backend=cpu},"
    "lower-enzymexla-lapack{backend=cpu},lower-enzymexla-math,lower-jit{backend=cpu},symbol-dce"
)
ELEMENTS = {"f32": "f4", "f64": "f8", "complex<f32>": "c8", "complex<f64>": "c16"}


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def one_operation(name, argument, results, attributes=""):
    types, values = ", ".join(results), ", ".join(f"%r#{i}" for i in range(len(results)))
    return f"""func.func @main(%x: {argument}) -> ({types}) {{
      %r:{len(results)} = "{name}"(%x) {{{attributes}}} : ({argument}) -> ({types})
      return {values} : {types}
    }}"""


def lower_and_run(mlir, client, text, *arrays, pipeline=LOWERING):
    return client.call(mlir.compile(client, mlir.run(mlir.parse(text), pipeline)), *arrays)


def matrices(shape, element):
    real, imaginary = np.random.default_rng(1).normal(size=(2, *shape))
    return (real + 1j * imaginary if "complex" in element else real).astype(ELEMENTS[element])
