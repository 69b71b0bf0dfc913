"""Branches and loops."""

from .arithmetic import BINARY, choose, compared
from .builder import Need, producer
from .movement import long_axis, replaced, updated


@producer(2)
def branch(g, shape, element):
    shapes = [shape] * g.pick([1, 1, 2])
    if g.chance(0.8):
        name, count, chooser = "if", 2, g.value((), "i1")
    else:
        name, count, chooser = "case", g.between(1, 3), g.value((), "i32")
    seed = g.dice.random()

    def body():
        alike = g.chance(0.4)
        with g.changed(noise=0.1 * alike):
            return [g.value(each, element, seed=alike and seed) for each in shapes]

    results = [g.fresh(each, element) for each in shapes]
    return g.pick(g.emit(name, [chooser], results, [g.region([], body) for _ in range(count)]))


@producer(5, meets=Need.FINITE)
def loop(g, shape, element):
    if len(g.counters) > 1:
        return None
    integer = g.pick(["i64", "i64", "i64", "i32"])
    axis = long_axis(g, shape)
    trips = shape[axis] if axis is not None and g.chance(0.6) else g.pick([0, 1, 2, 3, 5, 5, 6, 7])
    first, step = g.pick([0, 0, 0, 0, 1, 1, 2, -1]), g.pick([1] * 7 + [2, 3])
    if g.smooth and g.chance(0.7):
        first, step = 0, 1
    last = first + trips * step - g.between(0, step - 1)
    known = g.smooth or g.chance(0.85)
    limit = (g.constant if known else g.argument)(last, integer)
    increment = g.constant(step, integer)
    direction = "LT" if g.chance(0.9) else "LE"

    shapes = [shape] + [g.pick([shape, shape, ()]) for _ in range(g.pick([0, 0, 1, 2]))]
    starts = [g.constant(first, integer), *(g.value(each, element) for each in shapes)]

    def like_starts():
        return [g.fresh(start.shape, start.element) for start in starts]

    def advance(x):
        form = g.draw()
        if form < 0.4 and x.shape:
            part = replaced(shape, axis, 1) if axis is not None and g.chance(0.7) else None
            return updated(g, updated(g, x, part) if g.chance(0.15) else x, part)
        if form < 0.65:
            return g.op(choose(g, BINARY, element)[0], g.shuffled([x, g.value(x.shape, element)]))
        return x if form < 0.7 else g.value(x.shape, element)

    def body(counter, *carried):
        inside = {"carried": carried, "counters": [*g.counters, counter], "depth": g.between(1, 3)}
        with g.changed(**inside):
            return [g.op("add", [counter, increment]), *map(advance, carried)]

    condition = g.region(like_starts(), lambda i, *_: [compared(g, i, limit, direction)])
    results = g.emit("while", starts, like_starts(), [condition, g.region(like_starts(), body)])
    if element == integer and not shape and g.chance(0.3):
        return results[0]
    g.visible += results[2:]
    return results[1]


PRODUCERS = [branch, loop]
