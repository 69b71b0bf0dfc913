"""Operations that compute: element by element, over windows and axes, and products."""

import numpy as np

from .builder import DTYPES, Need, array, dense, kind, producer
from .movement import long_axis, numbers, replaced, section, transposed

NOTHING, EXACT, STABLE, FINITE, ALL = Need.NOTHING, Need.EXACT, Need.STABLE, Need.FINITE, Need.ALL

# The kinds of element, what the result meets if the operands do, and what they must meet.
UNARY = {
    "negate": ("ffcii", ALL, NOTHING),
    "abs": ("ffii", ALL, NOTHING),
    "sign": ("fi", EXACT | FINITE, EXACT),
    "not": ("iubbb", ALL, NOTHING),
    "popcnt": ("u", ALL, NOTHING),
    "chlo.conj": ("cc", ALL, NOTHING),
    **dict.fromkeys(
        ["floor", "ceil", "round_nearest_even", "round_nearest_afz"], ("f", EXACT | FINITE, EXACT)
    ),
    "exponential": ("ff", STABLE | FINITE, EXACT),
    **dict.fromkeys(
        ["exponential_minus_one", "sine", "cosine", "tanh", "logistic"], ("f", FINITE, EXACT)
    ),
    "sqrt": ("ff", STABLE, STABLE),
    **dict.fromkeys(["rsqrt", "cbrt"], ("f", STABLE, STABLE)),
    "log": ("ff", NOTHING, STABLE),
    **dict.fromkeys(["log_plus_one", "tan"], ("f", NOTHING, EXACT)),
}
BINARY = {
    "add": ("ffffcciiiuuu", EXACT | FINITE, NOTHING),
    "subtract": ("fffcciiuu", EXACT | FINITE, NOTHING),
    "multiply": ("ffffcciiiuu", ALL, NOTHING),
    **dict.fromkeys(["maximum", "minimum"], ("fiub", EXACT | FINITE, NOTHING)),
    **dict.fromkeys(["and", "or", "xor"], ("iubb", ALL, NOTHING)),
}
DIRECTIONS = ["LT", "LE", "GT", "GE", "EQ", "NE"]


def choose(g, table, element):
    letter = kind(element)
    return g.pick([
        (name, need)
        for name, (kinds, meets, need) in table.items()
        if letter not in "fc" or g.need in meets
        for _ in range(kinds.count(letter))
    ])  # fmt: skip


def pair(g, shape, element, need=NOTHING):
    """Two operands, of which one is often a constant."""
    if g.chance(0.7):
        return g.twins([shape, shape], element, need)
    with g.changed(need=g.need | need):
        return g.shuffled([g.value(shape, element), g.literal(shape, element)])


@producer(12)
def unary(g, shape, element):
    name, need = choose(g, UNARY, element)
    return g.op(name, [g.value(shape, element, NOTHING if g.smooth else need)])


@producer(26)
def binary(g, shape, element):
    name, need = choose(g, BINARY, element)
    return g.op(name, pair(g, shape, element, need))


@producer(6, "f", STABLE)
def singular(g, shape, element):
    """Operations with a pole or a jump."""
    name = g.pick(["divide"] * 5 + ["power"] * 2 + ["remainder", "atan2"])
    if name in ("remainder", "atan2"):
        return None if g.need else g.op(name, pair(g, shape, element, EXACT | STABLE))
    if name == "divide":
        return g.op(name, pair(g, shape, element, STABLE))
    exponent = g.constant(g.pick([0, 1, 2, 3, -1, -2, 0.5, -0.5, 1.5]), element, shape)
    with g.changed(depth=0, need=g.need | ALL):
        exponent = g.value(shape, element) if g.chance(0.3) else exponent
    return g.op(name, [g.value(shape, element, STABLE), exponent])


@producer(3, "f", FINITE)
def away_from_pole(g, shape, element):
    x = g.value(shape, element)
    positive = g.op("add", [g.op("multiply", [x, x]), g.constant(0.5, element, shape)])
    name = g.pick(["sqrt", "rsqrt", "cbrt", "log", "log_plus_one", *["divide"] * 3, "atan2"])
    if name in UNARY:
        return g.op(name, [positive])
    if g.chance(0.2):
        return g.op("power", [positive, g.op("tanh", [g.value(shape, element)])])
    return g.op(name, [g.value(shape, element), positive])


@producer(4, "iu")
def integer_division(g, shape, element):
    names = ["shift_left", "shift_right_logical", "shift_right_arithmetic", "power"]
    name = g.pick(["divide", "divide", "remainder"] * 2 + names)
    if name in names:
        right = g.constant(g.between(0, 3), element, shape)
    else:
        # Never 0, and never -1, by which the least integer cannot be divided.
        divisors = [1, 2, 3, 4] + [-2, -3] * (kind(element) == "i")
        data = np.array([g.pick(divisors) for _ in np.ndindex(shape)]).reshape(shape)
        right = g.argument(data, element) if g.chance(0.4) else None
        right = right or g.constant(data.flat[0], element, shape)
    return g.op(name, [g.value(shape, element), right])


