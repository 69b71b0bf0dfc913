"""The same measure as timing.h's."""

import statistics
import time
from collections.abc import Callable


def measure(work: Callable[[], object]) -> float:
    times = []
    for _ in range(11):
        start, calls, step = time.perf_counter(), 0, 1
        while (elapsed := time.perf_counter() - start) < 0.01:
            for _ in range(step):
                work()
            calls, step = calls + step, step * 2
        times.append(elapsed / calls)
    return statistics.median(times[2:])
