"""Times the library beside jaxlib, and prints the tables of docs/performance.md."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from programs import ALL, FRESH, LARGE, SMALL

HERE = Path(__file__).resolve().parent
RELEASE = HERE.parent / "target/release"
LIBRARY, COMMAND = RELEASE / "libReactantExtra.so", RELEASE / "reactant-extra"
JULIA = Path(os.environ.get("TOOLS", HERE.parent / "target/tools")) / "julia-1.12/bin/julia"
JAX_START = "import jax, numpy; x = numpy.ones(4, 'f4'); print(jax.jit(jax.numpy.add)(x, x))"
MB = 1 << 20

Figures = dict[str, float]
Side = Callable[[], Figures]


def output(*command: object) -> str:
    return subprocess.check_output(list(map(str, command)), text=True)


def figures(*command: object) -> Figures:
    result: Figures = json.loads(output(*command))
    return result


def whole_process(*command: object) -> Figures:
    start = time.perf_counter()
    output(*command)
    return {"seconds": time.perf_counter() - start}


def duration(seconds: float) -> str:
    unit, scale = ("ms", 1e3) if abs(seconds) >= 1e-3 else ("µs", 1e6)
    return f"{seconds * scale:.{3 if abs(seconds * scale) < 999 else 4}g} {unit}"


def spread(ratios: list[float]) -> str:
    return f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


@dataclass
class Benchmark:
    work: Path
    platform: str
    rounds: int
    only: str

    def build(self) -> None:
        cc = ["cc", "-O2", "-Wall", "-Wextra", "-Werror", f"-I{HERE.parent}/include"]
        link = [f"-L{RELEASE}", "-lReactantExtra", f"-Wl,-rpath,{RELEASE}", "-pthread"]
        output(*cc, HERE / "ours.c", "-o", self.work / "ours", *link)

    def ours(self, *arguments: object) -> Side:
        return partial(figures, self.work / "ours", self.platform, *arguments)

    def peer(self, *arguments: object) -> Side:
        return partial(figures, sys.executable, HERE / "peer.py", *arguments)

    def export(self, name: str) -> Path:
        folder = self.work / name
        if not folder.exists():
            folder.mkdir()
            inputs = ALL[name].inputs()
            lowered = ALL[name].jit().trace(*inputs).lower(lowering_platforms=(self.platform,))
            (folder / "program.mlir").write_text(lowered.as_text())
            for index, array in enumerate(inputs):
                array.tofile(folder / f"input{index}")
        return folder

    def compare(self, ours: Side, peer: Side) -> tuple[list[Figures], list[Figures]]:
        """The two take turns, each in a new process, so that a noisy spell touches both."""
        pairs = [(ours(), peer()) for _ in range(self.rounds)]
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

    def row(self, label: str, sides: tuple[list[Figures], list[Figures]], last: str) -> list[float]:
        ours, peer = ([side["seconds"] for side in rounds] for rounds in sides)
        ratios = [theirs / mine for mine, theirs in zip(ours, peer, strict=True)]
        times = f"{duration(median(ours))} | {duration(median(peer))}"
        print(f"| {label} | {times} | {spread(ratios)} | {last} |", flush=True)
        return ratios

    def large(self, title: str, names: list[str]) -> None:
        print(f"\n| {title} | Ours | jaxlib | Speed-up | Memory |\n{'| --- ' * 5}|")
        rows = []
        for name in (name for name in names if re.search(self.only, name)):
            folder = self.export(name)
            ours, peer = self.ours("run", folder, ALL[name].carried), self.peer("run", folder, name)
            sides = self.compare(ours, peer)
            for result in folder.glob("peer*"):
                expected = np.fromfile(result, np.float32)
                actual = np.fromfile(folder / result.name.replace("peer", "ours"), np.float32)
                tolerance = 1e-3 * float(np.abs(expected).max())
                np.testing.assert_allclose(actual, expected, atol=tolerance, err_msg=name)
            shutil.rmtree(folder)
            mine, theirs = (median(side["bytes"] for side in rounds) for rounds in sides)
            rows.append(self.row(name, sides, f"{mine / theirs:.2f}"))
        if rows:
            means = [geometric_mean(ratios) for ratios in zip(*rows, strict=True)]
            print(f"| **Geometric mean** | | | **{spread(means)}** | |")

    def compile(self, folder: Path, cached: bool) -> Figures:
        output(COMMAND, "cache", "clear")
        first = self.ours("compile", folder)()
        return self.ours("compile", folder)() if cached else first

    def start(self, cached: bool, *command: object) -> Figures:
        output(*command) if cached else output(COMMAND, "cache", "clear")
        return whole_process(*command)

    def overheads(self) -> Iterator[tuple[str, Side, Side, str]]:
        tiny = self.export("tiny")
        from_c, jaxlib = self.ours("run", tiny, 0), self.peer("run", tiny, "tiny")
        yield "Tiny program, from C", from_c, jaxlib, "jaxlib, 3"
        if self.platform == "cpu":
            julia = partial(figures, JULIA, "--startup-file=no", HERE / "tiny.jl", LIBRARY, tiny)
            yield "Tiny program, from Julia", julia, jaxlib, "jaxlib, 3"
            python = partial(figures, sys.executable, HERE / "tiny.py", LIBRARY, tiny)
            yield "Tiny program, from Python's ctypes", python, jaxlib, "jaxlib"
        for name in list(SMALL)[1:]:
            folder = self.export(name)
            sides = self.ours("run", folder, 0), self.peer("run", folder, name)
            yield f"Program on {name}", *sides, "jaxlib, 2"
        for work, goal in (("upload", 20), ("download", 2)):
            yield (
                f"{work.title()} 64 bytes",
                self.ours(work, 64),
                self.peer(work, 64),
                f"jaxlib, {goal}",
            )
        for size in (16, 64, 256):
            sides = self.ours("upload", size * MB), self.peer("upload", size * MB)
            yield f"Upload {size} MiB", *sides, "jaxlib, 4"
        for work, size in ((work, size) for work in ("download", "copy") for size in (16, 256)):
            sides = self.ours(work, size * MB), self.ours("memcpy", size * MB)
            yield f"{work.title()} {size} MiB", *sides, "`memcpy`, 0.83"
        sides = self.ours("callback", tiny), self.peer("callback")
        yield "Host callback", *sides, "`jax.pure_callback`, 10"
        for work, sharing, name in (
            ("threads", "one executable", "tiny"),
            ("threads", "one executable", "100,000 elements"),
            ("clients", "a client each", "tiny"),
        ):
            two, one = (self.ours(work, self.export(name), count) for count in (2, 1))
            yield f"Two threads, {sharing}: {name}", two, one, "one thread, 1.7"

        jax = partial(whole_process, sys.executable, "-c", JAX_START)
        first = self.work / "ours", self.platform, "start", tiny
        for cached, state in ((False, "empty"), (True, "warm")):
            ours = partial(self.start, cached, *first)
            yield f"Process start to first result, {state} cache", ours, jax, "Python with jax, 10"
        np.save(tiny / "x.npy", np.ones(4, np.float32))
        command = COMMAND, "run", tiny / "program.mlir", tiny / "x.npy", tiny / "x.npy"
        ours = partial(self.start, True, *command)
        yield "Process start to first result, by the command", ours, jax, "Python with jax, 10"
        for name in ("tiny", "Transformer training step"):
            again, fresh = (partial(self.compile, self.export(name), c) for c in (True, False))
            yield f"Compile again: {name.lower()}", again, fresh, "the first compile, 8"

    def run(self) -> None:
        self.build()
        self.large("Large program", list(LARGE))
        self.large("Fresh program", list(FRESH))
        print(f"\n| Work | Ours | Peer | Speed-up | Peer, and goal |\n{'| --- ' * 5}|")
        for label, ours, peer, goal in self.overheads():
            if re.search(self.only, label):
                self.row(label, self.compare(ours, peer), goal)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--platform", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a regular expression that selects rows")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        os.environ |= {"REACTANT_CACHE_DIR": f"{work}/cache", "JAX_PLATFORMS": arguments.platform}
        Benchmark(Path(work), **vars(arguments)).run()


if __name__ == "__main__":
    main()