def compared(g, left, right, direction, typed=False):
    attributes = {"comparison_direction": f"#stablehlo<comparison_direction {direction}>"}
    if typed:
        order = {"f": "FLOAT", "i": "SIGNED"}.get(kind(left.element), "UNSIGNED")
        attributes["compare_type"] = f"#stablehlo<comparison_type {order}>"
    return g.op("compare", [left, right], element="i1", **attributes)


@producer(40, "b")
def compare(g, shape, _):
    element = g.pick(["f64", "f64", "f32", "i64", "i64", "i32", "i8", "ui8", "i1"])
    element = "f64" if g.smooth and element == "f32" else element
    if kind(element) == "f" and g.chance(0.08):
        return g.op("is_finite", [g.value(shape, element, EXACT)], element="i1")
    if shape and kind(element) in "iu" and g.chance(0.3):
        iota = g.op("iota", [], shape, element, iota_dimension=g.between(0, len(shape) - 1))
        operands = g.shuffled([iota, g.constant(g.between(-1, 6), element, shape)])
    else:
        operands = pair(g, shape, element, EXACT)
    return compared(g, *operands, g.pick(DIRECTIONS), g.chance(0.5))


@producer(6)
def select(g, shape, element):
    if kind(element) != "c" and g.chance(0.2):
        a, b = pair(g, shape, element, EXACT)
        return g.op("select", [compared(g, a, b, g.pick(DIRECTIONS)), *g.shuffled([a, b])])
    condition = g.value(() if g.chance(0.15) else shape, "i1")
    choices = pair(g, shape, element)
    if g.chance(0.2):
        inner = g.op("not", [condition]) if g.chance(0.5) else condition
        choices[0] = g.op("select", [inner, *g.shuffled([choices[0], g.value(shape, element)])])
    return g.op("select", [condition, *g.shuffled(choices)])


@producer(1, "fiu", EXACT | FINITE)
def clamp(g, shape, element):
    bounds = () if g.chance(0.3) else shape
    low, high = g.between(0, 2) - (kind(element) != "u"), g.between(2, 4)
    low, high = (g.constant(bound, element, bounds) for bound in (low, high))
    return g.op("clamp", [low, g.value(shape, element), high], shape)


@producer(6, meets=EXACT | FINITE)
def convert(g, shape, element):
    integers = ["i64", "i32", "i8", "ui8", "i1"]
    floats = ["f64"] if g.smooth else ["f64", "f32"]
    source = g.pick({
        "c": ["f64"], "f": integers + floats * 3, "u": [*integers, "ui32"], "b": integers + floats,
        "i": integers + ["ui32"] + floats * (element != "i8"),
    }[kind(element)])  # fmt: skip
    need = NOTHING if kind(element) in "fc" and source == element else EXACT
    x = g.value(shape, source, need | FINITE if kind(element) == "i" else need)
    if element == source == "f64" and not g.smooth and not g.need & EXACT and g.chance(0.5):
        # A rounding that must not be lost.
        x = g.op("multiply", [g.value(shape, "f64", ALL), g.constant(1.003, "f64", shape)])
        x = g.op("convert", [x], element=g.pick(["f32", "f16"]))
    return g.op("convert", [x], element=element)


@producer(1, "iu")
def bitcast(g, shape, element):
    source = {"i8": "ui8", "ui8": "i8", "ui32": "i32"}.get(element)
    return source and g.op("bitcast_convert", [g.value(shape, source)], element=element)


@producer(3, "fc", EXACT | FINITE)
def complex_part(g, shape, element):
    if kind(element) == "c":
        return g.op("complex", pair(g, shape, "f64"), element=element)
    if element == "f64":
        name = g.pick(["real", "imag"] + ["abs"] * (not g.need))
        source = "f64" if g.chance(0.1) else "complex<f64>"
        return g.op(name, [g.value(shape, source)], element=element)


def reducer(g, element):
    """An operation's name, its region, and its identity."""
    letter = kind(element)
    names = {"b": ["and", "or", "xor"], "c": ["add"]}.get(
        letter, ["add", "add", "add", "maximum", "minimum", "multiply"]
    )
    name = g.pick([n for n in names if n != "multiply" or letter != "f" or not g.need & EXACT])
    if name in ("maximum", "minimum"):
        info = None if letter == "f" else np.iinfo(DTYPES[element])
        ends = (-np.inf, np.inf) if info is None else (info.min, info.max)
        start = ends[name == "minimum"]
    else:
        start = int(name in ("and", "multiply"))
    region = g.region([g.fresh((), element), g.fresh((), element)], lambda *x: [g.op(name, x)])
    return name, region, g.constant(start, element)


