"""Timing and peak memory, each measurement in a process of its own. Memory needs Linux."""

import multiprocessing
import re
import resource
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from contenders import mclust

#: A measurement is repeated for about this long, and the best is kept.
SECONDS = 6


class Measurement(NamedTuple):
    iteration: float
    #: A whole fit of the workload's iterations, and how far it raised the peak memory, in bytes.
    fit: float
    memory: float
    objective: float


def isolated(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _status(key):
    return 1024 * int(re.search(rf"{key}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def memory_of(work):
    """How far the work raises the peak memory, in bytes; and its result."""
    Path("/proc/self/clear_refs").write_text("5")
    before, result = _status("VmRSS"), work()
    return _status("VmHWM") - before, result


def measure(contender, workload, *options):
    """An iteration costs what a longer fit adds to a fit of one, over the extra iterations."""
    small = replace(workload, n=max(500, 5 * workload.k * workload.d))
    contender(small, *small.make(), *options)(2)
    fit, length = contender(workload, *workload.make(), *options), 1 + workload.iterations
    memory, (first, objective) = memory_of(partial(fit, length))
    if contender is mclust:
        # R runs in a child, whose peak includes R itself and its copy of the rows.
        memory = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    repeats = min(int(SECONDS / first), 15)
    long = min([first, *(fit(length)[0] for _ in range(repeats))])
    short = min(fit(1)[0] for _ in range(2 + repeats))
    return Measurement((long - short) / workload.iterations, long, memory, objective())


def line(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*names):
    print()
    line(*names)
    line(*["---"] * len(names))


def row(workload, own, peer="", theirs=None, note=""):
    """A line of the one table, from seconds. A loss is bold."""
    ratio = "" if theirs is None else f"{theirs / own:.{2 if theirs < own else 1}f}"
    ratio = f"**{ratio}**" if ratio and theirs < own else ratio
    line(workload, f"{own:.3g}", peer, "" if theirs is None else f"{theirs:.3g}", ratio, note)
