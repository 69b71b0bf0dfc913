"""Run from ffi-tests, as `python -m optimizer check 50000` or `python -m optimizer survey 20000`."""

import argparse
import functools
import itertools
import os
import sys

from support.library import Client

from .judge import blame, compiled_faults, interpreted_faults, rewritten
from .pipelines import EVERYTHING, Optimizer
from .programs import KINDS, program, programs
from .sharded import MESHES, REFUSED, RIGHT, Sharded
from .survey import Survey


def batches(options, size, kinds=tuple(KINDS)):
    remaining = itertools.islice(programs(options.first, kinds), options.count)
    return iter(lambda: list(itertools.islice(remaining, size)), [])


def check(options, optimizer):
    """Runs programs through Reactant.jl's pipelines, and names the patterns behind each fault."""
    if options.devices:
        sharded = Sharded(options.devices, **EVERYTHING if options.everything else {})
        return sharded.check(batches(options, 8, options.kinds)).keys() - {RIGHT, REFUSED}

    def interpreted(some, pipelines):
        return interpreted_faults(some, rewritten(optimizer, some, pipelines))

    compiled = functools.partial(compiled_faults, optimizer, Client())
    faults, failed = interpreted if options.interpret else compiled, 0
    for batch in batches(options, 40, options.kinds):
        for seed, fault in faults(batch, optimizer.pipelines()).items():
            failed += 1
            faulty = next(each for each in batch if each.seed == seed)
            if options.interpret or interpreted([faulty], optimizer.pipelines()):
                culprit = " + ".join(blame(optimizer, interpreted, faulty)) or "no pattern"
            else:
                culprit = "XLA, as the interpreter runs the optimized program right"
            if "compiling without" in fault and not faults([faulty], optimizer.pipelines(())):
                culprit += ", but it is right without patterns, as a user gets it"
            print(f"seed {seed}: {culprit}: {fault[:300]!r}", flush=True)
    print(f"{options.count - failed} right, {failed} not")
    return failed


def survey(options, optimizer):
    """Prints how often each pattern fired alone, and the seeds on which it erred."""
    found = Survey(optimizer, enough=300)
    for batch in batches(options, 1000, ["plain"]):
        found.add(batch)
    for name in sorted({*optimizer.patterns, *found.fired}):
        print(name, found.fired[name], *(each.seed for each, *_ in found.faults.get(name, ())))
    return len(found.faults)


def show(options, _):
    """Prints the program of a seed."""
    print(program(options.count, options.kinds).text)


parser = argparse.ArgumentParser(prog="python -m optimizer")
parser.add_argument("command", choices=["check", "survey", "show"])
parser.add_argument("count", type=int, help="how many programs, or which to show")
parser.add_argument("--first", type=int, default=1, help="the first seed")
parser.add_argument("--kinds", nargs="+", choices=KINDS, default=list(KINDS))
parser.add_argument("--everything", action="store_true", help="also the patterns that are opt-in")
parser.add_argument("--interpret", action="store_true", help="leave XLA out, which is quicker")
parser.add_argument("--devices", type=int, choices=MESHES, help="check with random shardings")
options = parser.parse_args()
os.environ["REACTANT_CACHE_MB"] = "0"
command = globals()[options.command]
sys.exit(bool(command(options, Optimizer(**EVERYTHING if options.everything else {}))))
