"""A random function, and a program with its right results."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import arithmetic, control, movement
from .builder import Value, declared, kind, names, types

PRODUCERS = [*movement.PRODUCERS, *arithmetic.PRODUCERS, *control.PRODUCERS]
ELEMENTS = [*["f64"] * 9, "f32", "i64", "i64", "i32", "i8", "ui8", "ui32", "i1", "i1"]


@dataclass
class Program:
    seed: int
    text: str
    """Defines @p{seed}, and the functions that it calls."""
    arguments: list[Value]
    results: list[Value]
    inputs: list[np.ndarray]
    expected: list[np.ndarray]
    tolerance: float
    observe: Callable = list
    """From the results to what `expected` holds."""

    def fault(self, results):
        """What is wrong with these results, or None."""
        for got, expected in zip(self.observe(results), self.expected, strict=True):
            if not is_close(got, expected, self.tolerance):
                return f"got {got.tolist()}, expected {expected.tolist()}"


def is_close(got, expected, tolerance):
    if expected.dtype.kind != "f":
        return np.array_equal(got, expected)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
    return np.allclose(got, expected, rtol=0, atol=tolerance * scale, equal_nan=True)


def function(name, arguments, lines, results, private=False):
    head = f"func.func {'private ' * private}@{name}({declared(arguments)}) -> ({types(results)})"
    return "\n".join([head + " {", *lines, f"return {names(results)} : {types(results)}", "}"])


def shape_for(g):
    rank = g.pick([0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 3, 4])
    shape = [g.size() if rank < 4 else g.between(1, 3) for _ in range(rank)]
    return [shape[0]] * 2 if rank == 2 and g.chance(0.2) else shape


def real_results(g, values):
    for value in values:
        if kind(value.element) == "c":
            value = g.op("optimization_barrier", [value])
            yield from (g.op(part, [value], element="f64") for part in ("real", "imag"))
        else:
            yield value


def random_function(g, shape=None):
    """Returns the results. Some are used within the function too."""
    element = "complex<f64>" if g.chance(0.04) else g.pick(ELEMENTS)
    shape = shape_for(g) if shape is None else shape
    values = g.twins([shape] * g.pick([1, 1, 1, 1, 2]), element)
    if g.chance(0.25):
        values.append(g.pick(g.visible))
    if len(shape) > 1 and g.chance(0.3):
        # As Reactant.jl does with each result.
        values[0] = movement.transposed(g, values[0], list(range(len(shape)))[::-1])
    return list(real_results(g, values))


def tolerance_for(text):
    return 2e-4 if "f32" in text else 1e-9
