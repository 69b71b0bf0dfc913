"""Finds the programs that passes get wrong, and the patterns at fault."""

import itertools
import json
import os
import signal

from support.library import Failure, raw
from support.mlir_host import PassError

from . import interpreter
from .builder import names, types
from .program import function


def separately(attempt, programs):
    """`attempt` takes many programs at once, and maps their seeds to what it made of them. A
    program on which it fails is mapped to the error."""
    try:
        return attempt(programs) if programs else {}
    except (PassError, Failure) as error:
        if len(programs) == 1:
            return {programs[0].seed: error}
    share = -(-len(programs) // 4)
    parts = (programs[start : start + share] for start in range(0, len(programs), share))
    return {seed: made for part in parts for seed, made in separately(attempt, part).items()}


def rewritten_together(optimizer, programs, pipelines):
    """The text of each program after the passes."""
    with optimizer.optimized("\n".join(p.text for p in programs), pipelines) as module:
        functions = optimizer.functions(module)
    called = {name: text for name, text in functions.items() if "private" in text[:20]}
    return {p.seed: with_callees(functions[f"p{p.seed}"], called) for p in programs}


def rewritten(optimizer, programs, pipelines):
    """The text of each program after the passes, or their error."""
    return separately(lambda some: rewritten_together(optimizer, some, pipelines), programs)


def with_callees(text, functions):
    used = [name for name in functions if f"@{name}(" in text]
    others = {name: other for name, other in functions.items() if name not in used}
    return "\n".join([text, *(with_callees(functions[name], others) for name in used)])


def interpreted_faults(programs, texts):
    """What is wrong with each text's results. The interpreter aborts on what it cannot run, and
    a loop may have lost its end, so it runs in a child."""
    faults = {seed: str(text) for seed, text in texts.items() if isinstance(text, Exception)}
    waiting = [program for program in programs if program.seed not in faults]
    while waiting:
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
                signal.signal(signal.SIGALRM, signal.SIG_DFL)
                for program in waiting:
                    signal.alarm(5)
                    run = interpreter.load(texts[program.seed], f"p{program.seed}")
                    fault = program.fault(run(program.arguments, program.inputs))
                    os.write(writing, f"{json.dumps(fault)}\n".encode())
            finally:
                os._exit(0)
        os.close(writing)
        with open(reading) as lines:
            verdicts = [*map(json.loads, lines), "the interpreter cannot run the result"]
        os.waitpid(child, 0)
        faults |= {p.seed: fault for p, fault in zip(waiting, verdicts, strict=False) if fault}
        waiting = waiting[len(verdicts) :]
    return faults


def compiled_faults(optimizer, client, programs, pipelines):
    """What is wrong with each program when the library optimizes, compiles and runs it."""

    def attempt(programs):
        with optimizer.optimized("\n".join(p.text for p in programs), pipelines) as module:
            optimizer.inject(module, calling_all(programs))
            executable = optimizer.compile(client, module)
        try:
            results = iter(client.call(executable, *(x for p in programs for x in p.inputs)))
        finally:
            raw.ExecutableFree(executable)
        return {p.seed: p.fault(list(itertools.islice(results, len(p.results)))) for p in programs}

    return {seed: str(fault) for seed, fault in separately(attempt, programs).items() if fault}


def calling_all(programs):
    arguments, lines, results = [], [], []
    for program in programs:
        takes, gives = (
            [value.renamed(f"%{side}{program.seed}_{index}") for index, value in enumerate(values)]
            for side, values in (("a", program.arguments), ("r", program.results))
        )
        lines.append(
            f"{names(gives)} = func.call @p{program.seed}({names(takes)})"
            f" : ({types(takes)}) -> ({types(gives)})"
        )
        arguments += takes
        results += gives
    return function("main", arguments, lines, results)


def shrink(fails, patterns):
    """A set of these patterns that still `fails`, and does not without any one of them."""
    patterns, share = list(patterns), len(patterns)
    while patterns:
        start = 0
        while start < len(patterns):
            rest = patterns[:start] + patterns[start + share :]
            patterns, start = (rest, start) if fails(rest) else (patterns, start + share)
        if share == 1:
            break
        share = -(-share // 2)
    return patterns


def blame(optimizer, faults, program):
    """The patterns without which `faults` finds nothing wrong with a program."""
    return shrink(lambda names: faults([program], optimizer.pipelines(names)), optimizer.patterns)
