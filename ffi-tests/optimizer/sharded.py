"""Runs programs on several CPU devices, with random shardings and Reactant.jl's passes for those."""

import collections
import itertools
import math
import random
import re

import numpy as np
from support.library import Failure, raw
from support.mesh import Mesh, options, proto, read
from support.mlir_host import PassError

from . import interpreter
from .builder import Builder, declared, producer
from .judge import calling_all, interpreted_faults, separately
from .movement import joined, long_axis, parts, replaced, section
from .pipelines import FOR_SHARDS, NOTE, Optimizer, apply, sequence
from .program import PRODUCERS, Program, function, random_function, tolerance_for

MESHES = {2: {"x": 2}, 4: {"x": 2, "y": 2}}
# Reactant.jl's defaults.
COMMUNICATE = (
    "optimize-communication{periodic_concat=0 rotate_comm=0 rotate_to_pad_comm=0 wrap_comm=0 "
    "extend_comm=0 dus_to_pad_manual_comp_comm=0 dus_to_pad_comm=0 concat_two_operands_comm=0 "
    "concat_to_pad_comm=0 concat_to_dus=1 extend_to_pad_comm=0 extend_to_pad_comm2=1 "
    "wrap_to_pad_comm=0 rotate_spmd=1 multirotate_spmd=0 wrap_to_rotate=0 "
    "updatewithoutcorners_to_select=1 multirotate_custom_call=1 multislice_custom_call=1 "
    "wrap_custom_call=1}"
)
PROPAGATE = "sdy-propagation-pipeline,sdy-close-shardings"
LOWER = ["lower_rotate", "lower_wrap", "lower_extend", "lower_updatewithoutcorners"]
AFTER_PROPAGATION = sequence(
    PROPAGATE, apply(FOR_SHARDS[:3]), apply(FOR_SHARDS[3:]), COMMUNICATE,
    apply([*LOWER, "lower_multislice"]), COMMUNICATE, "func.func(sdy-reshard-to-collectives)",
)  # fmt: skip
RESHARD = re.compile(r"sdy\.(?:reshard|sharding_constraint|all_|collective_)[^%]*(\S+) \S*<@.*> :")

RIGHT, ENZYME, REFUSED = "right", "wrong in the passes", "refused by XLA"
XLA, XLA_AFTER_PASSES = "wrong in XLA", "wrong in XLA after the passes"


@producer(40)
def neighbours(g, shape, element):
    """Combines shifted or rotated copies of one array, as a stencil does."""
    if (axis := long_axis(g, shape)) is None:
        return None
    size, count = shape[axis], g.between(2, 3)
    if g.chance(0.5):
        x = g.value(replaced(shape, axis, size + 2), element)
        copies = [section(g, x, axis, start, size) for start in range(count)]
    else:
        x = g.value(shape, element)
        cuts = g.shuffled([1, size - 1, min(2, size - 1)])[:count]
        halves = ([section(g, x, axis, n, size - n), section(g, x, axis, 0, n)] for n in cuts)
        copies = [*(joined(g, each, axis) for each in halves), x]
    if element.startswith("complex"):
        return copies[0]
    result = copies.pop()
    for copy in copies:
        result = g.op(g.pick(["maximum", "minimum"]), [result, copy])
    return result


@producer(30)
def keep_edges(g, shape, element):
    """The two ends of a stretch of one array, around something else."""
    if (axis := long_axis(g, shape)) is None:
        return None
    sizes, margin = parts(g, shape[axis], 3), g.pick([0, 0, 2])
    thick = len(shape) < 4 and g.chance(0.3)
    lead, along = (1,) * thick, axis + thick
    x = g.value(lead + replaced(shape, axis, shape[axis] + margin), element)
    first = g.between(0, margin)
    pieces = [
        section(g, x, along, first, sizes[0]),
        *(g.value(lead + replaced(shape, axis, size), element) for size in sizes[1:-1]),
        section(g, x, along, first + shape[axis] - sizes[-1], sizes[-1]),
    ]
    if thick:
        pieces = [g.op("reshape", [piece], piece.shape[1:]) for piece in pieces]
    return joined(g, pieces, axis)


def stencil(seed):
    """Like a plain program, with sizes that devices divide and more of what the passes seek."""
    g = Builder(seed, [*PRODUCERS, neighbours, keep_edges])
    results = random_function(g, [g.pick([2, 4, 4, 6, 8]) for _ in range(g.pick([1, 2, 2]))])
    text = function(f"p{seed}", g.arguments, g.lines, results)
    expected = interpreter.load(text, f"p{seed}")(g.arguments, g.inputs)
    return Program(seed, text, g.arguments, results, g.inputs, expected, tolerance_for(text))


