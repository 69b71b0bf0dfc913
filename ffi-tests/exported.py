"""Lowers JAX functions, to run them through the C ABI."""

import io

import jax


def lower(function, *arguments, bytecode=False, **options):
    """The function's StableHLO, with a parameter for each array in `arguments`."""
    lowered = jax.jit(function, keep_unused=True, **options).lower(*arguments)
    if not bytecode:
        return lowered.as_text()
    output = io.BytesIO()
    lowered.compiler_ir().operation.write_bytecode(output)
    return output.getvalue()


def run_lowered(client, function, *arguments):
    return client.run(lower(function, *arguments), *jax.tree.leaves(arguments))