@producer(8, meets=EXACT | FINITE)
def reduce(g, shape, element):
    if len(shape) > 3:
        return None
    rank = len(shape) + g.pick([1, 1, 1, 2, 0] if len(shape) < 3 else [1])
    axes = g.shuffled(range(rank))[len(shape) :]
    axes = sorted(axes) if g.chance(0.85) else axes
    kept = iter(shape)
    x = g.value([g.size() if axis in axes else next(kept) for axis in range(rank)], element)
    _, region, start = reducer(g, element)
    return g.op("reduce", [x, start], shape, regions=[region], dimensions=array(axes))


@producer(1, "fi", EXACT | FINITE)
def extremum(g, shape, element):
    """The greatest element along an axis, or its index: one reduction of two arrays."""
    if g.smooth or len(shape) > 3 or element not in ("f64", "i64"):
        return None
    axis = g.between(0, len(shape))
    x = g.value([*shape[:axis], g.size(), *shape[axis:]], "f64", EXACT | FINITE)

    def better(a, i, b, j):
        first = g.op("and", [compared(g, a, b, "EQ"), compared(g, i, j, "LT")])
        wins = g.op("or", [compared(g, a, b, "GT"), first])
        return [g.op("select", [wins, a, b]), g.op("select", [wins, i, j])]

    region = g.region([g.fresh((), each) for each in ("f64", "i64") * 2], better)
    indices = g.op("iota", [], x.shape, "i64", iota_dimension=axis)
    operands = [x, indices, g.constant(-np.inf, "f64"), g.constant(0, "i64")]
    results = [g.fresh(shape, "f64"), g.fresh(shape, "i64")]
    g.visible += g.emit("reduce", operands, results, [region], dimensions=array([axis]))
    return results[element == "i64"]


