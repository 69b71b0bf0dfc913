"""Operations that move elements: slices, updates, pads, concatenations, gathers and scatters."""

import math

import numpy as np

from .builder import Need, array, kind, producer


def replaced(items, index, item):
    return (*items[:index], item, *items[index + 1 :])


def sliced(g, x, starts, shape, strides=None):
    strides = strides or [1] * len(shape)
    limits = [
        min(limit, start + size * stride - g.between(0, stride - 1))
        for limit, start, size, stride in zip(x.shape, starts, shape, strides, strict=True)
    ]
    bounds = {"start_indices": starts, "limit_indices": limits, "strides": strides}
    return g.op("slice", [x], shape, **{name: array(value) for name, value in bounds.items()})


def section(g, x, axis, start, size, stride=1):
    rank = len(x.shape)
    starts, strides = replaced([0] * rank, axis, start), replaced([1] * rank, axis, stride)
    return sliced(g, x, starts, replaced(x.shape, axis, size), strides)


def joined(g, pieces, axis):
    shape = replaced(pieces[0].shape, axis, sum(piece.shape[axis] for piece in pieces))
    return g.op("concatenate", pieces, shape, dimension=axis)


def transposed(g, x, order):
    return g.op("transpose", [x], [x.shape[axis] for axis in order], permutation=array(order))


def broadcast_to(g, x, shape, axes=()):
    return g.op("broadcast_in_dim", [x], shape, broadcast_dimensions=array(axes))


def at_least(g, shape, element):
    """A value that is no smaller in any dimension."""
    known = [
        value
        for value in g.usable(g.carried or g.visible, element)
        if len(value.shape) == len(shape) and all(map(int.__ge__, value.shape, shape))
    ]
    if g.chance(0.6 if g.carried else 0.2) and known:
        return g.pick(known)
    slack = [0, 0, 1, 2, 4, 7] if g.counters else [0, 0, 0, 1, 2, 3]
    return g.value([size + g.pick(slack) for size in shape], element)


def offsets(g, outer, inner):
    """Where a dynamic slice or update starts. Some are out of bounds, and so are clamped."""
    element, static = g.pick(["i64", "i32"]), g.chance(0.6)

    def offset(room):
        if g.counters and room and g.chance(0.8):
            return from_counter(g, element)
        start = g.pick([0, room, g.between(0, room), g.between(0, room)])
        start = g.between(-2, room + 2) if g.chance(0.08) else start
        return g.constant(start, element) if static or not room else g.argument(start, element)

    return [offset(a - b) for a, b in zip(outer, inner, strict=True)]


def from_counter(g, element):
    index = g.pick(g.counters)
    for _ in range(g.pick([0, 0, 1, 1, 2])):
        if index.element != element and g.chance(0.5):
            index = g.op("convert", [index], element=element)
        operands = [index, g.constant(g.pick([1, 1, 1, 2, 4]), index.element)]
        name = g.pick(["add", "subtract", "subtract", "multiply"])
        index = g.op(name, operands[::-1] if g.chance(0.2) else operands)
    return index if index.element == element else g.op("convert", [index], element=element)


