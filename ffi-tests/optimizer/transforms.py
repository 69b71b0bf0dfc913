"""Programs that apply one of Enzyme's transforms to a random function."""

import functools
import itertools

import numpy as np

from . import interpreter
from .builder import Builder, array
from .movement import numbers
from .program import (
    PRODUCERS,
    Program,
    function,
    is_close,
    random_function,
    shape_for,
    tolerance_for,
)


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
    callee = function(f"p{seed}_f", g.arguments, g.lines, inner, private=True)
    with g.changed(lines=[]):
        g.emit("enzyme.batch", arguments, results, fn=f"@p{seed}_f", batch_shape=array(batch))
        text = callee + "\n" + function(f"p{seed}", arguments, g.lines, results)
    expected = stacked([run(g.arguments, inputs) for inputs in calls])
    return Program(seed, text, arguments, results, stacked(calls), expected, tolerance_for(text))


def activities(*kinds):
    return f"[{', '.join(f'#enzyme.activity<enzyme_{each}>' for each in kinds)}]"


def apply(g, forward, callee, operands, active, y, seeds, width=1):
    """The derivatives of the function from `operands` to `y`: the one of `y` along the seeds, or
    the gradients of the active operands, weighted by the one seed."""
    seeds, batch = iter(seeds), [width] * (width > 1)
    if forward:
        name, mode, outputs = "enzyme.fwddiff", "dup", [y]
        operands = [each for x, on in zip(operands, active, strict=True)
                    for each in ([x, next(seeds)] if on else [x])]  # fmt: skip
    else:
        name, mode, outputs = "enzyme.autodiff", "active", itertools.compress(operands, active)
    return g.emit(
        name, [*operands, *seeds], [g.fresh([*batch, *each.shape], "f64") for each in outputs],
        fn=f"@{callee}", width=width, ret_activity=activities(mode + "noneed"),
        activity=activities(*(mode if on else "const" for on in active)),
    )  # fmt: skip


def inner_product(g, a, b):
    axes = list(range(len(a.shape)))
    dimensions = numbers("dot", lhs_contracting_dimensions=axes, rhs_contracting_dimensions=axes)
    return g.op("dot_general", [a, b], (), dot_dimension_numbers=dimensions)


def slope(f, point, direction, step):
    """A central difference. At a kink or a jump there is no right answer, and it raises."""
    before, here, after = (
        f([x + n * step * d if x.dtype.kind == "f" else x
           for x, d in zip(point, direction, strict=True)])
        for n in (-1, 0, 1)
    )  # fmt: skip
    central = (after - before) / (2 * step)
    if not np.all(np.abs(here) < 1e3) or not is_close((after - here) / step, central, 30 * step):
        raise NotSmooth
    return central


class NotSmooth(Exception):
    pass


def derivative(seed, forward):
    """Checked along random directions, against differences. Some are second derivatives, and some
    take several directions at once."""
    g = Builder(seed, PRODUCERS, smooth=True)
    y = g.value(shape_for(g), "f64")
    active = [x.element == "f64" and g.chance(0.85) for x in g.arguments]
    if not any(active):
        return None
    texts = [function(f"p{seed}_f", g.arguments, g.lines, [y], private=True)]
    run = interpreter.load(function("f", g.arguments, g.lines, [y]), "f")
    callee, step, width = f"p{seed}_f", 1e-6, g.pick([1] * 5 + [2, 3])

    def f(point):
        return run(g.arguments, point)[0]

    def direction():
        pairs = zip(g.inputs, active, strict=True)
        return [g.data(x.shape, "f64") if on else np.zeros(x.shape) for x, on in pairs]

    def chosen(items):
        return list(itertools.compress(items, active))

    measure = f
    if g.chance(0.15):
        # The function to differentiate is now the slope of f along a fixed direction.
        first, step = direction(), 1e-4
        weights = None if g.chance(0.4) else g.data(y.shape, "f64")

        def measure(point):
            along = slope(f, point, first, step)
            return along if weights is None else np.asarray(np.vdot(along, weights))

        with g.changed(lines=[]):
            tangents = [g.constant(each, "f64") for each in chosen(first)]
            seeds = tangents if weights is None else [g.constant(weights, "f64")]
            results = apply(g, weights is None, callee, g.arguments, active, y, seeds)
            if weights is not None:
                results = [inner_product(g, *pair) for pair in zip(results, tangents, strict=True)]
            callee, y = f"p{seed}_d", functools.reduce(lambda *ab: g.op("add", ab), results)
            texts.append(function(callee, g.arguments, g.lines, [y], private=True))

    directions = [direction() for _ in range(width)]
    try:
        slopes = [slope(measure, g.inputs, each, step) for each in directions]
        # A difference that is mostly rounding changes with the step.
        if not is_close(slope(measure, g.inputs, directions[0], 1.7 * step), slopes[0], 1e-5):
            return None
    except NotSmooth:
        return None

    def stacked(rows):
        return np.stack(rows) if width > 1 else rows[0]

    tangents = [stacked(rows) for rows in zip(*map(chosen, directions), strict=True)]
    if forward:
        inputs, expected, observe = tangents, stacked(slopes), list
    else:
        inputs = [stacked([g.data(y.shape, "f64") for _ in slopes])]
        expected = np.asarray(np.vdot(stacked(slopes), inputs[0]))

        def observe(gradients):
            return [np.asarray(sum(map(np.vdot, gradients, tangents)))]

    seeds = [g.fresh(each.shape, "f64") for each in inputs]
    with g.changed(lines=[]):
        results = apply(g, forward, callee, g.arguments, active, y, seeds, width)
        arguments = [*g.arguments, *seeds]
        text = "\n".join([*texts, function(f"p{seed}", arguments, g.lines, results)])
    return Program(seed, text, arguments, results, [*g.inputs, *inputs], [expected], 3e-4, observe)