def window_along(g, size, plain):
    """For a result of this size: the input's size, the window's, its stride, the padding, and the
    dilations of the input and the window."""
    window, stride = g.pick([1, 2, 2, 3]), g.pick([1, 1, 2])
    spread, dilation = (1, 1) if plain else (g.pick([1, 1, 2]), g.pick([1, 1, 2]))
    span = (size - 1) * stride + (window - 1) * dilation + 1 + g.between(0, stride - 1)
    low = min(g.pick([0, 0, window - 1, window // 2]), span - 1)
    count = (span - low - 1 - min(g.pick([0, 0, window // 2]), span - low - 1)) // spread + 1
    return count, window, stride, [low, span - low - (count - 1) * spread - 1], spread, dilation


@producer(4, "fiu", EXACT | FINITE)
def reduce_window(g, shape, element):
    if not shape:
        return None
    plain, running = g.chance(0.8), g.chance(0.2)
    along = [(size, 1, 1, [0, 0], 1, 1) for size in shape]
    for axis in g.shuffled(range(len(shape)))[: g.pick([1, 1, 2])]:
        size = shape[axis]
        whole = (size, size, 1, g.shuffled([size - 1, 0]), 1, 1)
        along[axis] = whole if running else window_along(g, size, plain)
    sizes, window, strides, padding, spreads, dilations = zip(*along, strict=True)
    name, region, start = reducer(g, element)
    if not plain and name != "add" and g.need & FINITE:
        return None  # A window that holds only padding gives an infinity.
    return g.op(
        "reduce_window", [g.value(sizes, element), start], shape, regions=[region],
        window_dimensions=array(window), window_strides=array(strides),
        base_dilations=array(spreads), window_dilations=array(dilations),
        padding=dense(padding, "i64"),
    )  # fmt: skip


@producer(4, meets=EXACT | FINITE)
def stencil(g, shape, element):
    """Shifted parts of one array, combined."""
    if not shape:
        return None
    axis, count, stride = g.between(0, len(shape) - 1), g.between(2, 4), g.pick([1, 1, 1, 2])
    step = g.pick([1, 1, 1, 2])
    length = (shape[axis] - 1) * stride + 1 + (count - 1) * step
    x = g.value(replaced(shape, axis, length + g.pick([0, 0, 1])), element)
    name, _ = choose(g, BINARY, element)
    shifts = g.shuffled(range(count)) if g.chance(0.3) else range(count)
    total, weighted = None, element != "i1" and g.chance(0.3)
    for shift in shifts:
        term = section(g, x, axis, shift * step * g.chance(0.95), shape[axis], stride)
        if weighted:
            term = g.op("multiply", [term, g.constant(g.number(element), element, shape)])
        total = g.op(name, [total, term]) if total else term
    return total


@producer(8, "fci", EXACT | FINITE)
def dot(g, shape, element):
    if element == "i8":
        return None
    batch = g.pick([0, 0, 0, 1, 1, 2]) % (len(shape) + 1)
    split = g.between(batch, len(shape)) if g.chance(0.5) else (batch + len(shape) + 1) // 2
    inner = [g.size() for _ in range(g.pick([1, 1, 1, 1, 2, 0]))]
    shapes, batches, contracted = [], [], []
    for free in shape[batch:split], shape[split:]:
        rank = batch + len(inner) + len(free)
        places = g.shuffled(range(rank))
        batches.append(places[:batch]), contracted.append(places[batch : batch + len(inner)])
        places = places[: batch + len(inner)] + sorted(places[batch + len(inner) :])
        sizes = [*shape[:batch], *inner, *free]
        shapes.append([sizes[places.index(axis)] for axis in range(rank)])
    dimensions = numbers(
        "dot", lhs_batching_dimensions=batches[0], rhs_batching_dimensions=batches[1],
        lhs_contracting_dimensions=contracted[0], rhs_contracting_dimensions=contracted[1],
    )  # fmt: skip
    return g.op("dot_general", g.twins(shapes, element), shape, dot_dimension_numbers=dimensions)


@producer(1, "fci", EXACT | FINITE)
def symmetric(g, shape, element):
    """A matrix with its own transpose."""
    if len(shape) != 2 or shape[0] != shape[1]:
        return None
    if g.chance(0.5):
        x = g.value(shape, element)
        return g.op(choose(g, BINARY, element)[0], [x, transposed(g, x, [1, 0])])
    axis = g.between(0, 1)
    x = g.value(replaced(shape, axis, g.size()), element)
    dimensions = numbers(
        "dot", lhs_contracting_dimensions=[axis], rhs_contracting_dimensions=[axis]
    )
    return g.op("dot_general", [x, x], shape, dot_dimension_numbers=dimensions)


@producer(10, "f", EXACT | FINITE)
def convolution(g, shape, element):
    if not 3 <= len(shape) <= 4 or np.prod(shape) > 60:
        return None
    spatial = [str(axis) for axis in range(len(shape) - 2)]
    result, image, kernel = (g.shuffled([*pair, *spatial]) for pair in ("bf", "bf", "io"))
    sizes, plain = dict(zip(result, shape, strict=True)), g.chance(0.7)
    along = [window_along(g, sizes[axis], plain) for axis in spatial]
    counts, window, strides, padding, spreads, dilations = zip(*along, strict=True)
    groups = g.pick([n for n in (1, 1, 1, 2, 3) if sizes["f"] % n == 0])
    features, batches = (groups, 1) if g.chance(0.8) else (1, groups)
    depth = g.between(1, 2)
    of_image = {"b": sizes["b"] * batches, "f": depth * features}
    of_image |= zip(spatial, counts, strict=True)
    of_kernel = {"i": depth, "o": sizes["f"], **dict(zip(spatial, window, strict=True))}
    operands = [
        g.value([of_image[axis] for axis in image], element, FINITE),
        g.value([of_kernel[axis] for axis in kernel], element, FINITE),
    ]
    layout = "[{}]x[{}]->[{}]".format(*map(", ".join, (image, kernel, result)))
    flips = ", ".join(str(g.chance(0.25)).lower() for _ in spatial)
    return g.op(
        "convolution", operands, shape, dimension_numbers=f"#stablehlo.conv<{layout}>",
        window_strides=array(strides), padding=dense(padding, "i64"), lhs_dilation=array(spreads),
        rhs_dilation=array(dilations), window_reversal=f"array<i1: {flips}>",
        feature_group_count=features, batch_group_count=batches,
    )  # fmt: skip


@producer(1, "fiu", EXACT | FINITE)
def sort(g, shape, element):
    if (axis := long_axis(g, shape)) is None:
        return None
    keys = g.value(shape, element, EXACT | FINITE)
    operands = [keys, g.value(shape, element)][: g.between(1, 2)]
    before = g.region(
        [g.fresh((), element) for _ in operands * 2],
        lambda a, b, *_: [compared(g, a, b, g.pick(["LT", "GT"]))],
    )
    results = [g.fresh(shape, element) for _ in operands]
    return g.emit("sort", operands, results, [before], dimension=axis, is_stable="true")[-1]


PRODUCERS = [
    unary, binary, singular, away_from_pole, integer_division, compare, select, clamp, convert,
    bitcast, complex_part, reduce, extremum, reduce_window, stencil, dot, symmetric, convolution,
    sort,
]  # fmt: skip
