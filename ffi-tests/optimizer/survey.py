"""Tries each pattern alone, to count how often it fires and how often it errs."""

import collections
import contextlib
import dataclasses
import random
import re

from .judge import interpreted_faults, rewritten, rewritten_together
from .pipelines import DOWN, FOR_SHARDS, INLINE, LOWER, UP, PassError, apply, name_of, sequence

IDLE = apply(["cse_fft"])  # It finds nothing, but constants are sorted and dead code goes.
CONSTANT_NAME = re.compile(r"%c(st)?(_\d+)?")


class Survey:
    def __init__(self, optimizer, enough):
        """A pattern is tried until it has fired on `enough` programs, or has erred on three."""
        self.optimizer, self.enough = optimizer, enough
        self.fired = collections.Counter()
        self.faults = collections.defaultdict(list)
        # Patterns of different lists can undo each other, so they are never tried together.
        up, down, lowering = (
            optimizer.lists[UP][0],
            optimizer.lists[DOWN][0],
            optimizer.lists[UP][1],
        )
        self.families = [up, *([p for p in each if p not in up] for each in (down, lowering))]
        self.families += [[pattern] for pattern in FOR_SHARDS]
        self.lower = sequence(apply([*optimizer.lowering, "lower_multipad"]), LOWER, INLINE)

    def is_settled(self, pattern):
        name = name_of(pattern)
        return self.fired[name] >= self.enough or len(self.faults.get(name, ())) >= 3

    def add(self, programs):
        """Some patterns match only what others have made, so the programs are also tried after
        some of those."""
        dice = random.Random(programs[0].seed)
        sound = [
            pattern
            for pattern in self.families[0]
            if self.fired[name_of(pattern)] and name_of(pattern) not in self.faults
            if dice.random() < 0.5 or pattern.startswith("recognize")
        ]
        programs = self.after(programs, sequence("cse", IDLE))
        later = []
        for start in range(0, len(programs), 100):
            with contextlib.suppress(PassError):
                some = programs[start : start + 100]
                later += self.changed(self.after(some, sequence(apply(sound), INLINE, IDLE)), some)
        wrong = self.judge(later)
        for each in programs, [p for p in later if p.seed not in wrong]:
            for family in self.families:
                self.descend([p for p in family if not self.is_settled(p)], each)

    def after(self, programs, pipeline):
        texts = rewritten_together(self.optimizer, programs, [pipeline])
        return [dataclasses.replace(program, text=texts[program.seed]) for program in programs]

    @staticmethod
    def changed(programs, others):
        return [a for a, b in zip(programs, others, strict=True) if differ(a.text, b.text)]

    def judge(self, programs):
        texts = {program.seed: program.text for program in programs}
        unusual = [p for p in programs if "enzymexla" in p.text or "call @" in p.text]
        texts |= rewritten(self.optimizer, unusual, [self.lower])
        return interpreted_faults(programs, texts)

    def descend(self, patterns, programs):
        """If no pattern of a group fires on a program, that rules them all out at once."""
        if not patterns or not programs:
            return
        if len(patterns) == 1:
            return self.try_alone(patterns[0], programs)
        with contextlib.suppress(PassError):
            programs = self.changed(programs, self.after(programs, apply(patterns)))
        share = -(-len(patterns) // 4)
        for start in range(0, len(patterns), share):
            self.descend(patterns[start : start + share], programs)

    def try_alone(self, pattern, programs):
        name, texts = name_of(pattern), rewritten(self.optimizer, programs, [apply([pattern])])
        failed = {seed: str(text) for seed, text in texts.items() if isinstance(text, PassError)}
        programs = [p for p in programs if p.seed in failed or differ(texts[p.seed], p.text)]
        self.fired[name] += len(programs)
        made = [
            dataclasses.replace(p, text=texts[p.seed]) for p in programs if p.seed not in failed
        ]
        faults = failed | self.judge(made)
        for program in programs:
            if program.seed in faults:
                self.faults[name].append((program, texts[program.seed], faults[program.seed]))


def differ(a, b):
    """In more than the order of constants, which the pattern driver does not keep."""
    return a != b and sorted(CONSTANT_NAME.sub("", a).split("\n")) != sorted(
        CONSTANT_NAME.sub("", b).split("\n")
    )
