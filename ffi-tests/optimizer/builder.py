"""Builds a random function from its results down: each operation asks for its own operands."""

import contextlib
import enum
import math
import random
from dataclasses import dataclass

import numpy as np

DTYPES = {
    "f64": "f8", "f32": "f4", "i64": "i8", "i32": "i4", "i8": "i1", "ui8": "u1", "ui32": "u4",
    "i1": "?", "complex<f64>": "c16",
}  # fmt: skip
MAX_ELEMENTS = 200


class Need(enum.Flag):
    """What a floating-point value must be like, so that rounding cannot change what follows."""

    NOTHING = 0
    EXACT = enum.auto()  # No rounding at all: it is compared, or made an integer.
    STABLE = enum.auto()  # No cancellation: it is near a pole, as a divisor is.
    FINITE = enum.auto()
    ALL = EXACT | STABLE | FINITE


def kind(element):
    """NumPy's letter: f, c, i, u or b."""
    return np.dtype(DTYPES.get(element, "f2")).kind


def tensor(shape, element):
    return f"tensor<{''.join(f'{size}x' for size in shape)}{element}>"


def array(values):
    return f"array<i64{': ' if len(values) else ''}{', '.join(map(str, values))}>"


def dense(data, element):
    """An attribute with these values."""
    data = np.asarray(data, DTYPES[element])
    text = str(data.tolist()).lower() if element == "i1" else f'"0x{data.tobytes().hex()}"'
    return f"dense<{text if data.size else ''}> : {tensor(data.shape, element)}"


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    element: str
    meets: Need

    @property
    def type(self):
        return tensor(self.shape, self.element)

    def renamed(self, name):
        return Value(name, self.shape, self.element, self.meets)


def types(values):
    return ", ".join(value.type for value in values)


def names(values):
    return ", ".join(value.name for value in values)


def declared(values):
    return ", ".join(f"{value.name}: {value.type}" for value in values)