class Sharded:
    def __init__(self, devices, **flags):
        self.axes, self.mesh = MESHES[devices], Mesh(devices)
        self.optimizer = Optimizer(**flags | {"is_sharded": True, "lower_comms": False})
        self.pipelines = [*self.optimizer.pipelines(), AFTER_PROPAGATION]
        self.bare = [*self.optimizer.pipelines(names=()), apply(LOWER)]

    def splits(self, program):
        """For each argument, the axes of the mesh that split each of its dimensions."""
        dice = random.Random(program.seed)
        for argument in program.arguments:
            split = [[] for _ in argument.shape]
            for axis in dice.sample(list(self.axes), len(self.axes)):
                able = [
                    axes
                    for axes, size in zip(split, argument.shape, strict=True)
                    if size and size % self.count([*axes, axis]) == 0
                ]
                if able and dice.random() < 0.8:
                    dice.choice(able).append(axis)
            yield split

    def count(self, axes):
        return math.prod(self.axes[axis] for axis in axes)

    def module(self, programs):
        """A main function with sharded arguments that calls these programs."""
        main = calling_all(programs)
        for program in programs:
            for index, split in enumerate(self.splits(program)):
                argument = declared([program.arguments[index].renamed(f"%a{program.seed}_{index}")])
                listed = str(split)[1:-1].translate(str.maketrans("[]'", '{}"'))
                sharding = f"{{sdy.sharding = #sdy.sharding<@mesh, [{listed}]>}}"
                main = main.replace(argument, f"{argument} {sharding}")
        axes = ", ".join(f'"{axis}"={size}' for axis, size in self.axes.items())
        called = (
            p.text.replace(f"func @p{p.seed}(", f"func private @p{p.seed}(") for p in programs
        )
        return "\n".join([f"sdy.mesh @mesh = <[{axes}]>", *called, main])

    def upload(self, data, split):
        used, devices = list(itertools.chain(*split)), range(len(self.mesh.devices))
        rest = [axis for axis in self.axes if axis not in used]
        order = [list(self.axes).index(axis) for axis in used + rest]
        tiled = proto(
            tile_assignment_dimensions=[*map(self.count, [*split, rest])],
            tile_assignment_devices=np.reshape(devices, [*self.axes.values()])
            .transpose(order)
            .ravel()
            .tolist(),
            replicate_on_last_tile_dim=True,
        )
        return self.mesh.array(data, tiled if used else "{replicated}", devices)

    def results(self, text, pipelines, inputs, splits):
        compiling = options(partitions=len(self.mesh.devices), shardy=True)
        with self.optimizer.optimized(text, pipelines) as module:
            executable = self.optimizer.compile(self.mesh, module, compiling)
        arrays = [self.upload(*each) for each in zip(inputs, splits, strict=True)]
        results, future = self.mesh.on_arrays(executable, *arrays)
        values = [read(result) for result in results]
        for array in arrays + results:
            raw.ifrt_free_array(array)
        raw.FreeFuture(future)
        raw.ExecutableFree(executable)
        return values

    def faults(self, programs, pipelines):
        """For each seed, None, what is wrong with the results, or the error."""

        def attempt(programs):
            inputs = [data for program in programs for data in program.inputs]
            splits = [split for program in programs for split in self.splits(program)]
            results = iter(self.results(self.module(programs), pipelines, inputs, splits))
            return {p.seed: p.fault([next(results) for _ in p.results]) for p in programs}

        return separately(attempt, programs)

    def interpreted_fault(self, program):
        """What the interpreter finds wrong with the program that the passes make."""
        with self.optimizer.optimized(self.module([program]), self.pipelines) as module:
            text = NOTE.sub("", self.optimizer.text(module))
        text = RESHARD.sub(r"stablehlo.optimization_barrier \1 :", text)
        text = text.replace("sdy.constant", "stablehlo.constant")
        return interpreted_faults([program], {program.seed: text}).get(program.seed)

    def verdict(self, program, fault):
        if not fault:
            return RIGHT
        if isinstance(fault, PassError) or self.interpreted_fault(program):
            return ENZYME
        if isinstance(fault, Failure):
            return REFUSED
        return (
            XLA
            if isinstance(self.faults([program], self.bare)[program.seed], str)
            else XLA_AFTER_PASSES
        )

    def check(self, batches):
        """Prints each fault and whose it is. Returns how many programs had each verdict."""
        counts = collections.Counter()
        for batch in batches:
            # Programs with odd seeds stay as general as they are on one device.
            batch = [program if program.seed % 2 else stencil(program.seed) for program in batch]
            faults = self.faults(batch, self.pipelines)
            for program in batch:
                fault = faults[program.seed]
                counts[verdict := self.verdict(program, fault)] += 1
                if fault:
                    print(f"seed {program.seed}: {verdict}: {str(fault)[:300]!r}", flush=True)
        print(", ".join(f"{count} {verdict}" for verdict, count in counts.most_common()))
        return counts
