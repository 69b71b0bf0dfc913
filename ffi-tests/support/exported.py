"""Lowers JAX functions, to run them through the C ABI."""

import jax
from jaxlib._jax import mlir
from jaxlib.mlir.dialects import stablehlo

STABLEHLO_VERSION = stablehlo.get_current_version()


def lower(function, *arguments, bytecode=False, **options):
    """The function's StableHLO, with a parameter for each array in `arguments`."""
    text = jax.jit(function, keep_unused=True, **options).lower(*arguments).as_text()
    return mlir.serialize_portable_artifact(text, STABLEHLO_VERSION, True) if bytecode else text


def run_lowered(client, function, *arguments):
    return client.run(lower(function, *arguments), *jax.tree.leaves(arguments))