def parts(g, size, most=4):
    """Two or more sizes with this sum."""
    count = g.between(2, min(size, most))
    if size % count == 0 and g.chance(0.5):
        return [size // count] * count
    cuts = sorted(g.shuffled(range(1, size))[: count - 1])
    return [b - a for a, b in zip([0, *cuts], [*cuts, size], strict=True)]


def long_axis(g, shape):
    axes = [axis for axis, size in enumerate(shape) if size > 1]
    return g.pick(axes) if axes else None


@producer(14)
def slice_(g, shape, element):
    if not shape:
        return None
    strides = [g.pick([1, 2, 2, 3]) if g.chance(0.25) else 1 for _ in shape]
    spans = [(size - 1) * stride + 1 for size, stride in zip(shape, strides, strict=True)]
    x = at_least(g, spans, element)
    starts = [g.between(0, size - span) for size, span in zip(x.shape, spans, strict=True)]
    return sliced(g, x, starts, shape, strides)


@producer(6)
def dynamic_slice(g, shape, element):
    if not shape:
        return None
    x = at_least(g, shape, element)
    starts = offsets(g, x.shape, shape)
    return g.op("dynamic_slice", [x, *starts], shape, element, slice_sizes=array(shape))


def updated(g, x, part=None):
    part = part or [g.pick([size, size, 1, g.between(1, size)]) for size in x.shape]
    operands = [x, g.value(part, x.element), *offsets(g, x.shape, part)]
    return g.op("dynamic_update_slice", operands, x.shape, x.element)


@producer(9)
def update(g, shape, element):
    if not shape:
        return None
    x = g.value(shape, element)
    if (axis := long_axis(g, shape)) is None or g.chance(0.6):
        return updated(g, x)
    # Assignments that differ along one axis only.
    part = [g.pick([size, g.between(1, size)]) for size in shape]
    starts = offsets(g, shape, part)
    for _ in range(g.pick([2, 2, 3])):
        part = replaced(part, axis, g.between(1, shape[axis] - 1))
        start = g.constant(g.between(0, shape[axis] - part[axis]), starts[0].element)
        operands = [x, g.value(part, element), *replaced(starts, axis, start)]
        x = g.op("dynamic_update_slice", operands, shape, element)
    return x


@producer(9)
def pad(g, shape, element):
    if not shape:
        return None
    inner, lows, highs, gaps = [], [], [], []
    negative, interior = g.chance(0.12), g.chance(0.2)
    for size in shape:
        gap = g.pick([0, 1, 1, 2]) if interior else 0
        count = size if g.chance(0.4) else g.between(1, size)
        count = (count - 1) // (gap + 1) + 1 + (g.between(0, 2) if negative else 0)
        room = size - (count - 1) * (gap + 1) - 1
        low = g.pick([0, room, g.between(min(room, 0) - negative, max(room, 0))])
        inner.append(count), lows.append(low), highs.append(room - low), gaps.append(gap)
    filling = g.pick([0, 0, 0, 1, g.number(element), None])
    filling = g.value((), element) if filling is None else g.constant(filling, element)
    return g.op(
        "pad", [g.value(inner, element), filling], shape, edge_padding_low=array(lows),
        edge_padding_high=array(highs), interior_padding=array(gaps),
    )  # fmt: skip


@producer(9)
def concatenate(g, shape, element):
    if (axis := long_axis(g, shape)) is None:
        return None
    shapes = [replaced(shape, axis, size) for size in parts(g, shape[axis])]
    pieces = g.twins(shapes, element)
    if g.chance(0.04):
        pieces.insert(g.between(0, 2), section(g, g.value(shape, element), axis, 1, 0))
    return joined(g, pieces, axis)


@producer(2)
def stack(g, shape, element):
    if (axis := long_axis(g, shape)) is None or shape[axis] > 4:
        return None
    rest = [other for other in range(len(shape)) if other != axis]
    pieces = g.twins([[shape[other] for other in rest]] * shape[axis], element)
    thin = replaced(shape, axis, 1)
    if g.chance(0.7):
        return joined(g, [g.op("reshape", [piece], thin) for piece in pieces], axis)
    return joined(g, [broadcast_to(g, piece, thin, rest) for piece in pieces], axis)


@producer(5)
def rearrange(g, shape, element):
    """Pieces of one array, joined again: rotations, wraps and repeated edges, or nearly those."""
    if (axis := long_axis(g, shape)) is None:
        return None
    sizes, form = parts(g, shape[axis], 3), g.pick(["rotate", "wrap", "extend", "split", "mirror"])
    if form == "mirror":
        sizes = [1] * shape[axis]
        length, starts = len(sizes), range(len(sizes))[::-1]
    elif form == "rotate":
        length, starts = sum(sizes), [sum(sizes[index + 1 :]) for index in range(len(sizes))]
    elif form == "split":
        length, starts = sum(sizes), [sum(sizes[:index]) for index in range(len(sizes))]
    else:
        length = max(sizes)
        middle = sizes.index(length)
        starts = [
            (length - size) * ((index < middle) == (form == "wrap"))
            for index, size in enumerate(sizes)
        ]
    margin = g.pick([0, 0, 0, 1, 2])
    x = g.value(replaced(shape, axis, length + margin), element)
    first, pieces = g.between(0, margin), []
    for start, size in zip(starts, sizes, strict=True):
        room = x.shape[axis] - size
        stride = 2 if room >= size and g.chance(0.1) else 1
        room -= (size - 1) * (stride - 1)
        start = g.between(0, room) if g.chance(0.08) else min(first + start, room)
        pieces.append(section(g, x, axis, start, size, stride) if room or stride > 1 else x)
    if g.chance(0.15):
        index = g.between(0, len(pieces) - 1)
        pieces[index] = g.value(pieces[index].shape, element)
    return joined(g, pieces, axis)


@producer(9)
def transpose(g, shape, element):
    if len(shape) < 2:
        return None
    order = list(range(len(shape)))[::-1] if g.chance(0.5) else g.shuffled(range(len(shape)))
    source = [shape[order.index(axis)] for axis in range(len(shape))]
    return transposed(g, g.value(source, element), order)


@producer(10)
def reshape(g, shape, element):
    source, form = list(shape), g.draw()
    if form < 0.3 and 1 in source:
        source = [size for size in source if size != 1 or g.chance(0.2)]
    elif form < 0.65 and len(source) < 4:
        source.insert(g.between(0, len(source)), 1)
    elif form < 0.8 and len(source) > 1:
        axis = g.between(0, len(source) - 2)
        source[axis : axis + 2] = [source[axis] * source[axis + 1]]
    elif form < 0.9:
        source = g.shuffled(source)
    else:
        count = math.prod(shape)
        first = g.pick([size for size in range(1, count + 1) if count % size == 0])
        source = [first, count // first]
    return g.op("reshape", [g.value(source, element)], shape)


@producer(8)
def broadcast(g, shape, element):
    axes = g.some(range(len(shape)), 0.65)
    axes = g.shuffled(axes) if g.chance(0.3) else axes
    source = [1 if g.chance(0.2) else shape[axis] for axis in axes]
    return broadcast_to(g, g.value(source, element), shape, axes)


@producer(3)
def reverse(g, shape, element):
    axes = g.some(range(len(shape)))
    return axes and g.op("reverse", [g.value(shape, element)], dimensions=array(axes))


def index_array(g, batch, extents, unique):
    """A start in each of `extents` for each place of `batch`, and the axis that lists a start."""
    count, total = math.prod(batch), math.prod(extents)
    if g.chance(0.4):
        step = g.pick([1, 1, 2, -1])
        flat = (g.between(0, total - 1) * g.chance(0.6) + step * np.arange(count)) % total
    else:
        flat = np.array([g.between(0, total - 1) for _ in range(count)])
    if unique and len(set(flat)) < count:
        flat = np.array(g.shuffled(range(total))[:count])
    starts = np.stack(np.unravel_index(flat, extents), -1)
    if g.chance(0.1):
        starts[g.between(0, count - 1), 0] = g.pick([-1, extents[0] + 6])
    starts, axis = starts.reshape(*batch, len(extents)), len(batch)
    if len(extents) == 1 and g.chance(0.2):
        starts = starts[..., 0]
    elif g.chance(0.15):
        starts, axis = np.moveaxis(starts, -1, 0), 0
    make = g.constant if g.chance(0.6) else g.argument
    return make(starts, g.pick(["i64", "i32"])), axis


def numbers(name, **fields):
    listed = ", ".join(f"{key} = {value}" for key, value in fields.items() if value != [])
    return f"#stablehlo.{name}<{listed}>"


@producer(4)
def gather(g, shape, element):
    offset_axes = g.some(range(len(shape)), 0.4)
    batch = [size for axis, size in enumerate(shape) if axis not in offset_axes]
    window, collapsed = [shape[axis] for axis in offset_axes], []
    for _ in range(g.between(0 if window else 1, 2 if len(window) < 2 else 1)):
        at = g.between(collapsed[-1] + 1 if collapsed else 0, len(window))
        window.insert(at, 1), collapsed.append(at)
    indexed = collapsed if collapsed and g.chance(0.7) else g.shuffled(range(len(window)))[:2]
    x = g.value([size + g.pick([0, 1, 3, 5] if axis in indexed else [0, 0, 1])
                 for axis, size in enumerate(window)], element)  # fmt: skip
    extents = [x.shape[axis] - window[axis] + 1 for axis in indexed]
    starts, vector_axis = index_array(g, batch, extents, unique=False)
    dimensions = numbers(
        "gather", offset_dims=offset_axes, collapsed_slice_dims=collapsed,
        start_index_map=indexed, index_vector_dim=vector_axis,
    )  # fmt: skip
    return g.op(
        "gather", [x, starts], shape, element, dimension_numbers=dimensions,
        slice_sizes=array(window),
    )  # fmt: skip


@producer(1)
def take_along(g, shape, element):
    """A gather whose other dimensions are batches."""
    if len(shape) < 2:
        return None
    axis, length = g.between(0, len(shape) - 1), g.size()
    others = [other for other in range(len(shape)) if other != axis]
    starts = np.reshape([g.between(0, length - 1) for _ in np.ndindex(shape)], (*shape, 1))
    operands = [
        g.value(replaced(shape, axis, length), element),
        (g.constant if g.chance(0.5) else g.argument)(starts, "i64"),
    ]
    dimensions = numbers(
        "gather", collapsed_slice_dims=[axis], operand_batching_dims=others,
        start_indices_batching_dims=others, start_index_map=[axis], index_vector_dim=len(shape),
    )  # fmt: skip
    sizes = array([1] * len(shape))
    return g.op("gather", operands, shape, element, dimension_numbers=dimensions, slice_sizes=sizes)


@producer(5, meets=Need.FINITE)
def scatter(g, shape, element):
    if not shape:
        return None
    indexed = g.shuffled(range(len(shape)))[: g.pick([1, 1, 2, 4])]
    extents = [shape[axis] for axis in indexed]
    batch = [g.between(1, min(math.prod(extents), 5))]
    batch = g.pick([batch, batch, batch, [*batch, 1], []])
    window = [size if g.chance(0.8) else g.between(1, size)
              for axis, size in enumerate(shape) if axis not in indexed]  # fmt: skip
    leads = g.chance(0.5)
    window_axes = list(range(0 if leads else len(batch), 9)[: len(window)])
    update_shape = window + batch if leads else batch + window
    others = {"b": ["or"], "c": ["add"]}.get(kind(element), ["add", "add", "multiply", "maximum"])
    combiners = [g.pick([None, None, *others]) for _ in range(2)]
    promised = g.smooth and "multiply" in combiners  # Otherwise it has no gradient.
    unique = None in combiners or g.chance(0.4) or promised
    starts, vector_axis = index_array(g, batch, extents, unique)
    dimensions = numbers(
        "scatter", update_window_dims=window_axes, inserted_window_dims=sorted(indexed),
        scatter_dims_to_operand_dims=indexed, index_vector_dim=vector_axis,
    )  # fmt: skip
    x = g.constant(g.pick([0, 0, 1]), element, shape) if g.chance(0.35) else g.value(shape, element)
    for combiner in combiners[: g.pick([1, 1, 1, 2])]:
        combine = g.region(
            [g.fresh((), element), g.fresh((), element)],
            lambda old, new, name=combiner: [g.op(name, [old, new]) if name else new],
        )
        x = g.op(
            "scatter", [x, starts, g.value(update_shape, element)], shape, regions=[combine],
            scatter_dimension_numbers=dimensions,
            unique_indices=str(unique and (g.chance(0.6) or promised)).lower(),
        )  # fmt: skip
    return x


PRODUCERS = [
    slice_, dynamic_slice, update, pad, concatenate, stack, rearrange, transpose, reshape,
    broadcast, reverse, gather, take_along, scatter,
]  # fmt: skip