class Builder:
    """Every operation draws its choices from a seed that its user gives it. So an operand can be
    made twice, the second time with a few choices changed, which is what most patterns look for.
    """

    def __init__(self, seed, producers, smooth=False):
        self.wild = random.Random(seed)
        self.dice = random.Random(self.wild.random())
        self.noise = 0
        self.smooth = smooth
        self.need = Need.FINITE if smooth else Need.NOTHING
        self.depth = self.wild.choice([2, 3, 3, 4])
        self.lines, self.count = [], 0
        self.arguments, self.inputs = [], []
        self.visible, self.made = [], {}
        self.carried, self.counters = [], []
        # A few operations are favoured, so that they meet each other and themselves.
        favoured = self.wild.choices(producers, [p.weight for p in producers], k=4)
        self.producers = [(p, p.weight + 40 * favoured.count(p)) for p in producers]

    def draw(self):
        drawn = self.dice.random()
        return self.wild.random() if self.wild.random() < self.noise else drawn

    def chance(self, probability):
        return self.draw() < probability

    def between(self, low, high):
        return low + int(self.draw() * (high - low + 1))

    def pick(self, options):
        return options[self.between(0, len(options) - 1)]

    def shuffled(self, items):
        return sorted(items, key=lambda _: self.draw())

    def some(self, items, probability=0.5):
        return [item for item in items if self.chance(probability)]

    def size(self):
        return self.pick([1, 1, 2, 2, 3, 3, 4, 5, 6])

    @contextlib.contextmanager
    def changed(self, **attributes):
        before = {name: getattr(self, name) for name in attributes}
        vars(self).update(attributes)
        try:
            yield
        finally:
            vars(self).update(before)

    def fresh(self, shape, element, meets=None):
        self.count += 1
        if meets is None:
            meets = self.need if kind(element) in "fc" else Need.ALL
        return Value(f"%v{self.count}", tuple(shape), element, meets)

    def emit(self, name, operands, results, regions=(), **attributes):
        name = name if "." in name else f"stablehlo.{name}"
        listed = ", ".join(f"{key} = {value}" for key, value in attributes.items())
        self.lines.append(
            f'{names(results)} = "{name}"({names(operands)})'
            f"{f' ({chr(44).join(regions)})' if regions else ''} {{{listed}}}"
            f" : ({types(operands)}) -> ({types(results)})"
        )
        return results

    def op(self, name, operands, shape=None, element=None, regions=(), **attributes):
        """An operation with one result, whose type is by default that of its last operand."""
        shape = operands[-1].shape if shape is None else shape
        result = self.fresh(shape, element or operands[-1].element)
        return self.emit(name, operands, [result], regions, **attributes)[0]

    def region(self, parameters, body):
        """`body` takes the parameters, and returns the region's results."""
        with self.changed(lines=[], visible=[*self.visible], made={**self.made}):
            results = body(*parameters)
            head = f"^bb0({declared(parameters)}):" if parameters else ""
            end = f'"stablehlo.return"({names(results)}) : ({types(results)}) -> ()'
            return "\n".join(["{" + head, *self.lines, end + "}"])

    def argument(self, data, element):
        value = self.fresh(np.shape(data), element)
        self.arguments.append(value)
        self.inputs.append(np.asarray(data, DTYPES[element]))
        return value

    def constant(self, data, element, shape=None):
        data = np.asarray(data) if shape is None else np.broadcast_to(data, shape)
        if kind(element) in "iu":
            data = data.astype("i8").astype(DTYPES[element])
        return self.op("constant", [], data.shape, element, value=dense(data, element))

    def data(self, shape, element):
        """Mostly small multiples of a quarter, with which sums and products are exact."""
        wild, count = self.wild, math.prod(shape)

        def choose(options):
            return np.array(wild.choices(options, k=count)).reshape(shape)

        if element == "i1":
            return choose([False, True])
        if element in ("i8", "ui8"):
            return choose([-128, -127, -100, -3, -2, -1, 0, 1, 2, 3, 5, 64, 127]).astype(
                DTYPES[element]
            )
        if kind(element) in "iu":
            return choose(range(0 if kind(element) == "u" else -6, 7))
        if kind(element) == "c":
            return choose(range(-8, 9)) / 4 + choose(range(-8, 9)) / 4j
        if self.smooth:
            return np.array([wild.uniform(-1.5, 1.5) for _ in range(count)]).reshape(shape)
        data = choose(range(-12, 13)) / 4
        if Need.FINITE not in self.need and wild.random() < 0.2:
            special = choose([np.nan, np.inf, -np.inf, 0])
            data = np.where(choose([True, False, False]), special, data)
        return data

    def usable(self, values, element):
        return [v for v in values if v.element == element and self.need & ~v.meets == Need.NOTHING]

    def value(self, shape, element, need=Need.NOTHING, seed=None):
        """A value of this type, made by any operation."""
        shape, seed = tuple(shape), seed or self.dice.random()
        need = {"f": need | self.need, "c": need | self.need | Need.FINITE}.get(
            kind(element), self.need & Need.FINITE if self.smooth else Need.NOTHING
        )
        with self.changed(dice=random.Random(seed), need=need, depth=self.depth - 1):
            key = seed, shape, element, need
            if key not in self.made or self.wild.random() < 0.5:
                self.made[key] = self.produce(shape, element)
                self.visible.append(self.made[key])
            return self.made[key]

    def twins(self, shapes, element, need=Need.NOTHING):
        """Values that are made in nearly the same way, or else in unrelated ways."""
        if self.chance(0.55):
            return [self.value(shape, element, need) for shape in shapes]
        seed = self.dice.random()
        values = [self.value(shapes[0], element, need, seed)]
        with self.changed(noise=self.pick([0, 0.05, 0.2])):
            for shape in shapes[1:]:
                self.made.pop((seed, tuple(shape), element, values[0].meets), None)
                values.append(self.value(shape, element, need, seed))
        return values

    def produce(self, shape, element):
        for values, probability in (self.carried, 0.5), (self.visible, 0.12):
            again = [v for v in self.usable(values, element) if v.shape == shape]
            if self.chance(probability) and again:
                return self.pick(again)
        if self.depth < 0 or math.prod(shape) > MAX_ELEMENTS or self.chance(0.08):
            return self.leaf(shape, element)
        letter = kind(element)
        able = [
            (producer, weight)
            for producer, weight in self.producers
            if letter in producer.kinds and (letter not in "fc" or self.need in producer.meets)
        ]
        while True:
            point = self.draw() * sum(weight for _, weight in able)
            producer = next(p for p, weight in able if (point := point - weight) < 0)
            if made := producer(self, shape, element):
                return made

    def leaf(self, shape, element):
        if self.chance(0.22):
            return self.literal(shape, element)
        if kind(element) != "c":
            return self.argument(self.data(shape, element), element)
        # The interpreter's Python binding takes and returns no complex numbers.
        parts = [self.argument(self.data(shape, "f64"), "f64") for _ in range(2)]
        whole = self.op("complex", parts, element=element)
        return whole if self.smooth else self.op("optimization_barrier", [whole])

    def literal(self, shape, element):
        """A constant or an iota."""
        letter, form = kind(element), self.draw()
        if form < 0.6 or not shape:
            return self.constant(self.number(element), element, shape)
        if form < 0.8 or letter in "bc":
            return self.constant(self.data(shape, element), element)
        axis = self.between(0, len(shape) - 1)
        if form < 0.9:
            return self.op("iota", [], shape, element, iota_dimension=axis)
        ramp = np.indices(shape)[axis] * self.pick([1, 1, 2, -1]) + self.between(-1, 2)
        return self.constant(ramp, element)

    def number(self, element):
        numbers = [0, 0, 0, 1, 1, -1, 2, -2, 3]
        extra = {"f": [0.5, -0.5], "c": [1j, 2 - 1j]}.get(kind(element), [])
        return self.pick(numbers + extra + [-128, 127] * (element in ("i8", "ui8")))


def producer(weight, kinds="fciub", meets=Need.ALL):
    """Marks a function of a builder, a shape and an element type, which makes such a value or
    returns None. Its result meets these needs if its operands do."""

    def mark(function):
        function.weight, function.kinds, function.meets = weight, kinds, meets
        return function

    return mark
