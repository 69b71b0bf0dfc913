"""Programs that apply one of Enzyme's transforms to a random function."""

import itertools

import numpy as np

from . import interpreter
from .builder import Builder, array
from .program import (
    PRODUCERS,
    Program,
    function,
    is_close,
    random_function,
    shape_for,
    tolerance_for,
)


def caller(seed, g, callee_results, name, arguments, results, **attributes):
    """The text of a program that applies one of Enzyme's operations to the builder's function."""
    callee = function(f"p{seed}_f", g.arguments, g.lines, callee_results, private=True)
    with g.changed(lines=[]):
        g.emit(name, arguments, results, fn=f"@p{seed}_f", **attributes)
        return callee + "\n" + function(f"p{seed}", arguments, g.lines, results)


def batched(seed):
    """`enzyme.batch`, by which Reactant.jl broadcasts."""
    g = Builder(seed, PRODUCERS)
    g.depth = 2
    batch = g.pick([[2], [3], [1], [2, 2]])
    inner = random_function(g, () if g.chance(0.5) else None)
    if not g.arguments:
        return None
    run = interpreter.load(function("f", g.arguments, g.lines, inner), "f")
    # Rolling an argument's elements keeps what its user needs, such as that they all differ.
    count = int(np.prod(batch))
    calls = [[x if x.dtype.kind == "i" else np.roll(x, n) for x in g.inputs] for n in range(count)]

    def stacked(rows):
        return [np.reshape(each, (*batch, *each[0].shape)) for each in zip(*rows, strict=True)]

    arguments, results = (
        [g.fresh((*batch, *value.shape), value.element) for value in values]
        for values in (g.arguments, inner)
    )
    text = caller(seed, g, inner, "enzyme.batch", arguments, results, batch_shape=array(batch))
    expected = stacked([run(g.arguments, inputs) for inputs in calls])
    return Program(seed, text, arguments, results, stacked(calls), expected, tolerance_for(text))


def activities(*kinds):
    return f"[{', '.join(f'#enzyme.activity<enzyme_{each}>' for each in kinds)}]"


def derivative(seed, forward):
    """Checked along one random direction, against a central difference."""
    g = Builder(seed, PRODUCERS, smooth=True)
    y = g.value(shape_for(g), "f64")
    active = [x.element == "f64" and g.chance(0.85) for x in g.arguments]
    if not any(active):
        return None
    run = interpreter.load(function("f", g.arguments, g.lines, [y]), "f")
    directions = [g.data(x.shape, "f64") if on else 0
                  for x, on in zip(g.inputs, active, strict=True)]  # fmt: skip

    def at(step):
        moved = (x + step * d if on else x
                 for x, d, on in zip(g.inputs, directions, active, strict=True))  # fmt: skip
        return run(g.arguments, list(moved))[0]

    step = 1e-6
    before, here, after = at(-step), at(0), at(step)
    slope = (after - before) / (2 * step)
    if not np.all(np.abs(here) < 1e3) or not is_close((after - here) / step, slope, 1e-4):
        return None  # At a kink or a jump there is no right answer.
    tangents = list(itertools.compress(directions, active))
    if forward:
        arguments, inputs = [], []
        for x, data, direction, on in zip(g.arguments, g.inputs, directions, active, strict=True):
            arguments += [x] + [g.fresh(x.shape, "f64")] * on
            inputs += [data] + [direction] * on
        results, expected, observe = [g.fresh(y.shape, "f64")], slope, list
    else:
        weights = g.data(y.shape, "f64")
        arguments, inputs = [*g.arguments, g.fresh(y.shape, "f64")], [*g.inputs, weights]
        results = [g.fresh(x.shape, "f64") for x in itertools.compress(g.arguments, active)]
        expected = np.asarray(np.vdot(slope, weights))

        def observe(gradients):
            return [np.asarray(sum(map(np.vdot, gradients, tangents)))]

    name, mode = ("enzyme.fwddiff", "dup") if forward else ("enzyme.autodiff", "active")
    text = caller(
        seed, g, [y], name, arguments, results, ret_activity=activities(mode + "noneed"),
        activity=activities(*(mode if on else "const" for on in active)),
    )  # fmt: skip
    return Program(seed, text, arguments, results, inputs, [expected], 1e-4, observe)
