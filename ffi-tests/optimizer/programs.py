"""The program of each seed. Right results come from StableHLO's own interpreter."""

import itertools
import random

from . import interpreter
from .builder import Builder
from .program import PRODUCERS, Program, function, random_function, tolerance_for
from .transforms import batched, derivative


def plain(seed):
    g = Builder(seed, PRODUCERS)
    results = random_function(g)
    text = function(f"p{seed}", g.arguments, g.lines, results)
    expected = interpreter.load(text, f"p{seed}")(g.arguments, g.inputs)
    return Program(seed, text, g.arguments, results, g.inputs, expected, tolerance_for(text))


KINDS = {
    "plain": (plain, 76),
    "batched": (batched, 6),
    "forward": (lambda seed: derivative(seed, forward=True), 4),
    "reverse": (lambda seed: derivative(seed, forward=False), 14),
}


def program(seed, kinds=tuple(KINDS)):
    """The program of this seed, or None if it has none."""
    makers, weights = zip(*(KINDS[name] for name in kinds), strict=True)
    return random.Random(-seed).choices(makers, weights)[0](seed)


def programs(first, kinds=tuple(KINDS)):
    """The programs of `first` and every later seed."""
    return filter(None, (program(seed, kinds) for seed in itertools.count(first)))
